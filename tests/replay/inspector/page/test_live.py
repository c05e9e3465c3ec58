"""A session that grows, is damaged or is very large while the page is open."""

import http.client
import socket
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from folding.layout import OBJECTS
from tests.builders import CHAT, SessionBuilder, chat_request, chat_stream, http_chunk, http_head
from tests.replay.inspector.driving import address_from
from tests.replay.inspector.stories import long_turn, story
from tests.replay.scenes import reply, said, user

PLACES = "[...document.querySelectorAll('.scroller, .call-body')].map(box => box.scrollTop)"


def test_calls_in_flight(page, serve):
    """Under `serve --ui` a call is in flight until its reply comes."""
    with socket.create_server(("127.0.0.1", 0)) as upstream:
        upstream.settimeout(30)
        proxy = serve("--upstream", f"http://127.0.0.1:{upstream.getsockname()[1]}/v1", "--ui")
        address = address_from(proxy)
        client = http.client.HTTPConnection(urlsplit(proxy.url).netloc, timeout=30)
        client.request("POST", f"/s/live{CHAT}", chat_request("Hello"))
        with upstream.accept()[0] as connection:
            page.goto(address)
            page.click("tbody a")
            expect(page.locator(".heading .badge")).to_have_text("in flight")
            expect(page.locator(".reply")).to_contain_text("waiting for the reply")
            connection.sendall(http_head() + http_chunk(chat_stream("Hi there")) + http_chunk(b""))
            expect(page.locator(".reply .text")).to_have_text("Hi there")
            expect(page.locator(".call-line .badge")).to_have_text("done")
        client.close()


def test_a_dead_writer_leaves_no_reply(page, serve, own_inspector):
    with socket.create_server(("127.0.0.1", 0)) as upstream:
        address = own_inspector()
        proxy = serve("--upstream", f"http://127.0.0.1:{upstream.getsockname()[1]}/v1")
        client = http.client.HTTPConnection(urlsplit(proxy.url).netloc, timeout=30)
        client.request("POST", f"/s/live{CHAT}", chat_request("Hello"))
        page.goto(address)
        page.click("tbody a")
        expect(page.locator(".call-line .badge")).to_have_text("in flight")
        proxy.kill()
        expect(page.locator(".call-line .did")).to_have_text("no reply recorded")
        expect(page.locator(".reply")).to_contain_text("No reply recorded.")
        client.close()


def test_new_calls_do_not_move_the_reader(visit, own_inspector, recordings):
    """The scroll positions, an open card and an open menu all stay, and a button leads to what came."""
    scene = long_turn(recordings / "growing", 30)
    page = visit("growing", "20", at=own_inspector())
    page.locator(".tool-card summary").last.click()
    expect(page.locator(".tool-result .text")).to_have_text("content of file 19")
    page.click(".heading >> text=Copy")
    places = page.evaluate(PLACES)
    assert all(places)
    scene.call([user("Something else")], said("Sure."), system="Another agent.")
    scene.call([user("One more")], said("Fine."), system="A third agent.")
    expect(page.locator(".arrivals")).to_have_text("2 new calls")
    expect(page.locator(".totals dd").first).to_have_text("32")
    assert page.evaluate(PLACES) == places
    expect(page.locator(".tool-card[open]")).to_have_count(1)
    expect(page.locator(".menu")).to_be_visible()
    page.click(".arrivals")
    expect(page.locator(".reply .text")).to_have_text(["Fine."])
    expect(page.locator(".arrivals")).to_be_hidden()


@pytest.mark.damages_store
def test_damage_costs_only_its_calls(visit, own_inspector, recordings):
    story(recordings / "hurt", "chat")
    objects = recordings / "hurt" / OBJECTS
    objects.write_bytes(b"".join(line for line in objects.read_bytes().splitlines(True) if b"Once more" not in line))
    page = visit("hurt", "6", at=own_inspector())
    expect(page.locator(".damage")).to_contain_text("Part of this recording cannot be read")
    expect(page.locator(".heading .badge")).to_have_text("damaged")
    page.click('.call-line[data-seq="5"]')
    expect(page.locator(".reply .text")).to_have_text("Done.")


def test_a_20_mb_message_is_drawn_a_stretch_at_a_time(visit, own_inspector, recordings):
    """Opening it fetches only its start, and the page never holds more than the reader asked for."""
    text = "lorem ipsum\n" * 1_700_000
    builder = SessionBuilder(recordings / "large")
    for content in (text, [{"type": "text", "text": f"part {number}"} for number in range(500)]):
        builder.add(chat_request({"role": "user", "content": content}), reply("chat", said("Long.")))
    page = visit("large", "1", at=(address := own_inspector()))
    fetched = "performance.getEntriesByType('resource').reduce((sum, entry) => sum + entry.decodedBodySize, 0)"
    assert page.evaluate(fetched) < 1_000_000
    page.click(f"text=Show more ({len(text) - 143:,} characters)")
    expect(page.locator(".text-controls").first).to_contain_text(f"{len(text) - 40_143:,} characters")
    page.click(".message .to-json")
    expect(page.locator(".target .json-string").last).to_contain_text("lorem ipsum")
    assert len(page.content()) < 100_000
    visit("large", "2", at=address).click("text=Show more (450 left)")
    expect(page.locator('[data-at="0"] .text')).to_have_count(100)
