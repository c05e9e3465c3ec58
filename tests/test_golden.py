"""Each folder in golden/ was written by a release, beside what was sent. Never write one again: add the next."""

import json

import pytest

from folding.reader import Session
from replay.verify import verify
from tests.builders import ROOT, llmfold

pytestmark = pytest.mark.parametrize("golden", sorted(ROOT.glob("tests/golden/format-*")), ids=lambda path: path.name)


def test_every_call_comes_back_exactly(golden):
    """In three APIs, with a retry in another spelling, a reply that has a zstd prefix, and a body that is no JSON."""
    session, sent = Session(golden / "session"), json.loads((golden / "sent.json").read_bytes())
    assert verify(session).ok
    assert sent == [
        {"request": session.request_bytes(call).decode(), "response": session.response_body(call)[0].decode()}
        for call in session.calls
    ]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("replay {} --summary", "read f1.py"),
        ("replay {} --seq 4 --response", "It prints 42."),
        ("explain {}", "256 cache read"),
        ("search print(42) {}", "print(42)"),
        ("export {} --format markdown", "안녕 🙂"),
    ],
)
def test_the_commands_read_it(golden, command, expected):
    """They need no migration."""
    result = llmfold(*(word.format(golden / "session") for word in command.split()))
    assert result.returncode == 0, result.stderr
    assert expected in result.stdout.decode()
