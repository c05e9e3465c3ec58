"""Finds each call's parent: the earlier call that it aligns with best. Indexes keep the candidates few."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from folding.apis.view import text_of
from replay.analysis.context import Context
from replay.analysis.model import Changes
from replay.analysis.pieces import Piece
from replay.analysis.sources import SUMMARY

_PER_MARK = 6  # calls remembered for one message
_CANDIDATES = 24
_LOOK_BACK = 200  # messages


class Link(NamedTuple):
    parent: Context
    changes: Changes
    continues: bool = False
    compacted: bool = False


class _Fit(NamedTuple):
    """How well a call follows a candidate. Larger is better, field by field."""

    explained: int  # minus the inputs that the candidate does not account for
    same_agent: bool
    same_setup: bool
    kept: int  # minus the candidate's messages that are gone
    seq: int


def _marks(piece: Piece) -> list[int]:
    """What a message is found by: a reply's text or tool call ids, else its content."""
    ids = [hash(fact.call_id) for fact in piece.facts if fact.call_id]
    if piece.role == "assistant":
        return ids + [fact.mark for fact in piece.facts if fact.kind == "text"]
    return [hash((piece.key, *ids)), piece.key, *ids] if piece.role != "system" else []


def _opening_mark(context: Context) -> int:
    """Tells conversations apart whose last messages are all alike ("go on", "ok")."""
    history = context.history
    first = (history.at(index) for index in range(min(history.length, 16)))
    return hash(("opening", next((piece.key for piece in first if piece.is_input), 0)))


def _carries_reply(new: list[Piece], candidate: Context) -> bool:
    said = {fact.mark for fact in candidate.reply}
    return any(fact.mark in said for piece in new for fact in piece.facts)


def _is_one_step(new: list[Piece]) -> bool:
    """Nothing, or one reply and what answered it."""
    roles = [piece.role == "assistant" for piece in new if piece.role != "system"]
    return roles == sorted(roles, reverse=True) and (not roles or roles[0])


class Parents:
    def __init__(self) -> None:
        self._by_mark: dict[int, deque[Context]] = {}
        self._by_server_id: dict[str, Context] = {}
        self._recent: deque[Context] = deque(maxlen=64)
        self._summaries: set[int] = set()

    def add(self, context: Context) -> None:
        history, found = context.history, 0
        for index in range(history.length - 1, max(-1, history.length - _LOOK_BACK), -1):
            piece = history.at(index)
            if piece.role not in ("assistant", "system"):
                self._remember(context, _marks(piece)[:2])
                found += piece.is_input
                if found == 2:
                    break
        self._remember(context, [_opening_mark(context)])
        self._recent.append(context)
        if context.head.conversation:
            self._by_server_id[context.head.conversation] = context

    def add_reply(self, context: Context) -> None:
        self._remember(context, [fact.mark for fact in context.reply])
        if reply_id := text_of((context.stored.response or {}).get("id")):
            self._by_server_id[reply_id] = context

    def _remember(self, context: Context, marks: list[int]) -> None:
        for mark in marks:
            if mark not in self._by_mark:
                self._by_mark[mark] = deque(maxlen=_PER_MARK)
            self._by_mark[mark].append(context)

    def find(self, context: Context) -> Link | None:
        if context.on_server:
            parent = self._by_server_id.get(context.head.previous_id or context.head.conversation)
            if parent is None:
                return None
            last = parent.children[-1] if parent.children else parent
            if not last.call.tokens.total and last.history.keys() == context.history.keys():
                return Link(last, context.with_head_changes(last, Changes()))  # a retry
            return Link(parent, context.changes_from(parent), continues=True)
        best: tuple[_Fit, Link] | None = None
        for candidate in self._candidates(context):
            changes = context.history.changes_from(candidate.history)
            judged = _judge(context, candidate, changes)
            if judged and (best is None or judged[0] > best[0]):
                best = judged
            if judged and _is_perfect(context, *judged):
                best = judged
                break
        link = self._after_compaction(context, best[1] if best else None)
        return link and link._replace(changes=context.with_head_changes(link.parent, link.changes))

    def _candidates(self, context: Context) -> Iterator[Context]:
        """Calls that ended in, or replied with, one of this call's last known messages; the newest first."""
        if not self._recent:
            return
        last = self._recent[-1]
        if last.call.api == context.call.api and not last.on_server:
            yield last  # nearly always the one, and then nothing need be looked up
        history, found = context.history, set(self._by_mark.get(_opening_mark(context), ()))
        known = replies = 0
        for index in range(history.length - 1, max(-1, history.length - _LOOK_BACK), -1):
            piece = history.at(index)
            marks = [mark for mark in _marks(piece) if mark in self._by_mark]
            found.update(*(self._by_mark[mark] for mark in marks))
            known += bool(marks)
            replies += bool(known) and piece.role == "assistant"
            if (replies >= 2 and known >= 2) or len(found) > _CANDIDATES:
                break
        if not known:  # its only earlier message may have been edited
            found.update(islice(self._peers(context), _PER_MARK))
        usable = [other for other in found - {last} if other.call.api == context.call.api and not other.on_server]
        yield from sorted(usable, key=lambda other: -other.call.seq)

    def _after_compaction(self, context: Context, link: Link | None) -> Link | None:
        """A summary stands in for the messages that would show the parent: the last call of the same agent."""
        new = context.history.within(link.changes.new) if link else context.history.pieces()
        if link:
            new += [context.history.at(index) for _, index in link.changes.rewritten]
        summaries = {fact.digest for piece in new for fact in piece.facts if fact.category == SUMMARY}
        summarised = not summaries <= self._summaries
        self._summaries |= summaries
        went_on = bool(link and link.parent.children and link.changes.new and not link.continues)
        if not summarised and not (went_on and link and link.parent.parent is None and len(new) > 1):
            return link
        parent = next(self._peers(context), None) if link is None else _tip(link.parent, context)
        if parent is None:
            return link
        changes = context.history.changes_from(parent.history)
        return Link(parent, changes, compacted=True) if changes.disappeared or changes.rewritten else link

    def _peers(self, context: Context) -> Iterator[Context]:
        for other in reversed(self._recent):
            same = other.call.api == context.call.api and other.agent == context.agent
            if same and bool(other.tool_names) == bool(context.tool_names) and context.has_setup_of(other):
                yield other

    def sibling(self, context: Context) -> Context | None:
        """The last call of the same agent, in another conversation."""
        return next(self._peers(context), None)


def _tip(start: Context, like: Context) -> Context:
    while children := [child for child in start.children if child.agent == like.agent and like.has_setup_of(child)]:
        start = children[-1]
    return start


def _judge(context: Context, candidate: Context, changes: Changes) -> tuple[_Fit, Link] | None:
    """None if the two are different conversations, whatever boilerplate they share."""
    history = context.history
    new = history.within(changes.new)
    edited = [(candidate.history.at(i), history.at(j)) for i, j in changes.rewritten]
    unmatched = new + [after for _, after in edited]
    same_setup = context.has_setup_of(candidate)
    if candidate.call.purpose == "title" and not same_setup:
        return None
    carries = _carries_reply(new, candidate)
    extends = not changes.disappeared and next((p.role for p in new if p.role != "system"), "") in ("assistant", "tool")
    shares_input, shares_output = _shared(context, changes)
    if shares_input and shares_output:
        related = True
    elif shares_input or any(before.is_input and before.resembles(after) for before, after in edited):
        lost = candidate.history.within(changes.disappeared) + [before for before, _ in edited]
        other_question = any(piece.is_input for piece in unmatched) and any(piece.is_input for piece in lost)
        same_tools = context.tool_names == candidate.tool_names
        restarts = not unmatched and bool(changes.disappeared)
        related = carries or (extends and same_tools) or (same_setup and not other_question and not restarts)
    else:
        unchanged = not changes.disappeared and not edited and (extends or not new)
        related = same_setup and (carries or unchanged) and candidate.history.length > 0
    if not related or (candidate.agent != context.agent and not shares_output and not carries):
        return None
    unexplained = 2 * sum(piece.is_input for piece in new) + sum(after.is_input for _, after in edited)
    gone = sum(stop - start for start, stop in changes.disappeared) + len(edited)
    fit = _Fit(-unexplained, candidate.agent == context.agent, same_setup, -gone, candidate.call.seq)
    return fit, Link(candidate, changes, continues=carries or extends)


def _shared(context: Context, changes: Changes) -> tuple[bool, bool]:
    """Whether the messages that two calls have in common include an input, and a reply."""
    history, edited = context.history, {index for _, index in changes.rewritten}
    has_input = has_output = False
    start = 0
    for stop, resume in (*changes.new, (history.length, 0)):
        for index in range(start, stop):
            if index not in edited:
                piece = history.at(index)
                has_input, has_output = has_input or piece.is_input, has_output or piece.role == "assistant"
                if has_input and has_output:
                    return True, True
        start = resume
    return has_input, has_output


def _is_perfect(context: Context, fit: _Fit, link: Link) -> bool:
    """No other candidate could fit better: the call repeats this one, or takes one step from it."""
    changes, history = link.changes, context.history
    if not (fit.same_agent and fit.same_setup) or any(history.at(j).is_input for _, j in changes.rewritten):
        return False
    new = history.within(changes.new)
    if changes.disappeared:
        return bool(new) and any(fact.call_id for fact in link.parent.reply) and _carries_reply(new, link.parent)
    return _is_one_step(new)
