"""Most of a stream is runs of events that differ only in a few characters of text. Each run is read as one event."""

import re
from collections.abc import Iterator

from folding.apis.base import ODD_SHAPE, Assembler
from folding.jsonvalue import loads

_FEW_EVENTS = 16
_SHORTEST_RUN = 3


def merged_events(assembler: Assembler, stream: bytes) -> Iterator[bytes]:
    """Cut a stream into events, and join those that merely extend the text of the one before."""
    events = unpadded = stream.split(b"\n\n")
    if not assembler.text_field or len(events) <= _FEW_EVENTS:
        yield from events
        return
    start, padding = assembler.padding
    if any(map(padding.search, events[1:_FEW_EVENTS:3])):
        unpadded = padding.sub(start, stream).split(b"\n\n")
    position = misses = 0
    while position < len(events):
        found = assembler.text_field.search(unpadded[position])
        texts = _texts_like(found, unpadded, position + 1) if found else []
        if found and len(texts) >= _SHORTEST_RUN and (merged := _merged(assembler, found, texts)):
            yield from (events[position], merged)
            position, misses = position + 1 + len(texts), 0
        else:  # where no two events are alike, look ever more seldom
            step = 1 + max(len(texts), misses)
            yield from events[position : position + step]
            position, misses = position + step, misses + 1


def _texts_like(found: re.Match[bytes], events: list[bytes], position: int) -> list[bytes]:
    """What the next events have in place of the found text, for as long as all else is the same."""
    head, tail = found.string[: found.start(1)], found.string[found.end(1) :]
    between, texts = slice(len(head), -len(tail)), []
    for index in range(position, len(events)):
        event = events[index]
        if not (event.startswith(head) and event.endswith(tail)):
            break
        texts.append(event[between])
    return texts


def _merged(assembler: Assembler, found: re.Match[bytes], texts: list[bytes]) -> bytes | None:
    """One event with all the texts, unless parsing shows that the bytes only looked like a run."""
    text = b"".join(texts)
    event = found.string[: found.start(1)] + text + found.string[found.end(1) :]
    try:
        return event if assembler.only_text(loads(event.partition(b"data:")[2])) == loads(b'"%b"' % text) else None
    except ODD_SHAPE:
        return None
