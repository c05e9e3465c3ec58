"""Stands in front of the relay: plays what matches, and records or refuses the rest."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from aiohttp import web

from folding.bodies import Chunks
from folding.reader import StoredCall
from folding.split import Splitter
from folding.writer import RequestRecord, ResponseRecord
from proxy import tunnel
from proxy.call import Call, Refusal
from proxy.config import Config
from proxy.playback import report
from proxy.playback.cassette import Cassette
from proxy.playback.hiding import masked_body
from proxy.playback.pieces import from_wire, target_of
from proxy.playback.sending import send
from proxy.playback.tape import Miss, Tape
from proxy.privacy import stored_query
from proxy.records import decoded_request
from proxy.relay import read_body
from proxy.server import Proxy
from proxy.writers import MAX_CACHED_BYTES
from replay.masking import Masker, restored
from replay.terminal import counted

_WARM_UPS = ("HEAD", "OPTIONS")  # clients send these to open a connection early


@dataclass(slots=True)
class _Hit:
    stored: StoredCall
    body: bytes
    chunks: Chunks


@dataclass(slots=True)
class _New:
    """A call to record."""

    key: bytes
    masked: bytes | None  # its request, if that held a secret
    masker: Masker


class Playback:
    def __init__(self, cassette: Cassette, config: Config, *, pace: str | None, mask: bool) -> None:
        self._cassette, self._pace, self._mask = cassette, pace, mask
        self.records = cassette.records
        try:
            self._tape = Tape(cassette.session)
        except BaseException:
            cassette.release()
            raise
        self._splitter = Splitter()
        # While recording, one thread keeps parsing away from live streams, and repeats in their order of arrival.
        self._worker = ThreadPoolExecutor(1, "playback")
        self._indexed = self._worker.submit(self._tape.use, config.playback)  # while the program starts
        self._tally = report.Tally()
        self._proxy: Proxy | None = None

    def describe(self) -> str:
        cassette = self._cassette
        if cassette.session is None:
            return f"recording {cassette.shown} again" if cassette.existed else f"recording {cassette.shown}"
        playing = f"playing {cassette.shown} ({counted(len(cassette.session.calls), 'call')})"
        return playing + (", and recording what is new" if cassette.records else "; nothing reaches the upstream")

    def attach(self, proxy: Proxy) -> None:
        self._proxy, self._relay = proxy, proxy.responder
        proxy.responder = self._respond

    async def _respond(self, request: web.Request, call: Call) -> web.StreamResponse:
        session = self._cassette.session
        call.recorded, call.session = False, session.id if session else self._cassette.folder.name
        if tunnel.is_upgrade(request):
            tunnel.refuse_responses_socket(call)
            if self.records:
                return await self._relay(request, call)
        await read_body(request, call)
        if self.records:
            found = await asyncio.get_running_loop().run_in_executor(self._worker, self._look_up, call)
        else:
            found = self._look_up(call)
        if isinstance(found, Miss):
            sentence = report.miss_sentence(call, found)
            if call.method not in _WARM_UPS:
                self._tally.add_miss(sentence)
            raise _MissRefusal(400, "cassette_miss", sentence, report.miss_details(found))
        if isinstance(found, _New):
            return await self._record(request, call, found)
        call.played = True
        self._tally.played += 1
        paced = (self._pace or call.config.playback.pace) == "recorded"
        return await send(request, call, found.stored, found.body, found.chunks, paced=paced)

    def _look_up(self, call: Call) -> _Hit | _New | Miss:
        self._indexed.result()
        tape, body = self._tape, _decoded(call)
        if call.config.playback != tape.rules:
            tape.use(call.config.playback)
        target = target_of(call.method, call.route.path, stored_query(call))
        pieces = from_wire(self._splitter, target, call.route.path, body, tape.aliases)
        self._splitter.shrink_to(MAX_CACHED_BYTES)
        keyed = tape.keys.key(pieces)
        met = tape.keys.hider.met
        if tape.session and (stored := tape.take(keyed, call.route.upstream.name)):
            return _Hit(stored, *restored(*tape.session.response_body(stored), met.originals))
        if not self.records:
            return tape.miss(pieces, keyed)
        self._cassette.prepare()
        masked = masked_body(pieces, keyed.view, body) if self._mask else body
        if masked is not body:
            self._tally.secrets.update(met.masked)
        return _New(keyed.key, None if masked is body else masked, Masker(met.known))

    async def _record(self, request: web.Request, call: Call, new: _New) -> web.StreamResponse:
        def hide(record: RequestRecord | ResponseRecord) -> None:
            body, wire = record.body, new.masker.value(record.wire)
            if isinstance(record, RequestRecord):
                body, new.masked = new.masked or body, None
            else:
                masked, record.chunks = new.masker.reply(plain := bytes(body), record.chunks)
                body = body if masked is plain else masked
            if body is not record.body or wire is not record.wire:
                record.body = body
                record.wire.update(wire, redacted=True)
            self._tally.secrets.update(new.masker.masked)
            self._tally.named.update(new.masker.known)

        call.recorded, call.folder, call.parent_session = True, self._cassette.destination, None
        call.rewrite = hide if self._mask else None
        self._tally.recorded += 1
        try:
            return await self._relay(request, call)
        except Refusal:
            self._tally.unreached.add(new.key)
            raise
        finally:
            if call.status:
                self._tally.unreached.discard(new.key)
                self._tally.answered += call.status < 400 and call.method not in _WARM_UPS

    def finish(self, succeeded: bool) -> tuple[list[str], bool]:
        """After the proxy has stopped. Returns lines to print, and whether all went well."""
        self._worker.shutdown()
        cassette, tally = self._cassette, self._tally
        lines, ok = report.playing(cassette, tally, self._tape.unused()), not tally.misses
        try:
            if cassette.records:
                recorder = self._proxy.recorder if self._proxy else None
                lost = bool(recorder and (recorder.lost_calls or recorder.queued_records))
                said, kept = report.conclude_recording(cassette, tally, succeeded=succeeded, lost=lost)
                lines, ok = lines + said, ok and kept
        except OSError as error:
            lines, ok = [*lines, f"Cannot write the cassette {cassette.shown}: {error.strerror or error}."], False
        finally:
            cassette.release()
        return lines, ok


class _MissRefusal(Refusal):
    def response(self) -> web.Response:
        response = super().response()
        response.headers["X-Should-Retry"] = "false"
        return response


def _decoded(call: Call) -> bytes:
    """The body as the recorder would store it."""
    try:
        return bytes(decoded_request(call))
    except ValueError:
        return bytes(call.body)
