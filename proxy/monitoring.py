"""A second port with only health and metrics, so that they can be read where the proxy's port is closed."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from folding.errors import LlmfoldError
from proxy.server import OWN_PREFIX, Proxy


@asynccontextmanager
async def monitoring_port(proxy: Proxy, host: str, port: int) -> AsyncIterator[int]:
    """Gives the port that it listens on."""

    async def handle(request: web.BaseRequest) -> web.Response:
        page = proxy.own_pages.get(request.path.removeprefix(OWN_PREFIX))
        return page() if page else web.Response(status=404, text=f"Only {OWN_PREFIX}health and {OWN_PREFIX}metrics.\n")

    silent = logging.Logger("llmfold.monitoring", logging.CRITICAL + 1)  # aiohttp would quote bad header lines
    runner = web.ServerRunner(web.Server(handle, access_log=None, logger=silent), shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, UnicodeError) as error:
            why = getattr(error, "strerror", "unknown host")
            raise LlmfoldError(f"Cannot use `metricsPort` {port} on {host}: {why}.") from None
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
