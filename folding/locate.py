"""Finds the session that a person means."""

import os
from contextlib import suppress
from pathlib import Path

from folding import layout
from folding.errors import LlmfoldError


def session_folders(output_dir: Path) -> list[Path]:
    """Newest first, by their last request."""
    found: list[tuple[int, str]] = []
    with suppress(FileNotFoundError), os.scandir(output_dir) as entries:
        for entry in entries:
            with suppress(OSError):
                found.append((os.stat(os.path.join(entry.path, layout.REQUESTS)).st_mtime_ns, entry.name))
    return [output_dir / name for _, name in sorted(found, reverse=True)]


def find_session(output_dir: Path, name: str) -> Path:
    """`name` is an id, `latest`, a folder's path, or the start of one id."""
    by_id = output_dir / layout.folder_name(name)
    if name != "latest" and layout.is_session(by_id):
        return by_id
    if name not in ("", "latest") and os.path.isfile(os.path.join(name, layout.REQUESTS)):
        return Path(name)
    folders = session_folders(output_dir)
    if name == "latest" and folders:
        return folders[0]
    ids = {folder: _id_of(folder) for folder in folders}
    matches = [folder for folder in folders if name in (folder.name, ids[folder])] or [
        folder for folder in folders if name and (folder.name.startswith(name) or ids[folder].startswith(name))
    ]
    if len(matches) == 1:
        return matches[0]
    if matches:
        examples = ", ".join(ids[folder] for folder in matches[:5]) + (", …" if len(matches) > 5 else "")
        raise LlmfoldError(f"{len(matches)} sessions start with {name!r}: {examples}. Give more of the id.")
    if os.path.isdir(name):
        raise LlmfoldError(f"{name} is not a session: it has no {layout.REQUESTS}.")
    if os.path.isfile(name):
        raise LlmfoldError(f"{name} is a file. A session is the folder that holds {layout.REQUESTS}.")
    if not folders:
        raise LlmfoldError(f"No session {name!r}: {output_dir} has no recordings. Try `llmfold demo`, or --dir.")
    raise LlmfoldError(f"No session {name!r} in {output_dir}. `llmfold sessions` lists them.")


def _id_of(folder: Path) -> str:
    if "~" in folder.name:
        with suppress(LlmfoldError, OSError):
            return str((layout.read_info(folder) or {}).get("sessionId", folder.name))
    return folder.name
