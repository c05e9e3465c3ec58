"""What a call's reply was, and the pairing of its tool calls with their results."""

from collections import Counter
from contextlib import suppress
from typing import cast

from folding.apis.view import object_of, objects_in, text_of
from folding.jsonvalue import JsonObject, loads
from replay.analysis.context import Context, seconds
from replay.analysis.model import Outcome, ToolRun
from replay.analysis.pieces import Fact, mark_of, preview, respaced, size_of

_ANCESTORS = 50  # how many calls later a result may still arrive
_KINDS = ("stop", "tool-calls", "max-tokens", "error", "aborted")


def outcome_of(response: JsonObject) -> Outcome:
    kind = object_of(response.get("reason")).get("kind")
    return cast(Outcome, kind) if kind in _KINDS else "cut" if response.get("interrupted") else "stop"


def reply_facts(response: JsonObject) -> tuple[Fact, ...]:
    facts = []
    for block in objects_in(response.get("blocks")):
        if block.get("type") == "tool-call":
            text, name = respaced(text_of(block.get("arguments"))), text_of(block.get("name")) or "unknown tool"
            call_id = text_of(block.get("id"))
            mark = mark_of(text, call_id)
            facts.append(Fact("tool-call", "tool", name, size_of(text), hash(text), call_id, preview(text), mark=mark))
        elif text := text_of(block.get("text")):
            kind = "reasoning" if block.get("type") == "reasoning" else "text"
            facts.append(Fact(kind, "model", kind, size_of(text), hash(text), mark=mark_of(text)))
    return tuple(facts)


def _gist(arguments: str) -> str:
    """The first text among a call's arguments, which is usually its path, command or query."""
    with suppress(ValueError):
        for value in object_of(loads(arguments)).values():
            words = [item for item in (value if type(value) is list else [value]) if type(item) is str]
            if words:
                return preview(" ".join(words), 60)
        return ""
    return preview(arguments, 60)


def describe(response: JsonObject) -> str:
    """One line on what the reply was."""
    outcome, blocks = outcome_of(response), objects_in(response.get("blocks"))
    if outcome in ("error", "aborted"):
        failure = object_of(response["reason"].get("failure"))
        label = f"{outcome} {failure['status']}" if failure.get("status") else outcome
        return preview(f"{label}: {text_of(failure.get('message'))}".removesuffix(": "))
    calls = [block for block in blocks if block.get("type") == "tool-call"]
    if len(calls) == 1:
        return f"{text_of(calls[0].get('name'))} {_gist(text_of(calls[0].get('arguments')))}".strip()
    if calls:
        counts = Counter(text_of(block.get("name")) for block in calls)
        return ", ".join(name if count == 1 else f"{name} ×{count}" for name, count in counts.items())
    said = "".join(text_of(block.get("text"))[:400] for block in blocks if block.get("type") != "reasoning")
    kinds = ", ".join(dict.fromkeys(text_of(block.get("type")) for block in blocks))
    line = f'"{preview(said)}"' if said.strip() else f"only {kinds}" if kinds else "empty reply"
    if response.get("finish") in ("queued", "in_progress"):
        return "queued in the background"
    prefixes = {"cut": "cut off: ", "max-tokens": "out of tokens: "}
    filtered = response.get("finish") in ("content_filter", "refusal") or "refusal" in kinds
    return prefixes.get(outcome, "refused: " if filtered else "") + line


def run_of(fact: Fact, seq: int) -> ToolRun:
    return ToolRun(fact.call_id, fact.category, fact.preview, seq, fact.bytes, _digest=fact.digest)


def pair_results(context: Context) -> None:
    """Give each result that this call brings to the run that awaits it."""
    changes, history = context.call.changes, context.history
    indices = changes.new_indices() + [index for _, index in changes.rewritten]
    old_ids = {fact.call_id for piece in context.removed() for fact in piece.facts if fact.kind == "tool-result"}
    unasked: list[Fact] = []
    for index in indices:
        for fact in history.at(index).facts:
            if fact.kind == "tool-call":
                unasked.append(fact)
            if fact.kind != "tool-result":
                continue
            asked = next((call for call in reversed(unasked) if call.call_id == fact.call_id), None)
            owner, run = _awaiting(context, fact, asked)
            if run is None and asked and fact.call_id not in old_ids:
                run = run_of(asked, context.call.seq)  # the reply that asked for it was not recorded
                context.call.tool_runs.append(run)
            if run and run.result_seq is None:
                run.status, run.result_seq, run.result_index = fact.status, context.call.seq, index
                run.result_bytes, run._result_digest = fact.bytes, fact.digest
                if owner and owner.stored.response:
                    run.ms = max(0, round(1000 * (context.started - seconds(owner.stored.response.get("at")))))


def _awaiting(context: Context, result: Fact, asked: Fact | None) -> tuple[Context | None, ToolRun | None]:
    """By id. Where the provider gave none, or the client made up its own, by the call's name and arguments."""
    owner = context.parent
    for _ in range(_ANCESTORS if asked is None else 1):  # a call that is new here was asked for by the parent
        if owner is None:
            break
        runs = [run for run in owner.call.tool_runs if run.result_seq != owner.call.seq]
        same = [run for run in runs if run.id == result.call_id and run.id]
        if not same and owner is context.parent:
            open_runs = [run for run in runs if run.result_seq is None and run.name == result.category]
            same = [run for run in open_runs if (asked and run._digest == asked.digest) or not run.id]
        if same:
            return owner, next((run for run in same if run.result_seq is None), same[0])
        owner = owner.parent
    return None, None
