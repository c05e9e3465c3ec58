"""`chat-jsonl`: one example for each thread, in the shape of OpenAI's fine-tuning files, from any API."""

from collections import deque
from collections.abc import Iterator
from itertools import count

from folding.apis import Message, Tool
from folding.apis.as_chat import chat_arguments, chat_image, chat_tool
from folding.apis.view import block_part
from folding.jsonvalue import JsonObject, dumps
from replay.analysis import Analysis
from replay.analysis.context import Context
from replay.exports.job import Export
from replay.terminal import counted


def _reply(context: Context) -> Message:
    parts = map(block_part, context.stored.blocks)
    return Message("assistant", tuple(part for part in parts if part.kind in ("text", "tool-call")))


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


class _Example:
    def __init__(self, *, merges: bool) -> None:
        self.messages: list[JsonObject] = []
        self.tools: dict[str, Tool] = {}
        self.left_out = 0
        self._merges = merges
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
                function = {"name": part.name, "arguments": chat_arguments(part.text)}
                calls.append({"id": part.call_id or self._unnamed[-1], "type": "function", "function": function})
            elif part.kind == "tool-result":
                call_id = part.call_id or (self._unnamed.popleft() if self._unnamed else "")
                self.messages.append({"role": "tool", "tool_call_id": call_id, "content": part.text})
            elif part.kind == "tools":
                self.tools.update((tool.name, tool) for tool in part.tools)
            elif part.kind == "media":
                if message.role == "user" and not part.call_id and (image := chat_image(part)):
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
        tools = list(filter(None, map(chat_tool, self.tools.values())))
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
        example, line = _Example(merges=last.stored.api.splits_replies), b""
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
