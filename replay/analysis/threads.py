"""From parents to threads, turns, segments and attempts. One cheap pass, so it is simply repeated as calls arrive."""

from replay.analysis.context import Context
from replay.analysis.model import Thread, ThreadKind, Turn
from replay.analysis.sources import COMPACTION_REQUEST


def prompt_of(context: Context) -> str | None:
    """The start of what a person wrote, if this call is the first to carry it."""
    changes, history = context.call.changes, context.history
    known = {fact.digest for piece in context.removed() for fact in piece.facts if fact.source == "user"}
    found, after_reply = None, False
    for piece in history.within(changes.new):
        after_reply |= piece.role == "assistant" and not context.compacted
        said = [f for f in piece.facts if f.source == "user" and (after_reply or f.digest not in known)]
        if said:
            found = next((fact.preview for fact in reversed(said) if fact.preview), f"[{said[0].category}]")
    if found is None and context.parent:
        for before, after in changes.rewritten:
            old, new = (
                [f for f in p.facts if f.source == "user"]
                for p in (context.parent.history.at(before), history.at(after))
            )
            is_last = after == history.length - 1 and not changes.new
            if new and new[-1].digest not in known and (len(new) > len(old) or is_last):
                found = new[-1].preview
    return found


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
    goes_on: set[Context] = set()
    for context in reversed(contexts):
        children = [c for c in context.children if c.agent == context.agent and c.call.purpose != "title"]
        if context.call.purpose == "title":
            children = context.children
        if len(children) > 1:
            children = [
                max(
                    children,
                    key=lambda c: (
                        c.has_setup_of(context),
                        c in goes_on,
                        not c.call.purpose,
                        c.continues,
                        _answers(c),
                        c.call.seq * (c not in goes_on),
                    ),
                )
            ]
        if children:
            heirs[context] = children[0]
            goes_on.add(context)
    return heirs


def _answers(context: Context) -> bool:
    return bool(context.parent and any(run.result_seq == context.call.seq for run in context.parent.call.tool_runs))


def _kind(context: Context) -> ThreadKind:
    if context.call.purpose:
        return "title" if context.call.purpose == "title" else "compaction"
    if context.is_sub_agent or context.spawned_by:
        return "sub-agent"
    return "branch" if context.parent else "other"
