"""Starts the real inspector and a real browser, for tests and for the benchmark."""

import os
import re
import subprocess
from contextlib import contextmanager

from tests.builders import LLMFOLD, ROOT

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


def address_from(process):
    printed = ""
    while not (found := re.search(r"http://\S+\?token=\S+", printed)):
        printed += (line := process.stdout.readline())
        assert line, printed
    return found[0]


@contextmanager
def inspector(config, *flags, command=("ui", "--port", "0")):
    """Gives the address that it printed."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LLMFOLD_")}
    environment |= {"LLMFOLD_CONFIG": str(config), "PYTHONPATH": str(ROOT)}
    words = [*LLMFOLD, *command, *map(str, flags)]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
    ) as process:
        try:
            yield address_from(process)
        finally:
            process.terminate()


def copied(page, item):
    """What an item of the Copy menu puts on the clipboard."""
    page.evaluate("navigator.clipboard.writeText(''); document.querySelector('.toasts').replaceChildren()")
    page.click(".heading >> text=Copy")
    page.click(f".menu >> text={item}")
    page.wait_for_selector('.toast:text-is("Copied")')
    return page.evaluate("navigator.clipboard.readText()")


@contextmanager
def chromium(path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_QUIET)
        yield browser
        browser.close()
