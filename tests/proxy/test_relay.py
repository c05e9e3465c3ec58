import asyncio
import base64
import gzip
import random
import socket
import struct
import zlib

import aiohttp
import brotli
import pytest
from aiohttp import web

from folding.bodies import zstd
from proxy import records
from tests.builders import (
    CHAT,
    chat_events,
    chat_request,
    chat_stream,
    eventually,
    http_chunk,
    http_head,
    read_http,
    replies,
)
from tests.needs import opt_in

HI = chat_request("Hi")
TEN = chat_events(*"0123456789")
COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstd.compress}


async def connect(running, body=HI, extra=b"", length=None):
    reader, writer = await asyncio.open_connection("127.0.0.1", int(running.url.rpartition(":")[2]))
    head = b"POST /s/s%b HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n%b\r\n"
    writer.write(head % (CHAT.encode(), length or len(body), extra) + body)
    return reader, writer


def text_of(call):
    return "".join(block["text"] for block in call.response["blocks"])


async def test_headers_pass_unchanged(running, upstream):
    """End-to-end headers keep their values, repeats and odd bytes. Nothing is added, and hop-by-hop ones stop here."""
    odd = b"X-A: 1\r\nx-a: 2\r\nX-Latin: caf\xe9\r\nX-Long: %b\r\nConnection: X-Hop\r\nX-Hop: 1\r\n" % (b"x" * 20_000)
    upstream.respond = replies([b"ok"], 418, "text/x", odd + b"Set-Cookie: a=1\r\nSet-Cookie: b=2\r\n")
    reader, writer = await connect(running, extra=odd + b"Authorization: Bearer k\r\n")
    status, headers, body = await read_http(reader)
    writer.close()
    shared = [("x-a", "1"), ("x-a", "2"), ("x-latin", "café"), ("x-long", "x" * 20_000)]
    assert (status, body) == ("HTTP/1.1 418 X", b"ok")
    assert [(name.lower(), value) for name, value in headers.items()] == [
        ("content-type", "text/x"),
        *shared,
        ("set-cookie", "a=1"),
        ("set-cookie", "b=2"),
        ("transfer-encoding", "chunked"),
    ]
    assert [(name.lower(), value) for name, value in upstream.seen[0].headers.items()] == [
        ("host", f"127.0.0.1:{upstream.port}"),
        ("content-length", str(len(HI))),
        *shared,
        ("authorization", "Bearer k"),
    ]


async def test_redirects_and_cookies_are_the_clients_business(start_proxy, upstream):
    """The proxy follows no redirect, and gives one caller's cookie to no other."""
    running = await start_proxy(upstream=f"http://localhost:{upstream.port}/v1")
    upstream.respond = replies([], 302, extra=b"Location: /elsewhere\r\nSet-Cookie: a=1\r\n")
    assert [(await running.post(HI))[0].status for _ in range(2)] == [302, 302]
    assert [seen.headers.get("Cookie") for seen in upstream.seen] == [None, None]


@pytest.mark.parametrize("method", ["GET", "HEAD", "OPTIONS", "PUT", "PATCH", "DELETE"])
async def test_every_method_is_forwarded(running, upstream, method):
    """HEAD and OPTIONS are not recorded."""

    async def respond(seen, writer):
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n" + b"{}" * (seen.method != "HEAD"))

    upstream.respond, body = respond, b"x" * 2_000_000 if method[0] == "P" else None
    response, _ = await running.post(body, "/v1/files/a%2Fb%0A?x=%7e&y", method=method)
    seen = upstream.seen[0]
    assert (seen.method, seen.target, seen.body) == (method, "/v1/files/a%2Fb%0A?x=%7e&y", body or b"")
    assert response.headers["Content-Length"] == "2"
    assert len((await running.session()).calls) == (method not in ("HEAD", "OPTIONS"))


async def test_each_chunk_is_passed_on_as_it_arrives(running, upstream, client):
    """The upstream sends an event only after the client has the one before. The request's row does not wait."""
    received = asyncio.Queue()

    async def respond(_, writer):
        writer.write(http_head())
        for event in [*TEN, b""]:
            await received.get()
            writer.write(http_chunk(event))

    upstream.respond = respond
    async with client.post(f"{running.url}/s/s{CHAT}", data=HI) as response:
        await eventually(
            lambda: (running.folder / "s/requests.jsonl").exists() and running.proxy.recorder.queued_records == 0
        )
        for event in [*TEN, b""]:
            received.put_nowait(None)
            assert await response.content.readany() == event
    session = await running.session()
    assert [size for size, _ in session.response_body(session.call())[1]] == list(map(len, TEN))


@pytest.mark.parametrize("seconds", [0.3, pytest.param(320, marks=opt_in("slow"))])
async def test_long_thinking(running, upstream, seconds):
    """Silence in a stream ends nothing: the proxy has no limit on it."""

    async def respond(_, writer):
        writer.write(http_head() + http_chunk(TEN[0]))
        await asyncio.sleep(seconds)
        writer.write(http_chunk(b"".join(TEN[1:])) + http_chunk(b""))

    upstream.respond = respond
    assert (await running.post(HI))[1] == b"".join(TEN)
    assert (await running.session()).call().response["reason"] == {"kind": "stop"}
    limits = running.proxy.upstreams._client.timeout
    assert (limits.total, limits.sock_read) == (None, None)


@pytest.mark.parametrize("encoding", COMPRESSORS)
async def test_compression_passes_through(running, upstream, encoding):
    """Both sides get the compressed bytes, and the record gets a decoded copy."""
    reply = chat_stream("안녕", usage={"prompt_tokens": 3, "completion_tokens": 1})
    packed_request, packed = COMPRESSORS[encoding](HI), COMPRESSORS[encoding](reply)
    upstream.respond = replies([packed[:9], packed[9:]], extra=b"Content-Encoding: %b\r\n" % encoding.encode())
    response, body = await running.post(packed_request, headers={"Content-Encoding": encoding})
    assert (body, response.headers["Content-Encoding"], upstream.seen[0].body) == (packed, encoding, packed_request)
    call = (session := await running.session()).call()
    assert (session.request_bytes(call), session.response_body(call)[0]) == (HI, reply)
    assert (call.request["messageCount"], text_of(call), call.response["usage"]["inputTokens"]) == (1, "안녕", 3)


@pytest.mark.parametrize("encoding", COMPRESSORS)
async def test_decoding_has_a_limit(start_proxy, upstream, encoding):
    """Past it the call goes on, the request is stored as sent, and the reply is marked as truncated."""
    running, packed = (
        await start_proxy(maxDecodedBytes=3_000_000, maxResponseBytes=3_000_000),
        COMPRESSORS[encoding](bytes(5_000_000)),
    )
    upstream.respond = replies([packed], extra=b"Content-Encoding: %b\r\n" % encoding.encode())
    assert (await running.post(packed, headers={"Content-Encoding": encoding}))[1] == packed
    call = (session := await running.session()).call()
    assert (session.request_bytes(call), session.response_body(call)[0]) == (packed, bytes(3_000_000))
    assert call.wire["encoded"] and call.response_wire["truncated"]


async def test_a_character_split_across_chunks(running, upstream):
    """One byte a write loses nothing."""
    reply = chat_stream("안녕🙂")
    upstream.respond = replies([bytes([byte]) for byte in reply])
    assert (await running.post(HI))[1] == reply
    assert text_of((await running.session()).call()) == "안녕🙂"


@pytest.mark.parametrize(
    ("events", "kind", "text"), [(0, "aborted", ""), (2, "aborted", "01"), (12, "stop", "0123456789")]
)
async def test_hanging_up(running, upstream, events, kind, text):
    """It closes the upstream. The call counts as aborted only if its content had not ended."""

    async def respond(_, writer):
        writer.write(http_head() + http_chunk(b"".join(TEN[:events])) if events else b"")

    upstream.respond = respond
    reader, writer = await connect(running)
    await (reader.readuntil(TEN[events - 1]) if events else eventually(lambda: upstream.seen))
    writer.close()
    await asyncio.wait_for(upstream.closed.wait(), 10)
    call = (await running.session()).call()
    assert (call.response["reason"]["kind"], call.response["interrupted"]) == (kind, kind == "aborted")
    assert (text_of(call), call.response_wire["endedBy"]) == (text, "client")


@pytest.mark.parametrize("pause", [0, 0.05])
@pytest.mark.parametrize("how", ["close", "short", "bad chunk", "reset"])
async def test_an_upstreams_break_reaches_the_client_as_a_break(running, upstream, client, how, pause):
    """The bytes before it arrive and are kept."""
    start = b"".join(TEN[:3])

    async def respond(_, writer):
        heads = {"short": b"Content-Length: 9999\r\n", "reset": b"Content-Type: text/event-stream\r\n"}
        writer.write(b"HTTP/1.1 200 OK\r\n%b\r\n" % heads[how] if how in heads else http_head())
        await asyncio.sleep(pause or 0.05 * (how == "bad chunk"))
        writer.write(start if how in heads else http_chunk(start) + b"nonsense\r\n" * (how == "bad chunk"))
        if how == "reset":
            await asyncio.sleep(0.05)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if how != "bad chunk":
            writer.close()

    upstream.respond = respond
    reader, writer = await connect(running)
    raw = await reader.read()
    writer.close()
    assert start in raw and not raw.endswith(b"0\r\n\r\n")
    call = (await running.session()).call()
    assert (call.response["reason"]["kind"], text_of(call)) == ("error", "012")


async def test_a_slow_reader_holds_the_upstream_back(running, upstream):
    """The proxy does not buffer a reply for it, and it still gets every byte."""
    block, sent = random.Random(1).randbytes(1 << 20), []

    async def respond(_, writer):
        writer.write(http_head(content_type="audio/wav"))
        for _ in range(40):
            writer.write(http_chunk(block))
            await writer.drain()
            sent.append(block)
        writer.write(http_chunk(b""))

    upstream.respond = respond
    reader, writer = await connect(running)
    await asyncio.sleep(0.5)
    assert len(sent) < 40
    assert (await read_http(reader))[2] == block * 40
    writer.close()


async def test_connections_are_reused(running, upstream):
    """The pump hands each one back in working order."""
    upstream.respond = replies(TEN)
    assert [(await running.post(HI))[1] for _ in range(5)] == [b"".join(TEN)] * 5
    assert len(upstream._tasks) == 1


async def test_a_big_request(running, upstream):
    """33 MB, mostly one image, is forwarded, split and rebuilt."""
    image = "data:image/png;base64," + base64.b64encode(random.Random(1).randbytes(25_000_000)).decode()
    body = chat_request("Look", {"role": "user", "content": [{"type": "image_url", "image_url": {"url": image}}]})

    async def chunked():
        yield body

    await running.post(chunked())
    call = (session := await running.session()).call()
    assert upstream.seen[0].body == body == session.request_bytes(call)
    assert call.request["messageCount"] == 2


@pytest.mark.parametrize("announced", [True, False])
async def test_a_request_over_the_limit_gets_413(start_proxy, upstream, announced):
    """Whether or not its length was announced."""

    async def chunked():
        for _ in range(3):
            yield bytes(600)
            await asyncio.sleep(0.02)

    running = await start_proxy(maxRequestBytes=1000)
    response, body = await running.post(bytes(1800) if announced else chunked())
    assert (response.status, b"maxRequestBytes" in body, upstream.seen) == (413, True, [])


async def test_a_request_that_the_upstream_refuses_early_is_recorded_whole(start_proxy):
    """The reply does not wait for the upload, and the recording gets the rest of it."""

    async def refuse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 401 No\r\nContent-Length: 2\r\n\r\n{}")
        await reader.read()
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as server:
        running = await start_proxy(upstream=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        reader, writer = await connect(running, HI[:10], length=len(HI))
        assert (await read_http(reader))[0] == "HTTP/1.1 401 No"
        writer.write(HI[10:])
        session = await running.session()
        writer.close()
    assert session.request_bytes(session.call()) == HI


async def test_an_assemblers_fault_costs_only_the_blocks(running, monkeypatch):
    """The client's reply and the stored bytes are whole, and the exception's text is not printed."""

    def broken(*_, **__):
        raise RuntimeError("sk-secret")

    monkeypatch.setattr(records, "assemble", broken)
    assert (await running.post(HI))[1] == chat_stream("Hello")
    call = (session := await running.session()).call()
    assert (session.response_body(call)[0], call.response["blocks"]) == (chat_stream("Hello"), [])
    assert running.said and "sk-secret" not in str(running.said)


async def test_websockets(start_proxy, aiohttp_server, client):
    """Responses gets 426, so that its client falls back. Others are relayed, and noted as not recorded."""

    async def echo(request):
        peer = web.WebSocketResponse(protocols=["b"], max_msg_size=0)
        await peer.prepare(request)
        await peer.send_str("hello")
        await peer.send_bytes((await peer.receive()).data)
        await peer.close(code=4001, message=b"bye")
        return peer

    app = web.Application()
    app.router.add_get("/v1/realtime", echo)
    running = await start_proxy(upstream=str((await aiohttp_server(app)).make_url("/v1")))
    large = random.Random(1).randbytes(6_000_000)
    async with client.ws_connect(f"{running.url}/s/s/v1/realtime", protocols=["a", "b"], max_msg_size=0) as peer:
        await peer.send_bytes(large)
        hello, echoed, closing = [await peer.receive() for _ in range(3)]
        assert (peer.protocol, hello.data, echoed.data, closing.data, closing.extra) == (
            "b",
            "hello",
            large,
            4001,
            "bye",
        )
    for path, status in (("responses", 426), ("missing", 404)):
        with pytest.raises(aiohttp.WSServerHandshakeError) as refused:
            await client.ws_connect(f"{running.url}/s/s/v1/{path}")
        assert refused.value.status == status
    calls = (await running.session()).calls
    assert [call.response_wire.get("notRecorded") for call in calls] == ["websocket", None]
