"""`python -m proxy.probe`: a container's health check. It passes while the proxy answers, even on a failing disk."""

import os
import socket
import sys
from contextlib import suppress

from folding.errors import LlmfoldError
from proxy.settings import DEFAULT_PORT, ConfigFile, variable_for

TIMEOUT_SECONDS = 4


def _setting(key: str, default: str) -> str:
    with suppress(LlmfoldError):  # the proxy outlives a bad edit of its config, but would not start again on it
        return str(os.environ.get(variable_for(key)) or ConfigFile.find().get(key) or default)
    return default


def main() -> None:
    host, port = _setting("host", "127.0.0.1"), _setting("port", str(DEFAULT_PORT))
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    try:
        with socket.create_connection((host, int(port)), TIMEOUT_SECONDS) as connection:
            connection.sendall(b"GET /_llmfold/health HTTP/1.0\r\n\r\n")
            answer = connection.makefile("rb").read()
    except (OSError, ValueError, OverflowError) as error:
        sys.exit(f"llmfold does not answer on port {port}: {getattr(error, 'strerror', None) or error}.")
    if b'"queuedRecords"' not in answer:
        sys.exit(f"What answers on port {port} is not llmfold.")
    print(answer.partition(b"\r\n\r\n")[2].decode())


if __name__ == "__main__":
    main()
