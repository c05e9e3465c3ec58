"""Tokens that bought nothing: unused tools, repeated work and failed attempts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from folding.apis.view import text_of
from replay.analysis.context import Context
from replay.analysis.growth import Weight, Weights, weight_of
from replay.analysis.model import Finding, FindingKind, ToolRun
from replay.analysis.pieces import Piece, Toolset
from replay.analysis.session import Analysis
from replay.terminal import byte_size, counted

_SMALL_RESULT = 200  # bytes; shorter results are acknowledgements, which are meant to repeat
_BRIDGED = re.compile(r'\{\s*"name":\s*"([^"]+)",\s*"arguments"')  # a tool that is called through another
_Load = tuple[int | None, float | None]  # tokens and dollars
_Number = TypeVar("_Number", int, float)


def known_sum(values: Iterable[_Number | None]) -> _Number | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _listed(names: Iterable[str], limit: int = 6) -> str:
    names = list(names)
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def _tallied(names: Iterable[str]) -> str:
    return _listed((name if count == 1 else f"{name} ×{count}" for name, count in Counter(names).most_common()), 3)


def _estimate(kind: FindingKind, title: str, seqs: set[int], loads: list[_Load], detail: str, fix: str) -> Finding:
    tokens, cost = known_sum(tokens for tokens, _ in loads), known_sum(cost for _, cost in loads)
    return Finding(kind, kind, title, sorted(seqs), tokens, True, cost, detail, fix)


def waste(analysis: Analysis, weights: Weights) -> list[Finding]:
    return [*_unused_tools(analysis), *_repeats(analysis, weights), *_failed_attempts(analysis)]


def _called_tools(analysis: Analysis) -> set[str]:
    called = {run.name for call in analysis.calls for run in call.tool_runs}
    for stored in analysis.session.calls:  # hosted tools, and the replies to damaged requests, have no runs
        for block in stored.blocks:
            called.add(text_of(block.get("name")))
            if bridged := _BRIDGED.match(text_of(block.get("arguments"))):
                called.add(bridged[1])
    return called


def _unused_tools(analysis: Analysis) -> Iterator[Finding]:
    offers: dict[Toolset | Piece, list[Context]] = defaultdict(list)
    called = _called_tools(analysis)
    for context in analysis.contexts.values():
        holders: list[Toolset | Piece] = [context.tools, *context.opening] if context.tool_names else []
        for holder in holders:
            offers[holder].append(context)
    sizes: Counter[str] = Counter()
    loads, largest = [], 0
    seqs: set[int] = set()
    for holder, contexts in offers.items():
        unused = [
            f
            for f in holder.facts
            if f.kind == "tools" and f.category not in called and f.category.removesuffix("_preview") not in called
        ]
        if unused and any(context.stored.response for context in contexts):
            weight = Weight()
            for context in contexts:
                weight = weight.plus(weight_of(context))
            size = sum(fact.bytes for fact in unused)
            loads.append(weight.of(size))
            largest = max(largest, size)
            sizes |= {fact.category: fact.bytes for fact in unused}
            seqs.update(context.call.seq for context in contexts)
    if sizes:
        yield _estimate(
            "unused-tools",
            f"{counted(len(sizes), 'tool')} offered and never called",
            seqs,
            loads,
            f"{byte_size(largest)} a call, for {_listed(name for name, _ in sizes.most_common())}",
            "Leave out the tools that this task does not need.",
        )


def _repeated_runs(analysis: Analysis) -> tuple[list[ToolRun], list[ToolRun]]:
    """Those that repeat a result, and those that repeat a call.

    Within one segment of a thread: once history is rewritten, the first copy may be gone.
    """
    results: list[ToolRun] = []
    calls: list[ToolRun] = []
    seen_results: set[tuple[object, ...]] = set()
    seen_calls: dict[tuple[object, ...], int] = {}
    last: dict[int | None, tuple[object, ...]] = {}
    for call in analysis.calls:
        for run in call.tool_runs:
            if run.result_seq is None:
                continue
            asked = (call.thread, call.segment, run.name, run._digest)
            # The same call may well give news after other work, such as tests after an edit.
            if asked in seen_calls and (seen_calls[asked] == run._result_digest or last[call.thread] == asked):
                calls.append(run)
            seen_calls[asked], last[call.thread] = run._result_digest, asked
            got = (call.thread, call.segment, run._result_digest)
            if got in seen_results and (run.result_bytes or 0) >= _SMALL_RESULT:
                results.append(run)
            seen_results.add(got)
    return results, calls


def _repeats(analysis: Analysis, weights: Weights) -> Iterator[Finding]:
    def load(run: ToolRun, size: int) -> _Load:
        return weights.of_message(analysis.contexts[run.result_seq or 0], run.result_index or 0).of(size)

    def names(runs: list[ToolRun]) -> str:
        return _tallied(f"{run.name} {run.arguments[:50]}" for run in runs)

    results, calls = _repeated_runs(analysis)
    if results:
        yield _estimate(
            "repeated-result",
            f"{counted(len(results), 'tool result')} fetched again",
            {run.result_seq or 0 for run in results},
            [load(run, run.result_bytes or 0) for run in results],
            names(results),
            "Answer with a short note that points at the earlier result.",
        )
    if calls:
        charged = set(map(id, results))
        yield _estimate(
            "repeated-call",
            f"{counted(len(calls), 'tool call')} repeated exactly",
            {run.seq for run in calls},
            [load(run, run.argument_bytes + (0 if id(run) in charged else run.result_bytes or 0)) for run in calls],
            names(calls),
            "Look for a loop, or for a result that the model cannot use.",
        )


def _failed_attempts(analysis: Analysis) -> Iterator[Finding]:
    failed = [call for call in analysis.calls if call.failed and call.step]
    if failed:
        yield Finding(
            "failed-attempts",
            "failed-attempts",
            counted(len(failed), "failed attempt"),
            [call.seq for call in failed],
            known_sum(call.tokens.total for call in failed),
            False,
            known_sum(call.cost for call in failed),
            _tallied(call.did if call.outcome != "cut" else "cut off" for call in failed),
            f"Read the upstream's answer, with replay --seq {failed[0].seq} --response.",
        )
