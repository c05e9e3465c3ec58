"""Calls that are no step of a conversation: completions, embeddings, token counts, uploads, unknown paths."""

from folding.apis.base import Api, Assembler, error_in, joined, merge_filled
from folding.apis.chat import Chat
from folding.apis.messages import Messages
from folding.apis.responses import Responses, ResponsesAssembler
from folding.apis.view import Message, object_of, objects_in, text_of
from folding.jsonvalue import Json, JsonObject


class OtherAssembler(Assembler):
    """Finds usage and errors wherever the known APIs put them, and the text of a legacy completion."""

    def __init__(self) -> None:
        super().__init__()
        self._texts: dict[Json, list[str]] = {}
        self._choices: dict[Json, JsonObject] = {}
        self.ended = True  # an unknown stream has no known last event
        self.knows_end = False

    def event(self, payload: JsonObject) -> bool:
        merge_filled(self.envelope, payload)
        self.error = self.error or error_in(payload)
        for holder in (payload, object_of(payload.get("response")), object_of(payload.get("message"))):
            merge_filled(self.usage, holder.get("usage"))
        output = False
        for choice in objects_in(payload.get("choices")):
            index = choice.get("index") or 0
            body = object_of(choice.get("delta") or choice.get("message"))
            text = text_of(choice.get("text")) or text_of(body.get("content"))
            self._texts.setdefault(index, []).append(text)
            merge_filled(self._choices.setdefault(index, {}), choice)
            self.finish = text_of(self._choices.get(0, {}).get("finish_reason"))
            self.ended, self.knows_end = bool(self.finish), True
            output |= bool(text)
        return output

    def whole(self, document: JsonObject) -> None:
        self.event(document)
        self.done()

    def done(self) -> None:
        self.ended = self.knows_end = True

    def result(self) -> tuple[list[JsonObject], JsonObject | None]:
        self.out_of_tokens = self.finish == "length"
        if not self._choices:
            return [], self.envelope or None
        choices = [choice | {"text": joined(self._texts[index])} for index, choice in self._choices.items()]
        text = joined(self._texts.get(0, []))
        return [{"type": "text", "text": text}] if text else [], self.envelope | {"choices": choices}


class Other(Api):
    name = "other"
    assembler: type[Assembler] = OtherAssembler
    is_step = False

    def message(self, value: Json) -> Message:
        """Token counts and compactions carry some API's conversation; its shape says whose."""
        item = object_of(value)
        if "type" in item:
            return Responses().message(value)
        return (Chat() if "tool_calls" in item or "tool_call_id" in item else Messages()).message(value)


class Stored(Other):
    """A GET. Any usage in its reply belongs to the call that made the thing fetched."""

    fetches_stored = True


class StoredResponse(Stored):
    assembler = ResponsesAssembler
    echoes_request = True
