"""What recording costs: llmfold, its peers and a bare relay, in interleaved rounds."""

import statistics
from dataclasses import dataclass

import uvloop

from folding.locate import session_folders
from folding.reader import Session
from replay.verify import verify
from tests.benchmarks.contenders import PEERS, contender, model_server
from tests.benchmarks.load import Request, send
from tests.benchmarks.traffic import Text, growing_requests, small_request

WARM_UP_CALLS = 8


@dataclass
class Workload:
    name: str
    requests: list
    clients: int = 1
    ramp_seconds: float = 0


@dataclass
class Result:
    cpu: float
    first_byte: float
    chunk_p99: float
    memory: float
    disk: float


def workloads(text):
    def small(count, **options):
        return [Request(small_request(text), **options) for _ in range(count)]

    yield Workload("2 KB requests, one at a time", small(600))
    yield Workload("2 KB requests, 16 clients", small(600), clients=16)
    yield Workload("200 calls growing to 1 MB", list(map(Request, growing_requests(text, 200, 1_000_000))))
    yield Workload("40 calls of 4 MB", list(map(Request, growing_requests(text, 40, 4_100_000, start=4_000_000))))
    yield Workload("200 streams, 20 events a second", small(200, pace=0.05), clients=200, ramp_seconds=2)


def measure(bench, name, model, workload):
    with contender(bench, name, model) as server:
        empty = b'{"model":"gpt-4o","messages":[],"stream":true}'
        uvloop.run(send(server.port, [Request(empty, session="warm-up")] * WARM_UP_CALLS))
        before = server.cpu_when_idle()
        delays = uvloop.run(send(server.port, workload.requests, workload.clients, workload.ramp_seconds))
        cpu = (server.cpu_when_idle() - before) * 1000 / len(workload.requests)
        memory = server.megabytes()
    if name == "llmfold":
        check_recording(server.folder, len(workload.requests) + WARM_UP_CALLS)
    chunk_p99 = statistics.quantiles(delays.chunks, n=100)[-1] if delays.chunks else 0
    disk = server.disk_megabytes() if server.folder else 0
    return Result(cpu, statistics.median(delays.first_byte), chunk_p99, memory, disk)


def check_recording(folder, calls):
    """A figure counts only if every call was stored, exactly and with its blocks."""
    sessions = [Session(session) for session in session_folders(folder)]
    assert all(verify(session).ok for session in sessions)
    assert sum(bool(call.response["blocks"]) for session in sessions for call in session.calls) == calls


def medians(rounds):
    return Result(*map(statistics.median, zip(*(vars(result).values() for result in rounds), strict=True)))


def compare(bench, model, workload):
    names = ["direct", "floor", "llmfold", *PEERS]
    count = 1 if bench.quick else 3 if workload.ramp_seconds else 5
    rounds = [{name: measure(bench, name, model, workload) for name in names} for _ in range(count)]
    results = {name: medians([one[name] for one in rounds]) for name in names}
    direct = results.pop("direct")
    for result in results.values():
        result.first_byte -= direct.first_byte
        result.chunk_p99 -= direct.chunk_p99
    return results


def run(bench):
    with model_server(bench) as model:
        text = Text(bench.seed)
        results = {w.name: compare(bench, model, w) for w in workloads(text) if bench.only in w.name}
        header = ["Workload", "Floor", *PEERS, "llmfold", "Of the best peer's"]
        for title, figure, digits in [
            ("CPU, ms a call", "cpu", 2),
            ("Added time to first byte, p50, ms", "first_byte", 2),
            ("Disk, MB", "disk", 2),
            ("Peak memory, MB", "memory", 0),
            ("Added chunk delay, p99, ms", "chunk_p99", 2),
        ]:
            rows = []
            for workload, by_name in results.items():
                values = [getattr(by_name[name], figure) for name in ["floor", *PEERS, "llmfold"]]
                if any(values):
                    best = min(values[1:-1])
                    share = f"{values[-1] / best:.2f}" if best > 0 else ""
                    rows.append([workload, *(f"{value:.{digits}f}" for value in values), share])
            if rows:
                bench.table(title, header, rows)
