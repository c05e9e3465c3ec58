"""Anthropic's Messages API."""

import re
from collections import defaultdict

from folding.apis.base import Api, Assembler, error_in, joined, merge_filled, text_after, tool_call
from folding.apis.view import (
    Message,
    Part,
    located,
    object_of,
    objects_in,
    other_part,
    plain_part,
    result_parts,
    role_of,
    spelled,
    text_of,
)
from folding.jsonvalue import Json, JsonObject, loads

# The field that each kind of delta extends, and the type of block that it implies.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "thinking"),
    "input_json_delta": ("partial_json", "tool_use"),
    "compaction_delta": ("content", "compaction"),
}
_OUT_OF_TOKENS = ("max_tokens", "model_context_window_exceeded")


def _block(content: JsonObject, streamed_input: str) -> JsonObject | None:
    kind = text_of(content.get("type"))
    if kind == "text":
        return {"type": "text", "text": content["text"]} if text_of(content.get("text")) else None
    if kind in ("thinking", "redacted_thinking"):
        text = text_of(content.get("thinking"))
        return {"type": "reasoning", "text": text} if text else {"type": "opaque-reasoning"}
    if kind.endswith("tool_use"):
        call = tool_call(content.get("id"), content.get("name"), streamed_input or spelled(content.get("input", {})))
        return call if kind == "tool_use" else call | {"type": "hosted-tool"}
    return {"type": "compaction"} if kind == "compaction" else {"type": "opaque", "name": kind}


class MessagesAssembler(Assembler):
    text_field = text_after(b"text|thinking|partial_json")
    padding = b'"}', re.compile(rb'"\} +(?=\}$)', re.MULTILINE)

    def __init__(self) -> None:
        super().__init__()
        self._content: dict[Json, JsonObject] = {}
        self._fragments: dict[tuple[Json, str], list[str]] = {}
        self._starts: dict[Json, int] = defaultdict(int)

    def _key(self, payload: JsonObject) -> tuple[Json, int]:
        """A block that starts at a used index is another block."""
        return payload.get("index"), self._starts[payload.get("index")]

    def event(self, payload: JsonObject) -> bool:
        kind = payload.get("type")
        if kind == "content_block_delta":
            index, delta = self._key(payload), payload["delta"]
            if delta["type"] == "citations_delta":
                block = self._content[index]
                block["citations"] = [*objects_in(block.get("citations")), delta["citation"]]
                return False
            field, implied = _DELTAS[delta["type"]]
            if (index, field) not in self._fragments:
                block = self._content.setdefault(index, {"type": implied})
                self._fragments[index, field] = [text_of(block.get(field))]
            text = text_of(delta[field])
            self._fragments[index, field].append(text)
            return bool(text)
        if kind == "content_block_start":
            self._starts[payload.get("index")] += self._key(payload) in self._content
            block = self._content[self._key(payload)] = object_of(payload["content_block"])
            return block.get("type") not in ("text", "thinking") or bool(block.get("text"))
        if kind == "message_start":
            self._open(object_of(payload["message"]))
        elif kind == "message_delta":
            merge_filled(self.envelope, payload.get("delta"))
            merge_filled(self.envelope, {k: v for k, v in payload.items() if k not in ("type", "delta", "usage")})
            merge_filled(self.usage, payload.get("usage"))
            self.ended = self.ended or bool(self.envelope.get("stop_reason"))
        elif kind == "message_stop":
            self.ended = True
        self.error = self.error or error_in(payload)
        return False

    def only_text(self, payload: JsonObject) -> Json:
        delta = payload["delta"]
        return delta[_DELTAS[delta["type"]][0]] if payload["type"] == "content_block_delta" else None

    def _open(self, message: JsonObject) -> None:
        self.envelope = dict(message)
        self.usage = dict(object_of(message.get("usage")))
        self._content.update({(index, 0): block for index, block in enumerate(objects_in(message.get("content")))})

    def whole(self, document: JsonObject) -> None:
        self._open(document)
        self.error, self.ended = error_in(document), True

    def result(self) -> tuple[list[JsonObject], JsonObject | None]:
        inputs = {}
        for (index, field), fragments in self._fragments.items():
            text = joined(fragments)
            if field != "partial_json":
                self._content[index][field] = text
            elif text.strip():
                inputs[index] = text
                try:
                    self._content[index]["input"] = loads(text)
                except ValueError:
                    self._content[index]["partial_json"] = text
        self.finish = text_of(self.envelope.get("stop_reason"))
        self.out_of_tokens = self.finish in _OUT_OF_TOKENS
        blocks: list[JsonObject] = []
        for index, content in self._content.items():
            block = _block(content, inputs.get(index, ""))
            if block and blocks and block["type"] == blocks[-1]["type"] == "text":
                blocks[-1]["text"] += block["text"]  # citations cut one answer into many blocks
            elif block:
                blocks.append(block)
        document = self.envelope | {"content": list(self._content.values())}
        return blocks, document | {"usage": self.usage} if self.usage else document


def _parts(value: Json, path: str) -> list[Part]:
    block = object_of(value)
    kind = block.get("type")
    if kind == "tool_use":
        name, call_id = text_of(block.get("name")), text_of(block.get("id"))
        return [Part("tool-call", spelled(block.get("input")), f"{path}.input", name, call_id)]
    if kind == "tool_result":
        return result_parts(block.get("content"), f"{path}.content", block.get("tool_use_id"), block.get("is_error"))
    if kind == "thinking" and text_of(block.get("thinking")):
        return [Part("reasoning", block["thinking"], f"{path}.thinking")]
    return [plain_part(value, path)]


class Messages(Api):
    name = "messages"
    assembler = MessagesAssembler
    system_key = "system"
    cache_mark = "cache_control"

    def message(self, value: Json) -> Message:
        if type(value) is not dict:
            return Message("user", (other_part(value, ""),))
        parts = [part for item, path in located(value.get("content"), ".content") for part in _parts(item, path)]
        return Message(role_of(value), tuple(parts))
