"""Sets a process up to serve: its event loop, its limits and its signals."""

import asyncio
import gc
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from proxy.heap import reuse_freed_memory

Result = TypeVar("Result")


def run_loop(main: Coroutine[Any, Any, Result]) -> Result:
    sys.setswitchinterval(0.0005)  # the recorder's thread gives way to the relay this soon
    gc.freeze()  # what the imports made need not be scanned again
    reuse_freed_memory()
    if sys.platform == "win32":
        return asyncio.run(main)
    else:  # noqa: RET505 (for mypy's platform check)
        import uvloop

        return uvloop.run(main)


def allow_many_connections() -> None:
    """Each stream takes two file handles, and the usual soft limit is 256 or 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        for wanted in (hard, 10_240):  # macOS calls its hard limit infinite, and refuses that
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (max(wanted, soft), hard))
                return


def on_stop_signals(handle: Callable[[int], None]) -> None:
    """Call `handle` in the running loop on Ctrl-C, SIGTERM and a closed terminal."""
    loop = asyncio.get_running_loop()
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        if number and not (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):  # as under nohup
            signal.signal(number, lambda received, _: loop.call_soon_threadsafe(handle, received))
