"""A message as the page draws it: its neutral parts, where each came from, and where it leads."""

import re
from collections.abc import Iterator

from folding.apis import Part
from folding.apis.view import block_part, object_of, text_of
from folding.errors import LlmfoldError
from folding.jsonvalue import Json, JsonObject, loads
from replay.analysis import Analysis, to_json
from replay.analysis.model import Source, ToolRun
from replay.analysis.pieces import Piece, size_of
from replay.analysis.session import Entry
from replay.analysis.sources import classify, split_injection, tool_status

Place = int | str  # an index in the request's list, "system" or "reply"

_FILTER_BITS = {"user": 1, "model": 2, "reasoning": 4, "tool": 8, "injected": 16, "error": 32}
_BRIEF = 4000  # characters of a part that are sent before the reader asks for more; fewer of many parts
_IMAGE_TYPE = re.compile(r"image/[\w.+-]+")
_DATA_URL = re.compile(r"data:(image/[\w.+-]+)[;,]")
_REMOTE = re.compile(r"(?i)(?!data:)(?:[a-z][a-z0-9+.-]{1,20}:)?//")


def message(analysis: Analysis, seq: int, at: Place) -> JsonObject:
    """Without its JSON value, and with only the start of a long text."""
    try:
        found = content(analysis, seq, at) | links(analysis, seq, at)
    except LlmfoldError as error:
        return {"at": at, "error": str(error)}
    del found["value"]
    brief = max(80, min(_BRIEF, 20 * _BRIEF // (len(found["parts"]) or 1)))
    for part in found["parts"]:
        kept = 0 if "mime" in part else brief
        part["text"], part["hidden"] = part["text"][:kept], max(0, len(part["text"]) - kept)
    return found | {"at": at}


def content(analysis: Analysis, seq: int, at: Place) -> JsonObject:
    """What is the same wherever this message is sent again."""
    entry = _entry(analysis, seq, at)
    if entry is None:
        value, role, parts = None, "assistant", list(_reply_parts(analysis, seq))
    else:
        value, role, parts = entry.value, entry.message.role, list(_entry_parts(entry))
    return {"role": role, "bytes": sum(part["bytes"] for part in parts), "parts": parts, "value": value}


def links(analysis: Analysis, seq: int, at: Place) -> JsonObject:
    """The call that produced a reply, and the run of each of its tool calls."""
    if at == "reply":
        return {"runs": to_json(analysis.call(seq).tool_runs)}
    if isinstance(at, str) or (piece := analysis.context(seq).history.at(at)).role != "assistant":
        return {"runs": []}
    producer = analysis.produced_by(seq, at)
    asked = [fact for fact in piece.facts if fact.kind == "tool-call"]
    runs = list(analysis.call(producer or analysis.first_seen(seq, at)).tool_runs) if asked else []
    paired: list[ToolRun | None] = []
    for fact in asked:
        same = [run for run in runs if run.id == fact.call_id] or [run for run in runs if run._digest == fact.digest]
        paired.append(same[0] if same else None)
        runs = [run for run in runs if run is not paired[-1]]
    return {"producedBy": producer, "runs": to_json(paired)}


def filter_mark(piece: Piece) -> str:
    """One character: "0" plus a bit for each filter that something in the message passes."""
    bits = 0
    for fact in piece.facts:
        for kind in _kinds(fact.source, fact.category, fact.status):
            bits |= _FILTER_BITS.get(kind, 0)
    return chr(ord("0") + bits)


def strings(value: Json, keys: tuple[str | int, ...] = ()) -> Iterator[tuple[str, tuple[str | int, ...]]]:
    """Each string in a value, with the keys that lead to it."""
    if isinstance(value, str):
        yield value, keys
    elif isinstance(value, list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings(item, (*keys, key))


def _kinds(source: Source, category: str, status: str) -> list[str]:
    kind = "reasoning" if (source, category) == ("model", "reasoning") else source
    return [kind, "error"] if status == "failed" else [kind]


def _entry(analysis: Analysis, seq: int, at: Place) -> Entry | None:
    if at == "reply":
        return None
    if at == "system" and (entry := analysis.system(seq)):
        return entry
    if isinstance(at, int) and 0 <= at < analysis.context(seq).history.length:
        return analysis.entry(seq, at)
    raise LlmfoldError(f"Call {seq} has no message {at}.")


def _entry_parts(entry: Entry) -> Iterator[JsonObject]:
    for part, source in zip(entry.message.parts, entry.sources, strict=True):
        pieces = split_injection(part) if entry.message.role == "user" and part.kind == "text" else [part]
        for piece in pieces:
            yield _part(piece, *(source if len(pieces) == 1 else classify("user", piece, "", False)))


def _reply_parts(analysis: Analysis, seq: int) -> Iterator[JsonObject]:
    for part in map(block_part, analysis.session.call(seq).blocks):
        yield _part(part, *classify("assistant", part, part.name, False))


def _part(part: Part, source: Source, category: str) -> JsonObject:
    status = tool_status(part) if part.kind == "tool-result" else ""
    shown = {
        "kind": part.kind,
        "source": source,
        "category": category,
        "kinds": _kinds(source, category, status),
        "name": part.name,
        "callId": part.call_id,
        "bytes": size_of(part.text),
        "text": part.text or "\n".join(tool.name for tool in part.tools),
    }
    return shown | _media(part.text) if part.kind == "media" else shown


def _media(text: str) -> JsonObject:
    """An embedded image's type and data, or the address of what lies elsewhere. APIs nest them differently."""
    value = object_of(loads(text))
    texts = [item for item, _ in strings(value)]
    for item in texts:
        if found := _DATA_URL.match(item):
            return {"mime": found[1], "text": item}
    if url := next(filter(_REMOTE.match, texts), None):
        return {"url": url[:2000]}
    mime = next(filter(_IMAGE_TYPE.fullmatch, texts), None)
    data = text_of(value.get("data") or object_of(value.get("source")).get("data"))
    return {"mime": mime, "text": data} if mime and data else {}
