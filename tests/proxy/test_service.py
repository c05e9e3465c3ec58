import asyncio
import json
import os
import re
import signal
import subprocess
import sys

import aiohttp
import pytest

from folding.reader import Session
from proxy.settings import ConfigFile
from tests.builders import (
    CHAT,
    SessionBuilder,
    chat_events,
    chat_request,
    compact,
    eventually,
    http_chunk,
    http_head,
    replies,
)

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
KEY = "key-0123456789abcdefghij"


async def finished(process):
    return (await asyncio.to_thread(process.communicate, timeout=60))[0]


async def test_sigterm_lets_streams_finish_within_the_set_time(serve, upstream, client, recordings):
    """One ends in time and one is cut. Both are stored, no new call is taken, and the exit code is 0."""
    first, *rest = chat_events("Hel", "lo")
    release = asyncio.Event()

    async def respond(seen, writer):
        writer.write(http_head() + http_chunk(first))
        await (release if b"ends" in seen.body else asyncio.Event()).wait()
        writer.write(http_chunk(b"".join(rest)) + http_chunk(b""))

    upstream.respond = respond
    ConfigFile.find().update({"shutdownSeconds": 2})
    process = serve("--upstream", upstream.url)
    ends, hangs = [await client.post(f"{process.url}/s/s{CHAT}", data=chat_request(text)) for text in ("ends", "no")]
    await (await client.get(health := f"{process.url}/_llmfold/health")).read()  # leaves a connection alive
    process.send_signal(signal.SIGTERM)
    while (answer := await client.get(health)).status == 200:
        await answer.read()
    await answer.read()
    late = await client.post(f"{process.url}/s/s{CHAT}", data=chat_request("late"))
    assert (late.status, (await late.json())["error"]["code"], len(upstream.seen)) == (503, "shutting_down", 2)
    release.set()
    assert await ends.read() == first + b"".join(rest)
    with pytest.raises(aiohttp.ClientPayloadError):
        await hangs.read()
    await finished(process)
    assert process.returncode == 0
    reasons = [call.response["reason"] for call in Session(recordings / "s").calls]
    assert (reasons[0]["kind"], reasons[1]["failure"]["code"]) == ("stop", "PROXY_SHUTDOWN")


@pytest.mark.parametrize("log_format", ["text", "json"])
async def test_logs_hold_no_content_or_credential(serve, upstream, client, log_format):
    """Not even where an upstream's error quotes them. In JSON, every line is an object."""
    ConfigFile.find().update({"unknown": 1})
    process = serve("--upstream", f"{upstream.url}?key={KEY}", "--log-format", log_format)
    usage = {"prompt_tokens": 1200, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 600}}
    error = compact({"error": {"message": f"bad PROMPT with {KEY}", "code": "bad_thing"}})
    for upstream.respond in (replies(chat_events("REPLY", usage=usage)), replies([error], 400, "application/json")):
        headers = {"Authorization": f"Bearer {KEY}"}
        await (await client.post(f"{process.url}/s/s{CHAT}", data=chat_request("PROMPT"), headers=headers)).read()
    process.terminate()
    log = await asyncio.to_thread(process.stdout.read)
    assert not re.search(f"PROMPT|REPLY|{KEY}", log)
    if log_format == "text":
        assert re.search(r"s #1  m  \+1/1 msgs  1,200 in, 3 out  50% cached  .* stop\n.*#2 .*error 400: bad_thing", log)
    else:
        good, bad = [line for line in map(json.loads, log.splitlines()) if line["event"] == "call"]
        assert (good["session"], good["seq"], good["outcome"], good["usage"]["inputTokens"]) == ("s", 1, "stop", 600)
        assert (bad["status"], bad["code"], bad["record"]) == (400, "bad_thing", "stored")


async def test_an_unread_log_holds_up_neither_calls_nor_ctrl_c(serve, upstream, client, recordings):
    """With its pipe full, the proxy still stores every call, and cuts the open one long before the set time."""
    ConfigFile.find().update({"shutdownSeconds": 3600})
    process = serve("--upstream", upstream.url, "--log-format", "json")
    url = f"{process.url}/s/s{CHAT}"
    for _ in range(250):
        await (await client.post(url, data=chat_request("a", model="m" * 200))).read()
    upstream.respond = lambda _, writer: writer.write(http_head()) or asyncio.Event().wait()
    async with client.post(url, data=chat_request("open")):
        process.send_signal(signal.SIGINT)
        await eventually(lambda: process.poll() is not None)
    assert process.returncode == 0 and process.stdout.read().count('"call"') < 250
    assert sum(bool(call.response) for call in Session(recordings / "s").calls) == 251


async def test_the_metrics_port_forwards_nothing(serve, upstream, client):
    """It has the two pages, for any `Host`."""
    ConfigFile.find().update({"metricsPort": 0})
    lines = serve("--upstream", upstream.url).stdout
    port = next(found[1] for line in lines if (found := re.search(r"Metrics: +127.0.0.1 port (\d+)", line)))
    for path, status in [("/_llmfold/health", 200), ("/_llmfold/metrics", 200), ("/v1/models", 404)]:
        assert (await client.get(f"http://127.0.0.1:{port}{path}", headers={"Host": "pod"})).status == status
    assert not upstream.seen


async def test_retention_in_the_config_applies_while_serving(serve, recordings):
    """Only what is past the limit goes."""
    for name in ("old", "new"):
        SessionBuilder(recordings / name).add(chat_request("a"))
    for path in (recordings / "old").iterdir():
        os.utime(path, (1e9, 1e9))
    ConfigFile.find().update({"retentionDays": 30})
    serve()
    await eventually(lambda: [path.name for path in recordings.iterdir()] == ["new"])


def test_the_probe_fails_once_the_proxy_is_gone(serve, monkeypatch):
    """It finds the port as the proxy does, and a bad edit of the config gets no container restarted."""
    process = serve()
    probe, port = [sys.executable, "-m", "proxy.probe"], process.url.rpartition(":")[2]
    ConfigFile.find().update({"Port": int(port)})
    assert subprocess.run(probe, capture_output=True).returncode == 0
    ConfigFile.find().path.write_text("{")
    monkeypatch.setenv("LLMFOLD_PORT", port)
    assert json.loads(subprocess.check_output(probe))["status"] == "ok"
    process.terminate()
    process.wait()
    assert subprocess.run(probe, capture_output=True).returncode == 1


def test_a_default_proxy_loads_no_optional_library():
    """They would cost memory on every machine of a fleet."""
    code = "import sys, proxy.commands.serve, proxy.service; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"prometheus_client", "opentelemetry", "pyarrow", "rich", "replay.analysis"} & set(loaded)
