"""Appends calls to one session's folder. Several processes may do so at once."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from filelock import FileLock

from folding import layout
from folding.apis import api_named, history_key
from folding.bodies import Chunks, Packer
from folding.fold import Fold, NewObjects
from folding.frame import Ref
from folding.hashing import fingerprint
from folding.jsonvalue import JsonObject, dumps
from folding.rows import Log, content_crc, parse_request, split_object
from folding.scan import Buffer, Bytes

LOCK_SECONDS = 2
_BIRTH_BYTES = 64


@dataclass(slots=True)
class RequestRecord:
    at: float
    provider: str
    wire: JsonObject  # method, path, api and whatever else the row should say
    body: Bytes
    unsplit: str | None = None  # why the body must not be parsed


@dataclass(slots=True)
class ResponseRecord:
    at: float
    ms: int
    content: JsonObject  # reason, usage, blocks, interrupted, …
    wire: JsonObject
    body: Bytes
    chunks: Chunks = field(default_factory=list)


@dataclass(slots=True)
class Receipt:
    """What the reply's row needs to know of a stored request."""

    seq: int
    sha1: str
    model: str | None
    top: JsonObject
    messages: int
    new_messages: int  # that the session had never seen
    birth: bytes
    echo_refs: list[Ref]
    echo: bytes


class SessionWriter:
    """Keeps no file open between transactions, and checks at the start of each what others have done."""

    def __init__(self, folder: Path, info: JsonObject, packer: Packer) -> None:
        self.folder = folder
        self._info = info
        self._packer = packer
        self._lock = FileLock(folder / layout.LOCK, timeout=LOCK_SECONDS, mode=0o600, thread_local=False)
        self._forget()

    def _forget(self) -> None:
        self.fold = Fold()
        self._logs = {name: Log(self.folder / name) for name in (layout.OBJECTS, layout.REQUESTS, layout.RESPONSES)}
        self.size = 0  # of the folder, with what this transaction adds
        self._bodies_size: int | None = None  # None until the session is open
        self._pending: dict[str, list[Buffer]] = {}
        self._birth = b""  # how requests.jsonl starts, which tells a session from its successor of the same name
        self._seq = 0

    @contextmanager
    def transaction(self) -> Iterator[Self]:
        """All that is added inside lands together. After an exception none of it has, and it can be added again."""
        if not self.folder.is_dir():
            self.folder.mkdir(mode=0o700, exist_ok=True)
        with self._lock:
            try:
                self._catch_up()
                yield self
                self._commit()
            except BaseException:
                self._forget()
                raise

    def add_request(self, request: RequestRecord) -> Receipt:
        wire = {"version": layout.FORMAT_VERSION, **request.wire, "length": len(request.body)}
        key, reason, split = history_key(wire["path"]), request.unsplit, None
        if reason is None:
            try:
                split = self.fold.splitter.split(request.body, key)
            except ValueError as error:
                reason = "not UTF-8" if isinstance(error, UnicodeError) else str(error)
        known, pending = len(self.fold.spellings), self.fold.pending.size
        if split:
            folded = self.fold.fold(split, echoed=api_named(wire["api"]).echoes_request)
            wire["historyKey"] = key
        else:
            folded = self.fold.whole(request.body, reason or "")
            wire["body"] = self._add_body(request.body, [], b"")
        self._seq += 1
        head = {"at": layout.timestamp(request.at), "seq": self._seq, "sessionId": self._info["sessionId"]}
        line = self._add_row(
            layout.REQUESTS, {**head, "provider": request.provider, **folded.row, "wire": wire | folded.wire}
        )
        self._birth = self._birth or line[:_BIRTH_BYTES]
        self.size += self.fold.pending.size - pending
        row = folded.row
        new = len(self.fold.added_since(known).intersection(row["suffix"]))
        return Receipt(
            seq=self._seq,
            sha1=row["sha1"],
            model=row["model"],
            top=row["top"],
            messages=row["messageCount"],
            new_messages=new,
            birth=self._birth,
            echo_refs=folded.echo_refs,
            echo=folded.echo,
        )

    def add_response(self, receipt: Receipt, response: ResponseRecord) -> None:
        if receipt.birth != self._birth:
            return  # the session was deleted, and this call with it
        wire = {**response.wire, "length": len(response.body), "sha256": hashlib.sha256(response.body).hexdigest()}
        wire["body"] = self._add_body(response.body, response.chunks, receipt.echo)
        if receipt.echo_refs:
            wire["body"]["prefix"] = receipt.echo_refs
        head = {"seq": receipt.seq, "request": receipt.sha1, "at": layout.timestamp(response.at), "ms": response.ms}
        row = {**head, **response.content, "wire": wire}
        wire["contentCrc32"] = content_crc(row)
        self._add_row(layout.RESPONSES, row)

    def add_loss(self, at: float, calls: int) -> None:
        self._add_row(layout.LOSSES, {"at": layout.timestamp(at), "calls": calls})

    def _add_row(self, name: str, row: JsonObject) -> bytes:
        line = dumps(row) + b"\n"
        self._pending.setdefault(name, []).append(line)
        self.size += len(line)
        return line

    def _add_body(self, body: Bytes, chunks: Chunks, prefix: bytes) -> JsonObject:
        offset = self._bodies_size or 0
        frame, place = self._packer.pack(body, chunks, prefix, offset)
        self._pending.setdefault(layout.BODIES, []).append(frame)
        self._bodies_size, self.size = offset + len(frame), self.size + len(frame)
        return place

    def _catch_up(self) -> None:
        """Read on from the remembered offsets. Opening a session is the same, from 0."""
        sizes = {name: self._size_of(name) for name in (*self._logs, layout.BODIES)}
        birth = b""
        if sizes[layout.REQUESTS] > 0:
            with open(self._logs[layout.REQUESTS].path, "rb", buffering=0) as file:
                birth = file.read(_BIRTH_BYTES)
        if birth != self._birth or any(sizes[name] < log.offset for name, log in self._logs.items()):
            self._forget()
        if self._bodies_size is None and layout.read_info(self.folder) == {}:
            info = {"formatVersion": layout.FORMAT_VERSION, **self._info}
            layout.replace_file(self.folder / layout.INFO, dumps(info, indent=True) + b"\n")
        for name, log in self._logs.items():
            if sizes[name] > log.offset:
                for _, line in log.read_on():
                    self._learn(name, line)
            if sizes[name] != log.offset or log.lacks_line_end:
                self._mend(log)
        if not self._logs[layout.REQUESTS].offset:
            birth = b""
        self._birth, self._bodies_size = birth, max(sizes[layout.BODIES], 0)
        self.size = self._bodies_size + sum(log.offset for log in self._logs.values())

    def _size_of(self, name: str) -> int:
        try:
            return (self.folder / name).stat().st_size
        except FileNotFoundError:
            return -1

    def _learn(self, name: str, line: bytes) -> None:
        if name == layout.OBJECTS and (found := split_object(line)):
            self.fold.spellings[found[0]] = fingerprint([found[1]]) if found[1] else b""
        elif name == layout.REQUESTS:
            history = self.fold.history
            self.fold.history, self._seq = [], self._seq + 1
            if parsed := parse_request(line):
                row, suffix = parsed
                self._seq = max(self._seq, row["seq"])
                if row["prefixLen"] <= len(history):
                    self.fold.history = history[: row["prefixLen"]] + suffix

    def _mend(self, log: Log) -> None:
        """Create a missing file, cut off a torn tail, and end the last line."""
        with open(log.path, "ab", buffering=0, opener=layout.private) as file:
            file.truncate(log.offset)
            if log.lacks_line_end:
                log.offset += file.write(b"\n")
                log.lacks_line_end = False

    def _commit(self) -> None:
        """Objects and bodies go before the rows that name them."""
        pending: dict[str, Iterable[Buffer]] = {**self._pending}
        if self.fold.pending.size:
            pending[layout.OBJECTS] = self.fold.pending
        self.fold.pending, self._pending = NewObjects(), {}
        starts: list[tuple[Path, int]] = []
        try:
            for name in (layout.OBJECTS, layout.BODIES, layout.REQUESTS, layout.RESPONSES, layout.LOSSES):
                if name in pending:
                    with open(self.folder / name, "ab", buffering=1 << 16, opener=layout.private) as file:
                        starts.append((self.folder / name, file.tell()))
                        file.writelines(pending[name])
                        if name in self._logs:
                            self._logs[name].offset = file.tell()
        except OSError:
            with suppress(OSError):
                for path, size in reversed(starts):
                    with path.open("r+b") as undone:
                        undone.truncate(size)
            raise
