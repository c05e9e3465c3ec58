"""Where a request first differs from a recorded one, and the rule that would ignore that."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from folding.frame import Ref
from folding.jsonvalue import Json, JsonObject, dumps
from proxy.jsonpath import JsonPath, Wildcard, path_text
from proxy.playback.matching import IGNORED, Keyed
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

    def whole(self) -> Json:
        return self.value(self.pieces.whole) if self.pieces.whole else {"…": "…"}

    def compared_messages(self) -> list[int]:
        return [index for index, digest in enumerate(self.keyed.messages) if digest != IGNORED]

    def message(self, index: int | None) -> Json:
        return _ABSENT if index is None else self.value(self.pieces.messages[index])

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
        yield (), paths, recorded.whole(), sent.whole()
        return
    for name in {**sent.keyed.fields, **recorded.keyed.fields}:
        if recorded.keyed.fields.get(name) != sent.keyed.fields.get(name):
            yield (name,), descend(paths, name), recorded.field(name), sent.field(name)
    name = sent.pieces.list_key or ""
    for old, new in zip_longest(recorded.compared_messages(), sent.compared_messages()):
        if old is None or new is None or recorded.keyed.messages[old] != sent.keyed.messages[new]:
            index = old if new is None else new
            yield (name, index), descend(descend(paths, name), index), recorded.message(old), sent.message(new)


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
        old, new = normaliser.text(old), normaliser.text(new)
        if old != new:
            start, tail = shared_ends(old, new)
            pattern = next((pattern for pattern in _VOLATILE if _explains(pattern, old, new, start)), None)
            rule = {"mask": [pattern]} if pattern else ignore
            size = max(len(old), len(new)) - start - tail
            yield Difference(where, start, _excerpt(old, start), _excerpt(new, start), rule, size)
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
    excerpt = _shortened(text[start:])
    return dumps(f"…{excerpt}" if start else excerpt).decode()


def _brief(value: Json) -> str:
    return "nothing" if value is _ABSENT else _shortened(dumps(value).decode())


def _shortened(text: str) -> str:
    return f"{text[:_SHOWN]}…" if len(text) > _SHOWN else text
