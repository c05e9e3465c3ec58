"""A session's findings, ranked by what they cost."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from replay.analysis.cache import cache_breaks
from replay.analysis.causes import CAUSES
from replay.analysis.growth import Growth, Weights, growth
from replay.analysis.model import CacheBreak, Finding, Totals
from replay.analysis.prices import implied_rates
from replay.analysis.session import Analysis
from replay.analysis.waste import known_sum, waste
from replay.terminal import counted

_UNMARKED = 1024  # tokens


@dataclass(frozen=True, slots=True)
class Explanation:
    session: str
    totals: Totals
    findings: list[Finding]  # the costliest first
    cache_breaks: list[CacheBreak]
    growth: Growth
    notes: list[str]  # what the findings cannot cover
    problems: list[str]  # what could not be read


def explain(analysis: Analysis) -> Explanation:
    _imply_rates(analysis)
    breaks, weights, totals = cache_breaks(analysis), Weights(analysis), analysis.totals()
    findings = [*_grouped(breaks), *waste(analysis, weights)]
    # A finding with no price is ranked by its tokens, at the session's mean price.
    mean = (totals.cost or 0) / (totals.tokens.total or 1)
    findings.sort(key=lambda f: ((f.tokens or 0) * mean if f.cost is None else f.cost, f.tokens or 0), reverse=True)
    grown, notes = growth(analysis, weights), list(_notes(analysis, totals))
    return Explanation(analysis.session.id, totals, findings, breaks, grown, notes, analysis.problems)


def _imply_rates(analysis: Analysis) -> None:
    """Where only the provider's own figures are known, they still tell what a lost token costs."""
    for calls in analysis.by_model().values():
        steps = [analysis.contexts[call.seq] for call in calls if call.step and call.cost is not None]
        if unrated := [context for context in steps if not context.rates]:
            rates = implied_rates(calls)
            for context in unrated:
                context.rates = rates


def _notes(analysis: Analysis, totals: Totals) -> Iterator[str]:
    steps = list(analysis.contexts.values())
    if unanswered := sum(call.outcome == "no-reply" for call in analysis.calls):
        yield f"No reply is recorded for {counted(unanswered, 'call')}: in flight, or the proxy was killed."
    if any(not context.stored.wire for context in steps):
        yield "This folder has no wire bytes, so the order of keys in tool schemas cannot be checked."
    if any(context.parent for context in steps):
        if totals.tokens.cache_read is None:
            yield "The upstream reported no cache counts, so breaks are predicted from the requests alone."
        elif not (totals.tokens.cache_read or totals.tokens.cache_write):
            yield "The upstream reported no cache hit at all. It may not cache these prompts, or not count its hits."
    resent = [context.call.tokens for context in steps if context.children and context.stored.api.cache_mark]
    unmarked = [tokens.input or 0 for tokens in resent if tokens.cache_read or tokens.cache_write]
    if totals.tokens.cache_write and max(unmarked, default=0) >= _UNMARKED:
        yield f"{sum(unmarked):,} tokens lay behind the last cache mark and were resent. Mark the last message too."


def _grouped(breaks: list[CacheBreak]) -> list[Finding]:
    groups: dict[tuple[str, str], list[CacheBreak]] = defaultdict(list)
    for found in breaks:
        groups[found.cause, found.verdict].append(found)
    findings = []
    for (cause, _), group in groups.items():
        title, fix = CAUSES[cause]
        lost = sum(found.lost_tokens for found in group)
        saved = sum(found.saved_tokens for found in group)
        example = max(group, key=lambda found: found.lost_tokens)
        findings.append(
            Finding(
                kind="cache-break",
                cause=cause,
                title=title,
                calls=[found.seq for found in group],
                tokens=lost,
                estimated=any(found.estimated for found in group),
                cost=known_sum(found.lost_cost for found in group),
                detail=f"In return, later calls sent about {saved:,} tokens fewer." if saved else "",
                fix=fix,
                example=example,
            )
        )
    return findings
