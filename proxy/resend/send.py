"""Sends a request through a proxy of its own, so that it is relayed and recorded like any other."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import aiohttp
from aiohttp import web
from yarl import URL

from folding import layout
from folding.errors import LlmfoldError
from folding.jsonvalue import JsonObject
from proxy.call import Call
from proxy.config import ConfigSource
from proxy.resend.destination import Destination
from proxy.server import Proxy, prepare_output_dir
from proxy.settings import ConfigFile
from replay.terminal import say
from replay.wire import headers_of, query_of

# What shapes the reply. The other stored headers describe the first call.
_REPEATED = "content-type content-encoding accept user-agent anthropic-version anthropic-beta openai-beta".split()


def _target(wire: JsonObject) -> str:
    target: str = wire["path"] + query_of(wire)
    if not re.fullmatch(r"/[!-~]*", target) or re.search("[?#]", wire["path"]):
        raise ValueError("its path is damaged")
    return target


class Resend:
    """Checks everything when it is made. `run` sends."""

    def __init__(self, wire: JsonObject, body: bytes, destination: Destination) -> None:
        self._method, self._target, self._body, self._destination = wire["method"], _target(wire), body, destination
        stored = headers_of(wire)
        repeated = {name: value for name in _REPEATED if (value := stored.get(name)) and value.isprintable()}
        self._headers = repeated | destination.key_headers(wire)

    async def run(self, file: ConfigFile, flags: JsonObject, session: str) -> tuple[Path, int]:
        """Returns the folder and the number of the new call."""
        name = self._destination.upstream.name
        ended: list[Call] = []
        own = {"host": "127.0.0.1", "port": 0, "upstreams": {name: self._destination.base}}
        source = ConfigSource(file, flags | own, say)
        prepare_output_dir(source.current())
        proxy = Proxy(source, say)
        relay = proxy.responder

        async def respond(request: web.Request, call: Call) -> web.StreamResponse:
            call.recorded = True
            return await relay(request, call)

        proxy.responder = respond
        proxy.recorder.observers.append(ended.append)
        await proxy.start()
        try:
            prefix = f"/s/{quote(session, safe='', errors='surrogateescape')}/u/{quote(name, safe='')}"
            await self._post(URL(proxy.url + prefix + self._target, encoded=True))
        finally:
            await proxy.stop(1)
        if not ended or not ended[0].receipt:
            raise LlmfoldError("The call could not be recorded, so there is nothing to compare.")
        return source.current().output_dir / layout.folder_name(session), ended[0].receipt.seq

    async def _post(self, url: URL) -> None:
        async def body() -> AsyncIterator[bytes]:
            yield self._body

        timeout = aiohttp.ClientTimeout(total=None)
        headers = {**self._headers, "Content-Length": str(len(self._body))}
        async with aiohttp.ClientSession(timeout=timeout, auto_decompress=False) as client:
            with suppress(aiohttp.ClientError):  # the recording says how the call broke
                async with client.request(
                    self._method, url, data=body(), headers=headers, allow_redirects=False
                ) as reply:
                    async for _ in reply.content.iter_any():
                        pass
