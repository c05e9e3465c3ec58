"""What the page shows of one call, apart from its messages."""

from folding.apis.view import object_of, text_of
from folding.jsonvalue import JsonObject
from folding.reader import StoredCall, reading
from replay.analysis import Analysis, to_json
from replay.analysis.pieces import preview
from replay.inspector.curl import curl_head
from replay.inspector.messages import filter_mark
from replay.terminal import json_bytes

_FLAGS = ("redacted", "truncated", "broken", "encoded", "notRecorded")


def call_detail(analysis: Analysis, seq: int) -> JsonObject:
    call, stored = analysis.call(seq), analysis.session.call(seq)
    wire = stored.wire
    with reading(stored):
        detail: JsonObject = to_json(call) | {
            "failed": call.failed,
            "route": f"{wire['method']} {wire['path']}" if wire else "",
            "headers": wire.get("headers", {}),
            "historyKey": wire.get("historyKey", "messages"),
            "systemKey": stored.api.system_key,
            "curl": curl_head(stored),
            "response": _response(stored),
            "attempts": [_attempt(analysis, attempt) for attempt in call.attempts],
        }
    if not call.step:
        return detail
    context = analysis.context(seq)
    return detail | {
        "listed": not context.history.length or bool(context.history.at(0).ref),  # else the input is a bare string
        "hasSystem": context.system is not None,
        "systemMessages": sum(bool(piece.ref) for piece in context.opening),
        "onServer": context.on_server,
        "toolCount": len(context.tools.facts),
        "toolBytes": context.tools.bytes,
        "turnStart": analysis.turn_start(seq),
    }


def filter_marks(analysis: Analysis, seq: int) -> str:
    return "".join(map(filter_mark, analysis.context(seq).history.pieces()))


def tool_definitions(analysis: Analysis, seq: int) -> list[JsonObject]:
    definitions = ((tool.name, tool.definition) for tool in analysis.tools(seq))
    return [
        {"name": name, "description": preview(text_of(value.get("description")), 160), "value": value}
        for name, value in definitions
    ]


def request_body(analysis: Analysis, seq: int) -> bytes:
    """The exact bytes, where the folder has them."""
    session = analysis.session
    stored = session.call(seq)
    return session.request_bytes(stored) if stored.wire else json_bytes(session.request_value(stored))


def _attempt(analysis: Analysis, seq: int) -> JsonObject:
    call = analysis.call(seq)
    return {"seq": seq, "outcome": call.outcome, "ms": call.ms, "failure": analysis.session.call(seq).failure or None}


def _response(stored: StoredCall) -> JsonObject | None:
    if stored.response is None:
        return None
    wire, blocks = stored.response_wire, stored.blocks

    def characters(*kinds: str) -> int:
        return sum(len(text_of(b.get("text") or b.get("arguments"))) for b in blocks if b.get("type") in kinds)

    return {
        "finish": text_of(stored.response.get("finish"))
        or text_of(object_of(stored.response.get("reason")).get("kind")),
        "failure": stored.failure or None,
        "outputCharacters": characters("text", "refusal", "tool-call"),
        "reasoningCharacters": characters("reasoning"),
        "bytes": wire.get("length"),
        "flags": [flag for flag in _FLAGS if wire.get(flag)],
        **{key: wire.get(key) for key in ("status", "headers", "firstByteMs", "firstTokenMs")},
    }
