"""The proxy as a long-running process, from its first lines to its last write."""

import asyncio
import signal
import sys

from folding.jsonvalue import JsonObject
from proxy.config import Config, ConfigSource
from proxy.console import Console
from proxy.process import allow_many_connections, on_stop_signals
from proxy.routing import upstream_at
from proxy.server import Proxy, prepare_output_dir
from proxy.settings import ConfigFile


def greeting(url: str, config: Config) -> list[str]:
    upstream = upstream_at(config.upstream).shown if config.upstream else "OpenAI, or Anthropic for Messages"
    return [
        f"llmfold is listening on {url}",
        f"  Connect:     export OPENAI_BASE_URL={url}/v1",
        f"               export ANTHROPIC_BASE_URL={url}",
        f"  Upstream:    {upstream}",
        *(f"               /u/{name} -> {upstream_at(base).shown}" for name, base in config.upstreams.items()),
        f"  Recordings:  {config.output_dir}",
    ]


async def serve(file: ConfigFile, flags: JsonObject) -> int:
    """Runs until a signal comes, and returns the exit code."""
    allow_many_connections()
    console = Console(sys.stdout)
    try:
        source = ConfigSource(file, flags, console.say)
        prepare_output_dir(source.current())
        proxy = Proxy(source, console.say)
        proxy.recorder.observers.append(console.observe)
        stopping = asyncio.Event()

        def on_signal(number: int) -> None:
            if stopping.is_set() or number == signal.SIGINT:  # a person at the keyboard is not kept waiting
                proxy.cut_open_calls()
            stopping.set()

        on_stop_signals(on_signal)
        await proxy.start()
        for line in greeting(proxy.url, source.current()):
            console.say(line)
        await stopping.wait()
        return 1 if await proxy.stop(source.current().shutdown_seconds) else 0
    finally:
        console.close()
