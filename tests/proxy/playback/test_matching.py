"""A request gets its own recorded reply or an explained error, never another call's reply."""

import asyncio
import gzip
import json
import random

import aiohttp
import pytest

from folding.errors import LlmfoldError
from proxy.config import ConfigSource
from proxy.settings import ConfigFile
from tests.builders import CHAT, chat_request, compact


def system(text):
    return {"role": "system", "content": text}


def result(text):
    return {"role": "tool", "tool_call_id": "c1", "content": text}


async def missed(running, body, path=CHAT, **options):
    response, reply = await running.post(body, path, **options)
    assert (response.status, response.headers["X-Should-Retry"]) == (400, "false")
    return json.loads(reply)["error"]


async def test_look_alikes_arrive_together_and_shuffled(deck, record, upstream):
    bodies = [
        chat_request(system(prompt), "Go on.", *results, model=model)
        for model in ("small", "large")
        for prompt in ("Be brief.", "Answer in French.")
        for results in ([], [result("3 files")], [result("no such folder")])
    ]
    expected = dict(zip(bodies, await record(*bodies), strict=True))
    assert len(set(expected.values())) == len(bodies)
    stranger = chat_request(system("Be brief."), "Go on.", result("no such file"), model="large")
    sent = [*bodies, stranger]
    random.Random(1).shuffle(sent)
    async with deck() as running:
        got = dict(zip(sent, await asyncio.gather(*map(running.post, sent)), strict=True))
    response, error = got.pop(stranger)
    assert {body: reply for body, (_, reply) in got.items()} == expected
    assert response.status == 400
    message = json.loads(error)["error"]["message"]
    assert 'call 9, which first differs at messages[2].content, character 9: recorded "no such folder"' in message
    assert len(upstream.seen) == len(bodies)
    assert not running.ok


async def test_spelling_does_not_count(deck, record):
    value = {"model": "m", "messages": [{"role": "user", "content": "é/🙂"}] * 3, "temperature": 1, "n": None}
    value |= {"tools": [{"name": "a", "max": 100}], "instructions": "long " * 400}
    turned = {key: value[key] for key in reversed(value)}
    spellings = [
        compact(value),
        json.dumps(turned, indent=2).encode(),
        b"\xef\xbb\xbf" + json.dumps(value, sort_keys=True).replace("/", "\\/").encode(),
        compact(value).replace(b'"temperature":1', b'"temperature":1.0').replace(b"100", b"1e2"),
        compact(value).replace(b"},{", b"}, {", 1),  # uneven separators, so stored whole
    ]
    recorded = await record(*spellings, spellings[0])
    async with deck() as running:
        played = [(await running.post(body))[1] for body in reversed(spellings)]
        played.append((await running.post(gzip.compress(spellings[0]), headers={"Content-Encoding": "gzip"}))[1])
    assert played == recorded
    assert running.lines[0].startswith("Played 6 calls")


@pytest.mark.parametrize(
    ("recorded", "sent", "path"),
    [
        ({"seed": 2**53}, {"seed": 2**53 + 1}, "seed"),
        ({"messages": [{"b": 1, "a": 2**53 + 1}]}, {"messages": [{"a": 2**53, "b": 1}]}, "messages[0].a"),
        ({"tools": None, "user": "u" * 2000}, {"tools": None, "user": None}, "user"),
        ({"stream": True}, {"stream": 1}, "stream"),
        ({"stop": None}, {}, "stop"),
        ({"tools": []}, {"tools": None}, "tools"),
        ({"a": {"b.c": [1, 2]}}, {"a": {"b.c": [1]}}, 'a["b.c"][1]'),
        ({"messages": ["a", "b"]}, {"messages": ["b", "a"]}, "messages[0]"),
        ({"messages": ["a"]}, {"messages": ["a", "a"]}, "messages[1]"),
        ({"messages": []}, {"messages": "a"}, "messages"),
    ],
)
async def test_any_difference_misses_and_the_named_rule_ignores_it(deck, record, recorded, sent, path):
    recorded, sent = (compact({"model": "m", "messages": ["hi"], **fields}) for fields in (recorded, sent))
    (reply,) = await record(recorded)
    async with deck() as running:
        error = await missed(running, sent)
    assert (error["nearestSeq"], error["path"]) == (1, path)
    if path != "messages[0]":
        async with deck(rules=error["rule"]) as running:
            assert (await running.post(sent))[1] == reply


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("2027-01-02", "2027-11-30"),
        ("2027-01-02T09:15:59.123", "2027-01-02T19:00:01.9"),
        ("9:15", "10:45"),
        ("1799038772423", "1799038778463"),
        ("0.05s", "12.1s"),
        ("Sat Jan 2 2027", "Mon Feb 15 2027"),
        ("0b9c2a1e-7f43-4c1d-9a55-3e2f1d0c8b7a", "ffe02a1e-0000-4c1d-9a55-3e2f1d0c8b70"),
    ],
)
async def test_a_miss_on_a_date_or_id_names_a_mask_that_keeps_the_rest_strict(deck, record, then, now):
    def request(stamp, tone="kind"):
        return chat_request(system(f"It is {stamp}. Be {tone}."), "Hello")

    (reply,) = await record(request(then))
    async with deck() as running:
        rule = (await missed(running, request(now)))["rule"]
    async with deck(rules=rule) as running:
        assert '"It is …. Be rude."' in (await missed(running, request(now, "rude")))["message"]
        assert (await running.post(request(now)))[1] == reply


async def test_a_miss_on_an_item_s_time_names_a_rule_for_every_item(deck, record):
    def request(now):
        return chat_request(*({"content": text, "meta": {"create_time": now}} for text in "ab"))

    await record(request(1.5))
    async with deck() as running:
        assert (await missed(running, request(2.5)))["rule"] == {"ignore": ["messages[*].meta.create_time"]}


async def test_wildcards_and_indexes_ignore_only_their_own_places(deck, record):
    def request(first="a", second="b", mark=None, item_id=1):
        blocks = [{"text": second, **({"cache_control": mark} if mark else {})}]
        return chat_request({"id": item_id, "content": first}, {"id": item_id, "content": blocks})

    recorded = await record(request(), request())
    rules = {"ignore": ["$.messages[*].id", "**.cache_control", "messages[0].content"]}
    async with deck(rules=rules) as running:
        assert (await missed(running, request(second="c", item_id=2)))["path"] == "messages[1].content[0].text"
        assert [(await running.post(body))[1] for body in (request("x"), request(mark=1, item_id=7))] == recorded


async def test_rules_are_read_again_without_rewinding(deck, record):
    recorded = await record(chat_request("a", user="1"), chat_request("a", user="2"))
    async with deck() as running:
        assert (await running.post(chat_request("a", user="1")))[1] == recorded[0]
        ConfigFile.find().update({"playback": {"ignore": ["user"]}})
        assert (await running.post(chat_request("a", user="3")))[1] == recorded[1]


async def test_method_path_and_stored_query_count(deck):
    async with deck() as running:
        first = (await running.post(None, "/v1/files?after=a&key=secret", method="GET"))[1]
        await running.post(chat_request("a"))
    async with deck() as running:
        await missed(running, None, "/v1/files?after=b", method="GET")
        await missed(running, None, "/v1/files?after=a", method="DELETE")
        assert (await missed(running, chat_request("a"), "/v1/completions"))["nearestSeq"] == 2
        assert (await running.post(None, "/v1/files?key=other&after=a", method="GET"))[1] == first


async def test_uploads_match_whatever_their_boundary(deck):
    def form(content):
        data = aiohttp.FormData()
        data.add_field("file", content, filename="a.bin")
        return data

    async with deck() as running:
        recorded = (await running.post(form(b"\xff\x00"), "/v1/files"))[1]
    async with deck() as running:
        await missed(running, form(b"\xff\x01"), "/v1/files")
        assert (await running.post(form(b"\xff\x00"), "/v1/files"))[1] == recorded


async def test_one_request_to_two_upstreams_keeps_its_two_replies(deck, upstream):
    config = {"upstreams": {"a": upstream.url, "b": upstream.url}}
    async with deck(config=config) as running:
        recorded = {name: (await running.post(chat_request("x"), f"/u/{name}{CHAT}"))[1] for name in "ab"}
    async with deck(config=config) as running:
        assert {name: (await running.post(chat_request("x"), f"/u/{name}{CHAT}"))[1] for name in "ba"} == recorded


async def test_a_repeat_too_many_misses_and_unused_calls_are_reported(deck, record):
    await record(*map(chat_request, "abcde"))
    async with deck() as running:
        await running.post(chat_request("b"))
        assert "recorded 1 time and played 1 time" in (await missed(running, chat_request("b")))["message"]
    assert running.lines[-1] == "Unused: nobody asked for 4 recorded calls (calls 1, 3-5)."


async def test_model_lists_play_any_number_of_times_and_probes_fail_no_run(deck):
    async with deck() as running:
        listed = (await running.post(None, "/v1/models", method="GET"))[1]
    async with deck() as running:
        assert [(await running.post(None, "/v1/models", method="GET"))[1] for _ in range(3)] == [listed] * 3
        assert (await running.post(None, "/", method="HEAD"))[0].status == 400
    assert running.ok


async def test_random_histories_in_any_order(deck, record):
    rng, histories = random.Random(7), [[]]
    while len(histories) < 60:
        history = list(rng.choice(histories))
        history.insert(rng.randint(0, len(history)), rng.choice("abc"))
        histories += [history] * (history not in histories)
    bodies = [chat_request(*history) for history in histories]
    expected = dict(zip(bodies[:40], await record(*bodies[:40]), strict=True))
    rng.shuffle(bodies)
    async with deck(rules={"ignore": ["messages[*].id"], "mask": [r"\d+"]}) as running:
        for body in bodies:
            response, reply = await running.post(body)
            assert reply == expected[body] if body in expected else response.status == 400


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"mask": ["(a"]}, "not a regular expression"),
        ({"mask": ["a*"]}, "matches empty text"),
        ({"ignore": ["messages[x]"]}, "not a path"),
        ({"ignore": ["messages[-1]"]}, "from the end"),
        ({"ignore": ["**"]}, "whole request"),
        ({"ignored": []}, "ignored"),
    ],
)
def test_a_bad_rule_is_named(rules, cause):
    ConfigFile.find().update({"playback": rules})
    with pytest.raises(LlmfoldError, match=cause):
        ConfigSource(ConfigFile.find(), {}, print)
