"""What the analysis says about a session. The CLI prints these objects and the inspector draws them."""

from dataclasses import dataclass, field, fields
from functools import cache
from typing import Literal, NamedTuple

from folding.jsonvalue import Json

Source = Literal["system", "tools", "user", "injected", "model", "tool"]
Outcome = Literal["stop", "tool-calls", "max-tokens", "error", "aborted", "cut", "no-reply"]
ToolStatus = Literal["success", "failed", "not-returned", "unknown"]
ThreadKind = Literal["main", "sub-agent", "title", "compaction", "branch", "other"]
FindingKind = Literal["cache-break", "unused-tools", "repeated-result", "repeated-call", "failed-attempts"]
Verdict = Literal["confirmed", "upstream", "predicted"]

SOURCE_NAMES: dict[Source, str] = {
    "system": "system prompt",
    "tools": "tool definitions",
    "user": "user input",
    "injected": "injected context",
    "model": "model output",
    "tool": "tool round trips",
}


class Tokens(NamedTuple):
    """As the provider reported them. None is "not recorded", never 0."""

    input: int | None = None  # cache misses only
    cache_read: int | None = None
    cache_write: int | None = None
    output: int | None = None
    reasoning: int | None = None
    total: int | None = None
    prompt: int | None = None  # input, cache reads and cache writes together
    hit_rate: float | None = None  # cache reads over the whole prompt, leaving out models that never report any


@dataclass(slots=True)
class ToolRun:
    """A tool call and what came back for it."""

    id: str
    name: str
    arguments: str  # shortened for display
    seq: int  # the call whose reply asked for it; without such a reply, the first call that carried it
    argument_bytes: int
    status: ToolStatus = "not-returned"
    result_seq: int | None = None
    result_index: int | None = None  # of the message in that call
    result_bytes: int | None = None
    ms: int | None = None  # from the end of the reply to the request that brought the result
    _digest: int = 0
    _result_digest: int = 0


class Changes(NamedTuple):
    """One call against another. Indices are positions in the message lists; a range is [start, stop)."""

    new: tuple[tuple[int, int], ...] = ()  # ranges in the later call
    disappeared: tuple[tuple[int, int], ...] = ()  # ranges in the earlier call
    rewritten: tuple[tuple[int, int], ...] = ()  # pairs of an earlier and a later index
    system: bool = False  # a system prompt outside the message list changed
    tools: bool = False
    parameters: tuple[str, ...] = ()

    def new_indices(self) -> list[int]:
        return [index for start, stop in self.new for index in range(start, stop)]

    def disappeared_indices(self) -> list[int]:
        return [index for start, stop in self.disappeared for index in range(start, stop)]


NOT_COUNTED, _NO_CHANGES = Tokens(), Changes()


@dataclass(slots=True, eq=False)
class Call:
    seq: int
    at: str
    api: str
    model: str | None
    step: bool  # of a conversation; token counts, embeddings and unreadable calls are not
    message_count: int = 0
    context_bytes: int = 0
    parent: int | None = None
    changes: Changes = _NO_CHANGES
    thread: int | None = None
    turn: int | None = None  # within its thread, from 1
    segment: int | None = None  # within its thread, from 1
    prompt: str | None = None  # the start of what a person wrote, if this call brought it
    purpose: str | None = None  # "title" or "compaction"
    attempts: list[int] = field(default_factory=list)  # the failed calls that led to this one
    retried_by: int | None = None  # for a failed attempt, the call that it led to
    outcome: Outcome = "no-reply"
    did: str = ""  # one line on what the reply was, in English
    said: str = ""  # the start of the reply's text
    tool_runs: list[ToolRun] = field(default_factory=list)
    tokens: Tokens = NOT_COUNTED
    cost: float | None = None  # US dollars
    ms: int | None = None
    damage: str | None = None

    @property
    def failed(self) -> bool:
        return self.outcome in ("error", "aborted", "cut")


@dataclass(slots=True)
class Turn:
    number: int
    prompt: str | None
    calls: list[int]


@dataclass(slots=True)
class Thread:
    id: int  # the seq of its first call
    kind: ThreadKind
    title: str
    turns: list[Turn]
    segments: list[int]  # the seq that opens each
    spawned_by: int | None = None  # the call that it forked from, or whose tool call started it

    @property
    def calls(self) -> list[int]:
        return [seq for turn in self.turns for seq in turn.calls]


@dataclass(frozen=True, slots=True)
class SourceShare:
    source: Source
    bytes: int
    turn_bytes: int  # of those, added since this turn began
    categories: dict[str, int]  # which tool, which kind of injection; largest first


@dataclass(frozen=True, slots=True)
class Totals:
    calls: int
    failed: int
    tokens: Tokens
    cost: float | None  # of the calls that have a price
    without_usage: int  # answered calls whose tokens were not recorded
    without_price: int  # calls with tokens but no known price


@dataclass(frozen=True, slots=True)
class CacheBreak:
    seq: int
    parent: int
    cause: str
    verdict: Verdict
    path: str | None
    offset: int | None  # in decoded characters, from 0
    lost_tokens: int  # at most this many were paid twice
    estimated: bool  # from bytes, because the provider gave no counts
    lost_cost: float | None
    before: tuple[str, str, str] | None  # the text ahead of the change, the changed text, and the text behind
    after: tuple[str, str, str] | None
    detail: str
    index: int | None = None  # of the message in the parent, where one changed
    saved_tokens: int = 0  # that later calls did not send, because this change removed them


@dataclass(frozen=True, slots=True)
class Finding:
    kind: FindingKind
    cause: str
    title: str
    calls: list[int]
    tokens: int | None
    estimated: bool
    cost: float | None
    detail: str
    fix: str
    example: CacheBreak | None = None


def added_up(parts: list[Tokens], models: list[str | None]) -> Tokens:
    """Sums of what is known about some calls, each to one of `models`. A count that no call reports stays unknown."""
    if not parts:
        return NOT_COUNTED
    columns = list(zip(*parts, strict=True))[:-1]
    sums = [None if column.count(None) == len(column) else sum(filter(None, column)) for column in columns]
    calls = list(zip(models, parts, strict=True))
    caching = {model for model, tokens in calls if tokens.cache_read is not None}
    prompts = sum([tokens.prompt or 0 for model, tokens in calls if model in caching])
    hits = sum([min(tokens.cache_read or 0, tokens.prompt or 0) for tokens in parts])
    return Tokens._make([*sums, hits / prompts if prompts else None])


@cache
def _json_names(kind: type) -> list[tuple[str, str]]:
    declared = getattr(kind, "_fields", None) or [item.name for item in fields(kind)]
    names = [name for name in declared if not name.startswith("_")]
    return [(name, name.split("_")[0] + "".join(map(str.title, name.split("_")[1:]))) for name in names]


def to_json(value: object) -> Json:
    """Any analysis object as plain JSON, with camelCase keys."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, list) or type(value) is tuple:
        return [to_json(item) for item in value]
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    kind: type = type(value)
    return {key: to_json(getattr(value, name)) for name, key in _json_names(kind)}
