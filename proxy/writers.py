"""The sessions that the recorder has open, bounded in number, in cached bytes and in idle time."""

import time
from dataclasses import dataclass
from pathlib import Path

from folding import layout
from folding.bodies import Packer
from folding.presence import Presence
from folding.writer import RequestRecord, ResponseRecord, SessionWriter
from proxy.call import Call
from proxy.heap import give_back_freed_memory

MAX_OPEN = 256
MAX_CACHED_BYTES = 128 << 20
# The more a session caches, the sooner it is closed: 100 MB after 5 idle seconds, 10 MB after 50, any after 1,000.
IDLE_BYTE_SECONDS = 500e6
MAX_IDLE_SECONDS = 1000

Place = tuple[Path, str | None]  # an output folder and a session id, or a session's own folder
Record = RequestRecord | ResponseRecord


def place_of(call: Call) -> Place:
    return (call.folder, None) if call.folder else (call.config.output_dir, call.session)


@dataclass(slots=True)
class _Open:
    writer: SessionWriter
    cached_bytes: int = 0
    close_at: float = 0


class Writers:
    """Closing a session costs only the time to read it again."""

    def __init__(self) -> None:
        self.presence = Presence()
        self._packer = Packer()
        self._open: dict[Place, _Open] = {}  # least recently used first
        self._cached_bytes = 0
        self._tidy_at = time.monotonic() + MAX_IDLE_SECONDS

    @property
    def seconds_to_tidy(self) -> float:
        return max(self._tidy_at - time.monotonic(), 0)

    def tidy(self) -> None:
        """Close the sessions that have idled long enough."""
        if (now := time.monotonic()) >= self._tidy_at:
            if idle := [place for place, session in self._open.items() if session.close_at <= now]:
                for place in idle:
                    self._close(place)
                give_back_freed_memory()
            self._tidy_at = min((session.close_at for session in self._open.values()), default=now + MAX_IDLE_SECONDS)

    def write(self, place: Place, info: dict[str, str], records: list[tuple[Call, Record]], losses: int) -> int:
        """Store all of them or none, and return the bytes that this took. Fills in each call's receipt and sizes."""
        root, name = place
        session = self._open.pop(place, None) or _Open(
            SessionWriter(root if name is None else root / layout.folder_name(name), info, self._packer)
        )
        self._open[place] = session
        try:
            if name is not None and not self.presence.is_announced(root):
                layout.make_output_dir(root)
                self.presence.announce(root)
            return _append(session.writer, records, losses)
        except Exception:
            for call, record in records:
                if isinstance(record, RequestRecord):
                    call.receipt = None
            raise
        finally:
            self._account(session)

    def _account(self, newest: _Open) -> None:
        """The body that the newest call would continue is kept, whatever its size."""
        splitter = newest.writer.fold.splitter
        if (cached := splitter.cached_bytes) > MAX_CACHED_BYTES:
            splitter.shrink_to(MAX_CACHED_BYTES)
            cached = splitter.cached_bytes
        self._cached_bytes += cached - newest.cached_bytes
        newest.cached_bytes = cached
        newest.close_at = time.monotonic() + min(IDLE_BYTE_SECONDS / (cached + 1), MAX_IDLE_SECONDS)
        self._tidy_at = min(self._tidy_at, newest.close_at)
        while len(self._open) > 1 and (len(self._open) > MAX_OPEN or self._cached_bytes > MAX_CACHED_BYTES):
            self._close(next(iter(self._open)))

    def _close(self, place: Place) -> None:
        self._cached_bytes -= self._open.pop(place).cached_bytes


def _append(writer: SessionWriter, records: list[tuple[Call, Record]], losses: int) -> int:
    sizes = []
    with writer.transaction():
        for call, record in records:
            before = writer.size
            if isinstance(record, RequestRecord):
                call.receipt = writer.add_request(record)
            elif call.receipt:
                writer.add_response(call.receipt, record)
            sizes.append(writer.size - before)
        if losses:
            writer.add_loss(time.time(), losses)
    for (call, _), size in zip(records, sizes, strict=True):
        call.stored_bytes += size
        call.session_bytes = writer.size
    return sum(sizes)
