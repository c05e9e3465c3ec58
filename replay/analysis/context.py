"""One request as the analysis holds it. Requests share what they have in common, so memory follows the store."""

from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice, takewhile
from operator import attrgetter
from typing import NamedTuple

from folding.apis import Head
from folding.apis.view import object_of, text_of
from folding.frame import Ref
from folding.jsonvalue import Json, dumps
from folding.reader import Session, StoredCall
from folding.rows import ref_in
from replay.analysis.align import align
from replay.analysis.model import Call, Changes
from replay.analysis.pieces import NO_TOOLS, Fact, Piece, Pieces, Sizes, Toolset
from replay.analysis.prices import Rates

_CHUNK = 64
_AGENT_HEADERS = ("thread-id", "x-claude-code-agent-id")
_SUB_AGENT_HEADERS = ("x-codex-parent-thread-id", "x-openai-subagent", "x-claude-code-agent-id")
_BOOKKEEPING = ("client_metadata",)  # changes on every turn, and says nothing about the call
_KEY = attrgetter("key")


class History:
    """An immutable list of pieces that shares whole chunks with the list that it grew from."""

    __slots__ = ("_chunks", "_keys", "length")

    def __init__(self, base: "History | None", kept: int, added: list[Piece]) -> None:
        whole, rest = divmod(kept, _CHUNK)
        self._chunks: list[list[Piece]] = base._chunks[:whole] if base else []
        self._keys: list[list[int]] = base._keys[:whole] if base else []
        tail = base._chunks[whole][:rest] + added if base and rest else added
        for start in range(0, len(tail), _CHUNK):
            self._chunks.append(tail[start : start + _CHUNK])
            self._keys.append(list(map(_KEY, self._chunks[-1])))
        self.length = kept + len(added)

    def at(self, index: int) -> Piece:
        return self._chunks[index // _CHUNK][index % _CHUNK]

    def within(self, ranges: tuple[tuple[int, int], ...]) -> list[Piece]:
        return [self.at(index) for start, stop in ranges for index in range(start, stop)]

    def pieces(self) -> list[Piece]:
        pieces: list[Piece] = []
        for chunk in self._chunks:
            pieces += chunk
        return pieces

    def keys(self, first_chunk: int = 0) -> list[int]:
        keys: list[int] = []
        for chunk in self._keys[first_chunk:]:
            keys += chunk
        return keys

    def changes_from(self, old: "History") -> Changes:
        shared = 0
        for mine, theirs in zip(self._keys[:-1], old._keys[:-1], strict=False):
            if mine is not theirs:
                break
            shared += 1
        skip = shared * _CHUNK
        lined_up = align(old.keys(shared), self.keys(shared), lambda i: old.at(i + skip), lambda j: self.at(j + skip))
        new, gone, rewritten = (tuple((a + skip, b + skip) for a, b in pairs) for pairs in lined_up)
        return Changes(new, gone, rewritten)


class TurnSoFar(NamedTuple):
    start: int  # the index of its first message
    sizes: Sizes


@dataclass(slots=True, eq=False)
class Context:
    call: Call
    stored: StoredCall
    head: Head  # without its system prompt and prompt, which are pieces
    system: Piece | None
    tools: Toolset
    history: History
    opening: list[Piece]  # the system prompt, and the system messages that the list starts with
    tool_names: frozenset[str]
    started: float
    agent: str = ""  # the client's own name for the conversation, within the session
    is_sub_agent: bool = False
    parent: "Context | None" = None
    children: list["Context"] = field(default_factory=list)
    continues: bool = False  # it carries on from its parent's reply
    compacted: bool = False
    spawned_by: int | None = None
    sizes: Sizes = field(default_factory=Sizes)
    media_bytes: int = 0
    turn: TurnSoFar | None = None  # once it was asked for
    reply: tuple[Fact, ...] = ()
    rates: Rates | None = None

    @property
    def on_server(self) -> bool:
        """The request holds only what is new; the server keeps the rest."""
        return bool(self.head.previous_id or self.head.conversation)

    def added(self) -> list[Piece]:
        changes = self.call.changes
        return self.history.within(changes.new) + [self.history.at(index) for _, index in changes.rewritten]

    def removed(self) -> list[Piece]:
        if self.parent is None:
            return []
        changes, old = self.call.changes, self.parent.history
        return old.within(changes.disappeared) + [old.at(index) for index, _ in changes.rewritten]

    def has_setup_of(self, other: "Context") -> bool:
        """The same agent, more or less: a like system prompt and mostly the same tools."""
        mine, theirs = self.tool_names, other.tool_names
        if mine is not theirs and 2 * len(mine & theirs) < min(len(mine), len(theirs)):
            return False
        if not self.opening or not other.opening:
            return not self.opening and not other.opening and bool(mine) == bool(theirs)
        return any(a is b or a.resembles(b) for a in self.opening for b in other.opening)

    def changes_from(self, old: "Context") -> Changes:
        whole = Changes(new=((0, self.history.length),) if self.history.length else ())
        return self.with_head_changes(old, whole if self.on_server else self.history.changes_from(old.history))

    def with_head_changes(self, old: "Context", messages: Changes) -> Changes:
        mine, theirs = self.head.parameters, old.head.parameters
        names = [] if mine == theirs else [key for key in theirs | mine if mine.get(key) != theirs.get(key)]
        return Changes(
            messages.new,
            messages.disappeared,
            messages.rewritten,
            system=(self.system and self.system.key) != (old.system and old.system.key),
            tools=self.tools.key != old.tools.key,
            parameters=tuple(name for name in names if name not in _BOOKKEEPING),
        )


def seconds(timestamp: Json) -> float:
    try:
        return datetime.fromisoformat(timestamp).timestamp()
    except (TypeError, ValueError, OverflowError):
        return 0.0


class Contexts:
    """Makes the context of each request row, in the order of the file."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._pieces: dict[str, Pieces] = {}
        self._systems: dict[tuple[str, int], Piece | None] = {}
        self._last: Context | None = None

    def pieces(self, stored: StoredCall) -> Pieces:
        api = stored.api
        return self._pieces.get(api.name) or self._pieces.setdefault(api.name, Pieces(self._session.objects, api))

    def read(self, stored: StoredCall, call: Call) -> Context:
        pieces, row = self.pieces(stored), stored.request
        top = dict(row["top"])
        system = self._system(pieces, top.pop(pieces.api.system_key, None))
        if "input" in top:
            top["input"] = self.resolved(top["input"])
        head = pieces.api.head(top)
        if head.prompt:
            history = History(None, 0, [pieces.digest(head.prompt, "", False)])
        else:
            history = self._history(stored, pieces, system is None)
        tools = pieces.toolset(_tools_ref(stored)) if row.get("tools") else NO_TOOLS
        first = (history.at(index) for index in range(history.length))
        opening = ([system] if system else []) + list(islice(takewhile(lambda p: p.role == "system", first), 8))
        listed = [fact.category for piece in opening for fact in piece.facts if fact.kind == "tools"]
        headers = object_of(stored.wire.get("headers"))
        context = Context(
            call,
            stored,
            head._replace(prompt=None),
            system,
            tools,
            history,
            opening,
            tools.names.union(listed) if listed else tools.names,
            seconds(row["at"]),
            agent=" ".join([text_of(headers[name]) for name in _AGENT_HEADERS if name in headers]),
            is_sub_agent=any(name in headers for name in _SUB_AGENT_HEADERS),
        )
        self._last = None if head.prompt else context
        return context

    def resolved(self, value: Json) -> Json:
        return self._session.objects.value(ref) if (ref := ref_in(value)) else value

    def _system(self, pieces: Pieces, value: Json) -> Piece | None:
        if value is None:
            return None
        key = pieces.api.name, hash(dumps(value))
        if key not in self._systems:
            message = pieces.api.head({pieces.api.system_key: self.resolved(value)}).system
            self._systems[key] = pieces.digest(message, "", True) if message else None
        return self._systems[key]

    def _history(self, stored: StoredCall, pieces: Pieces, may_lead: bool) -> History:
        last, kept = self._last, stored.request["prefixLen"]
        follows = last and last.stored.index == stored.index - 1 and last.stored.api is stored.api
        if last and follows and not stored.damage and kept > len(last.opening):
            return History(last.history, kept, pieces.messages(stored.suffix, False))
        return History(None, 0, pieces.messages(self._session.messages(stored), may_lead))


def _tools_ref(stored: StoredCall) -> Ref:
    """The client's own spelling of the tools, because the order of keys in a schema is part of the prompt."""
    h: str = stored.request["tools"]
    for item in stored.wire.get("frame") or ():
        if type(item) is dict and item.get("object") == h:
            return h + text_of(item.get("spelling"))
    return h
