"""The fields of presets.toml, and which preset a command gets.

A *key* is a dotted path into a program's settings, where `*` is any name. Variables are under `env`, and a flag
is a key of its own. In a path, `${NAME:-default}` is a variable, a flag's value, CWD or ROOT (the git root).
"""

import re
import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

_LAUNCHER = re.compile(r"npx|bunx?|pnpx|pnpm|npm|yarn|node|uvx?|pipx|py|python[\d.]*|timeout|time|nice|nohup")
_AMOUNT = re.compile(r"[\d.]+[smhd]?")
_LAUNCHER_VERBS = ("run", "exec", "dlx", "tool", "x")
_LAUNCHER_OPTIONS = ("--from", "--with", "--python", "--package", "--spec", "--signal")


@dataclass(frozen=True)
class Source:
    """One place that settings come from."""

    shell: bool = False
    file: str | dict[str, str] = ""  # perhaps by platform
    files: list[str] = field(default_factory=list)
    # Look in other folders too: from the git root `inward` to the working folder, `outward` to it,
    # only the `nearest` match upward, or upward from every file among the `arguments`.
    search: Literal["inward", "outward", "nearest", "arguments"] | None = None
    flag: str = ""  # spellings joined by |; the last is its key
    variable: str = ""  # holds a document, or the path that replaces `file`
    format: Literal["json", "yaml", "dotenv", "assignments", "variables"] | None = None
    assigns: str = ""  # the key of a NAME=VALUE list, which the flag of that name replaces
    any_case: bool = False  # its variables count in lower case too
    unless: list[str] = field(default_factory=list)  # flags or keys that turn the source off
    doubt_if: list[str] = field(default_factory=list)  # with one of these, the program may not read it
    sure_if: list[str] | None = None  # likewise without one of these
    writes: bool = False  # our addresses go here, for this run
    beside: list[str] = field(default_factory=list)  # files that the program expects next to `file`


@dataclass(frozen=True)
class Route:
    """A provider that the program knows without being told."""

    variables: list[str] = field(default_factory=list)
    setting: str = ""  # the key to set, where no variable works
    keys: list[str] = field(default_factory=list)  # where its URL comes from, best first, if not just from those
    weakest: str = ""  # the variable for a guessed vendor, so that a URL that we missed outranks the guess
    in_place: bool = False  # our address replaces that key, and not the variable, which its tools would inherit
    only_if_set: bool = False  # the variable's mere presence changes what programs do
    unless: list[str] = field(default_factory=list)  # with one of these keys set, it is left alone if it has no URL
    vendor: str | None = None  # where it goes by itself
    needs_vendor_key: bool = False  # set where the vendor is only likely
    suffix: str = "/v1"  # what its base URLs end in
    login: dict[str, str] | None = None  # calls with this `header` go to this `url`, not to the vendor
    ignored: dict[str, str | list[str]] | None = None  # a `variable` that it does not read, and that URL's `keys`


@dataclass(frozen=True)
class Preset:
    name: str
    title: str
    hint: str  # why no call may have arrived
    routes: dict[str, Route]
    sources: list[Source]  # later ones outrank earlier ones
    programs: list[str] = field(default_factory=list)
    user_agent: str = ""  # set where the default preset's variables would mislead it
    directory: str = ""  # the flag that moves it to another folder, as a folder for its first argument does
    main: str | None = None  # the provider in use when nothing selects one
    selectors: list[str] = field(default_factory=list)  # keys that do, as NAME or NAME/MODEL
    urls: list[str] = field(default_factory=list)  # keys of the user's own providers; the first * is the name
    built_in: dict[str, str] = field(default_factory=dict)  # providers that get the first of `urls` when selected
    whole: str = ""  # a key that a later source replaces, and does not merge
    copies: list[str] = field(default_factory=list)  # keys that repeat one of `urls`
    environment: dict[str, str] = field(default_factory=dict)  # unless the user has set them
    hints: dict[str, str] = field(default_factory=dict)  # instead of `hint`, by program


@cache
def presets() -> dict[str, Preset]:
    tables = tomllib.loads(Path(__file__).with_name("presets.toml").read_text("utf-8"))
    for table in tables.values():
        table["routes"] = {name: Route(**route) for name, route in table["routes"].items()}
        table["sources"] = [Source(**source) for source in table["sources"]]
    return {name: Preset(name, **table) for name, table in tables.items()}


def program_name(word: str) -> str:
    """Without its folder, version or file type."""
    name = word if word.startswith("@") else re.split(r"[/\\]", word)[-1]
    return re.sub(r"(?<=.)(@.*|==.*|\.(exe|cmd|bat|py|[cm]?[jt]s|sh))$", "", name.lower())


@dataclass(frozen=True)
class Command:
    preset: Preset
    name: str  # the program's, behind `npx` and the like
    start: list[str]  # the words before the preset's own arguments
    arguments: list[str]

    @property
    def hint(self) -> str:
        """Why no call may have arrived."""
        hint = self.preset.hints.get(self.name, self.preset.hint)
        if self.preset.programs:
            return hint
        said = {program_name(part) for word in self.arguments for part in word.split()[:20]}
        for inner in presets().values():
            if said & set(inner.programs):
                hint += f"\nIf it starts {inner.title}, record that directly: `llmfold run -- {inner.programs[0]}`."
        return hint


def identify(words: list[str]) -> Command:
    position = _program_position(words)
    word, name = words[position], program_name(words[position])
    is_script = word.endswith((".py", "js", ".ts", ".sh")) and "node_modules" not in word
    is_task = "run" in words[:position] and not any(program_name(each) in ("uv", "pipx") for each in words[:position])
    for preset in presets().values():
        if name in preset.programs and not is_script and not is_task:  # those are the user's own, whatever their name
            return Command(preset, preset.name, words[: position + 1], words[position + 1 :])
    return Command(presets()["default"], name, words[:1], words[1:])


def _program_position(words: list[str]) -> int:
    position = 0
    for index, word in enumerate(words):
        if index and word in ("-c", "-e"):  # code follows
            break
        is_option = word[:1] == "-" or words[index - 1] in _LAUNCHER_OPTIONS or _AMOUNT.fullmatch(word)
        if not (index and (is_option or word in _LAUNCHER_VERBS)):
            position = index
            if not _LAUNCHER.fullmatch(program_name(word)):
                break
    return position
