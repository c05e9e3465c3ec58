"""Spells a scripted reply in each API, streamed or whole."""

import json
from dataclasses import dataclass


@dataclass
class Reply:
    id: str
    model: str
    text: str
    tool: dict | None  # name, arguments, and perhaps a namespace
    prompt: int
    cached: int

    @property
    def arguments(self):
        return json.dumps(self.tool["arguments"])

    @property
    def output(self):
        return 1 + (len(self.text) + (len(self.arguments) if self.tool else 0)) // 4


def _pieces(text):
    return [text[start : start + 16] for start in range(0, len(text), 16)]


def _named(events):
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


def chat(reply):
    """The whole document, and the stream's events."""
    head = {"id": f"chatcmpl-{reply.id}", "created": 1, "model": reply.model}
    usage = {
        "prompt_tokens": reply.prompt,
        "completion_tokens": reply.output,
        "total_tokens": reply.prompt + reply.output,
        "prompt_tokens_details": {"cached_tokens": reply.cached},
    }
    message = {"role": "assistant", "content": reply.text}
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in _pieces(reply.text))]
    if reply.tool:
        call, name = {"id": f"call_{reply.id}", "type": "function"}, reply.tool["name"]
        message["tool_calls"] = [{**call, "function": {"name": name, "arguments": reply.arguments}}]
        deltas.append({"tool_calls": [{"index": 0, **call, "function": {"name": name, "arguments": ""}}]})
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": part}}]} for part in _pieces(reply.arguments)]
    finish = {"index": 0, "finish_reason": "tool_calls" if reply.tool else "stop"}
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks += [{"choices": [{**finish, "delta": {}}]}, {"choices": [], "usage": usage}]
    events = [f"data: {json.dumps({**head, 'object': 'chat.completion.chunk', **chunk})}\n\n" for chunk in chunks]
    whole = {**head, "object": "chat.completion", "choices": [{**finish, "message": message}], "usage": usage}
    return whole, [*events, "data: [DONE]\n\n"]


def responses(reply):
    head = {"id": f"resp_{reply.id}", "object": "response", "created_at": 1, "model": reply.model}
    part = {"type": "output_text", "text": reply.text, "annotations": []}
    items = [
        {"type": "message", "id": f"msg_{reply.id}", "role": "assistant", "status": "completed", "content": [part]}
    ]
    at = {"item_id": items[0]["id"], "output_index": 0, "content_index": 0}
    events = [
        ("created", {"response": {**head, "status": "in_progress", "output": []}}),
        ("output_item.added", {"output_index": 0, "item": {**items[0], "status": "in_progress", "content": []}}),
        ("content_part.added", {**at, "part": {**part, "text": ""}}),
        *(("output_text.delta", {**at, "delta": piece, "logprobs": []}) for piece in _pieces(reply.text)),
        ("output_item.done", {"output_index": 0, "item": items[0]}),
    ]
    if reply.tool:
        call = {"type": "function_call", "id": f"fc_{reply.id}", "call_id": f"call_{reply.id}", "status": "completed"}
        call |= {**reply.tool, "arguments": reply.arguments}
        field, delta = "arguments", "function_call_arguments.delta"
        if isinstance(reply.tool["arguments"], str):  # free text
            field, delta = "input", "custom_tool_call_input.delta"
            call |= {"type": "custom_tool_call", "input": reply.tool["arguments"]}
            del call["arguments"]
        items.append(call)
        at = {"item_id": call["id"], "output_index": 1}
        events += [
            ("output_item.added", {"output_index": 1, "item": {**call, "status": "in_progress", field: ""}}),
            *((delta, {**at, "delta": piece}) for piece in _pieces(call[field])),
            ("output_item.done", {"output_index": 1, "item": call}),
        ]
    usage = {
        "input_tokens": reply.prompt,
        "input_tokens_details": {"cached_tokens": reply.cached},
        "output_tokens": reply.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": reply.prompt + reply.output,
    }
    whole = {**head, "status": "completed", "output": items, "usage": usage}
    events.append(("completed", {"response": whole}))
    return whole, _named(
        {"type": f"response.{kind}", "sequence_number": number, **fields}
        for number, (kind, fields) in enumerate(events)
    )


def messages(reply):
    fresh = min(3, reply.prompt - reply.cached)
    usage = {
        "input_tokens": fresh,
        "cache_creation_input_tokens": reply.prompt - reply.cached - fresh,
        "cache_read_input_tokens": reply.cached,
        "output_tokens": reply.output,
    }
    head = {"id": f"msg_{reply.id}", "type": "message", "role": "assistant", "model": reply.model}
    blocks = [({"type": "text", "text": reply.text}, {"text": ""}, "text_delta", "text", reply.text)]
    if reply.tool:
        use = {"type": "tool_use", "id": f"toolu_{reply.id}", "name": reply.tool["name"]}
        use["input"] = reply.tool["arguments"]
        blocks.append((use, {"input": {}}, "input_json_delta", "partial_json", reply.arguments))
    events = [{"type": "message_start", "message": {**head, "content": [], "usage": {**usage, "output_tokens": 1}}}]
    for index, (block, empty, kind, field, text) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        deltas = [{"type": kind, field: piece} for piece in _pieces(text)]
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "tool_use" if reply.tool else "end_turn", "stop_sequence": None}
    events += [{"type": "message_delta", "delta": stop, "usage": {"output_tokens": reply.output}}]
    whole = {**head, "content": [block for block, *_ in blocks], **stop, "usage": usage}
    return whole, _named([*events, {"type": "message_stop"}])
