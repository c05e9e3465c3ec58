"""Forwards one call. The client is always served first; the recording gets a copy."""

from collections.abc import AsyncIterator
from contextlib import suppress

from aiohttp import ClientResponse, web
from aiohttp.http import HttpProcessingError

from folding.apis import Cut
from proxy import tunnel
from proxy.call import Call, Refusal
from proxy.headers import Relayed, for_upstream
from proxy.pump import Pump, take_arrived
from proxy.recorder import Recorder
from proxy.upstream import Upstreams

UPSTREAM_BROKE = Cut("error", "the upstream's connection broke before the reply ended", "UPSTREAM_DISCONNECTED")


def check_size(call: Call, size: int) -> None:
    if size > (limit := call.config.max_request_bytes):
        raise Refusal(413, "request_too_large", f"the request is larger than `maxRequestBytes` ({limit:,}).")


async def _next_chunk(request: web.Request, call: Call) -> bytes:
    check_size(call, request.content_length or 0)
    try:
        chunk = await request.content.readany() if request.body_exists else b""
    except (HttpProcessingError, web.RequestPayloadError):
        raise Refusal(400, "bad_request", "the request's body is not valid HTTP.") from None
    call.body += chunk
    check_size(call, len(call.body))
    call.body_complete = request.content.at_eof()
    return chunk


async def read_body(request: web.Request, call: Call) -> None:
    """Read whatever is left of the request into `call.body`."""
    while not call.body_complete:
        await _next_chunk(request, call)


async def _slices(body: bytearray) -> AsyncIterator[bytes]:
    for start in range(0, len(body), 1 << 18):
        yield bytes(body[start : start + (1 << 18)])


class Relay:
    def __init__(self, upstreams: Upstreams, recorder: Recorder) -> None:
        self._upstreams = upstreams
        self._recorder = recorder

    async def __call__(self, request: web.Request, call: Call) -> web.StreamResponse:
        if tunnel.is_upgrade(request):
            return await self._upgrade(request, call)
        store_first = call.recorded and call.config.on_record_error == "refuse"
        if store_first or call.method != "POST":  # aiohttp may send other methods twice, so their body must be whole
            await read_body(request, call)
        elif not call.body_complete:
            await _next_chunk(request, call)
        headers = for_upstream(request.headers)
        body: bytes | AsyncIterator[bytes] | None
        if call.body_complete:
            small = len(call.body) <= 1 << 20 or call.method != "POST"
            body = (bytes(call.body) or None) if small else _slices(call.body)
            if store_first:  # only now: the recorder lets go of `call.body` once it is stored
                await self._recorder.store_first(call)
            self._recorder.begin(call)
        else:
            body = self._while_arriving(request, call)
        try:
            upstream = await self._upstreams.send(call.method, call.route, headers, body)
        except Refusal:
            check_size(call, len(call.body))
            await read_body(request, call)
            raise
        response = await self._reply(request, call, upstream)
        if not call.body_complete and not call.cut:  # the upstream answered early
            await upstream.wait_for_close()
            with suppress(Refusal):
                await read_body(request, call)
        return response

    async def _while_arriving(self, request: web.Request, call: Call) -> AsyncIterator[bytes]:
        yield bytes(call.body)
        while not call.body_complete:
            if chunk := await _next_chunk(request, call):
                yield chunk
        self._recorder.begin(call)

    async def _upgrade(self, request: web.Request, call: Call) -> web.StreamResponse:
        tunnel.refuse_responses_socket(call)
        call.body_complete = True
        self._recorder.begin(call)
        upstream = await self._upstreams.send(call.method, call.route, tunnel.handshake(request), None)
        if upstream.status == 101:
            return await tunnel.run(request, call, upstream)
        return await self._reply(request, call, upstream)

    async def _reply(self, request: web.Request, call: Call, upstream: ClientResponse) -> web.StreamResponse:
        call.begin_reply(upstream.status, upstream.headers)
        response = Relayed(upstream.status, upstream.reason, upstream.headers)
        try:
            writer, client = await response.prepare(request), request.transport
            if writer is None or client is None:
                raise ConnectionResetError
            first = take_arrived(upstream.content)
            if first:
                call.add_chunk(first)
            if upstream.content.at_eof():
                await response.write_eof(first)
                return response
            if first:
                await writer.write(first, drain=False)  # type: ignore[call-arg]
            writer.send_headers()
            chunked = "Transfer-Encoding" in response.headers
            if await Pump(upstream, client, call.add_chunk).run(writer, chunked=chunked):
                await response.write_eof()
            else:
                call.cut = UPSTREAM_BROKE
                client.close()  # ending the body properly would hide the break
            return response
        finally:
            upstream.release()  # closes the connection unless the body was read to its end
