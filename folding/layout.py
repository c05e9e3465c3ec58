"""The names of a store's folders and files, and `session.json`."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from folding.errors import LlmfoldError
from folding.jsonvalue import Json, JsonObject, dumps, loads

FORMAT_VERSION = 1

OBJECTS = "objects.jsonl"
REQUESTS = "requests.jsonl"
RESPONSES = "responses.jsonl"
LOSSES = "losses.jsonl"
BODIES = "bodies.zst"
INFO = "session.json"
LOCK = ".lock"
FILES = (OBJECTS, REQUESTS, RESPONSES, LOSSES, BODIES, INFO, LOCK)

_PLAIN_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))(?!\.)[a-z0-9._-]{1,120}(?<!\.)")


def folder_name(session_id: str) -> str:
    """The id itself if every file system keeps it apart from other ids; else a readable stem and a hash."""
    if _PLAIN_NAME.fullmatch(session_id):
        return session_id
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", session_id)[:60]
    return f"{stem}~{hashlib.sha256(dumps(session_id)).hexdigest()[:16]}"


def is_session(folder: Path) -> bool:
    return (folder / REQUESTS).is_file() and (folder / OBJECTS).is_file()


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def private(path: str, flags: int) -> int:
    """An `opener` for files that only their owner may read."""
    return os.open(path, flags, 0o600)


def make_output_dir(folder: Path) -> None:
    """A folder that we create ignores itself in git; one that was there is left alone."""
    try:
        folder.mkdir(mode=0o700, parents=True)
    except FileExistsError:
        if folder.is_dir():
            return
        raise
    replace_file(folder / ".gitignore", b"*\n")


@contextmanager
def replacing(path: Path, opener: Callable[[str, int], int] | None = private) -> Iterator[BinaryIO]:
    """Readers see the old content or the new, never a part."""
    draft = path.with_name(f".{os.urandom(8).hex()}")  # process ids repeat across containers
    try:
        with open(draft, "wb", opener=opener) as file:
            yield file
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def replace_file(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def read_info(folder: Path) -> JsonObject | None:
    """`session.json`: empty if there is none, as in a dsh-llm-dump folder, and None if it is damaged."""
    try:
        info = loads((folder / INFO).read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except ValueError:
        return None
    if not isinstance(info, dict):
        return None
    check_version(folder, info.get("formatVersion"))
    return info


def check_version(folder: Path, version: Json) -> None:
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        raise LlmfoldError(
            f"{folder} has format version {version}, newer than this llmfold reads ({FORMAT_VERSION}). Upgrade llmfold."
        )
