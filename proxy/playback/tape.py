"""A cassette's calls by key: which reply comes next for a request, or why none does. For one thread."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import TYPE_CHECKING

from folding.reader import Session, StoredCall, reading
from proxy.playback.hiding import SWEPT
from proxy.playback.matching import Keyed, Keys
from proxy.playback.pieces import Aliases, Pieces, from_cassette
from proxy.playback.rules import Rules
from proxy.routing import is_recorded
from replay.masking import Masker

if TYPE_CHECKING:
    from proxy.playback.difference import Difference

_TIES = 20
_OTHER_TARGET = 1 << 40


@dataclass(slots=True)
class _Recorded:
    call: StoredCall
    target: str
    fields: dict[str, bytes]
    shared: int  # messages, with the call before
    suffix: list[bytes]


@dataclass(slots=True)
class Miss:
    nearest: StoredCall | None
    difference: "Difference | None"  # None: the request matches, but its replies are used up or were never recorded
    recorded_times: int = 0


def _is_probe(call: StoredCall) -> bool:
    """Clients ask for model lists and the like any number of times, or not at all."""
    return not is_recorded(call.wire["method"], call.wire["path"])


def _is_playable(call: StoredCall) -> bool:
    return call.response is not None and not call.response_wire.get("notRecorded")


class Tape:
    """Making one checks the rows. `use` then does the slow part, which cannot fail."""

    def __init__(self, session: Session | None) -> None:
        self.session = session
        self.played: set[int] = set()
        self.aliases: Aliases = {}
        if session:
            for call in session.calls:
                if not call.wire.get("truncated"):
                    with reading(call):
                        from_cassette(session, call, [], {})

    def use(self, rules: Rules) -> None:
        self.rules, self.keys = rules, Keys(rules)
        self._recorded: list[_Recorded] = []
        self._by_key: dict[bytes, list[StoredCall]] = {}
        self._left: dict[bytes, dict[str, list[StoredCall]]] = {}  # by provider, the next one last
        if not self.session:
            return
        for call, messages in self.session.histories():
            if messages is not None and not call.wire.get("truncated"):
                keyed = self.keys.key(from_cassette(self.session, call, messages, self.aliases))
                suffix = keyed.messages[keyed.shared :]
                self._recorded.append(_Recorded(call, keyed.target, keyed.fields, keyed.shared, suffix))
                self._by_key.setdefault(keyed.key, []).append(call)
        self.keys.hider.sought = {mark.encode(): size for mark, size in self.session.info.get(SWEPT, {}).items()}

    def take(self, keyed: Keyed, provider: str) -> StoredCall | None:
        """One request may have gone to several upstreams. Then each keeps its own replies."""
        if keyed.key not in self._by_key:
            return None
        if keyed.key not in self._left:
            self._left[keyed.key] = self._queues(self._by_key[keyed.key])
        left = self._left[keyed.key]
        queues = [queue for name, queue in left.items() if queue and (name == provider or provider not in left)]
        if not queues:
            return None
        queue = min(queues, key=lambda queue: queue[-1].seq)
        call = queue[-1] if len(queue) == 1 and _is_probe(queue[-1]) else queue.pop()
        self.played.add(call.seq)
        return call

    def _queues(self, calls: list[StoredCall]) -> dict[str, list[StoredCall]]:
        queues: dict[str, list[StoredCall]] = {}
        for call in filter(_is_playable, reversed(calls)):
            queue = queues.setdefault(str(call.request.get("provider")), [])
            if call.seq not in self.played or _is_probe(call):
                queue.append(call)
        return queues

    def unused(self) -> list[int]:
        calls = (recorded.call for recorded in self._recorded if recorded.call.seq not in self.played)
        return [
            call.seq for call in calls if call.seq not in self.played and _is_playable(call) and not _is_probe(call)
        ]

    def miss(self, pieces: Pieces, keyed: Keyed) -> Miss:
        from proxy.playback.difference import Side, first_difference  # loads the analysis

        if same := self._by_key.get(keyed.key):
            played = [call for call in same if call.seq in self.played]
            return Miss((played or same)[-1], None, len(played))
        if not self.session or not self._recorded:
            return Miss(None, None)
        ranked = sorted(self._distances(keyed), key=lambda entry: (entry[0], entry[1].seq in self.played))
        misses, masker = [], Masker(self.keys.hider.met.known)
        for distance, call in islice(ranked, _TIES):
            if distance == ranked[0][0]:
                recorded = from_cassette(self.session, call, self.session.messages(call), self.aliases)
                sides = Side(recorded, self.keys.key(recorded), masker), Side(pieces, keyed, masker)
                misses.append(Miss(call, first_difference(*sides, self.keys.normaliser)))
        return min(misses, key=lambda miss: miss.difference.size if miss.difference else 0)

    def _distances(self, keyed: Keyed) -> Iterator[tuple[int, StoredCall]]:
        """In pieces that would have to change. The count runs on from call to call, as the cassette's rows do."""
        wanted, found = set(keyed.messages), [0]
        for recorded in self._recorded:
            found[recorded.shared :] = accumulate(
                map(wanted.__contains__, recorded.suffix), initial=found[recorded.shared]
            )
            messages = max(len(keyed.messages), len(found) - 1) - found[-1]
            fields = len({name for name, _ in recorded.fields.items() ^ keyed.fields.items()})
            target = 0 if recorded.target == keyed.target else _OTHER_TARGET
            yield messages + fields + target, recorded.call
