"""The `html` export in a browser with no network, and exporting from the inspector."""

import json

import pytest
from playwright.sync_api import expect

from folding.reader import Session
from replay import exports
from replay.exports.job import Export
from tests.builders import SessionBuilder, chat_request, chat_stream
from tests.fake_secrets import KEY, in_pieces
from tests.needs import need_shared
from tests.replay.inspector.driving import copied
from tests.replay.inspector.stories import MARKUP


@pytest.fixture
def open_file(page, tmp_path):
    """`open_file(folder, "4/json", turn=1)` exports and opens it. Any request but for the file fails the test."""
    requested = []

    def go(folder, place="", **options):
        path = tmp_path / f"{len(requested)}.html"
        path.write_bytes(b"".join(exports.write("html", Export(folder, **options))))
        page.goto("about:blank")
        page.on("request", lambda request: requested.append(request.url))
        page.goto(f"{path.as_uri()}#/s/export/{place}")
        page.wait_for_selector(".detail[data-seq]")
        return page

    yield go
    assert all(url.startswith((tmp_path.as_uri(), "data:")) for url in requested)


def every_tab(page, seq):
    """The text of each tab, with the history open."""
    texts = []
    for tab in ("json", "sources", "response", "dialogue"):
        page.evaluate("tail => location.hash = location.hash.split('/').slice(0, 3).join('/') + tail", f"/{seq}/{tab}")
        page.wait_for_selector(f'.detail[data-seq="{seq}"][data-tab="{tab}"]')
        page.evaluate("document.querySelector('.history')?.expand()")
        expect(page.locator("[aria-busy]")).to_have_count(0)
        texts.append(page.locator(".content").text_content())
    return texts


def test_the_file_is_the_same_inspector(open_file, visit, library, api, first):
    """Its tabs read as the server's do, and findings, filters, cards, search and copying work."""
    served = every_tab(visit(api, "6"), 6)
    page = open_file(library / api)
    assert every_tab(page, 6) == served
    page.click('.toolbar >> text="Error"')
    expect(page.locator(".message .index")).to_have_text([str(4 + first)])
    page.click(".finding >> text=A clock in the prompt changes")
    expect(page.locator(".edit del, .edit ins")).to_have_text(["01", "59", "0.5"])
    session = Session(library / api)
    assert json.loads(copied(page, "This request")) == session.request_value(session.call(6))
    page.keyboard.press("/")
    page.keyboard.type("never.py")
    page.click(".hit")
    expect(page.locator(".heading h2")).to_have_text("Call 7")
    assert json.loads(copied(page, "This request")) == session.request_value(session.call(7))


def test_a_turn_or_a_call_holds_nothing_later(open_file, library):
    page = open_file(library / "chat", turn=2)
    expect(page.locator(".call-line .seq")).to_have_text(["5"])
    expect(page.locator(".turn-line")).to_contain_text(f"Again {MARKUP}"[:20])
    assert "Once more" not in page.content()
    open_file(library / "chat", seq=1).click(".tool-card summary")
    expect(page.get_by_role("alert")).to_have_text("This is not part of the exported file.")


def test_images_and_dumps(open_file, library):
    expect(open_file(library / "media-messages").locator(".message img")).to_have_js_property("naturalWidth", 1)
    page = open_file(need_shared("dumps/demo-session"), "5/response")
    expect(page.locator(".attempt-row")).to_contain_text("429")


def test_export_from_the_inspector_masks_by_default(visit, own_inspector, recordings, tmp_path):
    """The download has the chosen format and calls, and a key is gone even where the stream split it."""
    builder = SessionBuilder(recordings / "keys")
    builder.add(chat_request(f"Use {KEY}"), chat_stream(*in_pieces(f"I used {KEY}")))
    builder.add(chat_request("Second"), chat_stream("Yes"))
    page = visit("keys", "1", at=own_inspector())

    def download(format_name, scope, mask=True):
        page.click(".actions >> text=Export")
        page.select_option("[name=format]", format_name)
        page.select_option("[name=scope]", scope)
        if not mask:
            page.uncheck("[name=mask]")
        with page.expect_download() as started:
            page.click("dialog .primary")
        started.value.save_as(path := tmp_path / started.value.suggested_filename)
        return path

    (request,) = json.loads(download("json", "call", mask=False).read_bytes())
    assert request["messages"][0]["content"] == f"Use {KEY}"
    path = download("html", "session")
    expect(page.locator(".toast")).to_have_text("keys.html · 1 secret masked")
    page.goto(path.as_uri())
    expect(page.locator(".reply .text")).to_contain_text("I used")
    expect(page.locator(".title code")).to_contain_text("1 secret masked")
    assert KEY[12:24] not in page.content()
