"""Plans a launch without starting anything."""

import json
import shlex
from pathlib import Path
from types import SimpleNamespace

from multidict import CIMultiDict

from folding.apis import api_for
from proxy import routing
from proxy.launch.environment import redirect
from proxy.launch.plan import make_plan
from proxy.launch.presets import identify
from proxy.launch.routes import Routes
from proxy.launch.sources import Settings

A, B, FLAG = "https://a.test/v1", "https://b.test/api", "https://flag.test/v1"
OPENAI, ANTHROPIC, PROXY = "https://api.openai.com/v1", "https://api.anthropic.com", "http://proxy"


class Launch:
    """What the program would be started with. Nothing is sent anywhere."""

    def __init__(self, command, files=None, upstream=None, configured=None, **variables):
        for name, content in (files or {}).items():
            path = Path(name).expanduser()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        known, self.upstream = identify(shlex.split(command)), upstream or configured
        plan = make_plan(Settings(known.preset, known.arguments, variables), upstream, self.upstream)
        self.routes, self.notes = Routes(plan, {"mine": B}), plan.notes
        addresses = {key: PROXY + path for key, path in self.routes.paths.items()}
        self.arguments, self.environment = redirect(plan, addresses, Path.home())

    def _call(self, address, path, headers=(), client="test"):
        config = SimpleNamespace(upstreams=self.routes.upstreams, upstream=self.upstream)
        raw_path, headers = self.environment.get(address, address).rpartition(PROXY)[2] + path, CIMultiDict(headers)
        route = routing.route(config, raw_path, headers)
        call = SimpleNamespace(route=route, headers=headers, client=client, api=api_for("POST", route.path))
        return SimpleNamespace(raw_path=raw_path), call

    def target(self, address, path=""):
        """Where a call ends, from an address or the variable that holds it."""
        return self._call(address, path)[1].route.shown

    async def checked_target(self, address, headers, client="test", path="/x"):
        async def relay(_, call):
            self.provider = call.route.upstream.name
            return call.route.shown

        return await self.routes.guard(relay, self.notes.append)(*self._call(address, path, headers, client))


def opencode(**urls):
    return {"provider": {name: {"options": {"baseURL": url}} for name, url in urls.items()}}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}
