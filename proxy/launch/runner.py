"""One run, from the checks before the program starts to the report after it ends."""

import os
import re
import sys
import tempfile
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from folding.errors import LlmfoldError
from folding.jsonvalue import JsonObject
from proxy.commands.ui import inspector_beside
from proxy.config import Config, ConfigSource
from proxy.launch.child import run_program, wait_for_reader
from proxy.launch.environment import redirect
from proxy.launch.plan import Plan, make_plan
from proxy.launch.presets import identify
from proxy.launch.report import Report
from proxy.launch.routes import OUTER_RUN, Routes
from proxy.launch.sources import Settings
from proxy.playback import open_cassette
from proxy.process import allow_many_connections
from proxy.server import Proxy, prepare_output_dir
from proxy.settings import ConfigFile
from replay.terminal import plain

if TYPE_CHECKING:
    from proxy.playback.player import Playback

HOST = "127.0.0.1"
NO_SERVER = "http://127.0.0.1:9/v1"  # stands in where no call can leave
GRACE_SECONDS = 2  # for calls of processes that the program left behind


@dataclass(frozen=True)
class Options:
    session: str | None
    upstream: str | None
    port: int
    config: str | None
    directory: str | None
    ui: bool
    cassette: str | None
    record: str | None
    pace: str | None
    no_mask: bool


def tell(text: str) -> None:
    if sys.stderr:  # without it, `print` would write into the program's output
        with suppress(OSError):  # a closed terminal must not cost the exit code
            print(plain(text if text.startswith(" ") else f"llmfold: {text}"), file=sys.stderr, flush=True)


def _new_session(program: str) -> str:
    stem = re.sub(r"[^a-z0-9_]+", "-", program).strip("-")[:40]
    return f"{stem or 'run'}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def _one_session(config: Config) -> JsonObject:
    """Session headers are still stored, but choose nothing."""
    return {"sessionHeaders": [], "parentSessionHeaders": [], "recordHeaders": list(config.stored_headers)}


class Run:
    """Making one checks all that can be checked before the program starts."""

    def __init__(self, path: str, words: list[str], options: Options) -> None:
        self._path, self._options, self._report = path, options, Report()
        self._file = ConfigFile.find(options.config)
        flags = {"upstream": options.upstream, "host": HOST, "port": options.port, "outputDir": options.directory}
        self._config = config = ConfigSource(self._file, flags, self._report.say).current()
        self._command = command = identify(words)
        self._session = options.session or _new_session(command.name)
        self._playback: Playback | None = None
        if (cassette := options.cassette) is not None:
            self._playback = open_cassette(cassette, options.record, config, pace=options.pace, no_mask=options.no_mask)
        try:
            self._plan = self._make_plan(Settings(command.preset, command.arguments, os.environ))
        except BaseException:
            if self._playback:
                self._playback.finish(False)
            raise
        self._routes = Routes(self._plan, config.upstreams)
        self._flags = flags | {"upstreams": self._routes.upstreams} | (_one_session(config) if options.session else {})
        if not self._playback:
            prepare_output_dir(config)

    def _make_plan(self, settings: Settings) -> Plan:
        upstream = self._config.upstream
        try:
            return make_plan(settings, upstream if self._options.upstream else None, upstream)
        except LlmfoldError:
            if not self._playback or self._playback.records:
                raise
            return make_plan(settings, NO_SERVER, NO_SERVER)

    async def run(self) -> int:
        """Returns the exit code."""
        options, code = self._options, None
        async with AsyncExitStack() as beside:
            try:
                async with AsyncExitStack() as stack:
                    url = await self._start_proxy(stack)
                    if options.ui:
                        beside.enter_context(inspector_beside(self._config.output_dir, tell, self._file))
                    code = await self._run_program(url, stack)
            finally:
                of_cassette, ok = self._playback.finish(code == 0) if self._playback else (None, True)
            directory = str(self._config.output_dir) if options.config else options.directory
            for line in self._report.lines(self._command, code, directory, of_cassette):
                tell(line)
            if options.ui and code < 128:
                wait_for_reader(lambda: tell("The inspector is still open. Press Enter to close it."))
        return code or int(not ok)

    async def _start_proxy(self, stack: AsyncExitStack) -> str:
        say = self._report.say
        proxy = Proxy(ConfigSource(self._file, self._flags, say), say, default_session=self._session)
        proxy.responder = self._routes.guard(proxy.responder, say)
        proxy.recorder.observers.append(self._report.observe)
        if self._playback:
            self._playback.attach(proxy)
        await proxy.start()
        stack.push_async_callback(proxy.stop, GRACE_SECONDS)
        return proxy.url

    async def _run_program(self, url: str, stack: AsyncExitStack) -> int:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="llmfold-")))
        addresses = {key: url + path for key, path in self._routes.paths.items()}
        arguments, environment = redirect(self._plan, addresses, scratch)
        environment[OUTER_RUN] = f"{url}/s/{quote(os.fsencode(self._session), safe='')}"
        for note in dict.fromkeys(self._plan.notes):
            tell(note)
        # The limit on open files is raised late, so that the program keeps its own.
        return await run_program(self._path, self._command.start + arguments, environment, allow_many_connections)
