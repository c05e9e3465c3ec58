"""Turns a session's requests into rows and objects, each piece stored once. No I/O."""

import codecs
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from folding.bodies import MIN_PREFIX
from folding.frame import HASH_LENGTH, Frame, Ref, RequestHasher, shared_start
from folding.hashing import fingerprint
from folding.jsonvalue import JsonObject, dumps, loads
from folding.rows import OBJECT_HEAD
from folding.scan import WINDOWS, Buffer, Bytes, Piece
from folding.split import Split, Splitter

INLINE_BYTES = 1024
MAX_PREFIX = 1 << 20
_LINE_BYTES = len(OBJECT_HEAD % bytes(HASH_LENGTH) + b"}\n")  # around a value
_EMPTY_SHA1 = hashlib.sha1(b'{"messages":[]}').hexdigest()


@dataclass(slots=True)
class Folded:
    """One request's share of its row, and what a reply may repeat of it."""

    row: JsonObject
    wire: JsonObject
    echo_refs: list[Ref]
    echo: bytes


class NewObjects:
    """Lines for `objects.jsonl`, as parts to write in turn."""

    def __init__(self) -> None:
        self.size = 0
        self._values: list[tuple[str, list[Buffer]] | tuple[str, Bytes, int, int]] = []

    def add(self, h: str, parts: list[Buffer]) -> None:
        self._values.append((h, parts))
        self.size += _LINE_BYTES + sum(map(len, parts))

    def add_slice(self, h: str, body: Bytes, start: int, end: int) -> None:
        """Keeps only the place, since a view of each of many messages would take four times the memory."""
        self._values.append((h, body, start, end))
        self.size += _LINE_BYTES + end - start

    def __iter__(self) -> Iterator[Buffer]:
        for value in self._values:
            yield OBJECT_HEAD % value[0].encode()
            match value:
                case _, parts:
                    yield from parts
                case _, body, start, end:
                    yield memoryview(body)[start:end]
            yield b"}\n"


class Fold:
    """What a writer knows of one session."""

    def __init__(self) -> None:
        self.splitter = Splitter()
        self.spellings: dict[str, bytes] = {}  # object hash -> fingerprint of its `v`
        self.history: list[Ref] = []  # of the last request row
        self.pending = NewObjects()
        self._sha1 = RequestHasher("sha1")
        self._sha256 = RequestHasher("sha256")

    def added_since(self, known: int) -> set[str]:
        """The hashes of the objects that came after the first `known`."""
        return set(islice(reversed(self.spellings), len(self.spellings) - known))

    def whole(self, body: Bytes, reason: str) -> Folded:
        """The row of a body that is stored in `bodies.zst`."""
        self.history = []
        row: JsonObject = {"model": None, "messageCount": 0, "toolCount": 0, "prefixLen": 0, "suffix": []}
        wire = {"sha256": hashlib.sha256(body).hexdigest(), "unsplit": reason}
        return Folded({**row, "tools": None, "top": {}, "sha1": _EMPTY_SHA1}, wire, [], b"")

    def fold(self, split: Split, *, echoed: bool) -> Folded:
        body, view = split.body, memoryview(split.body)
        refs = [
            piece.ref or self._store(piece, body, end) for piece, end in zip(split.messages, split.ends, strict=True)
        ]
        row: JsonObject = {"model": None, "messageCount": len(refs), "toolCount": 0, "tools": None}
        top: JsonObject = {}
        hashed: dict[str, bytes | Ref] = {}
        holes: dict[Ref, tuple[Piece, int]] = {}
        cuts: list[tuple[int, int, Ref | None]] = []
        for key, (piece, end) in split.fields.items():
            text = b"".join(piece.canonical_in(body, end)) if piece.size <= INLINE_BYTES else None
            is_tools = key == "tools" and body.startswith(b"[", end - piece.size)
            if text is not None and not is_tools and b'"$dshRef"' not in text:
                top[key], hashed[key] = loads(text), text
                continue
            ref = hashed[key] = piece.ref or self._store(piece, body, end)
            holes[ref] = (piece, end)
            cuts.append((end - piece.size, end, ref))
            if is_tools:
                row.update(tools=piece.h, toolCount=piece.items)
            else:
                top[key] = {"$dshRef": piece.h}

        def spelled(ref: Ref) -> Iterator[Buffer]:
            piece, end = holes[ref]
            yield view[end - piece.size : end]

        def spelled_messages(first: int, last: int) -> Iterator[Buffer]:
            yield view[split.ends[first] - split.messages[first].size : split.ends[last - 1]]

        frame = _cut_frame(split, cuts)
        sha256 = self._sha256.digest(frame, refs, spelled, spelled_messages)
        wire: JsonObject = {"sha256": sha256, "frame": frame.to_json()}
        sha1 = self._sha1.digest(
            Frame.canonical(hashed),
            refs,
            lambda ref: holes[ref][0].canonical_in(body, holes[ref][1]),
            lambda first, last: _canonical_messages(split, first, last),
        )
        shared = shared_start(self.history, refs)
        suffix, self.history = refs[shared:], refs
        if len("".join(suffix)) > HASH_LENGTH * len(suffix):
            wire["spellings"] = {str(i): ref[HASH_LENGTH:] for i, ref in enumerate(suffix) if len(ref) > HASH_LENGTH}
            suffix = [ref[:HASH_LENGTH] for ref in suffix]
        if isinstance(top.get("model"), str):
            row["model"] = top["model"]
        row.update(prefixLen=shared, suffix=suffix, top=top, sha1=sha1)
        echo_refs = [ref for ref, (piece, _) in holes.items() if echoed and MIN_PREFIX <= piece.size <= MAX_PREFIX]
        return Folded(row, wire, echo_refs, b"".join(text for ref in echo_refs for text in spelled(ref)))

    def _store(self, piece: Piece, body: Bytes, end: int) -> Ref:
        start = end - piece.size
        spelling = memoryview(body)[start:end]
        mark = fingerprint([spelling])
        if piece.h not in self.spellings:
            if body.find(b"\n", start, end) < 0 and body.find(b"\r", start, end) < 0:
                self.spellings[piece.h] = mark
                self.pending.add_slice(piece.h, body, start, end)
            else:
                self._add(piece.h, bytes.fromhex(piece.h), piece.canonical_in(body, end))
        piece.ref = piece.h if self.spellings[piece.h] == mark else piece.h + self._store_text(spelling)
        return piece.ref

    def _store_text(self, spelling: memoryview) -> str:
        step = WINDOWS[-1]
        slices = (bytes(spelling[i : i + step]) for i in range(0, len(spelling), step))
        parts = [b'"', *(dumps(text)[1:-1] for text in codecs.iterdecode(slices, "utf-8")), b'"']
        mark = fingerprint(parts)
        if mark.hex() not in self.spellings:
            self._add(mark.hex(), mark, parts)
        return mark.hex()

    def _add(self, h: str, mark: bytes, spelling: Iterable[Buffer]) -> None:
        self.spellings[h] = mark
        self.pending.add(h, list(spelling))


def _cut_frame(split: Split, cuts: list[tuple[int, int, Ref | None]]) -> Frame:
    if split.list_start is not None and split.list_end is not None:
        cuts = sorted([*cuts, (split.list_start, split.list_end, None)])
    frame = Frame([], split.separator, [])
    side, position = frame.before, 0
    for start, end, ref in cuts:
        side.append(bytes(split.body[position:start]))
        position = end
        if ref is None:
            side = frame.after
        else:
            side.append(ref)
    side.append(bytes(split.body[position:]))
    return frame


def _canonical_messages(split: Split, first: int, last: int) -> Iterator[Buffer]:
    pieces = split.messages[first:last]
    short = [text for piece in pieces if len(piece.canonical) == 1 and isinstance(text := piece.canonical[0], bytes)]
    if len(short) == len(pieces):
        yield b",".join(short)
        return
    for index, piece in enumerate(pieces, first):
        if index > first:
            yield b","
        yield from piece.canonical_in(split.body, split.ends[index])
