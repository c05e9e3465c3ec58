"""Replies are judged by their content, in dialects and with faults that no recorded case has."""

import json
import random
import re

import pytest

from folding.apis import Cut, api_for, api_named, assemble, history_key
from folding.apis.runs import merged_events
from folding.apis.usage import read_cost, read_usage
from folding.jsonvalue import dumps

GONE = Cut("aborted", "the client hung up", "ABORTED")


def stream(*events):
    return b"".join(b"data: %b\n\n" % (e if isinstance(e, bytes) else json.dumps(e).encode()) for e in events)


def delta(finish=None, **fields):
    return {"id": "c", "model": "m", "choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def fragment(arguments, name=None, **fields):
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def block_delta(index, **fields):
    return {"type": "content_block_delta", "index": index, "delta": fields}


def read(body, api="chat", status=200, cut=None):
    api = api_named(api) if isinstance(api, str) else api
    return assemble(api, body, status=status, content_type="text/event-stream", cut=cut)


STREAMS = {
    "chat": [delta(content="Hi"), fragment('{"a":1}', "f", id="1", index=0), delta("tool_calls")],
    "responses": [
        {"type": "response.output_text.delta", "output_index": 0, "delta": "Hi"},
        {
            "type": "response.output_item.added",
            "output_index": 1,
            "item": {"type": "function_call", "call_id": "1", "name": "f"},
        },
        {"type": "response.function_call_arguments.delta", "output_index": 1, "delta": '{"a":1}'},
        {"type": "response.completed", "response": {"status": "completed", "output": []}},
    ],
    "messages": [
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi"}},
        {
            "type": "content_block_start",
            "index": 1,
            "content_block": {"type": "tool_use", "id": "1", "name": "f", "input": {}},
        },
        {"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": '{"a":1}'}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
    ],
}
TEXT, CALL = {"type": "text", "text": "Hi"}, {"type": "tool-call", "id": "1", "name": "f", "arguments": '{"a":1}'}


@pytest.mark.parametrize("api", STREAMS)
def test_a_cut_counts_only_before_the_end(api):
    """An interrupted reply keeps its text and drops its calls."""
    whole = read(stream(*STREAMS[api]), api, cut=GONE)
    assert (whole.blocks, whole.reason, whole.interrupted) == ([TEXT, CALL], {"kind": "tool-calls"}, False)
    part = stream(*STREAMS[api])[:-9]
    for cut, kind in ((GONE, "aborted"), (None, None)):
        reply = read(part, api, cut=cut)
        assert (reply.blocks, reply.dropped, reply.interrupted) == ([TEXT], [CALL], True)
        assert (reply.reason and reply.reason["kind"]) == kind


def test_running_out_of_tokens_drops_calls():
    """But is no interruption."""
    reply = read(stream(*STREAMS["chat"][:2], delta("length")))
    assert (reply.reason, reply.dropped, reply.interrupted) == ({"kind": "max-tokens"}, [CALL], False)


@pytest.mark.parametrize(
    ("fragments", "expected"),
    [
        ([fragment("{}", "f", id="1", index=0), fragment("{}", "g", id="2", index=0)], [("f", "{}"), ("g", "{}")]),
        ([fragment("{}", "f"), fragment("{", "f"), fragment("}")], [("f", "{}"), ("f", "{}")]),
        ([fragment("{}", "f", index=0), fragment("{}", "f", index=0)], [("f", "{}"), ("f", "{}")]),
        ([fragment("{", "f", index=0), fragment("}", "f", index=0)], [("f", "{}")]),
        ([fragment("[", "f", index=0), fragment("{", "g", index=1), fragment("]", index=0)], [("f", "[]"), ("g", "{")]),
        ([fragment("{", "f", id="1", index=0), fragment("}", id="other", index=0)], [("f", "{}")]),
        ([fragment("{", "f", id="1", index=0), fragment("}", id="1", index=1)], [("f", "{}")]),
        ([fragment("{}", "f", id="0", index=0), fragment("{}", "g", id="0", index=0)], [("f", "{}"), ("g", "{}")]),
        ([fragment({"a": 1}, "f")], [("f", '{"a":1}')]),
        (
            [delta(function_call={"name": "f", "arguments": "{"}), delta(function_call={"arguments": "}"})],
            [("f", "{}")],
        ),
    ],
)
def test_fragments_find_their_call(fragments, expected):
    """With or without ids and indices."""
    assert [(b["name"], b["arguments"]) for b in read(stream(*fragments, b"[DONE]")).blocks] == expected


def test_a_block_that_starts_at_a_used_index_is_another():
    """Some servers that imitate Messages number every block 0."""
    text, start, arguments, end = STREAMS["messages"]
    assert read(stream(text, start | {"index": 0}, arguments | {"index": 0}, end), "messages").blocks == [TEXT, CALL]


def test_a_delta_with_only_an_item_id_finds_its_item():
    """Although the item was announced by its index."""
    text, added, arguments, end = STREAMS["responses"]
    added = added | {"item": added["item"] | {"id": "i"}}
    arguments = arguments | {"output_index": None, "item_id": "i"}
    assert read(stream(text, added, arguments, end), "responses").blocks == [TEXT, CALL]


def test_a_gateways_own_error_under_status_200():
    """It has a message and no choices."""
    assert read(b'{"code":500,"msg":"Broke"}').reason["failure"] == {"message": "Broke", "code": "500"}
    assert read(b'{"msg":"fine","choices":[{"message":{"content":"Hi"}}]}').reason == {"kind": "stop"}


def test_a_character_split_between_deltas_is_joined():
    """A half with no partner is kept as it came."""
    reply = read(stream(delta(content="\ud83d"), delta(content="\ude42 \ud83d"), b"[DONE]"))
    assert reply.blocks == [{"type": "text", "text": "🙂 \ud83d"}]


def test_the_first_token_is_the_first_output():
    """Comments and an empty opening delta are not."""
    head = b": wait\n\n" + stream(delta(role="assistant", content=""))
    assert len(head) <= read(head + stream(delta(content="a"), delta(content="a"))).first_token_offset < len(head) + 9


@pytest.mark.parametrize(
    "tail",
    [
        b'data: {"error":"Broke"}\n\n',
        b"event: error\ndata: Broke\n\n",
        b'error: {"message":"Broke"}\n\n',
        b'[{\n"error": {"message": "Broke"}\n}]',
        stream(
            {**delta(content="!"), "choices": [{"index": 0, "delta": {"content": ""}, "error": {"message": "Broke"}}]}
        ),
    ],
)
def test_errors_inside_a_good_stream(tail):
    """However they are written."""
    reply = read(stream(delta(content="H"), delta(content="i")) + tail)
    assert (reply.reason["failure"]["message"], reply.blocks) == ("Broke", [TEXT])


def test_pages_that_are_no_reply():
    """Their words are the message, whatever the status."""
    page = b"<html><style>p{}</style><h1>502</h1>\n<p>Bad Gateway</p>"
    assert read(page, status=502).reason["failure"] == {"message": "502 Bad Gateway", "code": "HTTP_502", "status": 502}
    assert assemble(api_named("chat"), page, status=200, content_type="text/html").reason["kind"] == "error"
    assert assemble(api_named("other"), page, status=200, content_type="text/html").reason == {"kind": "stop"}
    assert read(b"", "other", status=0, cut=GONE).reason["kind"] == "aborted"


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ({"prompt_tokens": 10, "completion_tokens": 2, "cache_read_input_tokens": 4}, (6, 4, 2)),
        ({"input_tokens": 10, "output_tokens": 2, "cache_read_input_tokens": 4}, (10, 4, 2)),
        ({"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 19}, (10, None, 9)),
        ({"prompt_tokens": 10, "cached_tokens": 4, "prompt_tokens_details": {"cached_tokens": 0}}, (6, 4, None)),
        ({"prompt_tokens": "many", "completion_tokens": 2.0, "prompt_tokens_details": 3}, (None, None, 2)),
    ],
)
def test_usage_dialects(raw, expected):
    """Unknown is absent, never 0."""
    assert tuple(map(read_usage(raw)[0].get, ("inputTokens", "cacheReadTokens", "outputTokens"))) == expected


def test_a_providers_own_cost():
    """A router's fee alone is not the cost of a call made with one's own key."""
    assert read_cost({"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}) == 3
    assert [read_cost({"cost_in_usd_ticks": ticks}) for ticks in (5e9, 0)] == [0.5, None]


@pytest.mark.parametrize(
    ("method", "path", "name", "key"),
    [
        ("POST", "/openai/deployments/d/chat/completions/", "chat", "messages"),
        ("POST", "/backend-api/codex/responses", "responses", "input"),
        ("POST", "/v1/responses/compact", "other", "input"),
        ("POST", "/v1/messages/count_tokens", "other", "messages"),
        ("POST", "/v1/threads/t/messages", "other", "messages"),
        ("GET", "/v1/chat/completions", "other", "messages"),
    ],
)
def test_the_path_picks_the_api(method, path, name, key):
    """By its ending, never a prefix."""
    assert (api_for(method, path).name, history_key(path)) == (name, key)


def test_other_calls_keep_their_usage():
    """A legacy completion and large embeddings do; a retrieve does not count it again."""
    usage = {"usage": {"prompt_tokens": 4}}
    legacy = read(
        stream({"choices": [{"text": "H"}]}, {"choices": [{"text": "i", "finish_reason": "stop"}], **usage}), "other"
    )
    assert (legacy.blocks, legacy.usage) == ([TEXT], {"inputTokens": 4})
    assert read(dumps({"data": [0.123456] * 200_000, **usage}), "other").usage == {"inputTokens": 4}
    assert "usage" not in read(dumps(usage), api_for("GET", "/v1/responses/r")).row()


def _spoil(value, rng):
    if rng.random() < 0.12:
        return rng.choice([None, 0, -1, 1.5, True, "", "x", [], [None], [[]], {}, {"type": {}}])
    if isinstance(value, dict):
        return {key: _spoil(item, rng) for key, item in value.items()}
    return [_spoil(item, rng) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("api", [*STREAMS, "other"])
def test_odd_content_never_raises(api):
    """Any field of any event, or of a whole document, may have any type."""
    rng, events = random.Random(api), STREAMS.get(api, STREAMS["chat"])
    events = [*events, {"usage": {"prompt_tokens": 1, "cost": 2}, "error": {"message": "x", "code": 3}}]
    document = read(stream(*events), api).document
    for _ in range(500):
        for body in (stream(*(_spoil(event, rng) for event in events)), dumps(_spoil(document, rng))):
            row = json.loads(dumps(read(body, api, rng.choice([200, 200, 500])).row()))
            assert all(isinstance(block.get("text", ""), str) for block in row["blocks"])


LIKE_EVENTS = {
    "chat": [
        lambda text: delta(content=text),
        lambda text: delta(role="assistant", content=None, reasoning_content=text) | {"obfuscation": "x" * len(text)},
        lambda text: delta(content="same", reasoning=text),
        lambda text: delta(reasoning=text, reasoning_details=[{"type": "reasoning.text", "text": "same"}]),
        lambda text: delta(content=text, **({"refusal": "no"} if text == "a" else {})),
        lambda text: delta(content=[{"type": "text", "text": "x", "content": text}]),
        lambda text: {"choices": [{"index": len(text) % 2, "delta": {"content": text}}]},
        lambda text: {"choices": [{"delta": {"content": text}, "logprobs": {"content": [{"token": "same"}]}}]},
        lambda text: {"choices": [{"message": {"content": text}, "delta": {"content": "same"}}]},
        lambda text: fragment(text, index=0),
        lambda text: fragment(text, "f"),
    ],
    "messages": [
        lambda text: block_delta(0, type="text_delta", text=text),
        lambda text: {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": text}},
        lambda text: block_delta(0, type="citations_delta", citation={"text": text}),
        lambda text: block_delta(len(text), type="thinking_delta", thinking=text),
    ],
}
TOKENS = ["a", "", " b", '"', "\\", '"} }\n', '","x":"', 'obfuscation":"x', "안", "\ud83d", "\ude42", "\n\n", "\\u00"]


@pytest.mark.parametrize("api", LIKE_EVENTS)
def test_merging_runs_of_events_changes_nothing(api, monkeypatch):
    """Whatever the texts hold, and however much else the events carry."""
    rng, bodies = random.Random(api), []
    for _ in range(200):
        shapes = rng.choices(LIKE_EVENTS[api], k=3)
        events = [shape(text) for shape in shapes for text in rng.choices(TOKENS, k=rng.randrange(25))]
        body = stream(*(map(dumps, events) if rng.random() < 0.7 else events))
        bodies.append(re.sub(rb"\}\n", lambda _: b" " * rng.randrange(3) + b"}\n", body) if api == "messages" else body)
    merged = [read(body, api) for body in bodies]
    monkeypatch.setattr(api_named(api).assembler, "text_field", None)
    assert merged == [read(body, api) for body in bodies]


@pytest.mark.parametrize("api", LIKE_EVENTS)
def test_a_run_is_read_as_two_events(api):
    """The first, which tells when output began, and all the others."""
    body = stream(*(dumps(LIKE_EVENTS[api][0](text)) for text in TOKENS * 9))
    assert len(list(filter(None, merged_events(api_named(api).assembler(), body)))) == 2


def test_nan_and_infinity_cost_only_themselves():
    """Python's `json.dumps` writes them, in a stream or a whole reply."""
    usage = {"prompt_tokens": 5, "completion_tokens": 1, "cost": float("nan")}
    choice = {"index": 0, "finish_reason": "stop", "logprobs": {"content": [{"logprob": float("-inf")}]}}
    streamed = stream({"choices": [choice | {"delta": {"content": "NaN"}}], "usage": usage}, b"[DONE]")
    whole = json.dumps({"choices": [choice | {"message": {"content": "NaN"}}], "usage": usage}).encode()
    for reply in (read(streamed), read(whole)):
        assert (reply.blocks, reply.usage["totalTokens"], reply.cost) == ([{"type": "text", "text": "NaN"}], 6, None)
