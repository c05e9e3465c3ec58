"""The inspector and a recording in one file that needs no network, and stays folded.

static/js/embedded.js reads these blocks of the page:
  object-N   JSON: a message with its parts, a top-level value or a tool list. Each is written once.
  call-SEQ   gzip and base64: a call's detail and diff. Its message list is runs of numbers in `entries`.
  reply-SEQ  gzip and base64: its reply as JSON, and as received.
  session    JSON: the rows, the findings, and `entries`: which object a message is, and where it leads.
"""

import base64
import gzip
import hashlib
from collections.abc import Callable, Hashable, Iterator

from folding.errors import LlmfoldError
from folding.jsonvalue import Json, JsonObject, dumps
from replay.analysis import Analysis, to_json
from replay.analysis.diff import diff
from replay.analysis.model import Call
from replay.analysis.pieces import Piece
from replay.exports.job import Export
from replay.inspector import assets, messages
from replay.inspector.detail import call_detail, request_body, tool_definitions
from replay.inspector.overview import findings, overview
from replay.reply import reply_document

Listed = tuple[list[Piece], list[int]]  # a call's messages, and their numbers in `entries`


def write(job: Export) -> Iterator[bytes]:
    analysis = job.analysis
    calls = [analysis.call(stored.seq) for stored in job.calls]
    script, style = assets.script(), assets.style()
    policy = (
        f"default-src 'none'; script-src {_allowed(script)}; style-src {_allowed(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    head = f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n<style>{style}</style>'
    opening, end, closing = assets.page(head).partition("</body>")
    yield opening.encode()
    blocks = _Blocks(analysis, calls)
    for call in calls:
        with job.despite_damage(analysis.session.call(call.seq)):
            yield from blocks.of(call)
    job.problems += [call.damage for call in calls if call.damage]
    found = findings(analysis, calls)
    index = overview(analysis, calls, calls) | {"folder": "export", "inFlight": [], "masked": job.masker.count or None}
    yield _plain("session", {"index": index, "findings": found, "entries": blocks.entries})
    yield f'<script type="module">{script}</script>{end}{closing}'.encode()


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _plain(name: str, value: Json) -> bytes:
    """With no `<` left, nothing recorded can end the element."""
    text = dumps(value).replace(b"<", b"\\u003c")
    return b'<script type="application/json" id="%b">%b</script>\n' % (name.encode(), text)


def _packed(name: str, value: Json) -> bytes:
    text = base64.b64encode(gzip.compress(dumps(value), 6, mtime=0))
    return b'<script type="application/gzip" id="%b">%b</script>\n' % (name.encode(), text)


def _tried(read: Callable[[], Json]) -> JsonObject:
    """What cannot be read becomes the error that the page shows in its place."""
    try:
        value = read()
    except (LlmfoldError, ValueError) as error:
        return {"error": str(error)}
    return {"value": value.decode(errors="replace") if isinstance(value, bytes) else value}


def _runs(numbers: list[int]) -> list[list[int]]:
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number:
            runs[-1][1] += 1
        else:
            runs.append([number, number + 1])
    return runs


class _Blocks:
    def __init__(self, analysis: Analysis, calls: list[Call]) -> None:
        self.entries: list[JsonObject] = []
        self._analysis = analysis
        self._numbers: dict[Hashable, int] = {}
        self._unwritten: list[bytes] = []
        self._last_child = {call.parent: call.seq for call in calls}
        self._listed: dict[int | None, Listed] = {}  # of the calls whose children are still to come

    def of(self, call: Call) -> Iterator[bytes]:
        analysis, seq, session = self._analysis, call.seq, self._analysis.session
        stored = session.call(seq)
        pack = {"call": call_detail(analysis, seq), "runs": [], "fields": _tried(lambda: self._fields(seq))}
        if call.step:
            context = analysis.context(seq)
            pack["runs"] = _runs(self._list(call))
            pack["others"] = {"reply": self._entry(seq, "reply", ("reply", seq))}
            if context.system:
                pack["others"]["system"] = self._entry(seq, "system", context.system)
            pack["tools"] = self._object(context.tools, lambda: tool_definitions(analysis, seq))
            pack["diff"] = _tried(lambda: to_json(diff(analysis, seq)))
        else:
            pack["body"] = _tried(lambda: request_body(analysis, seq))
        yield from self._unwritten
        self._unwritten.clear()
        yield _packed(f"call-{seq}", pack)
        reply, stream = (
            _tried(lambda: reply_document(session, stored)),
            _tried(lambda: session.response_body(stored)[0]),
        )
        yield _packed(f"reply-{seq}", {"reply": reply, "stream": stream})

    def _object(self, key: Hashable, read: Callable[[], Json]) -> int:
        if key not in self._numbers:
            self._unwritten.append(_plain(f"object-{len(self._numbers)}", read()))
            self._numbers[key] = len(self._numbers)
        return self._numbers[key]

    def _fields(self, seq: int) -> list[tuple[str, int]]:
        def number(value: Json) -> int:
            return self._object(hashlib.sha256(dumps(value)).digest(), lambda: value)

        session = self._analysis.session
        return [(key, number(value)) for key, value in session.request_fields(session.call(seq)).items()]

    def _entry(self, seq: int, at: messages.Place, key: Hashable) -> int:
        def content() -> JsonObject:
            message = messages.content(self._analysis, seq, at)
            places = dict(messages.strings(message["value"]))
            for part in message["parts"]:
                part["text"] = places.get(part["text"], part["text"])
            return message

        first = {} if key in self._numbers else {"first": [seq, at]}
        self.entries.append(
            {"piece": self._object(key, content), "links": messages.links(self._analysis, seq, at), **first}
        )
        return len(self.entries) - 1

    def _list(self, call: Call) -> list[int]:
        """A message that the parent had in the same bytes keeps its entry."""
        context = self._analysis.context(call.seq)
        pieces, numbers = context.history.pieces(), list[int]()
        old_pieces, old_numbers = self._listed.get(call.parent, ([], []))
        if old_pieces and not context.on_server:
            old_pieces, old_numbers = list(old_pieces), list(old_numbers)
            for start, stop in reversed(call.changes.disappeared):
                del old_pieces[start:stop], old_numbers[start:stop]
            for start, stop in call.changes.new:
                old_pieces[start:start], old_numbers[start:start] = pieces[start:stop], [-1] * (stop - start)
        else:
            old_pieces, old_numbers = pieces, [-1] * len(pieces)
        for index, (piece, old, number) in enumerate(zip(pieces, old_pieces, old_numbers, strict=True)):
            numbers.append(number if piece is old and number >= 0 else self._entry(call.seq, index, piece))
        if self._last_child[call.parent] == call.seq:
            self._listed.pop(call.parent, None)
        if call.seq in self._last_child:
            self._listed[call.seq] = pieces, numbers
        return numbers
