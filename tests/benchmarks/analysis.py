"""Assembling replies, `explain`, `sessions` and `search`."""

import gc
import shutil
import statistics
import timeit

from folding.apis import api_named, assemble
from folding.reader import Session
from replay.analysis import Analysis, Prices
from replay.analysis.explain import explain
from tests.benchmarks.traffic import PATHS, Text, chat_reply, growing_requests, messages_reply, responses_reply, tools
from tests.builders import SessionBuilder


def milliseconds(work, number):
    return 1000 * statistics.median(timeit.repeat(work, gc.enable, number=number, repeat=7)) / number


def record(folder, text, calls, size, api="chat", clock=False):
    builder, previous = SessionBuilder(folder), 0
    for body in growing_requests(text, calls, size, api=api, clock=clock):
        reply = (
            chat_reply(text, len(body) // 4, 0 if clock else previous // 4) if api == "chat" else messages_reply(text)
        )
        builder.add(body, b"".join(reply), path=PATHS[api])
        previous = len(body)
    return folder


def assembling(bench, text):
    replies = {
        "chat": chat_reply(text),
        "responses": responses_reply(text, tools(text, "responses", 6000)),
        "messages": messages_reply(text),
    }
    rows = []
    for name, events in replies.items():
        api, body = api_named(name), b"".join(events)
        took = milliseconds(
            lambda api=api, body=body: assemble(api, body, status=200, content_type="text/event-stream"), 50
        )
        rows.append([name, f"{len(body) / 1000:.0f}", f"{took:.2f}"])
    bench.table("Assembling a stream of 200 events", ["API", "KB", "Milliseconds"], rows)


def explaining(bench, text):
    folders = {"Appending": bench.long_session()}
    if not bench.quick:
        folders["A clock in every system prompt"] = record(
            bench.folder / "long" / "clock", text, 1000, 4_000_000, clock=True
        )
    rows = []
    for name, folder in folders.items():
        took, checker = bench.time_llmfold("explain", folder), bench.checker(folder)
        ratio = [f"{checker:.2f}", f"1/{checker / took.seconds:.1f}"] if checker else ["", ""]
        rows.append([name, f"{took.seconds:.2f}", f"{took.megabytes:.0f}", *ratio])
    if not bench.quick:
        took = bench.time_llmfold("explain", bench.long_session(10_000), rounds=3)
        rows.append(["Appending, ten times the calls", f"{took.seconds:.2f}", f"{took.megabytes:.0f}", "", ""])
    header = ["Session", "Seconds", "Peak MB", "The checker's seconds", "Of the checker's"]
    bench.table("`explain` on 1,000 calls that grow to 4 MB (2 GB unfolded)", header, rows)

    prices, rows = Prices(), []
    for api in ("chat", "messages"):
        folder = record(bench.folder / "turn" / api, text, 170, 600_000, api)
        rows.append([api, f"{milliseconds(lambda folder=folder: explain(Analysis(Session(folder), prices)), 1):.0f}"])
    bench.table(
        "Reading and explaining a turn of 170 calls that grow to 600 KB, in process", ["API", "Milliseconds"], rows
    )


def copies(folder, root, count):
    for number in range(count):
        shutil.copytree(folder, root / f"session-{number}")
    return root


def finding(bench, text):
    many = copies(record(bench.folder / "seed" / "short", text, 3, 20_000), bench.folder / "many", 5000)
    seed = record(bench.folder / "seed" / "large", text, 200, 2_000_000)
    size = sum(path.stat().st_size for path in seed.glob("*.jsonl"))
    large = copies(seed, bench.folder / "large", round(100e6 / size))
    commands = {
        "`sessions`, 5,000 sessions of 3 calls": ["sessions", "--dir", many],
        "`search` over 100 MB, no hit": ["search", "no such words", "--dir", large],
        "`search` over 100 MB, in Chinese, no hit": ["search", "单位换算", "--dir", large],
        "`search` over 100 MB, the first 200 hits of a common word": ["search", "return", "--dir", large],
        "`search` over 100 MB, a hit in every session": [
            "search",
            Session(seed).calls[-1].response["blocks"][0]["text"][-30:],
            "--dir",
            large,
        ],
    }
    timings = {
        name: bench.time_llmfold(command[0], *command[-2:], "--", *command[1:-2]) for name, command in commands.items()
    }
    rows = [[name, f"{took.seconds:.2f}", f"{took.megabytes:.0f}"] for name, took in timings.items()]
    bench.table("Listing and searching", ["Command", "Seconds", "Peak MB"], rows)


def run(bench):
    text = Text(bench.seed + 1)
    for part in (assembling, explaining, finding):
        if bench.only in part.__name__:
            part(bench, text)
