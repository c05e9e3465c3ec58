"""Masks a finished recording once more, with all its secrets known.

A call that names a secret (`TOKEN=…`) is masked as it is stored. Another call may hold the same text with no name,
as a summary or a sub-agent's task does, and may have come first.
"""

import hashlib
from pathlib import Path

from folding import layout
from folding.bodies import Packer
from folding.jsonvalue import JsonObject
from folding.rows import Log
from folding.writer import RequestRecord, ResponseRecord, SessionWriter
from proxy.playback.hiding import SWEPT
from replay.analysis.context import seconds
from replay.exports.masked import MaskedSession
from replay.masking import Masker

_DERIVED = ("version", "length", "sha256", "historyKey", "frame", "spellings", "unsplit", "body")
_HEAD = ("seq", "request", "at", "ms", "wire")


def sweep(source: Path, target: Path, masker: Masker) -> bool:
    """Writes `target` only if there is something left to mask, and says whether there was."""
    session = MaskedSession(source, masker)
    for _, line in Log(source / layout.OBJECTS).read_on():
        masker.json(line)
    for call in session.calls:
        if "body" in call.wire:
            session.request_bytes(call)
        if call.response:
            session.response_body(call)
    if not masker.masked:
        return False
    lengths = {mark.decode(): len(text) for mark, text in masker.originals.items() if text in masker.known}
    info = {**session.info, "sessionId": session.id, SWEPT: session.info.get(SWEPT, {}) | lengths}
    writer = SessionWriter(target, info, Packer())
    for call in session.calls:
        row, body = call.request, session.request_bytes(call)
        request = RequestRecord(
            seconds(row["at"]), row["provider"], _wire(call.wire, body), body, call.wire.get("unsplit")
        )
        with writer.transaction():
            receipt = writer.add_request(request)
            if reply := call.response:
                body, chunks = session.response_body(call)
                content = {key: value for key, value in reply.items() if key not in _HEAD}
                wire = _wire(call.response_wire, body)
                writer.add_response(
                    receipt, ResponseRecord(seconds(reply["at"]), reply["ms"], content, wire, body, chunks)
                )
    return True


def _wire(stored: JsonObject, body: bytes) -> JsonObject:
    wire = {key: value for key, value in stored.items() if key not in _DERIVED}
    return wire if hashlib.sha256(body).hexdigest() == stored["sha256"] else wire | {"redacted": True}
