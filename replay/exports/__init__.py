"""Writes a recording in other formats. An exporter is a module with `write(job) -> Iterator[bytes]`."""

from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from replay.exports.job import Export


class Format(NamedTuple):
    module: str
    suffix: str


_SEAM = 32  # a placeholder may lie across two pieces

FORMATS = {
    "markdown": Format("markdown", ".md"),
    "html": Format("html", ".html"),
    "har": Format("har", ".har"),
    "json": Format("requests", ".json"),
    "chat-jsonl": Format("chat_jsonl", ".jsonl"),
}


def write(name: str, job: "Export") -> Iterator[bytes]:
    """The export, piece by piece. Afterwards `job.masker` counts the secrets that it would have held."""
    shown, tail = set[bytes](), b""
    for chunk in import_module(f"replay.exports.{FORMATS[name].module}").write(job):
        shown |= job.masker.placed_in(chunk) | job.masker.placed_in(tail + chunk[:_SEAM])
        tail = chunk[-_SEAM:]
        yield chunk
    if name != "html":  # its data is packed, so all that was read counts
        job.masker.masked = shown
