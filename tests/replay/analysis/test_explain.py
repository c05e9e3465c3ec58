"""Each kind of waste is found where it is planted and not in a near miss; growth names what cost most."""

import pytest

from replay.analysis import Prices
from tests.replay.scenes import SYSTEM, calls, reply, request, result, round_trip, said, user

TASK = [user("Fix it.")]
FILE = "def total(): ...\n" * 30


def found(scene):
    return {finding.kind: finding.calls for finding in scene.explain().findings}


def trip(call_id, text, name="read", **arguments):
    return [calls(call_id, name, **arguments), result(call_id, text)]


@pytest.mark.parametrize(("second", "expected"), [("read", {"unused-tools": [1, 2, 3]}), ("edit", {})])
def test_unused_tools(scene, second, expected):
    """One call to a tool is enough."""
    scene.run([*TASK, *round_trip(1), *trip("b", "ok", second)], tools=("read", "edit"))
    assert found(scene) == expected


def test_a_tool_that_is_called_through_another_is_used(chat):
    """Some agents reach deferred tools through one bridge."""
    bridged = ("call", "a", "bridge", {"name": "edit", "arguments": {}})
    chat.run([*TASK, bridged, result("a", "ok")], tools=("bridge", "edit"))
    assert found(chat) == {}


@pytest.mark.parametrize(
    ("first", "again", "expected"),
    [(FILE, FILE, {"repeated-result": [3]}), (FILE, FILE + "#", {}), ("ok", "ok", {})],
    ids=range(3),
)
def test_the_same_result_fetched_again(scene, first, again, expected):
    """By any call, but not a changed file or a mere acknowledgement."""
    scene.run([*TASK, *trip("a", first, path="a.py"), *trip("b", again, path="./a.py")])
    assert found(scene) == expected


@pytest.mark.parametrize(("last", "expected"), [("1 failed", {"repeated-call": [3]}), ("passed", {})])
def test_repeated_calls(scene, last, expected):
    """Running the tests again after an edit is no waste if it brings news."""
    scene.run(
        [*TASK, *trip("a", "1 failed", run="tests"), *trip("b", "ok", edit="a.py"), *trip("c", last, run="tests")]
    )
    assert found(scene) == expected


def test_reading_again_after_compaction_is_no_waste(scene):
    """The first copy is gone."""
    scene.run([*TASK, *trip("a", FILE), *round_trip(2)])
    scene.run([user("Summary of the conversation so far: a file was read."), *trip("b", FILE)])
    assert found(scene).keys() == {"cache-break"}


def test_failed_attempts(scene):
    """A call that is merely unanswered has not failed."""
    scene.call(TASK, tools=())
    scene.add(request(scene.api, TASK, tools=()), None)
    assert found(scene) == {}
    scene.fail(TASK, tools=())
    assert found(scene) == {"failed-attempts": [3]}


def test_findings_are_ranked_by_money_not_tokens(chat):
    """A small break on a dear model comes before a large one on a cheap model."""
    for model, prompt, change in (
        ("cheap", 9000, {"tools": ("edit", "read")}),
        ("dear", 1000, {"system": SYSTEM + " Be kind."}),
    ):
        history = [user(model), *trip("a", model), *trip("b", model, "edit")]
        chat.call(history, prompt=prompt, cached=0, model=model, tools=("read", "edit"))
        chat.call(
            [*history, said("Done."), user("On.")],
            prompt=prompt + 9,
            cached=0,
            model=model,
            **{"tools": ("read", "edit"), **change},
        )
    prices = Prices(
        {"cheap": {"input": 1, "output": 1, "cacheRead": 0}, "dear": {"input": 50, "output": 1, "cacheRead": 0}}
    )
    assert [(f.cause, f.tokens) for f in chat.explain(prices).findings] == [
        ("system-prompt", 1000),
        ("tool-order", 9000),
    ]


def test_growth_counts_every_resend(scene):
    """An early result outweighs a later, larger one; the tokens shared out add up to no more than were reported."""
    history = [*TASK, *round_trip(1, "a" * 2000), *round_trip(2), *round_trip(3), *round_trip(4, "b" * 3000)]
    for stop in range(1, len(history) + 1, 2):
        answer = history[stop] if stop < len(history) else said("Done.")
        scene.add(request(scene.api, history[:stop]), reply(scene.api, answer, 200 * stop, 200 * max(0, stop - 2)))
    explanation = scene.explain()
    growth = explanation.growth
    assert [(m.seq, m.bytes, m.sends) for m in growth.heaviest[:2]] == [(2, 2000, 4), (5, 3000, 1)]
    assert sum(m.tokens for m in growth.heaviest) < explanation.totals.tokens.prompt
    assert (growth.peak, growth.sources[0].source, growth.bytes) == (5, "tool", sorted(growth.bytes))
