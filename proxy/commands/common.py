"""Flags that several commands share."""

import os
import sys
from pathlib import Path

import click

from folding import layout
from folding.errors import LlmfoldError
from folding.locate import find_session
from folding.reader import Session
from proxy.settings import ConfigFile
from replay.terminal import plain

dir_option = click.option("--dir", "directory", metavar="DIR", help="The folder of recordings.")
config_option = click.option("--config", metavar="FILE", help="The config file, instead of the default one.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
upstream_option = click.option("--upstream", metavar="URL", help="The base URL to forward to.")
session_argument = click.argument("name", metavar="SESSION")


def output_dir(directory: str | None) -> Path:
    return Path(directory).expanduser().absolute() if directory else ConfigFile.find().output_dir()


def open_session(directory: str | None, name: str) -> Session:
    return Session(find_session(output_dir(directory), name))


def check_outside_sessions(out: Path) -> None:
    """One slip of tab completion must not overwrite a recording."""
    target = out.resolve()
    if target.name.lower() in layout.FILES and layout.is_session(target.parent):
        raise LlmfoldError(f"{out} is part of a recording. Choose another --out.")


def command_line(words: list[str], directory: str | None) -> str:
    """A command to paste, which works where this one did: llmfold may not be on the PATH."""
    import shlex
    import shutil
    import subprocess

    called = sys.argv[0]
    program = called if os.path.basename(called).startswith("llmfold") and not shutil.which("llmfold") else "llmfold"
    words = [program, *words, *(["--dir", directory] if directory else [])]
    return plain(subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words))
