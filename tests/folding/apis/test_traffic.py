"""Replies recorded from real providers assemble to what their cases expect."""

import json

import pytest

from folding.apis import Cut, api_for, assemble, history_key
from folding.jsonvalue import dumps
from folding.sse import SseParser
from tests.needs import SHARED, need_shared

NAMES = sorted(f"{p.parent.parent.name}/{p.parent.name}" for p in SHARED.glob("traffic/*/*/case.json")) or ["absent"]
USAGE = {
    "input": "inputTokens",
    "cacheRead": "cacheReadTokens",
    "cacheWrite": "cacheWriteTokens",
    "output": "outputTokens",
    "reasoning": "reasoningTokens",
}


@pytest.fixture(params=NAMES)
def case(request):
    folder = need_shared("traffic") / request.param
    case = json.loads((folder / "case.json").read_bytes())
    case["body"] = next(folder.glob("response.*")).read_bytes()
    case["request"] = (folder / "request.json").read_bytes()
    case["api"] = api_for(case["method"], case["path"])
    assert case["api"].name == folder.parent.name
    return case


def read(case, body, content_type=None, cut=None):
    return assemble(case["api"], body, status=case["status"], content_type=content_type or case["contentType"], cut=cut)


def summary(case, reply):
    def said(kind):
        return "".join(block["text"] for block in reply.blocks if block["type"] == kind)

    calls = [block for block in reply.blocks + reply.dropped if block["type"] == "tool-call"]
    calls = [{key: call[key] for key in ("id", "name", "arguments")} for call in calls]
    return {
        "text": said("text"),
        "reasoning": said("reasoning"),
        "toolCalls": parsed(case, calls),
        "finish": reply.finish,
    }


def parsed(case, calls):
    if case["api"].name != "messages":
        return calls
    return [call | {"arguments": json.loads(call["arguments"])} for call in calls]


def test_matches_expect(case):
    """Text, reasoning, calls, finish word, usage and failure are the ones expected."""
    reply, expect = read(case, case["body"]), dict(case["expect"])
    for key, count in expect.pop("usage", {}).items():
        assert reply.usage.get(USAGE[key], 0) == count, key
    if "toolCalls" in expect:
        expect["toolCalls"] = parsed(case, expect["toolCalls"])
    assert {key: summary(case, reply)[key] for key in expect} == expect
    assert reply.interrupted == ("error" in case)
    if "error" in case and not case["error"].startswith("("):
        assert reply.reason["failure"]["message"] == case["error"]


@pytest.mark.parametrize("size", [1, 7, 4096])
def test_chunking_is_invisible(case, size):
    """The events are the same wherever the network cuts a reply."""
    body = case["body"][:20_000]
    whole, cut = SseParser(), SseParser()
    events = [event for start in range(0, len(body), size) for event in cut.feed(body[start : start + size])]
    assert events + cut.finish() == whole.feed(body) + whole.finish()


def test_framing_and_a_late_hang_up_change_nothing(case):
    """A BOM, other line ends, a wrong content type and a hang-up after the end give the same row."""
    body = case["body"].replace(b"\r\n", b"\n")
    expected = read(case, body).row()
    if case["contentType"].startswith("text/html"):
        return
    for ending in (b"\r\n", b"\r"):
        assert read(case, b"\xef\xbb\xbf" + body.replace(b"\n", ending), "text/plain").row() == expected
    assert read(case, bytearray(body), cut=Cut("aborted", "gone", "ABORTED")).row() == expected


def test_the_document_says_what_the_stream_said(case):
    """The non-streaming shape of a reply assembles to the same content and usage."""
    reply = read(case, case["body"])
    if not reply.interrupted and reply.document is not None:
        again = read(case, dumps(reply.document), "application/json")
        assert (summary(case, again), again.usage) == (summary(case, reply), reply.usage)


def test_requests_have_a_view(case):
    """Every message of a real request shows some content, and every tool has a name."""
    request = json.loads(case["request"] or "{}")
    history = request.get(history_key(case["path"]))
    for value in history if isinstance(history, list) and case["api"].is_step else []:
        assert case["api"].message(value).parts or not value.get("content")
    assert all(tool.name != "unnamed" for tool in case["api"].tools(request.get("tools")))
