import asyncio
import base64
import gzip
import io
import os
import random

import pytest

from tests.builders import CHAT, chat_events, chat_request, chat_stream, eventually, http_chunk, http_head, replies
from tests.faults.rig import FULL, answered, verified


async def test_a_thousand_streams_stay_open_at_once(start, upstream, recordings):
    """Each gets its first event before any ends, and all are stored."""
    from proxy.process import allow_many_connections

    allow_many_connections()
    streams, release = 1000 if FULL else 200, asyncio.Event()
    first, *rest = chat_events("Hel", "lo")

    async def respond(_seen, writer):
        writer.write(http_head() + http_chunk(first))
        await release.wait()
        writer.write(http_chunk(b"".join(rest)) + http_chunk(b""))

    async def open_stream(number):
        response = await server.client.post(f"{server.url}/s/s{number % 10}{CHAT}", data=chat_request(str(number)))
        assert await response.content.readexactly(len(first)) == first
        return response

    upstream.respond, server = respond, await start()
    responses = await asyncio.gather(*map(open_stream, range(streams)))
    assert await server.metric("llmfold_open_calls") == streams
    release.set()
    assert {await response.content.read() for response in responses} == {b"".join(rest)}
    await server.settle()
    assert sum(len(answered(verified(recordings / f"s{number}"))) for number in range(10)) == streams
    assert server.peak_megabytes() < 150
    print(f"{streams} streams, peak {server.peak_megabytes():.0f} MB")


@pytest.mark.parametrize("messages", [1, 10_000, 100_000] if FULL else [1])
async def test_a_50_mb_body_takes_under_200_mb(start, upstream, recordings, messages):
    """It is forwarded and stored exactly, and the memory is given back."""
    text = base64.b64encode(random.Random(1).randbytes(37_500_000)).decode()
    step = len(text) // messages
    body = chat_request(*(text[start : start + step] for start in range(0, len(text), step)))
    server = await start()
    await server.post("small")
    await server.settle()
    before = server.megabytes()
    assert (await server.post(io.BytesIO(body)))[0] == 200
    await server.settle()
    session = verified(recordings / "s")
    assert session.request_bytes(session.call(2)) == body == upstream.seen[-1].body
    assert server.peak_megabytes() < 200
    if FULL:
        await eventually(lambda: server.megabytes() < before + 20)
    print(f"{messages} messages: {before:.0f} MB, peak {server.peak_megabytes():.0f}, then {server.megabytes():.0f}")


async def test_compression_bombs_cost_bounded_memory(start, upstream, recordings):
    """Many at once, in both directions, take the memory of one. Both sides get their bytes."""
    limit = {} if FULL else {"LLMFOLD_MAX_DECODED_BYTES": "8MB", "LLMFOLD_MAX_RESPONSE_BYTES": "8MB"}
    bomb = gzip.compress(b" " * 10_000_000) * (100 if FULL else 1)
    upstream.respond = replies([bomb], extra=b"Content-Encoding: gzip\r\n")
    server = await start(**limit)
    calls = [server.post(bomb, headers={"Content-Encoding": "gzip"}) for _ in range(20)]
    assert await asyncio.gather(*calls) == [(200, bomb)] * 20
    await server.settle()
    assert server.peak_megabytes() < (500 if FULL else 120)
    session = verified(recordings / "s")
    assert [(call.wire["encoded"], call.response_wire["truncated"]) for call in session.calls] == [(True, True)] * 20
    print(f"20 bombs each way, peak {server.peak_megabytes():.0f} MB")


@pytest.mark.parametrize("reader", ["fast", "slow"])
async def test_an_endless_stream_costs_bounded_memory(start, upstream, recordings, reader):
    """A fast client gets all of it, and only the start is kept. A slow one slows the upstream down."""
    block, sent = chat_events(os.urandom(500).hex())[0] * 100, 0

    async def respond(_seen, writer):
        nonlocal sent
        writer.write(http_head())
        while True:
            writer.write(http_chunk(block))
            sent += len(block)
            await writer.drain()
            await asyncio.sleep(0)

    upstream.respond = respond
    server = await start(**{} if FULL else {"LLMFOLD_MAX_RESPONSE_BYTES": "2MB"})
    async with server.client.post(f"{server.url}/s/s{CHAT}", data=chat_request("go on")) as response:
        if reader == "slow":
            for _ in range(100 if FULL else 10):
                await response.content.readexactly(1000)
                await asyncio.sleep(0.05)
            assert sent < 40e6
        while reader == "fast" and response.content.total_bytes < (2e9 if FULL else 150e6):
            assert await response.content.readany()
    await server.settle()
    assert server.peak_megabytes() < (500 if FULL else 100)
    if FULL:
        await eventually(lambda: server.megabytes() < 100)
    call = verified(recordings / "s").call()
    assert call.response["interrupted"] and (reader == "slow" or call.response_wire["truncated"])
    print(f"{reader} reader: {sent / 1e6:.0f} MB sent, peak {server.peak_megabytes():.0f} MB")


async def test_deep_nesting_is_stored_unparsed(start, recordings):
    """The limit on nesting bounds the recording, not the call."""
    body = b'{"messages":[' + b"[" * 100_000 + b"]" * 100_000 + b"]}"
    server = await start()
    assert await server.post(body) == (200, chat_stream("Hello"))
    await server.settle()
    session = verified(recordings / "s")
    assert "unsplit" in session.call().wire and session.request_bytes(session.call()) == body
