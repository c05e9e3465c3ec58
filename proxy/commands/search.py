"""`llmfold search`"""

from collections.abc import Iterator
from itertools import groupby, islice
from typing import TYPE_CHECKING

import click

from folding.errors import LlmfoldError
from folding.locate import find_session
from proxy.commands.common import dir_option, json_option, output_dir
from replay.tables import clipped, clipped_ahead, columns, print_lines, styled, width_of, with_progress
from replay.terminal import plain, print_json, say

if TYPE_CHECKING:
    from replay.search import Hit

_SHOWN = 200


@click.command()
@click.argument("text")
@click.argument("name", metavar="[SESSION]", required=False)
@click.option(
    "--limit", type=click.IntRange(1), metavar="N", help=f"Stop after N hits. Default: {_SHOWN}; all with --json."
)
@json_option
@dir_option
def command(text: str, name: str | None, limit: int | None, as_json: bool, directory: str | None) -> None:
    """Find TEXT in prompts, replies and tool traffic, in one session or all.

    Each hit is listed once, at the call where it first appeared. Letter case is ignored.
    """
    from replay.analysis import to_json
    from replay.listing import sessions_in
    from replay.search import Query, search

    root, query = output_dir(directory), Query(text)
    if directory and not root.exists():
        raise LlmfoldError(f"There is no folder {root}.")
    folders = sessions_in(root) if name is None else [find_session(root, name)]
    problems: list[str] = []

    def found() -> Iterator["Hit"]:
        for folder in with_progress(folders, "Searching"):
            try:
                yield from search(folder, query, problems)
            except (LlmfoldError, OSError) as error:
                problems.append(str(error))

    limit = limit or (None if as_json else _SHOWN)
    hits = list(islice(found(), limit and limit + 1))
    if as_json:
        print_json(to_json(hits[:limit]))
    else:
        print_lines(_lines(hits[:limit]) if hits else [plain(f"Nothing in {name or root} has {text!r}.")])
    for problem in problems[:5]:
        say(f"not searched: {problem}")
    if limit and len(hits) > limit:
        say(f"there are more than {limit} hits; see --limit")


def _lines(hits: list["Hit"]) -> Iterator[str]:
    for session, group in groupby(hits, lambda hit: hit.session):
        yield styled(plain(session), "bold")
        for hit in group:
            label = f"{hit.seq:>5}  {hit.where:<15}  "
            before, match, after = (plain(" ".join(f"|{t}|".split())[1:-1]) for t in (hit.before, hit.match, hit.after))
            room = columns() - len(label)
            match = clipped(match, room - 2)
            left = room - width_of(match)
            shown = clipped_ahead(before, max(1, left // 3, left - width_of(after)))
            yield label + shown + styled(match, "red") + clipped(after, max(1, room - width_of(shown + match)))
