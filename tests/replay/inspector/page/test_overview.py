"""Finding one's way in a session: the list, the strip, the timeline, findings, keys, themes and languages."""

import re

from playwright.sync_api import expect

from tests.needs import need_shared
from tests.replay.inspector.stories import MARKUP


def selected(page, seq):
    expect(page.locator(".heading h2")).to_have_text(f"Call {seq}")
    expect(page.locator(".call-line[aria-current] .seq")).to_have_text(str(seq))


def test_list_strip_timeline_and_findings(visit, api, first):
    """Calls are grouped and described, and the strip, the timeline and the findings each lead to their call."""
    page = visit(api)
    lines = ["Main thread", "Turn 1", "1read cart.py", "2</script>", "3error 429: Busy", '4"Done."', "Turn 2", "5"]
    lines += ["Turn 3", "6", "Segment 2 · history compacted", "Turn 4", "7read never.py", "Title", '8"A title"']
    expect(page.locator(".line")).to_have_text([re.compile(f"^{re.escape(line)}") for line in lines])
    expect(page.locator('[data-seq="4"] .figures')).to_have_text(f"{5 + first} msgs · 4.11k tok · 1.0 s")
    expect(page.locator(".call-line .badge")).to_contain_text(["tools", "error", "done"])

    for source in ("system", "tools", "user", "injected", "model", "tool"):
        expect(page.locator(f".bars .from-{source}:not(.faint)")).to_have_count(1)
    marks = page.locator(".strip-marks a")
    expect(marks).to_have_count(2)
    assert [mark.get_attribute("title") for mark in marks.all()] == ["Call 6 · Cache break", "Call 7 · Compaction"]
    page.click(".plot", position={"x": page.locator(".plot").bounding_box()["width"] * 3.5 / 8, "y": 30})
    selected(page, 4)
    widths = [step.bounding_box()["width"] for step in page.locator(".steps a").all()]
    assert round(widths[1] / widths[0], 1) == 2.0  # 4,010 tokens against 2,010
    assert widths[2] < 10
    page.locator(".steps a").nth(1).click()
    selected(page, 2)

    page.click(".finding >> text=A clock in the prompt changes")
    selected(page, 6)
    expect(page.locator(".note del, .note ins")).to_have_text(["01", "59"])
    expect(page.locator(".note")).to_contain_text("up to 4.2k tok")
    page.click(".finding >> text=never called")
    expect(page.locator(".note")).to_contain_text("idle")
    expect(page.locator(".definition summary code")).to_have_text(["read", MARKUP, "idle"])
    page.click("text=Problems only")
    expect(page.locator(".call-line .seq")).to_have_text(["2", "3", "6"])


def test_keys_and_addresses(visit):
    """The keyboard alone reaches calls, tabs, search and the way back, and each place survives a reload."""
    page = visit("chat")
    for key in "jjjk":
        page.keyboard.press(key)
    selected(page, 3)
    page.keyboard.press("4")
    expect(page.locator(".sources")).to_be_visible()
    assert page.url.endswith("#/s/chat/3/sources")
    page.reload()
    selected(page, 3)
    page.keyboard.press("/")
    page.keyboard.type("jk")
    page.keyboard.press("Escape")
    page.keyboard.press("/")
    page.keyboard.type("last line")
    expect(page.locator(".hit")).to_have_count(1)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    selected(page, 2)
    expect(page.locator(".target .result-card")).to_have_attribute("open", "")
    for _ in range(80):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.matches('.tool-card summary')"):
            break
    page.keyboard.press("Enter")
    expect(page.locator(".tool-card[open]")).to_have_count(1)
    page.keyboard.press("o")
    expect(page.locator(".overview")).to_be_hidden()
    page.keyboard.press("?")
    expect(page.locator("dialog")).to_contain_text("Next or previous call")
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)
    page.keyboard.press("Escape")
    expect(page.locator("table.sessions")).to_be_visible()


def test_long_session_draws_only_what_is_in_view(visit):
    """Lines and messages out of sight are left out, and can all be reached."""
    page = visit("long", "150")
    selected(page, 150)
    assert page.locator(".call-line").count() < 30
    expect(page.locator(".gap span")).to_have_text("281 messages [3–283]")
    page.click("text=Show the last 50")
    expect(page.locator('.message[data-at="234"]')).to_contain_text("f116.py")
    page.get_by_label("To the bottom").click()
    expect(page.locator(".reply")).to_be_in_viewport()
    page.get_by_label("To the top").click()
    expect(page.locator(".history")).to_be_in_viewport()
    page.locator(".scroller").evaluate("list => list.scrollTop = 0")
    page.click('.call-line[data-seq="2"]')
    selected(page, 2)


def test_theme_language_and_width(visit):
    """Both follow a switch and are remembered, and no tab needs more than 1,024 pixels in either language."""
    page = visit("messages", "6")
    lightness = "+getComputedStyle(document.body).backgroundColor.match(/\\d+/)"
    overflowing = "[...document.querySelectorAll('html, main, .call-body, .call-head, .growth')]"
    overflowing += ".filter(box => box.scrollWidth > box.clientWidth).map(box => box.className)"
    assert page.evaluate(lightness) > 200
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(lightness) < 50
    page.get_by_label("Light or dark").click()
    for _ in ("en", "zh"):
        for key, tab in enumerate(["dialogue", "json", "changes", "sources", "response"], 1):
            page.keyboard.press(str(key))
            page.wait_for_selector(f'.detail[data-tab="{tab}"]')
            assert page.evaluate(overflowing) == []
        page.click(".language")
        page.wait_for_selector(".detail[data-seq]")
    page.click(".language")
    page.reload()
    expect(page.locator(".tabs a")).to_have_text(["对话", "JSON", "差异", "来源", "响应"])
    expect(page.locator(".finding").first).to_contain_text("提示词中的时间在变化")
    assert page.evaluate(lightness) > 200


def test_dumps(visit):
    """Both of dsh-llm-dump's vocabularies are drawn, on every tab, and what they lack is said."""
    need_shared("dumps")
    page = visit("demo-session", "5/response")
    expect(page.locator(".attempt-row")).to_contain_text("429")
    expect(page.locator(".response")).to_contain_text("keeps no wire bytes")
    expect(page.locator(".segment-line")).to_contain_text("compacted")
    expect(page.locator(".findings")).to_contain_text("This folder has no wire bytes")
    page.keyboard.press("1")
    expect(page.locator(".message:not(.reply *) .tool-card .badge")).to_have_text(["success", "failed", "success"])
    for session, count in (("demo-session", 12), ("legacy-session", 3)):
        for seq in range(1, count + 1):
            for tab in ("dialogue", "json", "changes", "sources", "response") if seq == count else ("dialogue",):
                visit(session, f"{seq}/{tab}").wait_for_selector(f'.detail[data-tab="{tab}"]')
                assert not page.get_by_role("alert").count()
    expect(visit("legacy-session", "2").locator(".result-card")).to_have_count(1)
