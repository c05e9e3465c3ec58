import asyncio
import json
import os
import time

import pytest

from proxy.settings import ConfigFile
from replay.retention import prune
from tests.builders import SessionBuilder, chat_request, eventually, llmfold


def backdate(folder, days):
    for path in folder.iterdir():
        os.utime(path, (time.time() - days * 86_400,) * 2)


@pytest.fixture
def aged(recordings):
    """Three sessions of about 100 KB, named after their age in days."""
    for days in (40, 20, 1):
        SessionBuilder(recordings / str(days)).add(chat_request("x" * 100_000))
        backdate(recordings / str(days), days)


def left(recordings):
    return sorted(path.name for path in recordings.iterdir() if not path.name.startswith("."))


@pytest.mark.parametrize(
    ("flags", "config", "kept"),
    [
        ([], {}, ["1", "20", "40"]),
        (["--older-than", "30"], {}, ["1", "20"]),
        (["--older-than", "36h"], {"retentionDays": 100}, ["1"]),
        (["--max-size", "150KB"], {}, ["1"]),
        ([], {"retentionDays": 100, "retentionBytes": "250KB"}, ["1", "20"]),
    ],
)
def test_the_oldest_go_by_age_and_size(aged, recordings, flags, config, kept):
    """With no limit, nothing does."""
    ConfigFile.find().update(config)
    result = llmfold("prune", *flags)
    assert result.returncode == 0 and f"Deleted {3 - len(kept)} session".encode() in result.stdout
    assert left(recordings) == kept


def test_a_dry_run_lists_the_same_and_deletes_nothing(aged, recordings):
    """Its JSON says which limit applies to each."""
    flags = ["--older-than", "30d", "--max-size", "150kb", "--json"]
    dry = json.loads(llmfold("prune", *flags, "--dry-run").stdout)
    assert left(recordings) == ["1", "20", "40"]
    assert [session["limit"] for session in dry["deleted"]] == ["age", "size"]
    assert json.loads(llmfold("prune", *flags).stdout) == dry | {"dryRun": False}


@pytest.mark.parametrize("flags", [["--older-than", "3M"], ["--max-size", "1,000MB"], ["--max-size", "10"]])
def test_a_limit_that_could_be_misread_is_refused(aged, recordings, flags):
    """One line names the flag."""
    result = llmfold("prune", *flags)
    assert result.returncode == 2 and flags[0].encode() in result.stderr and len(left(recordings)) == 3


@pytest.mark.damages_store
def test_what_is_not_a_session_is_never_deleted(recordings, tmp_path):
    """Nor is a session that holds someone's file, or one that a link leads to."""
    for name, files in {"photos": ["a.jpg"], "lookalike": ["requests.jsonl", "objects.jsonl"]}.items():
        (recordings / name).mkdir(parents=True)
        for file in files:
            (recordings / name / file).write_text('{"url": "/"}\n')
    for folder in (recordings / "annotated", tmp_path / "elsewhere", recordings / "plain"):
        SessionBuilder(folder).add(chat_request("a"))
    (recordings / "annotated" / "notes.txt").write_text("mine")
    if os.name == "posix":
        (recordings / "link").symlink_to(tmp_path / "elsewhere")
    for folder in recordings.iterdir():
        backdate(folder, 99)
    before = left(recordings)
    assert [session.folder.name for session in prune(recordings, 1, 0) if not session.kept] == ["plain"]
    assert [*left(recordings), "plain"] == before and (tmp_path / "elsewhere" / "requests.jsonl").exists()


async def test_a_session_in_use_is_never_deleted(running, upstream, recordings):
    """An open call protects it at any age, and so does a recent one while its proxy runs."""
    for name in ("idle", "recent"):
        await running.post(chat_request("a"), session=name)
    await running.settle()
    upstream.respond = lambda *_: asyncio.Event().wait()
    call = asyncio.ensure_future(running.post(chat_request("a"), session="open"))
    await eventually(lambda: len(upstream.seen) == 3 and not running.proxy.recorder.queued_records)
    for name in ("idle", "open"):
        backdate(recordings / name, 2)
    assert b"Kept open: It is in use." in (await asyncio.to_thread(llmfold, "prune", "--max-size", "0")).stdout
    assert [session.kept for session in prune(recordings, 1, 0)] == ["It is in use."] * 2
    assert left(recordings) == ["open", "recent"]
    call.cancel()
    await running.proxy.stop(0)
    assert len(list(prune(recordings, None, 0))) == 2 and not left(recordings)
