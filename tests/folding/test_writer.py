import errno
import os
import shutil

import pytest

from folding import layout, writer
from folding.errors import LlmfoldError
from folding.writer import ResponseRecord
from replay.verify import verify
from tests.builders import SessionBuilder, chat_request, chat_stream

BODIES = [chat_request(*"abcdef"[:count]) for count in range(1, 7)]
REPLY = chat_stream("Hi")


def assert_holds(builder, bodies):
    session = builder.read()
    assert [session.request_bytes(call) for call in session.calls] == bodies
    assert [call.seq for call in session.calls] == list(range(1, len(bodies) + 1))
    assert verify(session).ok
    return session


def test_writers_take_turns(tmp_path):
    """Each reads on from where it was, so numbers, prefixes and objects are as if there were one."""
    builders = [SessionBuilder(tmp_path / "s") for _ in range(3)]
    for index, body in enumerate(BODIES):
        builders[index % 3].add(body, REPLY)
    session = assert_holds(builders[0], BODIES)
    assert [call.request["prefixLen"] for call in session.calls] == list(range(6))
    assert verify(session).objects == 6


def test_a_restart_knows_the_stored_spelling(tmp_path):
    """A second spelling of a stored value stays apart from the first."""
    bodies = [b'{"messages":[{"a":1,"b":2}]}', b'{"messages":[{"b":2,"a":1.0}]}', b'{"messages":[{"b":2,"a":1.0},3]}']
    for body in bodies:
        (builder := SessionBuilder(tmp_path / "s")).add(body)
    assert [call.request["prefixLen"] for call in assert_holds(builder, bodies).calls] == [0, 0, 1]


@pytest.mark.parametrize("name", [layout.OBJECTS, layout.REQUESTS, layout.RESPONSES, layout.BODIES])
def test_a_torn_tail_is_passed_over(tmp_path, name):
    """Readers stop before it, and the next writer goes on as if it were not there."""
    (builder := SessionBuilder(tmp_path / "s")).add(BODIES[0], REPLY)
    with (builder.folder / name).open("ab") as file:
        file.write(b'{"seq":2,"at":"20')
    assert_holds(builder, BODIES[:1])
    SessionBuilder(builder.folder).add(BODIES[1], REPLY)
    builder.add(BODIES[2], REPLY)
    assert_holds(builder, BODIES[:3])


def test_a_whole_last_line_without_its_end_is_kept(tmp_path):
    """An editor may drop the final line break."""
    (builder := SessionBuilder(tmp_path / "s")).add(BODIES[0], REPLY)
    for path in builder.folder.glob("*.jsonl"):
        path.write_bytes(path.read_bytes()[:-1])
    builder.add(BODIES[1], REPLY)
    assert_holds(builder, BODIES[:2])


def test_a_failed_write_leaves_nothing_behind(tmp_path, monkeypatch):
    """The same call can be added again, and is stored once."""
    (builder := SessionBuilder(tmp_path / "s")).add(BODIES[0], REPLY)

    def full_disk(path, *arguments, **options):
        if path.name == layout.RESPONSES:
            raise OSError(errno.ENOSPC, "No space left on device")
        return open(path, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(writer, "open", full_disk, raising=False)
        builder.add(BODIES[1], REPLY)
    builder.add(BODIES[1], REPLY)
    assert_holds(builder, BODIES[:2])


def test_a_deleted_session_starts_again(tmp_path):
    """The reply to a deleted request is not given to the call that took its number."""
    builder = SessionBuilder(tmp_path / "s")
    receipt = builder.add(BODIES[0], None, at=1)
    shutil.rmtree(builder.folder)
    SessionBuilder(builder.folder).add(BODIES[3], None, at=2)
    with builder.writer.transaction() as session:
        session.add_response(receipt, ResponseRecord(3, 1, {"blocks": [], "interrupted": False}, {}, b""))
    builder.add(BODIES[4], None)
    assert assert_holds(builder, BODIES[3:5]).call(1).response is None


@pytest.mark.damages_store
@pytest.mark.parametrize("name", [layout.OBJECTS, layout.REQUESTS])
def test_calls_after_damage_come_back_exactly(tmp_path, name):
    """A writer builds on nothing that it cannot read."""
    builder = SessionBuilder(tmp_path / "s")
    for body in BODIES[:3]:
        builder.add(body)
    path = builder.folder / name
    path.write_bytes(path.read_bytes().replace(b'"b"', b'"b').replace(b'"seq":3', b'"seq":'))
    SessionBuilder(builder.folder).add(BODIES[3])
    session = builder.read()
    assert session.request_bytes(session.call(4)) == BODIES[3]


def test_a_newer_format_is_not_written_to(tmp_path):
    """Its rules may differ."""
    (tmp_path / "s").mkdir()
    (tmp_path / "s" / layout.INFO).write_text('{"formatVersion": 2}')
    with pytest.raises(LlmfoldError, match="Upgrade"):
        SessionBuilder(tmp_path / "s").add(BODIES[0])


@pytest.mark.skipif(os.name == "nt", reason="Windows has no permission bits")
def test_only_the_owner_can_read(tmp_path):
    """Folders are 0700 and files 0600, and an output folder that we create ignores itself in git."""
    layout.make_output_dir(tmp_path / "out")
    SessionBuilder(tmp_path / "out" / "s").add(BODIES[0], REPLY)
    paths = [tmp_path / "out", *(tmp_path / "out").rglob("*")]
    assert {(path.is_dir(), path.stat().st_mode & 0o777) for path in paths} == {(True, 0o700), (False, 0o600)}
    assert (tmp_path / "out" / ".gitignore").read_text() == "*\n"
    layout.make_output_dir(tmp_path)
    assert not (tmp_path / ".gitignore").exists()
