"""The reading commands answer in 80 columns or in JSON, gate CI, and never let recorded text act."""

import json
import os
import re
import subprocess

import pytest
from click.testing import CliRunner

from folding.errors import LlmfoldError
from proxy.cli import cli
from replay.tables import width_of
from tests.builders import LLMFOLD, llmfold
from tests.replay.scenes import APIS, SYSTEM, Scene, calls, request, result, round_trip, said, user

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e[bold red]<b>\r\ud83d"
STEP = [user("Fix the cart total."), *round_trip(1)]


def run(*arguments, code=0):
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return json.loads(done.stdout) if "--json" in arguments else done.output


def record(folder, second_system=SYSTEM, cached=2000):
    scene = Scene(folder)
    scene.call(STEP, prompt=2000, cached=0)
    scene.call([*STEP, *round_trip(2)], prompt=2500, cached=cached, system=second_system)
    return scene


@pytest.fixture
def runs(recordings):
    record(recordings / "broken", SYSTEM.replace("careful", "quick"), 10)
    record(recordings / "evicted", cached=0)
    record(recordings / "fixed")


@pytest.mark.parametrize(
    ("name", "flags", "code"),
    [
        ("broken", [], 0),
        ("broken", ["--fail-on", "cache-break"], 1),
        ("fixed", ["--fail-on", "cache-break"], 0),
        ("evicted", ["--fail-on", "cache-break"], 0),
        ("evicted", ["--fail-on", "cache-break", "--fail-on", "eviction"], 1),
        ("fixed", ["--min-hit-rate", "0.44"], 0),
        ("fixed", ["--min-hit-rate", "45%"], 1),
        ("fixed", ["--min-hit-rate", "44"], 0),
        ("fixed", ["--min-hit-rate", "nan"], 2),
    ],
)
def test_gates(runs, name, flags, code):
    """Only what was asked for fails the command, and it says why."""
    assert ("llmfold: --" in run("explain", name, *flags, code=code)) == (code == 1)


def test_a_gate_does_not_pass_on_what_it_cannot_see(recordings):
    """No cache counts are no hit rate."""
    Scene(recordings / "s").call(STEP)
    assert "not recorded" in run("explain", "s", "--min-hit-rate", "0", code=1)


def test_explain_as_json(runs):
    """Each break has its place and its loss."""
    (found,) = run("explain", "broken", "--json")["cacheBreaks"]
    expected = {"seq": 2, "parent": 1, "cause": "system-prompt", "verdict": "confirmed", "path": "messages[0].content"}
    assert found.items() >= {**expected, "offset": 10, "lostTokens": 1990}.items()


def test_against_proves_a_fix(runs):
    """A run beside itself shows no change."""
    changes = {
        row["figure"]: row["change"] for row in run("explain", "fixed", "--against", "broken", "--json")["comparison"]
    }
    assert (changes["Cache breaks"], changes["Uncached tokens"], changes["Tokens: system-prompt"]) == (-1, -1990, -1990)
    assert "Gone: The system prompt changes" in run("explain", "fixed", "--against", "broken")
    assert not re.search(r"Gone|New|[+-]\d", run("explain", "broken", "--against", "broken"))


def test_sessions_lists_with_the_configs_prices(runs, tmp_path):
    """The title is what a person wrote."""
    (tmp_path / "config.json").write_text('{"prices": {"m": {"input": 1, "output": 0, "cacheRead": 0}}}')
    found = {line["id"]: line for line in run("sessions", "--json")}["fixed"]
    assert (found["title"], found["calls"], found["tokens"]["total"]) == ("Fix the cart total.", 2, 4520)
    assert found["cost"] == pytest.approx(0.0025)
    assert len(run("sessions", "--limit", 2).splitlines()) == 5


@pytest.mark.damages_store
def test_rm_deletes_only_a_session(runs, recordings, tmp_path):
    """Not a folder that holds other files too, another program's files of the same names, or a link's target."""
    (recordings / "broken" / "notes.txt").write_text("mine")
    (foreign := recordings / "foreign").mkdir()
    for name in ("requests.jsonl", "objects.jsonl"):
        (foreign / name).write_text('{"url": "x"}\n')
    names = ["broken", "foreign", "", "..", str(tmp_path), str(recordings)]
    if os.name != "nt":
        (recordings / "link").symlink_to(recordings / "evicted")
        names.append("link")
    before = set(tmp_path.rglob("*"))
    for name in names:
        with pytest.raises(LlmfoldError):
            run("rm", name)
    assert set(tmp_path.rglob("*")) == before
    run("rm", "fix")
    assert not (recordings / "fixed").exists()


@pytest.mark.parametrize("api", APIS)
def test_search_finds_each_hit_once_where_it_first_appeared(recordings, api):
    """Although replies come back in requests, cache marks move and the system prompt has a clock."""
    scene = Scene(recordings / "s", api)
    history = [
        user("Find the Needle."),
        calls("a", q="needle"),
        result("a", "a NEEDLE"),
        said("One needle."),
        user("Thanks."),
    ]
    for step, (stop, answer) in enumerate(((1, history[1]), (3, history[3]), (5, None))):
        scene.call(history[:stop], answer, system=f"At 10:0{step}, mind the needle.")
    hits = [(hit["seq"], hit["where"]) for hit in run("search", "needle", "--json")]
    assert hits == [(1, "system"), (1, "user"), (1, "tool call"), (2, "tool result"), (2, "assistant")]
    assert run("search", "needles", "s", "--json") == []


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("单位换算", "位换"),
        ("ПРИВЕТ", "привет"),
        ("caf\u00e9", "CAFE\u0301"),
        ("a 🙂 b", "🙂"),
        ('say "a/b"\\', '"a/b"\\'),
        ("<p>", "<"),
        ("ΟΔΟΣ", "οδος"),
    ],
)
def test_search_in_any_script_and_spelling(recordings, stored, asked):
    """A client may escape everything, also twice inside a call's arguments."""
    body = json.dumps(request("chat", [user(stored), calls("a", q=stored)])).replace("<", "\\u003c")
    Scene(recordings / "s").add(body.encode(), None)
    expected = ["user"] if '"' in stored else ["user", "tool call"]
    assert [hit["where"] for hit in run("search", asked, "--json")][: len(expected)] == expected


def hostile_commands(recordings):
    scene = Scene(recordings / "s")
    scene.builder = type(scene.builder)(recordings / "s", HOSTILE, client=HOSTILE)
    wide = HOSTILE + "宽" * 90
    history = [
        user(wide),
        calls("a", wide, x=wide),
        result("a", wide * 3),
        calls("b", wide, x=wide),
        result("b", wide * 3),
    ]
    scene.run(history, prompt=900, cached=0, model=wide, tools=(wide, "x" + wide))
    scene.call(
        [*history, said(wide), user(wide)], prompt=900, cached=0, model=wide, system=wide, tools=(wide, "x" + wide)
    )
    scene.add(request("chat", history), json.dumps({"error": wide}).encode(), status=500)
    against = ["explain", "s", "--against", "s"]
    return [
        ["sessions"],
        ["replay", "s", "--summary"],
        ["explain", "s", "--all"],
        against,
        ["diff", "s", "4"],
        ["diff", "s", "1"],
        ["search", "title"],
    ]


def test_recorded_text_is_inert_and_fits(recordings):
    """Escape codes, markup, lone surrogates and wide characters, in every field."""
    for command in hostile_commands(recordings):
        printed = run(*command)
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", printed), command
        assert max(map(width_of, printed.splitlines())) <= 80, printed
        assert run(*command, "--json")


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_a_terminal_gets_only_our_colours(recordings):
    """And a terminal that cannot show a character gets no error."""
    import pty

    command = hostile_commands(recordings)[2]
    reader, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", "PYTHONIOENCODING": "gbk"}
    assert subprocess.run([*LLMFOLD, *command], stdout=terminal, env=env, timeout=60).returncode == 0
    printed = os.read(reader, 1 << 16)
    os.close(reader), os.close(terminal)
    assert b"\x1b[1m" in printed
    assert b"\x1b" not in re.sub(rb"\x1b\[\d+m", b"", printed)


@pytest.mark.damages_store
@pytest.mark.parametrize("name", ["requests.jsonl", "responses.jsonl", "objects.jsonl", "session.json"])
def test_a_damaged_session_gives_what_can_be_read(recordings, name):
    """And says what cannot; a gate then fails."""
    path = record(recordings / "s").folder / name
    path.write_bytes(path.read_bytes()[:-9] + b"\n" + b'{"torn')
    for command in (["replay", "s", "--summary"], ["explain", "s"]):
        assert "Cannot be read" in run(*command)
    assert run("search", "cart total", "--json")[0]["seq"] == 1
    assert run("sessions", "--json")[0]["title"] == "Fix the cart total."
    run("explain", "s", "--fail-on", "cache-break", code=1)


@pytest.mark.damages_store
def test_one_fault_is_told_once(recordings):
    """With all the calls that it costs, whose replies are still shown."""
    path = record(recordings / "s").folder / "objects.jsonl"
    path.write_bytes(path.read_bytes().replace(b'"Fix the', b"Fix the"))
    (problem,) = run("explain", "s", "--json")["problems"]
    assert problem.startswith("calls 1-2: object ")
    assert run("replay", "s", "--summary").count('[damaged] "Done."') == 2


def test_a_renamed_session_is_listed_by_a_name_that_finds_it(recordings):
    """Its stored id no longer does."""
    record(recordings / "old").folder.rename(recordings / "new")
    assert run("explain", run("sessions").splitlines()[1].split()[0], "--json")["totals"]["calls"] == 2


def test_an_empty_session_and_an_empty_folder(recordings):
    """Each gets a plain answer."""
    assert "No sessions" in run("sessions")
    (recordings / "s").mkdir(parents=True)
    for name in ("requests.jsonl", "objects.jsonl"):
        (recordings / "s" / name).touch()
    assert all("0 calls" in run(*command) for command in (["replay", "s", "--summary"], ["explain", "s"]))
    assert "Nothing" in run("search", "x")
    with pytest.raises(LlmfoldError, match="no readable calls"):
        run("diff", "s", 1)


def test_the_demo_has_real_findings():
    """A sub-agent, a failed tool and a cache breaker."""
    assert llmfold("demo").returncode == 0
    summary = run("replay", "latest", "--summary", "--json")
    assert [thread["kind"] for thread in summary["threads"]] == ["main", "sub-agent"]
    assert summary["calls"][0]["toolRuns"][0]["status"] == "failed"
    assert [f["cause"] for f in run("explain", "latest", "--json")["findings"]][:3] == [
        "clock",
        "unused-tools",
        "repeated-result",
    ]


def test_the_summary_shows_the_thread_numbers_that_export_takes(recordings):
    """A thread has the number of its first call."""
    scene = record(recordings / "s")
    for history in ([user("Name a bee.")], [user("Name a bee."), said("Done."), user("Another.")]):
        scene.call(history, system="You know bees.", tools=())
    assert re.findall(r"Thread (\d+)", run("replay", "s", "--summary")) == ["1", "3"]
    assert "## Thread 3" in run("export", "s", "--format", "markdown", "--thread", 3)


def test_unrelated_single_calls_take_a_line_each(recordings):
    """With what was asked and what was answered."""
    scene, questions = Scene(recordings / "s"), ["Why is it blue?", "How do bees dance?", "Where is Oslo?"]
    for question in questions:
        scene.call([user(question)])
    heading, *rows = run("replay", "s", "--summary").splitlines()[4:-1]
    assert heading == "Single calls (m)"
    assert [row.partition(' → "Done."')[0] for row in rows] == [f"{n} {text}" for n, text in enumerate(questions, 1)]


def test_only_a_whole_prompt_is_called_input(runs, recordings):
    """Beside cache reads, the rest is "uncached"."""
    Scene(recordings / "s").call(STEP, prompt=2000)
    assert "Tokens: 2,500 uncached, 2,000 cache read" in run("explain", "fixed")
    assert "Tokens: 2,000 input" in run("explain", "s")


@pytest.mark.damages_store
def test_search_reads_past_a_byte_order_mark(recordings):
    """As an editor may leave one."""
    Scene(recordings / "s").add(request("chat", [user("Größe")], None, ()), None)
    path = recordings / "s" / "objects.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    assert [hit["where"] for hit in run("search", "größe", "--json")] == ["user"]


def test_dir_may_name_one_session_and_must_exist_for_a_search(runs, recordings):
    """A misspelt folder must not look like an absent text."""
    assert [line["id"] for line in run("sessions", "--dir", recordings / "fixed", "--json")] == ["fixed"]
    assert [hit["session"] for hit in run("search", "cart total", "--dir", recordings / "fixed", "--json")] == ["fixed"]
    with pytest.raises(LlmfoldError, match="no folder"):
        run("search", "cart", "--dir", recordings / "misspelt")


@pytest.mark.parametrize("other", ["solo", "solo2"])
def test_rm_does_not_choose_between_a_folder_here_and_a_session(recordings, tmp_path, monkeypatch, other):
    """A path says which."""
    here, stored = record(tmp_path / "solo").folder, record(recordings / other).folder
    monkeypatch.chdir(tmp_path)
    with pytest.raises(LlmfoldError, match="could be"):
        run("rm", "solo")
    run("rm", f".{os.sep}solo")
    assert (here.exists(), stored.exists()) == (False, True)
    monkeypatch.chdir(recordings)
    run("rm", other)
    assert not stored.exists()
