"""A session's findings, ranked by what they cost."""

from collections import defaultdict
from dataclasses import dataclass

from replay.analysis.cache import cache_breaks
from replay.analysis.causes import CAUSES
from replay.analysis.growth import Growth, Weights, growth
from replay.analysis.model import CacheBreak, Finding, Totals
from replay.analysis.session import Analysis
from replay.analysis.waste import known_sum, waste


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
    breaks, weights, totals = cache_breaks(analysis), Weights(analysis), analysis.totals()
    findings = [*_grouped(breaks), *waste(analysis, weights)]
    # A finding with no price is ranked by its tokens, at the session's mean price.
    mean = (totals.cost or 0) / (totals.tokens.total or 1)
    findings.sort(key=lambda f: ((f.tokens or 0) * mean if f.cost is None else f.cost, f.tokens or 0), reverse=True)
    notes = []
    if any(not context.stored.wire for context in analysis.contexts.values()):
        notes.append("This folder has no wire bytes, so the order of keys in tool schemas cannot be checked.")
    if len(analysis.contexts) > 1 and totals.tokens.cache_read is None:
        notes.append("The upstream reported no cache counts, so breaks are predicted from the requests alone.")
    return Explanation(
        analysis.session.id, totals, findings, breaks, growth(analysis, weights), notes, analysis.problems
    )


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
