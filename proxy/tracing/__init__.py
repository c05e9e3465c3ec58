"""One OpenTelemetry span for each call. Nothing more is imported until a collector is configured."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from folding.errors import LlmfoldError

if TYPE_CHECKING:
    from proxy.server import Proxy

_MISSING = 'Sending spans needs the `otel` extra: in llmfold\'s folder, pip install ".[otel]".'


def _variable(name: str) -> str:
    """OpenTelemetry's setting for traces, else that for all signals."""
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")


@contextmanager
def traced(proxy: "Proxy") -> Iterator[None]:
    """Enter before the proxy starts, and leave after it stops."""
    endpoint = proxy.source.current().otlp_endpoint
    exporter = None
    # The standard variables may be meant for another program, so they never keep the proxy from starting.
    if not endpoint and _variable("ENDPOINT") and _variable("PROTOCOL") == "grpc":
        proxy.say("No spans are sent: llmfold speaks OTLP over HTTP, not gRPC. Set `otlpEndpoint` to its HTTP port.")
    elif endpoint or (_variable("ENDPOINT") and os.environ.get("OTEL_TRACES_EXPORTER") != "none"):
        try:
            from proxy.tracing.exporter import Exporter
        except ImportError:
            if endpoint:
                raise LlmfoldError(_MISSING) from None
            proxy.say(_MISSING)
        else:
            exporter = Exporter(endpoint, proxy.say)
            proxy.recorder.observers.append(exporter.observe)
    try:
        yield
    finally:
        if exporter:
            exporter.close()
