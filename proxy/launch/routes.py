"""Gives each endpoint of a plan an address on the proxy, and checks at call time what could not be known before."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count
from urllib.parse import urlsplit

from aiohttp import web

from proxy.call import Call, Refusal
from proxy.launch.plan import ASK, Endpoint, Plan
from proxy.launch.presets import presets
from proxy.routing import upstream_at
from proxy.server import Responder

OUTER_RUN = "LLMFOLD_RUN"  # tells a nested run of this one's address and session

_KEY_OWNERS = {
    "sk-ant-": "anthropic",
    "sk-proj-": "openai",
    "sk-svcacct-": "openai",
    "sk-or-": "openrouter",
    "gsk_": "groq",
    "xai-": "xai",
    "AIza": "google",
    "hf_": "huggingface",
    "csk-": "cerebras",
    "nvapi-": "nvidia",
    "pplx-": "perplexity",
    "fw_": "fireworks",
}


class Routes:
    def __init__(self, plan: Plan, configured: Mapping[str, str]) -> None:
        self.upstreams = dict(configured)
        self._outer = plan.settings.environment.get(OUTER_RUN, "")
        self._names: dict[tuple[str, str | None], str] = {(url, None): name for name, url in configured.items()}
        self._checked: dict[str, Endpoint] = {}
        self.paths = {endpoint.key: self._add(endpoint) for endpoint in plan.endpoints}

    def _add(self, endpoint: Endpoint) -> str:
        """Upstreams are named as in the config, else after their host, which the store then shows as the provider."""
        url = self._through_outer_run(endpoint.url or "")
        upstream = upstream_at(url)
        checked = endpoint.guessed or endpoint.refusal or endpoint.only_key is not None
        owner = endpoint.provider if checked else None  # a check must not fall on another provider's calls
        if (url, owner) not in self._names:
            host = upstream.host.replace(":", "_")
            names = (f"{host}-{number}" if number > 1 else host for number in count(1))
            self._names[url, owner] = next(name for name in names if name not in self.upstreams)
        name = self._names[url, owner]
        self.upstreams[name] = url
        if checked:
            self._checked[name] = endpoint
        # The proxy drops a leading /v1 just when the upstream has a version of its own.
        mirror = "/v1" if upstream.has_version else ""
        return f"/u/{name}{mirror if endpoint.suffix is None else endpoint.suffix}"

    def _through_outer_run(self, url: str) -> str:
        """Else both runs would file a call under the agent's own session header, and so store it twice."""
        origin = self._outer.partition("/s/")[0]
        return self._outer + url.removeprefix(origin) if origin and url.startswith(f"{origin}/u/") else url

    def guard(self, relay: Responder, say: Callable[[str], None]) -> Responder:
        async def respond(request: web.Request, call: Call) -> web.StreamResponse:
            if endpoint := self._checked.get(call.route.upstream.name):
                if endpoint.login and endpoint.login["header"] in call.headers:
                    route, upstream = call.route, upstream_at(endpoint.login["url"])
                    path = upstream.path + route.target_path.removeprefix(route.upstream.path)
                    call.route = replace(route, upstream=upstream, target_path=path)
                elif objection := endpoint.refusal or _objection(endpoint, call):
                    call.recorded = False
                    say(f"A call was not sent: {objection}")
                    raise Refusal(400, "upstream_unknown", f"not sent: {objection}")
            return await relay(request, call)

        return respond


def _objection(endpoint: Endpoint, call: Call) -> str | None:
    host = urlsplit(endpoint.url or "").hostname
    key = call.headers.get("x-api-key") or call.headers.get("Authorization", "").rpartition(" ")[2]
    if endpoint.only_key is not None:
        return None if key in ("", endpoint.only_key) else f"its key is a stored one, perhaps not for {host}. {ASK}."
    # A program may read our variable where it would have used a default of its own.
    for prefix, owner in _KEY_OWNERS.items():
        if key.startswith(prefix) and owner != endpoint.provider:
            return f"its key is one for {owner}, and it would have gone to {host}. {ASK}."
    for preset in presets().values():
        if preset.user_agent and call.client.startswith(preset.user_agent):
            return f"{preset.title} was started by another program, so its settings were not read. {ASK}."
    return None
