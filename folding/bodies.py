"""`bodies.zst`: one zstd frame for each reply, and for each request that could not be split."""

import sys
import zlib

from folding.jsonvalue import JsonObject, dumps, loads
from folding.scan import Bytes

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["Chunks", "Packer", "unpack", "zstd"]

# For each chunk as it arrived: its size, and milliseconds since the chunk before (the first: since the request).
Chunks = list[tuple[int, int]]

MIN_PREFIX = 256


class Packer:
    """Keeps one compression context, which is slow to set up. For one thread."""

    def __init__(self) -> None:
        self._compressor = zstd.ZstdCompressor()

    def pack(self, body: Bytes, chunks: Chunks, prefix: bytes, offset: int) -> tuple[bytes, JsonObject]:
        """The frame, and the row's note of where it lies. The body is followed by its chunk list, if any."""
        compressor = self._compressor
        if prefix:
            compressor = zstd.ZstdCompressor(zstd_dict=zstd.ZstdDict(prefix, is_raw=True).as_prefix)
        timing = dumps(chunks) if chunks else b""
        compressor.set_pledged_input_size(len(body) + len(timing))
        frame = compressor.compress(body) + compressor.compress(timing, compressor.FLUSH_FRAME)
        # A hash of the content would miss a flipped bit that zstd ignores.
        return frame, {"offset": offset, "size": len(frame), "crc32": zlib.crc32(frame)}


def unpack(frame: bytes, place: JsonObject, length: int, prefix: bytes) -> tuple[bytes, Chunks]:
    """Raises ValueError for a damaged frame."""
    if zlib.crc32(frame) != place["crc32"]:
        raise ValueError("its frame in bodies.zst is damaged or missing")
    decompressor = zstd.ZstdDecompressor(zstd.ZstdDict(prefix, is_raw=True).as_prefix if prefix else None)
    try:
        # A chunk has a byte or more and a bounded entry, so the row's `length` bounds the whole frame.
        content = decompressor.decompress(frame, 33 * length + 2)
    except zstd.ZstdError:
        raise ValueError("its frame in bodies.zst does not decompress") from None
    return content[:length], [(size, gap) for size, gap in loads(content[length:] or b"[]")]
