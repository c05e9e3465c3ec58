"""`llmfold run`"""

import sys
from typing import Any

import click

from folding.errors import LlmfoldError
from proxy.commands.common import config_option, dir_option, upstream_option
from proxy.commands.ui import ui_option
from proxy.playback.options import cassette_options


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--session", metavar="NAME", help="Record every call in this session, whatever headers it has.")
@upstream_option
@click.option("--port", type=int, default=0, help="The proxy's port. Default: a free one.")
@ui_option
@cassette_options
@config_option
@dir_option
@click.argument("words", metavar="-- CMD...", nargs=-1, type=click.UNPROCESSED)
def command(words: tuple[str, ...], **options: Any) -> None:
    """Record one program, and exit with its code.

    The program is pointed at a proxy of its own. Its calls go where they would have gone, or to --upstream.
    Codex, Claude Code, opencode, Qwen Code and aider need no set-up, and their config files are only read.

    \b
      llmfold run -- python agent.py
      llmfold run -- claude
      llmfold run --upstream http://localhost:11434/v1 -- node app.js
    """
    from proxy.launch.child import find_program

    if not words:
        raise LlmfoldError("Name a program to record, as in `llmfold run -- python agent.py`.")
    for name in ("session", "upstream"):
        if options[name] == "":  # as from an unset shell variable
            raise LlmfoldError(f"--{name} is empty.")
    if options["session"] and options["cassette"] is not None:
        raise LlmfoldError("--session and --cassette both say where calls go. Give one of them.")
    path = find_program(words[0])

    from proxy.launch.runner import Options, Run
    from proxy.process import run_loop

    sys.exit(run_loop(Run(path, list(words), Options(**options)).run()))
