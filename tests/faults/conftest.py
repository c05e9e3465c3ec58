import sys

import pytest

from tests.faults.rig import Server


@pytest.fixture
async def start(client, upstream, tmp_path):
    """`await start(*flags, VARIABLE=value)` runs `llmfold serve` in front of `upstream`."""
    if sys.platform != "linux":
        pytest.skip("inflicts and measures faults with Linux's own tools")
    servers = []

    async def start(*flags, command=None, **variables):
        variables = {"LLMFOLD_UPSTREAM": upstream.url, **variables}
        servers.append(server := Server(client, tmp_path / f"serve-{len(servers)}.log", command, flags, variables))
        return await server.listening()

    yield start
    for server in servers:
        server.process.kill()
        server.process.wait()
        assert "Traceback" not in server.log
