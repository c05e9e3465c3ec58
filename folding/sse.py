"""Server-sent events, without I/O. Cost is linear in the bytes fed, however they are cut."""

from collections.abc import Callable, Iterable

Event = tuple[bytes, bytes]
"""An event's name (empty if it has none) and its data."""

BOM = b"\xef\xbb\xbf"


class SseParser:
    """Takes a stream's bytes in `feed`, and gives out each event once it is complete."""

    def __init__(self, split: Callable[[bytes], Iterable[bytes]] = lambda lines: lines.split(b"\n\n")) -> None:
        self._split = split  # cuts complete events apart
        self._buffer = bytearray()
        self._at_start = True
        self._after_cr = False

    def feed(self, chunk: bytes | bytearray) -> list[Event]:
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        searched = max(0, len(self._buffer) - 1)
        self._buffer += chunk
        end = self._buffer.rfind(b"\n\n", searched)
        return self._take(end) if end >= 0 else []

    def finish(self) -> list[Event]:
        """The last event, where a server left out the blank line after it. Its data may be cut short."""
        return self._take(len(self._buffer))

    def _take(self, end: int) -> list[Event]:
        complete = bytes(memoryview(self._buffer)[:end])
        del self._buffer[: end + 2]
        if self._at_start:
            self._at_start = False
            complete = complete.removeprefix(BOM)
        events = []
        for block in self._split(complete):
            # Nearly every event is one data line, perhaps after one event line.
            head, field, data = block.partition(b"data: ")
            if field and 10 not in data and (not head or (head[:7] == b"event: " and head.find(10) == len(head) - 1)):
                events.append((head[7:-1], data))
            elif event := _read_fields(block):
                events.append(event)
        return events


def _read_fields(block: bytes) -> Event | None:
    name, data = b"", []
    for line in block.split(b"\n"):
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            data.append(value)
        elif field == b"event":
            name = value
        elif field == b"error":  # not in the standard, but how some servers report a failure
            name = field
            data.append(value)
    if data:
        return name, b"\n".join(data)
    # Others break off and write a plain JSON error into the stream.
    return (name, block.strip()) if block.lstrip().startswith((b"{", b"[")) else None
