"""A cassette's folder: finding it, checking it, and replacing it only with a recording that went well."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from folding import layout
from folding.errors import DamagedError, LlmfoldError
from folding.jsonvalue import dumps
from folding.locate import find_session, session_folders
from folding.reader import Session
from proxy.playback.hiding import SWEPT
from replay.masking import Masker
from replay.verify import verify

ATTRIBUTES = ".gitattributes"
_ATTRIBUTES_TEXT = b"# The hashes cover every byte, so a checkout must not change line ends.\n* -text\n*.zst binary\n"
_STORE = tuple(name for name in layout.FILES if name != layout.LOCK)


def _locate(name: str, mode: str, output_dir: Path) -> Path:
    """A name that is no session's is a new folder here, where it can be committed."""
    path = Path(name).expanduser()
    if path.name != name or (name != "latest" and layout.is_session(path)):
        return path
    if name == "latest" or layout.is_session(output_dir / layout.folder_name(name)):
        return find_session(output_dir, name)
    # The start of an id is enough to play a session, but not to change one.
    abbreviates = not path.exists() and any(folder.name.startswith(name) for folder in session_folders(output_dir))
    return find_session(output_dir, name) if abbreviates and mode in ("once", "never") else path


class Cassette:
    def __init__(self, name: str, mode: str, output_dir: Path) -> None:
        self.shown = str(_locate(name, mode, output_dir))
        self.folder = Path(os.path.realpath(self.shown))
        self._output_dir = output_dir
        self._work = self.folder.parent / f".{self.folder.name}.recording"
        self._lock = FileLock(self._work / layout.LOCK, timeout=0, thread_local=False)
        if not self.folder.exists() and (self._work / "old").is_dir():  # killed between the two renames of `keep`
            (self._work / "old").rename(self.folder)
        self.existed = self._exists()
        if mode == "never" and not self.existed:
            raise LlmfoldError(f"There is no cassette at {self.shown}, and --record never forbids recording one.")
        self.records = mode in ("new", "all") or not self.existed
        self.destination = self._work / "new" if self.existed else self.folder
        if self.records:
            self._claim()
        try:
            self.session = self._read() if self.existed and mode != "all" else None
            if self.session and self.records:
                shutil.copytree(self.folder, self.destination, ignore=lambda _, names: set(names) - set(_STORE))
        except BaseException:
            self.release()
            raise

    def _exists(self) -> bool:
        if not self.folder.exists():
            return False
        if not self.folder.is_dir():
            raise LlmfoldError(f"{self.shown} is a file; a cassette is a folder.")
        names = set(os.listdir(self.folder))
        if names.isdisjoint(_STORE) and any(not name.startswith(".") for name in names):
            raise LlmfoldError(f"{self.shown} holds other files and no cassette. Name a new folder inside it.")
        return not names.isdisjoint(_STORE)

    def _claim(self) -> None:
        try:
            self._work.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire()
            layout.replace_file(self._work / ".gitignore", b"*\n")
        except Timeout:
            raise LlmfoldError(f"Another llmfold is recording the cassette {self.shown}.") from None
        except OSError as error:
            raise LlmfoldError(f"Cannot record the cassette {self.shown}: {error.strerror}.") from None
        for stale in ("new", "old", "swept"):
            shutil.rmtree(self._work / stale, ignore_errors=True)

    def _read(self) -> Session:
        session = Session(self.folder)
        if session.calls and not any(call.wire for call in session.calls):
            raise LlmfoldError(f"{self.shown} cannot be played: dsh-llm-dump wrote it, and keeps no wire bytes.")
        verdict = verify(session)
        faults = [*verdict.problems, *verdict.bad_calls.values()]
        if not session.calls:
            faults.append("it has no calls")
        if type(swept := session.info.get(SWEPT, {})) is not dict or any(type(n) is not int for n in swept.values()):
            faults.append(f"{layout.INFO} is damaged")
        if session.lost_calls:
            faults.append("calls were lost while it was recorded")
        # An ordinary session may still be growing, or have lost its last calls to a crash.
        if (self.folder / ATTRIBUTES).exists() or not verdict.responses:
            faults += [f"call {call.seq} has no reply" for call in session.calls if call.response is None]
        if faults:
            raise DamagedError(
                f"The cassette {self.shown} is damaged: {faults[0]}. Restore it, or record it again with --record all."
            )
        return session

    def prepare(self) -> None:
        """Before the first call is recorded."""
        self.destination.mkdir(mode=0o700, exist_ok=True)
        if not (self.destination / ATTRIBUTES).exists():
            layout.replace_file(self.destination / ATTRIBUTES, _ATTRIBUTES_TEXT)

    def sweep(self, masker: Masker) -> None:
        from proxy.playback.sweep import sweep

        if sweep(self.destination, self._work / "swept", masker):
            self.destination = self._work / "swept"
            self.prepare()

    def keep(self) -> None:
        """Make what was recorded the cassette. Files that are not the store's stay."""
        (self.destination / layout.LOCK).unlink(missing_ok=True)
        if self.destination != self.folder:
            shutil.copytree(
                self.folder,
                self.destination,
                symlinks=True,
                ignore=lambda folder, _: layout.FILES if Path(folder) == self.folder else (),
                dirs_exist_ok=True,
            )
            self.folder.rename(self._work / "old")
            try:
                self.destination.rename(self.folder)
            except OSError:
                (self._work / "old").rename(self.folder)
                raise

    def set_aside(self) -> Path | None:
        """Move what was recorded to the output folder, since the calls were paid for."""
        if not layout.is_session(self.destination):
            return None
        layout.make_output_dir(self._output_dir)
        name = f"{self.folder.name}-failed-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
        aside = self._output_dir / layout.folder_name(name)
        aside.mkdir(mode=0o700, exist_ok=True)
        for file in _STORE:
            with suppress(FileNotFoundError):
                shutil.move(self.destination / file, aside / file)
        info = {**(layout.read_info(aside) or {}), "sessionId": name}
        layout.replace_file(aside / layout.INFO, dumps(info, indent=True) + b"\n")
        with suppress(OSError):
            for file in (ATTRIBUTES, layout.LOCK):
                (self.destination / file).unlink(missing_ok=True)
            self.destination.rmdir()
        return aside

    def release(self) -> None:
        if self._lock.is_locked:
            self._lock.release()
            shutil.rmtree(self._work, ignore_errors=True)
