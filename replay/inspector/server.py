"""The inspector's routes. Reading happens on threads, so that a large session holds up no other page."""

import asyncio
import tempfile
from collections.abc import Callable, Collection, Mapping

from aiohttp import web
from aiohttp.typedefs import Handler

from folding.errors import LlmfoldError
from folding.jsonvalue import Json, dumps
from replay import exports
from replay.analysis import Analysis, to_json
from replay.analysis.diff import diff
from replay.exports.job import Export
from replay.inspector import assets
from replay.inspector.detail import call_detail, filter_marks, request_body, tool_definitions
from replay.inspector.guard import add_headers, guard
from replay.inspector.library import Library, NoSuchSessionError, Settings
from replay.inspector.messages import Place, content, message
from replay.inspector.overview import findings
from replay.reply import reply_document

Query = Mapping[str, str]

_LINKS = '<link rel="stylesheet" href="static/app.css">\n<script type="module" src="static/app.js"></script>'
_WORTH_PACKING = range(8_000, 8_000_000)  # bytes; above that, packing takes longer than sending


def _number(query: Query, name: str) -> int | None:
    if name in query and not (query[name].isdecimal() and len(query[name]) < 16):
        raise LlmfoldError(f"{name} must be a whole number.")
    return int(query[name]) if name in query else None


def _places(query: Query) -> list[Place]:
    return [int(at) if at.isdecimal() else at for at in query.get("at", "").split(",")]


def _text(analysis: Analysis, seq: int, query: Query) -> Json:
    parts, position = content(analysis, seq, _places(query)[0])["parts"], _number(query, "part") or 0
    if position >= len(parts):
        raise LlmfoldError(f"That message has no part {position}.")
    return parts[position]["text"]


_OF_A_CALL: dict[str, Callable[[Analysis, int, Query], Json]] = {
    "call": lambda analysis, seq, _: call_detail(analysis, seq),
    "messages": lambda analysis, seq, query: [message(analysis, seq, at) for at in _places(query)],
    "text": _text,
    "value": lambda analysis, seq, query: content(analysis, seq, _places(query)[0])["value"],
    "kinds": lambda analysis, seq, _: filter_marks(analysis, seq),
    "sources": lambda analysis, seq, _: to_json(analysis.sources(seq)),
    "fields": lambda analysis, seq, _: analysis.session.request_fields(analysis.session.call(seq)),
    "tools": lambda analysis, seq, _: tool_definitions(analysis, seq),
    "diff": lambda analysis, seq, query: to_json(diff(analysis, seq, _number(query, "against"))),
    "reply": lambda analysis, seq, _: reply_document(analysis.session, analysis.session.call(seq)),
    "stream": lambda analysis, seq, _: analysis.session.response_body(analysis.session.call(seq))[0],
    "request": lambda analysis, seq, _: request_body(analysis, seq),
}


class _Routes:
    def __init__(self, settings: Settings) -> None:
        self._library = Library(settings)

    def sessions(self, _: Query) -> Json:
        return self._library.sessions()

    def search(self, query: Query) -> Json:
        return self._library.search(query.get("text", ""), query.get("session"))

    def remove(self, query: Query) -> None:
        self._library.remove(query.get("session", ""))

    def settings(self, _: Query) -> Json:
        return self._library.settings.describe()

    def save_settings(self, query: Query) -> Json:
        self._library.settings.save_output_dir(query.get("outputDir", ""))
        return self.settings(query)

    def index(self, query: Query) -> Json:
        with self._library.opened(query.get("session", "")) as session:
            return session.index(query.get("since", ""))

    def findings(self, query: Query) -> Json:
        with self._library.opened(query.get("session", "")) as session:
            return findings(session.analysis, session.analysis.calls)

    def of_a_call(self, name: str) -> Callable[[Query], Json]:
        def read(query: Query) -> Json:
            with self._library.opened(query.get("session", "")) as session:
                seq = session.analysis.session.call(_number(query, "seq")).seq
                return _OF_A_CALL[name](session.analysis, seq, query)

        return read

    async def export(self, request: web.Request) -> web.StreamResponse:
        """Written to a file first: the page is told how many secrets were masked, and a fault is no short download."""
        query, library = request.query, self._library
        if (name := query.get("format", "")) not in exports.FORMATS:
            raise LlmfoldError(f"The formats are {', '.join(exports.FORMATS)}.")
        with tempfile.TemporaryFile() as file:

            def write() -> dict[str, str]:
                folder, seq = library.folder(query.get("session", "")), _number(query, "seq")
                turn, thread, mask = _number(query, "turn"), _number(query, "thread"), query.get("mask") != "0"
                job = Export(folder, seq=seq, turn=turn, thread=thread, mask=mask, prices=library.prices())
                file.writelines(exports.write(name, job))
                return {
                    "Content-Disposition": f'attachment; filename="{job.file_name(name)}"',
                    "X-Masked": str(job.masker.count),
                    "X-Left-Out": str(len(job.problems)),
                }

            response = web.StreamResponse(headers=await asyncio.to_thread(write))
            response.content_type, response.content_length = "application/octet-stream", file.tell()
            await response.prepare(request)
            file.seek(0)
            while chunk := file.read(1 << 20):
                await response.write(chunk)
        return response


def _answering(read: Callable[[Query], Json]) -> Handler:
    def encoded(query: Query) -> tuple[bytes, str]:
        value = read(query)
        return (value, "text/plain") if isinstance(value, bytes) else (dumps(value), "application/json")

    async def handle(request: web.Request) -> web.StreamResponse:
        return _response(*await asyncio.to_thread(encoded, request.query))

    return handle


def _response(body: bytes, media_type: str) -> web.Response:
    response = web.Response(body=body, content_type=media_type, charset="utf-8", zlib_executor_size=1 << 16)
    if len(body) in _WORTH_PACKING:
        response.enable_compression()
    return response


def _fixed(text: str, media_type: str) -> Handler:
    async def handle(_: web.Request) -> web.StreamResponse:
        return _response(text.encode(), media_type)

    return handle


@web.middleware
async def _one_line_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (LlmfoldError, OSError, ValueError) as error:
        status = 404 if isinstance(error, NoSuchSessionError) else 400
        return web.Response(status=status, text=str(error).encode(errors="backslashreplace").decode())


def make_app(settings: Settings, token: str, hosts: Collection[str] = ()) -> web.Application:
    """`hosts` are the names, beyond loopback's, by which a browser may call it."""
    app, routes = web.Application(middlewares=[guard(token, hosts), _one_line_errors]), _Routes(settings)
    app.on_response_prepare.append(add_headers)
    reads = {name: getattr(routes, name) for name in ("sessions", "search", "settings", "index", "findings")}
    reads |= {name: routes.of_a_call(name) for name in _OF_A_CALL}
    app.add_routes(
        [
            web.get("/", _fixed(assets.page(_LINKS), "text/html")),
            web.get("/static/app.css", _fixed(assets.style(), "text/css")),
            web.get("/static/app.js", _fixed(assets.script(), "text/javascript")),
            *(web.get(f"/api/{name}", _answering(read)) for name, read in reads.items()),
            web.get("/api/export", routes.export),
            web.put("/api/settings", _answering(routes.save_settings)),
            web.delete("/api/session", _answering(routes.remove)),
        ]
    )
    return app
