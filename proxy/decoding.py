"""Undoes `Content-Encoding` on the recording's copy of a body, within a limit."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from folding.bodies import zstd

_STEP = 1 << 20

Decoder = Callable[[bytes], Iterator[bytes]]


@dataclass(slots=True)
class Decoded:
    body: bytearray = field(default_factory=bytearray)
    ends: list[int] = field(default_factory=list)  # of each chunk, in the decoded body
    truncated: bool = False


def _members(start: Callable[[bytes], Any]) -> Decoder:
    """gzip and zstd allow one member after another."""
    member: Any = None

    def decode(data: bytes) -> Iterator[bytes]:
        nonlocal member
        while True:
            if member is None or member.eof:
                if not data:
                    return
                member = start(data)
            output = member.decompress(data, _STEP)
            yield output
            data = member.unused_data if member.eof else getattr(member, "unconsumed_tail", b"")
            if not data and len(output) < _STEP:
                return

    return decode


def _brotli() -> Decoder:
    import brotli

    stream = brotli.Decompressor()

    def decode(data: bytes) -> Iterator[bytes]:
        try:
            yield stream.process(data, output_buffer_limit=_STEP)
            while not stream.is_finished() and (more := stream.process(b"", output_buffer_limit=_STEP)):
                yield more
        except brotli.error:
            raise ValueError("not valid br") from None

    return decode


def _inflater(data: bytes) -> Any:
    """Servers send `deflate` both with zlib's header and bare."""
    return zlib.decompressobj(zlib.MAX_WBITS if data[0] & 0xF == 8 else -zlib.MAX_WBITS)


_DECODERS: dict[str, Callable[[], Decoder]] = {
    "gzip": lambda: _members(lambda _: zlib.decompressobj(16 + zlib.MAX_WBITS)),
    "deflate": lambda: _members(_inflater),
    "zstd": lambda: _members(lambda _: zstd.ZstdDecompressor()),
    "br": _brotli,
}


def decode(body: bytearray, ends: list[int], encoding: str, limit: int) -> Decoded:
    """`ends` cut `body` into chunks. Raises ValueError for an unknown encoding or damaged data."""
    decoded = Decoded(body, ends)
    for name in reversed(encoding.lower().replace("x-gzip", "gzip").replace(",", " ").split()):
        if name != "identity" and decoded.body:
            if name not in _DECODERS:
                raise ValueError("an unknown content encoding")
            try:
                decoded = _decode_once(decoded, _DECODERS[name](), limit)
            except (zlib.error, zstd.ZstdError):
                raise ValueError(f"not valid {name}") from None
    return decoded


def _decode_once(source: Decoded, decoder: Decoder, limit: int) -> Decoded:
    decoded, start = Decoded(truncated=source.truncated), 0
    for end in source.ends:
        for piece_start in range(start, end, _STEP):
            for output in decoder(bytes(source.body[piece_start : min(piece_start + _STEP, end)])):
                decoded.body += output
                if len(decoded.body) > limit:
                    del decoded.body[limit:]
                    return Decoded(decoded.body, [*decoded.ends, limit], truncated=True)
        decoded.ends.append(len(decoded.body))
        start = end
    return decoded
