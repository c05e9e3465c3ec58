"""The parts of a curl command that sends a recorded request again. The page adds the body and the quoting."""

from folding.jsonvalue import JsonObject
from folding.reader import StoredCall

_LEFT_TO_CURL = ("accept-encoding", "content-length")
# Their values are never stored, so the command takes the key from $API_KEY.
_KEY_HEADERS = {
    "authorization": "Authorization: Bearer ",
    "x-api-key": "x-api-key: ",
    "api-key": "api-key: ",
    "x-goog-api-key": "x-goog-api-key: ",
}


def curl_head(call: StoredCall) -> JsonObject | None:
    """None where the recording does not say where the call went."""
    wire = call.wire
    if not str(wire.get("upstream")).startswith(("http://", "https://")):
        return None
    headers = wire.get("headers", {})
    left_out = _LEFT_TO_CURL if wire.get("encoded") else (*_LEFT_TO_CURL, "content-encoding")
    kept = {"content-type": "application/json"} if wire.get("length") else {}
    kept |= {name: value for name, value in headers.items() if value is not None and name not in left_out}
    query = "&".join(f"{name}={value}" for name, value in wire.get("query", ()) if value is not None)  # as encoded
    return {
        "method": wire["method"],
        "url": f"{call.url}?{query}" if query else call.url,
        "headers": [f"{name}: {value}" for name, value in kept.items() if not name.startswith("@")],  # @ names a file
        "keyHeader": next((start for name, start in _KEY_HEADERS.items() if name in headers), None),
    }
