"""Lines two message lists up. The cost is a comparison for each equal message, and a search for each edit."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from replay.analysis.pieces import Piece

Range = tuple[int, int]
_Key = TypeVar("_Key", int, str)


class Alignment(NamedTuple):
    new: tuple[Range, ...]
    disappeared: tuple[Range, ...]
    rewritten: tuple[tuple[int, int], ...]


def run_length(old: list[_Key], new: list[_Key], i: int, j: int) -> int:
    """How many keys are equal from there on. Slices compare far faster than items."""
    limit, length, step = min(len(old) - i, len(new) - j), 0, 4
    while length < limit:
        step = min(step, limit - length)
        if old[i + length : i + length + step] == new[j + length : j + length + step]:
            length += step
            step *= 4
        elif step == 1:
            break
        else:
            step = max(1, step // 4)
    return length


def nearest_match(old: list[_Key], new: list[_Key], i: int, j: int) -> Range | None:
    if min(len(old) - i, len(new) - j) < 8 and set(old[i:]).isdisjoint(new[j:]):
        return None
    seen_old: dict[_Key, int] = {}
    seen_new: dict[_Key, int] = {}
    for ahead in range(max(len(old) - i, len(new) - j)):
        if i + ahead < len(old):
            if old[i + ahead] in seen_new:
                return i + ahead, seen_new[old[i + ahead]]
            seen_old.setdefault(old[i + ahead], i + ahead)
        if j + ahead < len(new):
            if new[j + ahead] in seen_old:
                return seen_old[new[j + ahead]], j + ahead
            seen_new.setdefault(new[j + ahead], j + ahead)
    return None


def _resume(old: list[int], new: list[int], i: int, j: int) -> Range | None:
    """Where the lists agree again. Messages repeat ("ok"), so of the likely places the longest run wins.

    Of equal runs, one that reaches the old list's end: its newest message is the least likely to have gone.
    """
    nearest = nearest_match(old, new, i, j)
    if nearest is None:
        return None
    places = [nearest, (i + 1, j + 1)]
    with suppress(ValueError):
        places.append((old.index(new[j], i), j))
    with suppress(ValueError):
        places.append((i, new.index(old[i], j)))
    runs = {place: run_length(old, new, *place) for place in places}
    return max(runs, key=lambda place: (runs[place], runs[place] > 0 and place[0] + runs[place] == len(old)))


def align(
    old: list[int], new: list[int], old_piece: Callable[[int], Piece], new_piece: Callable[[int], Piece]
) -> Alignment:
    added: list[Range] = []
    gone: list[Range] = []
    rewritten: list[tuple[int, int]] = []
    i = j = 0
    while True:
        length = run_length(old, new, i, j)
        i, j = i + length, j + length
        place = _resume(old, new, i, j) if i < len(old) and j < len(new) else None
        stop_i, stop_j = place or (len(old), len(new))
        in_place = stop_i - i == stop_j - j
        while i < stop_i and j < stop_j:
            before, after = old_piece(i), new_piece(j)
            same_slot = before.role == after.role and (in_place or (before.role == "system" and i == j == 0))
            is_answered = i == len(old) - 1 and j + 1 < len(new) and new_piece(j + 1).role == "assistant"
            same_slot |= is_answered and before.role == after.role and before.is_input and after.is_input
            if not (same_slot or before.resembles(after)):
                break
            rewritten.append((i, j))
            i, j = i + 1, j + 1
        if i < stop_i:
            gone.append((i, stop_i))
        if j < stop_j:
            added.append((j, stop_j))
        if place is None:
            return Alignment(tuple(added), tuple(gone), tuple(rewritten))
        i, j = place
