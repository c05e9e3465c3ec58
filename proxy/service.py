"""The proxy as a long-running process, from its first lines to its last write."""

import asyncio
import errno
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, AsyncExitStack, closing
from typing import TYPE_CHECKING

from folding.jsonvalue import JsonObject
from proxy.config import Config, ConfigSource
from proxy.console import Console
from proxy.metrics import Metrics
from proxy.monitoring import monitoring_port
from proxy.process import allow_many_connections, on_stop_signals
from proxy.pruning import Pruner
from proxy.routing import upstream_at
from proxy.server import Proxy, prepare_output_dir
from proxy.settings import ConfigFile
from proxy.tracing import traced

if TYPE_CHECKING:
    from proxy.playback.player import Playback

DISK_SECONDS = 2
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE, errno.ENOTCONN)

Beside = Callable[[Config, Callable[[str], None]], AbstractContextManager[None]]


def greeting(url: str, config: Config, playback: "Playback | None") -> list[str]:
    upstream = upstream_at(config.upstream).shown if config.upstream else "OpenAI, or Anthropic for Messages"
    return [
        f"llmfold is listening on {url}",
        f"  Connect:     export OPENAI_BASE_URL={url}/v1",
        f"               export ANTHROPIC_BASE_URL={url}",
        f"  Upstream:    {upstream}",
        *(f"               /u/{name} -> {upstream_at(base).shown}" for name, base in config.upstreams.items()),
        f"  Cassette:    {playback.describe()}" if playback else f"  Recordings:  {config.output_dir}",
    ]


async def serve(
    file: ConfigFile,
    flags: JsonObject,
    open_playback: "Callable[[Config], Playback] | None" = None,
    beside: Beside | None = None,
) -> int:
    """Runs until a signal comes, and returns the exit code. `beside` is entered once the proxy listens."""
    allow_many_connections()
    with closing(Console(sys.stdout)) as console:
        source = ConfigSource(file, flags, console.say)
        config = source.current()
        console.open(as_json=config.log_format == "json")
        playback = open_playback(config) if open_playback else None
        succeeded = False
        try:
            succeeded = await _run(source, console, playback, beside)
        finally:
            lines, all_well = playback.finish(succeeded) if playback else ([], True)
            for line in lines:
                console.say(line)
        return 0 if succeeded and all_well else 1


async def _run(source: ConfigSource, console: Console, playback: "Playback | None", beside: Beside | None) -> bool:
    """Returns whether every record was stored."""
    config = source.current()
    proxy = Proxy(source, console.say)
    proxy.recorder.observers.append(console.observe)
    Metrics(proxy)
    if playback:
        playback.attach(proxy)
    else:
        _prepare_unless_failing(config)
    stopping = asyncio.Event()

    def on_signal(number: int) -> None:
        if stopping.is_set() or number == signal.SIGINT:  # a person at the keyboard is not kept waiting
            proxy.cut_open_calls()
        stopping.set()

    on_stop_signals(on_signal)
    async with AsyncExitStack() as stack:
        stack.enter_context(traced(proxy))
        await proxy.start()
        try:
            lines = greeting(proxy.url, config, playback)
            if config.metrics_port is not None:
                host = config.metrics_host or config.host
                port = await stack.enter_async_context(monitoring_port(proxy, host, config.metrics_port))
                lines.append(f"  Metrics:     {host} port {port}")
            for line in lines:
                console.say(line)
            if beside:
                stack.enter_context(beside(config, console.say))
            if not playback:
                stack.callback(asyncio.create_task(Pruner(source, console.say).run()).cancel)
            await stopping.wait()
        finally:
            unstored = await proxy.stop(source.current().shutdown_seconds)
    return not unstored


def _prepare_unless_failing(config: Config) -> None:
    """A wrong folder is an error at the start. A failing disk is not: the application waits for its sidecar."""
    prepared: Future[None] = Future()

    def prepare() -> None:
        try:
            prepare_output_dir(config)
            prepared.set_result(None)
        except Exception as error:
            prepared.set_exception(error)

    threading.Thread(target=prepare, name="output folder", daemon=True).start()
    error = prepared.exception() if wait([prepared], DISK_SECONDS).done else None
    if error and getattr(error.__context__, "errno", None) not in _DISK_FAULTS:
        raise error
