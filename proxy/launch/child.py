"""Runs the program as if llmfold were not there: the same terminal, process group, open files and signals."""

import asyncio
import errno
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from folding.errors import LlmfoldError

_WHY_NOT_STARTED = {
    errno.ENOENT: "the interpreter on its #! line is missing",
    errno.ENOEXEC: "it has no #! line, and is not a program for this system",
}


def find_program(name: str) -> str:
    if found := shutil.which(name):
        return found
    if os.path.isdir(name):
        why = "it is a folder"
    elif os.path.exists(name):
        why = "it is not executable" if os.path.dirname(name) else f"it is not on the PATH. Try .{os.sep}{name}"
    elif " " in name and shutil.which(name.split()[0]):
        why = "there is no such program. Give its arguments as separate words, without quotes"
    else:
        why = "there is no such file" if os.path.dirname(name) else "there is no such program on the PATH"
    raise LlmfoldError(f"Cannot run {name!r}: {why}.")


def _spawn(path: str, words: list[str], environment: dict[str, str]) -> subprocess.Popen[bytes]:
    try:
        if sys.platform == "win32":
            return subprocess.Popen([path, *words[1:]], env=environment)
        return subprocess.Popen(words, executable=path, env=environment, close_fds=False)
    except OSError as error:
        why = _WHY_NOT_STARTED.get(error.errno or 0, error.strerror)
        raise LlmfoldError(f"Cannot run {words[0]!r}: {why}.") from None


def _handle(number: int, handle: Callable[[int], None]) -> None:
    loop = asyncio.get_running_loop()
    if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup, which the program must inherit
        signal.signal(number, lambda *_: None if loop.is_closed() else loop.call_soon_threadsafe(handle, number))


def wait_for_reader(ask: Callable[[], None]) -> None:
    """Until Enter or Ctrl-C, if a person is at the terminal."""
    if all(map(os.isatty, (0, 1, 2))) and (sys.platform == "win32" or _in_foreground()):
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            signal.signal(getattr(signal, name, signal.SIGINT), signal.default_int_handler)
        with suppress(KeyboardInterrupt, OSError):
            ask()
            sys.stdin.buffer.readline()


if sys.platform == "win32":

    async def run_program(path: str, words: list[str], environment: dict[str, str], started: Callable[[], None]) -> int:
        for number in (signal.SIGINT, signal.SIGBREAK):
            _handle(number, lambda _: None)  # the console tells the program itself
        process = _spawn(path, words, environment)
        started()
        code = await asyncio.to_thread(process.wait)
        return code - (1 << 32) if code >= 1 << 31 else code  # sys.exit takes a signed number

else:
    _PASSED_ON = [signal.Signals[f"SIG{name}"] for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2", "ALRM")]

    class _Witness:
        """Tells a signal to the whole process group, like Ctrl-C, from one to llmfold alone.

        The program has had the first kind, and many take a second Ctrl-C to mean "quit without saving". No
        portable call names a signal's target, so an idle `cat` sits in the group, and dies of the first kind.
        """

        def __init__(self) -> None:
            self._cat: subprocess.Popen[bytes] | None = None
            self._start()

        def _start(self) -> None:
            with suppress(OSError):
                pipe, cat = subprocess.PIPE, shutil.which("cat", path=os.defpath) or "cat"
                self._cat = subprocess.Popen([cat], stdin=pipe, stdout=pipe, bufsize=0, cwd="/")

        def saw(self, number: int) -> bool:
            cat = self._cat
            if not (cat and cat.stdin and cat.stdout):
                return number in (signal.SIGINT, signal.SIGQUIT)
            cat.send_signal(signal.SIGCONT)
            with suppress(OSError):
                if cat.stdin.write(b".") and cat.stdout.read(1):
                    return False
            self.close()
            self._start()
            return cat.returncode == -number

        def close(self) -> None:
            if self._cat:
                self._cat.send_signal(signal.SIGCONT)
                self._cat.communicate()
                self._cat = None

    def _in_foreground() -> bool:
        with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
        return False

    def _stop_until_continued() -> None:
        before = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, before)

    async def run_program(path: str, words: list[str], environment: dict[str, str], started: Callable[[], None]) -> int:
        """Returns its exit code, or 128 plus the signal that ended it."""
        process = None

        def pass_on(number: int) -> None:
            if process and process.returncode is None:
                with suppress(OSError):
                    if not (witness.saw(number) and os.getpgid(process.pid) == os.getpgrp()):
                        os.kill(process.pid, number)

        for number in _PASSED_ON:
            _handle(number, pass_on)
        _handle(signal.SIGTSTP, lambda _: None)  # we stop when the program does, and not before
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # were it ignored, the exit code would be lost
        witness = _Witness()  # first, so that it misses no signal that the program gets
        try:
            process = _spawn(path, words, environment)
            started()
            while os.WIFSTOPPED(status := (await asyncio.to_thread(os.waitpid, process.pid, os.WUNTRACED))[1]):
                # The shell watches only us. A full-screen program reads Ctrl-Z as a key, and stops just itself.
                if os.WSTOPSIG(status) == signal.SIGTSTP or _in_foreground():
                    _stop_until_continued()
                    os.kill(process.pid, signal.SIGCONT)
            process.returncode = code = os.waitstatus_to_exitcode(status)
            return 128 - code if code < 0 else code
        finally:
            witness.close()
