"""The flags of playback, which `run` and `serve` share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def _needs_cassette(context: click.Context, option: click.Parameter, value: object) -> object:
    if value and context.params.get("cassette") is None:
        raise click.UsageError(f"{option.opts[0]} needs --cassette.")
    return value


def _no_flag(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value and value.startswith("-"):
        raise click.UsageError(f"--cassette needs a folder or a session before {value!r}.")
    return value


def cassette_options(command: Command) -> Command:
    """Adds the parameters `cassette`, `record`, `pace` and `no_mask`."""
    options = [
        click.option(
            "--cassette",
            metavar="SESSION",
            is_eager=True,
            callback=_no_flag,
            help="Play this folder or session back. If it does not exist, record it.",
        ),
        click.option(
            "--record",
            type=click.Choice(["once", "new", "never", "all"], case_sensitive=False),
            callback=_needs_cassette,
            help="What to record: a missing cassette (once, the default), calls that miss, nothing, or all again.",
        ),
        click.option(
            "--pace",
            type=click.Choice(["instant", "recorded"], case_sensitive=False),
            callback=_needs_cassette,
            help="Play replies at once (the default), or as they arrived.",
        ),
        click.option("--no-mask", is_flag=True, callback=_needs_cassette, help="Keep secrets in the cassette."),
    ]
    for option in reversed(options):
        command = option(command)
    return command
