"""`llmfold run` records one program, leaves it its output and exit code, and says what happened."""

import json
import os
import shlex
import socket
import sys

import pytest

from folding.locate import session_folders
from folding.reader import Session
from tests.agents.upstream import ScriptedUpstream
from tests.builders import LLMFOLD, llmfold

# Each argument is the headers of one call. It reads the environment as the SDKs do, proxy variables included.
CLIENT = """
import json, os, sys, urllib.error, urllib.request
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "word " * 410}]}).encode()
for headers in sys.argv[1:]:
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, json.loads(headers))
    try:
        reply = urllib.request.urlopen(request)
        reply.read()  # else it may hang up first, and the call is aborted
        print(reply.status)
    except urllib.error.HTTPError as error:
        print(error.status)
"""


def client(*calls):
    return [sys.executable, "-c", CLIENT, *map(json.dumps, calls or [{}])]


def stored(recordings):
    return {session.id: session for session in map(Session, session_folders(recordings))}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model(monkeypatch):
    with ScriptedUpstream() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


def test_the_report_has_calls_tokens_cache_share_and_a_command_that_works(model, tmp_path):
    result = llmfold("run", "--dir", tmp_path / "a b", "--", *client({}, {}), text=True)
    assert (result.returncode, result.stdout) == (0, "200\n200\n")
    first, tokens, advice = result.stderr.splitlines()
    assert first == f"llmfold: Recorded 2 calls to {model.url}."
    assert tokens == "  Tokens:  1,026 in (50% from the cache), 14 out"
    assert llmfold(*shlex.split(advice)[2:]).returncode == 0


def test_the_program_keeps_its_input_output_arguments_and_exit_code():
    code = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read()); print(sys.argv[1:]); sys.exit(7)"
    result = llmfold("run", sys.executable, "-c", code, "--session", "--", "-h", "*", input=b"\xff\0")
    assert (result.returncode, result.stdout.strip()) == (7, b"\xff\0['--session', '--', '-h', '*']")
    assert b"No call arrived" in result.stderr
    assert b"exited with code 7" in result.stderr
    assert b"OPENAI_BASE_URL" in result.stderr


def test_a_known_header_outranks_the_runs_session_and_resumes_its_own(model, recordings):
    parent, child = {"x-session-id": "main"}, {"x-session-id": "sub", "x-parent-session-id": "main"}
    llmfold("run", "--", *client({}, parent))
    report = llmfold("run", "--", *client(parent, child, child), text=True).stderr
    sessions = stored(recordings)
    assert len(sessions.pop("main").calls) == 2
    assert sessions.pop("sub").info["parentSession"] == "main"
    assert [len(session.calls) for session in sessions.values()] == [1]
    assert "explain main" in report
    assert "explain sub" not in report


def test_a_named_session_outranks_headers_which_are_still_stored(model, recordings):
    llmfold("run", "--session", "../a b", "--", *client({"x-session-id": "own", "x-parent-session-id": "p"}))
    [(name, session)] = stored(recordings).items()
    assert (name, session.calls[0].wire["headers"]["x-session-id"]) == ("../a b", "own")
    assert "parentSession" not in session.info


def test_nested_runs_each_record_a_call_once(model, recordings):
    result = llmfold("run", "--", *LLMFOLD, "run", "--", *client({"x-session-id": "agent"}))
    assert result.stdout.strip() == b"200"
    assert [seen["path"] for seen in model.seen] == ["/v1/chat/completions"]
    assert [len(session.calls) for session in stored(recordings).values()] == [1, 1]


def test_a_company_proxy_does_not_get_the_calls(model, monkeypatch):
    with ScriptedUpstream() as company:
        monkeypatch.setenv("http_proxy", company.origin)
        assert llmfold("run", "--", *client()).stdout.strip() == b"200"
    assert (len(model.seen), company.seen) == (1, [])


def test_failed_calls_are_reported_with_their_cause():
    result = llmfold("run", "--", *client(), text=True)
    assert (result.returncode, result.stdout) == (0, "502\n")
    assert "Failed:  1 call; the last: error 502: llmfold: cannot reach the upstream" in result.stderr


def test_a_cassette_records_then_plays_and_a_miss_fails_the_run(model, recordings):
    def run(*calls):
        return llmfold("run", "--cassette", "tapes/one", "--", *client(*calls), text=True)

    assert "Recorded 1 call into" in run({}).stderr
    played, missed = run({}), run({}, {})
    assert (played.returncode, played.stdout, missed.returncode, missed.stdout) == (0, "200\n", 1, "200\n400\n")
    assert "No call arrived" not in played.stderr
    assert (len(model.seen), stored(recordings)) == (1, {})


def test_a_server_that_is_not_certain_stops_a_cassettes_recording_but_not_its_playback(model, tmp_path, monkeypatch):
    assert llmfold("run", "--cassette", "tapes/one", "--", *client()).returncode == 0
    monkeypatch.delenv("OPENAI_BASE_URL")
    (tmp_path / ".env").write_text(f"OPENAI_BASE_URL={model.url}")
    assert llmfold("run", "--cassette", "tapes/one", "--", *client()).stdout.strip() == b"200"
    assert b"cannot tell" in llmfold("run", "--cassette", "tapes/two", "--", *client()).stderr
    assert (len(model.seen), os.listdir("tapes")) == (1, ["one"])


def test_a_call_without_the_path_of_its_base_url_is_refused_and_reported(model):
    code = CLIENT.replace('os.environ["OPENAI_BASE_URL"]', 'os.environ["OPENAI_BASE_URL"].partition("/u/")[0]')
    result = llmfold("run", "--", sys.executable, "-c", code, "{}", text=True)
    assert (result.stdout, model.seen) == ("400\n", [])
    assert result.stderr.startswith("llmfold: A call was not sent: the program left out the path")
    assert "No call arrived" not in result.stderr


def test_the_inspector_is_announced_before_the_program_starts():
    result = llmfold("run", "--ui", "--", sys.executable, "-c", "exit('started')", text=True)
    assert result.returncode == 1
    assert result.stderr.index("Inspector: http://127.0.0.1") < result.stderr.index("started")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Name a program"),
        (["--", "no-such-program"], "Cannot run 'no-such-program': there is no such program on the PATH."),
        (["--", "./config.json"], "it is not executable"),
        (["--upstream", "localhost:11434", "MARK"], "--upstream: must be an http:// or https:// URL"),
        (["--upstream", "", "MARK"], "--upstream is empty"),
        (["--port", "TAKEN", "MARK"], "is in use"),
        (["--dir", "config.json", "MARK"], "it is not a folder"),
        (["--cassette", "tapes/none", "--record", "never", "MARK"], "tapes/none"),
    ],
)
def test_a_wrong_call_gets_one_line_and_starts_nothing(arguments, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        words = {"TAKEN": [taken.getsockname()[1]], "MARK": [sys.executable, "-c", "open('started', 'w')"]}
        result = llmfold("run", *(word for each in arguments for word in words.get(each, [each])), text=True)
    [line] = result.stderr.splitlines()
    assert cause in line
    assert (result.returncode, result.stdout, os.path.exists("started")) == (2, "", False)


def test_a_cassette_flag_without_its_folder_is_refused(tmp_path):
    result = llmfold("run", "--cassette", "--", sys.executable, "-V", text=True)
    assert (result.returncode, result.stdout, "needs a folder" in result.stderr) == (2, "", True)


def test_the_tokens_follow_the_line_that_they_belong_to(model):
    result = llmfold("run", "--cassette", "tape", "--", sys.executable, "-c", CLIENT + "sys.exit(3)", "{}", text=True)
    starts = [line.removeprefix("llmfold: ").split()[0] for line in result.stderr.splitlines()]
    assert starts == ["The", "Recorded", "Tokens:"]
