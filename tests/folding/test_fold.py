import codecs
import json
import random
import tracemalloc

import pytest

from folding import scan
from folding.layout import OBJECTS
from folding.split import Splitter
from replay.verify import verify
from tests.benchmarks.traffic import (
    PATHS,
    Text,
    chat_reply,
    echoed_tools,
    growing_requests,
    messages_reply,
    responses_reply,
)
from tests.builders import SessionBuilder, chat_request, user
from tests.odd_json import edit_history, spell_request, spell_value


def store(folder, bodies, **options):
    """Stores the bodies, checks that each comes back exactly, and returns the session."""
    builder = SessionBuilder(folder)
    for body in bodies:
        builder.add(body, None, **options)
    session = builder.read()
    assert [session.request_bytes(call) for call in session.calls] == bodies
    assert verify(session).ok
    return session


def odd_session(rng, key="messages"):
    threads, fields = [[], [], []], {}
    for _ in range(60):
        history = threads[rng.choice([0, 0, 0, 1, 2])]
        edit_history(rng, history)
        fields[rng.choice(["model", "tools", "n", "zeta", "$dshRef", "🙂"])] = spell_value(rng)
        yield spell_request(rng, history, fields, key)


@pytest.mark.parametrize("seed", range(12))
def test_any_spelling_comes_back_exactly(tmp_path, monkeypatch, seed):
    """Interleaved, edited histories in any spelling are split and rebuilt, also when values outgrow the window."""
    if seed % 2:
        monkeypatch.setattr(scan, "WINDOWS", (16, 64))
        monkeypatch.setattr(scan, "MAX_KEPT_BYTES", 100 * (seed % 4))
    key, path = ("input", "/v1/responses") if seed % 3 == 0 else ("messages", "/v1/chat/completions")
    bodies = list(odd_session(random.Random(seed), key))
    session = store(tmp_path / "s", bodies, path=path)
    assert [call.request["messageCount"] for call in session.calls] == [len(json.loads(body)[key]) for body in bodies]


@pytest.mark.parametrize("seed", range(6))
def test_any_bytes_come_back_exactly(tmp_path, monkeypatch, seed):
    """A body with random damage is split only if it is still JSON, and is exact either way."""
    if seed % 2:
        monkeypatch.setattr(scan, "WINDOWS", (16, 64))
    rng, bodies = random.Random(seed), []
    for body in odd_session(rng):
        at = rng.randrange(len(body))
        bodies += [
            body,
            body[:at] + rng.choice([b"", b",", b'"', b"]", b"0", b"\\", rng.randbytes(1)]) + body[at + 1 :],
        ]
    for call, body in zip(store(tmp_path / "s", bodies).calls, bodies, strict=True):
        if "unsplit" not in call.wire:
            assert len(json.loads(body).get("messages", [])) == call.request["messageCount"]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[1]",
        b'{"messages":["\xff"]}',
        b'{"messages":[NaN]}',
        b'{"a":1,"a":2}',
        b'{"__proto__":1}',
        b'{"messages":[1,2, 3]}',
        b'{"messages":[1,]}',
        b'{"messages":"text"}',
        b'{"messages":[]} {}',
        pytest.param(b'{"messages":[%b%b]}' % (b"[" * 300, b"]" * 300), id="deep"),
        pytest.param(b'{"a":%b}' % (b"[" * 500_000), id="very deep"),
        pytest.param(b'{"a":%b}' % (b"1" * 5000), id="long number"),
    ],
)
def test_what_cannot_be_split_is_stored_whole(tmp_path, body):
    """It has no messages and an empty `top`, and the calls around it are not disturbed."""
    call = store(tmp_path / "s", [chat_request("a"), body, chat_request("a", "b")]).calls[1]
    assert (call.request["messageCount"], call.request["top"], bool(call.wire["unsplit"])) == (0, {}, True)


@pytest.mark.parametrize(
    "body", [b"{}", b'{"tools":null}', b'{"tools":[],"messages":[ ]}', codecs.BOM_UTF8 + chat_request("a")]
)
def test_sparse_bodies_are_split(tmp_path, body):
    """No message list, no tools or a byte-order mark is no reason to store a body whole."""
    session = store(tmp_path / "s", [body])
    assert "unsplit" not in session.call().wire
    assert session.request_value(session.call()) == json.loads(body)


def test_a_number_is_not_taken_for_its_own_start(tmp_path):
    """Comparing bytes must not match `1` at the start of `10`."""
    session = store(tmp_path / "s", [b'{"n":1,"messages":[1,2]}', b'{"n":10,"messages":[1,25]}'])
    assert (session.call().request["top"], session.call().request["prefixLen"]) == ({"n": 10}, 1)


def test_rows_follow_format_version_1(tmp_path):
    """A row lists what follows the shared prefix, a retry lists nothing, and large values are references."""
    second = chat_request("a", "b", "c", tools=[{}, {}], system="x" * 2000, extra={"$dshRef": "mine"})
    session = store(tmp_path / "s", [chat_request("a"), second, second])
    assert [(call.request["prefixLen"], len(call.suffix)) for call in session.calls] == [(0, 1), (1, 2), (3, 0)]
    row = session.call().request
    assert (row["model"], row["toolCount"], len(row["top"]["system"]["$dshRef"])) == ("m", 2, 40)
    assert session.objects.value(row["top"]["extra"]["$dshRef"]) == {"$dshRef": "mine"}


def test_history_is_parsed_once(tmp_path, monkeypatch):
    """Through a clock, a sliding window and a sub-agent, known messages are found by comparison."""
    parsed, piece = [], scan.Scanner.piece
    monkeypatch.setattr(scan.Scanner, "piece", lambda self, start: parsed.append(start) or piece(self, start))
    history, bodies = [user(f"message {number}") for number in range(300)], []
    for step in range(20):
        bodies += [
            chat_request(f"clock {step}", *history[2 * step : 200 + 4 * step]),
            chat_request(*"uvwxyz"[: step % 6]),
        ]
    store(tmp_path / "s", bodies)
    assert len(parsed) < 300 + 20 * 4


def test_a_nonce_in_the_system_prompt_still_folds(tmp_path):
    """No prefix is shared, and each message is stored once all the same."""
    store(tmp_path / "s", [chat_request(f"nonce {n}", *(f"turn {i}" for i in range(n))) for n in range(30)])
    assert (tmp_path / "s" / OBJECTS).read_bytes().count(b"\n") == 30 + 29


@pytest.mark.parametrize(("api", "megabytes"), [("chat", 2.0), ("responses", 2.5), ("messages", 2.8)])
def test_a_long_session_takes_little_more_than_its_last_request(tmp_path, api, megabytes):
    """200 calls growing to 1 MB. A moving `cache_control` gives each last message a second value."""
    text, tools, builder = Text(1), echoed_tools(1), SessionBuilder(tmp_path / "s")
    reply = {"chat": chat_reply, "responses": lambda text: responses_reply(text, tools), "messages": messages_reply}[
        api
    ]
    for body in growing_requests(text, 200, 10**6, api=api, tool_list=tools):
        builder.add(body, b"".join(reply(text)), path=PATHS[api])
    size = sum(path.stat().st_size for path in builder.folder.iterdir())
    assert size < megabytes * 1e6
    assert verify(builder.read()).ok


def test_a_remembered_body_takes_about_what_the_splitter_counts():
    """The cache is bounded by that count, also for many small messages."""
    body, splitter = chat_request(*(f"message {number}" for number in range(5000))), Splitter()
    tracemalloc.start()
    splitter.split(body, "messages")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1.5 * splitter.cached_bytes
