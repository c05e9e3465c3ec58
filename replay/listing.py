"""The list of sessions. It reads replies' usage and the first prompt, and builds no analysis."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from folding import layout
from folding.apis import Api, api_named
from folding.apis.view import object_of, text_of
from folding.errors import LlmfoldError
from folding.jsonvalue import Json, JsonObject
from folding.locate import session_folders
from folding.objects import Objects
from folding.rows import Log, parse_row, ref_in
from replay.analysis.context import seconds
from replay.analysis.model import Tokens, added_up
from replay.analysis.pieces import opening_words
from replay.analysis.prices import Prices, cost_of, tokens_in

_TITLE_CALLS = 4  # how many requests are searched for a first prompt
_TITLE_MESSAGES = 24
_SMALL = 1 << 20
_DAMAGE = (LlmfoldError, AttributeError, LookupError, TypeError)


@dataclass(slots=True)
class Listed:
    id: str
    folder: str
    title: str = ""
    client: str | None = None
    model: str | None = None  # the most used
    parent_session: str | None = None
    calls: int = 0
    tokens: Tokens = field(default_factory=Tokens)
    cost: float | None = None
    bytes: int = 0
    updated: str | None = None  # when its last call began
    problem: str | None = None


def sessions_in(root: Path) -> list[Path]:
    """Newest first. `root` may be a session itself, as a cassette is."""
    return session_folders(root) or ([root] if layout.is_session(root) else [])


def listed(folder: Path, prices: Prices) -> Listed:
    """One session's line. A folder that cannot be read gets a line that says so."""
    try:
        return _listed(folder, prices)
    except (LlmfoldError, OSError) as error:
        return Listed(folder.name, str(folder), problem=str(error).removeprefix(f"{folder} "))


def _lines(path: str, limit: int = -1) -> list[bytes]:
    """Thousands of small files are read, so this takes the shortest way. A torn last line is left out."""
    try:
        with open(path, "rb", buffering=0) as file:
            *lines, last = file.read(limit).removeprefix(BOM_UTF8).split(b"\n")
    except FileNotFoundError:
        return []
    return [line for line in lines if line and not line.isspace()] + ([last] if last and parse_row(last) else [])


def _rows(path: str) -> Iterator[JsonObject | None]:
    """None stands for a damaged line."""
    try:
        small = os.stat(path).st_size < _SMALL
    except FileNotFoundError:
        return
    for line in _lines(path) if small else (line for _, line in Log(Path(path)).read_on()):
        row = parse_row(line)
        yield row if row and type(row.get("seq")) is int else None


def _listed(folder: Path, prices: Prices) -> Listed:
    base = f"{folder}{os.sep}"
    info = layout.read_info(folder)
    damaged = info is None
    requests: dict[int, JsonObject] = {}
    opening: list[JsonObject] = []
    for row in _rows(base + layout.REQUESTS):
        if row is None:
            damaged = True
            continue
        requests[row["seq"]] = row
        if len(opening) < _TITLE_CALLS and _api_of(row).is_step:
            opening.append(row)
        else:
            row["suffix"] = row["top"] = None  # a long session's would fill the memory
    tokens, costs, charged, queued = [], [], [], {}
    for row in _rows(base + layout.RESPONSES):
        if row is None or (request := requests.get(row["seq"])) is None:
            damaged = True
            continue
        usage = row.get("usage")
        if not usage:  # a background call's usage comes with a later GET
            if _api_of(request).is_step:
                queued[text_of(row.get("id"))] = request
            usage = row.get("storedUsage")
            request = queued.pop(text_of(row.get("id")), None) if usage else None
        if request:
            charged.append(text_of(request.get("model")) or None)
            tokens.append(counts := tokens_in(usage))
            costs.append(cost_of(row, counts, prices.rates(request, row, counts, seconds(request.get("at")))))
    rows, info = list(requests.values()), info or {}
    models = [model for row in rows if (model := text_of(row.get("model")))]
    priced = [cost for cost in costs if cost is not None]
    with os.scandir(base) as entries:
        size = sum([entry.stat().st_size for entry in entries if entry.name != layout.LOCK])
    return Listed(
        id=text_of(info.get("sessionId")) or (rows and text_of(rows[0].get("sessionId"))) or folder.name,
        folder=base[:-1],
        title=_title(base + layout.OBJECTS, opening),
        client=text_of(info.get("client")) or ("dsh" if rows and not rows[0].get("wire") else None),
        model=max(dict.fromkeys(models), key=models.count, default=None),
        parent_session=text_of(info.get("parentSession")) or None,
        calls=len(rows),
        tokens=added_up(tokens, charged),
        cost=sum(priced) if priced else None,
        bytes=size,
        updated=text_of(rows[-1].get("at")) if rows else None,
        problem="some lines are damaged" if damaged else None,
    )


def _api_of(row: JsonObject) -> Api:
    return api_named(str(object_of(row["wire"]).get("api")) if row.get("wire") else None)


def _title(objects: str, opening: list[JsonObject]) -> str:
    """The first thing that a person wrote. Agents often ask for a title first, in a call without tools."""
    first_lines = {line[6:46]: line for line in _lines(objects, _SMALL // 16)}
    all_objects = cache(lambda: Objects(Path(objects)))

    def value(h: str) -> Json:
        line = first_lines.get(h.encode())
        return (parse_row(line) or {})["v"] if line else all_objects().value(h)

    history: list[str] = []
    histories = []
    for row in opening:
        with suppress(*_DAMAGE):
            history = (history[: row["prefixLen"]] + row["suffix"])[:_TITLE_MESSAGES]
            histories.append((row, history))
    for row, hashes in sorted(histories, key=lambda pair: not pair[0].get("tools")):
        api = _api_of(row)
        with suppress(*_DAMAGE):
            prompt = row["top"].get("input")
            prompt = value(ref) if (ref := ref_in(prompt)) else prompt
            bare = api.head({"input": prompt}).prompt if prompt else None
            for message in [bare] if bare else (api.message(value(h)) for h in hashes):
                if words := opening_words(message):
                    return words
    return ""
