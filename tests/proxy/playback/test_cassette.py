"""A cassette is an ordinary session that can be committed, and only a good recording changes it."""

import shutil
import subprocess

import pytest

from folding.errors import LlmfoldError
from folding.reader import Session
from proxy.playback.cassette import Cassette
from tests.builders import SessionBuilder, chat_request, chat_stream, replies
from tests.needs import need_program

A, B = chat_request("a"), chat_request("b")


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.parent.rglob("*") if path.is_file()}


async def test_playing_changes_nothing(deck, record, cassette, recordings, upstream):
    recorded = await record(A)
    assert sorted(path.name for path in cassette.parent.rglob("*")) == sorted(
        "checkout .gitattributes bodies.zst objects.jsonl requests.jsonl responses.jsonl session.json".split()
    )
    before = snapshot(cassette)
    for mode in ("once", "never", "new"):
        assert await record(A, mode=mode) == recorded
    await record(B)
    assert (snapshot(cassette), len(upstream.seen)) == (before, 1)
    assert not list(recordings.rglob("*.jsonl"))


async def test_new_adds_what_misses_and_all_starts_over(record, cassette):
    (first,) = await record(A)
    (cassette / "NOTES.md").write_text("mine")
    added = await record(A, B, A, mode="new")
    assert added[0] == first != added[2]
    assert await record(A, B, A, mode="never") == added
    again = await record(A, mode="all")
    assert await record(A) == again != [first]
    assert len(Session(cassette).calls) == 1
    assert (cassette / "NOTES.md").read_text() == "mine"
    assert [path.name for path in cassette.parent.iterdir()] == ["checkout"]


@pytest.mark.parametrize(
    ("mode", "fault"),
    [("all", "program"), ("new", "program"), ("all", "reached"), ("new", "reached"), ("all", "an error")],
)
async def test_a_failed_recording_leaves_the_old_one_whole(deck, record, cassette, recordings, upstream, mode, fault):
    await record(A)
    before = snapshot(cassette)
    if fault == "an error":
        upstream.respond = replies([b"{}"], 401)
    config = {"upstream": "http://127.0.0.1:9/v1"} if fault == "reached" else {}
    async with deck(mode, succeeded=fault != "program", config=config) as running:
        await running.post(B)
    assert snapshot(cassette) == before
    assert not running.ok and fault in running.lines[-1]
    (aside,) = recordings.glob("checkout-failed-*")
    assert Session(aside).request_bytes(Session(aside).call()) == B


async def test_a_run_without_a_useful_call_makes_no_cassette(record, cassette, upstream):
    await record()
    upstream.respond = replies([b"{}"], 401)
    await record(A, succeeded=False)
    assert not list(cassette.parent.iterdir())


async def test_it_survives_a_checkout_that_converts_line_ends(record, cassette, tmp_path):
    git = [need_program("git"), "-c", "core.autocrlf=true", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    recorded = await record(A, B)
    before = {path.name: path.read_bytes() for path in cassette.iterdir()}
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Record"]):
        subprocess.run([*git, *command], cwd=cassette.parent, check=True)
    shutil.rmtree(cassette)
    subprocess.run([*git, "checkout", "-q", "."], cwd=cassette.parent, check=True)
    assert {path.name: path.read_bytes() for path in cassette.iterdir()} == before
    assert await record(A, B, mode="never") == recorded


@pytest.mark.damages_store
@pytest.mark.parametrize("name", ["objects.jsonl", "requests.jsonl", "responses.jsonl", "bodies.zst"])
async def test_damage_is_refused_in_one_line_and_all_mends_it(record, cassette, recordings, name):
    await record(A, B)
    path = cassette / name
    whole = path.read_bytes()
    for damaged in (None, b"", whole[:-20], whole.replace(b"a", b"e")[1:]):
        path.unlink() if damaged is None else path.write_bytes(damaged)
        for mode in ("once", "new"):
            with pytest.raises(LlmfoldError, match=r"^The cassette .* is damaged: .*--record all\.$"):
                Cassette(str(cassette), mode, recordings)
    assert await record(A, mode="all") == await record(A, mode="never")


def test_wrong_places_are_refused(tmp_path, recordings):
    for name, mode, cause in [
        (tmp_path / "none", "never", "no cassette"),
        (tmp_path, "all", "other files"),
        (tmp_path / "config.json", "once", "is a file"),
        (tmp_path / "config.json" / "below", "once", "Cannot record"),
        ("latest", "once", "no recordings"),
    ]:
        with pytest.raises(LlmfoldError, match=cause):
            Cassette(str(name), mode, recordings)


def test_one_recording_at_a_time_and_recovery_from_a_kill(cassette, recordings):
    SessionBuilder(cassette).add(A, chat_stream("a"))
    first = Cassette(str(cassette), "all", recordings)
    with pytest.raises(LlmfoldError, match="Another llmfold"):
        Cassette(str(cassette), "new", recordings)
    first.release()
    (work := cassette.with_name(".checkout.recording")).mkdir()
    cassette.rename(work / "old")
    assert len(Cassette(str(cassette), "never", recordings).session.calls) == 1


def test_a_session_plays_by_id_prefix_or_latest_but_a_prefix_is_never_overwritten(recordings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SessionBuilder(recordings / "trial-1").add(A, chat_stream("a"))
    for name in ("trial-1", "trial", "latest"):
        assert Cassette(name, "once", recordings).session.id == "trial-1"
    fresh = Cassette("trial", "all", recordings)
    fresh.release()
    assert fresh.folder == (tmp_path / "trial").resolve()
