"""Two calls compared, down to the changed characters."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Literal

from folding.apis import Message, Part, Tool
from folding.apis.view import spelled
from folding.errors import LlmfoldError
from folding.jsonvalue import Json
from replay.analysis.align import nearest_match, run_length
from replay.analysis.model import Changes
from replay.analysis.pieces import preview, respaced
from replay.analysis.session import Analysis, Entry
from replay.analysis.sources import BILLING_START

Span = tuple[Literal["same", "removed", "added", "skipped"], str]
"""A stretch of a changed text. For "skipped" the text is how many unchanged characters were left out."""

_AROUND = 40
_BEST_MATCH_LIMIT = 40_000  # pairs of items; finding the best match of more takes too long
_WORD_LIMIT = 200_000  # characters of changed lines; more are shown as replaced
_WORDS = re.compile(r"[A-Za-z0-9_]+|\s+|.", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Edit:
    """One value that differs. `offset` is that of its first changed character, where both sides are text."""

    path: str
    offset: int | None
    before: str
    after: str
    note: str = ""


@dataclass(frozen=True, slots=True)
class ShownEdit:
    path: str
    offset: int | None
    spans: list[Span]
    note: str


@dataclass(frozen=True, slots=True)
class ShownMessage:
    index: int
    role: str
    bytes: int
    preview: str


@dataclass(frozen=True, slots=True)
class Diff:
    before: int | None
    after: int
    changes: Changes
    unchanged: int  # messages
    new: list[ShownMessage]
    disappeared: list[ShownMessage]
    edits: list[ShownEdit]  # of tools, the system prompt, rewritten messages and parameters
    tools_added: list[str]
    tools_removed: list[str]


def shared_prefix(first: str, second: str) -> int:
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if first[low:middle] == second[low:middle] else (low, middle - 1)
    return low


def shared_ends(first: str, second: str) -> tuple[int, int]:
    start = shared_prefix(first, second)
    return start, shared_prefix(first[start:][::-1], second[start:][::-1])


def _text_edit(path: str, before: str, after: str, note: str = "") -> Edit:
    return Edit(path, shared_prefix(before, after), before, after, note)


def value_edits(path: str, before: Json, after: Json) -> list[Edit]:
    """Where two JSON values differ, in their own order. The order of keys counts."""
    if type(before) is type(after) is str:
        return [] if before == after else [_text_edit(path, before, after)]
    if type(before) is type(after) is dict:
        if list(before) != list(after) and before.keys() == after.keys():
            return [Edit(path, None, ", ".join(before), ", ".join(after), "key order")]
        return [e for key in after | before for e in value_edits(f"{path}.{key}", before.get(key), after.get(key))]
    if type(before) is type(after) is list:
        pairs = enumerate(zip_longest(before, after))
        return [edit for index, (old, new) in pairs for edit in value_edits(f"{path}[{index}]", old, new)]
    return [] if spelled(before) == spelled(after) else [Edit(path, None, spelled(before), spelled(after))]


def tool_edits(before: Tool, after: Tool, prefix: str = "") -> list[Edit]:
    old = before.definition
    edits = []
    for path, value in after.fields:
        edits += value_edits(prefix + path, old.pop(path.rpartition(".")[2], None), value)
    return edits + [Edit(f"{prefix}{after.path}.{key}", None, spelled(value), "") for key, value in old.items()]


def toolset_edits(before: tuple[Tool, ...], after: tuple[Tool, ...], prefix: str = "") -> list[Edit]:
    """The first difference, in the order in which the model sees the tools."""
    old_names, new_names = [tool.name for tool in before], [tool.name for tool in after]
    note = "" if old_names == new_names else "tool order" if sorted(old_names) == sorted(new_names) else "tool set"
    for old, new in zip_longest(before, after):
        if old is None or new is None:
            return [Edit(prefix + (new or old).path, None, old.name if old else "", new.name if new else "", note)]
        if edits := tool_edits(old, new, prefix):
            edit = edits[0]
            return [edit if edit.note or old.name == new.name else replace(edit, note=note)]
    return []


def _shown_parts(entry: Entry | None) -> list[Part]:
    message = entry.message if entry else Message("system", ())
    return [part for part in message.parts if not part.text.startswith(BILLING_START)]


def message_edits(before: Entry | None, after: Entry | None, strict: bool = False) -> list[Edit]:
    """How a message changed. With `strict`, also what most servers ignore: call ids and spaces in arguments."""
    path = after.path if after else before.path if before else ""
    old, new = _shown_parts(before), _shown_parts(after)
    edits = []
    if before and after and before.message.role != after.message.role:
        edits.append(_text_edit(f"{path}.role", before.message.role, after.message.role))
    while len(old) != len(new) and old and new and old[-1].text == new[-1].text and old[0].text != new[0].text:
        old, new = old[:-1], new[:-1]  # a part came or went ahead of these
    for a, b in zip_longest(old, new):
        at = path + (b or a).path
        if a is None or b is None:
            edits.append(
                Edit(at, 0, a.text if a else "", b.text if b else "", f"{(a or b).kind} {'removed' if a else 'added'}")
            )
        elif a.kind == b.kind == "tools":
            edits += toolset_edits(a.tools, b.tools, path)
        elif a.kind == b.kind == "tool-call" and a.name != b.name:
            edits.append(_text_edit(f"{at.rpartition('.')[0]}.name", a.name, b.name))
        elif a.text != b.text:
            if not (a.kind == "tool-call" and respaced(a.text) == respaced(b.text)):
                edits.append(_text_edit(at, a.text, b.text, "" if a.kind == b.kind else f"{a.kind} replaced"))
            elif strict:
                edits.append(_text_edit(at, a.text, b.text, "spacing"))
        elif strict and a.call_id != b.call_id:
            edits.append(Edit(at, None, a.call_id, b.call_id, "call id"))
    return edits


def _equal_runs(before: list[str], after: list[str]) -> Iterator[tuple[int, int, int]]:
    """Where each starts in the two lists, and its length. The last is empty, at their ends."""
    if len(before) * len(after) <= _BEST_MATCH_LIMIT:
        yield from SequenceMatcher(None, before, after).get_matching_blocks()
        return
    i = j = 0
    while place := nearest_match(before, after, i, j):
        length = run_length(before, after, *place)
        yield *place, length
        i, j = place[0] + length, place[1] + length
    yield len(before), len(after), 0


def _matched(before: list[str], after: list[str], finer: bool) -> list[Span]:
    spans: list[Span] = []
    i = j = 0
    for start, other_start, length in _equal_runs(before, after):
        old, new = "".join(before[i:start]), "".join(after[j:other_start])
        spans += _trimmed(old, new, by_line=False) if finer and old and new else [("removed", old), ("added", new)]
        i, j = start + length, other_start + length
        spans.append(("same", "".join(before[start:i])))
    return spans


def _trimmed(before: str, after: str, by_line: bool) -> list[Span]:
    start, end = shared_ends(before, after)
    old, new = before[start : len(before) - end], after[start : len(after) - end]
    if by_line:
        middle = _matched(old.splitlines(keepends=True), new.splitlines(keepends=True), finer=True)
    elif len(old) + len(new) > _WORD_LIMIT:
        middle = [("removed", old), ("added", new)]
    else:
        middle = _matched(_WORDS.findall(old), _WORDS.findall(new), finer=False)
        kept = sum(len(text.strip()) for kind, text in middle if kind == "same")
        if 3 * kept < min(len(old), len(new)):  # two different texts, which share only spaces and small words
            if start + end < 4 < min(len(old), len(new)):  # and their ends by chance
                return [("removed", before), ("added", after)]
            middle = [("removed", old), ("added", new)]
    return [("same", before[:start]), *middle, ("same", before[len(before) - end :])]


def spans_of(before: str, after: str) -> list[Span]:
    """The changed characters, each with a little of what stands around it."""
    merged: list[Span] = []
    for kind, text in _trimmed(before, after, by_line=True):
        if merged and merged[-1][0] == kind:
            merged[-1] = (kind, merged[-1][1] + text)
        elif text:
            merged.append((kind, text))
    spans: list[Span] = []
    for index, (kind, text) in enumerate(merged):
        head = _AROUND if index > 0 else 0
        tail = _AROUND if index < len(merged) - 1 else 0
        if kind != "same" or len(text) <= head + tail + _AROUND:
            spans.append((kind, text))
        else:
            spans += [
                ("same", text[:head]),
                ("skipped", str(len(text) - head - tail)),
                ("same", text[len(text) - tail :]),
            ]
    return [span for span in spans if span[1]]


def _brief(part: Part, category: str) -> str:
    if part.kind == "tool-call":
        return f"{category}({part.text[:200]})"
    if part.kind == "tool-result":
        return f"{category} → {part.text[:400]}"
    return part.text[:400] if part.kind == "text" else f"[{part.name or part.kind}]"


def _shown(analysis: Analysis, seq: int, index: int) -> ShownMessage:
    entry, piece = analysis.entry(seq, index), analysis.contexts[seq].history.at(index)
    words = [_brief(part, category) for part, (_, category) in zip(entry.message.parts, entry.sources, strict=True)]
    return ShownMessage(index, piece.role, piece.bytes, preview(" ".join(words), 200))


def _tool_changes(before: tuple[Tool, ...], after: tuple[Tool, ...]) -> list[Edit]:
    old, new = {tool.name: tool for tool in before}, {tool.name: tool for tool in after}
    kept_old, kept_new = [name for name in old if name in new], [name for name in new if name in old]
    edits = [edit for name in kept_new for edit in tool_edits(old[name], new[name])]
    order = [Edit("tools", None, ", ".join(kept_old), ", ".join(kept_new), "tool order")]
    return edits if kept_old == kept_new else order + edits


def diff(analysis: Analysis, after: int, before: int | None = None) -> Diff:
    """Call `after` against call `before`, or against its parent."""
    context = analysis.context(after)
    if before == after:
        raise LlmfoldError(f"Call {after} cannot be compared with itself.")
    before = context.call.parent if before is None else before
    changes = (
        context.call.changes if before == context.call.parent else context.changes_from(analysis.context(before or 0))
    )
    new = [_shown(analysis, after, index) for index in changes.new_indices()]
    unchanged = context.history.length - len(new) - len(changes.rewritten)
    if before is None:
        return Diff(None, after, changes, unchanged, new, [], [], [tool.name for tool in analysis.tools(after)], [])
    old_tools, new_tools = (analysis.tools(seq) if changes.tools else () for seq in (before, after))
    old_names, new_names = [tool.name for tool in old_tools], [tool.name for tool in new_tools]
    edits = _tool_changes(old_tools, new_tools)
    if changes.system:
        edits += message_edits(analysis.system(before), analysis.system(after))
    for i, j in changes.rewritten:
        edits += message_edits(analysis.entry(before, i), analysis.entry(after, j))
    for name in changes.parameters:
        edits += value_edits(name, analysis.parameter(before, name), analysis.parameter(after, name))
    shown = [
        ShownEdit(e.path, e.offset, spans_of(e.before, e.after) if e.offset is not None else _replaced(e), e.note)
        for e in edits
    ]
    gone = [_shown(analysis, before, index) for index in changes.disappeared_indices()]
    added, removed = [n for n in new_names if n not in old_names], [n for n in old_names if n not in new_names]
    return Diff(before, after, changes, unchanged, new, gone, shown, added, removed)


def _replaced(edit: Edit) -> list[Span]:
    spans: list[Span] = [("removed", edit.before), ("added", edit.after)]
    return [span for span in spans if span[1]]
