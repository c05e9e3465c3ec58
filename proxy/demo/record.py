"""Runs the demo's agent against its model, through the real proxy and store."""

import time
from pathlib import Path

from aiohttp import web

from folding.errors import LlmfoldError
from proxy.config import ConfigSource
from proxy.demo.agent import run_agent
from proxy.demo.model import ScriptedModel
from proxy.server import Proxy, prepare_output_dir
from proxy.settings import ConfigFile
from replay.terminal import say


async def record_demo(output_dir: Path) -> Path:
    """Returns the new session's folder."""
    session = stem = time.strftime("demo-%Y%m%d-%H%M%S")
    for repeat in range(2, 1000):
        if not (output_dir / session).exists():
            break
        session = f"{stem}-{repeat}"
    model = web.AppRunner(ScriptedModel().app, access_log=None)
    await model.setup()
    try:
        await web.TCPSite(model, "127.0.0.1", 0).start()
        upstream = f"http://127.0.0.1:{model.addresses[0][1]}/v1"
        flags = {"upstream": upstream, "host": "127.0.0.1", "port": 0, "outputDir": output_dir}
        source = ConfigSource(ConfigFile.find(), flags, say)
        prepare_output_dir(source.current())
        proxy = Proxy(source, say)
        await proxy.start()
        try:
            await run_agent(f"{proxy.url}/s/{session}/v1")
        finally:
            unstored = await proxy.stop(1)
    finally:
        await model.cleanup()
    if unstored:
        raise LlmfoldError(f"The demo could not be stored in {output_dir}. Choose a folder with --dir.")
    return output_dir / session
