"""The program gets each signal once, keeps the terminal and its open files, and decides the exit code."""

import os
import signal
import subprocess
import sys

import pytest

from tests.builders import LLMFOLD, llmfold

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")

# Prints each signal, and ends on SIGUSR2. llmfold passes signals on in order, so that one comes last.
LISTENER = """
import os, signal
watched = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, watched)
print("ready", os.isatty(0) and os.tcgetpgrp(0) == os.getpgrp(), flush=True)
while (number := signal.sigwait(watched)) != signal.SIGUSR2:
    print(signal.Signals(number).name, flush=True)
exit(5)
"""
RUN = [*LLMFOLD, "run", "--", sys.executable, "-c"]


def default_signals():
    """Tests may run in the background, where a shell has these ignored."""
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)


def start(code, **options):
    options = {"preexec_fn": default_signals, "start_new_session": True} | options
    return subprocess.Popen([*RUN, code], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize("send", ["kill", "killpg"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGALRM"])
def test_a_signal_to_llmfold_or_its_group_arrives_once(send, name):
    with start(LISTENER) as process:
        process.stdout.readline()
        getattr(os, send)(process.pid, signal.Signals[name])
        assert process.stdout.readline() == f"{name}\n"
        process.send_signal(signal.SIGUSR2)
        printed, report = process.communicate(timeout=30)
    assert (process.returncode, printed) == (5, "")
    assert report.startswith("llmfold: No call arrived")


def test_ctrl_c_at_a_terminal_arrives_once():
    import fcntl
    import termios

    def take_terminal():
        default_signals()
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    keyboard, terminal = os.openpty()
    with start(LISTENER, stdin=terminal, preexec_fn=take_terminal) as process:
        assert process.stdout.readline() == "ready True\n"
        os.write(keyboard, b"\x03")
        assert process.stdout.readline() == "SIGINT\n"
        process.send_signal(signal.SIGUSR2)
        assert process.communicate(timeout=30)[0] == ""
    os.close(keyboard)
    os.close(terminal)
    assert process.returncode == 5


def test_a_program_that_suspends_itself_suspends_the_job():
    code = "import signal; signal.raise_signal(signal.SIGTSTP); print('resumed')"
    with start(code, start_new_session=False, process_group=0) as process:
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        os.killpg(process.pid, signal.SIGCONT)
        assert process.communicate(timeout=30)[0] == "resumed\n"
    assert process.returncode == 0


def test_death_by_a_signal_is_128_plus_its_number():
    assert llmfold("run", "--", "sh", "-c", "kill -KILL $$").returncode == 137


def test_open_files_limits_and_ignored_signals_are_inherited():
    reader, writer = os.pipe()
    code = f"import os, resource as r, signal as s; os.write({writer}, b'open'); "
    code += "print(r.getrlimit(r.RLIMIT_NOFILE)[0], s.getsignal(s.SIGHUP) == s.SIG_IGN)"
    shell = ["sh", "-c", 'ulimit -Sn 200; trap "" HUP; exec "$@"', "sh"]
    result = subprocess.run([*shell, *RUN, code], pass_fds=[writer], capture_output=True)
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert (result.stdout, pipe.read()) == (b"200 True\n", b"open")


@pytest.mark.parametrize(
    "prepare",
    [lambda: os.close(0), lambda: os.close(2), lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)],
    ids=["no input", "no standard error", "SIGCHLD ignored"],
)
def test_output_and_exit_code_survive_an_unusual_parent(prepare):
    result = subprocess.run([*RUN, "print('own'); exit(3)"], preexec_fn=prepare, stdout=subprocess.PIPE)
    assert (result.returncode, result.stdout) == (3, b"own\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#!/no/such/python\n", "the interpreter on its #! line is missing"),
        ("echo\n", "it has no #! line, and is not a program for this system"),
    ],
)
def test_a_script_that_cannot_start_has_its_cause_named(tmp_path, text, cause):
    script = tmp_path / "agent"
    script.write_text(text)
    script.chmod(0o700)
    result = llmfold("run", "--", script, text=True)
    assert result.returncode == 2
    assert result.stderr == f"llmfold: Cannot run {str(script)!r}: {cause}.\n"
