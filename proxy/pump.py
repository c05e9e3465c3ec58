"""Copies a reply's body to the client from inside the upstream socket's callbacks.

A task that awaits each chunk costs a turn of the loop for it, loses the last chunks before a break, and
waits forever after a malformed chunk size. Sitting in front of aiohttp's protocol avoids all three.
"""

import asyncio
from collections.abc import Callable
from typing import cast

from aiohttp import ClientResponse, StreamReader
from aiohttp.abc import AbstractStreamWriter

SLOW_CLIENT_BYTES = 256 << 10


def take_arrived(content: StreamReader) -> bytes:
    """Empty the reader in one step.

    Its `read_nowait` raises a later error before it hands over what came first, and runs the parser once more
    for every HTTP chunk, which doubles the cost of a fast stream.
    """
    if not content.total_bytes or not content._buffer:
        return b""
    data = b"".join(content._buffer)
    content._buffer.clear()
    content._size = 0
    if content._http_chunk_splits:
        content._http_chunk_splits.clear()
    if content._protocol._reading_paused:
        content._protocol.resume_reading()
    return data


class Pump(asyncio.Protocol):
    def __init__(self, upstream: ClientResponse, client: asyncio.Transport, tee: Callable[[bytes], None]) -> None:
        self._content = upstream.content
        self._source = upstream.connection.transport if upstream.connection else None
        self._client = client
        self._tee = tee
        self._chunked = False
        self._lost = self._reset = False
        self._woken = asyncio.Event()

    async def run(self, writer: AbstractStreamWriter, *, chunked: bool) -> bool:
        """Returns whether the body reached its end."""
        self._chunked = chunked
        self._copy()
        if self._source is not None and not self._is_over():
            self._parser = cast(asyncio.Protocol, self._source.get_protocol())
            self._source.set_protocol(self)
            while not self._is_over():
                await self._woken.wait()
                self._woken.clear()
                if not self._is_over():
                    await writer.drain()
                if not self._is_over():
                    self._source.resume_reading()
            self._copy()
        return self._content.is_eof() and not self._reset

    def _is_over(self) -> bool:
        content = self._content
        return content.is_eof() or content.exception() is not None or self._source is None or self._lost

    def _copy(self) -> None:
        while data := take_arrived(self._content):
            if not self._client.is_closing():
                self._client.write(b"%x\r\n%b\r\n" % (len(data), data) if self._chunked else data)
            self._tee(data)

    def data_received(self, data: bytes) -> None:
        assert self._source is not None
        self._parser.data_received(data)
        self._copy()
        if self._is_over():
            if not self._source.is_closing():  # the connection is back in the pool
                self._source.set_protocol(self._parser)
            self._woken.set()
        elif self._client.get_write_buffer_size() > SLOW_CLIENT_BYTES:
            self._source.pause_reading()
            self._woken.set()

    def eof_received(self) -> bool | None:
        return self._parser.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        # A body with no length ends when the connection closes, but a reset is no ending.
        self._reset = exc is not None and not self._content.is_eof()
        self._lost = True
        self._parser.connection_lost(exc)
        self._woken.set()

    def pause_writing(self) -> None:
        self._parser.pause_writing()

    def resume_writing(self) -> None:
        self._parser.resume_writing()
