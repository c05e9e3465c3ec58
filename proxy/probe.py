"""`python -m proxy.probe`: a container's health check. It passes while the proxy answers, even on a failing disk."""

import os
import socket
import sys

from proxy.settings import ConfigFile, variable_for

TIMEOUT_SECONDS = 4


def main() -> None:
    configured = {"host": "127.0.0.1", "port": 8484} | ConfigFile.find().read()
    host, port = (os.environ.get(variable_for(key)) or configured[key] for key in ("host", "port"))
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(str(host), str(host))
    try:
        with socket.create_connection((host, int(str(port))), TIMEOUT_SECONDS) as connection:
            connection.sendall(b"GET /_llmfold/health HTTP/1.0\r\n\r\n")
            answer = connection.makefile("rb").read()
    except OSError as error:
        sys.exit(f"llmfold does not answer on port {port}: {error.strerror or error}.")
    if b'"queuedRecords"' not in answer:
        sys.exit(f"What answers on port {port} is not llmfold.")
    print(answer.partition(b"\r\n\r\n")[2].decode())


if __name__ == "__main__":
    main()
