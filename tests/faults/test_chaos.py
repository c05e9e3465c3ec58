import asyncio
import random
import socket
import struct
from contextlib import suppress

from tests.builders import CHAT, chat_events, chat_request, chat_stream, eventually, http_chunk, http_head
from tests.faults.rig import FULL, SEED, answered, verified

EVENTS = chat_events("Hel", "lo")
UPSTREAMS = "good stall stall-midway reset reset-midway garbage bad-chunk garbage-events short long close".split()
CLIENTS = "reads reads reads slowly leaves resets stalls half-request garbage bad-chunk".split()


def reset(writer):
    with suppress(OSError):
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    writer.transport.abort()


async def misbehave(seen, writer):
    """The request's headers say how. Every connection is closed, so that none idles in the proxy's pool."""
    kind, noise = seen.headers["X-Upstream"], random.Random(seen.body).randbytes(300)
    head = http_head(extra=b"Connection: close\r\n")
    opening = head + http_chunk(EVENTS[0])
    writer.write(
        {
            "good": opening + http_chunk(b"".join(EVENTS[1:])) + http_chunk(b""),
            "stall-midway": opening,
            "reset-midway": opening,
            "garbage": noise,
            "bad-chunk": opening + b"zz\r\n" + noise,
            "garbage-events": head + http_chunk(b"data: " + noise) + http_chunk(b""),
            "short": b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n{",
            "long": head + http_chunk(EVENTS[0] * 3000) + http_chunk(b""),
        }.get(kind, b"")
    )
    await asyncio.sleep(0.3 if kind.startswith("stall") else 0.005)
    reset(writer) if kind.startswith("reset") else writer.close()


async def odd_call(server, chance, number):
    kind, body = chance.choice(CLIENTS), chat_request("a history", f"odd {number}")
    head = f"POST /s/odd{number % 5}{CHAT} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
    head = f"{head}X-Upstream: {chance.choice(UPSTREAMS)}\r\n".encode()
    request = head + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    odd = {
        "half-request": request[: chance.randrange(1, len(request))],
        "garbage": chance.randbytes(200),
        "bad-chunk": head + b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\nzz\r\n",
    }
    writer.write(odd.get(kind, request))
    with suppress(ConnectionError):
        if kind == "reads":
            await reader.read()
        for _ in range(10 if kind == "slowly" else 0):
            await reader.read(50)
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.2 if kind == "stalls" else chance.uniform(0, 0.02))
    reset(writer) if kind == "resets" else writer.close()


async def test_one_process_outlives_bad_clients_and_upstreams(start, upstream, recordings):
    """Good calls among them are unharmed, and memory, threads and file handles return to where they were."""
    chance, numbers, good = random.Random(SEED), iter(range(10**9)), []
    upstream.respond, server = misbehave, await start()

    async def client(calls):
        for _ in range(calls):
            if chance.random() < 0.1:
                good.append(mark := f"good {next(numbers)}")
                headers = {"X-Upstream": "good", "Connection": "close"}
                assert await server.post(mark, "good", headers) == (200, chat_stream("Hel", "lo"))
            else:
                await odd_call(server, chance, next(numbers))

    async def level_after(calls):
        async with asyncio.timeout(600):
            await asyncio.gather(*(client(calls // 50) for _ in range(50)))
        upstream.seen.clear()
        await server.settle()
        return server.megabytes()

    await server.post("first", "good", {"X-Upstream": "good"})
    await server.settle()
    threads, handles, cold = server.usage.num_threads(), server.usage.num_fds(), server.megabytes()
    calls = 20_000 if FULL else 500
    warm, end = await level_after(calls // 5), await level_after(calls)
    await eventually(lambda: server.usage.num_fds() <= handles)
    assert server.usage.num_threads() == threads
    assert end < warm + 20
    assert await server.metric("llmfold_record_faults_total") == await server.metric("llmfold_lost_calls_total") == 0
    assert sorted(answered(verified(recordings / "good"))) == sorted(["first", *good])
    odd = [call for number in range(5) for call in verified(recordings / f"odd{number}").calls]
    assert odd and all(call.response for call in odd)
    assert await server.stop() == 0
    assert "A call failed" not in server.log
    print(f"{next(numbers)} calls ({len(good)} good), {threads} threads, {handles} handles")
    print(f"{cold:.0f} MB at the start, {warm:.0f} MB after the first sixth, {end:.0f} MB at the end")
