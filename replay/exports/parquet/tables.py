"""The rows of the three tables. They stay folded: a call names its messages by hash, as the store does."""

from collections.abc import Iterator
from datetime import UTC, datetime

from folding.frame import HASH_LENGTH
from folding.jsonvalue import JsonObject, dumps
from folding.reader import StoredCall
from folding.rows import ref_in
from replay.analysis import Call, ToolRun
from replay.analysis.context import seconds
from replay.exports.job import Export


def _columns(text: str) -> dict[str, str]:
    pairs = (word.partition(":") for word in f"recording session {text}".split())
    return {name: kind or "text" for name, _, kind in pairs}


# In the order of writing, so that a reader finds what a call names.
COLUMNS = {
    "messages": _columns("hash kind role first_seq:integer bytes:integer json"),
    "tool_calls": _columns(
        """seq:integer id name arguments status result_seq:integer result_hash result_bytes:integer ms:integer"""
    ),
    "calls": _columns(
        """seq:integer started_at:time client provider api method path model status:integer outcome error
        thread:integer thread_kind turn:integer parent_seq:integer
        prompt_tokens:integer input_tokens:integer cache_read_tokens:integer cache_write_tokens:integer
        output_tokens:integer reasoning_tokens:integer cost:number ms:integer first_token_ms:integer
        request_bytes:integer message_count:integer prefix_len:integer suffix:list tools_hash parameters reply"""
    ),
}


def by_day(calls: list[StoredCall]) -> dict[str, list[StoredCall]]:
    days: dict[str, list[StoredCall]] = {}
    for call in calls:
        days.setdefault(datetime.fromtimestamp(seconds(call.request["at"]), UTC).date().isoformat(), []).append(call)
    return days


def _objects(call: StoredCall) -> Iterator[tuple[str, str]]:
    """The hash and kind of what a call's row names."""
    if tools := call.request.get("tools"):
        yield tools, "tools"
    for value in call.request["top"].values():
        if ref := ref_in(value):
            yield ref, "parameter"
    for ref in call.suffix:
        yield ref[:HASH_LENGTH], "message"


class Tables:
    def __init__(self, job: Export, recording: str) -> None:
        self._job, self._session, self._analysis = job, job.session, job.analysis
        self._common = {"recording": recording, "session": job.masker.text(job.session.id)}
        self._thread_kinds = {thread.id: thread.kind for thread in job.analysis.threads}
        self._brought: dict[int, list[tuple[str, str]]] = {}  # by the first call that names them
        seen: set[str] = set()
        for call in job.calls:
            new = {h: kind for h, kind in _objects(call) if h not in seen}
            self._brought[call.seq] = list(new.items())
            seen.update(new)

    def rows(self, table: str, calls: list[StoredCall]) -> Iterator[JsonObject]:
        rows_of = {"messages": self._messages, "tool_calls": self._tool_calls, "calls": self._call}[table]
        for call in calls:
            for row in rows_of(call):
                yield self._common | row

    def _messages(self, call: StoredCall) -> Iterator[JsonObject]:
        for h, kind in self._brought[call.seq]:
            with self._job.despite_damage(call):
                value = self._session.objects.value(h)
                role = call.api.message(value).role if kind == "message" else None
                size, text = self._session.objects.size(h), dumps(value).decode()
                yield {"hash": h, "kind": kind, "role": role, "first_seq": call.seq, "bytes": size, "json": text}

    def _tool_calls(self, stored: StoredCall) -> Iterator[JsonObject]:
        call = self._analysis.call(stored.seq)
        with self._job.despite_damage(stored):
            for run, arguments in zip(call.tool_runs, self._arguments(stored, call), strict=False):
                copied = ("seq", "id", "name", "status", "result_seq", "result_bytes", "ms")
                row = {name: getattr(run, name) for name in copied}
                yield row | {"arguments": arguments, "result_hash": self._result_hash(run)}

    def _arguments(self, stored: StoredCall, call: Call) -> list[str | None]:
        """Whole, for each of its runs: first those that only its history shows, then those of its reply."""
        blocks = [block for block in stored.blocks if block.get("type") == "tool-call"]
        earlier = call.tool_runs[: max(0, len(call.tool_runs) - len(blocks))]
        indices = [*call.changes.new_indices(), *(index for _, index in call.changes.rewritten)] if earlier else []
        parts = (part for index in indices for part in self._analysis.entry(call.seq, index).message.parts)
        asked = {part.call_id: part.text for part in parts if part.kind == "tool-call"}
        return [*(asked.get(run.id) for run in earlier), *(block.get("arguments") for block in blocks)]

    def _result_hash(self, run: ToolRun) -> str | None:
        if run.result_seq is None or run.result_index is None:
            return None
        return self._analysis.context(run.result_seq).history.at(run.result_index).ref[:HASH_LENGTH]

    def _call(self, stored: StoredCall) -> Iterator[JsonObject]:
        call, request, response = self._analysis.call(stored.seq), stored.request, stored.response or {}
        counts = ("prompt", "input", "cache_read", "cache_write", "output", "reasoning")
        yield {
            "seq": call.seq,
            "started_at": round(seconds(call.at) * 1000),
            "client": self._session.info.get("client"),
            "provider": request.get("provider"),
            "api": call.api,
            "method": stored.wire.get("method"),
            "path": stored.wire.get("path"),
            "model": call.model,
            "status": stored.response_wire.get("status") or None,
            "outcome": call.outcome,
            "error": stored.failure.get("message"),
            "thread": call.thread,
            "thread_kind": self._thread_kinds.get(call.thread or 0),
            "turn": call.turn,
            "parent_seq": call.parent,
            **{f"{name}_tokens": getattr(call.tokens, name) for name in counts},
            "cost": call.cost,
            "ms": call.ms,
            "first_token_ms": stored.response_wire.get("firstTokenMs"),
            "request_bytes": stored.wire.get("length"),
            "message_count": request["messageCount"],
            "prefix_len": request["prefixLen"],
            "suffix": None if stored.damage else [ref[:HASH_LENGTH] for ref in stored.suffix],
            "tools_hash": request.get("tools"),
            "parameters": dumps(request["top"]).decode(),
            "reply": dumps(response["blocks"]).decode() if response else None,
        }
