"""Which call first carried a message, and which reply it repeats."""

from replay.analysis.context import Context

_ATTEMPTS = 50  # calls that may lie between a reply and the request that sends it back


class Origins:
    def __init__(self) -> None:
        self._added_by: dict[int, Context | None] = {}  # by a message's key; None once several calls have added it

    def add(self, context: Context) -> None:
        for piece in context.added():
            self._added_by[piece.key] = None if piece.key in self._added_by else context

    def first_seen(self, context: Context, index: int) -> Context:
        if only := self._added_by.get(context.history.at(index).key):
            return only
        while context.parent and not context.on_server:
            changes = context.call.changes
            is_new = any(start <= index < stop for start, stop in changes.new)
            if is_new or any(index == later for _, later in changes.rewritten):
                break
            index -= sum(stop - start for start, stop in changes.new if stop <= index)
            for start, stop in changes.disappeared:
                index += stop - start if start <= index else 0
            context = context.parent
        return context

    def produced_by(self, context: Context, index: int) -> Context | None:
        piece = context.history.at(index)
        marks = {fact.mark for fact in piece.facts}
        earlier = self.first_seen(context, index).parent if piece.role == "assistant" else None
        for _ in range(_ATTEMPTS):
            if earlier is None or any(fact.mark in marks for fact in earlier.reply):
                return earlier
            earlier = earlier.parent
        return None
