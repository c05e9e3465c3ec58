"""A scripted chat-completions server. It counts four bytes as a token, and caches prefixes as a real one would."""

import os

from aiohttp import web

from folding.jsonvalue import JsonObject, dumps

SCRIPT: list[JsonObject] = [
    {"content": "I will read the module first.", "tool": ("read_file", {"path": "cart.py"})},
    {"content": "The discount is applied twice.", "tool": ("edit_file", {"path": "cart.py", "remove": "* 0.9"})},
    {"content": "", "tool": ("run_tests", {})},
    {"content": "Fixed: the discount was applied twice. The tests pass."},
]


class ScriptedModel:
    def __init__(self) -> None:
        self._prompts: list[bytes] = []
        self.app = web.Application()
        self.app.router.add_post("/v1/chat/completions", self._complete)

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        body = await request.json()
        number = sum(message["role"] == "assistant" for message in body["messages"])
        step = SCRIPT[number]
        deltas: list[JsonObject] = [{"content": word + " "} for word in step["content"].split()]
        if "tool" in step:
            function = {"name": step["tool"][0], "arguments": dumps(step["tool"][1]).decode()}
            deltas.append(
                {"tool_calls": [{"index": 0, "id": f"call_{number}", "type": "function", "function": function}]}
            )
        choices = [{"index": 0, "delta": delta} for delta in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": "tool_calls" if "tool" in step else "stop"})
        events = [{"choices": [choice]} for choice in choices] + [{"choices": [], "usage": self._usage(body, step)}]
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for event in events:
            await response.write(b"data: %b\n\n" % dumps({"id": f"demo-{number}", "model": body["model"], **event}))
        await response.write(b"data: [DONE]\n\n")
        return response

    def _usage(self, body: JsonObject, step: JsonObject) -> JsonObject:
        prompt = dumps([body.get("tools"), body["messages"]])
        cached = max((len(os.path.commonprefix([prompt, old])) for old in self._prompts), default=0)  # noqa: RUF071
        self._prompts.append(prompt)
        counts = {"prompt_tokens": len(prompt) // 4, "completion_tokens": len(dumps(step)) // 4}
        return {**counts, "total_tokens": sum(counts.values()), "prompt_tokens_details": {"cached_tokens": cached // 4}}
