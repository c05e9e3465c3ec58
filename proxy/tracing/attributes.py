"""A call in the words of OpenTelemetry's GenAI semantic conventions, version 1.41."""

from collections.abc import Iterable
from contextlib import suppress

from folding.apis import Message, Part, history_key
from folding.apis.view import block_part
from folding.jsonvalue import Json, JsonObject, dumps, loads
from proxy.call import Call
from proxy.console import failure_code, outcome_kind, prompt_tokens, record_state
from proxy.decoding import decode

MAX_PARSED_BYTES = 8 << 20
MAX_CONTENT_CHARACTERS = 32_000  # in one attribute. The recording has the rest
_PART_OVERHEAD = 80

_OPERATIONS = {"embeddings": "embeddings", "completions": "text_completion"}
_PROVIDERS = {
    ".openai.com": "openai",
    ".anthropic.com": "anthropic",
    ".openai.azure.com": "azure.ai.openai",
    ".deepseek.com": "deepseek",
    ".groq.com": "groq",
    ".mistral.ai": "mistral_ai",
    ".x.ai": "x_ai",
    ".perplexity.ai": "perplexity",
    ".generativelanguage.googleapis.com": "gcp.gemini",
}
_PARAMETERS = {
    **{key: (key, float) for key in ("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty")},
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), ("max_tokens", int)),
    "seed": ("seed", int),
    "n": ("choice.count", int),
}
_USAGE = {
    "outputTokens": "output_tokens",
    "cacheReadTokens": "cache_read.input_tokens",
    "cacheWriteTokens": "cache_creation.input_tokens",
    "reasoningTokens": "reasoning.output_tokens",
}
_FINISHES = {"stop": "stop", "tool-calls": "tool_call", "max-tokens": "length"}


def span_attributes(call: Call) -> tuple[str, JsonObject]:
    """The span's name, and all that it says without content."""
    upstream, receipt, reply = call.route.upstream, call.receipt, call.reply
    operation = "chat" if call.api.is_step else _OPERATIONS.get(call.route.path.rpartition("/")[2])
    known = (name for ending, name in _PROVIDERS.items() if f".{upstream.host}".endswith(ending))
    usage, top = (reply and reply.usage) or {}, receipt.top if receipt else {}
    error = failure_code(call) or ("STREAM_CUT_SHORT" if outcome_kind(call) == "cut" else None)
    attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": next(known, upstream.name),
        "gen_ai.conversation.id": call.session,
        "gen_ai.request.model": receipt and receipt.model,
        "gen_ai.request.stream": top.get("stream") is True or None,
        "gen_ai.response.id": reply and reply.id,
        "gen_ai.response.model": reply and reply.model,
        "gen_ai.response.finish_reasons": [_label(reply.finish)] if reply and reply.finish else None,
        "gen_ai.response.time_to_first_chunk": None if call.first_token_ms is None else call.first_token_ms / 1000,
        "gen_ai.usage.input_tokens": prompt_tokens(usage) if "inputTokens" in usage else None,
        **{f"gen_ai.usage.{name}": usage.get(key) for key, name in _USAGE.items()},
        **{
            f"gen_ai.request.{name}": kind(top[key])
            for key, (name, kind) in _PARAMETERS.items()
            if type(top.get(key)) in (int, float) and abs(top[key]) < 2**53
        },
        "server.address": upstream.host,
        "server.port": upstream.port,
        "http.response.status_code": call.status or None,
        "error.type": error,
        "llmfold.session": call.session,
        "llmfold.seq": receipt and receipt.seq,
        "llmfold.record": record_state(call),
    }
    told = {key: _label(value) for key, value in attributes.items() if value is not None}
    return f"{operation or call.method} {told.get('gen_ai.request.model', '')}".strip(), told


def _label(value: Json) -> Json:
    """Protobuf refuses a lone surrogate."""
    return value[:256].encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def content_attributes(call: Call) -> dict[str, str]:
    """The instructions, the newest messages and the reply, each within a limit."""
    content: JsonObject = {}
    request = _request(call) if call.api.is_step else {}
    listed = request.get(key := history_key(call.route.path))
    if isinstance(listed, list):
        del request[key]
    head = call.api.head(request)
    if head.system:
        content["gen_ai.system_instructions"] = _newest([head.system])[0]["parts"]
    if head.prompt:
        content["gen_ai.input.messages"] = _newest([head.prompt])
    elif isinstance(listed, list):
        content["gen_ai.input.messages"] = _newest(map(call.api.message, reversed(listed)))
    if call.reply and call.reply.blocks:
        parts = tuple(part for part in map(block_part, call.reply.blocks) if part.kind != "opaque")
        finish = {"finish_reason": _FINISHES.get(outcome_kind(call), "error")}
        content["gen_ai.output.messages"] = [_newest([Message("assistant", parts)])[0] | finish]
    return {name: dumps(value).decode() for name, value in content.items()}


def _request(call: Call) -> JsonObject:
    with suppress(ValueError):
        decoded = decode(call.body, [len(call.body)], call.headers.get("Content-Encoding", ""), MAX_PARSED_BYTES)
        if len(decoded.body) < MAX_PARSED_BYTES and isinstance(request := loads(decoded.body), dict):
            return request
    return {}


def _newest(newest_first: Iterable[Message]) -> list[JsonObject]:
    """As many as fit, in the order that they were sent."""
    messages: list[JsonObject] = []
    room = MAX_CONTENT_CHARACTERS
    for message in newest_first:
        parts = []
        for part in message.parts:
            if room > 0:
                parts.append(told := _part(part, part.text[:room]))
                room -= _PART_OVERHEAD + (min(len(part.text), room) if len(told) > 1 else 0)
        messages.append({"role": message.role, "parts": parts})
        if (room := room - _PART_OVERHEAD) <= 0:
            break
    return messages[::-1]


def _part(part: Part, text: str) -> JsonObject:
    if part.kind == "tool-call":
        return {"type": "tool_call", "id": part.call_id, "name": part.name, "arguments": text}
    if part.kind == "tool-result":
        return {"type": "tool_call_response", "id": part.call_id, "response": text}
    return {"type": part.kind, "content": text} if part.kind in ("text", "reasoning") else {"type": part.kind}
