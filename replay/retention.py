"""Deletes the sessions that are too old, and then the oldest until the rest fit. Never one that is in use."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from folding import layout
from folding.apis.view import object_of
from folding.errors import LlmfoldError
from folding.locate import session_folders
from folding.presence import is_writer_live
from folding.rows import Log, parse_row
from replay.removal import check_removable, remove_session
from replay.terminal import byte_size

DAY_SECONDS = 86_400
IN_USE_SECONDS = 15 * 60


@dataclass(slots=True)
class Expired:
    """A session that a limit applies to."""

    folder: Path
    bytes: int
    written_at: float
    limit: Literal["age", "size"] = "age"
    kept: str | None = None  # why it stays all the same
    failed: bool = False

    def told(self, verb: str = "Deleted") -> str:
        if self.kept:
            return f"Kept {self.folder.name}: {self.kept}"
        day = time.strftime("%Y-%m-%d %H:%M", time.localtime(self.written_at))
        return f"{verb} {self.folder.name}: {byte_size(self.bytes)}, last written {day}, over the {self.limit} limit."


def prune(output_dir: Path, days: float | None, max_bytes: int | None, *, dry_run: bool = False) -> Iterator[Expired]:
    """Oldest first. Each session is deleted, unless `kept`, by the time it is given out."""
    sessions = sorted(filter(None, map(_measured, session_folders(output_dir))), key=lambda found: found.written_at)
    total = sum(session.bytes for session in sessions)
    for session in sessions:
        if days is None or time.time() - session.written_at <= days * DAY_SECONDS:
            if max_bytes is None or total <= max_bytes:
                return
            session.limit = "size"
        try:
            check_removable(session.folder)
            if is_in_use(session.folder):
                session.kept = "It is in use."
            elif not dry_run:
                remove_session(session.folder)
        except (LlmfoldError, OSError) as error:
            if not session.folder.exists():  # another process prunes too
                total -= session.bytes
                continue
            session.failed = isinstance(error, OSError)
            session.kept = f"{error.strerror}." if isinstance(error, OSError) else str(error)
            total -= session.bytes  # newer sessions must not pay for one that can never go
        if not session.kept:
            total -= session.bytes
        yield session


def _measured(folder: Path) -> Expired | None:
    with suppress(OSError), os.scandir(folder) as entries:
        files = {entry.name: entry.stat() for entry in entries}
        if layout.REQUESTS in files and layout.OBJECTS in files and not folder.is_symlink():
            return Expired(folder, sum(file.st_size for file in files.values()), _written_at(folder))
    return None


def _written_at(folder: Path) -> float:
    logs = (folder / layout.REQUESTS, folder / layout.RESPONSES)
    return max((log.stat().st_mtime for log in logs if log.exists()), default=0)


def is_in_use(folder: Path) -> bool:
    """Whether a running process has a call open in it, or wrote to it lately and may go on."""
    recent = time.time() - _written_at(folder) < IN_USE_SECONDS
    live: dict[str, bool] = {}
    unanswered = set()
    for _, line in Log(folder / layout.REQUESTS).read_on():
        if row := parse_row(line):
            writer = str(object_of(row.get("wire")).get("writer", ""))
            if writer not in live:
                live[writer] = is_writer_live(folder.parent, writer)
            if recent and (live[writer] or not writer):  # dsh-llm-dump leaves no sign of whether it still runs
                return True
            if live[writer]:
                unanswered.add(str(row.get("seq")))
    if unanswered:
        for _, line in Log(folder / layout.RESPONSES).read_on():
            unanswered.discard(str((parse_row(line) or {}).get("seq")))
    return bool(unanswered)
