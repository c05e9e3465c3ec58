"""Real agents, found on the PATH, are recorded by `llmfold run` wherever their own settings send them."""

import base64
import json

import pytest

from proxy.launch.presets import presets
from tests.agents.sandbox import AGENTS, KEY, Sandbox
from tests.agents.upstream import ANSWER, CHILD, DELEGATE, NOTES, PROMPTS, READ, THANKS
from tests.builders import llmfold
from tests.needs import opt_in

pytestmark = opt_in("agents")

MODEL = {"opencode": ["-m", "openai/gpt-5.1"], "aider": ["--model", "openai/gpt-4o"]}


@pytest.fixture
def box(tmp_path):
    with Sandbox(tmp_path) as sandbox:
        yield sandbox


def verified(box):
    sessions = box.sessions()
    for session in sessions:
        assert llmfold("replay", session.folder, "--verify").returncode == 0
        assert not any(KEY.encode() in file.read_bytes() for file in session.folder.iterdir())
    return sessions


def posts(sessions):
    return sum(call.wire["method"] == "POST" for session in sessions for call in session.calls)


@pytest.mark.parametrize("name", ["codex", "claude", "opencode", "qwen"])
def test_a_tool_round_trip_a_resume_and_a_sub_agent(box, name):
    def turn(prompt, **options):
        flags = ["--session", "named"] * (name == "qwen")  # it sends no session header
        result = box.record(
            AGENTS[name].command(prompt, *MODEL.get(name, []), **options), "--upstream", box.url, *flags
        )
        assert result.returncode == 0, result.stderr
        return result

    assert ANSWER in turn(READ).stdout
    [first] = verified(box)
    assert posts([first]) == sum(seen["method"] == "POST" for seen in box.seen())
    assert any(NOTES.strip().encode() in first.request_bytes(call) for call in first.calls)

    turn(DELEGATE, resume=True)
    sessions = {session.id: session for session in verified(box)}
    resumed = sessions.pop(first.id)
    assert DELEGATE.encode() in resumed.request_bytes(resumed.calls[-1])
    assert [child.info["parentSession"] for child in sessions.values()] == [first.id] * (name == "opencode")
    replies = [call.response["blocks"] for each in (resumed, *sessions.values()) for call in each.calls]
    assert [{"type": "text", "text": PROMPTS[CHILD][1]}] in replies
    if link := {"codex": "x-codex-parent-thread-id", "claude": "x-claude-code-agent-id"}.get(name):
        assert any(call.wire["headers"].get(link) for call in resumed.calls)

    threads = json.loads(llmfold("replay", resumed.folder, "--summary", "--json").stdout)["threads"]
    [main] = (thread for thread in threads if thread["kind"] == "main")
    assert [each["prompt"].strip('"') for each in main["turns"]] == [READ, DELEGATE]  # opencode quotes them
    spawners = [thread["spawnedBy"] for thread in threads if thread["kind"] == "sub-agent"]
    assert [seq in main["turns"][1]["calls"] for seq in spawners] == [True] * (name != "opencode")
    sources = json.loads(llmfold("explain", resumed.folder, "--json").stdout)["growth"]["sources"]
    [typed] = (source["peakBytes"] for source in sources if source["source"] == "user")
    assert typed == len(READ + DELEGATE) + 4 * (name == "opencode")  # none of what the agent injects


def codex_provider(path):
    return f'model_provider="a"\n[model_providers.a]\nname="A"\nenv_key="OPENAI_API_KEY"\nbase_url="ORIGIN{path}"\n'


def claude_url(path, **more):
    return {"env": {"ANTHROPIC_BASE_URL": f"ORIGIN{path}", **more}}


def opencode_provider(path):
    options = {"baseURL": f"ORIGIN{path}", "apiKey": KEY}
    return {"provider": {"a": {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}}}


def qwen_provider(path):
    entry = {"id": "qwen3-coder-plus", "envKey": "OPENAI_API_KEY", "baseUrl": f"ORIGIN{path}"}
    return {"modelProviders": {"openai": [entry]}}


def dotenv(path, name="OPENAI_BASE_URL"):
    return f"{name}=ORIGIN{path}\n"


SHELL = {"OPENAI_BASE_URL": "ORIGIN/shell/v1", "ANTHROPIC_BASE_URL": "ORIGIN/shell"}
OWN, GPT = ["-m", "a/m"], MODEL["aider"]
CODEX, CLAUDE = {"~/.codex/config.toml": codex_provider("/user")}, {"~/.claude/settings.json": claude_url("/user")}
OPENCODE = {"~/.config/opencode/opencode.json": opencode_provider("/user/v1")}

# Agent, files, flags, variables. ORIGIN stands for the scripted upstream.
SETUPS = {
    "codex-built-in": ("codex", {"~/.codex/config.toml": 'openai_base_url="ORIGIN/user/v1"'}, [], SHELL),
    "codex-project": ("codex", CODEX | {".codex/config.toml": codex_provider("/project")}, [], {}),
    "codex-profile": ("codex", CODEX | {"~/.codex/p.config.toml": codex_provider("/profile")}, ["-p", "p"], {}),
    "codex-flag": ("codex", CODEX, ["-c", 'model_providers.a.base_url="ORIGIN/flag/v1"'], {}),
    "codex-other-flag": ("codex", CODEX, ["-c", "hide_agent_reasoning=true"], {}),
    "claude-shell": ("claude", {".env": dotenv("/dotenv", "ANTHROPIC_BASE_URL")}, [], SHELL),
    "claude-state": ("claude", {"~/.claude.json": claude_url("/state")}, [], SHELL),
    "claude-user": ("claude", CLAUDE | {"~/.claude.json": claude_url("/state")}, [], SHELL),
    "claude-project": ("claude", CLAUDE | {".claude/settings.json": claude_url("/project")}, [], {}),
    "claude-above": ("claude", CLAUDE | {"../.claude/settings.json": claude_url("/above")}, [], {}),
    "claude-local-above": ("claude", CLAUDE | {"../.claude/settings.local.json": claude_url("/above")}, [], {}),
    "claude-local": (
        "claude",
        {".claude/settings.local.json": claude_url("/local"), "../.claude/settings.local.json": claude_url("/above")},
        [],
        {},
    ),
    "claude-flag": ("claude", CLAUDE, ["--settings", claude_url("/flag", ANTHROPIC_AUTH_TOKEN="from-flag")], {}),
    "claude-bare": ("claude", CLAUDE, ["--bare"], SHELL),
    "claude-safe-mode": ("claude", CLAUDE, ["--safe-mode"], SHELL),
    "opencode-shell": (
        "opencode",
        {".env": dotenv("/dotenv/v1", "ANTHROPIC_BASE_URL")},
        ["-m", "anthropic/claude-sonnet-4-5"],
        {"ANTHROPIC_BASE_URL": "ORIGIN/shell/v1"},
    ),
    "opencode-project": (
        "opencode",
        OPENCODE | {"opencode.jsonc": opencode_provider("/project"), "../opencode.json": opencode_provider("/above")},
        OWN,
        {},
    ),
    "opencode-folders": (
        "opencode",
        {
            ".opencode/opencode.json": opencode_provider("/near"),
            "../.opencode/opencode.json": opencode_provider("/far"),
        },
        OWN,
        {},
    ),
    "opencode-content": ("opencode", OPENCODE, OWN, {"OPENCODE_CONFIG_CONTENT": opencode_provider("/content/v1")}),
    "qwen-providers": ("qwen", {"~/.qwen/settings.json": qwen_provider("/user/v1")}, [], SHELL),
    "qwen-project": (
        "qwen",
        {"~/.qwen/settings.json": qwen_provider("/user/v1"), ".qwen/settings.json": qwen_provider("/project")},
        [],
        {},
    ),
    "qwen-dotenv": (
        "qwen",
        {
            "~/.qwen/settings.json": {"security": {"auth": {"baseUrl": "ORIGIN/user"}}},
            "~/.qwen/.env": dotenv("/home"),
            "../.env": dotenv("/dotenv"),
        },
        [],
        {},
    ),
    "qwen-auth": ("qwen", {"~/.qwen/settings.json": {"security": {"auth": {"baseUrl": "ORIGIN/user/v1"}}}}, [], {}),
    "qwen-flag": ("qwen", {}, ["--openai-base-url", "ORIGIN/flag/v1"], SHELL),
    "aider-dotenv": ("aider", {".env": dotenv("/dotenv/v1")}, GPT, SHELL),
    "aider-yaml": (
        "aider",
        {".aider.conf.yml": "openai-api-base: ORIGIN/yaml/v1\n", ".env": dotenv("/dotenv", "OPENAI_API_BASE")},
        GPT,
        {},
    ),
    "aider-set-env": (
        "aider",
        {".aider.conf.yml": "set-env:\n- OPENAI_BASE_URL=ORIGIN/yaml\n- OPENAI_API_KEY=from-yaml\n"},
        GPT,
        {},
    ),
    "aider-base": ("aider", {}, GPT, {"OPENAI_API_BASE": "ORIGIN/shell/v1"}),
    "aider-flag": ("aider", {}, [*GPT, "--openai-api-base", "ORIGIN/flag/v1"], SHELL),
    "aider-anthropic": ("aider", {}, ["--model", "anthropic/claude-sonnet-4-5"], SHELL),
    "aider-deepseek": (
        "aider",
        {".env": dotenv("/dotenv", "DEEPSEEK_API_BASE")},
        ["--model", "deepseek/deepseek-chat"],
        {"DEEPSEEK_API_KEY": KEY},
    ),
    "aider-openrouter": (
        "aider",
        {},
        ["--model", "openrouter/openai/gpt-4o"],
        {"OPENROUTER_API_KEY": KEY, "OPENROUTER_API_BASE": "ORIGIN/shell/api/v1"},
    ),
}


@pytest.mark.parametrize("setup", SETUPS)
def test_calls_and_keys_go_where_they_go_without_llmfold(box, setup):
    name, files, flags, variables = SETUPS[setup]

    def filled(value):
        return (value if isinstance(value, str) else json.dumps(value)).replace("ORIGIN", box.origin)

    def arrivals():
        keys = ("authorization", "x-api-key")
        return [(seen["method"], seen["path"], *map(seen["headers"].get, keys)) for seen in box.seen()]

    assert box.run(["git", "init", "-q", ".."]).returncode == 0
    paths = {
        box.home / path[2:] if path[0] == "~" else box.project / path: filled(text) for path, text in files.items()
    }
    for path, text in paths.items():
        box.write(path, text)
    command = AGENTS[name].command(THANKS, *map(filled, flags))
    variables = {variable: filled(value) for variable, value in variables.items()}
    alone, expected = box.run(command, **variables), arrivals()
    assert expected, alone.stdout + alone.stderr
    result, arrived = box.record(command, **variables), arrivals()
    assert set(arrived) == set(expected), result.stderr
    assert posts(verified(box)) == sum(method == "POST" for method, *_ in arrived) > 0
    assert not any("/u/" in path.read_text() for path in paths)


@pytest.mark.parametrize("provider", ["deepseek/deepseek-chat", "openrouter/openai/gpt-4o"])
def test_the_flag_replaces_a_built_in_provider_of_opencode(box, provider):
    name, _, model = provider.partition("/")
    box.write(box.project / "opencode.json", {"provider": {name: {"models": {model: {}}}}})
    command = AGENTS["opencode"].command(READ, "-m", provider)
    result = box.record(command, "--upstream", box.url, **{f"{name.upper()}_API_KEY": KEY})
    assert ANSWER in result.stdout, result.stderr
    assert verified(box)


def test_qwen_on_the_messages_api(box):
    command = [*AGENTS["qwen"].words[:3], "--auth-type", "anthropic", "-m", "claude-sonnet-4-5", READ]
    result = box.record(command, ANTHROPIC_BASE_URL=box.origin)
    assert ANSWER in result.stdout, result.stderr
    assert posts(verified(box)) >= 3


def test_a_chatgpt_login_has_the_header_that_it_is_routed_by(box):
    claims = {"https://api.openai.com/auth": {"chatgpt_account_id": "made-up", "chatgpt_plan_type": "plus"}}
    token = "e30.{}.made-up".format(base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("="))
    tokens = {"id_token": token, "access_token": token, "refresh_token": "made-up", "account_id": "made-up"}
    box.write(box.home / ".codex" / "auth.json", {"tokens": tokens, "last_refresh": "2999-01-01T00:00:00Z"})
    result = box.record(AGENTS["codex"].command(READ), "--upstream", box.url, OPENAI_API_KEY=None, CODEX_API_KEY=None)
    assert ANSWER in result.stdout, result.stderr
    assert all(presets()["codex"].routes["openai"].login["header"] in seen["headers"] for seen in box.seen())
    assert posts(verified(box)) == 3
