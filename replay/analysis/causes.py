"""The changes between two calls that can break a prompt cache, in the order in which the model reads them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from folding.jsonvalue import loads
from replay.analysis.context import Context
from replay.analysis.diff import Edit, message_edits, shared_ends, toolset_edits, value_edits
from replay.analysis.model import Changes
from replay.analysis.session import Analysis, Entry
from replay.terminal import counted

# What each cause is called, and what to do about it.
CAUSES = {
    "clock": ("A clock in the prompt changes", "Move it to the end of the conversation, or set it once per session."),
    "nonce": ("An id or counter in the prompt changes", "Take it out, or move it to the end of the conversation."),
    "system-prompt": ("The system prompt changes", "Keep it fixed, and send what varies in a later message."),
    "tool-order": ("Tools are reordered", "Sort the tools by name before sending them."),
    "tool-set": ("Tools are added or removed", "Offer the same tools on every call, and limit them with tool_choice."),
    "tool-definition": ("A tool's definition changes", "Keep what varies out of descriptions and schemas."),
    "key-order": ("JSON keys are reordered", "Serialise with sorted keys, and send old arguments back as they came."),
    "tool-result": ("An old tool result is changed", "Trim results before they are first sent, or many at a time."),
    "message": ("An earlier message is changed", "Append to the history instead of editing it."),
    "inserted": ("Messages are inserted into the history", "Append them at the end instead."),
    "window": ("Old messages are dropped", "Drop many at once and seldom, not a few on every call."),
    "compaction": ("The history is compacted", "Expected. Compact seldom, and keep the system prompt and tools."),
    "model": ("The model changes", "Each model has its own cache. Keep one model for a conversation."),
    "parameter": ("A parameter that the cache depends on changes", "Keep it the same for the whole conversation."),
    "spelling": ("Old tool calls are spelled differently", "Send ids and arguments back exactly as they came."),
    "no-cache-marks": ("Nothing is marked for caching", "Add cache_control to the request or its last message."),
    "late-mark": ("The cache mark is on text that changes", "Mark the last block that stays the same instead."),
    "eviction": (
        "The upstream lost its cache",
        "The request did not change. Shorten the pause, ask for a longer retention or a cache key, "
        "or give a local server more slots.",
    ),
}

# Some providers render these into the prompt or route by them. They are blamed only when the counts drop.
_PARAMETERS = (
    *("prompt_cache_key", "cache_salt", "service_tier", "speed", "thinking", "reasoning", "reasoning_effort"),
    *("reasoningEffort", "output_config", "text", "response_format", "verbosity", "chat_template_kwargs"),
)
_MARKED_CACHE_PARAMETERS = ("tool_choice",)
# ASCII, so that a word also ends where Chinese begins.
_TIME = re.compile(
    r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?|\d{4}[-/]\d\d?[-/]\d\d?(?:T\d\d)?|(?<![^\W_])1\d{9}(?:\d{3}|\.\d+)?\b",
    re.ASCII,
)
_DATE = re.compile(
    r"\b(?:\d\d? )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?,? \d{1,4}\b"
    r"|\b(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?\b|\b\d\d?[./]\d\d?[./]\d{4}"
    r"|(?:\d{1,4} ?[年月日时時点分秒년월일시분초] ?){2,}",
    re.ASCII,
)
_TOKEN = re.compile(r"[\w-]{1,64}", re.ASCII)


class Change(NamedTuple):
    cause: str
    edit: Edit
    kept_bytes: int  # of the earlier prompt, ahead of the change
    position: int = -1  # of the earlier call's message
    detail: str = ""


def _volatile(edit: Edit) -> str | None:
    """Whether the first changed characters are those of a clock, or of some id."""
    if edit.offset is None or edit.note:
        return None
    start = max(0, edit.offset - 30)
    at = edit.offset - start

    def covered(text: str) -> bool:
        near = text[start : edit.offset + 30] if edit.offset is not None else ""
        return any(m.start() <= at <= m.end() for pattern in (_TIME, _DATE) for m in pattern.finditer(near))

    if covered(edit.before) and covered(edit.after):
        return "clock"
    shared, end = shared_ends(edit.before, edit.after)
    old, new = edit.before[shared : len(edit.before) - end], edit.after[shared : len(edit.after) - end]
    alike = _TOKEN.fullmatch(old) and _TOKEN.fullmatch(new) and abs(len(old) - len(new)) <= 1
    return "nonce" if alike and any(map(str.isdigit, old + new)) else None


def _cause_of(edit: Edit, otherwise: str) -> str:
    notes = {"key order": "key-order", "tool order": "tool-order", "tool set": "tool-set"}
    if edit.note in notes:
        return notes[edit.note]
    if edit.before[:1] == "{" and len(edit.before) < 100_000 and _same_value(edit.before, edit.after):
        return "key-order"
    return otherwise if otherwise == "tool-result" else _volatile(edit) or otherwise


def _same_value(before: str, after: str) -> bool:
    try:
        return bool(loads(before) == loads(after))
    except (ValueError, RecursionError):
        return False


def bytes_before(context: Context, index: int) -> int:
    history = context.history
    if index <= history.length // 2:
        fixed = context.tools.bytes + (context.system.bytes if context.system else 0)
        return fixed + sum(piece.bytes for piece in history.within(((0, index),)))
    return context.call.context_bytes - sum(piece.bytes for piece in history.within(((index, history.length),)))


def sure_changes(analysis: Analysis, old: Context, new: Context, changes: Changes) -> Iterator[Change]:
    """Changes to the text that the model reads. Appending is none."""
    a, b = old.call.seq, new.call.seq
    if old.call.model != new.call.model:
        yield Change("model", Edit("model", None, old.call.model or "", new.call.model or ""), 0)
    if changes.tools:
        before = analysis.tools(a)
        for edit in toolset_edits(before, analysis.tools(b)):
            ahead = next(
                (i for i, tool in enumerate(before) if f"{edit.path}.".startswith(f"{tool.path}.")), len(before)
            )
            yield Change(_cause_of(edit, "tool-definition"), edit, sum(f.bytes for f in old.tools.facts[:ahead]))
    if changes.system:
        system = analysis.system(a)
        for edit in message_edits(system, analysis.system(b))[:1]:
            yield Change(_cause_of(edit, "system-prompt"), edit, old.tools.bytes + _ahead(system, edit))
    if not new.on_server:
        yield from _message_changes(analysis, old, new, changes)


def _ahead(entry: Entry | None, edit: Edit) -> int:
    """About how many bytes of a message come before an edit."""
    size = 0
    for part in entry.message.parts if entry else ():
        if part.text == edit.before:
            break
        size += len(part.text)
    else:
        size = 0
    return size + (edit.offset or 0)


def _message_changes(analysis: Analysis, old: Context, new: Context, changes: Changes) -> Iterator[Change]:
    places = [(i, j, "rewritten") for i, j in changes.rewritten[:3]]
    places += [(start, stop, "gone") for start, stop in changes.disappeared[:1]]
    inserted = [(start, stop) for start, stop in changes.new[:1] if stop < new.history.length]
    if inserted and not any(i <= inserted[0][0] and kind == "gone" for i, _, kind in places):
        places.append((*inserted[0], "inserted"))
    for i, j, kind in sorted(places):
        if i >= old.history.length:
            continue
        before, kept = analysis.entry(old.call.seq, i), bytes_before(old, i)
        piece = old.history.at(i)
        if kind == "rewritten":
            for edit in message_edits(before, analysis.entry(new.call.seq, j))[:1]:
                is_result = any(
                    part.kind == "tool-result" and part.text == edit.before for part in before.message.parts
                )
                usual = "tool-result" if is_result else "system-prompt" if piece in old.opening else "message"
                usual = "tool-definition" if ".tools[" in edit.path else usual
                cause = "compaction" if new.compacted and piece not in old.opening else _cause_of(edit, usual)
                yield Change(cause, edit, kept + _ahead(before, edit), i)
            continue
        after = analysis.entry(new.call.seq, i).message.parts if i < new.history.length else ()
        edit = Edit(
            before.path, None, *("".join(p.text[:200] for p in parts) for parts in (before.message.parts, after))
        )
        if kind == "inserted":
            yield Change("inserted", edit, kept, i, f"{counted(j - i, 'message')} inserted")
        else:
            dropped = sum(stop - start for start, stop in changes.disappeared)
            cause = "compaction" if new.compacted else "window"
            yield Change(cause, edit, kept, i, f"{counted(dropped, 'message')} dropped")


def possible_changes(analysis: Analysis, old: Context, new: Context, changes: Changes) -> Iterator[Change]:
    """Changes that only some servers notice."""
    a, b = old.call.seq, new.call.seq
    is_marked = new.stored.api.cache_mark or "claude" in (new.call.model or "")
    watched = _PARAMETERS + (_MARKED_CACHE_PARAMETERS if is_marked else ())
    for name in changes.parameters:
        if name in watched:
            for edit in value_edits(name, analysis.parameter(a, name), analysis.parameter(b, name))[:1]:
                yield Change("parameter", edit, 0)
    pairs = () if new.on_server else zip(old.history.pieces(), new.history.pieces(), strict=False)
    for index, (before, after) in enumerate(pairs):
        if before is not after and before.key == after.key:
            for edit in message_edits(analysis.entry(a, index), analysis.entry(b, index), strict=True)[:1]:
                yield Change("spelling", edit, bytes_before(old, index), index, edit.note)
