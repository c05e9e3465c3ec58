"""A small tool-using agent with a sub-agent, and the faults that real agents have. Its tools touch no file."""

from datetime import datetime, timedelta

import aiohttp

from folding.apis import api_named, assemble
from folding.jsonvalue import JsonObject, dumps, loads

CODER = """You are a careful coding agent in a small Python shop. Current time: {now}.
Read a file before you edit it, and make the smallest change that fixes the fault.
Run the tests after every change, and do not claim success while one fails.
Hand searches across the repository to a sub-agent, so that your own context stays short.
Money is counted in whole cents. Never use floating point for a price that a customer sees.
Keep the public functions of cart.py as they are: the checkout and the invoice both call them.
Answer in one or two sentences, and name the files that you changed."""
SEARCHER = "You search a repository and report what you find in one sentence. You never change a file."
PROMPTS = ("The cart total is too low when a coupon is used. Fix it.", "Thanks. Add a line to the changelog.")

CART = '''"""Totals for a shopping cart, in cents."""

def line_total(item, coupon):
    return discounted(item.price * item.quantity, coupon)

def total(items, coupon=None):
    subtotal = sum(line_total(item, coupon) for item in items)
    return discounted(subtotal, coupon) + shipping(subtotal)

def discounted(cents, coupon):
    return cents - cents * coupon.percent // 100 if coupon else cents

def shipping(subtotal):
    return 0 if subtotal >= 5000 else 495
'''
RESULTS = {
    (
        "read_file",
        "src/cart.py",
    ): "Error: src/cart.py does not exist. The top level has cart.py, invoice.py and tests/.",
    ("read_file", "cart.py"): CART,
    ("search", "discounted("): "cart.py:4: line_total\ncart.py:8: total\ninvoice.py:21: render_line",
    ("edit_file", "cart.py"): '{"ok": true, "linesChanged": 1}',
    ("edit_file", "CHANGELOG.md"): '{"ok": true, "linesChanged": 1}',
    ("run_tests", "tests/"): "12 passed in 0.31s\nExit code: 0",
}
TOOLS = {
    "read_file": ("Read a text file from the repository.", "path"),
    "edit_file": ("Replace one exact piece of a file with another.", "path", "old", "new"),
    "run_tests": ("Run the tests under a path, and return the last lines of their output.", "path"),
    "delegate": ("Hand a task to a sub-agent, and return its report.", "task"),
    "deploy": (
        "Build the shop and roll it out to a named environment, one region at a time. Waits for the health "
        "checks of each region, and rolls back to the previous release if one fails.",
        *("environment", "release", "regions", "approver"),
    ),
    "search": ("List the lines of the repository that hold a text.", "text"),
}


def _definition(name: str) -> JsonObject:
    description, *fields = TOOLS[name]
    parameters = {"type": "object", "properties": {field: {"type": "string"} for field in fields}, "required": fields}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


class _Agent:
    def __init__(self, client: aiohttp.ClientSession, url: str, system: str, tools: list[str]) -> None:
        self._client, self._url, self._system, self._tools = client, url, system, tools
        self._messages: list[JsonObject] = []
        self._now = datetime.now()

    async def ask(self, prompt: str) -> str:
        self._messages.append({"role": "user", "content": prompt})
        while True:
            message = await self._complete()
            self._messages.append(message)
            if "tool_calls" not in message:
                return str(message["content"])
            for call in message["tool_calls"]:
                result = await self._run(call["function"]["name"], loads(call["function"]["arguments"]))
                self._messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    async def _complete(self) -> JsonObject:
        # The planted cache breaker. The script takes no time, so the clock is wound on by hand.
        self._now += timedelta(seconds=7)
        system = {"role": "system", "content": self._system.format(now=f"{self._now:%H:%M:%S}")}
        tools = [_definition(name) for name in self._tools]
        body = dumps({"model": "scripted", "messages": [system, *self._messages], "tools": tools, "stream": True})
        async with self._client.post(self._url, data=body) as response:
            response.raise_for_status()
            reply = assemble(api_named("chat"), await response.read(), status=200, content_type=response.content_type)
        return dict(reply.document["choices"][0]["message"])

    async def _run(self, tool: str, arguments: JsonObject) -> str:
        subject = next(iter(arguments.values()))
        if tool == "delegate":
            return await _Agent(self._client, self._url, SEARCHER, ["search"]).ask(subject)
        return RESULTS[tool, subject]


async def run_agent(base_url: str) -> None:
    headers = {"User-Agent": "demo-agent/1", "Content-Type": "application/json"}
    async with aiohttp.ClientSession(headers=headers) as client:
        agent = _Agent(client, f"{base_url}/chat/completions", CODER, [name for name in TOOLS if name != "search"])
        for prompt in PROMPTS:
            await agent.ask(prompt)
