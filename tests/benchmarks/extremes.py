"""A cold 50 MB request among 200 streams, and memory from the start to 100,000 calls."""

import asyncio
import base64
import os
import statistics
import subprocess
import sys
from unittest.mock import patch

import uvloop

from tests.benchmarks.contenders import contender, model_server
from tests.benchmarks.load import Request, send
from tests.benchmarks.recording import check_recording
from tests.benchmarks.traffic import Text, growing_requests, small_request
from tests.builders import chat_request

# Another process uploads, so that the streams' client is not the one that stalls.
_UPLOAD = """
import sys, time, urllib.request
body = open(sys.argv[2], "rb").read()
time.sleep(1.5)
request = urllib.request.Request(sys.argv[1], body, {"X-Session-Id": "large", "Content-Type": "application/json"})
start = time.monotonic()
urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()
print(start)
"""


def large_bodies(text):
    messages = [{"role": "user", "content": f"{number} {text.about(2400)}"} for number in range(20_000)]
    yield "20,000 messages", chat_request(*messages)
    image = "data:image/png;base64," + base64.b64encode(text.rng.randbytes(37_500_000)).decode()
    yield "one image", chat_request({"role": "user", "content": [{"type": "image_url", "image_url": {"url": image}}]})


def cold_request(bench, model, text, body):
    """The p99 chunk delay in the second after the upload begins, and the peak memory."""
    (bench.folder / "large").write_bytes(body)
    with contender(bench, "llmfold", model) as server:
        url = f"http://127.0.0.1:{server.port}/v1/chat/completions"
        upload = subprocess.Popen([sys.executable, "-c", _UPLOAD, url, bench.folder / "large"], stdout=subprocess.PIPE)
        streams = [Request(small_request(text), pace=0.05) for _ in range(200)]
        delays = uvloop.run(send(server.port, streams, clients=200, ramp_seconds=1))
        start, memory = float(upload.communicate()[0]), server.megabytes()
    check_recording(server.folder, 201)
    during = [delay for at, delay in zip(delays.chunk_times, delays.chunks, strict=True) if start < at < start + 1]
    return statistics.quantiles(during, n=100)[-1], memory


async def many_sessions(server, text, sessions):
    """Ten growing calls in each session, 16 sessions at a time."""

    async def agent(first):
        for number in range(first, sessions.stop, 16):
            bodies = growing_requests(text, 10, 20_000)
            await send(server.port, [Request(body, session=f"session-{number}") for body in bodies])

    await asyncio.gather(*(agent(sessions.start + offset) for offset in range(16)))


def idle_memory(bench, model, variables):
    with patch.dict(os.environ, variables), contender(bench, "llmfold", model) as server:
        server.cpu_when_idle()
        return f"{server.megabytes():.0f}"


def run(bench):
    text = Text(bench.seed)
    with model_server(bench) as model:
        idle = [idle_memory(bench, model, variables) for variables in ({}, {"LLMFOLD_LOG_FORMAT": "text"})]
        bench.table("Memory at the start, MB", ["Flags only", "With a config file or variable"], [idle])

        rows = []
        for name, body in large_bodies(text):
            rounds = [cold_request(bench, model, text, body) for _ in range(1 if bench.quick else 3)]
            delay, memory = map(statistics.median, zip(*rounds, strict=True))
            rows.append([f"{len(body) / 1e6:.0f} MB, {name}", f"{delay:.1f}", f"{memory:.0f}"])
        header = ["Request", "Chunk delay, p99, ms", "Peak memory, MB"]
        bench.table("200 streams while a cold request is recorded", header, rows)

        step, memory = 200 if bench.quick else 2000, {}
        with contender(bench, "llmfold", model) as server:
            for start in range(0, 5 * step, step):
                uvloop.run(many_sessions(server, text, range(start, start + step)))
                server.cpu_when_idle()
                memory[f"{10 * (start + step):,}"] = f"{server.megabytes('VmRSS'):.0f}"
        check_recording(server.folder, 50 * step)
        bench.table("Memory, with ten calls a session", ["After calls", *memory], [["Resident MB", *memory.values()]])
