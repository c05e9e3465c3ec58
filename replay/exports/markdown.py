"""`markdown`: a transcript, or one call's payload. Recorded text goes in code blocks, where it stays text."""

import re
from collections.abc import Iterable, Iterator

from folding.apis import Part, Tool
from folding.apis.view import objects_in, spelled, text_of
from folding.errors import DamagedError, LlmfoldError
from folding.jsonvalue import Json, dumps
from folding.reader import StoredCall
from replay.analysis import Analysis, Call, Entry, Thread, Tokens
from replay.exports.job import Export
from replay.reply import reply_document
from replay.tables import money, percent, ranges
from replay.terminal import byte_size, counted, duration, plain

_BACKTICKS = re.compile("`+")
_SPEAKERS = {"system": "System", "user": "User", "assistant": "Assistant", "tool": "Tool"}
_BLOCKS = {"text": "Assistant", "reasoning": "Reasoning", "refusal": "Refusal", "audio": "Audio transcript"}


def _ticks(text: str, least: int) -> str:
    return "`" * max(least, max(map(len, _BACKTICKS.findall(text)), default=0) + 1)


def _code(text: object) -> str:
    shown = plain(text) or " "
    pad = " " if "`" in shown else ""
    return f"{_ticks(shown, 1)}{pad}{shown}{pad}{_ticks(shown, 1)}"


def _block(label: str, text: str, language: str = "text") -> str:
    shown = plain(text.replace("\r\n", "\n"), keep="\n\t").removesuffix("\n")
    return f"{label}\n\n{_ticks(shown, 3)}{language}\n{shown}\n{_ticks(shown, 3)}"


def _json(label: str, value: Json) -> str:
    return _block(label, dumps(value, indent=True).decode(), "json")


def _figures(tokens: Tokens, cost: float | None) -> list[str]:
    cached = f" ({percent(tokens.hit_rate)} cached)" if tokens.hit_rate else ""
    return [
        *([f"{tokens.prompt:,} tokens in{cached}"] if tokens.prompt is not None else []),
        *([f"{tokens.output:,} out"] if tokens.output is not None else []),
        *([money(cost).replace("<", "under ")] if cost is not None else []),
    ]


def _call_line(call: Call) -> str:
    time = [duration(call.ms)] if call.ms is not None else []
    return ", ".join([*map(_code, filter(None, [call.model])), *_figures(call.tokens, call.cost), *time, call.outcome])


def _tool_label(what: str, name: str, call_id: str) -> str:
    return f"**{what}**" + "".join(f" {_code(word)}" for word in (name, call_id) if word)


def _tool_names(tools: Iterable[Tool]) -> str:
    return "**Tools** " + ", ".join(_code(tool.name) for tool in tools)


def _parts(entry: Entry, skipped: Iterable[Part] = ()) -> Iterator[str]:
    known = {part.text for part in skipped}
    for part, (source, category) in zip(entry.message.parts, entry.sources, strict=True):
        if part.text in known:
            continue
        if part.kind == "tool-call":
            yield _block(_tool_label("Tool call", part.name, part.call_id), part.text)
        elif part.kind == "tool-result":
            yield _block(_tool_label("Tool error" if part.failed else "Tool result", category, part.call_id), part.text)
        elif part.kind in ("text", "reasoning"):
            speaker = "Injected context" if source == "injected" else _SPEAKERS[entry.message.role]
            yield _block(f"**{'Reasoning' if part.kind == 'reasoning' else speaker}**", part.text)
        elif part.kind == "tools":
            yield _tool_names(part.tools)
        else:
            yield f"*Not text: {_code(part.name or part.kind)}, {byte_size(len(part.text))}.*"


def _reply(stored: StoredCall) -> Iterator[str]:
    row = stored.response
    if row is None:
        yield "*No reply was recorded.*"
        return
    for key, suffix in (("blocks", ""), ("dropped", ", unfinished")):
        for block in objects_in(row.get(key)):
            kind = text_of(block.get("type"))
            if kind in _BLOCKS:
                yield _block(f"**{_BLOCKS[kind]}{suffix}**", text_of(block.get("text") or block.get("transcript")))
            elif "arguments" in block:
                what = ("Tool call" if kind == "tool-call" else "Hosted tool") + suffix
                label = _tool_label(what, text_of(block.get("name")), text_of(block.get("id")))
                yield _block(label, spelled(block["arguments"]))
            else:
                yield f"*Not text: {_code(block.get('name') or kind)}.*"
    if failure := stored.failure:
        yield _block(
            f"**Failed** {_code(failure.get('status') or failure.get('code'))}", spelled(failure.get("message"))
        )


def _what_is_new(analysis: Analysis, call: Call) -> Iterator[str]:
    """A reply is shown with the call that got it, and not again where the next request repeats it."""
    changes, seq, parent = call.changes, call.seq, call.parent
    if system := analysis.system(seq):
        if parent is None:
            yield from _parts(system)
        elif changes.system:
            yield "*The system prompt changed.*"
    if (parent is None or changes.tools) and (tools := analysis.tools(seq)):
        yield _tool_names(tools)
    if gone := len(changes.disappeared_indices()):
        yield f"*{counted(gone, 'earlier message')} left the context.*"
    for old, new in changes.rewritten:
        entry = analysis.entry(seq, new)
        yield f"*{_code(entry.path)} was rewritten.*"
        if entry.message.role != "system" and parent:
            yield from _parts(entry, analysis.entry(parent, old).message.parts)
    for index in changes.new_indices():
        if analysis.produced_by(seq, index) is None:
            entry = analysis.entry(seq, index)
            if entry.message.role != "assistant" or not parent or any(p.kind != "opaque" for p in entry.message.parts):
                yield from _parts(entry)


def _thread(job: Export, thread: Thread, chosen: set[int]) -> Iterator[str]:
    analysis = job.analysis
    origin = f", from call {thread.spawned_by}" if thread.spawned_by else ""
    yield f"## Thread {thread.id}: {'conversation' if thread.kind == 'other' else thread.kind}{origin}"
    for turn in thread.turns:
        if not chosen.isdisjoint(turn.calls):
            yield f"### Turn {turn.number}"
        for seq in filter(chosen.__contains__, turn.calls):
            call, stored, paragraphs = analysis.call(seq), job.session.call(seq), []
            with job.despite_damage(stored):
                paragraphs = [*_what_is_new(analysis, call), f"#### Call {seq}: {_call_line(call)}", *_reply(stored)]
            yield from paragraphs


def _transcript(job: Export) -> Iterator[str]:
    analysis, chosen = job.analysis, {call.seq for call in job.calls}
    calls = [call for call in analysis.calls if call.seq in chosen]
    totals = analysis.totals(calls)
    yield ", ".join([f"{counted(len(calls), 'call')} from {_code(calls[0].at)}", *_figures(totals.tokens, totals.cost)])
    for thread in analysis.threads:
        if not chosen.isdisjoint(thread.calls):
            yield from _thread(job, thread, chosen)
    job.problems += [call.damage for call in calls if call.damage]
    others: dict[str, list[int]] = {}
    for call in calls:
        if not call.step and not call.damage:
            wire = job.session.call(call.seq).wire
            others.setdefault(f"{wire.get('method')} {wire.get('path')}", []).append(call.seq)
    if others:
        yield "## Other calls"
        yield "\n".join(f"- {_code(route)}: {ranges(seqs, len(seqs))}" for route, seqs in others.items())


def _payload(job: Export, stored: StoredCall) -> Iterator[str]:
    analysis, session = job.analysis, job.session
    call = analysis.call(stored.seq)
    route = [_code(f"{stored.wire.get('method')} {stored.wire.get('path')}")] if stored.wire else []
    yield ", ".join([_code(call.at), *route, _call_line(call)])
    if not call.step:
        yield _block("## Request", session.request_bytes(stored).decode(errors="backslashreplace"))
        try:
            yield _json("## Reply", reply_document(session, stored))
        except DamagedError:
            raise
        except LlmfoldError:
            yield from ("## Reply", "*There is none in JSON.*", *_reply(stored))
        return
    fields = session.request_fields(stored)
    shown_apart = (stored.wire.get("historyKey", "messages"), stored.api.system_key, "tools")
    yield _json("## Parameters", {key: value for key, value in fields.items() if key not in shown_apart})
    if fields.get("tools"):
        yield _json("## Tools", fields["tools"])
    yield "## Messages"
    entries = (analysis.entry(call.seq, index) for index in range(call.message_count))
    for entry in filter(None, [analysis.system(call.seq), *entries]):
        yield f"### {_code(entry.path)}"
        yield from _parts(entry)
        yield from (_json("**Definitions**", entry.value) for part in entry.message.parts if part.kind == "tools")
    yield "## Reply"
    yield from _reply(stored)


def write(job: Export) -> Iterator[bytes]:
    if job.scope == "call" and job.calls[0].wire:
        job.session.request_bytes(job.calls[0])  # proves it
    yield f"# {_code(job.title)}\n".encode()
    for paragraph in _payload(job, job.calls[0]) if job.scope == "call" else _transcript(job):
        yield f"\n{paragraph}\n".encode()
