"""Every cache break is found at its place with its loss, and no harmless change raises an alarm."""

import json

import pytest

from replay.analysis import Prices
from tests.replay.breakers import BREAKERS, HARMLESS, SUB_AGENT, child, parent, with_trailing_clock
from tests.replay.scenes import SYSTEM, Scene, reply, request, round_trip, said, user

TASK = [user("Fix it.")]
STEP = [*TASK, *round_trip(1)]
NEXT = [*STEP, *round_trip(2)]


def breaks(scene, *calls, prices=None):
    for body, prompt, cached in calls:
        scene.add(body, reply(scene.api, said("I"), prompt, cached))
    return scene.explain(prices).cache_breaks


@pytest.mark.parametrize("counted", [True, False])
@pytest.mark.parametrize("name", BREAKERS)
def test_breakers(chat, name, counted):
    """With counts a break is confirmed and exact; without, predicted and estimated."""
    case = BREAKERS[name]
    (found,) = breaks(
        chat,
        (parent(), 587, 0 if counted else None),
        (child(case.change), case.prompt, case.cached if counted else None),
    )
    assert (found.seq, found.parent, found.cause, found.path, found.offset) == (2, 1, *case[1:4])
    assert (found.verdict, found.estimated) == ("confirmed" if counted else "predicted", not counted)
    assert found.lost_tokens == pytest.approx(min(587, case.prompt) - case.cached, abs=0 if counted else 140)


@pytest.mark.parametrize("cached", [588, None])
@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_changes(chat, name, cached):
    """Not even when there are no counts to overrule the diff, and the body is spaced differently."""
    assert breaks(chat, (parent(), 587, 0), (json.dumps(child(HARMLESS[name]), indent=1).encode(), 634, cached)) == []
    assert chat.analysis().calls[1].parent == 1


def test_counts_overrule_the_diff(chat):
    """A template that ignores tools loses nothing when they are reordered."""
    assert breaks(chat, (parent(), 287, 0), (child(BREAKERS["tool order"].change), 330, 287)) == []


def test_a_clock_at_the_end_is_the_fix(chat):
    """It loses its own few tokens, and is not reported."""
    first, second = (
        with_trailing_clock(parent(), "09:14:07"),
        with_trailing_clock(child(HARMLESS["nothing"]), "09:14:36"),
    )
    assert breaks(chat, (first, 607, 0), (second, 654, 587)) == []


@pytest.mark.parametrize(("cached", "lost"), [(3, [584]), (459, [128]), (460, [])])
def test_a_drop_with_no_change_is_the_upstreams(chat, cached, lost):
    """From 128 tokens on, and against the parent, not the call before."""
    found = breaks(chat, (parent(), 587, 0), (SUB_AGENT, 30, 3), (child(HARMLESS["nothing"]), 634, cached))
    assert [(b.seq, b.parent, b.verdict, b.lost_tokens) for b in found] == [(3, 1, "upstream", n) for n in lost]
    assert all("1 call in between" in b.detail for b in found)


def test_the_place_is_named_in_each_apis_words(scene):
    """The offset counts decoded characters, and the money is what a hit would have saved."""
    bodies = [request(scene.api, history, system=f"🙂 é run a{n}f3. {SYSTEM}") for history, n in ((STEP, 1), (NEXT, 2))]
    prices = Prices({"*": {"input": 3, "output": 15, "cacheRead": 1}})
    (found,) = breaks(scene, (bodies[0], 2000, 0), (bodies[1], 2500, 0), prices=prices)
    path = {"chat": "messages[0].content", "responses": "instructions", "messages": "system"}[scene.api]
    assert (found.cause, found.path, found.offset, found.before[1], found.after[1]) == ("nonce", path, 9, "1", "2")
    assert found.lost_cost == pytest.approx(0.004)


def test_a_retry_is_compared_with_the_last_call_that_was_read(scene):
    """The change came with the failed attempt, and the loss with the retry."""
    scene.call(STEP, prompt=2000, cached=0)
    scene.fail(NEXT, tools=("read", "edit"))
    scene.call(NEXT, prompt=2500, cached=0, tools=("read", "edit"))
    assert [(b.seq, b.parent, b.cause, b.path) for b in scene.explain().cache_breaks] == [
        (3, 1, "tool-set", "tools[1]")
    ]


@pytest.mark.parametrize(("change", "cause"), [({"model": "n"}, "model"), ({"prompt_cache_key": "k"}, "parameter")])
def test_parameters(chat, change, cause):
    """A model or a cache key explains a drop."""
    found = breaks(chat, (request("chat", STEP), 2000, 0), (request("chat", NEXT, **change), 2500, 0))
    assert [(b.cause, b.path) for b in found] == [(cause, *change)]


@pytest.mark.parametrize(("prompt", "count"), [(900, 0), (1500, 1)])
def test_a_prompt_below_the_providers_minimum_is_no_eviction(chat, prompt, count):
    """It was never stored."""
    bodies = [request("chat", history, model="gpt-4o") for history in (STEP, NEXT)]
    assert len(breaks(chat, (bodies[0], prompt, 0), (bodies[1], prompt + 50, 0))) == count


def test_messages_without_a_mark_are_the_clients_fault(tmp_path):
    """With a mark, only what lay ahead of it can be lost."""
    unmarked, marked = Scene(tmp_path / "a", "messages"), Scene(tmp_path / "b", "messages")
    for history in (STEP, NEXT):
        body = json.dumps(request("messages", history)).replace(', "cache_control": {"type": "ephemeral"}', "")
        unmarked.add(body.encode(), reply("messages", said("I"), 5000, 0, cache_creation_input_tokens=0))
    marked.call(STEP, prompt=500, cached=0, usage={"cache_creation_input_tokens": 4000})
    marked.call(NEXT, prompt=5000, cached=4000, usage={"cache_creation_input_tokens": 0})
    assert [(b.cause, b.verdict) for b in unmarked.explain().cache_breaks] == [("no-cache-marks", "confirmed")]
    assert marked.explain().cache_breaks == []


@pytest.mark.parametrize(("stamp", "causes"), [("", []), ("10:0{}", ["clock"])])
def test_separate_questions_share_only_their_opening(scene, stamp, causes):
    """A different question after the same examples is no break; a clock ahead of them is."""
    for number, question in enumerate(("Why is the sky blue? " * 40, "How do bees dance? " * 40)):
        history = [user(question)] if stamp else [user("2+2?"), said("4"), user(question)]
        scene.call(
            history, prompt=1200, cached=0 if stamp else 1000 * number, system=stamp.format(number) + SYSTEM * 40
        )
    assert [found.cause for found in scene.explain().cache_breaks] == causes


def test_a_trim_is_set_against_what_it_saves(chat):
    """And the provider's own diagnosis is passed on."""
    trimmed = [*TASK, *round_trip(1, "[trimmed]"), *round_trip(2)]
    chat.call(STEP, prompt=1000, cached=0)
    answer = reply("chat", said("I"), 1000, 400)[:-1] + b',"prompt_cache_diagnostics":{"reason":"input_changed"}}'
    chat.add(request("chat", trimmed), answer)
    chat.call([*trimmed, *round_trip(3)], prompt=1500, cached=1000)
    (found,) = chat.explain().cache_breaks
    assert found.saved_tokens > found.lost_tokens == 600
    assert "input_changed" in found.detail


def test_a_change_below_the_providers_minimum_loses_nothing(tmp_path):
    """Unless some call shows that this upstream caches shorter prompts."""
    for cached, expected in ((0, []), (50, [(2, "confirmed", 550)])):
        first, second = (request("chat", h, f"10:0{len(h)} {SYSTEM}", model="gpt-4o") for h in (STEP, NEXT))
        found = breaks(Scene(tmp_path / str(cached)), (first, 600, 0), (second, 700, cached))
        assert [(b.seq, b.verdict, b.lost_tokens) for b in found] == expected


def test_a_cache_that_serves_only_whole_prompts(chat):
    """A late change then loses what lay ahead of it too, and is still the client's."""
    history = [*TASK, *round_trip(1, "long " * 9000), *round_trip(2), *round_trip(3)]
    trimmed = [*history[:3], *round_trip(2, "[trimmed]"), *history[5:], *round_trip(4)]
    (found,) = breaks(chat, (request("chat", history), 12_000, 0), (request("chat", trimmed), 12_100, 0))
    assert (found.cause, found.verdict, found.lost_tokens) == ("tool-result", "confirmed", 12_000)


def test_a_mark_on_the_system_prompt_alone_is_no_eviction(tmp_path):
    """The history was never stored, and a note says so. Losing the marked part is one."""
    scene, history = Scene(tmp_path / "s", "messages"), [*NEXT, *round_trip(3), *round_trip(4)]
    for stop, missed, read, written in ((3, 1500, 0, 3000), (5, 2000, 3000, 0), (7, 2500, 3000, 0), (9, 3000, 0, 3000)):
        scene.call(history[:stop], prompt=missed + read, cached=read, usage={"cache_creation_input_tokens": written})
    explanation = scene.explain()
    assert [(b.seq, b.verdict, b.lost_tokens) for b in explanation.cache_breaks] == [(4, "upstream", 3000)]
    assert "6,000 tokens lay behind the last cache mark" in explanation.notes[0]


@pytest.mark.parametrize(("cached", "causes"), [(0, ["late-mark"]), (2980, [])])
def test_a_mark_on_a_trailing_clock(tmp_path, cached, causes):
    """Every call writes the whole prompt, and none reads it."""
    scene = Scene(tmp_path / "s", "messages")
    for history, read in (([*STEP, user("Current time: 10:01")], 0), ([*NEXT, user("Current time: 10:02")], cached)):
        scene.call(history, prompt=3 + read, cached=read, usage={"cache_creation_input_tokens": 3000 - read})
    assert [found.cause for found in scene.explain().cache_breaks] == causes


@pytest.mark.parametrize("trips", [1, 11])
def test_a_mark_looks_back_twenty_blocks(tmp_path, trips):
    """A longer step is named beside the drop."""
    added = [item for number in range(2, 2 + trips) for item in round_trip(number)]
    bodies = [request("messages", history) for history in (STEP, [*STEP, *added])]
    (found,) = breaks(Scene(tmp_path / "s", "messages"), (bodies[0], 2000, 0), (bodies[1], 4000, 0))
    assert ("looks back only 20" in found.detail) == (trips == 11)


@pytest.mark.parametrize(("surcharge", "cost"), [(0, pytest.approx(3000 * 2.7e-6)), (0.005, None)])
def test_a_providers_own_costs_price_a_break(chat, surcharge, cost):
    """Where they fit one set of rates. A fee that the counts do not explain leaves the loss unpriced."""
    history = [*NEXT, *round_trip(3), *round_trip(4)]
    for stop, prompt, cached in ((1, 1000, 0), (3, 1700, 1000), (5, 2100, 1700), (7, 3000, 2100), (9, 3300, 0)):
        bill = (prompt - cached) * 3e-6 + cached * 0.3e-6 + 10 * 15e-6 + surcharge * (stop == 5)
        chat.call(history[:stop], prompt=prompt, cached=cached, usage={"cost": bill})
    assert [found.lost_cost for found in chat.explain().cache_breaks] == [cost]


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ("Monday, January 4", "Tuesday, January 5", "clock"),
        ("4 January 2027", "5 January 2027", "clock"),
        ("2027年1月4日", "2027年1月5日", "clock"),
        ("1798900000", "1798900007", "clock"),
        ("2027年1月4日 5时11分", "2027年1月4日 5时12分", "clock"),
        ("1월 4일 5시 11분", "1월 4일 5시 12분", "clock"),
        ("时间1798900000。", "时间1798900007。", "clock"),
        ("ts_1798900000", "ts_1798900007", "clock"),
        ("ab1798900000", "ab1798900007", "nonce"),
        ("Monica", "Tudor", "system-prompt"),
    ],
)
def test_what_looks_like_a_clock(chat, before, after, cause):
    """Dates count as clocks."""
    first, second = request("chat", STEP, f"For {before}. {SYSTEM}"), request("chat", NEXT, f"For {after}. {SYSTEM}")
    assert [found.cause for found in breaks(chat, (first, 2000, 0), (second, 2500, 0))] == [cause]
