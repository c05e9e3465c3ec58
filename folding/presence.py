"""Tells whether the process that wrote a request is still there to write its reply."""

import os
import re
import secrets
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

_NAME = ".writer-{}.lock"


class Presence:
    """A lock in each output folder in use, which the system drops however the process ends."""

    def __init__(self) -> None:
        self.id = secrets.token_hex(4)
        self._locks: dict[Path, FileLock] = {}

    def is_announced(self, output_dir: Path) -> bool:
        return output_dir in self._locks and os.path.exists(self._locks[output_dir].lock_file)

    def announce(self, output_dir: Path) -> None:
        lock = FileLock(output_dir / _NAME.format(self.id), timeout=1, mode=0o600, thread_local=False)
        lock.acquire()
        self._locks[output_dir] = lock
        for path in output_dir.glob(_NAME.format("*")):  # what killed writers left
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > 60 and not _is_held(path):
                    path.unlink()

    def withdraw(self) -> None:
        for lock in self._locks.values():
            with suppress(OSError):
                lock.release()
                os.unlink(lock.lock_file)
        self._locks.clear()


def is_writer_live(output_dir: Path, writer: object) -> bool:
    """`writer` is a request row's `wire.writer`."""
    path = output_dir / _NAME.format(writer)
    return bool(re.fullmatch("[0-9a-f]{8}", str(writer))) and path.exists() and _is_held(path)


def _is_held(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0, mode=0o600):
            return False
    except Timeout:
        return True
    except OSError:
        return False
