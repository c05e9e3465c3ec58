"""`llmfold rm`"""

from pathlib import Path

import click

from folding.errors import LlmfoldError
from folding.layout import is_session
from folding.locate import find_session, session_folders
from proxy.commands.common import dir_option, output_dir, session_argument
from replay.removal import remove_session
from replay.terminal import plain


@click.command()
@session_argument
@dir_option
def command(name: str, directory: str | None) -> None:
    """Delete one session. A folder that holds anything else is left alone."""
    root = output_dir(directory)
    _check_unambiguous(root, name)
    folder = find_session(root, name).absolute()
    remove_session(folder)
    print(plain(f"Deleted {folder}"))


def _check_unambiguous(root: Path, name: str) -> None:
    """Commands that only read may prefer one meaning of a name. Deleting must not."""
    here = Path(name).absolute()
    if here.name == name and is_session(here):
        others = [folder for folder in session_folders(root) if name == "latest" or folder.name.startswith(name)]
        if others and not here.parent.samefile(root):
            raise LlmfoldError(f"{name!r} could be {here} or {others[0]}. Give the path of one.")
