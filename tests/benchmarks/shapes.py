"""What other shapes of traffic cost, against plain chat."""

import itertools

from tests.benchmarks.contenders import model_server
from tests.benchmarks.load import Request
from tests.benchmarks.recording import Workload, measure, medians
from tests.benchmarks.traffic import PATHS, Text, echoed_tools, growing_requests


def shapes(text, seed):
    def grown(name, api="chat", **options):
        return Workload(name, [Request(b, PATHS[api]) for b in growing_requests(text, 200, 10**6, api=api, **options)])

    yield grown("Plain chat")
    yield grown("Responses, 25 KB of tools echoed", "responses", tool_list=echoed_tools(seed))
    yield grown("Messages, moving `cache_control`", "messages")
    threads = zip(*(growing_requests(text, 50, 10**6) for _ in range(4)), strict=True)
    yield Workload("Four interleaved sub-agents", list(map(Request, itertools.chain(*threads))))
    yield grown("A clock in the system prompt", clock=True)


def run(bench):
    workloads = list(shapes(Text(bench.seed), bench.seed))
    with model_server(bench) as model:
        rounds = [[measure(bench, "llmfold", model, w) for w in workloads] for _ in range(1 if bench.quick else 5)]
    results = [medians(column) for column in zip(*rounds, strict=True)]
    rows = [
        [workload.name, f"{result.cpu:.2f}", f"{result.cpu / results[0].cpu:.2f}", f"{result.disk:.2f}"]
        for workload, result in zip(workloads, results, strict=True)
    ]
    bench.table("200 calls growing to 1 MB", ["Shape", "CPU, ms a call", "Of plain chat's", "Disk, MB"], rows)
