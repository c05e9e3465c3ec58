"""The listening side: takes each request through guards, routing and the relay, and hands it to the recorder."""

import asyncio
import errno
import logging
import os
from collections.abc import Awaitable, Callable

from aiohttp import web

from folding import layout
from folding.apis import Cut, api_for
from folding.errors import LlmfoldError
from proxy import routing
from proxy.call import Call, Refusal
from proxy.config import Config, ConfigSource
from proxy.guards import check_caller, is_loopback
from proxy.headers import remove_added_headers
from proxy.recorder import Recorder
from proxy.relay import Relay
from proxy.sessions import AutomaticSessions, client_of, first_header
from proxy.upstream import MAX_HEADER_BYTES, MAX_HEADERS, Upstreams, loop_refusal

Responder = Callable[[web.Request, Call], Awaitable[web.StreamResponse]]

OWN_PREFIX = "/_llmfold/"
CLIENT_LEFT = Cut("aborted", "the client hung up before the reply ended", "CLIENT_DISCONNECTED")
SHUT_DOWN = Cut("aborted", "the proxy shut down before the reply ended", "PROXY_SHUTDOWN")

# aiohttp's error log quotes header lines, keys included.
_SILENT = logging.Logger("llmfold.server", logging.CRITICAL + 1)


class Proxy:
    """Make it inside a running loop, then `start` and `stop` it."""

    def __init__(self, source: ConfigSource, say: Callable[[str], None], default_session: str | None = None) -> None:
        self.source = source
        self.say = say
        self.recorder = Recorder(say)
        self.upstreams = Upstreams()
        self.responder: Responder = Relay(self.upstreams, self.recorder)
        self.own_pages: dict[str, Callable[[], web.Response]] = {"health": self._health}
        self.open_calls: set[asyncio.Task[object] | None] = set()
        self.url = ""
        self._default_session = default_session
        self._automatic = AutomaticSessions()
        self._on_loopback = True
        self._stopping = False
        self._cut = CLIENT_LEFT
        self.recorder.observers.append(self._automatic.observe)
        app = web.Application()
        app.router.add_route("*", r"/{path:[\s\S]*}", self._handle)
        app.on_response_prepare.append(remove_added_headers)
        self._runner = web.AppRunner(
            app,
            access_log=None,
            logger=_SILENT,
            auto_decompress=False,
            handler_cancellation=True,
            shutdown_timeout=0.5,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            max_headers=MAX_HEADERS,
        )

    async def start(self) -> None:
        """Raises LlmfoldError, having released everything, if the proxy cannot work."""
        await self._runner.setup()
        try:
            await self._listen(self.source.current())
        except BaseException:
            await self.stop(0)
            raise

    async def _listen(self, config: Config) -> None:
        try:
            await web.TCPSite(self._runner, config.host, config.port, backlog=4096).start()
        except (OSError, UnicodeError) as error:
            code = getattr(error, "errno", None) or 0
            if code == errno.EADDRINUSE:
                raise LlmfoldError(f"Port {config.port} is in use. Choose another with --port.") from None
            why = os.strerror(code) if code > 0 else "unknown host"
            raise LlmfoldError(f"Cannot use {config.host} port {config.port}: {why}. See --host and --port.") from None
        self.upstreams.listening = [address[:2] for address in self._runner.addresses]
        self._on_loopback = all(is_loopback(host) for host, _ in self.upstreams.listening)
        host, port = min(self.upstreams.listening)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        for base in filter(None, [config.upstream, *config.upstreams.values()]):
            if await self.upstreams.is_this_proxy(upstream := routing.upstream_at(base)):
                raise LlmfoldError(f"Not started: {loop_refusal(upstream)}")

    async def stop(self, grace_seconds: float) -> int:
        """Let open calls end, cut the rest, and write everything out. Returns the records that were not stored."""
        self._stopping = True
        for site in list(self._runner.sites):
            await site.stop()
        deadline = asyncio.get_running_loop().time() + grace_seconds
        while self.open_calls and self._cut is not SHUT_DOWN and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(0.02)
        self.cut_open_calls()
        await asyncio.gather(*filter(None, self.open_calls), return_exceptions=True)
        await self._runner.cleanup()
        await self.upstreams.close()
        return self.recorder.close(max(self.source.current().record_wait_seconds, 1))

    def cut_open_calls(self) -> None:
        self._cut = SHUT_DOWN
        for task in filter(None, self.open_calls):
            task.cancel()

    def _health(self) -> web.Response:
        recorder = self.recorder
        trouble = recorder.trouble(self.source.current().record_wait_seconds)
        state = {"status": "failing", "error": trouble} if trouble else {"status": "ok"}
        counts = {"queuedRecords": recorder.queued_records, "lostCalls": recorder.lost_calls}
        return web.json_response(state | counts, status=503 if trouble else 200)

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        config, headers = self.source.current(), request.headers
        try:
            check_caller(config, headers, on_loopback=self._on_loopback)
            if self._stopping:  # a kept-alive connection would start calls that the deadline then cuts
                raise Refusal(503, "shutting_down", "the proxy is shutting down.")
            route = routing.route(config, request.raw_path, headers)
            if (route.path + "/").startswith(OWN_PREFIX):
                if page := self.own_pages.get(route.path.removeprefix(OWN_PREFIX)):
                    return page()
                raise Refusal(404, "not_found", f"there are only these pages: {', '.join(self.own_pages)}.")
        except Refusal as refusal:
            self.say(f"Refused a call: {refusal}")
            return refusal.response()
        client = client_of(headers)
        named = route.session or first_header(headers, config.session_headers) or self._default_session
        call = Call(
            config=config,
            route=route,
            method=request.method,
            headers=headers,
            api=api_for(request.method, route.path),
            session=named or self._automatic.enter(client, request.remote or "local"),
            parent_session=first_header(headers, config.parent_session_headers),
            client=client,
            recorded=routing.is_recorded(request.method, route.path),
        )
        task = asyncio.current_task()
        self.open_calls.add(task)
        try:
            return await self._answer(request, call)
        finally:
            call.ms = call.elapsed_ms()
            self.recorder.end(call)
            self.open_calls.discard(task)
            if not named:
                self._automatic.leave(call.session)

    async def _answer(self, request: web.Request, call: Call) -> web.StreamResponse:
        try:
            if call.recorded:
                await self.recorder.admit(call)
            return await self.responder(request, call)
        except Refusal as refusal:
            return call.answer(refusal)
        except (asyncio.CancelledError, ConnectionError):
            call.cut = call.cut or self._cut
            call.ended_by = "proxy" if call.cut is SHUT_DOWN else "client"
            if request.transport:
                request.transport.close()
            raise
        except Exception as error:
            fault = f"a fault in the proxy ({type(error).__name__})"
            self.say(f"A call failed: {fault}.")
            if not call.status:
                return call.answer(Refusal(502, "proxy_fault", f"{fault}."))
            call.cut, call.ended_by = Cut("error", fault, "PROXY_FAULT"), "proxy"
            raise


def prepare_output_dir(config: Config) -> None:
    """For a clear error at the start, where later there could be only a notice."""
    try:
        layout.make_output_dir(config.output_dir)
    except OSError as error:
        why = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise LlmfoldError(f"Cannot record into {config.output_dir}: {why}. Choose a folder with --dir.") from None
