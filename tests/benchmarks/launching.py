"""What `llmfold run` adds before a program starts and after it ends."""

import os
import statistics
import subprocess
import sys
import time

from tests.agents.upstream import ScriptedUpstream
from tests.builders import LLMFOLD

# Makes CALLS calls of SIZE characters, and prints when it began and ended. The last call is still to be stored then.
PROGRAM = """
import time
began = time.time()
import http.client, json, os, sys, urllib.parse
calls, size = map(int, sys.argv[1:])
url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
connection = http.client.HTTPConnection(url.netloc)
for number in range(calls):
    body = {"model": "m", "messages": [{"role": "user", "content": os.urandom(size // 2).hex()}]}
    connection.request("POST", url.path + "/chat/completions", json.dumps(body))
    response = connection.getresponse()
    assert response.read() and response.status == 200
print(began, time.time(), flush=True)
os._exit(0)
"""
CASES = [
    ("No call", [], 0, 0),
    ("1 call of 50 KB", [], 1, 50_000),
    ("200 calls of 50 KB", [], 200, 50_000),
    ("1 call of 20 MB", [], 1, 20_000_000),
    ("1 call of 50 KB, with `--ui`", ["--ui"], 1, 50_000),
]


def _margins(command, url):
    start = time.time()
    printed = subprocess.run(command, env=os.environ | {"OPENAI_BASE_URL": url}, capture_output=True, check=True).stdout
    began, ended = map(float, printed.split())
    return began - start, time.time() - ended


def run(bench):
    program = [sys.executable, "-c", PROGRAM]
    commands = {"The program without llmfold": [*program, "0", "0"]}
    for name, flags, calls, size in CASES:
        if bench.only in name:
            commands[name] = [*LLMFOLD, "run", *flags, "--", *program, str(calls), str(size)]
    times = {name: [] for name in commands}
    for _ in range(3 if bench.quick else 11):
        for name, command in commands.items():
            with ScriptedUpstream() as upstream:
                times[name].append(_margins(command, upstream.url))
    medians = {name: [statistics.median(side) for side in zip(*runs, strict=True)] for name, runs in times.items()}
    alone = sum(next(iter(medians.values())))
    rows = [
        [name, f"{before * 1000:.0f}", f"{after * 1000:.0f}", f"{(before + after) / alone:.1f}"]
        for name, (before, after) in medians.items()
    ]
    header = ["Run", "ms until its first line runs", "ms after its last", "Both, in bare Python starts"]
    bench.table("Starting and ending a program with `llmfold run`", header, rows)
