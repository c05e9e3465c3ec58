"""The sessions that the recorder has open, bounded in number and in cached bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from folding import layout
from folding.bodies import Packer
from folding.presence import Presence
from folding.writer import SessionWriter
from proxy.call import Call

MAX_OPEN = 256
MAX_CACHED_BYTES = 128 << 20

Place = tuple[Path, str | None]  # an output folder and a session id, or a session's own folder


def place_of(call: Call) -> Place:
    return (call.folder, None) if call.folder else (call.config.output_dir, call.session)


class Writers:
    def __init__(self) -> None:
        self.presence = Presence()
        self._packer = Packer()
        self._open: dict[Place, SessionWriter] = {}  # least recently used first
        self._cached: dict[Place, int] = {}

    @contextmanager
    def transaction(self, place: Place, info: dict[str, str]) -> Iterator[SessionWriter]:
        root, session = place
        writer = self._open.pop(place, None)
        if writer is None:
            writer = SessionWriter(root if session is None else root / layout.folder_name(session), info, self._packer)
        self._open[place] = writer
        try:
            if session is not None and not self.presence.is_announced(root):
                layout.make_output_dir(root)
                self.presence.announce(root)
            with writer.transaction():
                yield writer
        finally:
            self._cached[place] = writer.fold.splitter.cached_bytes
            self._trim(place)

    def _trim(self, newest: Place) -> None:
        """Losing a cache costs only time. The body that the newest call would continue is always kept."""
        while len(self._open) > 1 and (len(self._open) > MAX_OPEN or sum(self._cached.values()) > MAX_CACHED_BYTES):
            oldest = next(iter(self._open))
            del self._open[oldest], self._cached[oldest]
        splitter = self._open[newest].fold.splitter
        splitter.shrink_to(MAX_CACHED_BYTES)
        self._cached[newest] = splitter.cached_bytes
