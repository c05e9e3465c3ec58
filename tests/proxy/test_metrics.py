from prometheus_client.parser import text_string_to_metric_families

from proxy.metrics import MAX_MODELS, Metrics
from tests.builders import chat_events, chat_request, replies

USAGE = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}}


async def scrape(running):
    await running.settle()
    _, page = await running.post(None, "/_llmfold/metrics", session=None, method="GET")
    return [sample for family in text_string_to_metric_families(page.decode()) for sample in family.samples]


def total(samples, name, **labels):
    return sum(s.value for s in samples if s.name == f"llmfold_{name}" and labels.items() <= s.labels.items())


async def test_calls_tokens_latency_and_bytes_are_counted(running, upstream):
    """They agree with the calls and with the disk, and name no session."""
    Metrics(running.proxy)
    upstream.respond = replies(events := chat_events("Hi", usage=USAGE))
    body = chat_request("x" * 50_000)
    for _ in range(3):
        await running.post(body, session="private-name")
    upstream.respond = replies([b"{}"], 429, "application/json")
    await running.post(body, session="private-name")
    await running.post(None, "/v1/models", method="GET")
    samples = await scrape(running)

    assert total(samples, "calls_total", api="chat", model="m", status="2xx", outcome="stop") == 3
    assert total(samples, "calls_total", status="4xx", outcome="error") == 2
    assert [total(samples, "tokens_total", kind=kind) for kind in ("input", "cache_read", "output")] == [120, 180, 21]
    assert total(samples, "call_duration_seconds_bucket", api="chat", le="600.0") == 4
    assert total(samples, "first_token_seconds_count") == 3
    stored = sum(path.stat().st_size for path in (running.folder / "private-name").glob("*.*[lt]"))
    assert total(samples, "stored_bytes_total") == stored
    assert total(samples, "saved_bytes") == 4 * len(body) + 3 * len(b"".join(events)) + 2 - stored
    assert (total(samples, "queued_records"), total(samples, "recording_healthy")) == (0, 1)
    assert "private-name" not in str(samples)


async def test_label_values_are_bounded(running):
    """Past a fixed number, and when they are odd, model names count as `other`."""
    Metrics(running.proxy)
    models = ["x" * 5000, "a\nb", "\ud800", 'quote"\\', *(f"model-{n}" for n in range(MAX_MODELS + 20))]
    for model in models:
        await running.post(chat_request("a", model=model))
    samples = await scrape(running)
    labels = {sample.labels["model"] for sample in samples if "model" in sample.labels}
    assert labels - {""} == {"other", *models[3 : 3 + MAX_MODELS]}
    assert total(samples, "calls_total") == len(models)
