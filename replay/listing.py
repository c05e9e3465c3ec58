"""The list of sessions. It reads replies' usage and the first prompt, and builds no analysis."""

import os
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from folding import layout
from folding.apis import api_named
from folding.apis.view import object_of, text_of
from folding.errors import LlmfoldError
from folding.jsonvalue import JsonObject
from folding.objects import Objects
from folding.rows import Log, parse_request, parse_row
from replay.analysis.context import seconds
from replay.analysis.model import Tokens, added_up
from replay.analysis.pieces import opening_words
from replay.analysis.prices import Prices, cost_of, tokens_in

_TITLE_CALLS = 4  # how many requests are searched for a first prompt
_TITLE_MESSAGES = 24
_OWN_FILES = {layout.OBJECTS, layout.REQUESTS, layout.RESPONSES, layout.LOSSES, layout.BODIES, layout.INFO}


@dataclass(frozen=True, slots=True)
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


def listed(folder: Path, prices: Prices) -> Listed:
    """One session's line. A folder that cannot be read gets a line that says so."""
    try:
        return _listed(folder, prices)
    except (LlmfoldError, OSError) as error:
        return Listed(folder.name, str(folder), problem=str(error))


def _listed(folder: Path, prices: Prices) -> Listed:
    info = layout.read_info(folder)
    damaged = info is None
    requests: dict[int, JsonObject] = {}
    opening: list[tuple[JsonObject, list[str]]] = []
    for _, line in Log(folder / layout.REQUESTS).read_on():
        parsed = parse_request(line)
        damaged |= parsed is None
        if parsed:
            requests[parsed[0]["seq"]] = parsed[0]
            if len(opening) < _TITLE_CALLS and _is_step(parsed[0]):
                opening.append(parsed)
    tokens, costs, queued = [], [], {}
    for _, line in Log(folder / layout.RESPONSES).read_on():
        row = parse_row(line) or {}
        request = requests.get(row["seq"]) if type(row.get("seq")) is int else None
        damaged |= request is None
        usage = row.get("usage")
        if request and not usage:  # a background call's usage comes with a later GET
            if "storedUsage" not in row and _is_step(request):
                queued[text_of(row.get("id"))] = request
            usage = row.get("storedUsage")
            request = queued.pop(text_of(row.get("id")), None) if usage else None
        if request:
            tokens.append(tokens_in(usage))
            costs.append(cost_of(row, tokens[-1], prices.rates(request, row, tokens[-1], seconds(request["at"]))))
    rows, info = list(requests.values()), info or {}
    models = Counter(row["model"] for row in rows if row.get("model"))
    priced = [cost for cost in costs if cost is not None]
    with os.scandir(folder) as entries:
        size = sum(entry.stat().st_size for entry in entries)
    return Listed(
        id=text_of(info.get("sessionId")) or (rows and text_of(rows[0].get("sessionId"))) or folder.name,
        folder=str(folder),
        title=_title(folder, opening),
        client=text_of(info.get("client")) or ("dsh" if rows and not rows[0].get("wire") else None),
        model=max(models, key=models.__getitem__, default=None),
        parent_session=text_of(info.get("parentSession")) or None,
        calls=len(rows),
        tokens=added_up(tokens),
        cost=sum(priced) if priced else None,
        bytes=size,
        updated=rows[-1]["at"] if rows else None,
        problem="some lines are damaged" if damaged else None,
    )


def _api_name(row: JsonObject) -> str | None:
    return str(row["wire"].get("api")) if row.get("wire") else None


def _is_step(row: JsonObject) -> bool:
    return api_named(_api_name(row)).is_step


def _title(folder: Path, opening: list[tuple[JsonObject, list[str]]]) -> str:
    """The first thing that a person wrote. Agents often ask for a title first, in a call without tools."""
    objects = Objects(folder / layout.OBJECTS)
    history: list[str] = []
    histories = []
    for row, suffix in opening:
        history = history[: row["prefixLen"]] + suffix[:_TITLE_MESSAGES]
        histories.append((row, history))
    for row, refs in sorted(histories, key=lambda pair: not pair[0].get("tools")):
        api = api_named(_api_name(row))
        with suppress(LlmfoldError):
            prompt = row["top"].get("input")
            if ref := text_of(object_of(prompt).get("$dshRef")):
                prompt = objects.value(ref)
            bare = api.head({"input": prompt}).prompt if prompt else None
            for message in [bare] if bare else map(api.message, islice(objects.values(refs), _TITLE_MESSAGES)):
                if words := opening_words(message):
                    return words
    return ""


def remove_session(folder: Path) -> None:
    """Delete a session's folder. One that holds anything else is not ours to delete."""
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
    shutil.rmtree(folder)


def _is_own(name: str) -> bool:
    extras = (layout.LOCK, ".gitattributes", ".gitignore", ".DS_Store", "Thumbs.db")
    return name in _OWN_FILES or name in extras or name.startswith(f".{layout.INFO}.")
