"""Edits a body in places, also in text that a stream sends in fragments."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate

from folding.apis.base import loads_loosely
from folding.bodies import Chunks
from folding.jsonvalue import Json, JsonObject, dumps

Splice = tuple[int, int, bytes]  # start, end, and what stands there instead; in order, and never overlapping

# A JSON line, with any data lines that go on from it.
_EVENT = re.compile(rb"(?<![^\r\n])(?:\xef\xbb\xbf)?(?:data: ?)?(\{[^\r\n]*+(?:(?:\r\n?|\n)data:[^\r\n]*+)*+)")
_NEXT_DATA = re.compile(rb"(?:\r\n?|\n)data:")
_LINE = re.compile(rb"\{[^\r\n]*")
# Every event repeats these whole. Any other string may be a fragment, whatever the dialect calls it.
_LABELS = frozenset("id item_id object model type role system_fingerprint service_tier obfuscation logprobs".split())
_INDEXES = ("type", "index", "output_index", "content_index", "summary_index")

_Fragment = tuple[int, JsonObject, str]  # its event's number, the object that holds it, and its key


def spliced(data: bytes, splices: list[Splice]) -> bytes:
    if not splices:
        return data
    parts, position = [], 0
    for start, end, text in splices:
        parts += [data[position:start], text]
        position = end
    return b"".join([*parts, data[position:]])


def _moved(ends: list[int], splices: list[Splice]) -> list[int]:
    """Where each end lies afterwards. One inside a splice moves to the end of the new text."""
    starts = [start for start, _, _ in splices]
    shifts = [0, *accumulate(len(text) - (end - start) for start, end, text in splices)]
    counts = [bisect_left(starts, end) for end in ends]
    return [max(end, splices[n - 1][1] if n else 0) + shifts[n] for end, n in zip(ends, counts, strict=True)]


def spliced_chunks(chunks: Chunks, splices: list[Splice]) -> Chunks:
    if not splices:
        return chunks
    fitted: Chunks = []
    position = waited = 0
    for end, (_, gap) in zip(_moved(list(accumulate(size for size, _ in chunks)), splices), chunks, strict=True):
        waited += gap
        if end > position:
            fitted.append((end - position, waited))
            position, waited = end, 0
    return fitted


def stream_splices(body: bytes, find: Callable[[bytes], list[Splice]]) -> list[Splice]:
    """Join each streamed text, let `find` edit it, and give the events that change.

    A replacement goes whole into the fragment where the old text began.
    """
    events = list(_events(body))
    texts: dict[tuple[object, ...], list[_Fragment]] = {}
    for number, (_, _, payload) in enumerate(events):
        with suppress(RecursionError):
            _gather(payload, tuple([str(payload.get(key)) for key in _INDEXES]), number, texts)
    changed: set[int] = set()
    for fragments in texts.values():
        if len(fragments) > 1:
            changed.update(_edit(fragments, find))
    return [(*events[number][:2], without_logprobs(dumps(events[number][2]))) for number in sorted(changed)]


def _events(body: bytes) -> Iterator[tuple[int, int, JsonObject]]:
    for found in _EVENT.finditer(body):
        try:
            yield *found.span(1), loads_loosely(_NEXT_DATA.sub(b"\n", found[1]))
        except ValueError:  # several events with no blank line between them
            for line in _LINE.finditer(body, *found.span(1)):
                with suppress(ValueError):
                    yield *line.span(), loads_loosely(line[0])


def _gather(
    holder: JsonObject, place: tuple[object, ...], number: int, texts: dict[tuple[object, ...], list[_Fragment]]
) -> None:
    for key, value in holder.items():
        if not value or key in _LABELS:
            continue
        if type(value) is str:
            texts.setdefault((place, key), []).append((number, holder, key))
        elif type(value) is dict:
            _gather(value, (place, key), number, texts)
        elif type(value) is list:
            for position, item in enumerate(value):
                if type(item) is dict:
                    index = item.get("index")
                    _gather(item, (place, key, index if type(index) is int else position), number, texts)


def _edit(fragments: list[_Fragment], find: Callable[[bytes], list[Splice]]) -> Iterator[int]:
    parts = [holder[key].encode(errors="surrogatepass") for _, holder, key in fragments]
    whole = b"".join(parts)
    if splices := find(whole):
        ends = [0, *accumulate(map(len, parts))]
        whole, moved = spliced(whole, splices), _moved(ends, splices)
        for index in range(bisect_right(ends, splices[0][0]) - 1, len(fragments)):
            if (part := whole[moved[index] : moved[index + 1]]) != parts[index]:
                number, holder, key = fragments[index]
                holder[key] = part.decode(errors="surrogatepass")
                yield number


def without_logprobs(document: bytes) -> bytes:
    """They spell the text out again, token by token and byte by byte."""

    def emptied(value: Json) -> Json:
        if type(value) is dict:
            return {key: type(item)() if key == "logprobs" else emptied(item) for key, item in value.items()}
        return [emptied(item) for item in value] if type(value) is list else value

    if re.search(rb'"logprobs": ?(?:\{|\[\s*\{)', document):
        with suppress(ValueError, RecursionError):
            return dumps(emptied(loads_loosely(document)))
    return document
