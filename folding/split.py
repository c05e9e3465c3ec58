"""Cuts a request body into pieces. Whatever a recent body also had is found by comparing bytes, not parsed."""

import codecs
from dataclasses import dataclass, field
from functools import cached_property

from folding.scan import Bytes, Piece, Scanner

RECENT_BODIES = 8
MAX_FIELDS = 1000
MAX_SPACE = 64 << 10
_ENDS_OF_VALUE = b" \t\r\n,]}"


@dataclass(eq=False)
class Split:
    """Where the pieces of one body lie."""

    body: Bytes
    fields: dict[str, tuple[Piece, int]] = field(default_factory=dict)  # each with its end
    messages: list[Piece] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    list_start: int | None = None  # of the first message; None without a message list
    separator: bytes = b""

    @property
    def list_end(self) -> int | None:
        return self.ends[-1] if self.ends else self.list_start

    @cached_property
    def index_of(self) -> dict[str, int]:
        return {piece.h: index for index, piece in enumerate(self.messages)}

    def matching(self, index: int, body: Bytes, position: int) -> int:
        """How many messages from `index` on stand in `body` at `position`, byte for byte."""
        if index >= len(self.messages):
            return 0
        own = memoryview(self.body)
        checked = self.ends[index] - self.messages[index].size
        shift = position - checked
        matched, step = index, 1
        while step:
            upto = min(matched + step, len(self.ends))
            if body.startswith(own[checked : self.ends[upto - 1]], checked + shift):
                # After the first message try all the rest at once: usually it matches.
                step = len(self.ends) - upto if matched == index else min(step, len(self.ends) - upto)
                matched, checked = upto, self.ends[upto - 1]
            else:
                step = (upto - matched) // 2
        if matched > index and not _value_ends(body, checked + shift):
            matched -= 1
        return matched - index


def _value_ends(body: Bytes, position: int) -> bool:
    """Tells `1` from the start of `10`."""
    return position < len(body) and body[position] in _ENDS_OF_VALUE


class Splitter:
    """Splits the bodies of one session. It remembers a few, since title calls and sub-agents interleave."""

    def __init__(self) -> None:
        self._recent: list[Split] = []

    @property
    def cached_bytes(self) -> int:
        return sum(2 * len(split.body) + 300 * len(split.messages) for split in self._recent)

    def shrink_to(self, limit: int) -> None:
        while len(self._recent) > 1 and self.cached_bytes > limit:
            self._recent.pop()

    def split(self, body: Bytes, history_key: str) -> Split:
        """Raises ValueError, with the reason, for a body that must be stored whole."""
        scanner, split = Scanner(body), Split(body)
        reused: dict[Split, int] = {}
        keys: set[str] = set()
        mark, position = scanner.expect(len(codecs.BOM_UTF8) if body.startswith(codecs.BOM_UTF8) else 0, b"{")
        if body.startswith(b"}", scanner.skip_space(position)):
            mark, position = scanner.expect(position, b"}")
        while mark != ord("}"):
            key, position = scanner.key(position)
            if key in keys or key == "__proto__" or len(keys) >= MAX_FIELDS:
                raise ValueError("repeated, reserved or too many top-level keys")
            keys.add(key)
            if key == history_key and body.startswith(b"[", position):
                position = self._split_list(scanner, split, position + 1, reused)
            elif key == "messages":
                raise ValueError("`messages` is not the conversation list")
            else:
                piece = self._known_field(key, body, position) or scanner.piece(position)
                position += piece.size
                split.fields[key] = (piece, position)
            mark, position = scanner.expect(position, b",}")
        if scanner.skip_space(position) != len(body):
            raise ValueError("not JSON")
        listed = (split.list_end or 0) - (split.list_start or 0)
        if (
            len(body) - listed - sum(piece.size for piece, _ in split.fields.values()) + len(split.separator)
            > MAX_SPACE
        ):
            raise ValueError("too much text between the values")
        self._remember(split, reused)
        return split

    def _known_field(self, key: str, body: Bytes, position: int) -> Piece | None:
        for old in self._recent:
            if key in old.fields:
                piece, end = old.fields[key]
                spelling = memoryview(old.body)[end - piece.size : end]
                if body.startswith(spelling, position) and _value_ends(body, position + piece.size):
                    return piece
        return None

    def _split_list(self, scanner: Scanner, split: Split, position: int, reused: dict[Split, int]) -> int:
        body = split.body
        split.list_start = position = scanner.skip_space(position)
        if body.startswith(b"]", position):
            return position + 1
        cursors = dict.fromkeys(self._recent, 0)  # in each recent body, the message that should come next
        while True:
            count, old = 0, split
            for candidate, index in cursors.items():
                if (
                    len(candidate.messages) - index > count
                    and (found := candidate.matching(index, body, position)) > count
                ):
                    count, old = found, candidate
            if count:
                index = cursors[old]
                shift = position - old.ends[index] + old.messages[index].size
                ends = old.ends[index : index + count]
                split.messages += old.messages[index : index + count]
                split.ends += [end + shift for end in ends] if shift else ends
                reused[old] = reused.get(old, 0) + count
                if count > 1:
                    _use_separator(split, old.separator)
                for candidate in cursors:
                    cursors[candidate] += count
            else:
                piece = scanner.piece(position)
                split.messages.append(piece)
                split.ends.append(position + piece.size)
                for candidate, index in cursors.items():
                    if index < len(candidate.messages):  # realign after a sliding window or an insertion
                        cursors[candidate] = candidate.index_of.get(piece.h, index) + 1
            mark, position = scanner.expect(split.ends[-1], b",]")
            if mark == ord("]"):
                return position
            position = scanner.skip_space(position)
            _use_separator(split, bytes(body[split.ends[-1] : position]))

    def _remember(self, split: Split, reused: dict[Split, int]) -> None:
        """A body replaces the one that it continues. A fork, or another thread, takes a place of its own."""
        kept = [old for old in self._recent if old not in reused or not continues(reused[old], len(old.messages))]
        self._recent = [split, *kept[: RECENT_BODIES - 1]]


def continues(shared: int, of: int) -> bool:
    """Whether a history that shares so many of another's messages makes that one not worth keeping."""
    return of - shared <= min(4, shared)


def _use_separator(split: Split, separator: bytes) -> None:
    if split.separator not in (b"", separator):
        raise ValueError("uneven separators between messages")
    split.separator = separator
