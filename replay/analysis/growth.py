"""Why the context grew, and what each message cost over all the calls that sent it."""

import heapq
from dataclasses import dataclass
from typing import NamedTuple

from replay.analysis.context import Context
from replay.analysis.model import SOURCE_NAMES, Source
from replay.analysis.pieces import Piece
from replay.analysis.session import Analysis

_HEAVIEST = 5


class Weight(NamedTuple):
    """What one byte cost in some calls. A call's tokens and money are shared out evenly over its text."""

    sends: int = 0
    tokens: float = 0.0
    cost: float = 0.0

    def plus(self, other: "Weight", sign: int = 1) -> "Weight":
        return Weight(self.sends + sign * other.sends, self.tokens + sign * other.tokens, self.cost + sign * other.cost)

    def of(self, size: int) -> tuple[int | None, float | None]:
        """About how many tokens, and dollars, so many bytes came to. None where that is not recorded."""
        return round(
            size * self.tokens
        ) if self.tokens > 1e-9 else None, size * self.cost if self.cost > 1e-15 else None


def weight_of(context: Context) -> Weight:
    call = context.call
    size = max(1, call.context_bytes - context.media_bytes)
    cost = context.rates.of_prompt(call.tokens) if context.rates else 0.0
    if call.cost is not None and not context.rates and call.tokens.total:
        cost = call.cost * (call.tokens.prompt or 0) / call.tokens.total
    return Weight(1, (call.tokens.prompt or 0) / size, cost / size)


@dataclass(frozen=True, slots=True)
class HeavyMessage:
    seq: int  # the call that first sent it
    index: int | None  # None for a system prompt outside the list
    source: Source
    category: str
    preview: str
    bytes: int
    sends: int
    tokens: int | None  # about
    cost: float | None


@dataclass(frozen=True, slots=True)
class SourceGrowth:
    source: Source
    first_bytes: int
    peak_bytes: int
    largest: str  # category, at the peak


@dataclass(frozen=True, slots=True)
class Growth:
    """The chart follows the thread with the most calls; the heaviest messages are those of all threads."""

    calls: list[int]
    bytes: list[int]
    prompt_tokens: list[int | None]
    peak: int | None  # seq
    sources: list[SourceGrowth]
    heaviest: list[HeavyMessage]


class Weights:
    """For each call, the weight of it and all its descendants: what a byte that it adds goes on to cost."""

    def __init__(self, analysis: Analysis) -> None:
        self._below: dict[Context, Weight] = {}
        for context in reversed(analysis.contexts.values()):
            weight = weight_of(context)
            for child in context.children:
                weight = weight.plus(self._below[child])
            self._below[context] = weight
        self.by_key: dict[int, Weight] = {}
        self.first: dict[int, tuple[int, int | None, Piece]] = {}
        for context in analysis.contexts.values():
            self._add(context)

    def _add(self, context: Context) -> None:
        changes, parent, below = context.call.changes, context.parent, self._below[context]
        indices = changes.new_indices() + [index for _, index in changes.rewritten]
        come: list[tuple[int | None, Piece]] = [(index, context.history.at(index)) for index in indices]
        gone = context.removed()
        if parent is None or changes.system:
            come += [(None, context.system)] if context.system else []
            gone += [parent.system] if parent and parent.system else []
        for index, piece in come:
            self.first.setdefault(piece.key, (context.call.seq, index, piece))
            self.by_key[piece.key] = self.by_key[piece.key].plus(below) if piece.key in self.by_key else below
        for piece in gone:
            self.by_key[piece.key] = self.by_key.get(piece.key, Weight()).plus(below, -1)

    def of_message(self, context: Context, index: int) -> Weight:
        """Of one copy of a message, from the call that added it on."""
        own, every_copy = self._below[context], self.by_key.get(context.history.at(index).key)
        return every_copy if every_copy and every_copy.sends < own.sends else own


def _text_bytes(piece: Piece) -> int:
    return sum([fact.bytes for fact in piece.facts if fact.kind != "media"])


def growth(analysis: Analysis, weights: Weights) -> Growth:
    thread = max(analysis.threads, key=lambda thread: len(thread.calls), default=None)
    calls = [call for seq in (thread.calls if thread else ()) if not (call := analysis.call(seq)).retried_by]
    if not calls:
        return Growth([], [], [], None, [], [])
    peak = max(calls, key=lambda call: call.context_bytes)
    first = analysis.source_bytes(calls[0].seq)
    shares = sorted(
        analysis.sources(peak.seq),
        key=lambda share: (first.get(share.source, 0) - share.bytes, list(SOURCE_NAMES).index(share.source)),
    )
    sources = [SourceGrowth(s.source, first.get(s.source, 0), s.bytes, next(iter(s.categories))) for s in shares]

    def load(key: int) -> tuple[float, ...]:
        weight, size = weights.by_key[key], _text_bytes(weights.first[key][2])
        return size * weight.cost, size * weight.tokens, size * weight.sends

    heaviest = []
    for key in heapq.nlargest(_HEAVIEST, weights.first, key=load):
        (seq, index, piece), weight = weights.first[key], weights.by_key[key]
        if size := _text_bytes(piece):
            fact = max(piece.facts, key=lambda fact: fact.bytes)
            heaviest.append(
                HeavyMessage(seq, index, fact.source, fact.category, fact.preview, size, weight.sends, *weight.of(size))
            )
    seqs, sizes = [call.seq for call in calls], [call.context_bytes for call in calls]
    return Growth(seqs, sizes, [call.tokens.prompt for call in calls], peak.seq, sources, heaviest)
