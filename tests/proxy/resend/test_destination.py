"""A provider's usual key goes only to that provider, and a recording alone never directs a key. Nothing is sent."""

import pytest

from folding.errors import LlmfoldError
from proxy.config import ConfigSource
from proxy.resend.destination import choose
from proxy.settings import ConfigFile

OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com/v1"


@pytest.fixture
def keys_for(monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "DEEPSEEK_API_KEY", "MINE"):
        monkeypatch.setenv(name, name.lower() + "\n")
    ConfigFile.find().update({"upstreams": {"work": "https://gateway.example/v1?tenant=1"}})
    config = ConfigSource(ConfigFile.find(), {}, print).current()

    def keys(recorded, named=None, key_env=None, **changes):
        wire = {"upstream": recorded, "method": "POST", "path": "/v1/chat/completions", "api": "chat", "headers": {}}
        return choose(wire | changes, config, named, key_env).key_headers(wire | changes)

    return keys


def test_each_provider_gets_its_own(keys_for):
    assert keys_for(OPENAI) == {"authorization": "Bearer openai_api_key"}
    assert keys_for(ANTHROPIC, path="/v1/messages", api="messages") == {"x-api-key": "anthropic_api_key"}
    assert keys_for(OPENAI, "https://api.deepseek.com") == {"authorization": "Bearer deepseek_api_key"}


@pytest.mark.parametrize(
    "url",
    [
        "http://api.openai.com/v1",
        "https://api.openai.com:8443/v1",
        "https://api.openai.com.example/v1",
        "https://other.example/api.openai.com/v1",
        "https://other.example#@api.openai.com",
        "https://xapi.openai.com/v1",
    ],
)
def test_a_look_alike_gets_none(keys_for, url):
    assert keys_for(OPENAI, url) == {}
    with pytest.raises(LlmfoldError, match="Only the recording names"):
        keys_for(url)


@pytest.mark.parametrize("recorded", ["https://other.example/v1", "http://127.0.0.1:1/v1", OPENAI])
def test_a_named_key_needs_a_named_upstream(keys_for, recorded):
    with pytest.raises(LlmfoldError, match="Only the recording says"):
        keys_for(recorded, key_env="MINE")
    assert keys_for(recorded, recorded, "MINE") == {"authorization": "Bearer mine"}


def test_an_upstream_in_the_config_is_the_users_own_choice(keys_for):
    assert keys_for("https://gateway.example/v1") == {}
    assert keys_for("https://gateway.example/v1", key_env="MINE", headers={"api-key": None}) == {"api-key": "mine"}


@pytest.mark.parametrize("call", [{"method": "DELETE"}, {"path": "/v1/fine_tuning/jobs"}])
def test_a_recording_cannot_spend_a_key_on_anything_but_a_model_call(keys_for, call):
    with pytest.raises(LlmfoldError, match="no model call"):
        keys_for(OPENAI, **call)
    assert keys_for(OPENAI, OPENAI, **call)
