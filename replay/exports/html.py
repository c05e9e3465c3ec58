"""The inspector and a recording in one file that needs no network, and stays folded.

static/js/embedded.js reads these blocks of the page:
  object-N   JSON: a message with its parts, a top-level value or a tool list. Each is written once.
  call-SEQ   gzip and base64: a call's detail, sources and diff.
  reply-SEQ  gzip and base64: its reply as JSON, and as received.
  session    JSON: the rows, the findings, each message's first place, and `lists`: for each call, the call whose
             message list it starts from, and the splices (index, count removed, entry added) that make its own.
An entry says which object a message is, and where it leads.
"""

import base64
import gzip
import hashlib
from collections.abc import Callable, Hashable, Iterator
from itertools import compress, count
from operator import is_not

from folding.errors import LlmfoldError
from folding.jsonvalue import Json, JsonObject, dumps
from replay.analysis import Analysis, to_json
from replay.analysis.diff import diff
from replay.analysis.model import Call
from replay.exports.job import Export
from replay.inspector import assets, messages
from replay.inspector.detail import call_detail, request_body, tool_definitions
from replay.inspector.overview import findings, overview
from replay.reply import reply_document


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
    blocks = _Blocks(analysis)
    for call in calls:
        with job.despite_damage(analysis.session.call(call.seq)):
            blocks.add(call)
        yield from blocks.unwritten
        blocks.unwritten.clear()
    job.problems += [call.damage for call in calls if call.damage]
    found = findings(analysis, calls)
    index = overview(analysis, calls, calls)
    index.update(folder="export", parentFolder=None, inFlight=[], masked=job.masker.count or None)
    yield _plain("session", {"index": index, "findings": found, "lists": blocks.lists, "firsts": blocks.firsts})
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


class _Blocks:
    def __init__(self, analysis: Analysis) -> None:
        self.unwritten: list[bytes] = []
        self.lists: dict[str, Json] = {}
        self.firsts: list[tuple[int, int, messages.Place]] = []
        self._analysis = analysis
        self._numbers: dict[Hashable, int] = {}

    def add(self, call: Call) -> None:
        analysis, seq, session = self._analysis, call.seq, self._analysis.session
        stored = session.call(seq)
        pack: JsonObject = {"call": call_detail(analysis, seq), "fields": _tried(lambda: self._fields(seq))}
        if call.step:
            context = analysis.context(seq)
            listed = self._list(call)
            pack["others"] = {"reply": self._entry(seq, "reply", ("reply", seq))}
            if context.system:
                pack["others"]["system"] = self._entry(seq, "system", context.system)
            pack["tools"] = self._object(context.tools, lambda: tool_definitions(analysis, seq))
            pack["sources"] = to_json(analysis.sources(seq))
            pack["diff"] = _tried(lambda: to_json(diff(analysis, seq)))
            self.lists[str(seq)] = listed
        else:
            pack["body"] = _tried(lambda: request_body(analysis, seq))
        reply = _tried(lambda: reply_document(session, stored))
        stream = _tried(lambda: session.response_body(stored)[0])
        self.unwritten += _packed(f"call-{seq}", pack), _packed(f"reply-{seq}", {"reply": reply, "stream": stream})

    def _object(self, key: Hashable, read: Callable[[], Json]) -> int:
        if key not in self._numbers:
            self.unwritten.append(_plain(f"object-{len(self._numbers)}", read()))
            self._numbers[key] = len(self._numbers)
        return self._numbers[key]

    def _fields(self, seq: int) -> list[tuple[str, int]]:
        def number(value: Json) -> int:
            return self._object(hashlib.sha256(dumps(value)).digest(), lambda: value)

        session = self._analysis.session
        return [(key, number(value)) for key, value in session.request_fields(session.call(seq)).items()]

    def _entry(self, seq: int, at: messages.Place, key: Hashable) -> JsonObject:
        def content() -> JsonObject:
            message = messages.content(self._analysis, seq, at)
            places = dict(messages.strings(message["value"]))
            for part in message["parts"]:
                part["text"] = places.get(part["text"], part["text"])
            self.firsts.append((len(self._numbers), seq, at))
            return message

        return {"object": self._object(key, content), **messages.links(self._analysis, seq, at)}

    def _list(self, call: Call) -> JsonObject:
        """A message that the parent had in the same bytes keeps its entry."""
        context = self._analysis.context(call.seq)
        pieces = context.history.pieces()

        def entry(index: int) -> JsonObject:
            return self._entry(call.seq, index, pieces[index]) | {"kinds": messages.filter_mark(pieces[index])}

        if context.parent is None or context.on_server or str(call.parent) not in self.lists:
            return {"splices": [(index, 0, entry(index)) for index in range(len(pieces))]}
        old, splices = context.parent.history.pieces(), list[Json]()
        for start, stop in reversed(call.changes.disappeared):
            del old[start:stop]
            splices.append((start, stop - start))
        for start, stop in call.changes.new:
            old[start:start] = pieces[start:stop]
            splices += [(index, 0, entry(index)) for index in range(start, stop)]
        splices += [(index, 1, entry(index)) for index in compress(count(), map(is_not, pieces, old))]
        return {"base": call.parent, "splices": splices}
