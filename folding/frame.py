"""The text around a request's messages, and hashes of whole requests that cost only what is new in them."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, count
from operator import ne
from typing import TYPE_CHECKING, Self

from folding.hashing import feed
from folding.jsonvalue import Json, dumps, key_order
from folding.scan import Buffer
from folding.split import RECENT_BODIES, continues

if TYPE_CHECKING:
    from _hashlib import HASH

# Names one spelling of a value: the value's hash, then the hash of a string object if `v` is spelled otherwise.
Ref = str
HASH_LENGTH = 40
_STRIDE = 32


def shared_start(first: Sequence[Ref], second: Sequence[Ref]) -> int:
    shorter = min(len(first), len(second))
    if first[:shorter] == second[:shorter]:
        return shorter
    return next(compress(count(), map(ne, first, second)), shorter)


@dataclass(slots=True)
class Frame:
    """A body is `before`, the messages joined by `separator`, then `after`. Bytes are literal; the rest are holes."""

    before: list[bytes | Ref]
    separator: bytes
    after: list[bytes | Ref]

    @classmethod
    def canonical(cls, fields: dict[str, bytes | Ref]) -> Self:
        """The frame of what `sha1` covers."""
        frame = cls([], b",", [b"]"])
        for key in sorted(fields, key=key_order):
            if key_order(key) < key_order("messages"):
                frame.before += [dumps(key) + b":", fields[key], b","]
            elif key != "messages":
                frame.after += [b",%b:" % dumps(key), fields[key]]
        return cls([b"{", *frame.before, b'"messages":['], b",", [*frame.after, b"}"])

    @classmethod
    def from_json(cls, items: list[Json]) -> Self:
        frame = cls([], b"", [])
        side = frame.before
        for item in items:
            if isinstance(item, str):
                side.append(item.encode())
            elif "separator" in item:
                frame.separator, side = item["separator"].encode(), frame.after
            else:
                side.append(item["object"] + item.get("spelling", ""))
        return frame

    def to_json(self) -> list[Json]:
        def item(part: bytes | Ref) -> Json:
            if isinstance(part, bytes):
                return part.decode()
            h, spelling = part[:HASH_LENGTH], part[HASH_LENGTH:]
            return {"object": h, "spelling": spelling} if spelling else {"object": h}

        messages = [{"separator": self.separator.decode()}] if self.after else []
        return [*map(item, self.before), *messages, *map(item, self.after)]


@dataclass(slots=True, eq=False)
class _Hashed:
    frame: Frame
    refs: list[Ref]
    states: list[tuple[int, "HASH"]]  # after so many messages

    def shared_with(self, refs: list[Ref]) -> int:
        """`shared_start`, with no slice of the long part: lists that get the same end compare by their starts."""
        cut = max(min(len(self.refs), len(refs)) - _STRIDE, 0)
        own_end, other_end = self.refs[cut:], refs[cut:]
        self.refs[cut:] = other_end
        same_start = self.refs == refs
        self.refs[cut:] = own_end
        return cut + shared_start(own_end, other_end) if same_start else shared_start(self.refs, refs)


class RequestHasher:
    """Hashes a session's requests, resuming from a saved state wherever an earlier one began the same way."""

    def __init__(self, algorithm: str) -> None:
        self._empty: HASH = getattr(hashlib, algorithm)()
        self._recent: list[_Hashed] = []

    def digest(
        self,
        frame: Frame,
        refs: list[Ref],
        hole: Callable[[Ref], Iterable[Buffer]],
        messages: Callable[[int, int], Iterable[Buffer]],
    ) -> str:
        """`hole` gives the text of one of the frame's holes, `messages` that of a slice of `refs`, joined."""

        def filled(parts: list[bytes | Ref]) -> Iterator[Buffer]:
            for part in parts:
                yield from (part,) if isinstance(part, bytes) else hole(part)

        hashed = self._resume(frame, refs)
        states = hashed.states
        done, saved = states[-1] if states else (0, self._empty)
        state = saved.copy()
        if not states:
            state = feed(state, filled(frame.before))
            states.append((0, state.copy()))
        while done < len(refs):
            # Clients edit their last few messages, so each of those gets a state.
            upto = max(done + 1, min(done + _STRIDE, len(refs) - 3))
            if done:
                state.update(frame.separator)
            state = feed(state, messages(done, upto))
            done = upto
            states.append((done, state.copy()))
        state = feed(state, filled(frame.after))
        self._recent = [hashed, *self._recent[: RECENT_BODIES - 1]]
        return state.hexdigest()

    def _resume(self, frame: Frame, refs: list[Ref]) -> _Hashed:
        """Takes over what an earlier request shares with this one. A long history is not copied for each call."""
        shared, best = -1, None
        for old in self._recent:
            if len(old.refs) > shared and old.frame.before == frame.before:
                same = old.shared_with(refs)
                same = same if old.frame.separator == frame.separator else min(same, 1)
                if same > shared:
                    shared, best = same, old
        if best is None:
            return _Hashed(frame, list(refs), [])
        if continues(shared, len(best.refs)):
            self._recent.remove(best)
        else:
            best = _Hashed(frame, best.refs[:shared], best.states.copy())
        best.frame, best.refs[shared:] = frame, refs[shared:]
        while best.states[-1][0] > shared:
            best.states.pop()
        return best
