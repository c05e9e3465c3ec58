"""Against a real llama.cpp, every planted breaker is found, with the loss that the server's own tokenizer shows.

Needs `llama-server` on PATH, and LLMFOLD_TEST_GGUF naming the file that smol_gguf.py makes. See docs/explain.md.
"""

import json
import os
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress

import pytest

from tests.builders import llmfold
from tests.needs import need, need_program, opt_in
from tests.replay import scenes
from tests.replay.breakers import BREAKERS, HARMLESS, SUB_AGENT, SYSTEM, child, parent, with_trailing_clock

pytestmark = opt_in("llama")
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def post(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with DIRECT.open(request, timeout=120) as response:
        return json.load(response)


@pytest.fixture(scope="module")
def llama():
    """One slot and no spare cache, so that another conversation evicts the first."""
    program, model = need_program("llama-server"), need(os.environ.get("LLMFOLD_TEST_GGUF"), "LLMFOLD_TEST_GGUF")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} -t 1 -np 1 -c 4096 --cache-ram 0 --offline".split()
    server = subprocess.Popen([program, "-m", model, *flags], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 60
    try:
        while True:
            with suppress(OSError), DIRECT.open(f"{url}/health"):
                break
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(0.2)
        yield url
    finally:
        server.terminate()
        server.wait()


@pytest.fixture
def breaks(llama, serve):
    def record(*bodies, api="chat"):
        proxy = serve("--upstream", f"{llama}/v1")
        for body in bodies:
            post(f"{proxy.url}/s/s{scenes.PATHS[api]}", body)
        proxy.terminate()
        proxy.wait()
        return json.loads(llmfold("explain", "s", "--json").stdout)["cacheBreaks"]

    return record


def tokens(llama, body):
    return post(f"{llama}/tokenize", {"content": post(f"{llama}/apply-template", body)["prompt"]})["tokens"]


@pytest.mark.parametrize("name", BREAKERS)
def test_breakers(llama, breaks, name):
    """The loss is what lies past the longest run of tokens that the two prompts share."""
    case = BREAKERS[name]
    (found,) = breaks(parent(), child(case.change))
    before, after = tokens(llama, parent()), tokens(llama, child(case.change))
    broken = min(len(before), len(after)) - len(os.path.commonprefix([before, after]))  # noqa: RUF071
    assert (found["verdict"], found["cause"], found["path"], found["offset"]) == ("confirmed", *case[1:4])
    assert found["lostTokens"] == pytest.approx(broken, abs=1)


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_changes(breaks, name):
    """None raises an alarm."""
    assert breaks(parent(), child(HARMLESS[name])) == []


def test_a_clock_at_the_end(breaks):
    """The fix that we recommend passes."""
    second = with_trailing_clock(child(HARMLESS["nothing"]), "09:14:36")
    assert breaks(with_trailing_clock(parent(), "09:14:07"), second) == []


@pytest.mark.parametrize(("api", "path"), [("responses", "instructions"), ("messages", "system")])
@pytest.mark.parametrize("time", [":07", ":36"])
def test_a_clock_on_the_other_apis(breaks, api, path, time):
    """It is found where it moves, and not where it stands still."""
    first = [scenes.user("Count the jars on these shelves: " + ", ".join(map(str, range(40))))]
    second = [*first, scenes.said("Forty."), scenes.user("And without the first?")]
    limit = {"max_tokens" if api == "messages" else "max_output_tokens": 2}
    calls = ((first, SYSTEM), (second, SYSTEM.replace(":07", time)))
    found = breaks(*(scenes.request(api, history, system, (), **limit) for history, system in calls), api=api)
    assert [(b["verdict"], b["cause"], b["path"]) for b in found] == [("confirmed", "clock", path)] * (time != ":07")


def test_eviction(llama, breaks):
    """A sub-agent takes the only slot."""
    (found,) = breaks(parent(), SUB_AGENT, child(HARMLESS["nothing"]))
    assert (found["seq"], found["parent"], found["verdict"]) == (3, 1, "upstream")
    assert found["lostTokens"] == pytest.approx(len(tokens(llama, parent())), abs=5)


@pytest.mark.parametrize("stream", [False, True])
def test_the_official_sdks_on_all_three_apis(llama, serve, stream):
    """What was recorded is what each SDK saw, and it verifies."""
    import anthropic
    import openai

    proxy = serve("--upstream", f"{llama}/v1")
    base, asked = f"{proxy.url}/s/s", [{"role": "user", "content": "Name three fruits."}]
    client, other = openai.OpenAI(base_url=f"{base}/v1", api_key="x"), anthropic.Anthropic(base_url=base, api_key="x")
    chat = client.chat.completions.create(model="smol", messages=asked, max_tokens=12, stream=stream)
    said = [
        "".join(c.choices[0].delta.content or "" for c in chat if c.choices)
        if stream
        else chat.choices[0].message.content
    ]
    response = client.responses.create(model="smol", input=asked, max_output_tokens=12, stream=stream)
    said.append(
        "".join(e.delta for e in response if e.type == "response.output_text.delta") if stream else response.output_text
    )
    message = other.messages.create(model="smol", messages=asked, max_tokens=12, stream=stream)
    said.append(
        "".join(e.delta.text for e in message if e.type == "content_block_delta") if stream else message.content[0].text
    )
    proxy.terminate()
    proxy.wait()
    summary = json.loads(llmfold("replay", "s", "--summary", "--verify", "--json", check=True).stdout)
    assert [call["said"] for call in summary["calls"]] == [" ".join(text.split()) for text in said]
    assert all(call["tokens"]["prompt"] and call["outcome"] in ("stop", "max-tokens") for call in summary["calls"])
