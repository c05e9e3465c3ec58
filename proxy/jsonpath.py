"""Paths into a request, such as `messages[0].content` or `metadata["a.b"]`."""

import re
from enum import Enum

from folding.jsonvalue import dumps, loads


class Wildcard(Enum):
    ONE = "*"
    ANY_DEPTH = "**"


Step = str | int | Wildcard
JsonPath = tuple[Step, ...]

_NAME = r"[^\s.\[\]*=\"]+"
_STEP = re.compile(
    rf'\.(?P<wild>\*\*?)|\[(?P<item>\*)]|\.(?P<name>{_NAME})|\[(?P<index>-?[0-9]{{1,9}})]|\[(?P<quoted>"(?:[^"\\]|\\.)*")]'
)


def read_path(text: str) -> tuple[JsonPath, str]:
    """The path at the start of `text`, and the rest."""
    if text.startswith(("$.", "$[")):
        text = text[1:]
    elif not text.startswith((".", "[")):
        text = f".{text}"
    steps: list[Step] = []
    while found := _STEP.match(text):
        if found["wild"] or found["item"]:
            steps.append(Wildcard(found["wild"] or "*"))
        else:
            steps.append(int(found["index"]) if found["index"] else found["name"] or loads(found["quoted"]))
        text = text[found.end() :]
    return tuple(steps), text


def path_text(path: JsonPath) -> str:
    def spelled(step: Step) -> str:
        if isinstance(step, Wildcard):
            return "[*]" if step is Wildcard.ONE else ".**"
        return f".{step}" if isinstance(step, str) and re.fullmatch(_NAME, step) else f"[{dumps(step).decode()}]"

    return "".join(map(spelled, path)).removeprefix(".")
