"""The output folder as the page sees it: its sessions, and the few that are open."""

import re
import secrets
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Protocol

from folding import layout
from folding.errors import LlmfoldError
from folding.jsonvalue import Json, JsonObject
from folding.locate import session_folders
from folding.presence import is_writer_live
from folding.reader import Session
from replay.analysis import Analysis, Prices, to_json
from replay.inspector.overview import overview
from replay.listing import listed
from replay.removal import remove_session
from replay.search import Hit, Query, search

_OPEN_SESSIONS = 4
_HITS = 200
_INDEX = re.compile(r"(?:messages|input)\[(\d+)\]")


class Settings(Protocol):
    def output_dir(self) -> Path: ...
    def prices(self) -> Json: ...
    def describe(self) -> JsonObject: ...
    def save_output_dir(self, text: str) -> None: ...


class NoSuchSessionError(LlmfoldError):
    pass


class OpenSession:
    """An analysis that follows its folder, and can tell a page what changed since the version that it has."""

    def __init__(self, folder: Path, prices: Prices) -> None:
        self.analysis = Analysis(Session(folder), prices)
        self._epoch, self._version = secrets.token_hex(4), 0
        self._changed_in: dict[int, int] = {}
        self._in_flight: set[int] = set()
        self._problems = 0

    def index(self, since: str) -> JsonObject | None:
        analysis, session = self.analysis, self.analysis.session
        # Writers are asked first: one that answers and ends in between must not look as if it died.
        live = self._live_writers()
        changed = {call.seq for call in analysis.refresh()}
        if changed:
            live |= self._live_writers()
        in_flight = {c.seq for c in session.calls if c.response is None and str(c.wire.get("writer")) in live}
        changed |= in_flight ^ self._in_flight
        problems = len(session.problems) + session.lost_calls
        if changed or problems != self._problems:
            self._version, self._in_flight, self._problems = self._version + 1, in_flight, problems
            self._changed_in.update(dict.fromkeys(changed, self._version))
        version = f"{self._epoch}.{self._version}"
        if since == version:
            return None
        epoch, _, number = since.partition(".")
        known = int(number) if epoch == self._epoch else -1
        rows = (call for call in analysis.calls if self._changed_in.get(call.seq, 0) > known)
        state = {"version": version, "whole": known < 0, "inFlight": sorted(in_flight)}
        return overview(analysis, analysis.calls, rows) | state | {"size": _size(session.folder)}

    def _live_writers(self) -> set[str]:
        session = self.analysis.session
        writers = {str(call.wire.get("writer")) for call in session.calls if call.response is None}
        return {writer for writer in writers if is_writer_live(session.folder.parent, writer)}


class _Slot:
    def __init__(self, identity: object) -> None:
        self.identity, self.lock = identity, threading.Lock()
        self.session: OpenSession | None = None


class Library:
    """Its methods block, and may be called from several threads."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._lock, self._listing = threading.Lock(), threading.Lock()
        self._slots: OrderedDict[Path, _Slot] = OrderedDict()
        self._lines: dict[Path, tuple[object, JsonObject]] = {}
        self._prices: tuple[Json, Prices] = None, Prices()

    def prices(self) -> Prices:
        if (configured := self.settings.prices()) != self._prices[0]:
            self._prices = configured, Prices(configured)
        return self._prices[1]

    def folder(self, name: str) -> Path:
        """Only a session that lies directly in the output folder: no path, no prefix and no link."""
        output_dir = self.settings.output_dir()
        folder = output_dir / name
        with suppress(OSError, ValueError):
            if folder.name == name and _lies_in(output_dir.resolve(), folder) and layout.is_session(folder):
                return folder
        raise NoSuchSessionError(f"There is no such session in {output_dir}.")

    @contextmanager
    def opened(self, name: str) -> Iterator[OpenSession]:
        folder, prices = self.folder(name), self.prices()
        with (folder / layout.REQUESTS).open("rb") as file:
            identity = file.readline(256), prices  # differs if the session was deleted and recorded again
        with self._lock:
            slot = self._slots.pop(folder, None)
            slot = self._slots[folder] = slot if slot and slot.identity == identity else _Slot(identity)
            while len(self._slots) > _OPEN_SESSIONS:
                self._slots.popitem(last=False)
        with slot.lock:
            slot.session = slot.session or OpenSession(folder, prices)
            yield slot.session

    def sessions(self) -> JsonObject:
        prices, lines = self.prices(), {}
        with self._listing:
            for folder in self._folders():
                state = prices, _written(folder / layout.REQUESTS), _written(folder / layout.RESPONSES)
                known = self._lines.get(folder)
                lines[folder] = known if known and known[0] == state else (state, _line(folder, prices))
            self._lines = lines
        return {"folder": str(self.settings.output_dir()), "sessions": [line for _, line in lines.values()]}

    def search(self, text: str, name: str | None) -> JsonObject:
        query = Query(text)
        problems: list[str] = []

        def hits() -> Iterator[JsonObject]:
            for folder in [self.folder(name)] if name else self._folders():
                try:
                    yield from (_hit(folder, hit) for hit in search(folder, query, problems))
                except (LlmfoldError, OSError) as error:
                    problems.append(str(error))

        found = list(islice(hits(), _HITS + 1))
        lines = [] if name else self.sessions()["sessions"]
        named = [line for line in lines if text.strip().casefold() in line["id"].casefold()]
        return {"sessions": named[:10], "hits": found[:_HITS], "more": len(found) > _HITS, "problems": problems[:3]}

    def remove(self, name: str) -> None:
        folder = self.folder(name)
        remove_session(folder)
        with self._lock:
            self._slots.pop(folder, None)

    def _folders(self) -> list[Path]:
        return [folder for folder in session_folders(self.settings.output_dir()) if not folder.is_symlink()]


def _lies_in(output_dir: Path, folder: Path) -> bool:
    return not folder.is_symlink() and folder.resolve().parent == output_dir


def _written(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns
    return None


def _size(folder: Path) -> int:
    return sum(state[0] for state in map(_written, folder.iterdir()) if state)


def _line(folder: Path, prices: Prices) -> JsonObject:
    line = listed(folder, prices)
    named = {key: getattr(line, key) for key in ("id", "title", "client", "model", "calls", "cost", "problem")}
    figures = {"tokens": line.tokens.total, "size": line.bytes, "at": line.updated}
    return named | figures | {"folder": folder.name, "parent": line.parent_session}


def _hit(folder: Path, hit: Hit) -> JsonObject:
    index = _INDEX.match(hit.path)
    outside = {"system": "system", "tool definition": "tools"}.get(hit.where, 0)
    at = int(index[1]) if index else "reply" if hit.path == "reply" else outside
    return {**to_json(hit), "folder": folder.name, "at": at, "role": hit.where}
