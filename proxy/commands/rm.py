"""`llmfold rm`"""

import click

from folding.locate import find_session
from proxy.commands.common import dir_option, output_dir, session_argument
from replay.terminal import plain


@click.command()
@session_argument
@dir_option
def command(name: str, directory: str | None) -> None:
    """Delete one session. A folder that holds anything else is left alone."""
    from replay.listing import remove_session

    folder = find_session(output_dir(directory), name).absolute()
    remove_session(folder)
    print(plain(f"Deleted {folder}"))
