"""OpenAI's chat completions, and the many dialects of it."""

import re

from folding.apis.base import Api, Assembler, error_in, joined, text_after, tool_call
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
from folding.jsonvalue import Json, JsonObject

_REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_text")
_TEXT_KINDS = {"content": "text", **dict.fromkeys(_REASONING_KEYS, "reasoning")}
_GATHERED = frozenset({"content", "refusal", "tool_calls", "function_call", "audio", "reasoning_details", "role"})
_LABELS = ("role", "channel")
_OUT_OF_TOKENS = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_FAILED = ("error", "abort", "network_error", "insufficient_system_resource")
_CHUNK_ONLY = ("choices", "obfuscation")


def _thinking(part: JsonObject) -> str | None:
    """The text of a content part that holds reasoning."""
    if part.get("type") not in ("thinking", "reasoning"):
        return None
    inner = part.get("thinking", part.get("text"))
    return text_of(inner) or "".join([text_of(item.get("text")) for item in objects_in(inner)])


def _readable(details: Json) -> str:
    return "".join([text_of(entry.get("text") or entry.get("summary")) for entry in objects_in(details)])


def _function(call: JsonObject) -> tuple[str, str, JsonObject]:
    """Which keys hold a call's body and its arguments, and the body."""
    if call.get("type") == "custom" or ("custom" in call and "function" not in call):
        return "custom", "input", object_of(call.get("custom"))
    return "function", "arguments", object_of(call.get("function"))


class _Call:
    def __init__(self) -> None:
        self.id = self.name = ""
        self.keys = ("function", "arguments")
        self.arguments: list[str] = []
        self.extra: JsonObject = {}

    def document(self) -> JsonObject:
        kind, key = self.keys
        return {"id": self.id, "type": kind, kind: {"name": self.name, key: joined(self.arguments)}, **self.extra}


class _Choice:
    def __init__(self) -> None:
        self.order: list[str | _Call] = []
        self.texts: dict[str, list[str]] = {}
        self.calls: list[_Call] = []
        self.call_at: dict[Json, _Call] = {}
        self.legacy_call = False
        self.reasoning_key = ""
        self.details: dict[tuple[str, str], tuple[JsonObject, dict[str, list[str]]]] = {}
        self.audio: JsonObject = {}
        self.extra: JsonObject = {}
        self.logprobs: dict[str, list[Json]] = {}
        self.finish = ""

    def add(self, kind: str, text: Json) -> bool:
        if not text or type(text) is not str:
            return False
        if kind not in self.texts:
            self.texts[kind] = []
            self.order.append(kind)
        self.texts[kind].append(text)
        return True

    def take(self, delta: JsonObject, whole: bool) -> bool:
        delta = {key: value for key, value in delta.items() if value}
        output = False
        for key in _REASONING_KEYS:  # the same words can come in several fields
            if key in delta and self.add("reasoning", delta[key]):
                self.reasoning_key, output = key, True
                break
        if "reasoning_details" in delta:
            output = output or self.add("reasoning", _readable(delta["reasoning_details"]))
            self._take_details(objects_in(delta["reasoning_details"]))
        for key, value in delta.items():
            if key == "content":
                output |= self._take_content(value)
            elif key == "tool_calls":
                for fragment in objects_in(value if type(value) is list else [value]):
                    output |= self._take_call(fragment, whole)
            elif key == "function_call" and not delta.get("tool_calls"):
                if self._take_call({"function": value, "index": 0}, whole):
                    output = self.legacy_call = True
            elif key == "refusal":
                output |= self.add("refusal", value)
            elif key == "audio":
                audio = object_of(value)
                self.audio.update({name: item for name, item in audio.items() if item})
                output |= self.add("transcript", audio.get("transcript")) | self.add("data", audio.get("data"))
            elif key not in _GATHERED and key not in _REASONING_KEYS:
                before = self.extra.get(key)
                self.extra[key] = before + value if type(before) is type(value) is list else value
        return output

    def _take_content(self, content: Json) -> bool:
        if type(content) is str:
            return self.add("text", content)
        output = False
        for part in content if type(content) is list else [content]:
            thinking = _thinking(object_of(part))
            text = part if type(part) is str else object_of(part).get("text")
            output |= self.add("text", text) if thinking is None else self.add("reasoning", thinking)
        return output

    def _take_details(self, entries: list[JsonObject]) -> None:
        for entry in entries:
            kind = text_of(entry.get("type"))
            key = (kind, f"#{len(self.details)}" if "data" in entry else str(entry.get("index")))
            if "data" in entry and "opaque" not in self.order:
                self.order.append("opaque")
            fields, texts = self.details.setdefault(key, ({}, {}))
            for name, value in entry.items():
                if name in ("text", "summary") and type(value) is str:
                    texts.setdefault(name, []).append(value)
                elif value or name not in fields:
                    fields[name] = value

    def _take_call(self, fragment: JsonObject, whole: bool) -> bool:
        kind, key, body = _function(fragment)
        call_id, name, arguments = text_of(fragment.get("id")), text_of(body.get("name")), spelled(body.get(key))
        index = fragment.get("index")
        call = None if whole else self._continued(index, call_id, name, arguments)
        if call is None:
            if not (call_id or name or arguments):
                return False
            call = _Call()
            call.keys = (kind, key)
            self.calls.append(call)
            self.order.append(call)
        self.call_at[index] = call
        call.id, call.name = call.id or call_id, call.name or name
        call.arguments.append(arguments)
        if fragment.get("extra_content"):
            call.extra["extra_content"] = fragment["extra_content"]
        return True

    def _continued(self, index: Json, call_id: str, name: str, arguments: str) -> _Call | None:
        """The call that a fragment belongs to, or None if it opens one."""
        call = self.call_at.get(index) if index is not None else self.calls[-1] if self.calls else None
        if call is None:  # some servers count `index` up with every fragment
            return self.calls[-1] if self.calls and not name and call_id in ("", self.calls[-1].id) else None
        if call_id and call.id and call_id != call.id:
            known = next((other for other in self.calls if other.id == call_id), None)
            return known or (call if index is not None and not name else None)
        if not (name and call.name):
            return call
        is_closed = "".join(call.arguments[-2:]).endswith("}")
        if call_id:  # some servers give every call the same id
            return None if name != call.name and is_closed else call
        return None if index is None or name != call.name or (is_closed and arguments.startswith("{")) else call

    def blocks(self) -> list[JsonObject]:
        blocks: list[JsonObject] = []
        for item in self.order:
            if isinstance(item, _Call):
                blocks.append(tool_call(item.id, item.name, joined(item.arguments)))
            elif item == "opaque":
                blocks.append({"type": "opaque-reasoning"})
            elif item not in ("transcript", "data"):
                blocks.append({"type": item, "text": joined(self.texts[item])})
            elif not any(block["type"] == "audio" for block in blocks):
                blocks.append({"type": "audio", "transcript": joined(self.texts.get("transcript", []))})
        return blocks

    def document(self, index: int) -> JsonObject:
        texts = {kind: joined(fragments) for kind, fragments in self.texts.items()}
        message: JsonObject = {"role": "assistant", "content": texts.get("text")}
        if "reasoning" in texts:
            message[self.reasoning_key or "reasoning"] = texts["reasoning"]
        if self.details:
            message["reasoning_details"] = [
                fields | {name: joined(fragments) for name, fragments in parts.items()}
                for fields, parts in self.details.values()
            ]
        if "refusal" in texts:
            message["refusal"] = texts["refusal"]
        if self.audio:
            message["audio"] = self.audio | {key: texts[key] for key in ("transcript", "data") if key in texts}
        if self.legacy_call:
            message["function_call"] = self.calls[0].document().get("function")
        elif self.calls:
            message["tool_calls"] = [call.document() for call in self.calls]
        logprobs, finish = self.logprobs or None, self.finish or None
        return {"index": index, "message": self.extra | message, "logprobs": logprobs, "finish_reason": finish}


class ChatAssembler(Assembler):
    text_field = text_after(b"content|reasoning_content|reasoning|arguments")
    padding = b'obfuscation":"', re.compile(rb'obfuscation":"[\w+/=-]*')

    def __init__(self) -> None:
        super().__init__()
        self._choices: dict[int, _Choice] = {}
        self._fields = 0  # in the last chunk that was read in full
        self._texts: dict[str, list[str]] = {}  # of choice 0
        self._whole = False

    def event(self, payload: JsonObject) -> bool:
        # Most chunks only extend a text of choice 0, in an envelope like that of the chunk before.
        if self._texts and len(payload) == self._fields and not (payload.get("error") or payload.get("timings")):
            try:
                (choice,) = payload["choices"]
                ((key, text),) = choice["delta"].items()
                # Anything but the delta that is set (an index, a finish reason, an error) needs a closer look.
                if type(text) is str and sum(map(bool, choice.values())) == 1:
                    self._texts[_TEXT_KINDS[key]].append(text)
                    self.usage = object_of(payload.get("usage")) or self.usage
                    return True
            except (AttributeError, LookupError, TypeError, ValueError):
                pass
        return self._take(payload)

    def only_text(self, payload: JsonObject) -> Json:
        (choice,) = payload["choices"]
        delta = {key: value for key, value in choice["delta"].items() if value and key not in _LABELS}
        ((key, value),) = delta.items()
        if choice.get("logprobs"):
            return None
        if key != "tool_calls":
            return value if key in _TEXT_KINDS else None
        (fragment,) = value
        return None if fragment["function"].get("name") else fragment["function"]["arguments"]

    def _take(self, payload: JsonObject) -> bool:
        self._fields = len(payload)
        for key, value in payload.items():
            if key not in _CHUNK_ONLY and not self.envelope.get(key):
                self.envelope[key] = value
        self.error = self.error or error_in(payload)
        usage = payload.get("usage") or object_of(payload.get("x_groq")).get("usage")
        choices = objects_in(payload.get("choices"))
        output = False
        for position, entry in enumerate(choices):
            index = entry["index"] if type(entry.get("index")) is int else position
            choice = self._choices.get(index) or self._choices.setdefault(index, _Choice())
            body = entry.get("message" if self._whole else "delta")
            if body is None and not choice.order:
                body = entry.get("delta" if self._whole else "message")
            output |= choice.take(object_of(body), self._whole)
            choice.finish = text_of(entry.get("finish_reason")) or choice.finish
            for key, values in object_of(entry.get("logprobs")).items():
                if values and type(values) is list:
                    choice.logprobs.setdefault(key, []).extend(values)
            self.error = self.error or error_in(entry)
            usage = usage or entry.get("usage")
            if index == 0:
                self._texts = choice.texts
        if usage and type(usage) is dict:
            self.usage = usage
        if payload.get("timings"):
            self.envelope["timings"] = payload["timings"]
        if self._choices and (all(choice.finish for choice in self._choices.values()) or (usage and not choices)):
            self.ended = any(choice.finish or choice.order for choice in self._choices.values())
        return output

    def whole(self, document: JsonObject) -> None:
        self._whole = self.ended = True
        self._take(document)
        self.ended = True
        if not self._choices and any(text_of(document.get(key)) for key in ("message", "msg", "detail")):
            self.error = self.error or document  # a gateway's own error, under status 200

    def result(self) -> tuple[list[JsonObject], JsonObject | None]:
        choices = sorted(self._choices.items())
        first = choices[0][1] if choices else _Choice()
        self.finish = first.finish
        self.out_of_tokens = self.finish.lower() in _OUT_OF_TOKENS
        if self.finish.lower() in _FAILED:
            self.error = self.error or {"message": f"the reply ended with {self.finish}", "code": self.finish}
        document = self.envelope | {"object": "chat.completion", "choices": [c.document(i) for i, c in choices]}
        if self.usage:
            document["usage"] = self.usage
        else:
            self.usage = _usage_from_timings(object_of(self.envelope.get("timings")))
        return first.blocks(), document


def _usage_from_timings(timings: JsonObject) -> JsonObject:
    """llama.cpp counts tokens here even when it was not asked for usage."""
    if type(timings.get("prompt_n")) is not int:
        return {}
    return {
        "input_tokens": timings["prompt_n"],
        "cache_read_input_tokens": timings.get("cache_n"),
        "output_tokens": timings.get("predicted_n"),
    }


class Chat(Api):
    name = "chat"
    assembler = ChatAssembler

    def message(self, value: Json) -> Message:
        if type(value) is not dict:
            return Message("user", (other_part(value, ""),))
        role = role_of(value)
        if role == "tool":
            call_id, failed = value.get("tool_call_id"), value.get("is_error")
            return Message(
                role, tuple(result_parts(value.get("content"), ".content", call_id, failed, value.get("name")))
            )
        parts = [Part("reasoning", value[key], f".{key}") for key in _REASONING_KEYS if text_of(value.get(key))][:1]
        if not parts and (text := _readable(value.get("reasoning_details"))):
            parts.append(Part("reasoning", text, ".reasoning_details"))
        for item, path in located(value.get("content"), ".content"):
            thinking = _thinking(object_of(item))
            parts.append(plain_part(item, path) if thinking is None else Part("reasoning", thinking, path))
        if text_of(value.get("refusal")):
            parts.append(Part("text", value["refusal"], ".refusal"))
        for item, path in located(value.get("tool_calls"), ".tool_calls"):
            kind, key, body = _function(object_of(item))
            name, call_id = text_of(body.get("name")), text_of(object_of(item).get("id"))
            parts.append(Part("tool-call", spelled(body.get(key)), f"{path}.{kind}.{key}", name, call_id))
        if name := text_of((body := object_of(value.get("function_call"))).get("name")):
            parts.append(Part("tool-call", spelled(body.get("arguments")), ".function_call.arguments", name))
        return Message(role, tuple(parts))
