"""What the analysis remembers of each stored message and tool list: facts and digests, never the text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import filterfalse, takewhile
from typing import NamedTuple

from folding.apis import Api, Message, Part, Tool
from folding.apis.view import Role
from folding.frame import Ref
from folding.jsonvalue import dumps, loads
from folding.objects import Objects
from replay.analysis.model import Source, ToolStatus
from replay.analysis.sources import BILLING, classify, purpose_in, split_injection, tool_status

Sizes = Counter[tuple[Source, str]]

_EDGE = 40
_PREVIEW = 100
_DIGITS = re.compile(r"\d+")
_WRAPPING_TAGS = re.compile(r"^\s*<[\w-]+(?: [^<>]*)?>|</[\w-]+>\s*$")


def size_of(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def preview(text: str, length: int = _PREVIEW) -> str:
    line = " ".join(text[: length * 4].split())
    return line if len(line) <= length else line[: length - 1] + "…"


def _gist(text: str) -> str:
    return preview(_WRAPPING_TAGS.sub("", text[:400]))


def opening_words(message: Message) -> str:
    """The start of what a person wrote in a message, if anything."""
    texts = [part for part in message.parts if part.kind == "text"] if message.role == "user" else []
    said = [
        part for whole in texts for part in split_injection(whole) if classify("user", part, "", False)[0] == "user"
    ]
    return _gist(said[-1].text) if said else ""


def respaced(arguments: str) -> str:
    """Arguments without the whitespace and escapes that clients change when they serialise them again."""
    with suppress(ValueError, RecursionError):
        return dumps(loads(arguments)).decode()
    return arguments


def mark_of(text: str, call_id: str = "") -> int:
    """Clients strip and pad the replies that they send back."""
    return hash(call_id or text.strip())


class Fact(NamedTuple):
    """One content part."""

    kind: str
    source: Source
    category: str
    bytes: int
    digest: int
    call_id: str = ""
    preview: str = ""
    status: ToolStatus = "unknown"
    mark: int = 0  # what a reply is known by when it comes back


@dataclass(slots=True, eq=False)
class Piece:
    """A message. Two pieces with the same `key` show the model the same thing."""

    ref: Ref  # empty for a system prompt or a prompt that is no list entry
    role: Role
    key: int
    facts: tuple[Fact, ...]
    bytes: int
    sketch: tuple[int, ...]  # two versions of one text share some of these
    is_input: bool  # it holds a person's words or a tool's result
    purpose: str | None = None

    def resembles(self, other: "Piece") -> bool:
        return self.role == other.role and not set(self.sketch).isdisjoint(other.sketch)


@dataclass(slots=True, eq=False)
class Toolset:
    ref: Ref
    key: int
    facts: tuple[Fact, ...]  # one for each tool
    names: frozenset[str]
    bytes: int


NO_TOOLS = Toolset("", 0, (), frozenset(), 0)


def tool_facts(tools: Iterable[Tool]) -> Iterator[Fact]:
    for tool in tools:
        text = dumps([value for _, value in tool.fields])
        yield Fact("tools", "tools", tool.name, len(text), hash(text))


def count_into(sizes: Sizes, facts: Iterable[Fact], sign: int = 1) -> None:
    for fact in facts:
        key = fact.source, fact.category
        sizes[key] = sizes.get(key, 0) + sign * fact.bytes


class Pieces:
    """Reads each object once. Messages must be asked for in order, so that a result can name its tool."""

    def __init__(self, objects: Objects, api: Api) -> None:
        self.api = api
        self._objects = objects
        self._messages: dict[Ref, Piece] = {}
        self._toolsets: dict[Ref, Toolset] = {}
        self._keys: dict[int, int] = {}  # equal keys are one object, so that lists of them compare at once
        self._tool_names: dict[str, str] = {}

    def messages(self, refs: list[Ref], leading: bool) -> list[Piece]:
        known = self._messages
        missing = dict.fromkeys(filterfalse(known.__contains__, refs))
        for ref, value in zip(missing, self._objects.values(missing), strict=False):
            message = self.api.message(value)
            before = takewhile(ref.__ne__, refs)
            first = leading and message.role == "system" and all(known[other].role == "system" for other in before)
            known[ref] = self.digest(message, ref, first)
        return list(map(known.__getitem__, refs))

    def toolset(self, ref: Ref) -> Toolset:
        if ref not in self._toolsets:
            facts = tuple(tool_facts(self.api.tools(self._objects.value(ref))))
            names = frozenset(fact.category for fact in facts)
            self._toolsets[ref] = Toolset(ref, hash(facts) if facts else 0, facts, names, sum(f.bytes for f in facts))
        return self._toolsets[ref]

    def name_tool(self, call_id: str, name: str) -> None:
        self._tool_names[call_id] = name

    def tool_name(self, part: Part) -> str:
        return part.name if part.name and part.kind != "media" else self._tool_names.get(part.call_id, "")

    def digest(self, message: Message, ref: Ref, leading: bool) -> Piece:
        role = message.role
        facts: list[Fact] = []
        sketch: list[int] = []
        purpose = None
        for whole in message.parts:
            if whole.kind == "tools":
                facts += tool_facts(whole.tools)
                sketch.append(0)
                continue
            for part in split_injection(whole) if role == "user" and whole.kind == "text" else (whole,):
                fact = self._fact(role, part, leading)
                if fact.category == BILLING:
                    continue  # the provider takes it out of the prompt
                facts.append(fact)
                text = part.text
                if part.call_id:
                    sketch.append(hash(part.call_id))
                elif fact.source != "model" and part.kind == "text":
                    sketch += (hash(_DIGITS.sub("", text[: _EDGE * 2])[:_EDGE]), hash(text[-_EDGE:]))
                    purpose = purpose or purpose_in(text)
                sketch.append(fact.digest)
        key = hash(
            (role, *[(fact.kind, fact.category if fact.source == "tool" else "", fact.digest) for fact in facts])
        )
        is_input = role != "assistant" and any(fact.source in ("user", "tool") for fact in facts)
        size = sum([fact.bytes for fact in facts])
        return Piece(ref, role, self._keys.setdefault(key, key), tuple(facts), size, tuple(sketch), is_input, purpose)

    def _fact(self, role: Role, part: Part, leading: bool) -> Fact:
        text = part.text
        if part.kind == "tool-call":
            self.name_tool(part.call_id, part.name)
            text = respaced(text)
        source, category = classify(role, part, self.tool_name(part), leading)
        shown = "" if part.kind == "media" or (source, part.kind) == ("model", "opaque") else _gist(text)
        status = tool_status(part) if part.kind == "tool-result" else "unknown"
        mark = mark_of(text, part.call_id) if source in ("model", "tool") else 0
        return Fact(part.kind, source, category, size_of(text), hash(text), part.call_id, shown, status, mark)
