"""Makes the store's records from a call: decoded, assembled, and free of credentials."""

from bisect import bisect_right
from collections.abc import Callable

from folding.apis import Cut, Reply, assemble
from folding.bodies import Chunks
from folding.jsonvalue import JsonObject
from folding.writer import RequestRecord, ResponseRecord
from proxy import privacy
from proxy.call import Call
from proxy.decoding import Decoded, decode

_TRUNCATED = Cut("error", "the reply was longer than maxResponseBytes, so only its start is stored", "TRUNCATED")


def decoded_request(call: Call) -> bytearray:
    """Raises ValueError, with the reason, if the body cannot be decoded."""
    if not (encoding := call.headers.get("Content-Encoding")):
        return call.body
    decoded = decode(call.body, [len(call.body)], encoding, call.config.max_decoded_bytes)
    if decoded.truncated:
        raise ValueError("it inflates past maxDecodedBytes")
    return decoded.body


def request_record(call: Call, writer: str) -> RequestRecord:
    route = call.route
    wire: JsonObject = {
        "method": call.method,
        "path": route.path,
        "api": call.api.name,
        "upstream": route.upstream.shown,
        "headers": privacy.stored_headers(call, call.headers),
        "writer": writer,
    }
    if route.query:
        wire["query"] = privacy.stored_query(call)
    record = RequestRecord(call.at, route.upstream.name, wire, call.body)
    if not call.body_complete:
        wire["truncated"], record.unsplit = True, "the request did not arrive whole"
    try:
        record.body = decoded_request(call)
    except ValueError as error:
        wire["encoded"], record.unsplit = True, str(error)
    if call.rewrite:
        call.rewrite(record)
    call.request_bytes = len(record.body)
    return record


def _received(call: Call) -> tuple[JsonObject, Decoded, list[int]]:
    """The reply's `wire`, its decoded body, and the milliseconds at which its chunks came."""
    wire: JsonObject = {
        "status": call.status,
        "headers": privacy.stored_headers(call, call.reply_headers),
        "firstByteMs": call.first_byte_ms,
        "endedBy": call.ended_by,
    }
    ends, clocks = call.chunk_ends, call.chunk_clocks
    if len(call.reply_body) > (ends[-1] if ends else 0):
        ends, clocks = [*ends, len(call.reply_body)], [*clocks, call.clock + call.ms / 1000]
    try:
        encoding = call.reply_headers.get("Content-Encoding", "")
        decoded = decode(call.reply_body, ends, encoding, call.config.max_response_bytes)
    except ValueError:
        wire["encoded"], decoded = True, Decoded(call.reply_body, ends)
    truncated = call.reply_truncated or decoded.truncated
    for flag, raised in (("truncated", truncated), ("broken", call.cut and call.cut.kind == "error")):
        if raised:
            wire[flag] = True
    if call.tunnelled:
        wire["notRecorded"] = "websocket"
    return wire, decoded, [round((clock - call.clock) * 1000) for clock in clocks]


def response_record(call: Call, on_fault: Callable[[Exception], None]) -> ResponseRecord:
    wire, decoded, times = _received(call)

    def read(body: bytes | bytearray) -> Reply | None:
        try:
            content_type = call.reply_headers.get("Content-Type", "")
            cut = _TRUNCATED if "truncated" in wire else call.cut
            return assemble(call.api, body, status=call.status, content_type=content_type, cut=cut)
        except Exception as error:  # a parser's fault costs the blocks, never the bytes
            on_fault(error)
            return None

    record = ResponseRecord(call.at + call.ms / 1000, call.ms, {}, wire, decoded.body, _chunks(decoded.ends, times))
    reply = read(decoded.body)
    if call.status >= 300 or reply is None or reply.interrupted:
        record.body = privacy.mask(decoded.body, privacy.secrets_of(call))
        if record.body is not decoded.body:
            wire["redacted"] = True
    if call.rewrite:
        call.rewrite(record)
    call.reply = reply = reply if record.body is decoded.body else read(record.body)
    record.content = reply.row() if reply else {"reason": None, "blocks": [], "interrupted": False, "unparsed": True}
    if reply and reply.first_token_offset is not None and times:
        index = min(bisect_right(decoded.ends, reply.first_token_offset), len(times) - 1)
        call.first_token_ms = wire["firstTokenMs"] = times[index]
    return record


def _chunks(ends: list[int], times: list[int]) -> Chunks:
    chunks: Chunks = []
    last_end = last_time = 0
    for end, time in zip(ends, times, strict=False):
        if end > last_end:
            chunks.append((end - last_end, time - last_time))
            last_end, last_time = end, time
    return chunks
