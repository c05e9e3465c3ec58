"""The parts of a curl command that sends a recorded request again. The page adds the body and the quoting."""

from folding.jsonvalue import JsonObject
from folding.reader import StoredCall
from replay.wire import KEY_HEADERS, headers_of, query_of

_LEFT_TO_CURL = ("accept-encoding", "content-length")


def curl_head(call: StoredCall) -> JsonObject | None:
    """None where the recording does not say where the call went."""
    wire = call.wire
    if not str(wire.get("upstream")).startswith(("http://", "https://")):
        return None
    headers = headers_of(wire)
    kept = {"content-type": "application/json"} if wire.get("length") else {}
    kept |= {name: value for name, value in headers.items() if value is not None and name not in _LEFT_TO_CURL}
    key_headers = (f"{name.title()}: {scheme}" for name, scheme in KEY_HEADERS.items() if name in headers)
    return {
        "method": wire["method"],
        "url": call.url + query_of(wire),
        "headers": [f"{name}: {value}" for name, value in kept.items() if not name.startswith("@")],  # @ names a file
        "keyHeader": next(key_headers, None),  # the page adds $API_KEY
    }
