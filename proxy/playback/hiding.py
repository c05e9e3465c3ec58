"""Masks requests piece by piece, for matching and for the cassette alike.

What is masked depends on the request and the cassette alone, never on which requests came before.
"""

from dataclasses import dataclass, field
from itertools import chain

from folding.frame import Ref
from folding.jsonvalue import dumps
from proxy.playback.pieces import Pieces
from replay.masking import Masker, placeholder, recognised
from replay.splices import Splice, spliced

SWEPT = "masked"  # in session.json: the length of each secret that sweep.py masked, by its placeholder

_RECENT_VIEWS = 8


@dataclass(slots=True, eq=False)
class View:
    """How pieces are masked in requests that give the same secrets away."""

    known: dict[bytes, bytes]
    seen: set[Ref] = field(default_factory=set)
    masked: dict[Ref, bytes] = field(default_factory=dict)  # only the pieces that change

    def text(self, pieces: Pieces, ref: Ref) -> bytes:
        return self.masked.get(ref) or pieces.text(ref)


class Hider:
    def __init__(self) -> None:
        self.met = Masker()  # every secret so far, which replies may repeat
        self.sought: dict[bytes, int] = {}  # the cassette's SWEPT, until they turn up
        self._swept = Masker()
        self._plain = View({})
        self._gives_away: dict[Ref, dict[bytes, bytes]] = {}
        self._views: dict[frozenset[bytes], View] = {}

    def view(self, pieces: Pieces, seen_messages: int = 0) -> View:
        """`seen_messages` says how many messages the request shares with one that was given before."""
        others = [ref for ref in (*pieces.fields.values(), pieces.whole) if ref]
        for ref in [*others, *pieces.messages[seen_messages:]]:
            if ref not in self._plain.seen and (known := self._secrets_of(ref, pieces.text(ref))):
                self._gives_away[ref] = known
        if not self._gives_away:
            return self._plain
        refs = {*others, *pieces.messages}
        known = {text: whole for ref in refs & self._gives_away.keys() for text, whole in self._gives_away[ref].items()}
        if not known:
            return self._plain
        view = self._views.pop(frozenset(known), None) or View(known)
        self._views = dict([*self._views.items(), (frozenset(known), view)][-_RECENT_VIEWS:])
        finder = Masker(known)
        for ref in refs - view.seen:
            text = pieces.text(ref)
            if ref in self._plain.masked or finder.known_in(text):
                self._mask(view, ref, text)
            view.seen.add(ref)
        return view

    def _secrets_of(self, ref: Ref, text: bytes) -> dict[bytes, bytes]:
        named = self._mask(self._plain, ref, text)
        if self.sought:
            # Most turn up under their name first, which spares the slow search.
            for secret in chain(named, recognised(text, self.sought)):
                if self.sought.pop(placeholder(secret), None):
                    self._swept.known[secret] = named.get(secret, secret)
        return self._swept.known_in(text) | named if self._swept.known else named

    def _mask(self, view: View, ref: Ref, text: bytes) -> dict[bytes, bytes]:
        masker = Masker(view.known)
        if (masked := masker.json(text)) is not text:
            view.masked[ref] = masked
            self.met.known.update(masker.known)
            self.met.originals.update(masker.originals)
            self.met.masked.update(masker.masked)
        view.seen.add(ref)
        return masker.known


def masked_body(pieces: Pieces, view: View, body: bytes) -> bytes:
    """The body to store, or `body` itself if it holds no secret."""
    if not view.masked:
        return body
    if (split := pieces.split) is None:
        return Masker(view.known).json(body)
    splices: list[Splice] = [
        (end - piece.size, end, view.masked[ref])
        for ref, piece, end in zip(pieces.messages, split.messages, split.ends, strict=True)
        if ref in view.masked
    ]
    for key, (piece, end) in split.fields.items():
        if text := view.masked.get(pieces.fields[key] or ""):
            name = Masker(view.known).data(dumps(key))
            splices.append((end - piece.size, end, text[len(name) + len("{:") : -1]))
    return spliced(body, sorted(splices))
