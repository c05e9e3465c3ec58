"""Conversations written once, and recorded in any API with scripted token counts."""

import json

from replay.analysis import Analysis, Prices
from replay.analysis.explain import explain
from tests.builders import SessionBuilder, compact

APIS = ("chat", "responses", "messages")
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
SYSTEM = "You are a careful coding agent. Read a file before you edit it, and run the tests after every change."
START = 1_800_000_000


def user(*texts):
    return ("user", texts)


def said(text):
    return ("assistant", text)


def calls(call_id, name="read", **arguments):
    return ("call", call_id, name, arguments)


def result(call_id, text, **flags):
    return ("result", call_id, text, flags)


def round_trip(number, text=None):
    return [calls(f"c{number}", path=f"f{number}.py"), result(f"c{number}", text or f"line {number}\n" * 40)]


def _message(api, item):
    kind = item[0]
    if kind == "user":
        part = "input_text" if api == "responses" else "text"
        return {
            "role": "user",
            "content": item[1][0] if len(item[1]) == 1 else [{"type": part, "text": t} for t in item[1]],
        }
    if kind == "assistant":
        if api == "responses":
            return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": item[1]}]}
        return {"role": "assistant", "content": item[1]}
    if kind == "call":
        _, call_id, name, arguments = item
        function = {"name": name, "arguments": json.dumps(arguments)}
        return {
            "chat": {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]},
            "responses": {"type": "function_call", "call_id": call_id, **function},
            "messages": {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": call_id, "name": name, "input": arguments}],
            },
        }[api]
    _, call_id, text, flags = item
    return {
        "chat": {"role": "tool", "tool_call_id": call_id, "content": text},
        "responses": {"type": "function_call_output", "call_id": call_id, "output": text},
        "messages": {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": call_id, "content": text, **flags}],
        },
    }[api]


def _tool(api, name):
    named, schema = {"name": name, "description": f"Does {name}."}, {"type": "object", "properties": {}}
    return {
        "chat": {"type": "function", "function": {**named, "parameters": schema}},
        "responses": {"type": "function", **named, "parameters": schema},
        "messages": {**named, "input_schema": schema},
    }[api]


def request(api, history, system=SYSTEM, tools=("read",), **fields):
    messages = [_message(api, item) for item in history]
    body = {"model": "m", **({"tools": [_tool(api, name) for name in tools]} if tools else {}), **fields}
    if api == "chat":
        return {**body, "messages": [{"role": "system", "content": system}] * bool(system) + messages}
    if api == "responses":
        return {**body, "instructions": system, "input": messages}
    if messages:  # the mark moves with the last message, which turns a string into a block
        content = messages[-1]["content"]
        content = messages[-1]["content"] = [{"type": "text", "text": content}] if isinstance(content, str) else content
        content[-1]["cache_control"] = {"type": "ephemeral"}
    return {**body, "system": system, "messages": messages}


def reply(api, item, prompt=None, cached=None, reply_id="r", **extra):
    message = _message(api, item)
    if api == "chat":
        details = {"prompt_tokens_details": {"cached_tokens": cached}}
        document, usage = (
            {"choices": [{"message": message}]},
            {"prompt_tokens": prompt, "completion_tokens": 10, **details},
        )
    elif api == "responses":
        document = {"status": "completed", "output": [{"type": "message", **message}]}
        usage = {"input_tokens": prompt, "output_tokens": 10, "input_tokens_details": {"cached_tokens": cached}}
    else:
        content = message["content"]
        document = {"content": [{"type": "text", "text": content}] if isinstance(content, str) else content}
        usage = {
            "input_tokens": prompt and prompt - (cached or 0),
            "cache_read_input_tokens": cached,
            "output_tokens": 10,
        }
    return compact({"id": reply_id, **document, **({"usage": usage | extra} if prompt else {})})


class Scene:
    """A session. Each call starts two seconds after the one before, and takes one."""

    def __init__(self, folder, api="chat"):
        self.api, self.builder, self.folder, self.count = api, SessionBuilder(folder), folder, 0
        self.offset = api == "chat"  # the system prompt takes the first place in chat's list

    def add(self, body, answer, **options):
        self.count += 1
        body = body if isinstance(body, bytes) else compact(body)
        options = {"path": PATHS[self.api], "at": START + 2 * self.count, "ms": 1000, **options}
        self.builder.add(body, answer, **options)
        return self.count

    def call(self, history, answer=None, prompt=None, cached=None, *, headers=None, usage=None, **fields):
        answer = reply(self.api, answer or said("Done."), prompt, cached, f"r{self.count + 1}", **(usage or {}))
        return self.add(request(self.api, history, **fields), answer, headers=headers)

    def fail(self, history, **fields):
        return self.add(request(self.api, history, **fields), b'{"error":{"message":"Busy"}}', status=429)

    def run(self, history, **fields):
        """One call for each reply in `history`, as an agent would make them, and a last one."""
        for index, item in enumerate(history):
            if item[0] in ("assistant", "call"):
                self.call(history[:index], item, **fields)
        return self.call(history, **fields)

    def analysis(self, prices=None):
        return Analysis(self.builder.read(), prices or Prices(table=False))

    def explain(self, prices=None):
        return explain(self.analysis(prices))

    def threads(self):
        return [(thread.kind, thread.calls) for thread in self.analysis().threads]
