"""`llmfold resend` sends what was recorded, with the changes asked for, and records the new call."""

import asyncio
import json

import pytest

from folding.reader import Session
from proxy.settings import ConfigFile
from tests.builders import CHAT, MockUpstream, chat_events, chat_request, llmfold, replies
from tests.fake_secrets import KEY

ODD = b'{ "model" : "m", "seed":18446744073709551617, "messages":[{"role":"user","content":"caf\\u00e9"}], "t":1.0 }'
USAGE = {"prompt_tokens": 1200, "completion_tokens": 34}


@pytest.fixture
async def recorded(running, upstream):
    upstream.respond = replies(chat_events("The first answer.", usage=USAGE))
    headers = {"Authorization": "Bearer old", "Content-Type": "application/json", "traceparent": "00-1"}
    await running.post(chat_request("earlier"), headers=headers)
    await running.post(ODD, f"{CHAT}?api-version=1&key=old", headers=headers)
    await running.post(b'{"input":"x"}', "/v1/embeddings")
    await running.session()
    upstream.respond = replies(chat_events("안녕 \x1b[2J" + "long " * 30 + "end.", usage=USAGE))
    upstream.seen.clear()
    ConfigFile.find().update({"upstream": None, "prices": {"m": {"input": 1000, "output": 0}}})


async def resend(*flags):
    return await asyncio.to_thread(llmfold, "resend", "s", *flags)


async def test_exactly_and_side_by_side(recorded, upstream, recordings, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    result = await resend()
    (seen,) = upstream.seen
    assert (result.returncode, seen.body, seen.target) == (0, ODD, f"{CHAT}?api-version=1")
    assert seen.headers["Content-Type"] == "application/json"
    assert KEY not in str(seen) and "traceparent" not in seen.headers
    new = Session(recordings / "s-resend")
    assert (new.request_bytes(new.call()), new.info.get("parentSession")) == (ODD, None)  # it is no sub-agent
    assert len(Session(recordings / "s").calls) == 3
    rows = {line[:13].strip(): line[13:].split() for line in result.stdout.decode().splitlines()}
    assert (rows["Tokens in"], rows["Tokens out"], rows["Cost"]) == (["1,200"] * 2, ["34"] * 2, ["$1.20"] * 2)
    assert rows["Reply"][:5] == ["The", "first", "answer.", "안녕", "\\x1b[2Jlong"] and rows[""][-1] == "end."
    assert len(rows["Time"]) == 4


async def test_seq_model_set_session_and_json(recorded, upstream, recordings):
    sets = ["temperature=0.5", "messages[-1].content=a=b", 'messages[1]={"role":"user"}', "reasoning.effort=low"]
    result = await resend("--seq", 1, "--model", "big", "--session", "trial", "--json", *(f"--set={s}" for s in sets))
    assert json.loads(upstream.seen[0].body) == {
        "model": "big",
        "messages": [{"role": "user", "content": "a=b"}, {"role": "user"}],
        "temperature": 0.5,
        "reasoning": {"effort": "low"},
    }
    both = json.loads(result.stdout)
    assert [(side["session"], side["model"]) for side in both.values()] == [("s", "m"), ("trial", "big")]
    assert both["resent"]["tokens"]["output"] == 34


async def test_latest_is_never_a_resend(recorded, upstream):
    for flags in (["--model", "big"], []):
        await asyncio.to_thread(llmfold, "resend", "latest", *flags)
    assert [json.loads(seen.body)["model"] for seen in upstream.seen] == ["big", "m"]


async def test_another_upstream_gets_the_named_key_which_is_stored_nowhere(recorded, upstream, recordings, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", KEY)
    other = await MockUpstream().start()
    other.respond = replies([json.dumps({"error": {"message": f"Bad key {KEY}"}}).encode()], 401, "application/json")
    ConfigFile.find().update({"upstreams": {"other": other.url}})
    results = [await resend("--upstream", where, "--key-env", "OTHER_KEY") for where in (other.url, "other")]
    keyless = await resend("--upstream", other.url)
    await other.stop()
    assert [seen.headers.get("Authorization") for seen in other.seen] == [f"Bearer {KEY}"] * 2 + [None]
    assert not upstream.seen
    assert [result.returncode for result in results] == [1, 1] and b"--key-env" in keyless.stderr
    session = Session(recordings / "s-resend")
    stored = [session.response_body(call)[0] for call in session.calls[:2]] + [str(session.calls[:2]).encode()]
    assert KEY.encode() not in b"".join([*stored, *(result.stdout + result.stderr for result in results)])


async def test_a_redirect_does_not_carry_the_key_on(recorded, upstream, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", KEY)
    other = await MockUpstream().start()
    upstream.respond = replies([], 307, extra=b"Location: %b/chat/completions\r\n" % other.url.encode())
    result = await resend("--upstream", upstream.url, "--key-env", "OTHER_KEY")
    await other.stop()
    assert (result.returncode, other.seen) == (1, [])


async def test_wrong_calls_send_nothing(recorded, upstream, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", KEY)
    cases = {
        "Only the recording says": ["--key-env", "OTHER_KEY"],
        "UNSET is not set": ["--upstream", upstream.url, "--key-env", "UNSET"],
        "not the key": ["--key-env", KEY],
        "no call 9": ["--seq", "9"],
        "is not PATH=VALUE": ["--set", "temperature"],
        "model is no object": ["--set", "model.a=1"],
        "the length of messages is 1": ["--set", "messages[5].content=x"],
    }
    for cause, result in zip(cases, await asyncio.gather(*(resend(*flags) for flags in cases.values())), strict=True):
        assert (result.returncode, result.stderr.count(b"\n")) == (2, 1)
        assert cause in result.stderr.decode() and KEY not in result.stderr.decode()
    assert not upstream.seen
