"""The table of sessions, its search, deleting, the settings and the empty folder."""

import json
import re

from playwright.sync_api import expect

from tests.replay.inspector.stories import MARKUP, story


def test_table_and_search(page, address):
    """A row has the session's figures, columns sort, a hit opens its message, and ids are found too."""
    page.goto(address)
    row = page.locator("tbody tr", has=page.locator('code:text-is("responses")'))
    cells = [re.compile("Fix the cart 购物车.*responses"), "test", "m", "8", "19.2k", "$0.102", re.compile(r"\d KB$")]
    expect(row.locator("td")).to_have_text([*cells, re.compile("ago|just now"), ""])
    expect(page.locator("tbody code", has_text="planted")).to_have_text(MARKUP)
    page.click("th >> text=Calls")
    expect(page.locator("tbody code").first).to_have_text("long")
    page.keyboard.press("/")
    page.keyboard.type("ONCE more")
    expect(page.locator(".hit mark")).to_have_text(["Once more"] * 3)
    page.click('.hit:has-text("messages · Call 6")')
    expect(page.locator(".message.target .text")).to_have_text("Once more")
    page.keyboard.press("Escape")
    page.get_by_label("Search all sessions").fill("MEDIA-resp")
    expect(page.locator(".hit mark")).to_have_text(["media-responses"])


def test_empty_folder_then_a_session_then_deleting_it(page, own_inspector, recordings):
    """An empty folder says how to connect, a session shows up by itself, and deleting asks first."""
    page.goto(own_inspector(port=9999))
    expect(page.locator(".connect")).to_contain_text("export OPENAI_BASE_URL=http://127.0.0.1:9999/v1")
    story(recordings / "one", "chat")
    expect(page.locator("tbody td").nth(3)).to_have_text("8")
    page.get_by_label("Delete").click()
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)
    assert (recordings / "one").exists()
    page.get_by_label("Delete").click()
    page.click("dialog .danger")
    expect(page.locator(".connect")).to_be_visible()
    assert not (recordings / "one").exists()


def test_settings_change_the_output_folder(page, own_inspector, tmp_path):
    """A bad folder is refused with its cause. A good one is saved beside the unknown keys, and used at once."""
    story(tmp_path / "other" / "there", "chat")
    page.goto(own_inspector(mine={"kept": [1]}))
    page.get_by_label("Settings").click()
    page.get_by_label("Output folder").fill(str(tmp_path / "config.json" / "below"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("is a file, not a folder")
    page.get_by_label("Output folder").fill(str(tmp_path / "other"))
    page.click("text=Save")
    expect(page.locator(".toast")).to_have_text("Saved")
    saved = json.loads((tmp_path / "config.json").read_text())
    assert saved == {"outputDir": str(tmp_path / "other"), "mine": {"kept": [1]}}
    page.keyboard.press("Escape")
    expect(page.locator("tbody code")).to_have_text("there")
