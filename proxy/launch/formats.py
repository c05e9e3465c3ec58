"""Reads the formats that programs keep their settings in."""

import io
import logging
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from folding.errors import LlmfoldError
from folding.jsonvalue import Json, JsonObject, loads

Key = tuple[str | int, ...]

_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[\]}])")


def read_file(path: Path, kind: str | None) -> JsonObject:
    try:
        text = path.read_text("utf-8-sig", errors="replace")
    except PermissionError:  # nor can the program read it
        return {}
    return parse(text, kind or ("toml" if path.suffix == ".toml" else "json"), str(path))


def parse(text: str, kind: str, origin: str) -> JsonObject:
    try:
        document = _PARSERS[kind](text) if text.strip() else {}
    except (ValueError, RecursionError):  # its message may quote a key
        raise LlmfoldError(f"Cannot tell where the program sends its calls: {origin} is not {kind.upper()}.") from None
    return document if isinstance(document, dict) else {}


def _json_with_comments(text: str) -> Json:
    with suppress(ValueError):
        return loads(text)
    return loads(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)).strip() or "{}")


def _yaml(text: str) -> Json:
    import yaml

    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        raise ValueError from None


def _dotenv(text: str) -> Json:
    import dotenv

    logging.getLogger("dotenv.main").disabled = True  # odd lines are the program's to complain of
    return {"env": dotenv.dotenv_values(stream=io.StringIO(text))}


_PARSERS: dict[str, Callable[[str], Json]] = {
    "json": _json_with_comments,
    "toml": tomllib.loads,
    "yaml": _yaml,
    "dotenv": _dotenv,
}


def assignments(items: list[str]) -> JsonObject:
    """From `a.b=VALUE`, where VALUE is TOML or else plain text."""
    document: JsonObject = {}
    for item in items:
        key, _, text = item.partition("=")
        try:
            value = tomllib.loads(f"value={text}")["value"]
        except ValueError:
            value = text.strip().strip("'\"")
        put(document, tuple(key.strip().split(".")), value)
    return document


def variables(items: list[str]) -> JsonObject:
    """From `NAME=VALUE`."""
    return {"env": {name.strip(): value for name, _, value in (str(item).partition("=") for item in items)}}


def put(document: Json, key: Key, value: Json) -> None:
    """Whatever on the way cannot hold the next step gives way to an object."""
    for step, following in pairwise(key):
        holders = dict | list if isinstance(following, int) else dict
        if isinstance(document, dict) and not isinstance(document.get(step), holders):
            document[step] = {}
        document = document[step]
    document[key[-1]] = value
