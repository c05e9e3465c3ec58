"""The SSE parser gives the same events however a stream is framed and cut."""

import random

import pytest

from folding.sse import SseParser


def parse(*chunks):
    parser = SseParser()
    return [event for chunk in chunks for event in parser.feed(chunk)] + parser.finish()


@pytest.mark.parametrize(
    ("stream", "events"),
    [
        (b"data: a\n\nevent: e\ndata: b\n\n", [(b"", b"a"), (b"e", b"b")]),
        (b"data:a\ndata:  b\nid: 1\nevent:e\n\n", [(b"e", b"a\n b")]),
        (b": data: no\n\n\n\nretry: 5\n\nevent: alone\n\n", []),
        (b"event: data: x\ndata: a\n\n", [(b"data: x", b"a")]),
        (b"\xef\xbb\xbfdata: a\r\rdata: last", [(b"", b"a"), (b"", b"last")]),
        (b'error: {"code":1}\n\n{\n"error": 2}\n', [(b"error", b'{"code":1}'), (b"", b'{\n"error": 2}')]),
        (b'{"a":1}\n\n\n', [(b"", b'{"a":1}')]),
    ],
)
def test_fields(stream, events):
    """Standard fields, comments, a missing last blank line, and errors written past the standard."""
    assert parse(stream) == parse(*(bytes([byte]) for byte in stream)) == events


@pytest.mark.parametrize("seed", range(50))
def test_written_events_come_back(seed):
    """With any line end, comments and blank lines between them, cut anywhere."""
    rng = random.Random(seed)
    words = [b"a", b"data: ", b":", "안🙂".encode(), b"\n", b" "]
    events = [(rng.choice([b"", b"e"]), b"".join(rng.choices(words, k=rng.randrange(6)))) for _ in range(20)]
    lines = []
    for name, data in events:
        lines += [b": ping"] * rng.randrange(2) + [b"event: " + name] * bool(name)
        lines += [b"data: " + line for line in data.split(b"\n")] + [b""] * rng.randint(1, 3)
    stream = rng.choice([b"\n", b"\r\n", b"\r"]).join([*lines, b""])
    cuts = sorted(rng.choices(range(len(stream)), k=60))
    assert parse(*(stream[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True))) == events
