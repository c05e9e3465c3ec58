"""What running as a sidecar adds: spans to a live and a dead collector, a metrics scrape, and pruning."""

import http.client
import os
import shutil
import socket
import statistics
import threading
import time
from contextlib import contextmanager, nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import patch

import uvloop

from proxy.metrics import MAX_MODELS
from tests.benchmarks.contenders import contender, model_server
from tests.benchmarks.load import Request, send
from tests.benchmarks.recording import check_recording
from tests.benchmarks.traffic import Text, chat_reply, growing_requests, small_request
from tests.builders import SessionBuilder, chat_request

WARM_UP_CALLS = 8


@contextmanager
def live_collector(batches):
    class Keep(BaseHTTPRequestHandler):
        def do_POST(self):
            batches.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response_only(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Keep) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@contextmanager
def dead_collector(*, hangs):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        if hangs:
            unanswered.listen()
        yield unanswered.getsockname()[1]


COLLECTORS = {
    "None": lambda _: nullcontext(),
    "Live": live_collector,
    "Live, with content": live_collector,
    "Refuses connections": lambda _: dead_collector(hangs=False),
    "Never answers": lambda _: dead_collector(hangs=True),
}


def traced_round(bench, model, name, requests):
    batches = []
    with COLLECTORS[name](batches) as port:
        variables = {"LLMFOLD_OTLP_ENDPOINT": f"http://127.0.0.1:{port}"} if port else {}
        variables |= {"LLMFOLD_TRACE_CONTENT": "true"} if "content" in name else {}
        with patch.dict(os.environ, variables), contender(bench, "llmfold", model) as server:
            uvloop.run(send(server.port, [Request(chat_request("a"), session="warm-up")] * WARM_UP_CALLS))
            before = server.cpu_when_idle()
            first_byte = statistics.median(uvloop.run(send(server.port, requests)).first_byte)
            time.sleep(1)  # the last batch of spans
            cpu, memory = (server.cpu_when_idle() - before) * 1000 / len(requests), server.megabytes()
            stopping = time.perf_counter()
        exit_seconds = time.perf_counter() - stopping
    check_recording(server.folder, calls := len(requests) + WARM_UP_CALLS)
    return cpu, first_byte, memory, exit_seconds, sum(batch.count(b"llmfold.seq") for batch in batches) / calls


def tracing(bench, model, title, bodies):
    requests, rows = list(map(Request, bodies)), []
    rounds = [
        [traced_round(bench, model, name, requests) for name in COLLECTORS] for _ in range(1 if bench.quick else 3)
    ]
    for name, results in zip(COLLECTORS, zip(*rounds, strict=True), strict=True):
        cpu, first_byte, memory, exit_seconds, sent = map(statistics.median, zip(*results, strict=True))
        rows.append([name, f"{cpu:.2f}", f"{first_byte:.2f}", f"{memory:.0f}", f"{exit_seconds:.1f}", f"{sent:.0%}"])
    header = ["Collector", "CPU, ms a call", "First byte, p50, ms", "Peak memory, MB", "Exit, s", "Spans received"]
    bench.table(f"Tracing, {title}", header, rows)


def scraping(bench, model):
    def scrape():
        start = time.perf_counter()
        connection.request("GET", "/_llmfold/metrics")
        size = len(connection.getresponse().read())
        return (time.perf_counter() - start) * 1000, size

    rows = []
    for models in (1, 10 * MAX_MODELS):
        with contender(bench, "llmfold", model) as server:
            uvloop.run(send(server.port, [Request(chat_request("a", model=f"model-{n}")) for n in range(models)]))
            server.cpu_when_idle()
            connection, memory = http.client.HTTPConnection("127.0.0.1", server.port), server.megabytes("VmRSS")
            first, size = scrape()
            later = statistics.median(scrape()[0] for _ in range(200))
            added = server.megabytes("VmRSS") - memory
            connection.close()
        rows.append([models, f"{first:.0f}", f"{later:.2f}", f"{size / 1000:.0f}", f"{added:.1f}"])
    bench.table(
        "A metrics scrape", ["Models seen", "First, ms", "Later, p50, ms", "Page, KB", "Added memory, MB"], rows
    )


def pruning(bench, text):
    seed, rows = SessionBuilder(bench.folder / "seed" / "prunable"), []
    for body in growing_requests(text, 3, 10_000):
        seed.add(body, b"".join(chat_reply(text)))
    for count in (500,) if bench.quick else (500, 5000):
        root = bench.folder / "prunable"
        for number in range(count):
            shutil.copytree(seed.folder, root / f"session-{number}", copy_function=shutil.copyfile)
            for path in (root / f"session-{number}").glob("re*.jsonl"):
                os.utime(path, (time.time() - 10 * 86_400,) * 2)
        timings = [
            bench.time_llmfold("prune", "--dir", root, "--older-than", *flags, rounds=rounds)
            for flags, rounds in ((["30d"], 3), (["1d", "--dry-run"], 1), (["1d"], 1))
        ]
        assert not any(root.iterdir())
        peak = max(timing.megabytes for timing in timings)
        rows.append([f"{count:,}", *(f"{timing.seconds:.2f}" for timing in timings), f"{peak:.0f}"])
    header = ["Sessions", "None is due, s", "`--dry-run` of all, s", "Deleting all, s", "Peak memory, MB"]
    bench.table("`prune`", header, rows)


def run(bench):
    text = Text(bench.seed)
    with model_server(bench) as model:
        if bench.only in "tracing":
            tracing(bench, model, "1,000 calls of 2 KB", [small_request(text) for _ in range(1000)])
            tracing(bench, model, "200 calls growing to 1 MB", growing_requests(text, 200, 1_000_000))
        if bench.only in "scrape":
            scraping(bench, model)
    if bench.only in "prune":
        pruning(bench, text)
