"""DeepSeek Harness's own two vocabularies, as dsh-llm-dump stores them. They never appear on a wire."""

from folding.apis.base import Api
from folding.apis.other import OtherAssembler
from folding.apis.view import (
    Head,
    Message,
    Part,
    located,
    object_of,
    other_part,
    plain_part,
    result_parts,
    role_of,
    spelled,
    text_of,
)
from folding.jsonvalue import Json, JsonObject

_PURPOSES = {"session-title": "title", "compaction": "compaction"}
_NOT_SENT = ("purpose", "sessionId", "signal", "toolHistory")


def _parts(value: Json, path: str) -> list[Part]:
    block = object_of(value)
    kind = block.get("type")
    if kind == "reasoning":
        return [Part("reasoning", text_of(block.get("text")), f"{path}.text")]
    if kind == "tool-call":
        name, call_id = text_of(block.get("name")), text_of(block.get("id"))
        return [Part("tool-call", spelled(block.get("arguments")), f"{path}.arguments", name, call_id)]
    if kind == "tool-result":
        return result_parts(block.get("content"), f"{path}.content", block.get("toolCallId"), block.get("isError"))
    return [plain_part(value, path)]


class Dsh(Api):
    name = "dsh"
    assembler = OtherAssembler
    system_key = "system"

    def head(self, top: JsonObject) -> Head:
        head = super().head({key: value for key, value in top.items() if key not in _NOT_SENT})
        return head._replace(purpose=_PURPOSES.get(text_of(top.get("purpose")), ""))

    def message(self, value: Json) -> Message:
        if type(value) is not dict:
            return Message("user", (other_part(value, ""),))
        role, source = role_of(value), object_of(value.get("source"))
        if role == "tool":
            call_id = value.get("toolCallId") or source.get("callId")
            return Message(role, tuple(result_parts(value.get("content"), ".content", call_id, value.get("isError"))))
        origin = text_of(source.get("plugin")) or text_of(source.get("kind"))
        parts = [part for item, path in located(value.get("content"), ".content") for part in _parts(item, path)]
        return Message(role, tuple(part._replace(origin=origin) for part in parts))


def document_from_row(row: JsonObject) -> JsonObject:
    """A dump keeps no reply body, so its document is the assistant message that the blocks make."""
    facts: JsonObject = {key: row[key] for key in ("reason", "usage", "interrupted") if key in row}
    return {"role": "assistant", "content": row.get("blocks") or [], **facts}
