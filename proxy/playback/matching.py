"""Gives each request a key that is equal exactly when two requests match. It costs only what is new in a request."""

import hashlib
import json
from dataclasses import dataclass

from folding.frame import Ref, shared_start
from proxy.playback.hiding import Hider, View
from proxy.playback.pieces import Pieces, parse
from proxy.playback.rules import Normaliser, Paths, Rules, descend
from replay.masking import Masker

IGNORED = b""


@dataclass(slots=True)
class Keyed:
    key: bytes
    target: str
    fields: dict[str, bytes]  # a digest of each that is compared
    messages: list[bytes]
    shared: int  # messages, with the request that was keyed before this one
    view: View


class Keys:
    def __init__(self, rules: Rules) -> None:
        self.normaliser = Normaliser(rules)
        self.hider = Hider()
        self._digests: dict[tuple[Ref, Paths, bytes | None], bytes] = {}
        # Of the last request: its messages, a digest of each, and a running digest after each.
        self._refs: list[Ref] = []
        self._messages: list[bytes] = []
        self._chain = [b""]
        self._setting: tuple[View, Paths] | None = None

    def key(self, pieces: Pieces) -> Keyed:
        shared, paths = shared_start(self._refs, pieces.messages), self.normaliser.paths
        view = self.hider.view(pieces, shared)
        fields = {"": self._digest(pieces, view, pieces.whole, paths)} if pieces.whole else {}
        for name, ref in pieces.fields.items():
            if () not in descend(paths, name):
                fields[name] = self._digest(pieces, view, ref, paths) if ref else b"list"
        in_list = descend(paths, pieces.list_key or "")
        if self._setting != (view, in_list):
            shared = 0
        messages, chain = self._messages[:shared], self._chain[: shared + 1]
        for index in range(shared, len(pieces.messages)):
            below = in_list and descend(in_list, index)
            digest = IGNORED if () in below else self._digest(pieces, view, pieces.messages[index], below)
            messages.append(digest)
            chain.append(hashlib.sha256(chain[-1] + digest).digest() if digest else chain[-1])
        self._refs, self._messages, self._chain, self._setting = pieces.messages, messages, chain, (view, in_list)
        target = self.normaliser.text(Masker().text(pieces.target))
        summary = ascii((target, pieces.whole is None, sorted(fields.items()), chain[-1]))
        return Keyed(hashlib.sha256(summary.encode()).digest(), target, fields, messages, shared, view)

    def _digest(self, pieces: Pieces, view: View, ref: Ref, paths: Paths) -> bytes:
        known = (ref, paths, view.masked.get(ref))
        if known not in self._digests:
            text = view.text(pieces, ref)
            try:
                spelled = json.dumps(self.normaliser.value(parse(text), paths), sort_keys=True)
            except (ValueError, RecursionError):
                spelled = "bytes " + self.normaliser.text(text.decode(errors="surrogateescape"))
            self._digests[known] = hashlib.sha256(spelled.encode(errors="surrogateescape")).digest()
        return self._digests[known]
