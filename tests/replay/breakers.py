"""Changes that do and do not break a prompt cache. The scripted and the real server are given the same ones."""

import copy
import json
from typing import NamedTuple

SYSTEM = (
    "You are the shop assistant of a small grocery. Answer briefly. Current time: 09:14:07. Read the cart before "
    "you change it, check stock before you promise anything, and never invent a price. Amounts are in euros."
)


def _tool(name, description, *fields):
    parameters = {"type": "object", "properties": {field: {"type": "string"} for field in fields}}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def _trip(call_id, name, arguments, result):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


def parent():
    cart = "The cart holds 3 items: " + ", ".join(f"{n} packs of oat biscuits at {n}.20 each" for n in range(1, 7))
    stock = "In stock: " + ", ".join(f"shelf {n} has {n * 3} jars of honey" for n in range(1, 7))
    return {
        "model": "smol",
        "max_tokens": 2,
        "messages": [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": "Add two jars of honey to my cart, if you have them."},
            *_trip("a", "read_cart", {"cart": "c-17"}, cart),
            *_trip("b", "check_stock", {"item": "honey", "shop": "north"}, stock),
            *_trip(
                "c",
                "add_item",
                {"item": "honey", "count": "2"},
                "Added two jars of honey. The cart now holds five items, and delivery is free.",
            ),
        ],
        "tools": [
            _tool("read_cart", "List what a cart holds.", "cart"),
            _tool("check_stock", "Count an item in a shop.", "item", "shop"),
            _tool("add_item", "Put an item in the cart.", "item", "count"),
        ],
    }


def child(change):
    """The next call: one more round trip, and one change."""
    body = copy.deepcopy(parent())
    body["messages"] += _trip("d", "read_cart", {"cart": "c-17", "short": "yes"}, "Five items, 31.40 in all.")
    change(body)
    return body


def _reverse(holder, key):
    holder[key] = dict(reversed(holder[key].items()))


def _arguments(text):
    return lambda body: body["messages"][6]["tool_calls"][0]["function"].update(arguments=text)


def _rename_calls(body):
    for message in body["messages"]:
        for call in message.get("tool_calls", ()):
            call["id"] += "2"
        if "tool_call_id" in message:
            message["tool_call_id"] += "2"


class Breaker(NamedTuple):
    change: object
    cause: str
    path: str
    offset: int | None
    prompt: int  # scripted counts, for a parent of 587 tokens
    cached: int


HARMLESS = {
    "nothing": lambda body: None,
    "temperature": lambda body: body.update(temperature=0.3),
    "tool_choice": lambda body: body.update(tool_choice="auto"),
    "message key order": lambda body: _reverse(body["messages"], 1),
    "wrapper key order": lambda body: _reverse(body["tools"], 1),
    "string to block": lambda body: body["messages"][0].update(content=[{"type": "text", "text": SYSTEM}]),
    "call ids": _rename_calls,
    "argument spacing": _arguments('{"item":"honey","count":"2"}'),
}
BREAKERS = {
    "clock": Breaker(
        lambda body: body["messages"][0].update(content=SYSTEM.replace(":07", ":36")),
        *("clock", "messages[0].content", SYSTEM.index(":07") + 1, 634, 234),
    ),
    "tool order": Breaker(
        lambda body: body["tools"].append(body["tools"].pop(1)), "tool-order", "tools[1].function.name", 0, 634, 81
    ),
    "schema key order": Breaker(
        lambda body: _reverse(body["tools"][1]["function"]["parameters"], "properties"),
        *("key-order", "tools[1].function.parameters.properties", None, 634, 105),
    ),
    "argument key order": Breaker(
        _arguments('{"count": "2", "item": "honey"}'),
        *("key-order", "messages[6].tool_calls[0].function.arguments", 2, 634, 524),
    ),
    "trim": Breaker(
        lambda body: body["messages"][3].update(content="The cart holds 3 items:…"),
        *("tool-result", "messages[3].content", 23, 574, 353),
    ),
    "window": Breaker(lambda body: body["messages"].__delitem__(slice(2, 4)), "window", "messages[2]", None, 521, 320),
}
SUB_AGENT = {"model": "smol", "max_tokens": 2, "messages": [{"role": "user", "content": "Name one kind of honey."}]}


def with_trailing_clock(body, time):
    return {**body, "messages": [*body["messages"], {"role": "user", "content": f"It is now {time} at the shop."}]}
