"""How providers' caches behave. The rules are from their docs, and a session's own counts overrule them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from replay.analysis.context import Context
from replay.analysis.model import Call, Changes, Tokens

SHORTEST_LIFE = 300  # seconds for which any provider keeps what it reports as written
_LOOK_BACK = 20  # blocks before a mark, in which Anthropic looks for a stored prompt
# The shortest prompt that is cached, by model name.
_MINIMUMS = (
    (re.compile(r"claude-(?:haiku|opus)-4[-.][5-9]"), 4096),
    (re.compile(r"claude-3.*haiku"), 2048),
    (re.compile(r"claude|gemini|(?:^|/)(?:gpt-[4-9]|o\d)"), 1024),
)


class ModelCache(NamedTuple):
    minimum: int
    reports_writes: bool

    def held_after(self, tokens: Tokens) -> int:
        """How much of a call's prompt the cache can have held once the call was over."""
        prompt, stored = tokens.prompt or 0, (tokens.cache_read or 0) + (tokens.cache_write or 0)
        if stored and self.reports_writes and tokens.cache_write is not None:
            return stored  # only what lay ahead of the last mark
        return prompt if prompt >= self.minimum else 0


def model_cache(model: str, calls: list[Call]) -> ModelCache:
    """What all the calls to one model show of its cache."""
    minimum = next((size for name, size in _MINIMUMS if name.search(model.lower())), 0)
    if any(0 < (call.tokens.cache_read or 0) + (call.tokens.cache_write or 0) < minimum for call in calls):
        minimum = 0
    return ModelCache(minimum, any(call.tokens.cache_write for call in calls))


def other_reasons(old: Context, new: Context, changes: Changes) -> Iterator[str]:
    """What, besides eviction, makes a provider miss although the request only grew."""
    if new.stored.api.cache_mark:
        if (blocks := sum(len(piece.facts) for piece in new.history.within(changes.new))) > _LOOK_BACK:
            yield f"{blocks} blocks were added, and a cache mark looks back only {_LOOK_BACK}"
        if new.media_bytes and not old.media_bytes:
            yield "the first image was added, which voids the cached messages"
    if new.call.prompt is not None and new.sizes["model", "reasoning"]:
        yield "a turn began, at which many models drop their earlier reasoning"
