"""Where a request first differs from a recorded one, and the rule that would ignore that."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from folding.frame import Ref
from folding.jsonvalue import Json, JsonObject, dumps
from proxy.jsonpath import JsonPath, Wildcard, path_text
from proxy.playback.matching import Keyed
from proxy.playback.pieces import Pieces, parse
from proxy.playback.rules import Normaliser, Paths, descend, members
from replay.analysis.diff import shared_ends, shared_prefix
from replay.masking import PLACEHOLDER, Masker

_ABSENT = object()
_BEFORE, _SHOWN = 24, 72
# What changes from run to run, from the narrowest pattern to the widest.
_VOLATILE = (
    PLACEHOLDER,
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?",
    r"\d{4}-\d\d-\d\d",
    r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?",
    r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\w*,? \w+ \d\d?,? \d{4}",
    r"\b1\d{9}(?:\d{3}|\.\d+)?\b",
    r"\d+(?:\.\d+)? ?(?:ms|s|seconds)\b",
    r"\b[0-9a-f]{12,}\b",
)
# Such a field changes in every item of its list, if it does in one.
_VOLATILE_FIELD = re.compile(r"(?i:(?:^|[_-])(?:id|uuid|at|time|timestamp|date|created|nonce))$|[a-z](?:Id|At|Time)$")


class Side(NamedTuple):
    pieces: Pieces
    keyed: Keyed
    masker: Masker  # for secrets that only other requests name

    def value(self, ref: Ref | None) -> Json:
        if ref is None:
            return _ABSENT
        text = self.masker.json(self.keyed.view.text(self.pieces, ref))
        try:
            return parse(text)
        except ValueError:
            return text.decode(errors="backslashreplace")

    def field(self, name: str) -> Json:
        if name == self.pieces.list_key:
            return ["…"]
        value = self.value(self.pieces.fields.get(name))
        return next(iter(value.values())) if isinstance(value, dict) else value


@dataclass(slots=True)
class Difference:
    path: str
    offset: int | None  # in characters, between two strings
    recorded: str
    sent: str
    rule: JsonObject | None  # for the config's `playback`
    size: int  # roughly, in characters

    def describe(self) -> str:
        at = f", character {self.offset:,}" if self.offset else ""
        return f"{self.path}{at}: recorded {self.recorded}, sent {self.sent}"


def first_difference(recorded: Side, sent: Side, normaliser: Normaliser) -> Difference | None:
    if recorded.keyed.target != sent.keyed.target:
        targets = recorded.keyed.target, sent.keyed.target
        size = max(map(len, targets)) - shared_prefix(*targets)
        return Difference("the method or path", None, *targets, None, size)
    for path, paths, old, new in _differing_pieces(recorded, sent, normaliser.paths):
        if found := next(_leaves(path, paths, old, new, normaliser), None):
            return found
    return Difference("the body", None, "one kind of value", "another", None, 0)


def _differing_pieces(recorded: Side, sent: Side, paths: Paths) -> Iterator[tuple[JsonPath, Paths, Json, Json]]:
    if recorded.pieces.whole or sent.pieces.whole:
        values = (side.value(side.pieces.whole) if side.pieces.whole else {"…": "…"} for side in (recorded, sent))
        yield (), paths, next(values), next(values)
        return
    for name in {**sent.keyed.fields, **recorded.keyed.fields}:
        if recorded.keyed.fields.get(name) != sent.keyed.fields.get(name):
            yield (name,), descend(paths, name), recorded.field(name), sent.field(name)
    name = sent.pieces.list_key or ""
    compared = ([pair for pair in enumerate(side.keyed.messages) if pair[1]] for side in (recorded, sent))
    for old, new in zip_longest(*compared):
        if not old or not new or old[1] != new[1]:
            index = (new or old)[0]
            values = (side.value(at and side.pieces.messages[at[0]]) for side, at in ((recorded, old), (sent, new)))
            yield (name, index), descend(descend(paths, name), index), next(values), next(values)


def _leaves(path: JsonPath, paths: Paths, old: Json, new: Json, normaliser: Normaliser) -> Iterator[Difference]:
    if type(old) is type(new) and isinstance(old, dict | list):
        olds, news = members(old, paths), members(new, paths)
        keys = [(key, key) for key in {**news, **olds}] if isinstance(old, dict) else zip_longest(olds, news)
        for old_key, new_key in keys:
            key = old_key if new_key is None else new_key
            pair = olds.get(old_key, (_ABSENT,))[0], news.get(new_key, (_ABSENT,))[0]
            yield from _leaves((*path, key), descend(paths, key), *pair, normaliser)
        return
    where, ignore = path_text(path) or "the body", _ignoring(path)
    if isinstance(old, str) and isinstance(new, str):
        if (masked := (normaliser.text(old), normaliser.text(new)))[0] != masked[1]:
            start, tail = shared_ends(*masked)
            pattern = next((pattern for pattern in _VOLATILE if _explains(pattern, *masked, start)), None)
            shown = _excerpt(masked[0], start), _excerpt(masked[1], start)
            size = max(map(len, masked)) - start - tail
            yield Difference(where, start, *shown, {"mask": [pattern]} if pattern else ignore, size)
    elif type(old) is not type(new) or old != new:
        yield Difference(where, None, _brief(old), _brief(new), ignore, len(_brief(old) + _brief(new)))


def _ignoring(path: JsonPath) -> JsonObject | None:
    if path and _VOLATILE_FIELD.search(str(path[-1])):
        path = tuple(Wildcard.ONE if isinstance(step, int) else step for step in path)
    return {"ignore": [path_text(path)]} if path else None


def _explains(pattern: str, old: str, new: str, start: int) -> bool:
    """Whether masking the pattern carries both texts past their difference at `start`."""

    def covering(text: str) -> tuple[int, str] | None:
        matches = re.compile(pattern).finditer(text, max(0, start - 200), start + 200)
        return next(((m.start(), text[m.end() : m.end() + 1]) for m in matches if m.start() <= start <= m.end()), None)

    return covering(old) is not None and covering(old) == covering(new)


def _excerpt(text: str, offset: int) -> str:
    start = max(0, offset - _BEFORE)
    return dumps("…" * bool(start) + text[start : start + _SHOWN] + "…" * (len(text) > start + _SHOWN)).decode()


def _brief(value: Json) -> str:
    if value is _ABSENT:
        return "nothing"
    text = dumps(value).decode()
    return text[:_SHOWN] + "…" * (len(text) > _SHOWN)
