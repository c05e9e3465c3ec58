"""`explain` and `diff` as lines for a terminal."""

from collections.abc import Iterator

from folding.jsonvalue import Json, JsonObject
from replay.analysis.diff import Diff, ShownEdit, ShownMessage
from replay.analysis.explain import Explanation
from replay.analysis.growth import Growth, HeavyMessage
from replay.analysis.model import SOURCE_NAMES, CacheBreak, Finding
from replay.summary import problem_lines, totals_line
from replay.tables import (
    calls_named,
    clipped,
    clipped_ahead,
    columns,
    fitting,
    money,
    percent,
    short,
    styled,
    table,
    width_of,
    wrapped,
)
from replay.terminal import byte_size, counted, plain

_BARS = "▁▂▃▄▅▆▇█"
_FINDINGS = 5
_MESSAGES = 30
_GENERIC = ("text", "prompt")  # categories that say no more than their source
_VERDICTS = {
    "confirmed": "the client's change, confirmed by the upstream's counts",
    "upstream": "the upstream's eviction",
    "predicted": "the client's change, predicted without counts",
}


def _price(finding: Finding) -> str:
    if finding.tokens is None:
        return ""
    bound = "about " if finding.estimated else "up to " if finding.example else ""
    return f": {bound}{finding.tokens:,} tokens" + ("" if finding.cost is None else f", {money(finding.cost)}")


def _example(found: CacheBreak) -> Iterator[str]:
    place = [f"Call {found.seq} against {found.parent}", found.path, found.detail]
    place.insert(2, None if found.offset is None else f"character {found.offset}")
    yield from wrapped(", ".join(filter(None, place)), 3)
    for label, excerpt, colour in (("before", found.before, "red"), ("after ", found.after, "green")):
        if excerpt:
            room = columns() - 12
            ahead = clipped_ahead(plain(excerpt[0]), room // 3 + 3)
            behind = clipped(plain(excerpt[2]), room // 5)
            changed = clipped(plain(excerpt[1]), room - width_of(ahead + behind))
            yield f"   {label} {ahead}[{styled(changed, colour)}]{behind}"


def _finding(number: int, finding: Finding) -> Iterator[str]:
    yield from (styled(line, "bold") for line in wrapped(finding.title + _price(finding), 3, f"{number}."))
    calls = calls_named(finding.calls).capitalize()
    if finding.example:
        yield from wrapped(f"{calls}: {_VERDICTS[finding.example.verdict]}. {finding.detail}".strip(), 3)
        yield from _example(finding.example)
    else:
        yield from wrapped(f"{calls}: {finding.detail}", 3)
    yield from (styled(line, "green") for line in wrapped(f"Fix: {finding.fix}", 3))


def _chart(values: list[int], width: int) -> str:
    buckets = min(width, len(values))
    peaks = [max(values[i * len(values) // buckets : (i + 1) * len(values) // buckets]) for i in range(buckets)]
    return "".join(_BARS[value * (len(_BARS) - 1) // max(1, *peaks)] for value in peaks)


def _label(message: HeavyMessage) -> str:
    is_generic = message.category in _GENERIC or message.source == "tools"
    return SOURCE_NAMES[message.source] if is_generic else message.category


def _growth(growth: Growth, everything: bool) -> Iterator[str]:
    chart, peak = _chart(growth.bytes, columns() - 50), max(growth.bytes)
    yield f"{styled('Growth', 'bold')} {chart} {byte_size(growth.bytes[0])} to {byte_size(peak)} at call {growth.peak}"
    rows = [
        [
            SOURCE_NAMES[s.source],
            byte_size(s.first_bytes),
            byte_size(s.peak_bytes),
            percent(s.peak_bytes / max(1, peak)),
            "" if s.largest in _GENERIC else s.largest,
        ]
        for s in growth.sources
    ]
    yield from table(("Source", "First>", "Peak>", "Share>", "Largest"), rows, flexible=[4], indent=3)
    rows = [
        [
            f"{_label(m)}: {m.preview}".removesuffix(": "),
            str(m.seq),
            f"{byte_size(m.bytes)} ×{m.sends}",
            "-" if m.tokens is None else f"~{short(m.tokens)}",
            money(m.cost),
        ]
        for m in growth.heaviest[: None if everything else 3]
    ]
    yield from table(("Costliest messages", "Call>", "Sent>", "Tokens>", "Cost>"), rows, flexible=[0], indent=3)


def explanation_lines(explanation: Explanation, everything: bool = False) -> Iterator[str]:
    yield from totals_line(explanation.session, explanation.totals)
    yield ""
    findings = explanation.findings if everything else explanation.findings[:_FINDINGS]
    for number, finding in enumerate(findings, 1):
        yield from _finding(number, finding)
    if rest := explanation.findings[len(findings) :]:
        yield from wrapped(f"Also (see --all): {'; '.join(finding.title + _price(finding) for finding in rest)}")
    if explanation.growth.calls and not explanation.cache_breaks:
        yield "No cache breaks." if findings else "No cache breaks and no waste found."
    if explanation.growth.calls:
        yield from ("", *_growth(explanation.growth, everything))
    else:
        yield "There is no conversation to explain."
    for note in explanation.notes:
        yield from (styled(line, "dim") for line in wrapped(note))
    yield from problem_lines(explanation.problems)


def comparison(this: Explanation, other: Explanation) -> list[JsonObject]:
    """Two runs' figures. `change` is this run's less the other's; a finding that a run lacks counts as 0."""

    def figures(run: Explanation) -> dict[str, float | None]:
        tokens = run.totals.tokens
        return {
            "Calls": run.totals.calls,
            "Failed calls": run.totals.failed,
            "Prompt tokens": tokens.prompt,
            "Uncached tokens": None if tokens.prompt is None else tokens.prompt - (tokens.cache_read or 0),
            "Output tokens": tokens.output,
            "Hit rate": tokens.hit_rate,
            "Cost": run.totals.cost,
            "Cache breaks": len(run.cache_breaks),
            "Peak context bytes": max(run.growth.bytes, default=None),
        }

    def losses(run: Explanation) -> dict[str, float | None]:
        found: dict[str, float | None] = {}
        for finding in run.findings:
            name = f"Tokens: {finding.cause}"
            found[name] = None if finding.tokens is None else (found.get(name) or 0) + finding.tokens
        return found

    mine, theirs = figures(this) | losses(this), figures(other) | losses(other)
    rows = []
    for name in theirs | mine:
        a, b = mine.get(name, 0), theirs.get(name, 0)
        rows.append({"figure": name, "this": a, "other": b, "change": None if a is None or b is None else a - b})
    return rows


def _figure(name: str, value: Json) -> str:
    if value is None:
        return "-"
    return percent(value) if name == "Hit rate" else money(value) if name == "Cost" else f"{value:,}"


def _change(name: str, value: Json) -> str:
    if not value:
        return "-" if value is None else "same"
    return ("+" if value > 0 else "-") + _figure(name, abs(value))


def comparison_lines(this: Explanation, other: Explanation) -> Iterator[str]:
    rows = []
    for row in comparison(this, other):
        name = row["figure"]
        rows.append([name, _figure(name, row["other"]), _figure(name, row["this"]), _change(name, row["change"])])
    yield from table(("", f"{plain(other.session)}>", f"{plain(this.session)}>", "Change>"), rows, flexible=[1, 2])
    for label, have, lack in (("Gone", other, this), ("New", this, other)):
        causes = {finding.cause for finding in lack.findings}
        if titles := dict.fromkeys(finding.title for finding in have.findings if finding.cause not in causes):
            yield from wrapped(f"{label}: {'; '.join(titles)}")
    yield from problem_lines([f"{run.session}: {problem}" for run in (this, other) for problem in run.problems])


def _messages(sign: str, colour: str, messages: list[ShownMessage], everything: bool) -> Iterator[str]:
    for message in messages if everything else messages[:_MESSAGES]:
        line = f"{sign} [{message.index}] {message.role}, {byte_size(message.bytes)}: {message.preview}"
        yield styled(clipped(plain(line), columns()), colour)
    if not everything and len(messages) > _MESSAGES:
        yield f"{sign} and {len(messages) - _MESSAGES:,} more (see --all)"


def _edit(edit: ShownEdit, everything: bool) -> Iterator[str]:
    where = [edit.path, None if edit.offset is None else f"character {edit.offset}", edit.note]
    yield styled(plain(f"~ {', '.join(filter(None, where))}"), "yellow")
    line, used, room = "", 0, columns() - 4
    for kind, text in edit.spans if everything else edit.spans[:_MESSAGES]:
        text = plain(
            text if everything or len(text) <= 240 else f"{text[:160]}…({len(text) - 200:,} more)…{text[-40:]}"
        )
        marks = {
            "same": (text, ""),
            "skipped": ("…", "dim"),
            "removed": (f"[-{text}-]", "red"),
            "added": (f"{{+{text}+}}", "green"),
        }
        text, colour = marks[kind]
        if kind != "same" and room - used < width_of(text) <= room:
            yield f"    {line}"
            line, used = "", 0
        while text:
            piece = fitting(text, room - used)
            line, used, text = line + styled(piece, colour), used + width_of(piece), text[len(piece) :]
            if text:
                yield f"    {line}"
                line, used = "", 0
    yield f"    {line}" + ("" if everything or len(edit.spans) <= _MESSAGES else "\n    and more (see --all)")


def diff_lines(diff: Diff, everything: bool = False) -> Iterator[str]:
    counts = [
        (len(diff.new), "new"),
        (len(diff.disappeared), "disappeared"),
        (len(diff.changes.rewritten), "rewritten"),
    ]
    said = ", ".join(
        [*(f"{count:,} {word}" for count, word in counts if count), f"{counted(diff.unchanged, 'message')} unchanged"]
    )
    against = "has no parent" if diff.before is None else f"against {diff.before}"
    yield from (styled(line, "bold") for line in wrapped(f"Call {diff.after} {against}: {said}"))
    for sign, names, colour in (("-", diff.tools_removed, "red"), ("+", diff.tools_added, "green")):
        if names:
            yield from (styled(line, colour) for line in wrapped(f"tools: {', '.join(names)}", 2, sign))
    for edit in diff.edits:
        yield from _edit(edit, everything)
    yield from _messages("-", "red", diff.disappeared, everything)
    yield from _messages("+", "green", diff.new, everything)
