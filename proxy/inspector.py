"""The inspector as a process: its socket, its settings and its end."""

import asyncio
import errno
import gc
import os
import secrets
import socket
import sys
import threading
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from folding.errors import LlmfoldError
from folding.jsonvalue import Json, JsonObject
from proxy.commands.common import command_line
from proxy.guards import is_loopback
from proxy.settings import DEFAULT_PORT, ConfigFile, default_output_dir, variable_for
from replay.analysis import Prices
from replay.inspector.server import make_app
from replay.terminal import plain, say

INSPECTOR_PORT = 8485


class _Read(NamedTuple):
    output_dir: Path
    configured_dir: Json
    prices: Json
    proxy_port: Json


class FileSettings:
    """The config file, read anew each time, under the `--dir` flag and the environment."""

    def __init__(self, file: ConfigFile, flag: str | None) -> None:
        self._file, self._flag = file, flag
        self._last_good, self._fault = self._read(), ""

    def _read(self) -> _Read:
        read = _Read(self._file.output_dir(self._flag), *map(self._file.get, ("outputDir", "prices", "port")))
        Prices(read.prices, table=False)  # checks them
        return read

    def _current(self) -> _Read:
        try:
            self._last_good, self._fault = self._read(), ""
        except LlmfoldError as error:
            if str(error) != self._fault:
                say(f"{error} Keeping the last good config.")
            self._fault = str(error)
        return self._last_good

    def output_dir(self) -> Path:
        return self._current().output_dir

    def prices(self) -> Json:
        return self._current().prices

    def describe(self) -> JsonObject:
        variable, read = variable_for("outputDir"), self._current()
        named = str(read.output_dir) if self._flag or self._file != ConfigFile.find() else None
        return {
            "outputDir": str(read.output_dir),
            "configured": read.configured_dir or "",
            "default": str(default_output_dir()),
            "configFile": str(self._file.path),
            "overriddenBy": "--dir" if self._flag else variable if os.environ.get(variable) else None,
            "commands": {name: command_line([name], named) for name in ("demo", "run", "serve")},
            "proxyPort": os.environ.get(variable_for("port")) or read.proxy_port or DEFAULT_PORT,
        }

    def save_output_dir(self, text: str) -> None:
        if not text.strip() or not text.isprintable():
            raise LlmfoldError("Give the path of a folder.")
        folder = self._file.path.parent / os.path.expanduser(text.strip())
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if not nearest.is_dir():
            raise LlmfoldError(f"{nearest} is a file, not a folder.")
        if not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
            raise LlmfoldError(f"You may not write in {nearest}.")
        self._file.update({"outputDir": text.strip()})


def run_inspector(
    file: ConfigFile, flag: str | None, *, host: str = "127.0.0.1", port: int | None = None, beside: bool = False
) -> None:
    """Serves until a signal comes or, if `beside`, until standard input closes."""
    settings, token = FileSettings(file, flag), secrets.token_urlsafe(24)
    folder = settings.output_dir()
    if folder.exists() and not folder.is_dir():
        raise LlmfoldError(f"{folder} is a file, not a folder of recordings.")
    listener = _listen(host, port)
    bound, port = listener.getsockname()[:2]
    everywhere = bound in ("0.0.0.0", "::")
    shown = "127.0.0.1" if everywhere else f"[{host}]" if ":" in host else host
    app = make_app(settings, token, hosts=[host, *([socket.gethostname()] if everywhere else [])])

    async def announce(_: web.Application) -> None:  # by now a signal ends us cleanly
        print(f"Inspector: http://{shown}:{port}/?token={token}", flush=True)
        if beside:
            with open(os.devnull, "wb") as nowhere:  # nobody reads on, and a full pipe would block us
                os.dup2(nowhere.fileno(), 1)
                os.dup2(nowhere.fileno(), 2)
            return
        print(f"Recordings: {plain(folder)}")
        if not is_loopback(bound):
            print("Other machines can reach it. The token and the recordings travel unencrypted.")
        print("Press Ctrl-C to stop.", flush=True)

    if beside:
        threading.Thread(target=_end_with_parent, daemon=True).start()
    app.on_startup.append(announce)
    # The price table takes longer to load than most sessions, so that happens while the browser starts.
    threading.Thread(target=import_module, args=["genai_prices.data"], daemon=True).start()
    gc.freeze()
    gc.set_threshold(50_000)
    web.run_app(app, sock=listener, print=None, access_log=None, shutdown_timeout=0.2, loop=asyncio.new_event_loop())


def _listen(host: str, port: int | None) -> socket.socket:
    if not host.strip():  # as from an unset shell variable; the system would take it for every address
        raise LlmfoldError("--host is empty.")
    family, wanted = socket.AF_INET6 if ":" in host else socket.AF_INET, INSPECTOR_PORT if port is None else port
    try:
        return socket.create_server((host, wanted), family=family)
    except TypeError:  # how `bind` refuses a name that it cannot encode
        cause = "that is no host name"
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listen(host, 0)
        cause = str(error.strerror).partition(" (while")[0]
    raise LlmfoldError(f"Cannot listen on {host} port {wanted}: {cause}. Choose another --host or --port.")


def _end_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 4096):
        pass
    os._exit(0)
