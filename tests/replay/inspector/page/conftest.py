import json
import shutil
from contextlib import ExitStack
from importlib.util import find_spec
from urllib.parse import quote

import pytest

from folding.layout import folder_name
from tests.needs import SHARED, need, need_program
from tests.replay.inspector import stories
from tests.replay.inspector.driving import chromium, inspector
from tests.replay.scenes import APIS

collect_ignore_glob = [] if find_spec("playwright") else ["test_*.py"]


def pytest_collect_file():
    if collect_ignore_glob:
        need(False, "the playwright package")


@pytest.fixture(scope="package")
def context():
    from playwright.sync_api import expect

    expect.set_options(timeout=15_000)
    with chromium(need_program("chromium")) as browser:
        permissions = ["clipboard-read", "clipboard-write"]
        yield browser.new_context(viewport={"width": 1024, "height": 768}, locale="en-US", permissions=permissions)


@pytest.fixture(scope="package")
def library(tmp_path_factory):
    """An output folder that tests only read."""
    folder = tmp_path_factory.mktemp("inspector") / "recordings"
    for api in APIS:
        stories.story(folder / api, api)
        stories.with_media(folder / f"media-{api}", api)
    stories.long_turn(folder / "long", 150)
    stories.oddities(folder / folder_name(stories.MARKUP))
    for dump in SHARED.glob("dumps/*-session"):
        shutil.copytree(dump, folder / dump.name, copy_function=shutil.copyfile)
    return folder


@pytest.fixture(scope="package")
def address(context, library):
    config = library.parent / "config.json"
    config.write_text(json.dumps({"prices": {"m": {"input": 10, "output": 100, "cacheRead": 1}}}))
    with inspector(config, "--dir", library) as printed:
        yield printed


@pytest.fixture
def own_inspector(tmp_path, recordings):
    """`own_inspector()` starts one on this test's folder and config, and gives its address."""
    with ExitStack() as stack:

        def start(**config):
            (tmp_path / "config.json").write_text(json.dumps({"outputDir": str(recordings), **config}))
            return stack.enter_context(inspector(tmp_path / "config.json"))

        yield start


@pytest.fixture
def page(context):
    """Any script error, breach of the CSP, dialog or request to another origin fails the test."""
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))

    def check(request):
        origin = "/".join(page.url.split("/")[:3]) + "/"
        if not (request.is_navigation_request() or request.url.startswith((origin, "data:", "blob:"))):
            faults.append(request.url)

    page.on("request", check)
    yield page
    planted = page.locator("#planted").count()
    page.evaluate("location.protocol === 'about:' || localStorage.clear()")
    page.close()
    assert not faults
    assert not planted


@pytest.fixture
def visit(page, address):
    """`visit("chat", "2/json")` opens a place in a session of the library, and waits for its call."""

    def go(session, place="", at=address):
        page.goto(f"{at}#/s/{quote(folder_name(session))}/{place}")
        seq = place.split("/")[0].split("?")[0]
        page.wait_for_selector(f'.detail[data-seq="{seq}"]' if seq else ".detail[data-seq]")
        return page

    return go


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
def first(api):
    """The index of the first message after the system prompt, which only chat keeps in its list."""
    return int(api == "chat")
