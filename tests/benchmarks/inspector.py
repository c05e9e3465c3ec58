"""The inspector in Chromium: a long session, moving through it, and a very large message."""

import os
import random
import shutil
import statistics
from contextlib import contextmanager

import psutil

from tests.benchmarks.traffic import PATHS, Text, chat_reply, growing_requests, messages_reply
from tests.builders import SessionBuilder, chat_request, compact, user
from tests.replay.inspector.driving import chromium, inspector

TABS = ("dialogue", "json", "changes", "sources", "response")

# Times are the page's own, up to the frame after the one that draws the call, so that the driver's lag is left out.
_WATCH = """
window.painted = (selector) => new Promise((resolve) => {
  const look = () => document.querySelector(selector) && (watch.disconnect(), requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))));
  const watch = new MutationObserver(look);
  watch.observe(document, { subtree: true, childList: true, attributes: true });
  look();
});
window.firstCall = painted(".detail[data-seq]");
window.findings = painted(".finding, .finding-list .icon");
window.longestFrame = 0;
new PerformanceObserver((list) => list.getEntries().forEach((frame) => (longestFrame = Math.max(longestFrame, frame.duration))))
  .observe({ type: "long-animation-frame" });
"""  # noqa: E501
_MOVE = """async ([folder, seq, tab]) => {
  const start = performance.now();
  location.hash = `#/s/${folder}/${seq}/${tab}`;
  return (await painted(`.detail[data-seq="${seq}"][data-tab="${tab}"]`)) - start;
}"""
_TRANSFERRED = "performance.getEntries().reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0)"


@contextmanager
def opened(browser, folder):
    """A new inspector and a new page, so that nothing has been read or cached before."""
    with inspector(os.environ["LLMFOLD_CONFIG"], "--dir", folder.parent) as address, browser.new_context() as context:
        page = context.new_page()
        page.set_viewport_size({"width": 1440, "height": 900})
        page.add_init_script(_WATCH)
        page.goto(f"{address}#/s/{folder.name}")
        yield page


def server_megabytes():
    (server,) = (child for child in psutil.Process().children() if "ui" in child.cmdline())
    return server.memory_info().rss / 1e6


def moves(page, folder, seqs, tab):
    times = [page.evaluate(_MOVE, [folder.name, seq, tab]) for seq in seqs]
    assert not page.get_by_role("alert").count()
    return f"{statistics.median(times):.0f} / {max(times):.0f}"


def long_session(bench, browser, folder, calls):
    firsts = []
    for _ in range(0 if bench.quick or calls > 1000 else 2):
        with opened(browser, folder) as page:
            firsts.append(page.evaluate("firstCall"))
    with opened(browser, folder) as page:
        firsts.append(page.evaluate("firstCall"))
        findings, transferred = page.evaluate("findings"), page.evaluate(_TRANSFERRED)
        seqs = random.Random(bench.seed).sample(range(2, calls + 1), 10 if bench.quick else 30)
        return {
            "First call shown, seconds": f"{statistics.median(firsts) / 1000:.2f}",
            "Findings shown, seconds": f"{findings / 1000:.2f}",
            "Transferred by then, KB": f"{transferred / 1000:.0f}",
            **{f"To another call, {tab} tab, ms (median / worst)": moves(page, folder, seqs, tab) for tab in TABS},
            "The server's memory, MB": f"{server_megabytes():.0f}",
        }


def large_message(browser, folder, texts):
    """Call 1 sends it, in these parts. Call 2 changes its end, and its reply is as large."""
    builder, (*start, end) = SessionBuilder(folder), texts

    def request(*parts):
        return chat_request("Read this.", user([{"type": "text", "text": text} for text in parts]))

    builder.add(request(*start, end), b"".join(chat_reply(Text(1))))
    builder.add(request(*start, end + "!"), compact({"choices": [{"message": {"content": "".join(texts)}}]}))
    with opened(browser, folder) as page:
        first = page.evaluate("firstCall")
        page.evaluate("findings")
        length = len(page.text_content(".content"))
        page.click(".message .text-controls >> text=Show more")
        page.wait_for_function("length => document.querySelector('.content').textContent.length > length", arg=length)
        slowest = max(page.evaluate(_MOVE, [folder.name, 2, tab]) for tab in TABS)
        page.click("text=Raw stream")
        page.wait_for_selector(".raw-stream .text")
        return [f"{first / 1000:.2f}", f"{slowest / 1000:.2f}", f"{max(page.evaluate('longestFrame'), 50):.0f}"]


def with_a_clock(bench):
    text, builder = Text(bench.seed + 1), SessionBuilder(bench.folder / "long" / "inspected-messages")
    for body in growing_requests(text, 1000, 4_000_000, api="messages", clock=True):
        builder.add(body, b"".join(messages_reply(text)), path=PATHS["messages"])
    return builder.folder


def run(bench):
    if not (path := shutil.which("chromium")):
        raise SystemExit("The inspector's benchmark needs chromium on PATH.")
    sessions = {"1,000 calls, 2 GB unfolded": (bench.long_session, 1000)}
    if not bench.quick:
        sessions["The same on Messages, with a clock in the prompt"] = lambda: with_a_clock(bench), 1000
        sessions["10,000 calls, 20 GB unfolded"] = lambda: bench.long_session(10_000), 10_000
    code = "".join(Text(seed).take(5_000_000) for seed in range(4))
    contents = {
        "20 MB of code": [code],
        "20 MB in one word": ["x" * len(code)],
        "20 MB in 5,000 parts": [code[start : start + 4000] for start in range(0, len(code), 4000)],
    }
    with chromium(path) as browser:
        columns = {
            name: long_session(bench, browser, make(), calls)
            for name, (make, calls) in sessions.items()
            if bench.only in name
        }
        measures = next(iter(columns.values()), ())
        rows = [[measure, *(column[measure] for column in columns.values())] for measure in measures]
        if rows:
            bench.table("The inspector on a long session, from a cold start", ["", *columns], rows)
        rows = [
            [name, *large_message(browser, bench.folder / "large" / f"message-{number}", content)]
            for number, (name, content) in enumerate(contents.items())
            if bench.only in name
        ]
        header = ["Message", "First call shown, seconds", "Slowest tab, seconds", "Longest frame, ms (50 is the floor)"]
        if rows:
            bench.table("The inspector on one large message", header, rows)
