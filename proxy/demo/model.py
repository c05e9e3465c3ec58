"""A scripted chat-completions server. It counts four bytes as a token, and caches prefixes as a real one would."""

import os
import re

from aiohttp import web

from folding.jsonvalue import JsonObject, dumps

_FIX = {"path": "cart.py", "old": "discounted(subtotal, coupon) +", "new": "subtotal +"}
_NOTE = {"path": "CHANGELOG.md", "old": "## Next", "new": "## Next\n- A coupon is applied once, not twice."}
SCRIPT: list[JsonObject] = [
    {"content": "I will read the module first.", "tool": ("read_file", {"path": "src/cart.py"})},
    {"content": "It is at the top level.", "tool": ("read_file", {"path": "cart.py"})},
    {"content": "The coupon is applied twice.", "tool": ("delegate", {"task": "Find every caller of discounted()."})},
    {"content": "", "tool": ("search", {"text": "discounted("})},
    {"content": "line_total and total in cart.py call it, and so does render_line in invoice.py."},
    {"content": "Let me see the exact line again.", "tool": ("read_file", {"path": "cart.py"})},
    {"content": "The invoice discounts each line, so the second discount must go.", "tool": ("edit_file", _FIX)},
    {"content": "", "tool": ("run_tests", {"path": "tests/"})},
    {"content": "Fixed in cart.py: the coupon was applied to each line and again to the sum. The tests pass."},
    {"content": "", "tool": ("edit_file", _NOTE)},
    {"content": "Added it to CHANGELOG.md."},
]
DOLLARS_PER_TOKEN = {"uncached": 3e-6, "cached": 0.3e-6, "output": 15e-6}  # made up, like the replies


class ScriptedModel:
    def __init__(self) -> None:
        self._prompts: list[bytes] = []
        self.app = web.Application()
        self.app.router.add_post("/v1/chat/completions", self._complete)

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        body = await request.json()
        number = len(self._prompts)
        step = SCRIPT[number]
        deltas: list[JsonObject] = [{"content": word} for word in re.findall(r"\s*\S+", step["content"])]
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
        counts = {"uncached": len(prompt) // 4 - cached // 4, "cached": cached // 4, "output": len(dumps(step)) // 4}
        return {
            "prompt_tokens": len(prompt) // 4,
            "completion_tokens": counts["output"],
            "total_tokens": sum(counts.values()),
            "prompt_tokens_details": {"cached_tokens": counts["cached"]},
            "cost": round(sum(count * DOLLARS_PER_TOKEN[kind] for kind, count in counts.items()), 8),
        }
