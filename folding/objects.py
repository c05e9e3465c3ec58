"""Reads `objects.jsonl`. Only places are kept in memory; values are read when asked for."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from folding.errors import DamagedError
from folding.frame import HASH_LENGTH, Ref
from folding.jsonvalue import Json, dumps, loads
from folding.rows import Log, parse_row, split_object


class Objects:
    def __init__(self, path: Path) -> None:
        self._log = Log(path)
        self._places: dict[str, tuple[int, int]] = {}

    def size(self, ref: Ref) -> int:
        """Bytes of the stored line less its wrapping: the piece's size as sent, unless it has a second spelling."""
        return self._place(ref[:HASH_LENGTH])[1] - len('{"h":"","v":}\n') - HASH_LENGTH

    def value(self, ref: Ref) -> Json:
        """The value, with its keys in the client's order."""
        return next(self.values([ref]))

    def values(self, refs: Iterable[Ref]) -> Iterator[Json]:
        for ref, line in self._lines(refs):
            value = _value(ref, line)
            try:
                yield loads(value) if len(ref) > HASH_LENGTH else value
            except (TypeError, ValueError, AttributeError):
                raise _damaged(ref) from None

    def spelling(self, ref: Ref) -> bytes:
        """The bytes that the client sent for this piece."""
        return next(self.spellings([ref]))

    def spellings(self, refs: Iterable[Ref]) -> Iterator[bytes]:
        for ref, line in self._lines(refs):
            if len(ref) > HASH_LENGTH:
                if not isinstance(text := _value(ref, line), str):
                    raise _damaged(ref)
                yield text.encode(errors="replace")
            elif (found := split_object(line)) and found[1]:
                yield bytes(found[1])
            else:
                yield dumps(_value(ref, line))

    def _place(self, h: str) -> tuple[int, int]:
        if h not in self._places:
            for offset, line in self._log.read_on():
                if found := split_object(line):
                    self._places[found[0]] = (offset, len(line))
            if h not in self._places:
                raise DamagedError(f"object {h} is missing")
        return self._places[h]

    def _lines(self, refs: Iterable[Ref]) -> Iterator[tuple[Ref, bytes]]:
        try:
            with self._log.path.open("rb", buffering=0) as file:
                for ref in refs:
                    offset, size = self._place(ref[-HASH_LENGTH:])
                    file.seek(offset)
                    yield ref, file.read(size)
        except FileNotFoundError:
            raise DamagedError(f"{self._log.path} is missing") from None


def _value(ref: Ref, line: bytes) -> Json:
    row = parse_row(line)
    if row is None or "v" not in row:
        raise _damaged(ref)
    return row["v"]


def _damaged(ref: Ref) -> DamagedError:
    return DamagedError(f"object {ref[-HASH_LENGTH:]} is damaged")
