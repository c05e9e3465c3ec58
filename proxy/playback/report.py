"""What playback tells the client of a miss, and the person at the end."""

from collections import Counter
from dataclasses import dataclass, field

from folding.jsonvalue import JsonObject, dumps
from proxy.call import Call
from proxy.playback.cassette import Cassette
from proxy.playback.tape import Miss
from replay.masking import Masker
from replay.tables import calls_named
from replay.terminal import counted

_MISSES_SHOWN = 5


@dataclass
class Tally:
    played: int = 0
    misses: int = 0
    first_misses: Counter[str] = field(default_factory=Counter)
    recorded: int = 0
    answered: int = 0  # of the recorded calls, without an error
    unreached: set[bytes] = field(default_factory=set)  # requests whose last try did not reach the upstream
    secrets: set[bytes] = field(default_factory=set)
    named: dict[bytes, bytes] = field(default_factory=dict)  # of those, the ones that only a name gave away

    def add_miss(self, sentence: str) -> None:
        self.misses += 1
        if sentence in self.first_misses or len(self.first_misses) < _MISSES_SHOWN:
            self.first_misses[sentence] += 1


def miss_sentence(call: Call, miss: Miss) -> str:
    said = f"no recorded reply for this {call.method} {Masker().text(call.route.path)}."
    if miss.nearest is None:
        return said
    said += f" The nearest is call {miss.nearest.seq}"
    if (difference := miss.difference) is None:
        if not miss.recorded_times:
            return f"{said}, which is the same, but its reply was not recorded."
        times = counted(miss.recorded_times, "time")
        return f"{said}, which is the same, but it was recorded {times} and played {times}. --record new adds another."
    said += f", which first differs at {difference.describe()}."
    if difference.rule:
        said += f' To ignore that, put "playback": {dumps(difference.rule).decode()} in the config.'
    return said


def miss_details(miss: Miss) -> JsonObject:
    details: JsonObject = {"nearestSeq": miss.nearest.seq if miss.nearest else None}
    if miss.difference:
        details.update(path=miss.difference.path, offset=miss.difference.offset, rule=miss.difference.rule)
    return details


def playing(cassette: Cassette, tally: Tally, unused: list[int]) -> list[str]:
    if cassette.session is None:
        return []
    missed = f"; {counted(tally.misses, 'call')} missed:" if tally.misses else "."
    lines = [f"Played {counted(tally.played, 'call')} from {cassette.shown}{missed}"]
    for sentence, times in tally.first_misses.items():
        repeats = f" ({times} times)" if times > 1 else ""
        lines.append(f"  {sentence[0].upper()}{sentence[1:]}{repeats}")
    if others := tally.misses - tally.first_misses.total():
        lines.append(f"  And {others:,} more.")
    if unused:
        which = calls_named(unused, 12)
        lines.append(f"Unused: nobody asked for {counted(len(unused), 'recorded call')} ({which}).")
    return lines


def _fault(cassette: Cassette, tally: Tally, *, succeeded: bool, lost: bool) -> str | None:
    """Why a recording must not become the cassette. A first one is kept if it is of any use."""
    if lost:
        return "some calls could not be stored"
    if not cassette.existed and tally.answered:
        return None
    if tally.unreached:
        return "the upstream could not be reached"
    if not succeeded:
        return "the program failed"
    if cassette.existed and cassette.session is None and not tally.answered:
        return "every call ended in an error"
    return None


def conclude_recording(cassette: Cassette, tally: Tally, *, succeeded: bool, lost: bool) -> tuple[list[str], bool]:
    """Keeps the recording or sets it aside. Returns lines to print, and whether all went well."""
    outcome = f"{cassette.shown} is unchanged" if cassette.existed else f"no cassette was made at {cassette.shown}"
    if not tally.recorded:
        return [] if cassette.session else [f"No call was recorded, so {outcome}."], True
    if fault := _fault(cassette, tally, succeeded=succeeded, lost=lost):
        aside = cassette.set_aside()
        where = f" Its calls are in {aside}." if aside else ""
        return [f"The recording failed ({fault}), so {outcome}.{where}"], False
    if tally.named:
        cassette.sweep(masker := Masker(tally.named))
        tally.secrets |= masker.masked
    cassette.keep()
    masked = f" Masked {counted(len(tally.secrets), 'secret')}." if tally.secrets else ""
    lines = [f"Recorded {counted(tally.recorded, 'call')} into {cassette.shown}.{masked}"]
    if not succeeded or tally.unreached:
        lines.insert(0, "The run had failures, and the cassette will play them back. --record all records it again.")
    return lines, True
