"""Cache breaks. The diff says where a prompt changed; the provider's counts say whether that mattered."""

from itertools import islice

from folding.apis.view import spelled
from folding.errors import DamagedError
from replay.analysis.causes import Change, bytes_before, possible_changes, sure_changes
from replay.analysis.context import Context, seconds
from replay.analysis.diff import Edit, shared_ends
from replay.analysis.model import CacheBreak, Changes, Verdict
from replay.analysis.providers import SHORTEST_LIFE, model_cache, other_reasons
from replay.analysis.session import Analysis
from replay.tables import span
from replay.terminal import counted

HARMLESS_DROP = 128  # tokens: the largest step in which providers cache
_TEMPLATE_TOKENS = 4  # that a chat template puts after the last message
_BYTES_PER_TOKEN = 4
_SHOWN = 24
_NO_EDIT = Edit("", None, "", "")


def cache_breaks(analysis: Analysis) -> list[CacheBreak]:
    """Every break that was not harmless, in the order of the calls."""
    judge, breaks = _Judge(analysis), []
    for context in analysis.contexts.values():
        try:
            found = judge.call(context) if _was_read(context) else None
        except DamagedError:
            continue  # the analysis has already reported what it could not read
        if found:
            breaks.append(found)
    return breaks


def _was_read(context: Context) -> bool:
    """The upstream got as far as the prompt."""
    return context.call.tokens.prompt is not None or not (context.call.failed or context.call.retried_by)


def _tokens_in(context: Context, size: int) -> int:
    """About how many of a call's prompt tokens lie in so many of its bytes."""
    call = context.call
    if call.tokens.prompt and call.context_bytes:
        return round(call.tokens.prompt * min(1, size / call.context_bytes))
    return min(size, call.context_bytes - context.media_bytes) // _BYTES_PER_TOKEN


def _is_read_past(context: Context, change: Change, cached: int) -> bool:
    """The cache served well more than lies ahead of the change, so the change did not stop it."""
    return cached > 1.5 * _tokens_in(context, change.kept_bytes) + HARMLESS_DROP / 2


def _ran_beside(old: Context, new: Context) -> bool:
    """A prompt can be read from the cache only once its reply has begun."""
    first_byte = old.stored.response_wire.get("firstByteMs")
    return type(first_byte) is int and new.started < old.started + first_byte / 1000 and not new.continues


class _Judge:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._later_calls = {seq: n for thread in analysis.threads for n, seq in enumerate(reversed(thread.calls))}
        self._caches = {model: model_cache(model or "", calls) for model, calls in analysis.by_model().items()}

    def call(self, new: Context) -> CacheBreak | None:
        old = new.parent
        while old and not _was_read(old):
            old = old.parent
        if old is None:
            return self._opening(new)
        if old.call.thread != new.call.thread and not new.has_setup_of(old):
            return None  # another agent that was handed the history
        changes = new.call.changes if old is new.parent else new.changes_from(old)
        cached, before, now = new.call.tokens.cache_read, old.call.tokens.prompt, new.call.tokens.prompt
        if cached is None or before is None or now is None:
            return self._predicted(old, new, changes)
        lost, held = min(before, now) - cached, self._caches[old.call.model].held_after(old.call.tokens)
        if min(lost, held - cached) <= _TEMPLATE_TOKENS:
            return None
        found = list(islice(sure_changes(self._analysis, old, new, changes), 4))
        faults = [change for change in found if not self._is_by_design(old, new, change, lost)]
        likely = [change for change in faults if not _is_read_past(old, change, cached)]
        change = next(iter(likely or (faults if lost >= HARMLESS_DROP else ())), None)
        if change and not self._is_rounding(old, change, cached, lost):
            return self._break(old, new, change, "confirmed", lost)
        lost = min(lost, held - cached)
        return self._unexplained(old, new, changes, lost, found[0] if found else None)

    def _is_by_design(self, old: Context, new: Context, change: Change, lost: int) -> bool:
        """What varies belongs at the end of the prompt, so that only it is read again."""
        if change.position < 0 or new.compacted:
            return False
        if new.history.length <= change.position:
            return True  # the call went back to an earlier point
        if old.history.length - change.position > 4:
            return False
        tail = old.history.within(((change.position, old.history.length),))
        if any(fact.source in ("model", "tool") for piece in tail for fact in piece.facts) or tail[0] in old.opening:
            return False
        edit = change.edit
        differs = change.cause != "inserted" and shared_ends(edit.before, edit.after)[1] < len(edit.before) // 2
        is_replaced = differs and not new.continues
        return is_replaced or not any(piece.is_input for piece in tail) or lost < HARMLESS_DROP

    def _is_rounding(self, old: Context, change: Change, cached: int, lost: int) -> bool:
        step = next((step for step in (128, 64, 16) if cached and cached % step == 0), 0)
        return lost < step and _tokens_in(old, old.call.context_bytes - change.kept_bytes) > 2 * step

    def _unexplained(
        self, old: Context, new: Context, changes: Changes, lost: int, tail: Change | None
    ) -> CacheBreak | None:
        """A drop that no fault accounts for. `tail` is a change at the prompt's end, which loses only what follows."""
        cached, mark = new.call.tokens.cache_read or 0, new.stored.api.cache_mark
        if tail:
            kept = _tokens_in(old, tail.kept_bytes)
            lost = min(lost, kept - cached) if 0.6 * kept - cached >= HARMLESS_DROP else 0  # byte shares are rough
        if lost < HARMLESS_DROP or _ran_beside(old, new):
            return None
        wrote = old.call.tokens.cache_write
        if mark and not (cached or old.call.tokens.cache_read) and wrote == 0 and not self._has_mark(old, mark):
            return self._break(old, new, Change("no-cache-marks", _NO_EDIT, 0), "confirmed", lost)
        if change := next(possible_changes(self._analysis, old, new, changes), None):
            return self._break(old, new, change, "confirmed", lost)
        if tail and wrote and new.started - old.started < SHORTEST_LIFE:
            return self._break(old, new, tail._replace(cause="late-mark"), "confirmed", lost, estimated=True)
        idle = max(0.0, new.started - (seconds((old.stored.response or {}).get("at")) or old.started))
        between = counted(new.stored.index - old.stored.index - 1, "call")
        unchanged = "no change ahead of the end" if tail else "no change"
        detail = f"{unchanged}; idle for {span(idle)}, with {between} in between"
        change = Change("eviction", _NO_EDIT, 0, detail="; ".join([detail, *other_reasons(old, new, changes)]))
        return self._break(old, new, change, "upstream", lost, estimated=bool(tail))

    def _has_mark(self, context: Context, mark: str) -> bool:
        return b'"%b"' % mark.encode() in self._analysis.session.request_bytes(context.stored)

    def _predicted(self, old: Context, new: Context, changes: Changes) -> CacheBreak | None:
        for change in sure_changes(self._analysis, old, new, changes):
            lost = _tokens_in(old, max(0, min(old.call.context_bytes, new.call.context_bytes) - change.kept_bytes))
            overruled = _is_read_past(new, change, new.call.tokens.cache_read or 0)
            if lost and not overruled and not self._is_by_design(old, new, change, lost):
                return self._break(old, new, change, "predicted", lost)
        return None

    def _opening(self, new: Context) -> CacheBreak | None:
        """Separate conversations share only their tools and system prompt, which a clock or an id can spoil."""
        old = self._analysis.siblings.get(new.call.seq)
        if old is None or not _was_read(old) or old.call.model != new.call.model or new.tool_names != old.tool_names:
            return None
        fixed = sum(piece.ref != "" for piece in old.opening)
        change = next(sure_changes(self._analysis, old, new, new.changes_from(old)), None)
        if (
            change is None
            or change.position >= fixed
            or change.cause not in ("clock", "nonce", "tool-order", "key-order")
        ):
            return None
        shared, cached = _tokens_in(old, bytes_before(old, fixed)), new.call.tokens.cache_read
        lost = shared - (_tokens_in(old, change.kept_bytes) if cached is None else cached)
        if lost < max(HARMLESS_DROP, shared // 3) or shared < self._caches[old.call.model].minimum:
            return None
        return self._break(old, new, change, "predicted" if cached is None else "confirmed", lost, estimated=True)

    def _break(
        self, old: Context, new: Context, change: Change, verdict: Verdict, lost: int, estimated: bool = False
    ) -> CacheBreak:
        rates, tokens, edit = new.rates, new.call.tokens, change.edit
        price = None
        if rates:
            written = min(lost, tokens.cache_write or 0)
            price = written * rates.cache_write + (lost - written) * rates.input - lost * rates.cache_read
        said = spelled((new.stored.response or {}).get("cacheDiagnosis"))[:200]
        removed = sum(piece.bytes for piece in new.removed()) - sum(
            new.history.at(index).bytes for _, index in new.call.changes.rewritten
        )
        saves = change.cause in ("tool-result", "compaction") and removed > 0
        if new.compacted:
            removed = old.call.context_bytes - new.call.context_bytes
        return CacheBreak(
            seq=new.call.seq,
            parent=old.call.seq,
            cause=change.cause,
            verdict=verdict,
            path=edit.path or None,
            offset=edit.offset,
            lost_tokens=lost,
            estimated=estimated or verdict == "predicted",
            lost_cost=price,
            before=_excerpt(edit, edit.before) if edit.path else None,
            after=_excerpt(edit, edit.after) if edit.path else None,
            detail="; ".join(filter(None, [change.detail or edit.note, said and f"the provider says: {said}"])),
            index=change.position if change.position >= 0 else None,
            saved_tokens=_tokens_in(old, max(0, removed)) * (1 + self._later_calls[new.call.seq]) if saves else 0,
        )


def _excerpt(edit: Edit, text: str) -> tuple[str, str, str]:
    start, end = shared_ends(edit.before, edit.after) if edit.offset is not None else (0, 0)
    stop = len(text) - end
    ahead = ("…" if start > _SHOWN else "") + text[max(0, start - _SHOWN) : start]
    if stop - start > 2 * _SHOWN:
        return ahead, text[start : start + 2 * _SHOWN] + "…", ""
    return ahead, text[start:stop], text[stop : stop + _SHOWN // 2] + ("…" if end > _SHOWN // 2 else "")
