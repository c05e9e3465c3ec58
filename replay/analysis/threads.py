"""From parents to threads, turns, segments and attempts. One cheap pass, so it is simply repeated as calls arrive."""

import re

from folding.apis.view import text_of
from replay.analysis.context import Context
from replay.analysis.model import Thread, ThreadKind, Turn
from replay.analysis.pieces import Fact, Piece, respaced
from replay.analysis.sources import COMPACTION_REQUEST

_SPAWNS = re.compile(r"(?i)(?!wait|list|close|send|interrupt)(?:task$|.*(?:agent|delegate|spawn))")


def _written(piece: Piece) -> list[Fact]:
    return [fact for fact in piece.facts if fact.source == "user"]


def prompt_of(context: Context) -> str | None:
    """The start of the last thing that a person wrote, if this call is the first to carry it."""
    changes, history = context.call.changes, context.history
    known = {fact.digest for piece in context.removed() for fact in _written(piece)}
    found, place, after_reply = None, -1, False
    for index in changes.new_indices():
        piece = history.at(index)
        after_reply |= piece.role == "assistant" and not context.compacted
        if said := [fact for fact in _written(piece) if after_reply or fact.digest not in known]:
            found, place = next((f.preview for f in reversed(said) if f.preview), f"[{said[0].category}]"), index
    for before, after in changes.rewritten if context.parent else ():
        old, new = _written((context.parent or context).history.at(before)), _written(history.at(after))
        if after > place and new and new[-1].digest not in known:
            is_last = all(history.at(index).role == "system" for index in range(after + 1, history.length))
            found = new[-1].preview if is_last or len(new) > len(old) else found
    return found


def spawner(context: Context, recent: list[Context]) -> int | None:
    """The call whose unanswered tool call holds this conversation's task, or is named like a delegation."""
    task = (context.call.prompt or "").rstrip("…")[:60]
    named = None
    for other in reversed(recent):
        waiting = {run.id for run in other.call.tool_runs if run.result_seq is None or other is recent[-1]}
        for block in other.stored.blocks:
            if block.get("type") == "tool-call" and (text_of(block.get("id")) in waiting or context.is_sub_agent):
                arguments = respaced(text_of(block.get("arguments"))).replace("\\n", " ").replace('\\"', '"')
                if len(task) >= 8 and task in " ".join(arguments.split()):
                    return other.call.seq
                if named is None and _SPAWNS.match(text_of(block.get("name"))):
                    named = other.call.seq
    return named


def purpose_of(context: Context) -> str | None:
    headers = context.stored.wire.get("headers") or {}
    if "x-deepseek-harness-compact" in headers or headers.get("x-claude-code-request-class") == "compaction":
        return "compaction"
    if context.head.purpose:
        return context.head.purpose
    history = context.history
    last = [history.at(index) for index in range(max(0, history.length - 2), history.length)]
    if last and any(fact.category == COMPACTION_REQUEST for fact in last[-1].facts):
        return "compaction"
    if context.tool_names or (context.continues and context.parent and context.has_setup_of(context.parent)):
        return None
    return next((piece.purpose for piece in context.opening + last if piece.purpose), None)


def _rewrites_history(context: Context) -> bool:
    """Part of the conversation itself is gone or changed, not just a reminder or the system prompt."""
    changes = context.call.changes
    if not (changes.disappeared or changes.rewritten):
        return False
    kept = {fact.digest for piece in context.added() for fact in piece.facts}
    gone = (fact for piece in context.removed() for fact in piece.facts if fact.digest not in kept)
    return context.compacted or any(
        f.source in ("user", "tool") or (f.source, f.kind) == ("model", "text") for f in gone
    )


class Threads:
    def __init__(self) -> None:
        self._rewrites: dict[Context, bool] = {}

    def arrange(self, contexts: list[Context]) -> list[Thread]:
        heirs = _heirs(contexts)
        threads: dict[int, Thread] = {}
        for context in contexts:
            call, parent = context.call, context.parent
            call.attempts, call.retried_by = [], None
            if parent and parent.call.thread and heirs.get(parent) is context:
                thread = threads[parent.call.thread]
                self._extend(thread, context, parent)
            else:
                spawned_by = context.spawned_by or call.parent
                turn = Turn(1, call.prompt, [call.seq])
                thread = threads[call.seq] = Thread(
                    call.seq, _kind(context), call.prompt or "", [turn], [call.seq], spawned_by
                )
            call.thread, call.turn, call.segment = thread.id, len(thread.turns), len(thread.segments)
        by_seq = {context.call.seq: context.call for context in contexts}
        for context in contexts:
            for seq in context.call.attempts:
                by_seq[seq].retried_by = context.call.seq
        ordered = list(threads.values())
        conversations = [thread for thread in ordered if thread.kind == "other"]
        if conversations:
            max(conversations, key=lambda thread: min(2, len(thread.calls))).kind = "main"
        return ordered

    def _extend(self, thread: Thread, context: Context, parent: Context) -> None:
        call, before = context.call, parent.call
        if call.prompt is not None:
            thread.turns.append(Turn(len(thread.turns) + 1, call.prompt, []))
        elif call.purpose == before.purpose and (
            before.failed or (before.outcome == "no-reply" and not call.changes.new)
        ):
            call.attempts, before.attempts = [*before.attempts, before.seq], []
        thread.turns[-1].calls.append(call.seq)
        if context not in self._rewrites:
            self._rewrites[context] = _rewrites_history(context)
        if self._rewrites[context]:
            thread.segments.append(call.seq)


def _heirs(contexts: list[Context]) -> dict[Context, Context]:
    """Of a call's children, the one that carries its thread on. The others start threads of their own."""
    heirs: dict[Context, Context] = {}
    for context in reversed(contexts):
        children = [c for c in context.children if c.agent == context.agent and c.call.purpose != "title"]
        if context.call.purpose == "title":
            children = context.children
        if len(children) > 1:
            heirs[context] = max(children, key=lambda child: _claim(child, context, goes_on=child in heirs))
        elif children:
            heirs[context] = children[0]
    return heirs


def _claim(child: Context, parent: Context, *, goes_on: bool) -> tuple[int, ...]:
    """Larger is better. Of equal children that go on, the first wins; of dead ends, the last."""
    lateness = 0 if goes_on else child.call.seq
    return child.has_setup_of(parent), goes_on, not child.call.purpose, child.continues, _answers(child), lateness


def _answers(context: Context) -> bool:
    return bool(context.parent and any(run.result_seq == context.call.seq for run in context.parent.call.tool_runs))


def _kind(context: Context) -> ThreadKind:
    if context.call.purpose:
        return "title" if context.call.purpose == "title" else "compaction"
    if context.is_sub_agent or context.spawned_by:
        return "sub-agent"
    return "branch" if context.parent else "other"
