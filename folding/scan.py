"""Finds where a JSON value ends in a body, and its canonical form.

No step decodes or parses more than one window, so a huge body neither holds the GIL nor gets copied.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import orjson

from folding.hashing import fingerprint
from folding.jsonvalue import DECODER, MAX_DEPTH, Json, canonical, dumps, key_order, loads

Bytes = bytes | bytearray
Buffer = bytes | bytearray | memoryview
# Canonical text. A range stands for that part of the body, where a long string is spelled canonically already.
Canonical = list[bytes | range]

WINDOWS = (16 << 10, 256 << 10)
MAX_VALUES = 1_000_000
MAX_KEPT_BYTES = 6 << 20  # of one body's canonical text: over a million tokens. The rest is made again when needed.

_SPACE = re.compile(rb"[ \t\r\n]*")
_STRING_UNITS = re.compile(
    rb'(?:[^"\\]++|\\[^u]|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u[dD][89abAB]..(?=.{6}|.{0,5}")|\\u(?![dD][89abAB])....)*+',
    re.DOTALL,
)


@dataclass(slots=True, eq=False)
class Piece:
    """One message or top-level value, as the client spelled it."""

    h: str
    size: int
    items: int
    canonical: Sequence[bytes | range]  # ranges count from the piece's start; empty if it was not kept
    ref: str | None = None  # its name in the store, once it is there

    def canonical_in(self, body: Bytes, end: int) -> Iterator[Buffer]:
        start = end - self.size
        for part in self.canonical or Scanner(body).unhashed(start).canonical:
            yield memoryview(body)[start + part.start : start + part.stop] if isinstance(part, range) else part


class _Fraction(float):
    """orjson refuses a subclass, and so never spells a float in its own way."""


_DECODER = json.JSONDecoder(parse_float=_Fraction, parse_constant=DECODER.parse_constant)


def _canonical(value: Json, depth: int) -> bytes:
    """Sorted orjson output is canonical if it has no float, huge integer or character that UTF-16 sorts apart."""
    if not depth:  # orjson's own nesting limit is below ours only from the top
        try:
            text = orjson.dumps(value, option=orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER)
            if 0xEE not in text and 0xEF not in text:
                return text
        except orjson.JSONEncodeError:
            pass
    return canonical(value, depth)


class Scanner:
    """Reads one body. Every method raises ValueError where the body is not JSON."""

    def __init__(self, body: Bytes) -> None:
        self.body = body
        self._window = ""
        self._window_start = 0
        self._values = self._kept_bytes = 0

    def skip_space(self, position: int) -> int:
        match = _SPACE.match(self.body, position)
        return match.end() if match else position

    def expect(self, position: int, marks: bytes) -> tuple[int, int]:
        """The next mark, which must be one of `marks`, and the position after it."""
        position = self.skip_space(position)
        if position >= len(self.body) or self.body[position] not in marks:
            raise ValueError("not JSON")
        return self.body[position], position + 1

    def key(self, position: int) -> tuple[str, int]:
        """An object's key, and where its value starts."""
        parsed = self._parse(self.skip_space(position))
        if parsed is None or not isinstance(parsed[0], str):
            raise ValueError("not JSON")
        return parsed[0], self.skip_space(self.expect(parsed[1], b":")[1])

    def unhashed(self, start: int) -> Piece:
        parts, end, items = self._value(start, 0)
        relative: Canonical = [range(p.start - start, p.stop - start) if isinstance(p, range) else p for p in parts]
        return Piece("", end - start, items, relative)

    def piece(self, start: int) -> Piece:
        piece = self.unhashed(start)
        piece.h = fingerprint(piece.canonical_in(self.body, start + piece.size)).hex()
        self._kept_bytes += sum(len(part) for part in piece.canonical if isinstance(part, bytes))
        if self._kept_bytes > MAX_KEPT_BYTES:
            piece.canonical = ()
        return piece

    def _parse(self, start: int) -> tuple[Json, int] | None:
        """The value at `start` and its end, if it fits in a window."""
        self._values += 1
        if self._values > MAX_VALUES:
            raise ValueError(f"more than {MAX_VALUES} pieces")
        for size in (0, *WINDOWS):
            if size:
                # Latin-1 makes character offsets equal to byte offsets.
                self._window = str(memoryview(self.body)[start : start + size], "latin-1")
                self._window_start = start
            elif not 0 <= start - self._window_start < len(self._window):
                continue
            window_end = self._window_start + len(self._window)
            try:
                value, end = _DECODER.raw_decode(self._window, start - self._window_start)
            except RecursionError:
                raise ValueError(f"JSON is nested more than {MAX_DEPTH} deep") from None
            except ValueError:
                if window_end == len(self.body):
                    raise ValueError("not JSON") from None
                continue
            end += self._window_start
            if end + 2 < window_end or window_end == len(self.body):  # else a number may go on
                spelling = self.body[start:end]
                return (value if spelling.isascii() else _DECODER.decode(spelling.decode())), end
        return None

    def _value(self, start: int, depth: int) -> tuple[Canonical, int, int]:
        """Canonical text, end and number of list items."""
        if parsed := self._parse(start):
            value, end = parsed
            text = bytes(memoryview(_canonical(value, depth)))  # orjson's own bytes hold 4 KB, or 8 times their length
            return [text], end, len(value) if isinstance(value, list) else 0
        if depth >= MAX_DEPTH:
            raise ValueError(f"JSON is nested more than {MAX_DEPTH} deep")
        mark, position = self.expect(start, b'"[{')
        if mark == ord('"'):
            return *self._long_string(position), 0
        return self._long_container(position, depth, is_list=mark == ord("["))

    def _long_container(self, position: int, depth: int, *, is_list: bool) -> tuple[Canonical, int, int]:
        opening, closing = (b"[", b"]") if is_list else (b"{", b"}")
        members: dict[bytes | int, Canonical] = {}
        mark = ord(",")
        while mark == ord(","):
            if is_list:
                members[len(members)], position, _ = self._value(self.skip_space(position), depth + 1)
            else:
                key, position = self.key(position)
                parts, position, _ = self._value(position, depth + 1)
                members[key_order(key)] = [dumps(key) + b":", *parts]
            mark, position = self.expect(position, b"," + closing)
        text: Canonical = []
        for name in sorted(members):
            text += [b"," if text else opening, *members[name]]
        return [*text, closing], position, len(members) if is_list else 0

    def _long_string(self, position: int) -> tuple[Canonical, int]:
        body = self.body
        text: Canonical = [b'"']
        while not body.startswith(b'"', position):
            limit = min(position + WINDOWS[-1] // 4, len(body))
            for _ in range(3):  # not inside a UTF-8 character
                if limit < len(body) and body[limit] & 0xC0 == 0x80:
                    limit -= 1
            units = _STRING_UNITS.match(body, position, limit)  # nor inside an escape or a surrogate pair
            if not units or units.end() == position:
                raise ValueError("not JSON")
            spelling = b'"%b"' % units[0]
            respelled = dumps(loads(spelling))
            text.append(range(position, units.end()) if respelled == spelling else respelled[1:-1])
            position = units.end()
        return [*text, b'"'], position + 1
