"""The benchmark's client. It speaks raw HTTP, so that it takes little of the CPU that it shares with the proxy."""

import asyncio
import re
import time
from dataclasses import dataclass, field

_STAMPS = re.compile(rb'"created":(\d+)')


@dataclass
class Request:
    body: bytes
    path: str = "/v1/chat/completions"
    session: str = "benchmark"
    pace: float = 0

    def head(self):
        return (
            f"POST {self.path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer made-up\r\n"
            f"User-Agent: benchmark/1\r\nContent-Type: application/json\r\nX-Session-Id: {self.session}\r\n"
            f"X-Pace: {self.pace}\r\nContent-Length: {len(self.body)}\r\n\r\n"
        ).encode()


@dataclass
class Delays:
    """In milliseconds."""

    first_byte: list = field(default_factory=list)
    chunks: list = field(default_factory=list)
    chunk_times: list = field(default_factory=list)  # on the monotonic clock, in seconds


async def _call(reader, writer, request, delays):
    start = time.perf_counter()
    writer.writelines([request.head(), request.body])
    head = await reader.readuntil(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200") and b"chunked" in head.lower(), head
    tail = b""
    while not tail.endswith(b"\r\n0\r\n\r\n"):
        data = await reader.read(1 << 20)
        assert data, "the reply was cut"
        if not tail:
            delays.first_byte.append((time.perf_counter() - start) * 1000)
        if request.pace:
            now = time.monotonic_ns() // 1000
            for stamp in _STAMPS.findall(data):
                delays.chunks.append((now - int(stamp)) / 1000)
                delays.chunk_times.append(now / 1e6)
        tail = (tail + data)[-16:]


async def send(port, requests, clients=1, ramp_seconds=0.0):
    """Each client keeps one connection, and takes the next request when its last is answered."""
    delays, queue = Delays(), iter(requests)

    async def client(index):
        await asyncio.sleep(ramp_seconds * index / clients)
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 20)
        for request in queue:
            await _call(reader, writer, request, delays)
        writer.close()

    await asyncio.gather(*map(client, range(clients)))
    return delays
