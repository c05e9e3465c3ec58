"""Tables and figures for a terminal. All text passes through `plain`, and colour is only ever our own."""

import os
import shutil
import sys
import time
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import TypeVar

from replay.terminal import plain

NOT_RECORDED = "not recorded"
_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}
_Item = TypeVar("_Item")


def columns() -> int:
    return max(60, min(160, shutil.get_terminal_size().columns))


def styled(text: str, style: str) -> str:
    """`text` must be plain already."""
    coloured = (
        style and text and sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if coloured else text


def _cells(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def width_of(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_cells, text))


def fitting(text: str, width: int) -> str:
    """The longest start of a text that takes at most so many cells."""
    if text[: width + 1].isascii():
        return text[:width]
    for length, used in enumerate(accumulate(map(_cells, text))):
        if used > width:
            return text[:length]
    return text


def clipped(text: str, width: int) -> str:
    return text if fitting(text, width) == text else fitting(text, width - 1) + "…"


def clipped_ahead(text: str, width: int) -> str:
    """The end of a text."""
    return clipped(text[::-1], width)[::-1]


def wrapped(text: str, indent: int = 0, first: str = "") -> list[str]:
    """Recorded text as lines that fit the terminal. `first` stands in the first line's indent."""
    room, lines, line = columns() - indent, [], ""
    for word in plain(text).split(" "):
        if line and width_of(f"{line} {word}") > room:
            lines.append(line)
            line = ""
        line = f"{line} {word}" if line else clipped(word, room)
    return [(" " * indent if number else first.ljust(indent)) + line for number, line in enumerate([*lines, line])]


def table(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    *,
    flexible: Sequence[int],
    indent: int = 0,
    keep_distinct: int | None = None,
) -> list[str]:
    """The header and rows as lines. A heading that ends in ">" aligns right; `flexible` columns give way.

    The column `keep_distinct` holds ids, and is cut no further than leaves each a prefix that names it.
    """
    cells = [[name.removesuffix(">") for name in header], *([plain(cell) for cell in row] for row in rows)]
    widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]
    gap = 2 if len(header) < 7 or columns() >= 100 else 1
    excess = sum(widths) + gap * (len(widths) - 1) + indent - columns()
    if keep_distinct is not None and excess > 0:
        ids = sorted(row[keep_distinct] for row in cells[1:])
        needed = max((len(os.path.commonprefix(pair)) + 2 for pair in pairwise(ids)), default=0)  # noqa: RUF071
        cut = min(excess, widths[keep_distinct] - max(needed, columns() // 4))
        widths[keep_distinct], excess = widths[keep_distinct] - max(0, cut), excess - max(0, cut)
    for _ in range(excess):
        widest = max(flexible, key=widths.__getitem__)
        widths[widest] = max(4, widths[widest] - 1)
    lines = []
    for row in cells:
        padded = []
        for cell, width, name in zip(row, widths, header, strict=True):
            if not cell.isascii() or len(cell) > width:
                cell = clipped(cell, width)
                width -= width_of(cell) - len(cell)
            padded.append(cell.rjust(width) if name.endswith(">") else cell.ljust(width))
        lines.append(" " * indent + (" " * gap).join(padded).rstrip())
    return [styled(lines[0], "dim"), *lines[1:]]


def print_lines(lines: Iterable[str]) -> None:
    from click import echo  # it makes colour work on Windows consoles

    echo("\n".join(lines))


def short(count: int | None) -> str:
    """A count in at most five characters, or a dash where it is not recorded."""
    if count is None:
        return "-"
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= size * (0.9995 if unit != "k" else 10):
            return f"{count / size:.{1 if count < size * 99.95 else 0}f}{unit}"
    return f"{count:,}"


def money(dollars: float | None) -> str:
    if dollars is None:
        return "-"
    if 0 < abs(dollars) < 0.00005:
        return "<$.0001"
    return f"${dollars:,.{2 if abs(dollars) >= 0.995 or not dollars else 3 if abs(dollars) >= 0.0995 else 4}f}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{min(share, 0.99) if share < 1 else share:.0%}"


def span(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(0, seconds):.0f} s"


def ranges(numbers: Sequence[int], limit: int = 4) -> str:
    """As in "2-5, 9"."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    words = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:limit]]
    rest = sum(map(len, runs[limit:]))
    return ", ".join(words) + (f" and {rest:,} more" if rest else "")


def calls_named(seqs: Sequence[int], limit: int = 4) -> str:
    """As in "call 2" or "calls 2-5, 9"."""
    return f"{'calls' if len(seqs) > 1 else 'call'} {ranges(seqs, limit)}"


def with_progress(items: Sequence[_Item], label: str = "Reading") -> Iterator[_Item]:
    """Shows a bar on a terminal's standard error, once the work has proved to be long."""
    deadline = time.monotonic() + 0.7 if sys.stderr.isatty() else None
    for done, item in enumerate(items):
        if deadline and time.monotonic() > deadline:
            from rich.console import Console
            from rich.progress import Progress

            with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
                yield from bar.track(items[done:], total=len(items), completed=done, description=label)
            return
        yield item
