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
        tokens = round(size * self.tokens) if self.tokens > 1e-9 else None
        return tokens, size * self.cost if self.cost > 1e-15 else None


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


@dataclass(slots=True)
class _Lineage:
    """A message, with its later versions and copies. `weight` is that of all their bytes."""

    seq: int
    index: int | None
    piece: Piece
    weight: Weight = Weight()  # noqa: RUF009


class Weights:
    """For each call, the weight of it and all its descendants: what a byte that it adds goes on to cost."""

    def __init__(self, analysis: Analysis) -> None:
        self._below: dict[Context, Weight] = {}
        for context in reversed(analysis.contexts.values()):
            weight = weight_of(context)
            for child in context.children:
                weight = weight.plus(self._below[child])
            self._below[context] = weight
        self._by_key: dict[int, _Lineage] = {}
        self.lineages: list[_Lineage] = []
        for context in analysis.contexts.values():
            self._add(context)

    def _add(self, context: Context) -> None:
        changes, parent, history = context.call.changes, context.parent, context.history
        come: list[tuple[int | None, Piece, Piece | None]] = [(i, history.at(i), None) for i in changes.new_indices()]
        come += [(j, history.at(j), parent.history.at(i)) for i, j in changes.rewritten if parent]
        gone = context.removed()
        if parent is None or changes.system:
            come += [(None, context.system, parent.system if parent else None)] if context.system else []
            gone += [parent.system] if parent and parent.system else []
        for index, piece, earlier in come:
            if piece.key not in self._by_key and earlier:
                self._by_key[piece.key] = self._by_key[earlier.key]
            elif piece.key not in self._by_key:
                self.lineages.append(_Lineage(context.call.seq, index, piece))
                self._by_key[piece.key] = self.lineages[-1]
        sends, tokens, cost = self._below[context]
        for sign, pieces in ((1, [piece for _, piece, _ in come]), (-1, gone)):
            for piece in pieces:
                lineage, size = self._by_key[piece.key], _text_bytes(piece)
                lineage.weight = lineage.weight.plus(Weight(sends, tokens * size, cost * size), sign)

    def of_message(self, context: Context, index: int) -> Weight:
        """Of one byte of one copy of a message, from the call that added it on."""
        own, piece = self._below[context], context.history.at(index)
        every, size = self._by_key[piece.key].weight, max(1, _text_bytes(piece))
        return Weight(every.sends, every.tokens / size, every.cost / size) if every.sends < own.sends else own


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

    def load(lineage: _Lineage) -> tuple[float, ...]:
        return round(lineage.weight.cost, 12), round(lineage.weight.tokens), lineage.piece.bytes * lineage.weight.sends

    heaviest = []
    for each in heapq.nlargest(_HEAVIEST, weights.lineages, key=load):
        if size := _text_bytes(each.piece):
            fact = max(each.piece.facts, key=lambda fact: fact.bytes)
            what = (fact.source, fact.category, fact.preview)
            heaviest.append(HeavyMessage(each.seq, each.index, *what, size, each.weight.sends, *each.weight.of(1)))
    seqs, sizes = [call.seq for call in calls], [call.context_bytes for call in calls]
    return Growth(seqs, sizes, [call.tokens.prompt for call in calls], peak.seq, sources, heaviest)
