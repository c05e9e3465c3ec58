"""Agents run to the same result from a cassette, with the upstream stopped."""

import json
import os
import re
import sys

import pytest

from tests.agents.sandbox import AGENTS, Sandbox
from tests.agents.upstream import ANSWER, NOTES, READ, ScriptedUpstream
from tests.builders import CHAT, ROOT, SessionBuilder, chat_request, llmfold
from tests.needs import opt_in

SDK_AGENT = """
import json, pathlib, sys, openai
client = openai.OpenAI(api_key="made-up")
schema = {"type": "object", "properties": {"command": {"type": "string"}}}
tools = [{"type": "function", "function": {"name": "bash", "parameters": schema}}]
messages = [{"role": "user", "content": sys.argv[1]}]
while True:
    try:
        with client.chat.completions.stream(model="m", messages=messages, tools=tools) as stream:
            reply = stream.get_final_completion().choices[0].message
    except openai.BadRequestError:
        sys.exit()  # hides the failure, as agents do
    print(reply.content)
    if not reply.tool_calls:
        break
    messages.append(reply.to_dict())
    for call in reply.tool_calls:
        path = pathlib.Path(json.loads(call.function.arguments)["command"].split()[1])
        result = path.read_text() if path.exists() else "No such file."
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
"""


def test_an_agent_on_the_official_sdk(tmp_path, cassette):
    def run(*flags):
        return llmfold("run", "--cassette", cassette, *flags, "--", sys.executable, "-c", SDK_AGENT, READ, cwd=tmp_path)

    (tmp_path / "notes.txt").write_text(NOTES)
    with ScriptedUpstream() as model:
        recorded = run("--upstream", model.origin)
    assert (recorded.returncode, len(model.seen)) == (0, 3), recorded.stderr
    assert ANSWER in recorded.stdout.decode()
    played = run()
    assert (played.returncode, played.stdout) == (0, recorded.stdout), played.stderr

    (tmp_path / "notes.txt").write_text("The launch code is lime.")
    missed = run()
    assert missed.returncode == 1
    for said in ("1 call missed", "call 2, which first differs at messages[2].content", "2 recorded calls (calls 2-3)"):
        assert said in missed.stderr.decode()


@pytest.mark.damages_store
def test_a_bad_start_gets_one_line_and_no_program(tmp_path, cassette):
    def refused(*flags):
        result = llmfold("run", "--cassette", cassette, *flags, "--", sys.executable, "-c", "print('started')")
        assert (result.stdout, result.stderr.count(b"\n")) == (b"", 1) and result.returncode
        return result.stderr.decode()

    assert "no cassette" in refused("--record", "never")
    cassette.mkdir(parents=True)
    (cassette / "requests.jsonl").write_text("<<<<<<< HEAD\n")
    assert "is damaged" in refused()
    (cassette / "requests.jsonl").unlink()
    SessionBuilder(cassette).add(chat_request("a"), b"{}")
    (rows := cassette / "requests.jsonl").write_bytes(rows.read_bytes().replace(b'"method"', b'"mithod"'))
    assert "call 1: its row is damaged" in refused()
    (tmp_path / "rules.json").write_text(json.dumps({"playback": {"mask": ["("]}}))
    assert "not a regular expression" in refused("--config", tmp_path / "rules.json")


@pytest.mark.skipif(os.name == "nt", reason="needs SIGTERM")
async def test_serve_records_and_then_plays(serve, upstream, client, cassette):
    bodies = []
    for flags in (["--upstream", upstream.url], []):
        process = serve("--cassette", cassette, *flags)
        async with client.post(process.url + CHAT, data=chat_request("a")) as response:
            bodies.append(await response.read())
        process.terminate()
        assert process.wait(60) == 0
    assert f" {cassette.name} (played) " in process.stdout.read()
    assert (bodies[0], len(upstream.seen)) == (bodies[1], 1)


@opt_in("agents")
@pytest.mark.parametrize("name", ["claude", "codex", "opencode"])
def test_a_real_coding_agent_with_the_rules_of_the_manual(tmp_path, cassette, name):
    rules = re.search(rf"(?im)^\| {name} .*`(.*)`", (ROOT / "docs" / "playback.md").read_text("utf-8"))[1]
    (config := tmp_path / "rules.json").write_text(json.dumps({"playback": json.loads(rules)}))
    command, flags = AGENTS[name].command(READ), ["--cassette", cassette, "--config", config]
    with Sandbox(tmp_path) as box:
        recorded = box.record(command, "--upstream", box.origin if name == "claude" else box.url, *flags)
        assert (recorded.returncode, ANSWER in recorded.stdout) == (0, True), recorded.stderr
        assert len(box.seen()) >= 3
        box.stop_upstream()
        played = box.record(command, *flags)
    assert (played.returncode, played.stdout) == (0, recorded.stdout), played.stderr
    assert "Unused" not in played.stderr
