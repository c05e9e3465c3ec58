"""`json`: the array of requests, each as the client spelled it."""

import codecs
from collections.abc import Iterator

from folding.jsonvalue import dumps, loads
from folding.reader import Session, StoredCall
from replay.exports.job import Export
from replay.terminal import counted


def _request(session: Session, call: StoredCall) -> bytes | None:
    if not call.wire:
        return dumps(session.request_value(call))
    body = session.request_bytes(call).removeprefix(codecs.BOM_UTF8)
    if "unsplit" in call.wire:
        try:
            loads(body)
        except ValueError:
            return None
    return body


def write(job: Export) -> Iterator[bytes]:
    separator, left_out = b"\n", 0
    yield b"["
    for call in job.calls:
        body = None
        with job.despite_damage(call):
            body = _request(job.session, call)
            if body is None:
                left_out += 1
        if body:
            yield separator
            yield body
            separator = b",\n"
    yield b"\n]\n"
    if left_out:
        job.notes.append(f"Left out {counted(left_out, 'call')} without a JSON body; `har` has every call.")
