"""An analysis gives sources, tool runs, tokens and cost, and follows a session that grows or is damaged."""

import random

import pytest

from folding.errors import LlmfoldError
from folding.reader import Session
from replay.analysis import Analysis, Prices, to_json
from replay.analysis.diff import diff
from replay.analysis.explain import explain
from replay.listing import listed
from tests.builders import compact
from tests.needs import need_shared
from tests.replay.scenes import SYSTEM, Scene, calls, reply, request, result, round_trip, said, user

TASK = [user("Fix it.")]
PRICES = {"m": {"input": 2, "output": 10, "cacheRead": 0.5}}


def test_sources_are_told_per_part(scene):
    """A reminder in the same message, or the same string, as a person's words is injected context."""
    reminder = "<system-reminder>Be brief.</system-reminder>"
    history = [
        user(reminder, "Fix é."),
        calls("a", "grep"),
        result("a", "12345"),
        said("Ok."),
        user(reminder + "More."),
    ]
    seq = scene.run(history)
    shares = {share.source: (share.categories, share.turn_bytes) for share in scene.analysis().sources(seq)}
    assert shares.pop("tools")[0].keys() == {"read"}
    assert shares == {
        "system": ({"prompt": len(SYSTEM)}, 0),
        "user": ({"text": 12}, 5),
        "injected": ({"system-reminder": 2 * len(reminder)}, len(reminder)),
        "model": ({"text": 3}, 0),
        "tool": ({"grep": 7}, 0),
    }


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("Wall time: 1 s\nProcess exited with code 2\nOutput:\n" + "x" * 900, "failed"),
        ("x\n" * 900 + "[exit code: 1]", "failed"),
        ("Output: hi\nError: (none)\nExit Code: 0", "success"),
        ('{"output":"","metadata":{"exit_code":127}}', "failed"),
        ("An error occurred while running the tool.", "failed"),
        ('{"status": "error"}', "failed"),
        ("ls: nope: No such file or directory", "unknown"),
        ("x\n" * 900 + "Exit code 1\n" + "x\n" * 900, "unknown"),
        ("Errors are values in Go.", "unknown"),
        ("", "unknown"),
    ],
    ids=range(10),
)
def test_success_is_never_guessed(chat, text, status):
    """A status needs a mark that clients really leave."""
    chat.run([*TASK, *[calls("a"), result("a", text)]])
    assert chat.analysis().calls[0].tool_runs[0].status == status


def test_results_pair_by_id_in_any_order(tmp_path):
    """Each run has its size, round-trip time and status; one that never came back says so."""
    scene = Scene(tmp_path / "s", "messages")
    uses = [{"type": "tool_use", "id": name, "name": "read", "input": {}} for name in "abc"]
    scene.add(request("messages", TASK), compact({"content": uses}))
    body = request("messages", [*TASK, result("b", "no", is_error=True), result("a", "yes", is_error=False)])
    body["messages"].insert(1, {"role": "assistant", "content": uses})
    scene.add(body, None)
    runs = [(run.status, run.result_index, run.result_bytes, run.ms) for run in scene.analysis().calls[0].tool_runs]
    assert runs == [("success", 3, 3, 1000), ("failed", 2, 2, 1000), ("not-returned", None, None, None)]


def test_cost_is_the_providers_then_the_configs_then_the_tables(chat):
    """Unknown stays unknown, and missing usage is never 0. The list of sessions agrees."""
    from genai_prices import Usage, calc_price

    chat.call(TASK, prompt=1000, cached=400, usage={"cost": 0.25})
    chat.call(TASK, prompt=1000, cached=400)
    chat.call(TASK, prompt=300_000, cached=400, model="claude-sonnet-4-5")
    chat.call(TASK, prompt=1000, model="nobody-knows")
    chat.call(TASK)
    analysis = chat.analysis(Prices(PRICES))
    table = calc_price(Usage(input_tokens=300_000, cache_read_tokens=400, output_tokens=10), "claude-sonnet-4-5")
    assert [call.cost for call in analysis.calls] == pytest.approx([0.25, 0.0015, float(table.total_price), None, None])
    assert [call.tokens.hit_rate for call in analysis.calls[1::2]] == [0.4, None]
    totals = analysis.totals()
    assert (analysis.calls[4].tokens.total, totals.without_usage, totals.without_price) == (None, 1, 1)
    line = listed(chat.folder, Prices(PRICES))
    assert (line.tokens, line.cost, line.title) == (totals.tokens, totals.cost, "Fix it.")


@pytest.mark.parametrize("prices", [[], {"m": 3}, {"m": {"input": 1}}, {"m": {"input": "1", "output": 2}}])
def test_bad_prices_are_named(prices):
    """A slip in the config is an error, never a cost of 0."""
    with pytest.raises(LlmfoldError, match="config"):
        Prices(prices)


def test_a_background_call_is_charged_once(tmp_path):
    """Its usage comes with a later GET, however often that is repeated."""
    scene = Scene(tmp_path / "s", "responses")
    scene.add(request("responses", TASK), b'{"id":"r","status":"queued","output":[]}')
    for _ in range(2):
        scene.add(b"", reply("responses", said("Hi"), 50), method="GET", path="/v1/responses/r")
    assert [call.tokens.total for call in scene.analysis().calls] == [60, None, None]
    assert listed(scene.folder, Prices(table=False)).tokens.total == 60


def test_refreshing_equals_reading_afresh(scene, tmp_path):
    """However the rows of the two files arrive, and only what changed is reported."""
    scene.fail(TASK)
    scene.run([*TASK, *round_trip(1), *round_trip(2), said("Ok."), user("More."), *round_trip(3)], prompt=500, cached=0)
    expected = scene.analysis()
    for seed in range(5):
        copy = tmp_path / f"copy-{seed}"
        copy.mkdir()
        (copy / "objects.jsonl").write_bytes((scene.folder / "objects.jsonl").read_bytes())
        rows = {
            name: (scene.folder / name).read_bytes().splitlines(True) for name in ("requests.jsonl", "responses.jsonl")
        }
        analysis, rng = Analysis(Session(copy), Prices(table=False)), random.Random(seed)
        while rows["responses.jsonl"]:
            ahead = len(rows["requests.jsonl"]) < len(rows["responses.jsonl"])
            name = rng.choice([n for n in rows if rows[n] and (ahead or n == "requests.jsonl")])
            with open(copy / name, "ab") as file:
                file.write(rows[name].pop(0))
            assert analysis.refresh()
        assert to_json([analysis.calls, analysis.threads]) == to_json([expected.calls, expected.threads])
        assert analysis.refresh() == []


@pytest.mark.damages_store
def test_damage_costs_only_the_calls_that_depend_on_it(chat):
    """The rest is explained, and the loss is named."""
    chat.run([*TASK, *round_trip(1, "the lost result")])
    chat.run([user("Another."), *round_trip(2)])
    objects = chat.folder / "objects.jsonl"
    objects.write_bytes(objects.read_bytes().replace(b'the lost result"', b"x"))
    assert chat.threads() == [("other", [1]), ("main", [3, 4])]
    assert [problem[:7] for problem in chat.explain().problems] == ["call 2:"]


def _odd(rng, depth=0):
    keys = "role content type text tool_calls function name arguments id call_id tool_use_id input output tools".split()
    words = (
        "user assistant tool system text tool_use tool_result function_call function_call_output message {} 1".split()
    )
    kind = rng.randrange(6 if depth < 3 else 3)
    if kind < 3:
        return rng.choice([*words, None, 1, True, ""])
    if kind == 3:
        return [_odd(rng, depth + 1) for _ in range(rng.randrange(3))]
    return {rng.choice(keys): _odd(rng, depth + 1) for _ in range(rng.randrange(6))}


def test_any_json_can_be_explained(scene):
    """Random edits of odd histories never raise, and sizes kept by difference equal sizes counted afresh."""
    rng, history = random.Random(7), []
    usual = request(scene.api, [*TASK, said("Ok."), *round_trip(1), *round_trip(2)])
    key = "input" if scene.api == "responses" else "messages"
    for _ in range(120):
        at = rng.randint(0, len(history))
        history[at : at + rng.choice([0, 0, 1, 3])] = [
            rng.choice([_odd(rng), rng.choice(usual[key])]) for _ in range(rng.randrange(4))
        ]
        extra = (
            {rng.choice(["tools", "system", "instructions", "model", "text"]): _odd(rng)} if rng.random() < 0.3 else {}
        )
        answer = rng.choice([compact(_odd(rng)), reply(scene.api, calls("c1"), 900, rng.randrange(900))])
        scene.add({**usual, key: history, **extra}, answer)
    analysis = scene.analysis()
    assert to_json(explain(analysis))["problems"] == []
    for seq, context in analysis.contexts.items():
        pieces = [*context.history.pieces(), *filter(None, [context.system]), context.tools]
        assert context.call.context_bytes == sum(piece.bytes for piece in pieces)
        assert diff(analysis, seq).after == diff(analysis, seq, seq % 120 + 1).after


def test_a_dump_of_the_newer_vocabulary():
    """Its title call, retry, failed tool, turns and compaction are all found."""
    analysis = Analysis(Session(need_shared("dumps/demo-session")), Prices(table=False))
    main, title = analysis.threads
    assert (title.kind, title.calls, main.segments) == ("title", [2], [1, 11])
    assert [turn.calls[0] for turn in main.turns] == [1, 7, 11]
    assert analysis.call(5).attempts == [4]
    assert [run.status for run in analysis.call(1).tool_runs] == ["success", "failed"]


def test_a_dump_of_the_older_vocabulary():
    """Results inside user messages are tool traffic, and plugins' messages are injected."""
    analysis = Analysis(Session(need_shared("dumps/legacy-session")), Prices(table=False))
    assert [turn.prompt for turn in analysis.threads[0].turns] == ["List the files.", "Try again."]
    assert analysis.source_bytes(2).keys() == {"system", "tools", "user", "injected", "tool"}


def test_the_hit_rate_is_over_all_prompts_of_models_that_cache(chat):
    """Some servers leave out a count of 0. Embeddings have no cache, and do not lower the rate."""
    chat.call(TASK, prompt=1000)
    chat.call(TASK, prompt=1000, cached=900)
    chat.add({"model": "embedder", "input": "x"}, b'{"usage":{"prompt_tokens":5000}}', path="/v1/embeddings")
    assert chat.analysis().totals().tokens.hit_rate == listed(chat.folder, Prices(table=False)).tokens.hit_rate == 0.45


def test_a_turns_share_is_the_same_in_any_order_of_asking(scene):
    """Asked in order, each call builds on its parent; a clock, a new turn and a trim do not mislead it."""
    history = [*TASK, *round_trip(1), *round_trip(2), said("Done."), user("More."), *round_trip(3), *round_trip(4)]
    for stop in range(1, len(history) + 1, 2):
        scene.call(history[:stop], system=f"It is 10:{stop:02}. Be careful.")
    scene.call([*history[:7], *round_trip(3, "[trimmed]"), *history[9:], *round_trip(5)])
    forward, backward, seqs = scene.analysis(), scene.analysis(), range(1, scene.count + 1)
    found = [(forward.turn_start(seq) - scene.offset, forward.sources(seq)) for seq in seqs]
    assert found[::-1] == [(backward.turn_start(seq) - scene.offset, backward.sources(seq)) for seq in seqs[::-1]]
    assert [start for start, _ in found] == [0, 0, 0, 6, 6, 6, 6]
