"""Prometheus metrics. A call only adds to plain numbers; the library is loaded by the first scrape."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from aiohttp import web

from proxy.call import Call
from proxy.console import outcome_kind
from proxy.server import Proxy

if TYPE_CHECKING:
    from prometheus_client import Metric

MAX_MODELS = 50
MAX_LABEL_LENGTH = 100
BUCKETS = (0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0)
TOKEN_KINDS = {
    "inputTokens": "input",
    "cacheReadTokens": "cache_read",
    "cacheWriteTokens": "cache_write",
    "outputTokens": "output",
    "reasoningTokens": "reasoning",
}


class _Histogram:
    def __init__(self) -> None:
        self.counts = [0] * (len(BUCKETS) + 1)
        self.total = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BUCKETS, seconds)] += 1
        self.total += seconds

    def buckets(self) -> list[tuple[str, float]]:
        counts = self.counts.copy()
        return [(bound, sum(counts[: index + 1])) for index, bound in enumerate([*map(str, BUCKETS), "+Inf"])]


class Metrics:
    """Counts a proxy's calls, and serves them at /_llmfold/metrics."""

    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy
        self._calls: dict[tuple[str, str, int, str], int] = defaultdict(int)
        self._tokens: dict[str, dict[str, int]] = {"other": defaultdict(int), "": defaultdict(int)}
        self._durations: dict[str, _Histogram] = defaultdict(_Histogram)
        self._first_tokens: dict[str, _Histogram] = defaultdict(_Histogram)
        proxy.recorder.observers.append(self.observe)
        proxy.own_pages["metrics"] = self.page

    def observe(self, call: Call) -> None:
        model, api = self._model(call), call.api.name
        self._calls[api, model, call.status // 100, outcome_kind(call)] += 1
        self._durations[api].add(call.ms / 1000)
        if call.first_token_ms is not None:
            self._first_tokens[api].add(call.first_token_ms / 1000)
        if call.reply and call.reply.usage:
            tokens = self._tokens[model]
            for key, count in call.reply.usage.items():
                tokens[key] += count

    def _model(self, call: Call) -> str:
        """Only a model that an upstream accepted gets a label, so typing errors do not use them up."""
        model = (call.receipt.model if call.receipt else call.reply and call.reply.model) or ""
        if model not in self._tokens:
            if call.status != 200 or len(self._tokens) >= MAX_MODELS + 2:
                return "other"
            if len(model) > MAX_LABEL_LENGTH or not model.isprintable():
                return "other"
            self._tokens[model] = defaultdict(int)
        return model

    def page(self) -> web.Response:
        from prometheus_client import generate_latest

        return web.Response(body=generate_latest(self), headers={"Content-Type": "text/plain; version=0.0.4"})

    def collect(self) -> Iterator["Metric"]:
        """Works on copies, since the recorder's thread goes on counting."""
        from prometheus_client import PROCESS_COLLECTOR
        from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily

        calls = CounterMetricFamily("llmfold_calls", "Ended calls.", labels=["api", "model", "status", "outcome"])
        for (api, model, status, outcome), count in self._calls.copy().items():
            calls.add_metric([api, model, f"{status}xx" if status else "none", outcome], count)
        tokens = CounterMetricFamily("llmfold_tokens", "Tokens, as replies report them.", labels=["model", "kind"])
        for model, counts in self._tokens.copy().items():
            for key, kind in TOKEN_KINDS.items():
                if key in counts:
                    tokens.add_metric([model, kind], counts[key])
        yield from (calls, tokens)
        for name, meaning, by_api in (
            ("call_duration", "From a request's start to its reply's end.", self._durations),
            ("first_token", "From a request's start to its stream's first token.", self._first_tokens),
        ):
            family = HistogramMetricFamily(f"llmfold_{name}_seconds", meaning, labels=["api"])
            for api, histogram in by_api.copy().items():
                family.add_metric([api], histogram.buckets(), histogram.total)
            yield family
        yield from self._recording()
        yield from PROCESS_COLLECTOR.collect()

    def _recording(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        proxy, recorder = self._proxy, self._proxy.recorder
        for name, meaning, value in (
            ("received_bytes", "Decoded bytes of the bodies that were stored.", recorder.received_bytes),
            ("stored_bytes", "Bytes that they took on disk.", recorder.stored_bytes),
            ("record_failures", "Writes that failed, and were tried again.", recorder.write_failures),
            ("record_faults", "Faults in parsing or storing, which a retry would not cure.", recorder.faults),
            ("lost_calls", "Calls that were forwarded but not stored.", recorder.lost_calls),
        ):
            yield CounterMetricFamily(f"llmfold_{name}", meaning, value)
        healthy = recorder.trouble(proxy.source.current().record_wait_seconds) is None
        for name, meaning, value in (
            ("saved_bytes", "Received bytes less stored bytes.", recorder.received_bytes - recorder.stored_bytes),
            ("open_calls", "Calls in flight.", len(proxy.open_calls)),
            ("queued_records", "Requests and replies that wait to be stored.", recorder.queued_records),
            ("queued_bytes", "The memory that they take.", recorder.queued_bytes),
            ("recording_healthy", "1 while records reach the disk, else 0.", int(healthy)),
        ):
            yield GaugeMetricFamily(f"llmfold_{name}", meaning, value)
