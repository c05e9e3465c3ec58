"""A key goes only to a server that it can be meant for."""

import pytest

from proxy.call import Refusal
from tests.proxy.launch.launching import ANTHROPIC, FLAG, OPENAI, PROXY, A, B, Launch, bearer, opencode

pytestmark = pytest.mark.usefixtures("own_folders")

OF_OPENAI, OF_ANTHROPIC, OF_DEEPSEEK = bearer("sk-proj-x"), {"x-api-key": "sk-ant-x"}, bearer("sk-" + "0f" * 16)
ROUTER, LOCAL = "https://openrouter.ai/api/v1", "http://localhost:1/v1"


@pytest.mark.parametrize(
    ("options", "address", "headers", "server"),
    [
        ({}, "OPENAI_BASE_URL", OF_OPENAI, OPENAI),
        ({}, "ANTHROPIC_BASE_URL", OF_ANTHROPIC, f"{ANTHROPIC}/v1"),
        ({}, "DEEPSEEK_BASE_URL", OF_DEEPSEEK, "https://api.deepseek.com"),
        ({}, "OPENAI_BASE_URL", bearer("sk-team-xT3BlbkFJx"), OPENAI),
        ({"upstream": OPENAI}, "OPENAI_BASE_URL", bearer("sk-new-shape"), OPENAI),
        ({"OPENAI_BASE_URL": ROUTER}, "OPENAI_BASE_URL", OF_OPENAI, ROUTER),
        ({"OPENAI_BASE_URL": A}, "OPENAI_API_BASE", OF_OPENAI, A),
        ({"OPENAI_API_BASE": A}, "OPENAI_BASE_URL", bearer("for-a"), A),
        ({"upstream": FLAG}, "OPENAI_BASE_URL", OF_OPENAI, FLAG),
        ({"upstream": FLAG}, "ANTHROPIC_BASE_URL", {"x-api-key": "for-flag"}, FLAG),
        ({"upstream": LOCAL}, "ANTHROPIC_BASE_URL", OF_ANTHROPIC, LOCAL),
        ({"upstream": FLAG, "OPENAI_BASE_URL": A}, f"{PROXY}/v1", bearer("for-flag"), FLAG),
        ({}, f"{PROXY}/v1", OF_OPENAI, OPENAI),
    ],
)
async def test_a_key_that_fits_its_server_is_sent(options, address, headers, server):
    assert await Launch("app", **options).checked_target(address, headers) == f"{server}/x"


@pytest.mark.parametrize(
    ("command", "options", "address", "headers", "cause"),
    [
        # As from `os.getenv("OPENAI_BASE_URL", "a default of the program's own")`.
        ("app", {}, "OPENAI_BASE_URL", bearer("ollama"), "does not look like one for api.openai.com.*--upstream"),
        ("app", {"OPENAI_API_KEY": "k"}, "OPENAI_BASE_URL", {"api-key": "azure"}, "does not look like"),
        ("app", {"OPENAI_API_KEY": "EMPTY"}, "OPENAI_BASE_URL", bearer("EMPTY"), "does not look like"),
        ("app", {"OPENAI_API_KEY": "sk-gateway"}, "OPENAI_BASE_URL", bearer("sk-gateway"), "does not look like"),
        ("app", {}, "OPENAI_BASE_URL", {}, "has no key"),
        ("app", {"OPENAI_API_KEY": "sk-or-x"}, "OPENAI_BASE_URL", bearer("sk-or-x"), "one for OpenRouter"),
        ("app", {}, "OPENAI_BASE_URL", OF_DEEPSEEK, "one for DeepSeek"),
        ("app", {"OPENAI_API_BASE": A}, "OPENAI_BASE_URL", OF_OPENAI, "a.test. Set OPENAI_BASE_URL"),
        ("app", {"upstream": FLAG}, "ANTHROPIC_BASE_URL", OF_ANTHROPIC, "flag.test. Set ANTHROPIC_BASE_URL"),
        ("app", {"upstream": FLAG}, "DEEPSEEK_BASE_URL", OF_DEEPSEEK, "Set DEEPSEEK_BASE_URL"),
        ("opencode", {"upstream": FLAG}, "ANTHROPIC_BASE_URL", OF_ANTHROPIC, "Set ANTHROPIC_BASE_URL"),
        (
            "opencode",
            {"upstream": FLAG, "files": {"opencode.json": opencode(a=A)}},
            "OPENAI_BASE_URL",
            OF_OPENAI,
            "Set OPENAI_BASE_URL",
        ),
        ("claude", {"upstream": ROUTER}, "ANTHROPIC_BASE_URL", bearer("sk-ant-oat01-x"), "a key for that server"),
        ("app", {"configured": ROUTER}, "OPENAI_BASE_URL", {"chatgpt-account-id": "1"}, "one for OpenAI"),
        # As from `urljoin(base_url, "/v1/…")`.
        ("app", {"OPENAI_BASE_URL": A}, f"{PROXY}/v1", OF_OPENAI, "left out the path"),
        ("app", {}, f"{PROXY}/s/name/v1", bearer("ollama"), "does not look like"),
    ],
)
async def test_a_key_that_may_be_for_another_server_is_not_sent(command, options, address, headers, cause):
    with pytest.raises(Refusal, match=cause):
        await Launch(command, **options).checked_target(address, headers)


async def test_the_store_shows_the_configs_name_for_an_upstream_or_else_its_host():
    launch = Launch("app", upstream=FLAG, DEEPSEEK_BASE_URL=B)
    for variable, provider in [("ANTHROPIC_BASE_URL", "flag.test"), ("DEEPSEEK_BASE_URL", "mine")]:
        await launch.checked_target(variable, {})
        assert launch.provider == provider


async def test_a_program_that_cuts_v1_off_its_base_url_reaches_the_servers_own_paths():
    launch = Launch("app", OPENAI_BASE_URL=A)
    above = launch.environment["OPENAI_BASE_URL"].removesuffix("/v1")
    assert await launch.checked_target(above, {}, path="/api/show") == "https://a.test/api/show"


async def test_an_agent_behind_a_script_gets_no_guessed_vendor():
    with pytest.raises(Refusal, match="Qwen Code"):
        await Launch("app").checked_target("OPENAI_BASE_URL", OF_OPENAI, client="QwenCode")
