"""A program's settings as the program itself will see them: its flags, variables and files. Nothing is written."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from folding.jsonvalue import Json, JsonObject
from proxy.launch import formats
from proxy.launch.formats import Key
from proxy.launch.presets import Preset, Source

_PLACEHOLDER = re.compile(r"\$\{([^}:]+)(?::-([^}]*))?\}")
_REFERENCE = re.compile(r"\{env:(\w+)\}|\$\{(\w+)\}|\$(\w+)")


def setting_name(key: Key) -> str:
    return ".".join(map(str, key)).removeprefix("env.")


@dataclass
class Layer:
    document: JsonObject
    origin: str
    source: Source
    doubtful: bool  # the program may or may not read it


@dataclass(frozen=True)
class Found:
    key: Key
    value: Json
    layer: Layer

    @property
    def where(self) -> str:
        name = setting_name(self.key)
        return name if self.layer.origin in ("", name) else f"{name} in {self.layer.origin}"


@dataclass(frozen=True)
class Flag:
    """One use of a flag: `arguments[start:end]`."""

    start: int
    end: int
    value: str


class Settings:
    def __init__(self, preset: Preset, arguments: list[str], environment: Mapping[str, str]) -> None:
        self.preset, self.arguments, self.environment = preset, arguments, environment
        self._cwd = self._working_folder()
        self._upward = [self._cwd, *self._cwd.parents]
        self._root = next((folder for folder in self._upward if os.path.exists(folder / ".git")), None)
        self.layers: list[Layer] = []
        for source in preset.sources:
            if not any(map(self._holds, source.unless)):
                sure = source.sure_if is None or any(map(self._holds, source.sure_if))
                doubtful = not sure or any(map(self._holds, source.doubt_if))
                for origin, document in self._documents(source):
                    self._add(Layer(document, origin, source, doubtful))

    def flags(self, spellings: str) -> list[Flag]:
        names, found = spellings.split("|"), []
        for index, word in enumerate(self.arguments):
            if word == "--":
                break
            name, joined, value = word.partition("=")
            if word in names:
                found.append(Flag(index, index + 2, "".join(self.arguments[index + 1 : index + 2])))
            elif joined and name in names:
                found.append(Flag(index, index + 1, value))
            elif word[:2] in names and word[:2] != "--":
                found.append(Flag(index, index + 1, word[2:]))
        return found

    def find(self, pattern: str, *, sure: bool = False) -> list[Found]:
        """The winning value of each key that matches."""
        steps = [self._fill(step) or "" for step in pattern.split(".")]
        found = {
            key: Found(key, value, layer)
            for layer in self.layers
            if not (sure and layer.doubtful)
            for key, value in _walk(layer.document, steps, ())
        }
        return [item for item in found.values() if item.value not in (None, "")]

    def first(self, keys: list[str], *, sure: bool = False) -> Found | None:
        return next((found for key in keys for found in self.find(key, sure=sure)), None)

    def text(self, found: Found) -> str:
        """The value, with the variables that a config file names filled in."""

        def variable(match: re.Match[str]) -> str:
            named = self.first([f"env.{match[match.lastindex or 0]}"])
            return str(named.value) if named else match[0]

        text = str(found.value).strip()
        return text if found.layer.source.shell else _REFERENCE.sub(variable, text)

    def paths(self, source: Source) -> list[Path]:
        """Where the source's files would be, lowest rank first."""
        if named := self.environment.get(source.variable):
            return [self._cwd / named]
        file = source.file if isinstance(source.file, str) else source.file.get(sys.platform, "")
        names = [os.path.expanduser(name) for name in map(self._fill, source.files or [file]) if name]
        return [folder / name for folder in self._folders(source) for name in names]

    def _working_folder(self) -> Path:
        if self.preset.directory:
            named = [flag.value for flag in self.flags(self.preset.directory)] or self.arguments[:1]
            if named and os.path.isdir(named[-1]):
                return Path(named[-1]).resolve()
        return Path.cwd()

    def _folders(self, source: Source) -> list[Path]:
        project = self._upward[: self._upward.index(self._root) + 1] if self._root else self._upward
        if source.search == "arguments":
            scripts = [Path(word).resolve() for word in self.arguments[:8] if os.path.isfile(word)]
            return list(dict.fromkeys(self._upward + [folder for path in scripts for folder in path.parents]))[::-1]
        folders = {"inward": project[::-1], "outward": project, "nearest": self._upward}
        return folders.get(source.search or "", [self._cwd])

    def _documents(self, source: Source) -> Iterator[tuple[str, JsonObject]]:
        if source.shell:
            yield "", {"env": dict(self.environment)}
        elif source.flag:
            if values := [flag.value for flag in self.flags(source.flag)]:
                name = source.flag.split("|")[-1]
                yield name, self._from_flag(name, values, source)
        elif source.file or source.files:
            paths = [path for path in self.paths(source) if os.path.isfile(path)]
            for path in paths[:1] if source.search == "nearest" else paths:
                yield str(path), formats.read_file(path, source.format)
        elif text := self.environment.get(source.variable):
            yield source.variable, formats.parse(text, "json", source.variable)

    def _from_flag(self, name: str, values: list[str], source: Source) -> JsonObject:
        if source.format == "assignments":
            return formats.assignments(values)
        if source.format == "variables":
            return formats.variables(values)
        if source.format == "json":
            inline = values[-1].lstrip().startswith("{")
            return formats.parse(values[-1], "json", name) if inline else formats.read_file(Path(values[-1]), "json")
        return {name: values[-1]}

    def _add(self, layer: Layer) -> None:
        if assigned := layer.document.get(layer.source.assigns):
            layer.document[layer.source.assigns] = assigned = assigned if isinstance(assigned, list) else [assigned]
            layer.document |= formats.variables(assigned)
        if layer.source.any_case:
            variables = layer.document.get("env", {})
            layer.document["env"] = {name.upper(): value for name, value in variables.items()} | variables
        if self.preset.whole in layer.document:
            for lower in self.layers:
                lower.document.pop(self.preset.whole, None)
        self.layers.append(layer)

    def _holds(self, condition: str) -> bool:
        """Only sure sources count, so a project cannot vouch for itself."""
        if condition.startswith("-"):
            return bool(self.flags(condition))
        return any(found.value not in (False, "0", "false") for found in self.find(condition, sure=True))

    def _fill(self, template: str) -> str | None:
        """None if a placeholder has no value."""

        def value(match: re.Match[str]) -> str:
            name = match[1]
            if name.startswith("-"):
                known = "".join(flag.value for flag in self.flags(name)[-1:])
            elif name in ("CWD", "ROOT"):
                known = (self._root if name == "ROOT" and self._root else self._cwd).as_posix()
            else:
                known = self.environment.get(name, "")
            return known or match[2] or "\0"

        filled = _PLACEHOLDER.sub(value, template)
        return None if "\0" in filled else filled


def _walk(value: Json, steps: list[str], key: Key) -> Iterator[tuple[Key, Json]]:
    if not steps:
        yield key, value
    elif steps[0] == "*" and isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk(inner, steps[1:], (*key, name))
    elif isinstance(value, dict) and steps[0] in value:
        yield from _walk(value[steps[0]], steps[1:], (*key, steps[0]))
