"""A row's `wire` as HTTP again, for whatever sends or shows a recorded call."""

from folding.jsonvalue import JsonObject

# Where clients put their key, and what stands before it there. No value of these is ever stored.
KEY_HEADERS = {"authorization": "Bearer ", "x-api-key": "", "api-key": "", "x-goog-api-key": ""}


def headers_of(wire: JsonObject) -> dict[str, str | None]:
    """None where the value was not stored. A body that was stored decoded loses the header that says otherwise."""
    headers = wire.get("headers", {})
    return {name: value for name, value in headers.items() if name != "content-encoding" or wire.get("encoded")}


def query_of(wire: JsonObject) -> str:
    """The parameters whose values were stored, as the client encoded them, with their `?`."""
    query = "&".join(f"{name}={value}" for name, value in wire.get("query", ()) if value is not None)
    return f"?{query}" if query else ""
