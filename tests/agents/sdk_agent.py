"""A tool-using agent on the official SDKs, set up by the environment alone.

`python -m tests.agents.sdk_agent` runs it on each API, sync and async, streamed and not, and prints what it saw.
"""

import asyncio
import inspect
import json

import anthropic
import openai

from tests.agents.upstream import NOTES, READ

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
BASH = {"name": "bash", "description": "Run a command"}


def bash(command):
    return NOTES if "notes" in command else "No such file or directory"


async def _value(result):
    return await result if inspect.isawaitable(result) else result


async def _call(resource, final, streamed, **request):
    """Streams go through the SDK's own accumulator."""
    if not streamed:
        return await _value(resource.create(model="m", **request))
    manager = resource.stream(model="m", **request)
    if hasattr(manager, "__aenter__"):
        async with manager as stream:
            return await getattr(stream, final)()
    with manager as stream:
        return getattr(stream, final)()


async def chat(client, streamed, history):
    tools = [{"type": "function", "function": {**BASH, "parameters": SCHEMA}}]
    reply = await _call(client.chat.completions, "get_final_completion", streamed, messages=history, tools=tools)
    message = reply.choices[0].message
    history.append(message.model_dump(exclude_none=True))
    for call in message.tool_calls or []:
        history.append(
            {"role": "tool", "tool_call_id": call.id, "content": bash(**json.loads(call.function.arguments))}
        )
    return message.content, reply.usage.completion_tokens, bool(message.tool_calls)


async def responses(client, streamed, history):
    tools = [{"type": "function", **BASH, "parameters": SCHEMA}]
    reply = await _call(client.responses, "get_final_response", streamed, input=history, tools=tools)
    history += [item.model_dump(exclude_none=True, warnings=False) for item in reply.output]
    calls = [item for item in reply.output if item.type == "function_call"]
    for call in calls:
        output = bash(**json.loads(call.arguments))
        history.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
    return reply.output_text, reply.usage.output_tokens, bool(calls)


async def messages(client, streamed, history):
    request = {"messages": history, "tools": [{**BASH, "input_schema": SCHEMA}], "max_tokens": 100}
    reply = await _call(client.messages, "get_final_message", streamed, **request)
    history.append({"role": "assistant", "content": reply.content})
    uses = [block for block in reply.content if block.type == "tool_use"]
    if results := [{"type": "tool_result", "tool_use_id": use.id, "content": bash(**use.input)} for use in uses]:
        history.append({"role": "user", "content": results})
    return reply.content[0].text, reply.usage.output_tokens, bool(uses)


async def converse():
    """The text and output tokens of each step, by variant."""
    seen = {}
    for kind, steps in [
        (openai.OpenAI, [chat, responses]),
        (openai.AsyncOpenAI, [chat, responses]),
        (anthropic.Anthropic, [messages]),
        (anthropic.AsyncAnthropic, [messages]),
    ]:
        client = kind(max_retries=0)
        for step, streamed in [(step, streamed) for step in steps for streamed in (False, True)]:
            history, goes_on = [{"role": "user", "content": READ}], True
            while goes_on:
                *said, goes_on = await step(client, streamed, history)
                seen.setdefault(f"{kind.__name__} {step.__name__}{' streamed' * streamed}", []).append(said)
        await _value(client.close())
    return seen


if __name__ == "__main__":
    print(json.dumps(asyncio.run(converse())))
