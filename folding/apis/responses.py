"""OpenAI's Responses API."""

from folding.apis.base import Api, Assembler, error_in, joined, tool_call
from folding.apis.view import (
    Head,
    Message,
    Part,
    object_of,
    objects_in,
    other_part,
    plain_parts,
    result_parts,
    role_of,
    spelled,
    text_of,
    tools_in,
)
from folding.jsonvalue import Json, JsonObject

# Where a streamed text goes in its item: the list of parts (if any), the part's type, and the field.
_TEXTS = {
    "response.output_text": ("content", "output_text", "text"),
    "response.refusal": ("content", "refusal", "refusal"),
    "response.reasoning_text": ("content", "reasoning_text", "text"),
    "response.reasoning": ("content", "reasoning_text", "text"),
    "response.reasoning_summary_text": ("summary", "summary_text", "text"),
    "response.function_call_arguments": ("", "function_call", "arguments"),
    "response.custom_tool_call_input": ("", "custom_tool_call", "input"),
}
_DELTAS = {f"{name}.delta": place for name, place in _TEXTS.items()}
_DONES = {f"{name}.done": place for name, place in _TEXTS.items()}
_ENDS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled", "response.done")
_ARGUMENT_KEYS = ("arguments", "input", "action", "actions", "operation")

_Place = tuple[str, str, str]


def _call_part(item: JsonObject) -> Part | None:
    """A call that names a `call_id` is answered by an output item; hosted tools have none."""
    kind = text_of(item.get("type"))
    if kind != "function_call" and not (kind.endswith("_call") and item.get("call_id")):
        return None
    key = next((key for key in _ARGUMENT_KEYS if key in item), "arguments")
    name = text_of(item.get("name")) or kind.removesuffix("_call")
    return Part("tool-call", spelled(item.get(key)), f".{key}", name, text_of(item.get("call_id")))


def _reasoning(item: JsonObject) -> str:
    summary, content = (
        "".join([text_of(part.get("text")) for part in objects_in(item.get(key))]) for key in ("summary", "content")
    )
    return summary if summary == content else summary + content


def _blocks(items: list[JsonObject]) -> list[JsonObject]:
    answered = {text_of(item.get("call_id")) for item in items if text_of(item.get("type")).endswith("_output")}
    blocks: list[JsonObject] = []
    for item in items:
        kind = text_of(item.get("type"))
        call = _call_part(item)
        if kind == "message":
            for part in plain_parts(item.get("content"), ""):
                if part.kind == "text" and part.text:
                    blocks.append({"type": "refusal" if part.path.endswith("refusal") else "text", "text": part.text})
        elif kind == "reasoning":
            text = _reasoning(item)
            blocks.append({"type": "reasoning", "text": text} if text else {"type": "opaque-reasoning"})
        elif call and call.call_id not in answered and item.get("execution") != "server":
            blocks.append(tool_call(call.call_id, call.name, call.text))
        elif kind.endswith("_call"):
            arguments = next((spelled(item[key]) for key in _ARGUMENT_KEYS if key in item), "")
            name = item.get("name") or kind.removesuffix("_call")
            blocks.append(tool_call(item.get("id"), name, arguments) | {"type": "hosted-tool"})
        else:
            blocks.append({"type": "compaction"} if kind == "compaction" else {"type": "opaque", "name": kind})
    return blocks


class ResponsesAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._items: dict[Json, JsonObject] = {}
        self._fragments: dict[Json, dict[tuple[_Place, Json], list[str]]] = {}
        self._key: Json = 0
        self._key_of: dict[Json, Json] = {}  # by item id
        self._open: tuple[object, list[str]] = (None, [])  # the text that the last delta extended, and its place

    def _locate(self, payload: JsonObject) -> Json:
        """Ids can change from event to event, so they count only where there is no index."""
        key, item_id = payload.get("output_index"), payload.get("item_id") or object_of(payload.get("item")).get("id")
        if key is None:
            key = self._key_of.get(item_id, item_id) if item_id else self._key
        self._key = self._key_of[item_id] = key
        return key

    def _text(self, payload: JsonObject, place: _Place) -> list[str]:
        key = self._locate(payload)
        if key not in self._fragments:
            kind = "reasoning" if place[1] in ("reasoning_text", "summary_text") else "message"
            self._items.setdefault(key, {"type": kind if place[0] else place[1]})
            self._fragments[key] = {}
        index = payload.get("summary_index" if place[0] == "summary" else "content_index") or 0
        return self._fragments[key].setdefault((place, index), [])

    def event(self, payload: JsonObject) -> bool:
        kind = payload.get("type")
        if kind in _DELTAS and type(delta := payload["delta"]) is str:
            place = kind, payload.get("output_index"), payload.get("content_index"), payload.get("summary_index")
            if place != self._open[0] or place[1] is None:
                self._open = place, self._text(payload, _DELTAS[kind])
            self._open[1].append(delta)
            return bool(delta)
        if kind in _DONES and (text := text_of(payload.get(_DONES[kind][2]))):
            self._text(payload, _DONES[kind])[:] = [text]
            return True
        if kind in ("response.output_item.added", "response.output_item.done"):
            key, item = self._locate(payload), object_of(payload["item"])
            self._items[key] = item
            return kind.endswith("done") or item.get("type") not in ("message", "reasoning")
        if type(payload.get("response")) is dict:
            self.envelope = self.envelope | payload["response"]
        if kind in _ENDS:
            self.ended = True
            self.envelope.setdefault("status", str(kind).removeprefix("response."))
        self.error = self.error or error_in(payload)
        return kind in _ENDS and bool(self.envelope.get("output"))

    def whole(self, document: JsonObject) -> None:
        self.envelope, self.ended = document, True

    def _streamed_items(self) -> list[JsonObject]:
        """The items, with deltas filling in whatever no finished item gave."""
        for key, texts in self._fragments.items():
            item = self._items[key]
            filled = {name for name in ("content", "summary") if any(p.text for p in plain_parts(item.get(name), ""))}
            for name in {place[0] for place, _ in texts} - filled - {""}:
                item[name] = []
            for ((name, kind, field), _), fragments in texts.items():
                if not name:
                    item[field] = item.get(field) or joined(fragments)
                elif name not in filled:
                    item[name].append({"type": kind, field: joined(fragments)})
        return list(self._items.values())

    def result(self) -> tuple[list[JsonObject], JsonObject | None]:
        items = objects_in(self.envelope.get("output"))
        if len(items) < len(self._items) or (self._items and not self.ended):
            items = self._streamed_items()
        status = text_of(self.envelope.get("status"))
        self.finish = status if self.ended else ""
        self.usage = object_of(self.envelope.get("usage"))
        why = object_of(self.envelope.get("incomplete_details")).get("reason")
        self.out_of_tokens = status == "incomplete" and why != "content_filter"
        self.error = self.error or error_in(self.envelope)
        if status in ("failed", "cancelled"):
            self.error = self.error or {"message": f"the response was marked {status}", "code": status}
        return _blocks(items), self.envelope | {"output": items}


class Responses(Api):
    name = "responses"
    assembler = ResponsesAssembler
    echoes_request = True
    splits_replies = True
    system_key = "instructions"

    def head(self, top: JsonObject) -> Head:
        head = super().head(top)
        prompt = plain_parts(head.parameters.pop("input", None), "input")
        conversation = top.get("conversation")
        return head._replace(
            prompt=Message("user", tuple(prompt)) if prompt else None,
            previous_id=text_of(head.parameters.pop("previous_response_id", None)),
            conversation=text_of(conversation) or text_of(object_of(conversation).get("id")),
        )

    def message(self, value: Json) -> Message:
        item = object_of(value)
        kind = text_of(item.get("type")) or ("message" if "role" in item else "")
        if type(item.get("tools")) is list and not item.get("call_id"):
            tools = tools_in(item["tools"], ".tools")
            return Message("system", (Part("tools", spelled(item["tools"]), ".tools", tools=tools),))
        if kind in ("message", "agent_message"):
            parts = plain_parts(item.get("content"), ".content")
            origins = object_of(item.get("internal_chat_message_metadata_passthrough")).get("content_item_kinds")
            if kind == "agent_message":
                parts = [part._replace(origin="agent-message") for part in parts]
            elif type(origins) is list and len(origins) == len(parts):
                names = ["user" if text_of(name).startswith("user.") else text_of(name) for name in origins]
                parts = [part._replace(origin=name) for part, name in zip(parts, names, strict=True)]
            return Message(role_of(item), tuple(parts))
        if call := _call_part(item):
            return Message("assistant", (call,))
        if kind.endswith("_output"):
            key = "output" if "output" in item else "tools"
            failed = True if item.get("status") == "failed" else None
            return Message("tool", tuple(result_parts(item.get(key), f".{key}", item.get("call_id"), failed)))
        if kind == "reasoning":
            parts = [Part("reasoning", text, ".summary")] if (text := _reasoning(item)) else []
            if secret := text_of(item.get("encrypted_content")):
                parts.append(Part("opaque", secret, ".encrypted_content", "reasoning"))
            return Message("assistant", tuple(parts))
        if kind.endswith("_call") or kind == "item_reference":
            return Message("assistant", (Part("opaque", spelled(item), "", kind),))
        return Message("user", (other_part(value, "")._replace(origin=kind.replace("_", "-") or "unknown"),))
