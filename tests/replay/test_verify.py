import codecs
import random

import pytest

from folding import layout
from folding.errors import LlmfoldError
from folding.reader import Session
from replay.verify import verify
from tests.builders import SessionBuilder, chat_request, chat_stream
from tests.needs import need_shared

pytestmark = pytest.mark.damages_store

BODIES = [chat_request("one"), chat_request("one", "two"), chat_request("other"), b"not JSON"]


@pytest.fixture
def folder(tmp_path):
    builder = SessionBuilder(tmp_path / "s")
    for body in BODIES:
        builder.add(body, chat_stream("Hi"))
    return builder.folder


def edit(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


@pytest.mark.parametrize(
    ("name", "old", "new", "bad"),
    [
        (layout.OBJECTS, b'"two"', b'"tw0"', [2]),
        (layout.OBJECTS, b'"one"', b'"one', [1, 2]),
        (layout.OBJECTS, b'"user","content":"two"', b'"user", "content":"two"', [2]),
        (layout.REQUESTS, b'"top":{"model":"m"', b'"top":{"model":"n"', [1]),
        (layout.REQUESTS, b'"messageCount":2', b'"messageCount":3', [2]),
        (layout.REQUESTS, b'"frame":["{', b'"frame":[" {', [1]),
        (layout.REQUESTS, b'"frame":[', b'"frame":[7,', [1]),
        (layout.REQUESTS, b'"seq":1,', b'"seq":1', [2]),
        (layout.RESPONSES, b'"request":"', b'"request":"0', [1]),
        (layout.RESPONSES, b'"sha256":"', b'"sha256":"0', [1]),
    ],
)
def test_damage_names_the_calls_that_depend_on_it(folder, name, old, new, bad):
    """The other calls still open."""
    edit(folder / name, old, new)
    session = Session(folder)
    verdict = verify(session)
    assert (verdict.ok, list(verdict.bad_calls)) == (False, bad)
    assert session.request_bytes(session.call(3)) == BODIES[2]


def test_random_damage_never_gives_wrong_bytes(folder):
    """After any one flipped byte, a request is either exact or refused with an error of ours."""
    rng, files = random.Random(1), sorted(folder.glob("*.*[lt]"))
    for _ in range(400):
        path = rng.choice(files)
        original = path.read_bytes()
        at = rng.randrange(len(original))
        path.write_bytes(original[:at] + bytes([original[at] ^ 1 << rng.randrange(8)]) + original[at + 1 :])
        try:
            session = Session(folder)
        except LlmfoldError as error:
            assert "format version" in str(error)
        else:
            bad = verify(session).bad_calls
            for call in session.calls:
                try:
                    assert session.request_bytes(call) in BODIES
                except LlmfoldError:
                    assert call.seq in bad or not verify(session).ok
        path.write_bytes(original)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: codecs.BOM_UTF8 + text,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\n\n"),
        bytes.rstrip,
    ],
)
def test_files_saved_by_an_editor_still_verify(folder, resave):
    """A byte-order mark, CRLF, blank lines or no last line break change nothing."""
    for path in folder.glob("*.json*"):
        path.write_bytes(resave(path.read_bytes()))
    verdict = verify(Session(folder))
    assert (verdict.ok, verdict.requests, verdict.responses) == (True, 4, 4)


@pytest.mark.parametrize(("name", "calls"), [("demo-session", 12), ("legacy-session", 3)])
def test_dsh_llm_dump_folders_open(name, calls):
    """They verify by canonical hash, and every request can be rebuilt."""
    session = Session(need_shared("dumps") / name)
    verdict = verify(session)
    assert (verdict.ok, verdict.exact, verdict.requests, verdict.responses) == (True, False, calls, calls)
    for call in session.calls:
        assert len(session.request_value(call)["messages"]) == call.request["messageCount"]


def test_lost_calls_are_counted_beside_a_good_verdict(tmp_path):
    """What is there is sound, but it is not all."""
    builder = SessionBuilder(tmp_path / "s")
    builder.add(BODIES[0], chat_stream("Hi"))
    with builder.writer.transaction() as writer:
        writer.add_loss(0, 3)
    verdict = verify(builder.read())
    assert verdict.ok and verdict.lines()[1] == "3 more calls could not be stored."


@pytest.mark.parametrize(
    ("old", "new"), [(b'"text":"Hi"', b'"text":"Ho"'), (b'"status":200', b'"status":500'), (b"\n", b"\r"), (b"", None)]
)
def test_changed_or_missing_response_rows_are_caught(folder, old, new):
    """Summaries and exports show what the rows say, without reading the bodies."""
    path = folder / layout.RESPONSES
    path.unlink() if new is None else path.write_bytes(path.read_bytes().replace(old, new))
    assert not verify(Session(folder)).ok
