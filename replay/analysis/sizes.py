"""A call's context by source, and its turn's share. Each builds on the parent's, so that a long turn costs no more."""

from replay.analysis.context import Context, TurnSoFar
from replay.analysis.pieces import Piece, Sizes, count_into


def measure(context: Context) -> None:
    """A call's sizes are its parent's, less what went and plus what came."""
    parent = context.parent
    gone = [fact for piece in context.removed() for fact in piece.facts]
    come = [fact for piece in context.added() for fact in piece.facts]
    if parent is None or context.call.changes.system:
        gone += parent.system.facts if parent and parent.system else ()
        come += context.system.facts if context.system else ()
    if parent is None or context.call.changes.tools:
        gone += parent.tools.facts if parent else ()
        come += context.tools.facts
    if parent and context.on_server and context.continues:
        come += parent.reply
    if parent:
        dict.update(context.sizes, parent.sizes)
    count_into(context.sizes, gone, -1)
    count_into(context.sizes, come)
    media = sum(f.bytes for f in come if f.kind == "media") - sum(f.bytes for f in gone if f.kind == "media")
    context.media_bytes = media + (parent.media_bytes if parent else 0)
    context.call.context_bytes = sum(context.sizes.values())


def turn_of(context: Context) -> TurnSoFar:
    if context.turn is None:
        context.turn = _continued(context) or _counted(context)
    return context.turn


def _is_human(piece: Piece) -> bool:
    return piece.is_input and any(fact.source == "user" for fact in piece.facts)


def _continued(context: Context) -> TurnSoFar | None:
    """The parent's turn with what was appended, if that is known and nothing else happened to it."""
    parent, changes = context.parent, context.call.changes
    if not (parent and parent.turn) or context.on_server or changes.disappeared:
        return None
    history, start = context.history, parent.turn.start
    new = history.within(changes.new)
    if any(index < parent.history.length for index, _ in changes.new) or any(map(_is_human, new)):
        return None
    if any(index >= start or history.at(index).role != "system" for _, index in changes.rewritten):
        return None
    sizes = parent.turn.sizes.copy()
    count_into(sizes, (fact for piece in new for fact in piece.facts))
    return TurnSoFar(start, sizes)


def _counted(context: Context) -> TurnSoFar:
    pieces = context.history.pieces()
    start = next((index for index in reversed(range(len(pieces))) if _is_human(pieces[index])), 0)
    while start and pieces[start - 1].role == "user" and all(f.source != "tool" for f in pieces[start - 1].facts):
        start -= 1
    if context.on_server:
        first = context
        while first.parent and first.call.prompt is None:
            first = first.parent
        return TurnSoFar(start, context.sizes - first.parent.sizes if first.parent else context.sizes)
    sizes = Sizes()
    count_into(sizes, (fact for piece in pieces[start:] for fact in piece.facts))
    return TurnSoFar(start, sizes)
