"""Hands spans to OpenTelemetry's SDK, which queues them within a bound and sends them from its own thread."""

import logging
import os
import threading
import time
from collections.abc import Callable
from importlib.metadata import version

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from yarl import URL

from proxy.call import Call
from proxy.tracing.attributes import content_attributes, span_attributes

CLOSE_SECONDS = 2
NOTICE_SECONDS = 300
SEND_SECONDS = 1
BATCH_SPANS = 64  # with content, a batch stays under a collector's usual limit on a request


class _Notices(logging.Handler):
    """The SDK's own warnings come in floods, and may quote a URL with its key."""

    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._say = say
        self._quiet_until = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        about_sending = record.name.startswith(("opentelemetry.exporter", "opentelemetry.sdk._shared"))
        if about_sending and time.monotonic() >= self._quiet_until:
            self._say("The OTLP collector is not taking spans, so some may be dropped. Recording goes on.")
            self._quiet_until = time.monotonic() + NOTICE_SECONDS


def traces_url(endpoint: str) -> str:
    url = URL(endpoint)
    return str(url.with_path(url.path.rstrip("/").removesuffix("/v1/traces") + "/v1/traces", keep_query=True))


class Exporter:
    def __init__(self, endpoint: str | None, say: Callable[[str], None]) -> None:
        """With no `endpoint`, the OTEL_EXPORTER_OTLP_* variables name it."""
        logger = logging.getLogger("opentelemetry")
        logger.handlers, logger.propagate = [_Notices(say)], False
        resource = Resource.create()
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": "llmfold"}))
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(
            BatchSpanProcessor(
                OTLPSpanExporter(traces_url(endpoint) if endpoint else None),
                schedule_delay_millis=None if "OTEL_BSP_SCHEDULE_DELAY" in os.environ else SEND_SECONDS * 1000,
                max_export_batch_size=None if "OTEL_BSP_MAX_EXPORT_BATCH_SIZE" in os.environ else BATCH_SPANS,
            )
        )
        self._tracer = self._provider.get_tracer("llmfold", version("llmfold"))
        self._propagator = TraceContextTextMapPropagator()

    def observe(self, call: Call) -> None:
        if not (call.recorded or call.api.is_step):
            return
        name, attributes = span_attributes(call)
        parent = self._propagator.extract({key: call.headers.get(key, "") for key in ("traceparent", "tracestate")})
        start = int(call.at * 1e9)
        span = self._tracer.start_span(name, parent, SpanKind.CLIENT, attributes, start_time=start)
        if "error.type" in attributes:
            span.set_status(StatusCode.ERROR)
        try:
            if call.config.trace_content and span.is_recording():
                span.set_attributes(content_attributes(call))
        finally:
            span.end(start + call.ms * 1_000_000)

    def close(self) -> None:
        """A dead collector must not hold up the exit."""
        closing = threading.Thread(target=self._provider.shutdown, name="spans", daemon=True)
        closing.start()
        closing.join(CLOSE_SECONDS)
