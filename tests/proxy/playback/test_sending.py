"""Played replies are the recorded bytes, and end as they ended."""

import asyncio
import gzip
import time

import aiohttp
import pytest

from tests.builders import CHAT, chat_events, chat_request, chat_stream, http_chunk, http_head, replies

BODY = chat_request("again")


async def read_until_cut(running):
    got = b""
    async with running.client.post(running.url + CHAT, data=BODY) as response:
        with pytest.raises(aiohttp.ClientPayloadError):
            async for data in response.content.iter_any():
                got += data
    return got


async def test_repeats_get_failure_cut_and_success_in_order(deck, upstream):
    start = chat_events("half")[0]

    async def breaks(_seen, writer):
        writer.write(http_head() + http_chunk(start))
        await writer.drain()
        await asyncio.sleep(0.05)
        writer.close()

    script = [
        replies([b'{"error":{"message":"slow down"}}'], 429, "application/json", b"Retry-After: 0\r\n"),
        breaks,
        replies([gzip.compress(chat_stream("whole"))], extra=b"Content-Encoding: gzip\r\n"),
    ]
    upstream.respond = lambda seen, writer: script.pop(0)(seen, writer)
    async with deck() as running:
        await running.post(BODY)
        await read_until_cut(running)
        await running.post(BODY)
    async with deck() as running:
        response, body = await running.post(BODY)
        assert (response.status, response.headers["Retry-After"]) == (429, "0")
        assert body == b'{"error":{"message":"slow down"}}'
        assert await read_until_cut(running) == start
        response, body = await running.post(BODY)
        assert (body, response.content_type) == (chat_stream("whole"), "text/event-stream")
        assert "Content-Encoding" not in response.headers
    assert running.ok


@pytest.mark.parametrize("finished", [True, False])
async def test_a_client_that_hung_up_gets_what_it_had_read(deck, upstream, finished):
    sent = chat_stream("a") if finished else chat_events("a")[0]

    async def stays_open(_seen, writer):
        writer.write(http_head() + http_chunk(sent))

    upstream.respond = stays_open
    async with deck() as running, running.client.post(running.url + CHAT, data=BODY) as response:
        await response.content.readexactly(len(sent))
        response.close()
        await running.settle()
    async with deck() as running:
        assert ((await running.post(BODY))[1] if finished else await read_until_cut(running)) == sent


@pytest.mark.parametrize("how", [{"pace": "recorded"}, {"rules": {"pace": "recorded"}}])
async def test_the_recorded_pace_keeps_chunks_and_waits(deck, record, upstream, how):
    first, *rest = chat_events("a", "b")

    async def slowly(_seen, writer):
        writer.write(http_head() + http_chunk(first))
        await asyncio.sleep(0.5)
        writer.write(http_chunk(b"".join(rest)) + http_chunk(b""))

    upstream.respond = slowly
    await record(BODY)
    async with deck(**how) as running:
        began = time.monotonic()
        async with running.client.post(running.url + CHAT, data=BODY) as response:
            assert (await response.content.readchunk())[0] == first
            assert await response.read() == b"".join(rest)
        assert time.monotonic() - began >= 0.45
