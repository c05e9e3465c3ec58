"""Passes end-to-end headers on unchanged."""

import re

from aiohttp import http_writer, web
from multidict import CIMultiDict, MultiMapping

_HOP_BY_HOP = frozenset(
    """
    connection keep-alive proxy-connection proxy-authenticate proxy-authorization te trailer transfer-encoding
    upgrade
    """.split()
)
_REQUEST_ONLY = _HOP_BY_HOP | {"host", "expect"}
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")

# aiohttp would add these where the client or the upstream sent none.
ADDED_TO_REQUESTS = ("Accept", "Accept-Encoding", "User-Agent", "Content-Type")
_ADDED_TO_REPLIES = ("Server", "Date", "Content-Type")


def _end_to_end(headers: MultiMapping[str], dropped: frozenset[str]) -> list[tuple[str, str]]:
    if listed := headers.getall("Connection", ()):
        dropped = dropped.union(name.strip() for name in ",".join(listed).lower().split(","))
    # aiohttp's client keeps a repeated header only if every repeat is spelled the same way.
    spellings: dict[str, str] = {}
    return [
        (spellings.setdefault(lower, name), value)
        for name, value in headers.items()
        if (lower := name.lower()) not in dropped and (value.isprintable() or not _CONTROL.search(value))
    ]


def for_upstream(headers: MultiMapping[str]) -> CIMultiDict[str]:
    return CIMultiDict(_end_to_end(headers, _REQUEST_ONLY))


class Relayed(web.StreamResponse):
    """A reply with the upstream's status line and headers, and no others."""

    _send_headers_immediately = False  # they go out with the first chunk if that has arrived

    def __init__(self, status: int, reason: str | None, headers: MultiMapping[str]) -> None:
        super().__init__(
            status=status, reason=_CONTROL.sub("", reason or ""), headers=_end_to_end(headers, _HOP_BY_HOP)
        )
        self.absent = [name for name in _ADDED_TO_REPLIES if name not in headers]


async def remove_added_headers(_: web.Request, response: web.StreamResponse) -> None:
    if isinstance(response, Relayed):
        for name in response.absent:
            response.headers.popall(name, None)


_serialize_text = http_writer._serialize_headers


def _serialize_bytes(status_line: str, headers: CIMultiDict[str]) -> bytes:
    """aiohttp's own writer silently drops header bytes that are not UTF-8, and has no setting for it."""
    if status_line.isascii() and "".join(headers.values()).isascii():
        return _serialize_text(status_line, headers)
    lines = [status_line, *(f"{name}: {value}" for name, value in headers.items())]
    if any(map(_CONTROL.search, lines)):
        raise ValueError("a control character in a header")
    return "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape")


http_writer._serialize_headers = _serialize_bytes
