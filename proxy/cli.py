"""The `llmfold` command. Only the module of the command that is called gets imported."""

import gc
import io
import os
import sys
from importlib import import_module
from typing import cast

import click

from folding.errors import LlmfoldError
from replay.terminal import say

COMMANDS = (
    *("demo", "run", "serve"),
    *("sessions", "replay", "explain", "diff", "search", "ui"),
    *("resend", "export", "rm", "prune"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return cast(click.Command, import_module(f"proxy.commands.{cmd_name}").command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Wraps each first sentence, where click would cut it short."""
        commands = filter(None, (self.get_command(ctx, name) for name in COMMANDS))
        with formatter.section("Commands"):
            formatter.write_dl(list(zip(COMMANDS, (each.get_short_help_str(200) for each in commands), strict=True)))

    def invoke(self, ctx: click.Context) -> object:
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except BrokenPipeError:  # as after `| head`. click would exit 1, which means that a check failed.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="llmfold", prog_name="llmfold")
def cli() -> None:
    """Record what a program sends to an LLM API, and find out what it cost and why.

    \b
      llmfold demo                     a first recording, with no key or network
      llmfold run -- python agent.py   record your own program
      llmfold explain latest           why the context grew and the cache missed
    """


def _fill_closed_streams() -> None:
    """The event loop aborts if a file of its own gets number 0, 1 or 2. A child still finds them closed."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r" if name == "stdin" else "w"))  # noqa: SIM115


def main() -> None:
    gc.set_threshold(20_000)  # imports and parsed JSON make many objects, and few cycles
    _fill_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="llmfold", windows_expand_args=False)
    except LlmfoldError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes | os.PathLike) else ""
        _fail(f"{where}{error.strerror or error}.", 2)


def _fail(message: str, code: int) -> None:
    say(message)
    sys.exit(code)
