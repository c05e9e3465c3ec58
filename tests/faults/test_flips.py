import random
from collections import Counter

import pytest

from folding import layout
from folding.errors import LlmfoldError
from folding.reader import Session
from folding.rows import parse_row
from replay.verify import verify
from tests.builders import SessionBuilder, chat_request, chat_stream, compact, llmfold
from tests.faults.rig import FULL, SEED

TOOLS = [{"type": "function", "name": "read", "description": "Reads a file. " * 30}]
CALLS = [
    (chat_request("shared", "one é🙂", temperature=1.0), chat_stream("first"), "/v1/chat/completions"),
    (chat_request("shared", "two", temperature=1.0), chat_stream("second"), "/v1/chat/completions"),
    (b'{"messages": [\n {"content": "shared", "role": "user"}\n]}', b'{"choices":[]}', "/v1/chat/completions"),
    (compact({"input": [{"content": "three"}], "tools": TOOLS}), compact({"tools": TOOLS}), "/v1/responses"),
    (b"not JSON", b"nor this", "/v1/other"),
]


@pytest.fixture
def folder(tmp_path):
    builder = SessionBuilder(tmp_path / "s")
    for body, reply, path in CALLS:
        builder.add(body, reply, path=path)
    return builder.folder


def intact(session):
    """The calls that still open. None may open with other bytes than it had."""
    opened = set()
    for call in session.calls:
        try:
            found = session.request_bytes(call), session.response_body(call)[0]
        except LlmfoldError:
            continue
        assert found == CALLS[call.seq - 1][:2]
        opened.add(call.seq)
    return opened


def dependants(folder):
    """For each byte that holds part of a body: its file, its offset, and the calls that need it."""
    session = Session(folder)
    offset, lines = 0, (folder / layout.OBJECTS).read_bytes().splitlines(keepends=True)
    for line, following in zip(lines, [*lines[1:], b""], strict=True):
        for position in range(len(line)):
            joined = [line, following] if position == len(line) - 1 and following else [line]
            hashes = [parse_row(text)["h"] for text in joined]
            needs = {c.seq for c in session.calls if any(h in str([session.messages(c), c.request]) for h in hashes)}
            yield layout.OBJECTS, offset + position, needs
        offset += len(line)
    for call in session.calls:
        for place in filter(None, [call.wire.get("body"), call.response_wire["body"]]):
            yield from ((layout.BODIES, place["offset"] + position, {call.seq}) for position in range(place["size"]))
    offset = 0
    for seq, line in enumerate((folder / layout.REQUESTS).read_bytes().splitlines(keepends=True), 1):
        if (start := line.find(b'"frame":')) >= 0:  # the text between a request's pieces
            size = len(b'"frame":' + compact(parse_row(line)["wire"]["frame"]))
            needs = {seq, seq + 1} if seq == 1 else {seq}  # the second call continues the first one's row
            yield from ((layout.REQUESTS, offset + start + position, needs) for position in range(size))
        offset += len(line)


def test_every_flipped_bit_of_a_body_is_caught(folder):
    """Verification fails, no call gives wrong bytes, and the calls that do not need that byte still open."""
    chance, flips = random.Random(SEED), Counter()
    assert verify(Session(folder)).ok and intact(Session(folder)) == {1, 2, 3, 4, 5}
    places = list(dependants(folder))
    for name, offset, needed_by in places if FULL else chance.sample(places, 250):
        original = (folder / name).read_bytes()
        for bit in range(8) if FULL else [chance.randrange(8)]:
            flipped = bytearray(original)
            flipped[offset] ^= 1 << bit
            (folder / name).write_bytes(flipped)
            session = Session(folder)
            assert not verify(session).ok, (name, offset, bit)
            assert intact(session) >= {1, 2, 3, 4, 5} - needed_by, (name, offset, bit)
            flips[name] += 1
        (folder / name).write_bytes(original)
    assert len(flips) == 3
    print(dict(flips))


def test_the_command_names_the_damaged_call(folder):
    """`--verify` exits 1, and `replay` still prints the others."""
    objects = folder / layout.OBJECTS
    original = objects.read_bytes()
    objects.write_bytes(original.replace(b'"two"', b'"twn"'))
    result = llmfold("replay", folder, "--verify")
    assert result.returncode == 1 and b"call 2" in result.stdout + result.stderr
    assert llmfold("replay", folder, "--seq", 1, "--raw").stdout == CALLS[0][0]
    objects.write_bytes(original)
