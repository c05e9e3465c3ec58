"""A small tool-using agent. Its tools only pretend: they touch no file."""

import aiohttp

from folding.apis import api_named, assemble
from folding.jsonvalue import JsonObject, dumps

RESULTS = {
    "read_file": "def total(prices):\n    return sum(price * 0.9 for price in prices) * 0.9\n",
    "edit_file": "Edited cart.py",
    "run_tests": "3 passed",
}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in RESULTS]


async def run_agent(base_url: str) -> None:
    messages: list[JsonObject] = [
        {"role": "system", "content": "You are a careful coding agent."},
        {"role": "user", "content": "The cart total is wrong. Fix it."},
    ]
    headers = {"User-Agent": "demo-agent/1", "Content-Type": "application/json"}
    async with aiohttp.ClientSession(headers=headers) as client:
        while True:
            body = dumps({"model": "scripted", "messages": messages, "tools": TOOLS, "stream": True})
            async with client.post(f"{base_url}/chat/completions", data=body) as response:
                reply = assemble(
                    api_named("chat"), await response.read(), status=response.status, content_type=response.content_type
                )
            messages.append(reply.document["choices"][0]["message"])
            calls = [block for block in reply.blocks if block["type"] == "tool-call"]
            if not calls:
                return
            messages += [{"role": "tool", "tool_call_id": c["id"], "content": RESULTS[c["name"]]} for c in calls]
