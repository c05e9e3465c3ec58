"""A request as named pieces, from the wire or from a cassette, so that each is read once however often it repeats."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache

from folding.apis import history_key
from folding.frame import Frame, Ref
from folding.jsonvalue import Json, dumps
from folding.reader import Session, StoredCall
from folding.scan import Piece
from folding.split import Split, Splitter

# A cassette's messages by the name of their bytes, so that one that is sent again is not read again.
Aliases = dict[Ref, Ref]

_BOUNDARY = re.compile(rb"--[^\r\n]{8,70}(?=\r\n)")


def _number(text: str) -> int | float:
    exact = Decimal(text)
    return int(exact) if exact.adjusted() < 100 and exact == exact.to_integral_value() else float(text)


# Unlike the store's canonical form, this tells 64-bit seeds apart.
_EXACT = json.JSONDecoder(parse_float=_number)


def parse(text: bytes) -> Json:
    """Equal values come out alike, `1.0` and `1` included. Raises ValueError."""
    try:
        return _EXACT.decode(text.decode("utf-8-sig"))
    except (RecursionError, ArithmeticError):
        raise ValueError("JSON is nested too deeply, or a number is too large") from None


@dataclass(slots=True)
class Pieces:
    """A field's text is an object with that one member, since its name can be what marks it as a secret."""

    target: str  # method, path and the query's stored values
    text: Callable[[Ref], bytes]
    fields: dict[str, Ref | None] = field(default_factory=dict)  # None stands for the conversation list
    messages: list[Ref] = field(default_factory=list)
    whole: Ref | None = None  # a body that is no JSON object
    split: Split | None = None

    @property
    def list_key(self) -> str | None:
        return next((key for key, ref in self.fields.items() if ref is None), None)


def target_of(method: str, path: str, query: Iterable[tuple[str, str | None]]) -> str:
    """Without a leading /v1, which says only how the upstream's base URL was written."""
    path = path.removeprefix("/v1") if path.startswith("/v1/") else path
    stored = "&".join(sorted(f"{name}={value}" for name, value in query if value is not None))
    return f"{method} {path}?{stored}" if stored else f"{method} {path}"


def member(key: str, spelling: bytes) -> bytes:
    return b"{%b:%b}" % (dumps(key), spelling)


def _name(text: bytes | memoryview) -> Ref:
    """Never equal to a ref of the store, whose hashes do not tell large integers apart."""
    return hashlib.sha256(text).hexdigest()


def _unsplit(target: str, path: str, body: bytes) -> Pieces:
    texts: dict[Ref, bytes] = {}

    def keep(text: bytes) -> Ref:
        texts[ref := _name(text)] = text
        return ref

    pieces = Pieces(target, texts.__getitem__)
    try:
        value = parse(body)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        boundary = _BOUNDARY.match(body)  # of a multipart form, and random
        pieces.whole = keep(body.replace(boundary[0], b"--") if boundary else body)
        return pieces
    for key, item in value.items():
        if key == history_key(path) and isinstance(item, list):
            pieces.fields[key], pieces.messages = None, [keep(json.dumps(message).encode()) for message in item]
        else:
            pieces.fields[key] = keep(member(key, json.dumps(item).encode()))
    return pieces


def from_wire(splitter: Splitter, target: str, path: str, body: bytes, aliases: Aliases) -> Pieces:
    try:
        split = splitter.split(body, history_key(path))
    except ValueError:
        return _unsplit(target, path, body)

    def named(piece: Piece, end: int) -> Ref:
        if not piece.ref:
            name = _name(memoryview(body)[end - piece.size : end])
            piece.ref = aliases.get(name, name)
        return piece.ref

    messages = [piece.ref or named(piece, end) for piece, end in zip(split.messages, split.ends, strict=True)]
    keys = {key + named(piece, end): key for key, (piece, end) in split.fields.items()}
    positions = cache(lambda: dict(zip(messages, range(len(messages)), strict=True)))

    def text(ref: Ref) -> bytes:
        if ref in keys:
            piece, end = split.fields[keys[ref]]
            return member(keys[ref], body[end - piece.size : end])
        index = positions()[ref]
        return body[split.ends[index] - split.messages[index].size : split.ends[index]]

    fields: dict[str, Ref | None] = {key: ref for ref, key in keys.items()}
    if split.list_start is not None:
        fields[history_key(path)] = None
    return Pieces(target, text, fields, messages, split=split)


def from_cassette(session: Session, call: StoredCall, messages: list[Ref], aliases: Aliases) -> Pieces:
    wire = call.wire
    target = target_of(wire["method"], wire["path"], wire.get("query", []))
    if "body" in wire:
        return _unsplit(target, wire["path"], session.request_bytes(call))
    frame = Frame.from_json(wire["frame"])
    parts = [*frame.before, *frame.after]
    holes = (part for part in parts if isinstance(part, str))
    inline: dict[Ref, bytes] = {}
    stored: dict[Ref, tuple[str, Ref]] = {}

    def text(ref: Ref) -> bytes:
        if ref in stored:
            return member(stored[ref][0], session.objects.spelling(stored[ref][1]))
        if ref in inline:
            return inline[ref]
        aliases[_name(spelling := session.objects.spelling(ref))] = ref
        return spelling

    pieces = Pieces(target, text, messages=messages.copy())
    for key, value in parse(b"".join(part if isinstance(part, bytes) else b"null" for part in parts)).items():
        if key == wire["historyKey"] and frame.after:
            pieces.fields[key] = None
        elif value is None and call.request["top"].get(key, "tools") is not None:
            hole = next(holes)
            pieces.fields[key], stored[key + hole] = key + hole, (key, hole)
        else:
            spelling = member(key, json.dumps(value).encode())
            pieces.fields[key], inline[_name(spelling)] = _name(spelling), spelling
    return pieces
