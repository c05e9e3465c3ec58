"""`--model` and `--set`: changes to a request's JSON."""

from folding.errors import LlmfoldError
from folding.jsonvalue import DECODER, Json, dumps
from proxy.jsonpath import JsonPath, Wildcard, path_text, read_path

Edit = tuple[JsonPath, Json]


def read_edit(text: str) -> Edit:
    """A value that is not JSON is text."""
    path, rest = read_path(text)
    if not path or not rest.startswith("=") or any(isinstance(step, Wildcard) for step in path):
        raise LlmfoldError(f"--set {text[:60]!r} is not PATH=VALUE, as in temperature=0 or messages[-1].content=Hello.")
    try:
        return path, DECODER.decode(rest[1:])
    except (ValueError, RecursionError):
        return path, rest[1:]


def edited(body: bytes, edits: list[Edit]) -> bytes:
    if not edits:
        return body
    try:
        request = DECODER.decode(body.decode("utf-8-sig"))  # keeps integers of any size
    except (ValueError, RecursionError):
        raise LlmfoldError("The request is not JSON, so it can only be sent as it is.") from None
    for path, value in edits:
        _set(request, path, value)
    return dumps(request)


def _set(holder: Json, path: JsonPath, value: Json) -> None:
    """Makes missing objects on the way. The index after a list's last appends."""
    for depth, step in enumerate(path):
        where, is_last = path_text(path[:depth]) or "the request", depth == len(path) - 1
        kind, fits = ("list", type(holder) is list) if isinstance(step, int) else ("object", type(holder) is dict)
        if not fits:
            raise LlmfoldError(f"Cannot set {path_text(path)}: {where} is no {kind}.")
        if isinstance(step, int):
            highest = len(holder) if is_last else len(holder) - 1
            if not -len(holder) <= step <= highest:
                raise LlmfoldError(f"Cannot set {path_text(path)}: the length of {where} is {len(holder)}.")
            if step == len(holder):
                holder.append(None)
        elif holder.get(step) is None:
            holder[step] = {}
        if is_last:
            holder[step] = value
        holder = holder[step]
