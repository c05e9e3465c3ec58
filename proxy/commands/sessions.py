"""`llmfold sessions`"""

import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from folding.layout import folder_name
from proxy.commands.common import dir_option, json_option, output_dir
from replay.tables import clipped, columns, money, print_lines, short, span, styled, table, with_progress
from replay.terminal import byte_size, plain, print_json

if TYPE_CHECKING:
    from replay.listing import Listed

_HEADER = ("Session and title", "Client", "Model", "Calls>", "Tokens>", "Cost>", "Size>", "Age>")


@click.command()
@click.option("--limit", type=click.IntRange(1), metavar="N", help="List only the newest N.")
@json_option
@dir_option
def command(limit: int | None, as_json: bool, directory: str | None) -> None:
    """List the recorded sessions, newest first."""
    from proxy.commands.pricing import configured_prices
    from replay.analysis import to_json
    from replay.listing import listed, sessions_in

    root, prices = output_dir(directory), configured_prices()
    sessions = [listed(folder, prices) for folder in with_progress(sessions_in(root)[:limit])]
    if as_json:
        print_json(to_json(sessions))
    elif not sessions:
        print(plain(f"No sessions in {root}. Try `llmfold demo`, or `llmfold run -- YOUR PROGRAM`."))
    else:
        print_lines(_lines(sessions))


def _figures(session: "Listed", now: float) -> list[str]:
    from replay.analysis.context import seconds

    age = span(now - seconds(session.updated)).replace(" ", "").replace("min", "m") if session.updated else "-"
    counts = [f"{session.calls:,}", short(session.tokens.total), money(session.cost), byte_size(session.bytes)]
    folder = os.path.basename(session.folder)  # a folder that was renamed is found by its new name
    return [
        session.id if folder_name(session.id) == folder else folder,
        session.client or "",
        session.model or "",
        *counts,
        age,
    ]


def _lines(sessions: list["Listed"]) -> Iterator[str]:
    """A title has a line of its own, because a column would leave it a word or two."""
    now, width = time.time(), columns()
    header, *rows = table(_HEADER, [_figures(session, now) for session in sessions], flexible=[1, 2], keep_distinct=0)
    yield header
    for session, row in zip(sessions, rows, strict=True):
        yield row
        marks = [f"[{mark}]" for mark in (session.problem, session.parent_session and "sub-agent") if mark]
        if marks or session.title:
            title = clipped(plain(" ".join([" ", *marks, session.title]).rstrip()), width)
            yield styled(title, "red" if session.problem else "dim")
