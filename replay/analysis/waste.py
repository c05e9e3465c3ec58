"""Tokens that bought nothing: unused tools, repeated work and failed attempts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from folding.apis.view import objects_in, text_of
from replay.analysis.context import Context
from replay.analysis.growth import Weight, Weights, weight_of
from replay.analysis.model import Finding, ToolRun
from replay.analysis.pieces import Piece, Toolset
from replay.analysis.session import Analysis
from replay.terminal import byte_size, counted

_SMALL_RESULT = 200  # bytes; shorter results are acknowledgements, which are meant to repeat
_BRIDGED = re.compile(r'\{\s*"name":\s*"([^"]+)",\s*"arguments"')  # a tool that is called through another
_Number = TypeVar("_Number", int, float)


def known_sum(values: Iterable[_Number | None]) -> _Number | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _listed(names: Iterable[str], limit: int = 6) -> str:
    names = list(names)
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def waste(analysis: Analysis, weights: Weights) -> list[Finding]:
    return [*_unused_tools(analysis), *_repeats(analysis, weights), *_failed_attempts(analysis)]


def _unused_tools(analysis: Analysis) -> Iterator[Finding]:
    offers: dict[Toolset | Piece, list[Context]] = defaultdict(list)
    called = {run.name for call in analysis.calls for run in call.tool_runs}
    for context in analysis.contexts.values():
        holders: list[Toolset | Piece] = [context.tools, *context.opening] if context.tool_names else []
        for holder in holders:
            offers[holder].append(context)
    for stored in analysis.session.calls:  # hosted tools, and the replies to damaged requests, have no runs
        for block in objects_in((stored.response or {}).get("blocks")):
            called.add(text_of(block.get("name")))
            if bridged := _BRIDGED.match(text_of(block.get("arguments"))):
                called.add(bridged[1])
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
        yield Finding(
            "unused-tools",
            "unused-tools",
            f"{counted(len(sizes), 'tool')} offered and never called",
            sorted(seqs),
            known_sum(tokens for tokens, _ in loads),
            True,
            known_sum(cost for _, cost in loads),
            f"{byte_size(largest)} a call, for {_listed(name for name, _ in sizes.most_common())}",
            "Leave out the tools that this task does not need.",
        )


def _repeats(analysis: Analysis, weights: Weights) -> Iterator[Finding]:
    """Within one segment of a thread: once history is rewritten, the first copy may be gone."""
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

    def load(run: ToolRun, size: int) -> tuple[int | None, float | None]:
        return weights.of_message(analysis.contexts[run.result_seq or 0], run.result_index or 0).of(size)

    counted_already = set(map(id, results))
    for kind, runs, title, fix in (
        ("repeated-result", results, "fetched again", "Answer with a short note that points at the earlier result."),
        ("repeated-call", calls, "repeated exactly", "Look for a loop, or for a result that the model cannot use."),
    ):
        if not runs:
            continue
        is_result = kind == "repeated-result"
        sizes = [
            (run.result_bytes or 0)
            if is_result
            else run.argument_bytes + (0 if id(run) in counted_already else run.result_bytes or 0)
            for run in runs
        ]
        loads = [load(run, size) for run, size in zip(runs, sizes, strict=True)]
        names = Counter(f"{run.name} {run.arguments[:50]}" for run in runs)
        yield Finding(
            "repeated-result" if is_result else "repeated-call",
            kind,
            f"{counted(len(runs), 'tool result' if is_result else 'tool call')} {title}",
            sorted({run.result_seq or 0 if is_result else run.seq for run in runs}),
            known_sum(tokens for tokens, _ in loads),
            True,
            known_sum(cost for _, cost in loads),
            _listed((name if count == 1 else f"{name} ×{count}" for name, count in names.most_common()), 3),
            fix,
        )


def _failed_attempts(analysis: Analysis) -> Iterator[Finding]:
    failed = [call for call in analysis.calls if call.failed and call.step]
    if failed:
        reasons = Counter(call.did if call.outcome != "cut" else "cut off" for call in failed)
        yield Finding(
            "failed-attempts",
            "failed-attempts",
            counted(len(failed), "failed attempt"),
            [call.seq for call in failed],
            known_sum(call.tokens.total for call in failed),
            False,
            known_sum(call.cost for call in failed),
            _listed((why if count == 1 else f"{why} ×{count}" for why, count in reasons.most_common()), 3),
            f"Read the upstream's answer, with replay --seq {failed[0].seq} --response.",
        )
