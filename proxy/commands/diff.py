"""`llmfold diff`"""

import click

from proxy.commands.common import dir_option, json_option, open_session, session_argument
from replay.tables import print_lines, with_progress
from replay.terminal import print_json


@click.command()
@session_argument
@click.argument("first", metavar="A", type=int)
@click.argument("second", metavar="[B]", type=int, required=False)
@click.option("--all", "everything", is_flag=True, help="Shorten nothing.")
@json_option
@dir_option
def command(name: str, first: int, second: int | None, everything: bool, as_json: bool, directory: str | None) -> None:
    """Show what call A changed against its parent, or what changed from call A to call B."""
    from replay.analysis import Analysis, Prices, to_json
    from replay.analysis.diff import diff
    from replay.report import diff_lines

    analysis = Analysis(open_session(directory, name), Prices(table=False), with_progress)
    found = diff(analysis, first) if second is None else diff(analysis, second, first)
    if as_json:
        print_json(to_json(found))
    else:
        print_lines(diff_lines(found, everything))
