"""Gives each endpoint of a plan an address on the proxy, and checks at call time what could not be known before."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count

from aiohttp import web

from proxy.call import Call, Refusal, Route
from proxy.launch.keys import doubt_about, key_of
from proxy.launch.plan import ASK, Endpoint, Plan
from proxy.launch.presets import presets
from proxy.launch.sources import setting_name
from proxy.routing import upstream_at
from proxy.server import Responder

OUTER_RUN = "LLMFOLD_RUN"  # tells a nested run of this one's address and session

_NAMES_UPSTREAM = re.compile(r"(/s/[^/]+)?/u/[^/]")


class Routes:
    def __init__(self, plan: Plan, configured: Mapping[str, str]) -> None:
        self.upstreams = dict(configured)
        self._plan = plan
        self._configured_names = {url: name for name, url in configured.items()}
        self._endpoints: dict[str, Endpoint] = {}
        self.paths = {endpoint.key: self._add(endpoint) for endpoint in plan.endpoints}

    def _add(self, endpoint: Endpoint) -> str:
        """The address holds the host, since some programs look for a provider's name in their base URL."""
        url = self._through_outer_run(endpoint.url or "")
        upstream = upstream_at(url)
        host = upstream.host.replace(":", "_")
        names = (f"{host}-{number}" if number > 1 else host for number in count(1))
        name = next(name for name in names if name not in self.upstreams)
        self.upstreams[name], self._endpoints[name] = url, endpoint
        # The proxy drops a leading /v1 just when the upstream has a version of its own.
        mirror = "/v1" if upstream.has_version else ""
        return f"/u/{name}{mirror if endpoint.suffix is None else endpoint.suffix}"

    def _through_outer_run(self, url: str) -> str:
        """Else both runs would file a call under the agent's own session header, and so store it twice."""
        outer = self._plan.settings.environment.get(OUTER_RUN, "")
        origin = outer.partition("/s/")[0]
        return outer + url.removeprefix(origin) if origin and url.startswith(f"{origin}/u/") else url

    def guard(self, relay: Responder, say: Callable[[str], None]) -> Responder:
        async def respond(request: web.Request, call: Call) -> web.StreamResponse:
            objection = None
            if not _NAMES_UPSTREAM.match(request.raw_path):
                objection = self._objection_to_bare_address(call)
            elif endpoint := self._endpoints.get(call.route.upstream.name):
                logged_in = endpoint.login if endpoint.login and endpoint.login["header"] in call.headers else None
                call.route = self._final_route(call, endpoint, logged_in["url"] if logged_in else None)
                objection = None if logged_in else endpoint.refusal or _objection(endpoint, call)
            if objection:
                call.recorded = False
                say(f"A call was not sent: {objection}")
                raise Refusal(400, "upstream_unknown", f"not sent: {objection}")
            return await relay(request, call)

        return respond

    def _final_route(self, call: Call, endpoint: Endpoint, other_url: str | None) -> Route:
        """Its upstream has the name that the store should show: as in the config, else the host."""
        route = call.route
        url = other_url or self.upstreams[route.upstream.name]
        upstream = upstream_at(url, self._configured_names.get(url))
        # A program may cut /v1 off its base URL to reach a server's own paths, such as /props and /api/show.
        went_up = endpoint.suffix != "" and not call.api.is_step and not f"{route.path}/".startswith("/v1/")
        if went_up and upstream.path.endswith("/v1"):
            upstream = replace(upstream, path=upstream.path.removesuffix("/v1"), has_version=False)
        path = upstream.path + route.target_path.removeprefix(route.upstream.path)
        return replace(route, upstream=upstream, target_path=path)

    def _objection_to_bare_address(self, call: Call) -> str | None:
        """The program kept only the host and port of its base URL, or has the proxy's port in its own config."""
        if not self._plan.flagged and any(endpoint.found for endpoint in self._plan.endpoints):
            return f"the program left out the path of its base URL, which tells llmfold the server. {ASK}."
        host, endpoints = call.route.upstream.host, self._plan.endpoints
        guessed = any(each.needs_vendor_key for each in endpoints if upstream_at(each.url or "").host == host)
        doubt = doubt_about(call.headers, host, "named", guessed)
        return doubt and f"{doubt}. {ASK}."


def _objection(endpoint: Endpoint, call: Call) -> str | None:
    host = call.route.upstream.host
    if endpoint.only_key is not None:
        fits = key_of(call.headers) in ("", endpoint.only_key)
        return None if fits else f"its key is a stored one, perhaps not for {host}. {ASK}."
    if doubt := doubt_about(call.headers, host, endpoint.basis, endpoint.needs_vendor_key):
        advice = {"guessed": ASK, "borrowed": f"Set {setting_name(endpoint.key)} to the server that the key is for"}
        return f"{doubt}. {advice.get(endpoint.basis, 'Give the program a key for that server')}."
    if endpoint.basis == "guessed":
        for preset in presets().values():
            if preset.user_agent and call.client.startswith(preset.user_agent):
                return f"{preset.title} was started by another program, so its settings were not read. {ASK}."
    return None
