"""`har`: HTTP Archive 1.2, with the bodies as they were sent and received."""

import base64
import codecs
from collections.abc import Iterator
from http.client import responses
from importlib.metadata import version
from urllib.parse import unquote_plus

from folding.errors import LlmfoldError
from folding.jsonvalue import Json, JsonObject, dumps
from folding.reader import Session, StoredCall
from replay.exports.job import Export
from replay.wire import headers_of

NOT_RECORDED = "[not recorded]"

_SLICE = 3 << 16  # whole groups of base64
_COMMON = {"httpVersion": "HTTP/1.1", "cookies": [], "headersSize": -1}


def _headers(wire: JsonObject) -> list[JsonObject]:
    headers = headers_of(wire).items()
    return [{"name": name, "value": NOT_RECORDED if value is None else value} for name, value in headers]


def _slices(body: bytes) -> Iterator[bytes]:
    return (body[start : start + _SLICE] for start in range(0, len(body), _SLICE))


def _is_utf8(body: bytes) -> bool:
    try:
        for _ in codecs.iterdecode(_slices(body), "utf-8"):
            pass
    except UnicodeError:
        return False
    return True


def _content(body: bytes, wire: JsonObject, encoding_key: str) -> JsonObject:
    """Its `text` comes in slices, since a large body as one JSON string takes many times its size."""
    content = {"mimeType": wire.get("headers", {}).get("content-type") or ""}
    if body.isascii() or _is_utf8(body):
        return content | {"text": codecs.iterdecode(_slices(body), "utf-8")}
    return content | {"text": (base64.b64encode(part).decode() for part in _slices(body)), encoding_key: "base64"}


def _spelled(value: Json) -> Iterator[bytes]:
    """JSON for an object with at least one plain member. An iterator of texts in it becomes one string."""
    if isinstance(value, Iterator):
        yield b'"'
        yield from (dumps(text)[1:-1] for text in value)
        yield b'"'
    elif isinstance(value, dict):
        nested = {key: item for key, item in value.items() if isinstance(item, dict | Iterator) and item}
        yield dumps({key: item for key, item in value.items() if key not in nested})[:-1]
        for key, item in nested.items():
            yield b",%b:" % dumps(key)
            yield from _spelled(item)
        yield b"}"


def _request(session: Session, call: StoredCall) -> JsonObject:
    wire, body = call.wire, session.request_bytes(call)
    query = [(name, value) for name, value in wire.get("query", []) if name]
    spelled = "&".join(f"{name}={value or ''}" for name, value in query)
    return {
        "method": wire["method"],
        "url": f"{call.url}?{spelled}" if spelled else call.url,
        **_COMMON,
        "headers": _headers(wire),
        "queryString": [
            {"name": unquote_plus(name), "value": NOT_RECORDED if value is None else unquote_plus(value)}
            for name, value in query
        ],
        "bodySize": len(body),
        **({"postData": _content(body, wire, "_encoding")} if body else {}),
    }


def _response(session: Session, call: StoredCall) -> JsonObject:
    wire = call.response_wire
    body = session.response_body(call)[0] if call.response else b""
    status = wire.get("status", 0)  # 0 is how browsers write "no reply"
    return {
        "status": status,
        "statusText": responses.get(status, ""),
        **_COMMON,
        "headers": _headers(wire),
        "content": {"size": len(body), **_content(body, wire, "encoding")},
        "redirectURL": "",
        "bodySize": -1 if not status or "content-encoding" in wire["headers"] else len(body),
    }


def _entry(session: Session, call: StoredCall) -> JsonObject:
    row = call.response or {}
    total = row.get("ms", 0)
    first_byte = call.response_wire.get("firstByteMs")
    wait = total if first_byte is None else min(first_byte, total)
    remark = "no reply was recorded" if not row else "the reply did not end well" if row["interrupted"] else ""
    return {
        "startedDateTime": call.request["at"],
        "time": total,
        "request": _request(session, call),
        "response": _response(session, call),
        "cache": {},
        "timings": {"send": 0, "wait": wait, "receive": total - wait},
        "comment": ": ".join(filter(None, [f"call {call.seq}", remark])),
    }


def write(job: Export) -> Iterator[bytes]:
    if not any(call.wire for call in job.calls):
        raise LlmfoldError("dsh-llm-dump wrote this folder, and it keeps no HTTP to make a HAR from. Try `json`.")
    creator = dumps({"name": "llmfold", "version": version("llmfold")})
    yield b'{"log":{"version":"1.2","creator":%b,"entries":[' % creator
    separator = b"\n"
    for call in job.calls:
        entry = None
        with job.despite_damage(call):
            entry = _entry(job.session, call)
        if entry:
            yield separator
            yield from _spelled(entry)
            separator = b",\n"
    yield b"\n]}}\n"
