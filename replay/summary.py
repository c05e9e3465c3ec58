"""`replay --summary`: what each call did, by thread and turn."""

from collections.abc import Iterable, Iterator

from folding.jsonvalue import JsonObject
from folding.reader import Session
from replay.analysis import Analysis, Call, Prices, Thread, Totals, to_json
from replay.tables import (
    NOT_RECORDED,
    clipped,
    columns,
    money,
    percent,
    print_lines,
    short,
    styled,
    table,
    with_progress,
    wrapped,
)
from replay.terminal import counted, duration, plain, print_json

_HEADER = ("#>", "What it did", "Msgs>", "New>", "Prompt>", "Hit>", "Out>", "Cost>", "Time>")
_LEGEND = "Messages are +new, -gone or ~rewritten. A lone - is not recorded."


def print_summary(
    session: Session, as_json: bool, extra: JsonObject | None = None, prices: Prices | None = None
) -> None:
    analysis = Analysis(session, prices, with_progress)
    if as_json:
        parts = {"totals": analysis.totals(), "threads": analysis.threads, "calls": analysis.calls}
        print_json({"session": session.id, **to_json(parts), "problems": analysis.problems, **(extra or {})})
    else:
        print_lines(_lines(analysis))


def totals_line(name: str, totals: Totals) -> list[str]:
    tokens = totals.tokens
    calls = counted(totals.calls, "call") + (f" ({totals.failed} failed)" if totals.failed else "")
    cost = "price unknown" if totals.cost is None else money(totals.cost)
    if totals.without_price and totals.cost is not None:
        cost += f" (no price for {counted(totals.without_price, 'call')})"
    counts = [
        (tokens.input, "input" if tokens.cache_read is None and not tokens.cache_write else "uncached"),
        (tokens.cache_read, "cache read"),
        (tokens.cache_write or None, "cache write"),
        (tokens.output, "output"),
        (tokens.reasoning or None, "of it reasoning"),
    ]
    said = ", ".join(f"{count:,} {word}" for count, word in counts if count is not None) or NOT_RECORDED
    rate = "" if tokens.hit_rate is None else f", hit rate {percent(tokens.hit_rate)}"
    if tokens.prompt is not None:
        said += f"; cache reads {NOT_RECORDED}" if tokens.cache_read is None else ""
        said += f"; {NOT_RECORDED} for {counted(totals.without_usage, 'call')}" if totals.without_usage else ""
    return [*(styled(line, "bold") for line in wrapped(f"{name}: {calls}, {cost}{rate}")), *wrapped(said, 8, "Tokens:")]


def problem_lines(problems: list[str], limit: int = 5) -> list[str]:
    shown = [*problems[:limit], f"and {len(problems) - limit:,} more"] if len(problems) > limit else problems
    lines = [line for problem in shown for line in wrapped(problem, 4, "  -")]
    return [styled(line, "red") for line in ["Cannot be read, or missing:", *lines]] if problems else []


def _row(call: Call, asked: str) -> list[str]:
    changes, tokens = call.changes, call.tokens
    counts = (("+", changes.new_indices()), ("-", changes.disappeared_indices()), ("~", changes.rewritten))
    new = " ".join(f"{sign}{len(items)}" for sign, items in counts if items)
    failures = sum(run.status == "failed" for run in call.tool_runs)
    marks = ["damaged"] if call.damage else [call.purpose] if call.purpose else []
    marks += ["retry"] if call.attempts else []
    marks += ["tool failed" if len(call.tool_runs) == 1 else f"{failures} failed"] if failures else []
    did = (f"[{', '.join(marks)}] " if marks else "") + call.did
    figures = [short(tokens.prompt), percent(tokens.hit_rate), short(tokens.output), money(call.cost)]
    return [
        str(call.seq),
        f"{asked} → {did}" if asked else did,
        str(call.message_count) if call.step else "",
        new,
        *figures,
        "-" if call.ms is None else duration(call.ms),
    ]


def _heading(text: str, calls: Iterable[Call]) -> str:
    models = ", ".join(sorted({call.model for call in calls if call.model}))
    return styled(clipped(plain(f"{text} ({models})" if models else text), columns()), "bold")


def _thread_lines(analysis: Analysis, thread: Thread, row_of: dict[int, str]) -> Iterator[str]:
    origin = f", from call {thread.spawned_by}" if thread.spawned_by else ""
    kind = thread.kind if thread.kind != "other" else "conversation" if len(thread.calls) > 1 else "single call"
    yield _heading(f"Thread {thread.id}: {kind}{origin}", map(analysis.call, thread.calls))
    segments, width = set(thread.segments[1:]), columns()
    for turn in thread.turns:
        if turn.prompt and thread.kind != "title":
            yield styled(clipped(plain(f"Turn {turn.number}: {turn.prompt}"), width), "green")
        for seq in turn.calls:
            if seq in segments and analysis.contexts[seq].compacted:
                yield styled("History compacted", "yellow")
            yield row_of[seq]


def _single_calls(analysis: Analysis) -> dict[int, str]:
    """The start of what each asked. A plain app makes many, and a heading for each would bury the rows."""
    width = columns() // 4
    singles = [thread for thread in analysis.threads if thread.kind in ("main", "other") and len(thread.calls) == 1]
    return {thread.id: clipped(plain(thread.title), width) for thread in singles} if len(singles) > 1 else {}


def _lines(analysis: Analysis) -> Iterator[str]:
    yield from totals_line(analysis.session.id, analysis.totals())
    if calls := analysis.calls:
        singles = _single_calls(analysis)
        header, *rows = table(_HEADER, [_row(call, singles.get(call.seq, "")) for call in calls], flexible=[1])
        row_of = {call.seq: styled(row, "red" if call.failed else "") for call, row in zip(calls, rows, strict=True)}
        yield from ("", header)
        for thread in analysis.threads:
            if thread.id not in singles:
                yield from _thread_lines(analysis, thread, row_of)
        if singles:
            yield _heading("Single calls", map(analysis.call, singles))
            yield from (row_of[seq] for seq in singles)
        if others := [row_of[call.seq] for call in calls if not call.step]:
            yield from (styled("Other calls", "bold"), *others)
        yield styled(_LEGEND, "dim")
    yield from problem_lines(analysis.problems)
