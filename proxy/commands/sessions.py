"""`llmfold sessions`"""

import time

import click

from folding.locate import session_folders
from proxy.commands.common import dir_option, json_option, output_dir
from replay.tables import money, print_lines, short, span, table, with_progress
from replay.terminal import byte_size, plain, print_json

_HEADER = ("Session", "Title", "Client", "Model", "Calls>", "Tokens>", "Cost>", "Size>", "Age>")


@click.command()
@click.option("--limit", type=click.IntRange(1), metavar="N", help="List only the newest N.")
@json_option
@dir_option
def command(limit: int | None, as_json: bool, directory: str | None) -> None:
    """List the recorded sessions, newest first."""
    from proxy.commands.pricing import configured_prices
    from replay.analysis import to_json
    from replay.analysis.context import seconds
    from replay.listing import listed

    root, prices, now = output_dir(directory), configured_prices(), time.time()
    sessions = [listed(folder, prices) for folder in with_progress(session_folders(root)[:limit])]
    if as_json:
        print_json(to_json(sessions))
    elif not sessions:
        print(plain(f"No sessions in {root}. Try `llmfold demo`, or `llmfold run -- YOUR PROGRAM`."))
    else:
        rows = [
            [
                *(s.id, f"[{s.problem}] {s.title}" if s.problem else s.title, s.client or "", s.model or ""),
                *(f"{s.calls:,}", short(s.tokens.total), money(s.cost), byte_size(s.bytes).replace(" ", "")),
                span(now - seconds(s.updated)).replace(" ", "").replace("min", "m") if s.updated else "-",
            ]
            for s in sessions
        ]
        print_lines(table(_HEADER, rows, flexible=[1, 2, 3], keep_distinct=0))
