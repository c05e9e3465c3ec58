"""Where a request goes again, and with which key. A recording may be anyone's, so it cannot direct a key."""

import os
import re
from dataclasses import dataclass

from folding.errors import LlmfoldError
from folding.jsonvalue import JsonObject
from proxy.call import Upstream
from proxy.checks import check_base_url
from proxy.config import Config
from proxy.guards import is_loopback
from proxy.routing import upstream_at
from replay.masking import Masker
from replay.wire import KEY_HEADERS

USUAL_VARIABLES = {
    "api.openai.com": "OPENAI_API_KEY",
    "api.anthropic.com": "ANTHROPIC_API_KEY",
    "api.deepseek.com": "DEEPSEEK_API_KEY",
    "openrouter.ai": "OPENROUTER_API_KEY",
    "generativelanguage.googleapis.com": "GEMINI_API_KEY",
    "api.groq.com": "GROQ_API_KEY",
    "api.mistral.ai": "MISTRAL_API_KEY",
    "api.x.ai": "XAI_API_KEY",
    "api.together.xyz": "TOGETHER_API_KEY",
    "api.fireworks.ai": "FIREWORKS_API_KEY",
    "api.cerebras.ai": "CEREBRAS_API_KEY",
}

_MODEL_CALL = re.compile(r"/(?:completions|responses|messages|embeddings|count_tokens|input_tokens|compact)/?$")


@dataclass(frozen=True)
class Destination:
    base: str
    upstream: Upstream
    variable: str | None  # that holds the key

    def key_headers(self, wire: JsonObject) -> dict[str, str]:
        """In the header that the client used, or, at another upstream, in the API's usual one."""
        if self.variable is None:
            return {}
        key = os.environ.get(self.variable, "").strip()
        if not key:
            raise LlmfoldError(f"{self.variable} is not set. Set it to your key for {self.upstream.host}.")
        if not key.isascii() or not key.isprintable():
            raise LlmfoldError(f"{self.variable} holds characters that no key has.")
        used = [name for name in KEY_HEADERS if name in wire["headers"]]
        if not used or self.upstream.shown != wire["upstream"] or self.variable == "ANTHROPIC_API_KEY":
            is_anthropic = "anthropic-version" in wire["headers"] or wire["api"] == "messages"
            used = ["x-api-key" if is_anthropic else "authorization"]
        return {name: KEY_HEADERS[name] + key for name in used}


def choose(wire: JsonObject, config: Config, named: str | None, key_env: str | None) -> Destination:
    """`named` is --upstream: a URL, or a name in the config."""
    if key_env is not None and (not re.fullmatch(r"[A-Za-z_]\w{0,63}", key_env) or Masker().text(key_env) != key_env):
        raise LlmfoldError("--key-env takes the name of an environment variable, not the key.")
    configured = {upstream_at(url).shown: url for url in filter(None, [config.upstream, *config.upstreams.values()])}
    given = configured.get(wire["upstream"]) if named is None else config.upstreams.get(named, named)
    try:
        base = check_base_url(wire["upstream"] if given is None else given)
    except ValueError as error:
        raise LlmfoldError(f"{'The recorded upstream' if named is None else '--upstream'} {error}.") from None
    upstream = upstream_at(base, named if named in config.upstreams else None)
    usual = USUAL_VARIABLES.get(upstream.host) if (upstream.scheme, upstream.port) == ("https", 443) else None
    confirm = f"To send it there, add --upstream {upstream.shown}"
    if named is None and not (wire["method"] == "POST" and _MODEL_CALL.search(wire["path"])):
        raise LlmfoldError(f"{wire['method']} {wire['path']} is no model call, and may change something. {confirm}")
    if given is None and key_env not in (None, usual):
        raise LlmfoldError(f"Only the recording says that the key in {key_env} belongs to {upstream.host}. {confirm}")
    if given is None and not usual and not is_loopback(upstream.host):
        raise LlmfoldError(f"Only the recording names {upstream.host}. {confirm} and, if it needs a key, --key-env.")
    return Destination(base, upstream, key_env or usual)
