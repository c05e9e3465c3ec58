"""Generated agent traffic. Its text is code and prose from Python's standard library, picked by a seed."""

import random
import re
import sysconfig
from pathlib import Path

from tests.builders import compact

EVENTS = 200
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}


class Text:
    """Hands out text that does not repeat before about 10 MB."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        library = Path(sysconfig.get_path("stdlib"))
        skipped = {"test", "site-packages", "encodings", "idlelib", "lib2to3"}
        files = sorted(p for p in [*library.glob("*.py"), *library.glob("*/*.py")] if p.parent.name not in skipped)
        self.rng.shuffle(files)
        self._text = "".join(path.read_text("utf-8", "replace") for path in files)
        self._position = 0

    def take(self, size):
        if self._position + size > len(self._text):
            self._position = 0
        self._position += size
        return self._text[self._position - size : self._position]

    def about(self, size):
        return self.take(int(size * self.rng.uniform(0.5, 1.5)))

    def tokens(self, count):
        return re.findall(r"\s{0,8}\w{1,8}|\s{0,8}\W", self.take(count * 16))[:count]

    def id(self):
        return f"{self.rng.getrandbits(96):024x}"


def tools(text, api, size):
    """Ten definitions, `size` bytes in all."""
    defined = []
    for index in range(10 if size else 0):
        properties = {f"p{n}": {"type": "string", "description": text.take(size // 150)} for n in range(5)}
        schema = {"type": "object", "properties": properties, "required": ["p0"]}
        named = {"name": f"tool_{index}", "description": text.take(size // 22)}
        defined.append(
            {
                "chat": {"type": "function", "function": {**named, "parameters": schema}},
                "responses": {"type": "function", **named, "parameters": schema},
                "messages": {**named, "input_schema": schema},
            }[api]
        )
    return defined


def echoed_tools(seed):
    """What the Responses workload sends, and its replies repeat."""
    return tools(Text(seed + 2000), "responses", 25_000)


def round_trip(text, api, size):
    """A tool call and its result."""
    call, name, path = f"call_{text.id()}", f"tool_{text.rng.randrange(8)}", {"p0": f"src/{text.id()[:8]}.py"}
    arguments, said, result = compact(path).decode(), text.about(size // 10), text.about(int(size * 0.8))
    if api == "responses":
        return [
            {"type": "function_call", "call_id": call, "name": name, "arguments": arguments},
            {"type": "function_call_output", "call_id": call, "output": said + result},
        ]
    if api == "messages":
        use = {"type": "tool_use", "id": call, "name": name, "input": path}
        return [
            {"role": "assistant", "content": [{"type": "text", "text": said}, use]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": result}]},
        ]
    function = {"id": call, "type": "function", "function": {"name": name, "arguments": arguments}}
    return [
        {"role": "assistant", "content": said, "tool_calls": [function]},
        {"role": "tool", "tool_call_id": call, "content": result},
    ]


def growing_requests(text, calls, size, *, api="chat", start=0, clock=False, tool_list=None):
    """An agent's requests, from `start` bytes to `size`. On Messages, `cache_control` moves with the last one."""
    system = text.take(4000)
    tool_text = compact(tools(text, api, 6000) if tool_list is None else tool_list)
    history = [compact({"role": "user", "content": text.take(300)})]
    length = len(system) + len(tool_text)
    for number in range(calls):
        last = None
        while length < start or last is None:
            step = 4000 if length < start else max(200, (size - length) // (calls - number))
            call, last = round_trip(text, api, step)
            history += [compact(call), compact(last)]
            length += len(history[-2]) + len(history[-1]) + 2
        prompt = f"Current time: 09:{number // 60:02}:{number % 60:02}. {system}" if clock else system
        listed = list(history)
        if api == "chat":
            head = b'"messages":[%b,' % compact({"role": "system", "content": prompt})
        elif api == "responses":
            head = b'"instructions":%b,"input":[' % compact(prompt)
        else:
            head = b'"max_tokens":8192,"system":%b,"messages":[' % compact(prompt)
            last["content"][-1]["cache_control"] = {"type": "ephemeral"}
            listed[-1] = compact(last)
        yield b'{"model":"gpt-4o",%b%b],"tools":%b,"stream":true}' % (head, b",".join(listed), tool_text)


def small_request(text):
    messages = [{"role": "system", "content": text.take(500)}, {"role": "user", "content": text.take(1300)}]
    return compact({"model": "gpt-4o", "messages": messages, "stream": True})


def chat_reply(text, prompt=1000, cached=0):
    head = {"id": f"chatcmpl-{text.id()}", "object": "chat.completion.chunk", "created": 1798900000, "model": "gpt-4o"}
    deltas = [({"content": token}, None) for token in text.tokens(EVENTS - 3)] + [({}, "stop")]
    chunks = [{**head, "choices": [{"index": 0, "delta": delta, "finish_reason": end}]} for delta, end in deltas]
    usage = {"prompt_tokens": prompt, "completion_tokens": EVENTS, "prompt_tokens_details": {"cached_tokens": cached}}
    chunks.append({**head, "choices": [], "usage": usage})
    return [b"data: %b\n\n" % compact(chunk) for chunk in chunks] + [b"data: [DONE]\n\n"]


def _named_events(events):
    return [b"event: %b\ndata: %b\n\n" % (event["type"].encode(), compact(event)) for event in events]


def responses_reply(text, tool_list):
    """It echoes the tools three times, as the real API does."""
    tokens, item = text.tokens(EVENTS - 5), {"id": f"msg_{text.id()}", "type": "message", "role": "assistant"}
    response = {"id": f"resp_{text.id()}", "object": "response", "model": "gpt-4o", "tools": tool_list}
    started = {**response, "status": "in_progress", "output": []}
    done = {**item, "status": "completed", "content": [{"type": "output_text", "text": "".join(tokens)}]}
    usage = {"input_tokens": 1000, "output_tokens": EVENTS, "input_tokens_details": {"cached_tokens": 0}}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    events = [
        {"type": "response.created", "response": started},
        {"type": "response.in_progress", "response": started},
        {"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}},
        *({"type": "response.output_text.delta", **place, "delta": token} for token in tokens),
        {"type": "response.output_item.done", "output_index": 0, "item": done},
        {
            "type": "response.completed",
            "response": {**response, "status": "completed", "output": [done], "usage": usage},
        },
    ]
    return _named_events([{**event, "sequence_number": number} for number, event in enumerate(events)])


def messages_reply(text):
    usage = {"input_tokens": 1000, "cache_read_input_tokens": 0, "output_tokens": 1}
    message = {"id": f"msg_{text.id()}", "type": "message", "role": "assistant", "content": [], "usage": usage}
    deltas = ({"type": "text_delta", "text": token} for token in text.tokens(EVENTS - 5))
    return _named_events(
        [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": EVENTS}},
            {"type": "message_stop"},
        ]
    )
