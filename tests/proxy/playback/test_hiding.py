"""Cassettes hold no secrets, and still play the same conversation."""

import json

import pytest

from folding.apis import api_for, assemble
from folding.reader import Session
from tests.builders import CHAT, chat_events, chat_request, replies
from tests.fake_secrets import KEY, KEY_LINES, OTHER_KEY, PLAIN, PRIVATE_KEY, in_pieces


def said(body):
    return assemble(api_for("POST", CHAT), body, status=200, content_type="").blocks[0]["text"]


def everything_in(folder):
    session = Session(folder)
    bodies = [session.response_body(call)[0] for call in session.calls]
    files = [path.read_bytes() for path in folder.iterdir()]
    return b"".join(files + bodies).decode(errors="replace") + "".join(map(said, bodies))


def streams(upstream, text):
    upstream.respond = replies(chat_events(*in_pieces(text)))


@pytest.mark.parametrize(
    ("brought", "echoed", "hidden"),
    [(KEY, KEY, KEY), (f"AWS_SECRET_ACCESS_KEY={PLAIN}", PLAIN, PLAIN), (PRIVATE_KEY, PRIVATE_KEY, KEY_LINES[1])],
)
async def test_a_secret_that_the_request_brought_is_put_back(deck, record, cassette, upstream, brought, echoed, hidden):
    answer = f"I found {echoed} there."
    streams(upstream, answer)
    bodies = [chat_request(brought), chat_request(brought, {"role": "assistant", "content": answer}, "Thanks")]
    async with deck() as running:
        for body in bodies:
            assert said((await running.post(body))[1]) == answer
    assert running.lines[0].endswith("Masked 1 secret.")
    assert [seen.body for seen in upstream.seen] == bodies
    assert hidden not in everything_in(cassette)
    assert all(call.wire["redacted"] and call.response_wire["redacted"] for call in Session(cassette).calls)
    for options in ({}, {"pace": "recorded"}):
        assert [said(reply) for reply in await record(*reversed(bodies), **options)] == [answer, answer]


async def test_calls_that_differ_only_in_a_secret_never_collide(deck, record):
    bodies = [chat_request("hi", api_key=PLAIN, system=key + " long" * 300) for key in (KEY, OTHER_KEY)]
    recorded = await record(*bodies)
    assert await record(*reversed(bodies)) == recorded[::-1]
    async with deck() as running:
        response, error = await running.post(bodies[0].replace(PLAIN.encode(), PLAIN[::-1].encode()))
    assert (response.status, json.loads(error)["error"]["path"]) == (400, "api_key")
    assert PLAIN[::-1] not in error.decode() + "".join(running.lines)


async def test_a_secret_that_the_model_brought_stays_masked_and_the_next_call_matches(deck, cassette, upstream):
    streams(upstream, f"Use {KEY} now")
    for _ in range(2):
        async with deck() as running:
            answer = said((await running.post(chat_request("A key?")))[1])
            assert (await running.post(chat_request("A key?", answer)))[0].status == 200
    assert answer.startswith("Use [masked:")
    assert KEY not in everything_in(cassette)


async def test_no_mask_keeps_everything_and_still_plays(record, cassette, upstream):
    streams(upstream, KEY)
    body = chat_request(KEY, f"token={PLAIN}", PLAIN)
    recorded = await record(body, no_mask=True)
    session = Session(cassette)
    assert session.request_bytes(session.call()) == body and "redacted" not in session.call().wire
    assert await record(body) == recorded


@pytest.mark.parametrize("mode", ["once", "new"])
async def test_a_secret_that_one_call_names_is_masked_in_all_the_others(deck, record, cassette, upstream, mode):
    streams(upstream, answer := f"I used {PLAIN} there.")
    early, late = chat_request(f"Fetch /bot{PLAIN}/me"), chat_request(f"So far: {PLAIN}").replace(b"/", b"\\/")
    bodies = [early, chat_request(f"TOKEN={PLAIN}"), late, b"not JSON " + PLAIN.encode()]
    if mode == "new":
        await record(early)
    async with deck(mode) as running:
        for body in bodies:
            await running.post(body)
    assert running.lines[-1].endswith("Masked 1 secret.")
    assert not any(half in everything_in(cassette) for half in PLAIN.split("/"))
    assert (cassette / ".gitattributes").exists() and [path.name for path in cassette.parent.iterdir()] == ["checkout"]
    assert all(call.wire["redacted"] for call in Session(cassette).calls)
    for order in (bodies, bodies[::-1], [late]):
        assert [said(reply) for reply in await record(*order)] == [answer] * len(order)
    async with deck() as running:
        assert (await running.post(early.replace(PLAIN.encode(), PLAIN[::-1].encode())))[0].status == 400


async def test_a_token_that_the_model_names_and_the_client_passes_on_bare(deck, cassette, upstream):
    streams(upstream, f"token: {PLAIN}")
    for _ in range(2):
        async with deck() as running:
            token = said((await running.post(chat_request("A token?")))[1]).split()[1]
            assert (await running.post(chat_request(token)))[0].status == 200
    assert PLAIN not in everything_in(cassette)
