import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec

import aiohttp
import pytest

from folding.errors import LlmfoldError
from proxy.settings import ConfigFile
from proxy.tracing import traced
from tests.builders import CHAT, MockUpstream, chat_events, chat_request, chat_stream, compact, eventually, replies
from tests.needs import need, need_program

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
HEADERS = {"traceparent": f"00-{TRACE}-{PARENT}-01", "Authorization": "Bearer key-0123456789abcdefghij"}
USAGE = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}}


@pytest.fixture
async def collector(monkeypatch):
    """Keeps what it is sent; `spans()` reads that with OpenTelemetry's own protobuf schema."""
    need(find_spec("opentelemetry"), "the otel extra")
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    def plain(value):
        found = getattr(value, value.WhichOneof("value"))
        return list(map(plain, found.values)) if value.HasField("array_value") else found

    def spans():
        batches = [ExportTraceServiceRequest.FromString(seen.body).resource_spans[0] for seen in mock.seen]
        found = [span for batch in batches for span in batch.scope_spans[0].spans]
        return [(span, {item.key: plain(item.value) for item in span.attributes}) for span in found]

    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
    mock = await MockUpstream().start()
    mock.respond, mock.spans = replies([], content_type="application/x-protobuf"), spans
    mock.url = mock.url.removesuffix("/v1")
    yield mock
    await mock.stop()


async def span_of(running, collector, body, path=CHAT):
    with traced(running.proxy):
        await running.post(body, path, headers=HEADERS)
        return (await eventually(collector.spans))[0]


async def test_a_span_joins_the_callers_trace_and_leads_to_the_call(start_proxy, upstream, collector):
    """It follows the GenAI conventions, and holds no content or key. The header goes on unchanged."""
    upstream.respond = replies(chat_events("REPLY", usage=USAGE))
    running = await start_proxy(otlpEndpoint=collector.url)
    span, attributes = await span_of(running, collector, chat_request("PROMPT", temperature=1, max_tokens=9))
    assert (span.name, span.trace_id.hex(), span.parent_span_id.hex()) == ("chat m", TRACE, PARENT)
    assert span.kind == span.SPAN_KIND_CLIENT and not span.status.code
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m",
        "gen_ai.request.temperature": 1.0,
        "gen_ai.request.max_tokens": 9,
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.cache_read.input_tokens": 60,
        "gen_ai.usage.output_tokens": 7,
        "llmfold.session": "s",
        "llmfold.seq": 1,
    }
    assert {key: attributes[key] for key in expected} == expected
    assert (
        collector.seen[0].target == "/v1/traces" and upstream.seen[0].headers["traceparent"] == HEADERS["traceparent"]
    )
    assert not any(word in collector.seen[0].body for word in (b"PROMPT", b"REPLY", b"key-0123"))


async def test_an_error_gives_its_code_and_not_its_message(start_proxy, upstream, collector, monkeypatch):
    """OpenTelemetry's own variable is enough to turn spans on."""
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    upstream.respond = replies([b'{"error":{"message":"PROMPT is bad","code":"bad"}}'], 400, "application/json")
    span, attributes = await span_of(await start_proxy(), collector, chat_request("PROMPT", model="\ud800"))
    assert (span.status.code, attributes["error.type"]) == (span.status.STATUS_CODE_ERROR, "bad")
    assert b"PROMPT" not in collector.seen[0].body


async def test_content_is_sent_when_asked_for_within_a_limit(start_proxy, upstream, collector):
    """The newest messages are kept."""
    reply = {"content": [{"type": "tool_use", "id": "t", "name": "ls", "input": {}}], "stop_reason": "tool_use"}
    upstream.respond = replies([compact(reply)], content_type="application/json")
    running = await start_proxy(otlpEndpoint=collector.url + "/v1/traces", traceContent=True)
    body = chat_request("oldest", "x" * 500_000, "newest", system="Be brief.")
    _, attributes = await span_of(running, collector, body, "/v1/messages")
    assert json.loads(attributes["gen_ai.system_instructions"]) == [{"type": "text", "content": "Be brief."}]
    sent = attributes["gen_ai.input.messages"]
    assert json.loads(sent)[-1] == {"role": "user", "parts": [{"type": "text", "content": "newest"}]}
    assert len(sent) < 33_000 and "oldest" not in sent
    call = {"type": "tool_call", "id": "t", "name": "ls", "arguments": "{}"}
    output = [{"role": "assistant", "parts": [call], "finish_reason": "tool_call"}]
    assert json.loads(attributes["gen_ai.output.messages"]) == output


async def test_a_dead_collector_costs_calls_nothing(start_proxy, collector, monkeypatch):
    """While an export hangs, calls are answered and stored, and the proxy can end."""
    monkeypatch.setattr("proxy.tracing.exporter.CLOSE_SECONDS", 0.05)
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "64")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "5")
    collector.respond = lambda *_: asyncio.Event().wait()
    running = await start_proxy(otlpEndpoint=f"{collector.url}/?key=SECRET")
    with traced(running.proxy):
        await running.post(chat_request("first"))
        await eventually(lambda: collector.seen)
        for _ in range(80):
            assert (await running.post(chat_request("more")))[1] == chat_stream("Hello")
        assert len((await running.session()).calls) == 81
    assert len(running.said) == 1 and "not taking spans" in running.said[0] and "SECRET" not in running.said[0]


async def test_a_missing_extra_is_named(start_proxy, monkeypatch):
    """With `otlpEndpoint` set, the proxy does not start without it."""
    monkeypatch.setitem(sys.modules, "proxy.tracing.exporter", None)
    running = await start_proxy(otlpEndpoint="http://127.0.0.1:9")
    with pytest.raises(LlmfoldError, match="otel"), traced(running.proxy):
        pass


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


async def test_phoenix_understands_the_spans(serve, upstream, client, tmp_path):
    """A real receiver shows the span under the caller's, with what it sent up to the proxy's exit."""
    url = f"http://127.0.0.1:{(port := free_port())}"
    settings = {"HOST": "127.0.0.1", "PORT": port, "GRPC_PORT": free_port(), "WORKING_DIR": tmp_path}
    settings |= {"TELEMETRY_ENABLED": "false", "ALLOW_EXTERNAL_RESOURCES": "false"}
    settings |= {"DISABLE_AGENT_ASSISTANT": "true", "ENABLE_MCP_SERVER": "false"}
    variables = os.environ | {f"PHOENIX_{name}": str(value) for name, value in settings.items()}
    phoenix = subprocess.Popen([need_program("phoenix"), "serve"], env=variables)

    async def listed(path):
        async with asyncio.timeout(300):
            while True:
                assert phoenix.poll() is None
                with suppress(aiohttp.ClientError):
                    if found := (await (await client.get(url + path)).json()).get("data"):
                        return found
                await asyncio.sleep(0.5)

    try:
        assert await listed("/v1/projects")
        ConfigFile.find().update({"otlpEndpoint": url})
        upstream.respond = replies(chat_events("Hi", usage=USAGE))
        process = serve("--upstream", upstream.url)
        await (await client.post(f"{process.url}/s/s{CHAT}", data=chat_request("a"), headers=HEADERS)).read()
        process.terminate()
        (span,) = await listed("/v1/projects/default/spans")
    finally:
        phoenix.kill()
        phoenix.wait()
    assert span["span_kind"] == "LLM" and span["attributes"]["llm.token_count.prompt_details.cache_read"] == 60
    assert (span["name"], span["context"]["trace_id"], span["parent_id"]) == ("chat m", TRACE, PARENT)
    assert (span["attributes"]["llmfold.seq"], span["attributes"]["gen_ai.usage.input_tokens"]) == (1, 100)
