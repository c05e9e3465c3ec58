"""python -m tests.docs writes the generated part of each reference page again."""

import json

import click

from proxy.cli import cli
from proxy.config import KEYS, MB
from tests.builders import ROOT

MARK = "<!-- The rest is written by `python -m tests.docs`. -->\n"


def commands():
    root = click.Context(cli, info_name="llmfold", terminal_width=100, **cli.context_settings)
    for name in cli.list_commands(root):
        command = cli.get_command(root, name)
        yield f"\n## {name}\n\n```\n{command.get_help(click.Context(command, root, name))}\n```"


def _default(key, setting):
    value = setting.default_factory() if callable(setting.default_factory) else None
    if key.endswith("Bytes") and value:
        return f"`{value // MB}MiB`"
    if isinstance(value, list):
        return ", ".join(f"`{item}`" for item in value)
    return f"`{json.dumps(value)}`" if isinstance(value, str | int) else ""


def config_keys():
    yield "\n| Key | Meaning | Default |\n|---|---|---|"
    for key, setting in KEYS.items():
        yield f"| `{key}` | {setting.metadata['description']} | {_default(key, setting)} |"


PAGES = {"commands.md": commands, "config.md": config_keys}


def current_text(name):
    written = (ROOT / "docs" / name).read_text("utf-8").partition(MARK)[0]
    return written + MARK + "\n".join(PAGES[name]()) + "\n"


if __name__ == "__main__":
    for name in PAGES:
        (ROOT / "docs" / name).write_text(current_text(name), "utf-8", newline="\n")
