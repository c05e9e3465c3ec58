"""Ready-made requests, replies, sessions and mock upstreams."""

import asyncio
import json
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from multidict import CIMultiDict

from folding.apis import api_for, assemble
from folding.bodies import Packer
from folding.reader import Session
from folding.writer import RequestRecord, ResponseRecord, SessionWriter

CHAT = "/v1/chat/completions"
SSE = "text/event-stream"
LLMFOLD = [sys.executable, "-m", "proxy"]
ROOT = Path(__file__).resolve().parents[1]


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(errors="backslashreplace")


def user(text):
    return {"role": "user", "content": text}


def chat_request(*messages, **fields):
    """Strings become user messages."""
    listed = [user(message) if isinstance(message, str) else message for message in messages]
    return compact({"model": "m", "messages": listed, **fields})


def chat_events(*texts, usage=None):
    """A chat stream, as a list of events."""
    chunks = [{"choices": [{"index": 0, "delta": {"content": text}}]} for text in texts]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": usage})
    return [b"data: %b\n\n" % compact({"id": "c1", "model": "m", **chunk}) for chunk in chunks] + [b"data: [DONE]\n\n"]


def chat_stream(*texts, usage=None):
    return b"".join(chat_events(*texts, usage=usage))


class SessionBuilder:
    """Writes calls through the real store, with no network."""

    def __init__(self, folder, session_id=None, **info):
        self.folder = Path(folder)
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        info = {"sessionId": session_id or self.folder.name, "client": "test", **info}
        self.writer = SessionWriter(self.folder, info, Packer())

    def add(self, body, reply=b"", *, path=CHAT, method="POST", status=200, headers=None, at=None, ms=10, cut=None):
        """A `reply` of None leaves the call unanswered."""
        at, api = at or time.time(), api_for(method, path)
        wire = {"method": method, "path": path, "api": api.name, "upstream": "http://127.0.0.1:9/v1"}
        with self.writer.transaction() as writer:
            receipt = writer.add_request(RequestRecord(at, "127.0.0.1", {**wire, "headers": headers or {}}, body))
            if reply is not None:
                kind = "application/json" if reply.lstrip().startswith(b"{") else SSE
                content = assemble(api, reply, status=status, content_type=kind, cut=cut).row()
                wire = {"status": status, "headers": {"content-type": kind}, "firstByteMs": 1, "endedBy": "upstream"}
                chunks = [(len(reply), 1)] if reply else []
                writer.add_response(receipt, ResponseRecord(at + ms / 1000, ms, content, wire, reply, chunks))
        return receipt

    def read(self):
        return Session(self.folder)


def llmfold(*arguments, **options):
    """Run the real command. Its output is bytes."""
    return subprocess.run([*LLMFOLD, *map(str, arguments)], capture_output=True, timeout=120, **options)


@dataclass
class Seen:
    """A request as a mock upstream received it."""

    method: str
    target: str
    headers: CIMultiDict
    body: bytes


async def read_http(reader):
    """A start line, headers (as Latin-1) and a body, from raw HTTP/1.1."""
    start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")[:-2]
    headers = CIMultiDict(line.split(": ", 1) for line in lines)
    body = bytearray(await reader.readexactly(int(headers.get("Content-Length", 0))))
    while "Transfer-Encoding" in headers:
        size = int(await reader.readline(), 16)
        body += (await reader.readexactly(size + 2))[:-2]
        if not size:
            break
    return start, headers, bytes(body)


def http_head(status=200, content_type=SSE, extra=b""):
    return b"HTTP/1.1 %d X\r\nContent-Type: %b\r\nTransfer-Encoding: chunked\r\n%b\r\n" % (
        status,
        content_type.encode(),
        extra,
    )


def http_chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def replies(chunks, status=200, content_type=SSE, extra=b""):
    """A mock upstream's behaviour: answer with these chunks, one write each."""

    async def respond(_seen, writer):
        writer.write(http_head(status, content_type, extra))
        for chunk in filter(None, chunks):
            writer.write(http_chunk(chunk))
            await writer.drain()
            await asyncio.sleep(0)
        writer.write(http_chunk(b""))

    return respond


class MockUpstream:
    """Speaks raw HTTP on loopback, so that a test sees and chooses every byte. Set `respond(seen, writer)`."""

    def __init__(self):
        self.respond = replies(chat_events("Hello"))
        self.seen = []
        self.closed = asyncio.Event()  # the proxy closed a connection
        self._tasks = set()

    async def start(self, ssl=None):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=ssl, limit=1 << 20, backlog=2048)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"{'https' if ssl else 'http'}://127.0.0.1:{self.port}/v1"
        return self

    async def _serve(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        self.reader = reader
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError, ValueError):
            while not writer.is_closing():
                start, headers, body = await read_http(reader)
                self.seen.append(Seen(*start.split()[:2], headers, body))
                await self.respond(self.seen[-1], writer)
        writer.close()
        self.closed.set()

    async def stop(self):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)


async def eventually(condition, seconds=20):
    """Wait until `condition()` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.01)
    return result
