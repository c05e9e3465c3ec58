import gzip

import pytest

from proxy.console import call_line
from replay.verify import verify
from tests.builders import CHAT, chat_request, compact, http_chunk, http_head

KEY = "sk-made/up+0123456789abcdef"
QUOTED = "sk-made%2Fup%2B0123456789abcdef"
PLACES = {
    "bearer": (CHAT, {"Authorization": f"Bearer {KEY}"}),
    "odd header": (CHAT, {"X-Goog-Api-Key": KEY}),
    "cookie": (CHAT, {"Cookie": f"a=1; token={KEY}"}),
    "query": (f"{CHAT}?api-version=1&key={QUOTED}", {}),
    "bare query": (f"{CHAT}?{QUOTED}", {}),
}


async def assert_no_key(running, path, headers):
    running.proxy.recorder.observers.append(lambda call: running.said.append(call_line(call)))
    _, body = await running.post(chat_request("Hi"), path, headers=headers)
    session = await running.session()
    stored = [file.read_bytes() for file in session.folder.iterdir()]
    stored += [session.response_body(session.call())[0], str(running.said).encode()]
    assert running.said and not [text for text in stored if b"0123456789abcdef" in text]
    assert verify(session).ok
    return body, session.call()


@pytest.mark.parametrize("status", [400, 200])
@pytest.mark.parametrize("place", PLACES)
async def test_a_key_that_an_error_quotes_is_masked(running, upstream, place, status):
    """It goes upstream and back to the client, and is in no stored file or line of ours."""

    async def quote_it(seen, writer):
        message = f"{seen.target} {list(seen.headers.values())} {KEY}"
        body = compact({"error": {"message": message, "again": message}}).replace(b"/", b"\\/", 4)
        head = http_head(status, "application/json", b"Content-Encoding: gzip\r\nX-Echo: %b\r\n" % KEY.encode())
        writer.write(head + http_chunk(gzip.compress(body)) + http_chunk(b""))

    upstream.respond = quote_it
    body, call = await assert_no_key(running, *PLACES[place])
    assert KEY.encode() in gzip.decompress(body) and call.response_wire["redacted"]


@pytest.mark.parametrize("place", PLACES)
async def test_our_own_errors_hold_no_key(start_proxy, place):
    """Nor one from the upstream's configured URL."""
    body, _ = await assert_no_key(await start_proxy(upstream=f"http://127.0.0.1:9/v1?key={QUOTED}"), *PLACES[place])
    assert b"cannot reach" in body and b"0123456789abcdef" not in body


async def test_values_are_stored_by_allow_list(start_proxy):
    """Other names are kept with no value, and the config can add to the list."""
    running = await start_proxy(recordHeaders=["X-Team"])
    headers = {"User-Agent": "a/1", "X-Team": "blue", "X-Other": "1"}
    await running.post(chat_request(), f"{CHAT}?api-version=7&sig=1", headers=headers)
    wire = (await running.session()).call().wire
    assert wire["headers"] == {"user-agent": "a/1", "x-team": "blue", "x-other": None}
    assert wire["query"] == [["api-version", "7"], ["sig", None]]
