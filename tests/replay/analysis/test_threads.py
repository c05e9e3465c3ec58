"""Parents, threads, turns and segments are recovered from content alone."""

import random

from tests.builders import compact
from tests.replay.scenes import SYSTEM, Scene, calls, reply, request, result, round_trip, said, user

TASK = [user("Fix the cart total.")]
LONG = [*TASK, *round_trip(1), *round_trip(2), *round_trip(3)]


def test_a_turn_starts_only_where_a_person_wrote(scene):
    """Tool results and injected reminders continue a turn."""
    history = [
        *TASK,
        *round_trip(1),
        said("Fixed."),
        user("<system-reminder>Lint ran.</system-reminder>"),
        said("Noted."),
    ]
    scene.run([*history, user("<system-reminder>x</system-reminder>", "Now the docs."), *round_trip(2)])
    (thread,) = scene.analysis().threads
    assert [(turn.prompt, turn.calls) for turn in thread.turns] == [
        ("Fix the cart total.", [1, 2, 3]),
        ("Now the docs.", [4, 5]),
    ]
    assert thread.segments == [1]
    assert not any(call.changes.rewritten for call in scene.analysis().calls)


def test_title_calls_and_sub_agents_are_threads_of_their_own(scene):
    """The main thread finds its way back past both, although they share its prompt or its system prompt."""
    delegate = calls("d", "helper", job="Find every caller of total().")
    scene.call(TASK, said("Cart fix"), system="Generate a short title for this conversation.", tools=())
    scene.call(TASK, delegate)
    scene.run([user("Find every caller of total()."), *round_trip(9)])
    scene.call([*TASK, delegate, result("d", "Done.")])
    assert scene.threads() == [("title", [1]), ("main", [2, 5]), ("sub-agent", [3, 4])]
    assert scene.analysis().threads[2].spawned_by == 2


def test_interleaved_conversations_stay_apart(chat):
    """Forty conversations with one system prompt and the same replies, in shuffled order, make forty threads."""
    turns = [number for number in range(40) for _ in range(4)]
    random.Random(1).shuffle(turns)
    histories, expected = {}, {}
    for number in turns:
        history = histories[number] = (
            [*histories[number], said("Done."), user("Go on.")] if number in histories else [user(f"Task {number}")]
        )
        expected.setdefault(number, []).append(chat.call(history))
    assert [calls for _, calls in chat.threads()] == list(expected.values())


def test_a_rerun_is_a_second_thread(chat):
    """The same conversation recorded twice is two chains, not a branch at every call."""
    chat.run(LONG)
    chat.run(LONG)
    assert [calls for _, calls in chat.threads()] == [[1, 2, 3, 4], [5, 6, 7, 8]]


def test_failed_attempts_belong_to_the_call_that_they_led_to(scene):
    """A failure followed by a new prompt led to nothing."""
    history = [*TASK, *round_trip(1)]
    scene.call(TASK, history[1])
    scene.fail(history), scene.fail(history), scene.call(history)
    scene.fail([*history, said("Done."), user("More.")])
    scene.call([*history, said("Done."), user("More."), user("Never mind.")])
    found = scene.analysis().calls
    assert [call.attempts for call in found] == [[], [], [], [2, 3], [], []]
    assert [call.retried_by for call in found] == [None, 4, 4, None, None, None]


def test_a_clock_and_a_sliding_window_keep_the_thread(scene):
    """No two calls share a prefix, and every result is the same word."""
    trips = [round_trip(number, "ok") for number in range(8)]
    for step in range(8):
        window = [item for trip in trips[max(0, step - 3) : step] for item in trip]
        scene.call([*TASK, *window], trips[step][0], system=f"09:14:{step:02}. {SYSTEM}")
    analysis = scene.analysis()
    assert [call.parent for call in analysis.calls] == [None, *range(1, 8)]
    changes, first = analysis.calls[-1].changes, 1 + scene.offset
    assert (changes.disappeared_indices(), changes.new_indices()) == ([first, first + 1], [first + 4, first + 5])
    assert (len(analysis.threads[0].turns), analysis.threads[0].segments) == (1, [1, 5, 6, 7, 8])
    assert analysis.first_seen(8, first) == 6
    assert analysis.produced_by(8, first) == 5


def test_compaction_opens_a_segment(scene):
    """The summary is injected context, and starts no turn, whether or not the first prompt is kept."""
    scene.run(LONG)
    scene.run([*TASK, user("Summary of the conversation so far: three files were read."), *round_trip(4)])
    scene.call([user("This session is being continued from a previous conversation. Four files were read.")])
    (thread,) = scene.analysis().threads
    assert (thread.segments, len(thread.turns)) == ([1, 5, 7], 1)


def test_an_unmarked_summary_is_known_by_the_reply_that_it_quotes(chat):
    """A new short conversation that quotes nothing is no compaction."""
    summary = "Three files were read, and the fault is in the second of them."
    chat.run(LONG)
    chat.call([user("Condense: read f1, f2, f3")], said(summary), system="You condense transcripts.", tools=())
    chat.call([user(f"Earlier: {summary}")])
    chat.call([user("A new question.")])
    assert [calls for _, calls in chat.threads()] == [[1, 2, 3, 4, 6], [5], [7]]


def test_a_side_call_does_not_take_the_thread_over(scene):
    """A call that extends the history and is never continued becomes a branch."""
    first = [*TASK, said("Done.")]
    scene.call(TASK)
    scene.call([*first, user("Suggest what to ask next.")], said("Ask for docs."))
    scene.run([*first, user("Write docs."), *round_trip(1)][:3])
    scene.call([*first, user("Write docs."), said("Done."), user("Thanks.")])
    assert next(calls for kind, calls in scene.threads() if kind == "branch") == [2]


def test_a_forked_agent_is_told_by_its_header(chat):
    """It starts from a copy of its parent's history, and the two run side by side."""
    main, child = {"thread-id": "a"}, {"thread-id": "b", "x-openai-subagent": "worker"}
    shared = [*TASK, *round_trip(1)]
    chat.call(TASK, shared[1], headers=main)
    chat.call(shared, calls("s", "spawn_agent"), headers=main)
    forked = [*shared, user("You take the tests.")]
    chat.call(forked, calls("c2", path="f2.py"), headers=child)
    chat.call([*shared, calls("s", "spawn_agent"), result("s", "started")], headers=main)
    chat.call([*forked, *round_trip(2)], headers=child)
    assert chat.threads() == [("main", [1, 2, 4]), ("sub-agent", [3, 5])]


def test_history_on_the_server_is_chained_by_id(tmp_path):
    """The context is all that the chain has sent and received; a token count is no step."""
    scene = Scene(tmp_path / "s", "responses")
    scene.add({"model": "m", "input": "Fix it."}, reply("responses", calls("c1"), reply_id="r1"))
    scene.call([user("Unrelated.")])
    scene.add(compact(request("responses", TASK)), b'{"input_tokens":5}', path="/v1/responses/input_tokens")
    scene.call([result("c1", "12345")], previous_response_id="r1", system=None, tools=())
    analysis = scene.analysis()
    assert scene.threads() == [("main", [1, 4]), ("other", [2])]
    assert analysis.source_bytes(4) == {"user": 7, "tool": 7}
    assert analysis.call(1).tool_runs[0].result_seq == 4


def test_a_rebuilt_list_takes_its_turn_from_the_last_prompt(chat):
    """The client puts the history ahead of its file notes, and the new prompt in the old one's place."""
    notes, asked = [user("I am not sharing any files yet."), said("Ok.")], ["Fix it.", "Now the docs.", "Thanks."]
    for number, prompt in enumerate(asked):
        earlier = [item for old in asked[:number] for item in (user(f"{old}  \n"), said("\nDone.\n"))]
        body = request("chat", [*earlier, *notes, user(prompt)])
        body["messages"].append({"role": "system", "content": "Mind the rules."})
        chat.add(body, reply("chat", said("Done.")))
    assert [turn.prompt for turn in chat.analysis().threads[0].turns] == asked


def test_a_forked_agent_comes_from_the_call_that_spawned_it(chat):
    """Not from the later one that waits for it."""
    main, child = {"thread-id": "a"}, {"thread-id": "b", "x-openai-subagent": "worker"}
    chat.call(TASK, calls("s", "spawn_agent"), headers=main)
    spawned = [*TASK, calls("s", "spawn_agent"), result("s", "started")]
    chat.call(spawned, calls("w", "wait_agent"), headers=main)
    chat.call([*spawned, user("You take the tests.")], headers=child)
    assert [(thread.kind, thread.spawned_by) for thread in chat.analysis().threads] == [
        ("main", None),
        ("sub-agent", 1),
    ]


def test_a_window_slides_over_replies_that_are_all_alike(scene):
    """It is a drop, not a rewrite of each question."""
    exchanges = [[said("ok"), user(f"Question {word}")] for word in ("one", "two", "three")]
    scene.call([*TASK, *exchanges[0], *exchanges[1]])
    scene.call([*TASK, *exchanges[1], *exchanges[2]])
    changes = scene.analysis().call(2).changes
    assert (len(changes.disappeared_indices()), len(changes.new_indices()), changes.rewritten) == (2, 2, ())


def test_a_last_message_that_is_replaced_and_answered_is_rewritten(chat):
    """The call follows the one that sent the full text, not the one before that."""
    chat.run([*TASK, said("ok"), user("A long pasted log.")])
    chat.call([*TASK, said("ok"), user("[removed]"), said("Done."), user("Go on.")])
    assert [(call.parent, call.changes.rewritten) for call in chat.analysis().calls][2] == (2, ((3, 3),))


def test_a_title_call_is_no_parent(chat):
    """Although it was the last to send the prompt, and the agent has changed its own system prompt since."""
    chat.call(TASK, tools=())
    chat.call(TASK, said("Cart"), system="Write a title for this.", tools=())
    chat.call([*TASK, said("Fixed."), user("More.")], system="Plan only.", tools=())
    assert chat.threads() == [("main", [1, 3]), ("title", [2])]


def test_a_clock_in_the_only_prompt_keeps_the_thread_past_another_call(chat):
    """No message of the first call comes back as it was."""
    chat.call([user("[10:01] Fix the cart total.")])
    chat.call([user("Something else.")], system="You search.", tools=())
    chat.call([user("[10:02] Fix the cart total."), said("Fixed."), user("More.")])
    assert chat.threads() == [("main", [1, 3]), ("other", [2])]
