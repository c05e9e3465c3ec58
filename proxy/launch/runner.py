"""One run, from the checks before the program starts to the report after it ends."""

import os
import re
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from folding.jsonvalue import JsonObject
from proxy.commands.common import command_line
from proxy.config import Config, ConfigSource
from proxy.launch.child import run_program
from proxy.launch.environment import redirect
from proxy.launch.plan import make_plan
from proxy.launch.presets import Preset, identify, program_name
from proxy.launch.report import Report
from proxy.launch.routes import OUTER_RUN, Routes
from proxy.launch.sources import Settings
from proxy.process import allow_many_connections
from proxy.server import Proxy, prepare_output_dir
from proxy.settings import ConfigFile
from replay.terminal import plain

GRACE_SECONDS = 2  # for calls of processes that the program left behind


@dataclass(frozen=True)
class Options:
    session: str | None
    upstream: str | None
    port: int
    config: str | None
    directory: str | None


def tell(text: str) -> None:
    with suppress(OSError):  # a closed terminal must not cost the exit code
        print(plain(text if text.startswith(" ") else f"llmfold: {text}"), file=sys.stderr, flush=True)


def _new_session(preset: Preset, program: str) -> str:
    stem = re.sub(r"[^a-z0-9_]+", "-", program_name(program)).strip("-")[:40] if not preset.programs else preset.name
    return f"{stem or 'run'}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def _one_session(config: Config) -> JsonObject:
    """Session headers are still stored, but choose nothing."""
    return {"sessionHeaders": [], "parentSessionHeaders": [], "recordHeaders": list(config.stored_headers)}


async def run(path: str, words: list[str], options: Options) -> int:
    """Returns the exit code. `path` is where the first of `words` was found."""
    report, file = Report(), ConfigFile.find(options.config)
    flags = {"upstream": options.upstream, "host": "127.0.0.1", "port": options.port, "outputDir": options.directory}
    config = ConfigSource(file, flags, report.say).current()
    preset, position = identify(words)
    own = position + 1 if preset.programs else 1
    settings = Settings(preset, words[own:], os.environ)
    plan = make_plan(settings, config.upstream if options.upstream else None, config.upstream)
    routes = Routes(plan, config.upstreams)
    session = options.session or _new_session(preset, words[position])
    named = {"upstreams": routes.upstreams} | (_one_session(config) if options.session else {})
    prepare_output_dir(config)
    proxy = Proxy(ConfigSource(file, flags | named, report.say), report.say, default_session=session)
    proxy.responder = routes.guard(proxy.responder, report.say)
    proxy.recorder.observers.append(report.observe)
    await proxy.start()
    with ExitStack() as stack:
        try:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="llmfold-")))
            addresses = {key: proxy.url + route for key, route in routes.paths.items()}
            arguments, environment = redirect(plan, addresses, scratch)
            environment[OUTER_RUN] = f"{proxy.url}/s/{quote(os.fsencode(session), safe='')}"
            for note in dict.fromkeys(plan.notes):
                tell(note)
            # The limit on open files is raised late, so that the program keeps its own.
            code = await run_program(path, words[:own] + arguments, environment, allow_many_connections)
        finally:
            await proxy.stop(GRACE_SECONDS)
    directory = str(config.output_dir) if options.config else options.directory
    for line in report.lines(preset, code, lambda command: command_line(command, directory)):
        tell(line)
    return code
