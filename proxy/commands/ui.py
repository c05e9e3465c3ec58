"""`llmfold ui`, and the `--ui` flag of other commands."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from folding.errors import LlmfoldError
from proxy.commands.common import config_option, dir_option
from proxy.settings import ConfigFile, variable_for

ui_option = click.option("--ui", is_flag=True, help="Also run the inspector, and print its address.")


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="The port to listen on. Default: 8485, or a free one.")
@click.option("--host", default="127.0.0.1", help="The address to listen on. Default: 127.0.0.1.")
@click.option("--beside", is_flag=True, hidden=True, help="End when standard input closes.")
@config_option
@dir_option
def command(port: int | None, host: str, beside: bool, config: str | None, directory: str | None) -> None:
    """Run the inspector, and print its address with the token."""
    from proxy.inspector import run_inspector

    run_inspector(ConfigFile.find(config), directory, host=host, port=port, beside=beside)


@contextmanager
def inspector_beside(
    output_dir: Path, say: Callable[[str], None], config: ConfigFile, proxy_port: int | None = None
) -> Iterator[None]:
    """Runs the inspector as a child, which has no terminal and ends when our end of its pipe closes, however we end."""
    import subprocess

    # -P: a `proxy` or `replay` module in the user's working folder must not stand in for ours.
    words = [sys.executable, "-P", "-m", "proxy", "ui", "--beside"]
    words += ["--config", str(config.path)] if config.required else []
    words += ["--dir", str(output_dir)] if output_dir != config.output_dir() else []  # else it follows the config
    with subprocess.Popen(
        words,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | ({variable_for("port"): str(proxy_port)} if proxy_port else {}),
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    ) as child:
        assert child.stdout
        try:
            printed = ""
            while not (address := re.search(r"http://\S+\?token=\S+", printed)):
                if not (line := child.stdout.readline().decode(errors="replace")):
                    cause = printed.strip().rpartition("\n")[2].removeprefix("llmfold: ")
                    raise LlmfoldError(f"The inspector did not start: {cause}")
                printed += line
            say(f"Inspector: {address[0]}")
            yield
        finally:
            child.terminate()
