"""The interface behind which each wire API lives. A new API subclasses `Api` and `Assembler` in one file."""

import json
import re
from contextlib import suppress

from folding.apis.view import Head, Message, Tool, object_of, plain_parts, text_of, tools_in
from folding.jsonvalue import Json, JsonObject, loads

ODD_SHAPE = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
LOOSE_DECODER = json.JSONDecoder(parse_constant=lambda _: None)


def loads_loosely(data: bytes | bytearray) -> Json:
    """As `loads`, with null for the NaN and Infinity that Python servers write."""
    try:
        return loads(data)
    except ValueError:
        with suppress(RecursionError):
            if b"NaN" in data or b"Infinity" in data:
                return LOOSE_DECODER.decode(data.decode())
        raise


def text_after(keys: bytes) -> re.Pattern[bytes]:
    """Finds a JSON string that is not empty, under one of these keys."""
    return re.compile(rb'"(?:%b)": ?"((?:[^"\\]+|\\.)++)"' % keys)


def joined(fragments: list[str]) -> str:
    """Join deltas, and with them the halves of any character that was split between two."""
    text = "".join(fragments)
    return text if text.isascii() else text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def tool_call(call_id: Json, name: Json, arguments: str) -> JsonObject:
    return {"type": "tool-call", "id": text_of(call_id), "name": text_of(name), "arguments": arguments}


class Assembler:
    """Gathers one reply. It is given either events or one whole document, and then asked for the result."""

    # With these and `only_text`, runs of events are merged before they are parsed (see runs.py).
    text_field: re.Pattern[bytes] | None = None
    padding: tuple[bytes, re.Pattern[bytes]]  # how it starts, and all of it

    def __init__(self) -> None:
        self.ended = False  # the content reached its end, whatever the socket did
        self.knows_end = True  # the stream has a last event, so that `ended` can be trusted
        self.out_of_tokens = False
        self.finish = ""
        self.error: Json = None
        self.usage: JsonObject = {}
        self.envelope: JsonObject = {}  # the reply's top-level fields

    def event(self, payload: JsonObject) -> bool:
        """Take one event, and say whether it carried output. May raise on a shape that it cannot read."""
        raise NotImplementedError

    def only_text(self, payload: JsonObject) -> Json:
        """The text of an event that does nothing but extend one text, else None. May raise, as `event` may."""
        raise NotImplementedError

    def whole(self, document: JsonObject) -> None:
        raise NotImplementedError

    def done(self) -> None:
        """The stream said `[DONE]`."""
        self.ended = True

    def result(self) -> tuple[list[JsonObject], JsonObject | None]:
        """All blocks, and the reply in the API's non-streaming shape."""
        raise NotImplementedError


class Api:
    """One wire API: how to assemble its replies, and how to see its requests neutrally."""

    name: str
    assembler: type[Assembler]
    is_step = True  # of a conversation
    echoes_request = False  # replies repeat the tools and instructions
    splits_replies = False  # one reply comes back as several entries of the list
    fetches_stored = False  # replies were generated, and paid for, by an earlier call
    system_key = ""
    cache_mark = ""  # the field without which nothing is cached, where caching is not automatic

    def message(self, value: Json) -> Message:
        """One entry of the conversation list. Accepts any JSON."""
        raise NotImplementedError

    def tools(self, value: Json) -> tuple[Tool, ...]:
        return tools_in(value, "tools")

    def head(self, top: JsonObject) -> Head:
        """`top` is the request's other top-level fields, with references resolved."""
        system = plain_parts(top.get(self.system_key), self.system_key) if self.system_key else []
        parameters = {key: value for key, value in top.items() if key != self.system_key}
        return Head(Message("system", tuple(system)) if system else None, None, parameters)


def error_in(payload: JsonObject) -> Json:
    """The error that an event or a document reports, if any. Empty values are no error."""
    error = payload.get("error")
    if error and (type(error) is not dict or any(error.values())):
        return error
    return payload if "error" in (payload.get("type"), payload.get("object")) else None


def merge_filled(into: JsonObject, update: Json) -> None:
    into.update({key: value for key, value in object_of(update).items() if value is not None or key not in into})
