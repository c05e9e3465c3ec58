"""From a reply's bytes to what it said and how it ended."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

import orjson

from folding.apis.base import LOOSE_DECODER, ODD_SHAPE, Api, Assembler, error_in, loads_loosely
from folding.apis.runs import merged_events
from folding.apis.usage import read_cost, read_usage
from folding.apis.view import object_of, objects_in, spelled, text_of
from folding.jsonvalue import Json, JsonObject, loads
from folding.sse import BOM, Event, SseParser

_SLICE = 1 << 16
_LARGE = 1 << 20
_MESSAGE_LIMIT = 2000
_START = re.compile(rb"(?:%b)?\s*(?:(?P<json>[{\[])|(?P<sse>:|(?:data|event|id|retry|error):))?" % BOM)


class Cut(NamedTuple):
    """The client hung up ("aborted") or the upstream broke ("error") before the HTTP body ended."""

    kind: Literal["aborted", "error"]
    message: str
    code: str


class Reply(NamedTuple):
    blocks: list[JsonObject]
    dropped: list[JsonObject]
    reason: JsonObject | None  # None for a stream that just stopped
    interrupted: bool
    finish: str | None
    usage: JsonObject | None
    id: str | None
    model: str | None
    cost: float | None
    first_token_offset: int | None
    document: Json
    facts: JsonObject  # rare additions to the row: rawUsage, storedUsage, cacheDiagnosis

    def row(self) -> JsonObject:
        """The content fields of a line in responses.jsonl."""
        usage = {"usage": self.usage} if self.usage else {}
        row = {"reason": self.reason, **usage, "blocks": self.blocks, "interrupted": self.interrupted}
        additions = {"dropped": self.dropped or None, "finish": self.finish, "id": self.id, "model": self.model}
        return (
            row
            | {key: value for key, value in {**additions, "cost": self.cost}.items() if value is not None}
            | self.facts
        )


def assemble(api: Api, body: bytes | bytearray, *, status: int, content_type: str, cut: Cut | None = None) -> Reply:
    """Read a decoded reply, whole or cut short. What cannot be understood costs only blocks."""
    assembler = api.assembler()
    start = _START.match(body)
    shape = start.lastgroup if start else None
    first_token = document = None
    if shape == "json" and len(body) > _LARGE and not api.is_step:
        assembler.whole(_usage_only(body))
        assembler.ended = cut is None
    elif shape == "json" and (document := _document(body)) is not None:
        with suppress(*ODD_SHAPE):
            assembler.whole(object_of(document) or next(iter(objects_in(document)), {}))
        assembler.ended = True
    elif shape == "sse" or "event-stream" in content_type.lower() or "ndjson" in content_type.lower():
        first_token = _read_stream(assembler, body)
        assembler.ended &= assembler.knows_end or cut is None
    else:
        assembler.ended = cut is None and not api.is_step
        if cut is None and api.is_step and 0 < status < 300 and shape != "json":
            assembler.error = {"message": f"not a reply of this API: {_page_text(body)}", "code": "UNREADABLE_REPLY"}
    blocks: list[JsonObject] = []
    with suppress(*ODD_SHAPE):
        blocks, assembled = assembler.result()
        if document is None and (assembler.envelope or blocks) and not (shape == "json" and len(body) > _LARGE):
            document = assembled

    if status >= 400 or (status >= 300 and api.is_step):
        assembler.error = assembler.error or document or _page_text(body)
    reason = _reason(assembler, blocks, status, cut)
    return _reply(api, assembler, blocks, reason, first_token, document)


def _document(body: bytes | bytearray) -> Json:
    with suppress(ValueError):
        return loads_loosely(body.removeprefix(BOM) if body.startswith(BOM) else body)
    with suppress(ValueError):
        return loads(body.decode("utf-8-sig", "replace"))
    return None


def _usage_only(body: bytes | bytearray) -> JsonObject:
    """Parsing megabytes of embeddings would stall other calls, and only their usage is wanted."""
    found = {}
    for key in ("usage", "model"):
        with suppress(ValueError, RecursionError):
            text = body[body.rindex(b'"%b"' % key.encode()) :][:4096].decode(errors="replace")
            found[key] = LOOSE_DECODER.raw_decode(text.partition(":")[2].lstrip())[0]
    return found


def _batches(assembler: Assembler, body: bytes | bytearray) -> Iterator[list[Event]]:
    parser = SseParser(partial(merged_events, assembler))
    for start in range(0, len(body), _SLICE):
        yield parser.feed(body[start : start + _SLICE])
    yield parser.finish()


def _read_stream(assembler: Assembler, body: bytes | bytearray) -> int | None:
    """Feed every event, and return an offset within the first that carried output."""
    first = None
    take, parse = assembler.event, orjson.loads
    for batch in _batches(assembler, body):
        for name, data in batch:
            try:
                payload = parse(data)
                if type(payload) is not dict or (name and (name == b"error" or "type" not in payload)):
                    raise ValueError
            except ValueError:
                output = _take_unusual(assembler, name, data)
            else:
                try:
                    output = take(payload)
                except ODD_SHAPE:
                    continue
            if output and first is None:
                first = max(0, body.find(max(data.split(b"\n"), key=len)))
    return first


def _take_unusual(assembler: Assembler, name: bytes, data: bytes) -> bool:
    """An end mark, an error, an event typed only by its name, or several with no blank line between them."""
    if data.strip() == b"[DONE]":
        assembler.done()
        return False
    payload = _document(data)
    payload = next(iter(objects_in(payload)), payload)  # some wrap an error in a list
    if name == b"error":
        assembler.error = assembler.error or error_in(object_of(payload)) or payload or _page_text(data) or "error"
    if payload is None:
        lines = data.split(b"\n")
        return len(lines) > 1 and sum(_take_unusual(assembler, b"", line) for line in lines) > 0
    with suppress(*ODD_SHAPE):
        return assembler.event({"type": name.decode(), **payload} if name and name != b"message" else payload)
    return False


def _page_text(body: bytes | bytearray) -> str:
    """The words of a reply that is not JSON, such as a gateway's error page."""
    text = body[:_SLICE].decode(errors="replace")
    if text.lstrip().startswith("<"):
        pieces = (piece.partition(">") for piece in text.split("<"))
        text = " ".join(after for tag, _, after in pieces if not tag.lower().startswith(("script", "style")))
        text = " ".join(text.split())
    return text.strip()[:300]


def _failure(error: Json, status: int) -> JsonObject:
    fields = object_of(error) or next(iter(objects_in(error)), {})
    fields = object_of(fields.get("error")) or fields
    said = next((fields[key] for key in ("message", "detail", "error", "msg") if fields.get(key)), error)
    message = text_of(object_of(said).get("message")) or spelled(said or None) or f"HTTP {status}"
    codes = (fields.get("code"), fields.get("type"), fields.get("status"))
    code = next((str(code) for code in codes if code and type(code) in (str, int) and code != "error"), "")
    failure: JsonObject = {
        "message": message[:_MESSAGE_LIMIT],
        "code": code or (f"HTTP_{status}" if status >= 300 else "ERROR"),
    }
    return failure | {"status": status} if status >= 300 else failure


def _reason(assembler: Assembler, blocks: list[JsonObject], status: int, cut: Cut | None) -> JsonObject | None:
    if assembler.error or status >= 400:
        return {"kind": "error", "failure": _failure(assembler.error, status)}
    if not assembler.ended:
        return {"kind": cut.kind, "failure": {"message": cut.message, "code": cut.code}} if cut else None
    if assembler.out_of_tokens:
        return {"kind": "max-tokens"}
    return {"kind": "tool-calls" if any(block["type"] == "tool-call" for block in blocks) else "stop"}


def _reply(
    api: Api,
    assembler: Assembler,
    blocks: list[JsonObject],
    reason: JsonObject | None,
    first_token: int | None,
    document: Json,
) -> Reply:
    interrupted = reason is None or "failure" in reason
    kept: list[JsonObject] = []
    dropped: list[JsonObject] = []
    for block in blocks:
        if interrupted:
            keep = block["type"] in ("text", "reasoning") and block["text"].strip()
        else:
            keep = not (assembler.out_of_tokens and block["type"] == "tool-call")
        (kept if keep else dropped).append(block)

    envelope = assembler.envelope
    usage, lossy = read_usage(assembler.usage)
    facts = {
        "rawUsage": lossy and assembler.usage,
        "storedUsage": api.fetches_stored and usage,
        "cacheDiagnosis": envelope.get("prompt_cache_diagnostics")
        or object_of(envelope.get("diagnostics")).get("cache_miss_reason"),
    }
    return Reply(
        blocks=kept,
        dropped=dropped,
        reason=reason,
        interrupted=interrupted,
        finish=assembler.finish or None,
        usage=None if api.fetches_stored else usage,
        id=text_of(envelope.get("id")) or None,
        model=text_of(envelope.get("model")) or None,
        cost=None if api.fetches_stored else read_cost(assembler.usage),
        first_token_offset=first_token,
        document=document,
        facts={key: value for key, value in facts.items() if value},
    )
