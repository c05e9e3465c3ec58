"""A program's calls are bound for the server that it would have called, and where that is unsure, for none."""

import json
import os
from pathlib import Path

import pytest

from folding.errors import LlmfoldError
from proxy.call import Refusal
from tests.proxy.launch.launching import ANTHROPIC, FLAG, OPENAI, A, B, Launch, opencode

pytestmark = pytest.mark.usefixtures("own_folders")


def test_with_nothing_set_each_route_leads_to_its_vendor():
    launch = Launch("app", OPENAI_BASE_URL="")
    assert launch.target("OPENAI_BASE_URL", "/responses") == f"{OPENAI}/responses"
    assert launch.target("ANTHROPIC_BASE_URL", "/v1/messages") == f"{ANTHROPIC}/v1/messages"
    assert launch.target("ANTHROPIC_BASE_URL", "/messages") == f"{ANTHROPIC}/v1/messages"
    assert launch.target("DEEPSEEK_BASE_URL", "/chat/completions") == "https://api.deepseek.com/chat/completions"


@pytest.mark.parametrize(
    "base", ["http://h:1", "http://h/v1", "http://h/api/v4", "http://h/v1/anthropic", "http://[::1]/x"]
)
@pytest.mark.parametrize("path", ["/chat/completions", "/v1/messages"])
def test_a_users_url_gets_the_very_paths_that_it_would_have_got(base, path):
    assert Launch("app", OPENAI_BASE_URL=base + "/").target("OPENAI_BASE_URL", path) == base + path


def test_each_variable_keeps_its_own_url_and_lends_it_to_unset_ones_of_its_provider():
    both, one = Launch("app", OPENAI_BASE_URL=A, OPENAI_API_BASE=B), Launch("app", OPENAI_API_BASE=B)
    assert [both.target("OPENAI_BASE_URL"), both.target("OPENAI_API_BASE"), one.target("OPENAI_BASE_URL")] == [A, B, B]
    assert one.target("ANTHROPIC_BASE_URL") == f"{ANTHROPIC}/v1"


def test_the_flag_leaves_another_providers_own_url_alone_and_says_so():
    launch = Launch("app", upstream=FLAG, OPENAI_BASE_URL=A, DEEPSEEK_BASE_URL=B)
    assert [launch.target("OPENAI_BASE_URL"), launch.target("DEEPSEEK_BASE_URL")] == [FLAG, B]
    assert launch.target("ANTHROPIC_BASE_URL", "/v1/messages") == f"{FLAG}/messages"
    assert set(launch.notes) == {"Calls to deepseek follow DEEPSEEK_BASE_URL, not --upstream."}


async def test_the_configs_upstream_gets_no_key_of_another_provider():
    launch = Launch("app", configured=A)
    assert await launch.checked_target("OPENAI_BASE_URL", {}) == f"{A}/x"
    with pytest.raises(Refusal, match="--upstream"):
        await launch.checked_target("ANTHROPIC_BASE_URL", {})
    assert launch.target("ANTHROPIC_BASE_URL", "/v1/messages") == f"{ANTHROPIC}/v1/messages"  # as a cassette has it
    assert Launch("app", configured=A, OPENAI_BASE_URL=B).target("OPENAI_BASE_URL") == B
    assert Launch("claude", configured=A, LLMFOLD_UPSTREAM=A).target("ANTHROPIC_BASE_URL") == A


def claude(url):
    return {"env": {"ANTHROPIC_BASE_URL": url}}


def test_azure_is_recorded_only_where_it_is_set_and_then_no_openai_url_is_made_up():
    launch = Launch("app", AZURE_OPENAI_ENDPOINT="https://mine.test/")
    assert launch.target("AZURE_OPENAI_ENDPOINT", "/openai/v1/responses") == "https://mine.test/openai/v1/responses"
    assert "OPENAI_BASE_URL" not in launch.environment
    assert "AZURE_OPENAI_ENDPOINT" not in Launch("app", upstream=FLAG).environment


def test_the_tools_that_qwen_starts_inherit_no_url_from_its_settings():
    launch = Launch("qwen", {"~/.qwen/settings.json": {"security": {"auth": {"baseUrl": A}}}})
    settings = json.loads(Path(launch.environment["QWEN_CODE_SYSTEM_SETTINGS_PATH"]).read_text())
    assert launch.target(settings["security"]["auth"]["baseUrl"]) == A
    assert "OPENAI_BASE_URL" not in launch.environment


@pytest.mark.parametrize(
    ("command", "files", "options", "cause"),
    [
        ("app", {".env": f"\ufeffexport OPENAI_BASE_URL='{A}' # x\r\n"}, {}, "OPENAI_BASE_URL in .*env.*--upstream"),
        ("app", {"../.env.local": f"anthropic_base_url={A}"}, {}, "ANTHROPIC_BASE_URL in .*--upstream"),
        ("app ../src/a.py", {"../src/a.py": "", "../src/.env": f"OPENAI_API_BASE={A}"}, {}, "--upstream"),
        ("node --env-file=prod a.js", {"prod": f"OPENAI_BASE_URL={A}"}, {}, "--upstream"),
        ("app", {}, {"OPENAI_BASE_URL": "localhost:1/secret"}, "^OPENAI_BASE_URL: must be an http"),
        ("claude", {}, {"configured": A}, "--upstream"),
        ("claude", {".claude/settings.json": claude(A)}, {}, "settings.json.*--upstream"),
        ("claude --setting-sources project", {"~/.claude/settings.json": claude(A)}, {}, "--upstream"),
        ("claude", {"~/.claude/settings.json": '{"key": "secret'}, {}, "settings.json is not JSON.$"),
        ("claude --settings none.json", {}, {}, "none.json"),
        ("qwen", {}, {}, "which server Qwen Code uses.*--upstream"),
        (
            "qwen",
            {"~/.qwen/settings.json": {"security": {"folderTrust": {"enabled": True}}}, ".env": f"OPENAI_BASE_URL={A}"},
            {},
            "--upstream",
        ),
        ("opencode", {"opencode.json": opencode(a=A, b=B)}, {"upstream": FLAG}, "several providers"),
        ("opencode -m groq/x", {}, {}, "--upstream"),
        ("codex -c model_provider=ollama", {}, {"upstream": FLAG}, "cannot replace"),
    ],
)
def test_where_it_cannot_tell_it_stops(command, files, options, cause):
    with pytest.raises((LlmfoldError, FileNotFoundError), match=cause) as error:
        Launch(command, files, **options)
    assert "secret" not in str(error.value)


def test_a_dotenv_file_is_no_obstacle_once_the_url_is_certain():
    files = {".env": f"OPENAI_BASE_URL={A}\nnot a line\nANTHROPIC_BASE_URL={ANTHROPIC}/"}
    assert Launch("app", files, OPENAI_BASE_URL=B).target("OPENAI_BASE_URL") == B
    assert Launch("app", files, upstream=FLAG).target("OPENAI_BASE_URL") == FLAG
    two = Launch("app", {".env": f"OPENAI_BASE_URL={A}\nDEEPSEEK_BASE_URL={B}"}, upstream=FLAG)
    assert "DEEPSEEK_BASE_URL" not in two.environment
    assert "not recorded" in two.notes[0]


def test_claude_follows_a_project_only_if_the_user_trusts_it():
    trust = {"projects": {Path.cwd().as_posix(): {"hasTrustDialogAccepted": True}}}
    files = {"~/.claude/settings.json": claude(A), ".claude/settings.json": claude(B) | trust}
    with pytest.raises(LlmfoldError):
        Launch("claude", files)
    launch = Launch("""claude --settings '{"model":"m"}' hi""", files | {"~/.claude.json": trust}, ANTHROPIC_BASE_URL=A)
    flag, path, prompt = launch.arguments
    settings = json.loads(Path(path).read_text())
    assert (flag, prompt, settings["model"]) == ("--settings", "hi", "m")
    assert launch.target(settings["env"]["ANTHROPIC_BASE_URL"]) == B


def test_codex_gets_an_address_for_each_provider_after_the_users_own_flags():
    config = f'model_provider="a"\n[model_providers.a]\nbase_url="{A}"\n[model_providers.b]\nbase_url="{B}"'
    files = {"~/.codex/config.toml": config, "~/.codex/work.config.toml": 'model_provider="b"'}
    launch = Launch("codex exec -c x=1 --profile=work hi", files, upstream=FLAG)
    assert launch.arguments[:3] + launch.arguments[-2:] == ["exec", "-c", "x=1", "--profile=work", "hi"]
    targets = {word.partition("=")[0]: launch.target(word) for word in launch.arguments[4:-2:2]}
    assert targets == {"openai_base_url": OPENAI, "model_providers.a.base_url": A, "model_providers.b.base_url": FLAG}


def test_an_assignment_below_a_list_replaces_the_list():
    launch = Launch(f"codex -c model_providers=[1] -c model_providers.a.base_url={A} -c model_provider=a")
    assert launch.target(launch.arguments[-1]) == A


async def test_codex_sends_to_the_variables_url_only_the_key_that_came_with_it():
    launch = Launch("codex", OPENAI_BASE_URL=A, OPENAI_API_KEY="for-a")
    address = launch.arguments[1]
    assert await launch.checked_target(address, {"Authorization": "Bearer for-a"}) == f"{A}/x"
    login = {"Authorization": "Bearer token", "ChatGPT-Account-ID": "1"}
    assert await launch.checked_target(address, login) == "https://chatgpt.com/backend-api/codex/x"
    with pytest.raises(Refusal, match="--upstream"):
        await launch.checked_target(address, {"Authorization": "Bearer stored"})


def test_opencode_keeps_other_providers_and_the_users_inline_config():
    commented = '\ufeff// mine\r\n{"provider": {"a": {"options": {"baseURL": "{env:MINE}", /* , */},}}}'
    files = {"../elsewhere/opencode.jsonc": commented, "opencode.json": opencode(a=FLAG)}
    inline = json.dumps({"model": "b/m"} | opencode(b=B))
    launch = Launch("opencode ../elsewhere", files, upstream=FLAG, MINE=A, OPENCODE_CONFIG_CONTENT=inline)
    config = json.loads(launch.environment["OPENCODE_CONFIG_CONTENT"])
    targets = {name: launch.target(each["options"]["baseURL"]) for name, each in config["provider"].items()}
    assert (config["model"], targets, launch.target("OPENAI_BASE_URL")) == ("b/m", {"a": A, "b": FLAG}, OPENAI)


def test_qwen_keeps_the_rest_of_its_provider_entries():
    entries = [{"id": "m", "baseUrl": url, "envKey": key} for url, key in [(A, "KEY_A"), (B, "KEY_B")]]
    launch = Launch("qwen", {"~/.qwen/settings.json": {"modelProviders": {"openai": entries}, "model": {"baseUrl": B}}})
    settings = json.loads(Path(launch.environment["QWEN_CODE_SYSTEM_SETTINGS_PATH"]).read_text())
    given = settings["modelProviders"]["openai"]
    assert [entry | {"baseUrl": launch.target(entry["baseUrl"])} for entry in given] == entries
    assert settings["model"]["baseUrl"] == given[1]["baseUrl"]


def test_a_url_that_aider_gets_in_a_way_we_do_not_know_outranks_the_vendors():
    launch = Launch(f"aider --openai-api-b {A}")  # it sets OPENAI_API_BASE from any start of that flag's name
    assert launch.target("OPENAI_API_BASE") == OPENAI
    assert "OPENAI_BASE_URL" not in launch.environment


def test_aider_is_given_the_url_in_a_way_that_outranks_its_dotenv_file():
    launch = Launch(
        "aider", {"../.env": f"OPENAI_BASE_URL={A}", "~/.aider.conf.yml": "set-env: X=1"}, OPENAI_BASE_URL=B
    )
    assert launch.arguments[:3] == ["--set-env", "X=1", "--set-env"]
    assert launch.target(launch.arguments[3]) == A


@pytest.mark.skipif(os.name == "nt", reason="variables there have one case")
@pytest.mark.parametrize(("given", "expected"), [("", "127.0.0.1"), (".corp", ".corp,127.0.0.1"), ("*", "*")])
def test_loopback_joins_the_hosts_that_skip_a_proxy(given, expected):
    environment = Launch("app", HTTPS_PROXY="http://corp:3128", NO_PROXY=given).environment
    assert environment["NO_PROXY"] == environment["no_proxy"] == expected
    assert "NO_PROXY" not in Launch("app").environment
