"""A diff names what is new, gone and rewritten, down to the changed characters."""

import random

import pytest

from replay.analysis.diff import diff, spans_of
from tests.replay.scenes import round_trip, user


def test_a_call_against_its_parent(scene):
    """Messages, parameters and tools are all covered, and a moved cache mark is no change."""
    scene.call([user("Fix it."), *round_trip(1, "one two three"), *round_trip(2)], temperature=1)
    history = [user("Fix it."), *round_trip(1, "one 2 three"), *round_trip(2), *round_trip(3)]
    scene.call(history, temperature=0.5, tools=("read", "edit"))
    found = diff(scene.analysis(), 2)
    text, parameter = found.edits
    assert (text.offset, text.spans) == (4, [("same", "one "), ("removed", "two"), ("added", "2"), ("same", " three")])
    assert (parameter.path, parameter.spans) == ("temperature", [("removed", "1"), ("added", "0.5")])
    assert ([m.index - scene.offset for m in found.new], found.disappeared, found.tools_added) == ([5, 6], [], ["edit"])
    assert len(diff(scene.analysis(), 1, 2).disappeared) == 2


@pytest.mark.parametrize("seed", range(30))
def test_spans_rebuild_both_texts(seed):
    """Whatever is skipped is the same on both sides."""
    rng = random.Random(seed)
    before = "".join(rng.choices(["ab", " ", "\n", "é", "🙂", "line\n"], k=rng.randrange(400)))
    after = list(before)
    for _ in range(rng.randrange(5)):
        at = rng.randint(0, len(after))
        after[at : at + rng.randrange(9)] = "xyz\n"[: rng.randrange(5)]
    position, rebuilt = 0, ""
    for kind, text in spans_of(before, "".join(after)):
        text = before[position : position + int(text)] if kind == "skipped" else text
        if kind != "added":
            assert before.startswith(text, position)
            position += len(text)
        rebuilt += text if kind != "removed" else ""
    assert (position, rebuilt) == (len(before), "".join(after))


def test_long_texts_with_many_changes():
    """Every other line of 20,000 has one changed character, and each is found."""
    before, after = ("".join(f"row {n}: {mark if n % 2 else 'x'}\n" for n in range(20_000)) for mark in "ab")
    changed = [span for span in spans_of(before, after) if span[0] in ("removed", "added")]
    assert changed == [("removed", "a"), ("added", "b")] * 10_000
