"""The config's `playback` key: what two requests may differ in and still match."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, ClassVar, Literal

from folding.jsonvalue import Json
from proxy.checks import ANY_CASE, Check
from proxy.jsonpath import JsonPath, Wildcard, read_path

# What is left of the `ignore` paths at some place in a request. The empty path ignores that place.
Paths = frozenset[JsonPath]
MASKED = "\N{HORIZONTAL ELLIPSIS}"


def _check_path(text: str) -> str:
    path, rest = read_path(text.strip())
    if rest or not path:
        raise ValueError(f"{text!r} is not a path such as metadata.user_id or messages[*].id")
    if any(isinstance(step, int) and step < 0 for step in path):
        raise ValueError(f"{text!r} counts from the end of a list; use an index from 0, or [*]")
    if all(isinstance(step, Wildcard) for step in path):
        raise ValueError(f"{text!r} would ignore the whole request")
    return text.strip()


def _check_pattern(text: str) -> str:
    try:
        pattern = re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from None
    if pattern.fullmatch(""):
        raise ValueError(f"{text!r} matches empty text; it must match at least one character")
    return text


@dataclass(frozen=True)
class Rules:
    __pydantic_config__: ClassVar = {"extra": "forbid"}

    ignore: list[Annotated[str, Check(_check_path)]] = field(default_factory=list)  # JSON paths
    mask: list[Annotated[str, Check(_check_pattern)]] = field(default_factory=list)  # regular expressions
    pace: Annotated[Literal["instant", "recorded"], ANY_CASE] = "instant"


@lru_cache(maxsize=4096)
def descend(paths: Paths, key: str | int) -> Paths:
    """The paths that go on below `key`."""
    below: set[JsonPath] = set()
    for path in paths:
        while path and path[0] is Wildcard.ANY_DEPTH:
            below.add(path)
            path = path[1:]
        if not path or path[0] in (key, Wildcard.ONE):
            below.add(path[1:])
    return frozenset(below)


class Normaliser:
    """Applies the rules to a value."""

    def __init__(self, rules: Rules) -> None:
        self.paths: Paths = frozenset(read_path(text)[0] for text in rules.ignore)
        self._patterns = [re.compile(text) for text in rules.mask]

    def text(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(MASKED, text)
        return text

    def value(self, value: Json, paths: Paths) -> Json:
        if not paths and not self._patterns:
            return value
        if isinstance(value, dict):
            return {key: self.value(item, below) for key, (item, below) in members(value, paths).items()}
        if isinstance(value, list):
            return [self.value(item, below) for item, below in members(value, paths).values()]
        return self.text(value) if isinstance(value, str) else value


def members(value: dict[str, Json] | list[Json], paths: Paths) -> dict[str | int, tuple[Json, Paths]]:
    """What is not ignored of an object or list, each with the paths below it."""
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: (item, below) for key, item in pairs if () not in (below := paths and descend(paths, key))}
