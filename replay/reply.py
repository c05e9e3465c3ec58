"""A stored reply, assembled again from its bytes."""

from folding.apis import Reply, api_for, assemble, document_from_row
from folding.errors import LlmfoldError
from folding.jsonvalue import Json, loads
from folding.reader import Session, StoredCall, reading


def assembled(session: Session, call: StoredCall, body: bytes | None = None) -> Reply:
    """`body` saves reading it again."""
    body = session.response_body(call)[0] if body is None else body
    with reading(call):
        api, wire = api_for(call.wire["method"], call.wire["path"]), call.response_wire
        return assemble(api, body, status=wire["status"], content_type=wire["headers"].get("content-type", ""))


def reply_document(session: Session, call: StoredCall) -> Json:
    """The reply in its API's non-streaming shape."""
    if call.response is not None and not call.response_wire:
        return document_from_row(call.response)
    body, _ = session.response_body(call)
    if not body:
        raise LlmfoldError(f"The reply to call {call.seq} has no body.")
    document = assembled(session, call, body).document
    try:
        return loads(body) if document is None else document
    except ValueError:
        raise LlmfoldError(f"The reply to call {call.seq} is not JSON. --raw gives its bytes.") from None
