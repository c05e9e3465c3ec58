"""`chat-jsonl`: one example for each thread, in the shape of OpenAI's fine-tuning files, from any API."""

from collections import deque
from collections.abc import Iterator
from itertools import count

from folding.apis import Message, Part, Tool
from folding.apis.view import object_of, objects_in, text_of
from folding.jsonvalue import JsonObject, dumps, loads
from replay.analysis import Analysis
from replay.analysis.context import Context
from replay.exports.job import Export
from replay.terminal import counted

# A tool that takes free text becomes a function with one argument.
_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def _reply(context: Context) -> Message:
    parts = []
    for block in objects_in((context.stored.response or {}).get("blocks")):
        if block.get("type") == "tool-call":
            name, call_id = text_of(block.get("name")), text_of(block.get("id"))
            parts.append(Part("tool-call", text_of(block.get("arguments")), "", name, call_id))
        elif block.get("type") in ("text", "refusal", "audio"):
            parts.append(Part("text", text_of(block.get("text") or block.get("transcript")), ""))
    return Message("assistant", tuple(parts))


def _conversation(analysis: Analysis, last: Context) -> Iterator[Message]:
    """What the model saw in this call, also where the server kept the history, and what it answered."""
    chain = [last]
    while chain[-1].on_server and (parent := chain[-1].parent):
        chain.append(parent)
    if system := analysis.system(last.call.seq):
        yield system.message
    for context in reversed(chain):
        if context.call.failed:
            continue
        for index in range(context.history.length):
            yield analysis.entry(context.call.seq, index).message
        yield _reply(context)


def _image(part: Part) -> JsonObject | None:
    value = object_of(loads(part.text)) if "image" in part.name else {}
    image, source = value.get("image_url"), object_of(value.get("source"))
    url = text_of(image) or text_of(object_of(image).get("url")) or text_of(source.get("url"))
    if not url and source.get("type") == "base64":
        url = f"data:{source.get('media_type')};base64,{source.get('data')}"
    return {"type": "image_url", "image_url": {"url": url}} if url else None


def _arguments(text: str) -> str:
    try:
        return text if isinstance(loads(text), dict) else dumps({"input": text}).decode()
    except ValueError:
        return dumps({"input": text} if text.strip() else {}).decode()


def _function(tool: Tool) -> JsonObject | None:
    """None for a tool that the provider runs and defines."""
    fields = {path.rpartition(".")[2]: value for path, value in tool.fields}
    schema = fields.get("parameters", fields.get("input_schema"))
    if fields.get("type") == "custom" or any(".custom." in path for path, _ in tool.fields):
        schema = schema or _FREE_TEXT
    elif schema is None and ("name" not in fields or fields.get("type", "function") != "function"):
        return None
    function = {"name": tool.name, "description": fields.get("description"), "parameters": schema}
    return {"type": "function", "function": {key: value for key, value in function.items() if value is not None}}


class _Example:
    def __init__(self, *, merges: bool) -> None:
        self.messages: list[JsonObject] = []
        self.tools: dict[str, Tool] = {}
        self.left_out = 0
        self._merges = merges  # the API sends one reply as several items
        self._new_ids = (f"call_{number}" for number in count(1))
        self._unnamed: deque[str] = deque()  # ids given to calls that had none

    def add(self, message: Message) -> None:
        content: list[JsonObject] = []
        calls = []
        for part in message.parts:
            if part.kind == "text" and part.text:
                content.append({"type": "text", "text": part.text})
            elif part.kind == "tool-call":
                if not part.call_id:
                    self._unnamed.append(next(self._new_ids))
                function = {"name": part.name, "arguments": _arguments(part.text)}
                calls.append({"id": part.call_id or self._unnamed[-1], "type": "function", "function": function})
            elif part.kind == "tool-result":
                call_id = part.call_id or (self._unnamed.popleft() if self._unnamed else "")
                self.messages.append({"role": "tool", "tool_call_id": call_id, "content": part.text})
            elif part.kind == "tools":
                self.tools.update((tool.name, tool) for tool in part.tools)
            elif part.kind == "media":
                if message.role == "user" and not part.call_id and (image := _image(part)):
                    content.append(image)
                else:
                    self.left_out += 1
        if content or calls:
            self._append(message.role, content, calls)

    def _append(self, role: str, content: list[JsonObject], calls: list[JsonObject]) -> None:
        if self._merges and self.messages and self.messages[-1]["role"] == role == "assistant":
            earlier = self.messages.pop()
            content = [{"text": earlier["content"]}, *content] if "content" in earlier else content
            calls = earlier.get("tool_calls", []) + calls
        message: JsonObject = {"role": role}
        if content:
            is_text = all("text" in item for item in content)
            message["content"] = "\n\n".join(item["text"] for item in content) if is_text else content
        self.messages.append(message | {"tool_calls": calls} if calls else message)

    def to_json(self) -> JsonObject:
        tools = list(filter(None, map(_function, self.tools.values())))
        return {"messages": self.messages, **({"tools": tools} if tools else {})}


def write(job: Export) -> Iterator[bytes]:
    analysis, chosen = job.analysis, {call.seq for call in job.calls}
    job.problems += [call.damage for call in analysis.calls if call.damage and call.seq in chosen]
    written = unanswered = left_out = 0
    for thread in analysis.threads:
        contexts = [analysis.contexts[seq] for seq in reversed(thread.calls) if seq in chosen]
        last = next((context for context in contexts if not context.call.failed and _reply(context).parts), None)
        if last is None:
            if contexts:
                unanswered += 1
            continue
        example, line = _Example(merges=last.call.api == "responses"), b""
        with job.despite_damage(last.stored):
            example.tools = {tool.name: tool for tool in analysis.tools(last.call.seq)}
            for message in _conversation(analysis, last):
                example.add(message)
            line = dumps(example.to_json()) + b"\n"
            written += 1
        left_out += example.left_out
        yield line
    if unanswered:
        job.notes.append(f"Left out {counted(unanswered, 'thread')} without a whole reply.")
    elif not written:
        job.notes.append("There is no conversation here, so there are no examples.")
    if left_out:
        job.notes.append(f"Left out {counted(left_out, 'attachment')}: this shape has only a user's images.")
