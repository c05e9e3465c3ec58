import json
import os
import subprocess

import pytest

from tests.builders import LLMFOLD, SessionBuilder, chat_request, chat_stream, llmfold
from tests.needs import need_shared

FIRST = b'{ "model": "m",\n "messages": [{"role": "user", "content": "\\ud83d \xf0\x9f\x99\x82 \\u001b[2J"}], "n": 1.0}'
LAST = chat_request("Second")


@pytest.fixture
def folder(recordings):
    builder = SessionBuilder(recordings / "checkout")
    builder.add(FIRST, chat_stream("Hel", "lo"))
    builder.add(b"--form", b"<html>", path="/v1/files")
    builder.add(LAST, None)
    return builder.folder


def test_requests_and_replies_come_back(folder, tmp_path):
    """By default the last request, indented; --raw is exact; --response is in the non-streaming shape."""
    printed = llmfold("replay", "latest").stdout
    assert json.loads(printed) == json.loads(LAST) and printed.startswith(b'{\n  "model"')
    assert llmfold("replay", "check", "--seq", 1, "--raw").stdout == FIRST
    assert llmfold("replay", folder, "--seq", 1, "--response", "--raw").stdout == chat_stream("Hel", "lo")
    llmfold("replay", "checkout", "--seq", 1, "--response", "--out", tmp_path / "reply")
    assert json.loads((tmp_path / "reply").read_bytes())["choices"][0]["message"]["content"] == "Hello"


def test_out_never_overwrites_a_recording(folder):
    """`-` is standard output."""
    before = (folder / "requests.jsonl").read_bytes()
    assert llmfold("replay", folder, "--out", folder / "requests.jsonl").returncode == 2
    assert (folder / "requests.jsonl").read_bytes() == before
    assert llmfold("replay", folder, "--raw", "--out", "-").stdout == LAST


@pytest.mark.skipif(os.name == "nt", reason="Windows reports a closed pipe as an invalid argument")
@pytest.mark.parametrize("flag", ["--verify", "--summary", "--raw"])
def test_a_closed_pipe_is_no_failed_check(folder, flag):
    """It ends quietly, with the code that a shell gives for SIGPIPE."""
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([*LLMFOLD, "replay", folder, flag], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.parametrize("flags", [["--seq", 1], ["--summary"]])
def test_any_text_prints_in_any_encoding(folder, flags):
    """An emoji under a narrow encoding is no error, and an escape code stays text."""
    result = llmfold("replay", folder, *flags, env=os.environ | {"PYTHONIOENCODING": "gbk"})
    assert (result.returncode, result.stderr, b"\x1b" in result.stdout) == (0, b"", False)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nothing"], "No session 'nothing'"),
        (["latest", "--seq", 9], "no call 9"),
        (["latest", "--seq", 2], "--raw"),
        (["latest", "--seq", 2, "--response"], "--raw"),
        (["latest", "--response"], "no reply recorded"),
        (["latest", "--out", "no/such/folder"], "no/such/folder"),
        ([__file__], "is a file"),
    ],
)
def test_a_wrong_call_gets_one_line(folder, arguments, words):
    """It names the cause, and the exit code is 2."""
    result = llmfold("replay", *arguments)
    assert (result.returncode, result.stderr.count(b"\n")) == (2, 1) and words.encode() in result.stderr


@pytest.mark.damages_store
def test_verify_names_each_bad_call(folder):
    """It exits 1, also beside --summary and with --json."""
    assert llmfold("replay", folder, "--verify").returncode == 0
    objects = folder / "objects.jsonl"
    objects.write_bytes(objects.read_bytes().replace(b"Second", b"Sec0nd"))
    result = llmfold("replay", folder, "--verify", "--summary")
    assert result.returncode == 1 and b"call 3: object" in result.stdout
    result = llmfold("replay", folder, "--verify", "--summary", "--json")
    assert (result.returncode, [bad["seq"] for bad in json.loads(result.stdout)["verify"]["badCalls"]]) == (1, [3])
    assert llmfold("replay", folder, "--raw").returncode == 1


def test_a_newer_format_says_to_upgrade(folder):
    """Nothing is guessed at."""
    (folder / "session.json").write_text('{"formatVersion": 2}')
    result = llmfold("replay", folder, "--verify")
    assert result.returncode == 2 and b"format version 2" in result.stderr and b"Upgrade" in result.stderr


def test_a_dsh_llm_dump_folder_replays():
    """It has requests and replies, but no wire bytes."""
    folder = need_shared("dumps") / "demo-session"
    assert len(json.loads(llmfold("replay", folder, "--seq", 4).stdout)["messages"]) == 10
    assert "完成" in llmfold("replay", folder, "--response").stdout.decode()
    assert b"no wire bytes" in llmfold("replay", folder, "--raw").stderr
