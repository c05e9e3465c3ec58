"""What to export: a session, a thread, a turn or one call."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from folding import layout
from folding.errors import DamagedError, LlmfoldError
from folding.reader import StoredCall, reading
from replay.analysis import Analysis, Prices, Thread
from replay.exports import FORMATS
from replay.exports.masked import MaskedSession
from replay.masking import Masker, Unmasked
from replay.terminal import counted

_NEWEST = ("latest", "last", "newest")


def _turn_number(thread: Thread, turn: str) -> int:
    if turn in _NEWEST:
        return len(thread.turns)
    if turn.isdecimal() and len(turn) < 10 and 1 <= int(turn) <= len(thread.turns):
        return int(turn)
    turns = counted(len(thread.turns), "turn")
    raise LlmfoldError(f"No turn {turn!r}: thread {thread.id} has {turns}. Give a number, or `latest`.")


class Export:
    """`turn` is a number or "latest". It counts within `thread`, by default the main one."""

    def __init__(
        self,
        folder: Path,
        *,
        seq: int | None = None,
        turn: int | str | None = None,
        thread: int | None = None,
        mask: bool = True,
        prices: Prices | None = None,
    ) -> None:
        if seq is not None and (turn is not None or thread is not None):
            raise LlmfoldError("Choose one call with --seq, or a turn or thread, not both.")
        self.masker = Masker() if mask else Unmasked()
        self.session = MaskedSession(folder, self.masker)
        self._prices = prices
        self.problems = list(self.session.problems)  # damage; the export goes on without what it cost
        self.notes: list[str] = []  # what the format has no place for
        self.scope, self._part = "session", ""
        self.calls: list[StoredCall] = self.session.calls
        one = self.session.call(seq)  # also refuses a session without calls
        if seq is not None:
            self.scope, self._part = "call", f"call {seq}"
            self.calls, self.problems = [one], []
        elif turn is not None or thread is not None:
            self._select(thread, None if turn is None else str(turn).strip().lower())

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis(self.session, self._prices)

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.session.id, self._part]))

    def file_name(self, format_name: str) -> str:
        stem = layout.folder_name(self.session.id).partition("~")[0]
        return "-".join([stem, *self._part.replace(",", "").split()]) + FORMATS[format_name].suffix

    @contextmanager
    def despite_damage(self, call: StoredCall) -> Iterator[None]:
        try:
            with reading(call):
                yield
        except DamagedError as error:
            self.problems.append(str(error))

    def _select(self, thread_id: int | None, turn: str | None) -> None:
        thread = self._thread(thread_id, newest=turn in _NEWEST)
        named = [f"thread {thread.id}"] if thread.kind != "main" or turn is None else []
        seqs = set(thread.calls)
        if turn is not None:
            number = _turn_number(thread, turn)
            seqs = set(thread.turns[number - 1].calls)
            named.append(f"turn {number}")
        for other in self.analysis.threads:
            if other.kind == "sub-agent" and other.spawned_by in seqs:
                seqs.update(other.calls)
        self.scope, self._part = "thread" if turn is None else "turn", ", ".join(named)
        self.calls = [call for call in self.session.calls if call.seq in seqs]

    def _thread(self, thread_id: int | None, *, newest: bool) -> Thread:
        threads = self.analysis.threads
        if not threads:
            raise LlmfoldError(f"Session {self.session.id} holds no conversation, so it has no turns.")
        if thread_id is not None:
            if found := next((thread for thread in threads if thread.id == thread_id), None):
                return found
            known = ", ".join(str(thread.id) for thread in threads[:20])
            raise LlmfoldError(f"No thread {thread_id}. A thread has the number of its first call: {known}.")
        if newest:
            return max(threads, key=lambda t: (t.kind in ("main", "branch", "other"), t.turns[-1].calls[-1]))
        return max(threads, key=lambda thread: thread.kind == "main")
