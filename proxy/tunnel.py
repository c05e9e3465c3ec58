"""WebSocket upgrades. Their bytes are relayed unchanged, and only the handshake is recorded."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, cast

from aiohttp import ClientResponse, web
from multidict import CIMultiDict

from proxy.call import Call, Refusal
from proxy.headers import Relayed, for_upstream


def is_upgrade(request: web.Request) -> bool:
    return request.headers.get("Upgrade", "").lower() == "websocket" and request.method == "GET"


def refuse_responses_socket(call: Call) -> None:
    """426 makes a client fall back at once to HTTP, which is recorded."""
    if call.route.path.rstrip("/").endswith("/responses"):
        call.recorded = False
        raise Refusal(426, "websocket_not_recorded", "Responses over WebSocket cannot be recorded. Use HTTP.")


def handshake(request: web.Request) -> CIMultiDict[str]:
    headers = for_upstream(request.headers)
    headers.extend(Connection="Upgrade", Upgrade=request.headers["Upgrade"])
    return headers


class _Incoming:
    """Stands where aiohttp expects a WebSocket parser, and keeps the bytes as they are."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.reader = asyncio.StreamReader()
        self.reader.set_transport(transport)

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        self.reader.feed_data(data)
        return False, b""

    def feed_eof(self) -> None:
        self.reader.feed_eof()

    async def copy_to(self, target: asyncio.Transport, drain: Callable[[], Awaitable[None]]) -> None:
        with suppress(ConnectionError):
            while (data := await self.reader.read(1 << 16)) and not target.is_closing():
                target.write(data)
                await drain()
        target.close()


async def run(request: web.Request, call: Call, upstream: ClientResponse) -> web.StreamResponse:
    call.begin_reply(upstream.status, upstream.headers)
    call.tunnelled = True
    response = Relayed(upstream.status, upstream.reason, upstream.headers)
    response.headers.extend(Connection="Upgrade", Upgrade=upstream.headers.get("Upgrade", "websocket"))
    try:
        writer, client = await response.prepare(request), request.transport
        protocol = upstream.connection.protocol if upstream.connection else None
        if writer is None or client is None or protocol is None or (server := protocol.transport) is None:
            raise ConnectionResetError
        writer.send_headers()
        from_client, from_server = _Incoming(client), _Incoming(server)
        request.protocol.set_parser(cast(Any, from_client))
        protocol.set_parser(from_server, cast(Any, None))
        upward = asyncio.create_task(from_client.copy_to(server, protocol._drain_helper))
        try:
            await from_server.copy_to(client, writer.drain)
        finally:
            upward.cancel()
        return response
    finally:
        upstream.close()
