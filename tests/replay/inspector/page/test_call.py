"""One call in detail, on each API."""

import json
import re
import shlex

from playwright.sync_api import expect

from folding.reader import Session
from replay.reply import reply_document
from tests.replay.inspector.driving import copied
from tests.replay.inspector.stories import MARKDOWN, MARKUP, REMOTE


def indices(page):
    return page.locator(".message:not(.reply *) .index")


def test_dialogue(visit, api, first):
    """History is one line, new messages follow a divider, and messages link to their JSON and their origin."""
    page = visit(api, "6")
    expect(page.locator(".history > summary")).to_contain_text(f"{8 + first} messages [0–{7 + first}]")
    expect(page.locator(".turn-heading")).to_have_text(f"This turn1 message [{8 + first}]")
    expect(indices(page)).to_have_text([str(8 + first)])
    expect(page.locator(".new-divider + .message.is-new .text")).to_have_text("Once more")
    page.click(".history > summary")
    expect(indices(page)).to_have_text([str(index) for index in range(9 + first)])
    expect(page.locator(f'[data-at="{6 + first}"] .parts > .text')).to_have_text(f"Again {MARKUP}")
    # Calls 4 and 5 gave the very same words.
    expect(page.locator(".origin")).to_have_text([f"from call {seq}" for seq in (1, 2, 4, 5)])

    page.click(f'[data-at="{5 + first}"] .to-json')
    leaves = ["roleassistant", "contentDone."]
    if api == "responses":
        leaves = ["typemessage", "roleassistant", "typeoutput_text", "textDone."]
    expect(page.locator(".json-message.target .json-leaf")).to_have_text(leaves)
    page.click(".json-message.target .json-index")
    expect(page.locator(".json-message.target .json-leaf").first).to_be_hidden()
    page.click(".json-message.target .to-dialogue")
    page.click(".message.target .origin")
    expect(page.locator(".reply-divider")).to_have_text("Reply to call 4")
    expect(page.locator(".reply .target")).to_be_in_viewport()


def test_tool_cards_and_filters(visit, api, first):
    """A card has its run's status and time, and opens to all of it. Filters leave only their kind."""
    page = visit(api, "4")
    cards = page.locator(".tool-card")
    expect(cards.locator("summary .name")).to_have_text(["read", MARKUP])
    expect(cards.locator(".outcome")).to_have_text(["1.0 ssuccess", "1.0 sfailed"])
    cards.first.locator("summary").click()
    expect(cards.first.locator(".json-leaf")).to_have_text("pathcart.py")
    cards.first.get_by_text("Show more").click()
    expect(cards.first.locator(".tool-result")).to_contain_text("the last line")
    expect(visit(api, "7").locator(".reply .badge")).to_have_text("not returned")

    visit(api, "5")
    for kind, kept in {"User": [0, 6], "Model": [5], "Tool": [1, 2, 3, 4], "Injected": [6], "Error": [4]}.items():
        page.click(f'.toolbar >> text="{kind}"')
        expect(indices(page)).to_have_text([str(index + first) for index in kept])
        page.click(f'.toolbar >> text="{kind}"')


def test_changes_sources_and_tokens(visit, api, first):
    """Chips open the diff, any call can be the other side, sources open up, and tokens are as reported."""
    page = visit(api, "5")
    tokens = ["Input100", "Cache read4,100", "Output10", "Total4,210", "Hit rate98%", "Cost$0.0061"]
    expect(page.locator(".token")).to_have_text(tokens)
    expect(visit(api, "8").locator(".token")).to_have_text("Tokensnot recorded")
    rewritten = "1 rewritten" if api == "chat" else "system prompt rewritten"
    chips = visit(api, "6").locator(".call-head .chip")
    expect(chips).to_have_text(["Cache break", "2 new", rewritten, "parameter changed: temperature"])
    chips.nth(2).click()
    expect(page.locator(".edit del, .edit ins")).to_have_text(["01", "59", "0.5"])
    page.get_by_label("Compare with call").fill("1")
    page.keyboard.press("Enter")
    expect(page.locator(".diff-row.new")).to_have_count(8)
    visit(api, "7").click(".call-head .chip.disappeared")
    expect(page.locator(".diff-row.disappeared").last).to_contain_text("Once more")

    visit(api, "5/sources").click("summary >> text=Tool round trips")
    expect(page.locator(".source.from-tool .fold-body .clip")).to_have_text(["read", MARKUP])
    expect(page.locator(".source.from-injected .numeric")).to_have_text(["44 B", re.compile("%"), "44 B"])
    assert "tok" not in "".join(page.locator(".source-row").all_inner_texts())


def test_response_and_copying(visit, library, api):
    """The response tab has the attempts, the figures and both forms of the reply, and copies are exact."""
    session = Session(library / api)
    call = session.call(4)
    body = session.response_body(call)[0].decode()
    page = visit(api, "4/response")
    figures = [re.compile(r"\w"), "200", "1 ms", "not recorded", "1.0 s", "5", "0", f"{len(body)} B"]
    expect(page.locator(".response dd")).to_have_text(figures)
    expect(page.locator(".attempt-row")).to_have_text(re.compile(r"Call 3429 \w+Busy"))
    expect(page.locator(".reply-json")).to_contain_text("Done.")
    page.click("text=Raw stream")
    expect(page.locator(".raw-stream .text")).to_have_text(body)
    assert copied(page, "This request").encode() == session.request_bytes(call)
    assert json.loads(copied(page, "This reply")) == reply_document(session, call)
    assert json.loads(copied(page, "All calls of the turn")) == [session.request_value(c) for c in session.calls[:4]]
    words = shlex.split(copied(page, "A curl command"))
    assert words[2].encode() == session.request_bytes(call)
    assert words[words.index("--url") + 1] == "http://127.0.0.1:9" + call.wire["path"]


def test_images_and_reasoning(visit, api):
    """An embedded image is drawn, a remote one only named, and reasoning has a filter and a count."""
    page = visit(f"media-{api}")
    expect(page.locator(".message img")).to_have_js_property("naturalWidth", 1)
    expect(page.locator(".media-note code")).to_have_text(REMOTE)
    page.click('.toolbar >> text="Reasoning"')
    expect(page.locator(".message .text")).to_have_text(["Hmm, red."])
    page.keyboard.press("5")
    expect(page.locator(".response dd").nth(6)).to_have_text("9")


def test_markdown_is_styled_and_keeps_every_character(visit):
    page = visit(MARKUP, "5")
    expect(page.locator(".reply .md-fence")).to_contain_text(MARKUP)
    expect(page.locator(".reply :is(.md-title, .md-bold, .md-inline)")).to_have_text(["## Plan", "**one**", "`two`"])
    assert page.locator(".reply .text").text_content() == MARKDOWN


def test_odd_calls_stay_text(visit):
    """Markup, escape codes and long integers show as recorded, and a missing reply is not made up."""
    page = visit(MARKUP, "1")
    expect(page.locator(".title code")).to_have_text(f"{MARKUP} · {MARKUP}")
    expect(page.locator(".message .text")).to_have_text([f"it's $(odd) {MARKUP} ␛[31m", MARKUP])
    assert json.loads(shlex.split(copied(page, "A curl command"))[2])["model"] == MARKUP
    expect(visit(MARKUP, "1/json").locator(".json-literal")).to_have_text(str(2**63 - 1))
    expect(visit(MARKUP, "2").locator(".reply")).to_have_text("Reply to call 2No reply recorded.")
    expect(page.locator('[data-seq="2"] .did')).to_have_text("no reply recorded")
    expect(visit(MARKUP, "2/response").locator(".response")).to_have_text("No reply recorded.")
    expect(visit(MARKUP, "3/json").locator(".content")).to_contain_text("embed me")
    expect(visit(MARKUP, "4").locator(".content .text")).to_have_text(f"not json {MARKUP}")
    expect(visit(MARKUP, "4/response").locator(".failure-line .text")).to_have_text(MARKUP)
    expect(visit(MARKUP, "6/response").locator(".raw-stream .text")).to_have_text(MARKUP)
    assert copied(page, "This reply") == MARKUP
    expect(visit(MARKUP, "99").get_by_role("alert")).to_contain_text("has no call 99")
