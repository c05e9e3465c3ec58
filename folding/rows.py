"""Reading the store's append-only files, for the reader and the writer alike."""

import codecs
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from folding.frame import HASH_LENGTH, Ref
from folding.jsonvalue import Json, JsonObject, canonical, loads

OBJECT_HEAD = b'{"h":"%b","v":'
_OBJECT_HEAD = re.compile(rb'\{"h":"([0-9a-f]{40})","v":')


class Log:
    """A file of JSON lines, and how far it has been read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0
        self.line_number = 0
        self.lacks_line_end = False

    def read_on(self) -> Iterator[tuple[int, bytes]]:
        """Each new line that is not blank, with its offset. A torn last line is left for later."""
        try:
            file = self.path.open("rb", buffering=1 << 16)
        except FileNotFoundError:
            return
        with file:
            file.seek(self.offset)
            yield from self._lines(file)

    def _lines(self, file: BinaryIO) -> Iterator[tuple[int, bytes]]:
        for line in file:
            start = self.offset + (len(codecs.BOM_UTF8) if not self.offset and line.startswith(codecs.BOM_UTF8) else 0)
            text = line[start - self.offset :]
            whole = line.endswith(b"\n")
            if not whole and b"\r" not in text and parse_row(text) is None:  # no writer of ours leaves a CR
                return
            if not self.lacks_line_end:
                self.line_number += 1
            self.offset, self.lacks_line_end = self.offset + len(line), not whole
            if not text.isspace():
                yield start, text


def parse_row(line: bytes) -> JsonObject | None:
    try:
        row = loads(line)
    except ValueError:
        return None
    return row if isinstance(row, dict) else None


def split_object(line: bytes) -> tuple[str, memoryview | None] | None:
    """An object's hash and the spelling of `v`, without parsing it. Another writer's layout gives no spelling."""
    if head := _OBJECT_HEAD.match(line):
        return head[1].decode(), memoryview(line)[head.end() : line.rfind(b"}")]
    row = parse_row(line)
    return (row["h"], None) if row and isinstance(row.get("h"), str) and "v" in row else None


def ref_in(value: Json) -> Ref | None:
    """The object that a value of `top` stands for, if any."""
    ref = value.get("$dshRef") if isinstance(value, dict) else None
    return ref if isinstance(ref, str) else None


def content_crc(response: JsonObject) -> int:
    """Covers what a response row says of its reply, however the row is spelled."""
    said = [response.get(key) for key in ("blocks", "reason", "usage", "interrupted")]
    return zlib.crc32(canonical([*said, response["wire"].get("status")]))


def has_types(row: JsonObject, required: dict[str, type], optional: dict[str, type]) -> bool:
    return all(type(row.get(key)) is kind for key, kind in required.items()) and all(
        row.get(key) is None or type(row[key]) is kind for key, kind in optional.items()
    )


def parse_request(line: bytes) -> tuple[JsonObject, list[Ref]] | None:
    """A request row and the refs of its suffix, or None if the line is damaged."""
    row = parse_row(line)
    required = {"seq": int, "prefixLen": int, "messageCount": int, "suffix": list, "top": dict, "sha1": str, "at": str}
    if row is None or not has_types(row, required, {"tools": str, "wire": dict, "model": str}) or row["prefixLen"] < 0:
        return None
    suffix: list[Json] = row.pop("suffix")
    try:
        for position, spelling in (row.get("wire") or {}).get("spellings", {}).items():
            suffix[int(position)] += spelling
        whole = len("".join(suffix)) % HASH_LENGTH == 0
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
    return (row, suffix) if whole else None
