"""Rows as the bytes of a Parquet file."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from folding.jsonvalue import Json, JsonObject

_GROUP_BYTES = 8 << 20
_STAMP = b"llmfold"
_TYPES = {
    "text": pa.string(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "time": pa.timestamp("ms", "UTC"),
    "list": pa.list_(pa.string()),
}
# Their statistics would copy recorded text into the footer, and a dictionary of them gains nothing.
_LONG = ("json", "parameters", "reply", "arguments", "error", "suffix")


def _cell(kind: str, value: Json) -> Json:
    """A provider can report anything. What does not fit its column is null."""
    if kind == "text":
        if type(value) is not str:
            return None
        return value if value.isascii() else value.encode(errors="backslashreplace")  # lone surrogates
    if kind in ("integer", "time"):
        return value if type(value) is int and abs(value) < 1 << 63 else None
    if kind == "number":
        return float(value) if type(value) in (int, float) and abs(value) < 1e300 else None
    return value


def _groups(rows: Iterable[JsonObject]) -> Iterator[list[JsonObject]]:
    group, size = list[JsonObject](), 0
    for row in rows:
        group.append(row)
        size += 1000 + sum(len(value) * (100 if name == "suffix" else 1) for name in _LONG if (value := row.get(name)))
        if size > _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def encoded(columns: dict[str, str], rows: Iterable[JsonObject], stamp: str) -> memoryview:
    schema = pa.schema([(name, _TYPES[kind]) for name, kind in columns.items()], {_STAMP: stamp})
    sink, short = pa.BufferOutputStream(), [name for name in columns if name not in _LONG]
    with pq.ParquetWriter(sink, schema, compression="zstd", use_dictionary=short, write_statistics=short) as writer:
        for group in _groups(rows):
            arrays = [
                pa.array([_cell(kind, row[name]) for row in group], _TYPES[kind]) for name, kind in columns.items()
            ]
            writer.write_table(pa.Table.from_arrays(arrays, schema=schema))
    return memoryview(sink.getvalue())


def stamp_of(file: pa.NativeFile) -> str:
    return str((pq.read_metadata(file).metadata or {}).get(_STAMP, b"").decode())
