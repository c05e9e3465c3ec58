"""Real providers' traffic passes through unchanged and comes back exactly."""

import json
import random

from replay.verify import verify
from tests.builders import replies
from tests.needs import need_shared


async def test_every_recorded_exchange(running, upstream):
    """Each case, cut at arbitrary points, reaches both sides unchanged, and its row says what the case expects."""
    rng, sent = random.Random(1), []
    for file in sorted(need_shared("traffic").glob("*/*/case.json")):
        case = json.loads(file.read_bytes())
        request, reply = (file.parent / "request.json").read_bytes(), next(file.parent.glob("response.*")).read_bytes()
        cuts = sorted([0, len(reply), *(rng.randrange(len(reply)) for _ in range(30))])
        chunks = [reply[start:end] for start, end in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
        upstream.respond = replies(chunks, case["status"], case["contentType"])
        response, body = await running.post(request or None, case["path"], method=case["method"])
        assert (response.status, body, upstream.seen[-1].body) == (case["status"], reply, request), file
        if not case["path"].endswith("/models"):
            sent.append((case, request, reply))
    session = await running.session()
    assert len(session.calls) == len(sent) >= 110
    for call, (case, request, reply) in zip(session.calls, sent, strict=True):
        assert (session.request_bytes(call), session.response_body(call)[0]) == (request, reply)
        blocks = call.response["blocks"] + call.response.get("dropped", [])
        for kind in {"text", "reasoning"} & case["expect"].keys():
            assert "".join(block["text"] for block in blocks if block["type"] == kind) == case["expect"][kind]
        assert ((call.response["reason"] or {}).get("kind") == "error") == ("error" in case)
    assert verify(session).ok
