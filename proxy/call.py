"""The one object that passes from routing to the relay to the recorder."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import web
from multidict import CIMultiDict, MultiMapping

from folding.apis import Api, Cut, Reply
from folding.jsonvalue import JsonObject, dumps
from folding.writer import Receipt, RequestRecord, ResponseRecord
from proxy.config import Config

MAX_TIMED_CHUNKS = 200_000


class Refusal(Exception):
    """An error of our own, sent in OpenAI's shape. The message must hold no header or query value."""

    def __init__(self, status: int, code: str, message: str, details: JsonObject | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.body = dumps(
            {
                "error": {"message": f"llmfold: {message}", "type": "llmfold_error", "param": None, "code": code}
                | (details or {})
            }
        )

    def response(self) -> web.Response:
        return web.Response(status=self.status, body=self.body, content_type="application/json")


@dataclass(frozen=True, slots=True)
class Upstream:
    name: str  # as configured, else the host
    origin: str
    scheme: str
    authority: str
    host: str
    port: int
    path: str  # with no final slash
    query: str
    has_version: bool

    @property
    def shown(self) -> str:
        """Without the query, which may hold a key."""
        return self.origin + self.path


@dataclass(frozen=True, slots=True)
class Route:
    session: str | None  # from /s/NAME
    upstream: Upstream
    path: str  # the client's, without our prefixes and the query
    query: str | None
    target_path: str

    @property
    def shown(self) -> str:
        return self.upstream.origin + self.target_path


@dataclass(slots=True, eq=False)
class Call:
    config: Config
    route: Route
    method: str
    headers: MultiMapping[str]
    api: Api
    session: str
    parent_session: str | None
    client: str
    recorded: bool  # else only counted
    folder: Path | None = None  # instead of the session's folder in the output folder
    rewrite: Callable[[RequestRecord | ResponseRecord], None] | None = None  # edits the stored copies
    at: float = field(default_factory=time.time)
    clock: float = field(default_factory=time.perf_counter)

    body: bytearray = field(default_factory=bytearray)  # as sent, so perhaps compressed
    body_complete: bool = False
    queued: bool = False

    status: int = 0
    reply_headers: MultiMapping[str] = field(default_factory=CIMultiDict)
    reply_body: bytearray = field(default_factory=bytearray)
    chunk_ends: list[int] = field(default_factory=list)
    chunk_clocks: list[float] = field(default_factory=list)
    reply_truncated: bool = False
    tunnelled: bool = False
    played: bool = False  # from a cassette
    cut: Cut | None = None
    ended_by: str = "upstream"  # or "client", "proxy"
    first_byte_ms: int | None = None
    ms: int = 0

    # The recorder fills these in before it tells its observers.
    receipt: Receipt | None = None
    reply: Reply | None = None
    first_token_ms: int | None = None
    request_bytes: int = 0
    stored_bytes: int = 0  # about what this call added to the disk
    session_bytes: int = 0
    lost: bool = False

    def elapsed_ms(self) -> int:
        return round((time.perf_counter() - self.clock) * 1000)

    def begin_reply(self, status: int, headers: MultiMapping[str]) -> None:
        self.status, self.reply_headers, self.first_byte_ms = status, headers, self.elapsed_ms()

    def add_chunk(self, data: bytes) -> None:
        body, limit = self.reply_body, self.config.max_response_bytes
        body += data
        if len(body) > limit:
            del body[limit:]
            self.reply_truncated = True
        elif len(self.chunk_ends) < MAX_TIMED_CHUNKS:
            self.chunk_ends.append(len(body))
            self.chunk_clocks.append(time.perf_counter())

    def answer(self, refusal: Refusal) -> web.Response:
        self.begin_reply(refusal.status, CIMultiDict({"Content-Type": "application/json"}))
        self.add_chunk(refusal.body)
        self.ended_by = "proxy"
        return refusal.response()
