"""Deletes a session, and nothing that is not one."""

import os
import re
import shutil
from pathlib import Path

from folding import layout
from folding.errors import LlmfoldError
from folding.rows import Log, parse_request

_OWN_FILES = {*layout.FILES, ".gitattributes", ".gitignore", ".DS_Store", "Thumbs.db"}
_DRAFT = re.compile(r"\.[0-9a-f]{16}")  # of `layout.replacing`, left by a writer that was killed


def remove_session(folder: Path) -> None:
    check_removable(folder)
    # Windows refuses to rename a folder with an open file, so the deletion fails whole and not halfway.
    folder = folder.resolve()
    aside = folder.rename(folder.with_name(f".deleting-{os.urandom(4).hex()}"))
    try:
        shutil.rmtree(aside)
    except OSError as error:
        aside.rename(folder)
        raise OSError(error.errno, error.strerror, str(folder)) from None


def check_removable(folder: Path) -> None:
    """The one rule for `rm`, `prune` and the inspector: a folder that holds anything else is not ours to delete."""
    if folder.is_symlink():
        raise LlmfoldError(f"{folder} is a link. Name the folder that it points to, or remove the link yourself.")
    if not layout.is_session(folder):
        raise LlmfoldError(f"{folder} is not a session.")
    layout.read_info(folder)  # a newer format may keep files that we do not know
    with os.scandir(folder) as entries:
        foreign = sorted(e.name for e in entries if e.is_dir() or not _is_own(e.name))
    if foreign:
        raise LlmfoldError(f"{folder} also holds {foreign[0]}, which is no part of a session. Nothing was deleted.")
    first = next(Log(folder / layout.REQUESTS).read_on(), None)
    if first and parse_request(first[1]) is None and not (folder / layout.INFO).exists():
        raise LlmfoldError(f"{folder} is not a session: its {layout.REQUESTS} is of another format.")


def _is_own(name: str) -> bool:
    return name in _OWN_FILES or bool(_DRAFT.fullmatch(name))
