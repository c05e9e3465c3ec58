"""python -m tests.faults.fuzz TARGET FOLDER [libFuzzer's flags]. FOLDER gets the seeds and any failing input."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["folding", "replay"]):
    from folding import layout
    from folding.apis import Cut, api_named, assemble
    from folding.errors import LlmfoldError
    from folding.fold import Fold
    from folding.frame import Frame
    from folding.jsonvalue import canonical, dumps, loads
    from folding.reader import Session
    from folding.sse import SseParser
    from replay.verify import verify

from tests.benchmarks import traffic
from tests.builders import SessionBuilder, chat_request, chat_stream

APIS = ["chat", "responses", "messages", "other"]
FILES = [layout.REQUESTS, layout.RESPONSES, layout.OBJECTS, layout.INFO, layout.LOSSES, layout.BODIES]
REQUESTS = [
    chat_request("a", "é🙂", temperature=1.0, tools=[{"name": "t"}]),
    b'{ "messages": [\n {"content": "\\u0061", "role": "user"},\n 1e3 ], "x": {"$dshRef": "y"} }',
]


def splitter(data):
    """A body that is split, also after a similar one, is rebuilt exactly from what would be stored."""
    fold, stored = Fold(), {}
    for body in data.split(b"\0")[:3]:
        try:
            split = fold.splitter.split(body, "messages")
        except ValueError:
            continue
        frame = Frame.from_json(loads(dumps(fold.fold(split, echoed=False).wire["frame"])))
        stored = {line[6:46].decode(): line[52:-1] for line in b"".join(fold.pending).split(b"\n")}

        def spelled(part, stored=stored):
            if isinstance(part, bytes):
                return part
            return stored[part] if len(part) == 40 else loads(stored[part[40:]]).encode()

        messages = frame.separator.join(map(spelled, fold.history))
        assert b"".join([*map(spelled, frame.before), messages, *map(spelled, frame.after)]) == body
        canonical(json.loads(body.decode("utf-8-sig")))


def sse(data):
    """The events are the same wherever the stream is cut."""
    size, stream = data[0] % 16 + 1 if data else 1, data[1:]
    whole, pieces = SseParser(), SseParser()
    events = [event for start in range(0, len(stream), size) for event in pieces.feed(stream[start : start + size])]
    assert events + pieces.finish() == whole.feed(stream) + whole.finish()


def assemblers(data):
    """Any reply gives a row that can be stored."""
    choice = data[0] if data else 0
    cut = Cut("aborted", "gone", "GONE") if choice & 4 else None
    kind = "application/json" if choice & 16 else "text/event-stream"
    reply = assemble(
        api_named(APIS[choice & 3]), data[1:], status=400 if choice & 8 else 200, content_type=kind, cut=cut
    )
    assert isinstance(loads(dumps(reply.row()))["blocks"], list)
    dumps(reply.document)


def reader(data):
    """With any one file replaced, a session opens and verifies, or fails with an error of our own."""
    path = store / FILES[data[0] % len(FILES) if data else 0]
    path.write_bytes(data[1:])
    with suppress(LlmfoldError):
        session = Session(store)
        verify(session)
        for call in session.calls:
            for read in (session.request_bytes, session.request_fields, session.response_body, session.messages):
                with suppress(LlmfoldError):
                    read(call)
    path.write_bytes(files[path.name])


def seeds(target):
    text = traffic.Text(1)
    if target == "splitter":
        return [*REQUESTS, b"\0".join([REQUESTS[0], REQUESTS[0].replace(b"}]", b"},7]", 1)])]
    if target == "reader":
        return [bytes([index]) + files[name] for index, name in enumerate(FILES)]
    streams = [traffic.chat_reply(text), traffic.responses_reply(text, []), traffic.messages_reply(text)]
    call = (
        b'data: {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"{"}}]}}]}'
    )
    return [
        *(bytes([api]) + b"".join(events[:5] + events[-4:]) for api, events in enumerate(streams)),
        b"\0" + call + b"\r\n\r\n: note\r\nevent: error\r\ndata: {}\r\n\r\n",
        b'\x10{"choices":[{"message":{"content":"a"},"finish_reason":"stop"}],"usage":{"prompt_tokens":1}}',
    ]


if __name__ == "__main__":
    target, folder, *flags = sys.argv[1:]
    corpus, store = Path(folder) / "corpus", Path(folder) / "store"
    corpus.mkdir(parents=True, exist_ok=True)
    builder = SessionBuilder(store)
    for request in [*REQUESTS, b"not JSON"]:
        builder.add(request, chat_stream("hi"))
    with builder.writer.transaction() as writer:
        writer.add_loss(0, 1)
    files = {name: (store / name).read_bytes() for name in FILES}
    for number, seed in enumerate(seeds(target)):
        (corpus / str(number)).write_bytes(seed)
    atheris.Setup([target, str(corpus), f"-artifact_prefix={folder}/", *flags], globals()[target])
    atheris.Fuzz()
