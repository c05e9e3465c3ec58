"""Sends a recorded reply, and ends it the way it ended."""

import asyncio
import math
import time
from http.client import responses

from aiohttp import web
from multidict import CIMultiDict

from folding.bodies import Chunks
from folding.reader import StoredCall
from proxy.call import Call
from proxy.headers import Relayed
from replay.wire import headers_of

_SLICE = 1 << 18
_PATIENCE_SECONDS = 1


async def _until(call: Call, milliseconds: float) -> None:
    if (seconds := call.clock + milliseconds / 1000 - time.perf_counter()) > 0:
        await asyncio.sleep(seconds)


async def send(
    request: web.Request, call: Call, stored: StoredCall, body: bytes, chunks: Chunks, *, paced: bool
) -> web.StreamResponse:
    wire, row = stored.response_wire, stored.response or {}
    abandoned = wire.get("endedBy") != "upstream" and (row.get("reason") or {}).get("kind") == "aborted"
    cut = abandoned or wire.get("broken") or wire.get("truncated") or not wire["status"]
    headers = CIMultiDict({name: str(text) for name, text in headers_of(wire).items() if text and name != "date"})
    response = Relayed(wire["status"] or 502, responses.get(wire["status"]), headers)
    if wire["status"]:
        if paced:
            await _until(call, wire.get("firstByteMs") or 0)
        if not cut and "event-stream" not in headers.get("Content-Type", ""):
            response.content_length = len(body)
        call.begin_reply(wire["status"], headers)
        writer = await response.prepare(request)
        if writer and (paced or cut):
            writer.send_headers()
        await _write_body(response, call, body, chunks if paced else [(_SLICE, 0)] * math.ceil(len(body) / _SLICE))
    if not cut:
        await response.write_eof()
        return response
    if abandoned and wire.get("endedBy") == "client":
        # The client stopped reading, or timed out. It gets the time to do so again.
        await _until(call, row.get("ms", 0) + 1000 * _PATIENCE_SECONDS)
    elif paced:
        await _until(call, row.get("ms", 0))
    if request.transport:
        request.transport.close()  # ending the body properly would hide the break
    return response


async def _write_body(response: web.StreamResponse, call: Call, body: bytes, chunks: Chunks) -> None:
    position = due = 0
    for size, gap in chunks:
        chunk = body[position : position + size]
        position, due = position + size, due + gap
        await _until(call, due)
        await response.write(chunk)
        call.add_chunk(chunk)
