"""The official SDKs see through the proxy what they see without it, and the recording holds what they saw."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest

from folding.layout import RESPONSES
from folding.locate import session_folders
from folding.reader import Session
from tests.agents.upstream import ANSWER, ScriptedUpstream
from tests.builders import eventually, llmfold

AGENT = [sys.executable, "-m", "tests.agents.sdk_agent"]
KEYS = {"OPENAI_API_KEY": "made-up-for-openai", "ANTHROPIC_API_KEY": "made-up-for-anthropic"}


def pointed_at(openai, anthropic):
    return os.environ | KEYS | {"OPENAI_BASE_URL": f"{openai}/v1", "ANTHROPIC_BASE_URL": anthropic}


def check(printed, recordings):
    seen = json.loads(printed)
    assert len(seen) == 12
    assert all(
        [text for text, _ in steps] == ["I will read the notes.", "Now the list.", ANSWER] for steps in seen.values()
    )
    [folder] = session_folders(recordings)
    calls = Session(folder).calls
    assert Counter(call.wire["api"] for call in calls) == {"chat": 12, "responses": 12, "messages": 12}
    stored = [[call.response["blocks"][0]["text"], call.response["usage"]["outputTokens"]] for call in calls]
    assert stored == [step for steps in seen.values() for step in steps]
    assert [call.response["reason"]["kind"] for call in calls] == ["tool-calls", "tool-calls", "stop"] * 12
    assert llmfold("replay", folder, "--verify").returncode == 0
    return calls


@pytest.fixture
def model():
    with ScriptedUpstream() as server:
        yield server


async def test_through_serve(model, serve, recordings):
    base = serve("--upstream", model.url).url + "/s/sdks"
    printed = subprocess.check_output(AGENT, env=pointed_at(base, base))
    await eventually(lambda: (recordings / "sdks" / RESPONSES).read_bytes().count(b"\n") == 36)
    check(printed, recordings)


def test_through_run_each_key_reaches_only_its_own_server(model, recordings):
    with ScriptedUpstream() as other:
        result = llmfold("run", "--", *AGENT, env=pointed_at(model.origin, f"{other.origin}/anthropic"))
    assert result.returncode == 0, result.stderr
    calls = check(result.stdout, recordings)
    assert {seen["path"] for seen in model.seen} == {"/v1/chat/completions", "/v1/responses"}
    assert {seen["path"] for seen in other.seen} == {"/anthropic/v1/messages"}
    assert "for-anthropic" not in str(model.seen)
    assert "for-openai" not in str(other.seen)
    output = sum(call.response["usage"]["outputTokens"] for call in calls)
    assert b"Recorded 36 calls" in result.stderr
    assert f" {output:,} out".encode() in result.stderr
