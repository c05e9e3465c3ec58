"""A session whose every reading comes out masked, so that no exporter can cut a secret in two or miss one."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from folding import layout
from folding.bodies import Chunks
from folding.frame import Frame, Ref, RequestHasher
from folding.jsonvalue import Json, dumps, loads
from folding.objects import Objects
from folding.reader import Session, StoredCall, reading
from replay.masking import Masker, Unmasked

_CACHE_BYTES = 64 << 20
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')


class _MaskedObjects(Objects):
    """Keeps spellings, within a bound: unfolding asks for the same ones in call after call."""

    def __init__(self, path: Path, masker: Masker) -> None:
        super().__init__(path)
        self._masker = masker
        self._cache: dict[Ref, bytes] = {}
        self._cached_bytes = 0

    def values(self, refs: Iterable[Ref]) -> Iterator[Json]:
        return map(self._masker.value, super().values(refs))

    def spellings(self, refs: Iterable[Ref]) -> Iterator[bytes]:
        refs = list(refs)
        if self._cached_bytes > _CACHE_BYTES:
            self._cache, self._cached_bytes = {}, 0
        missing = list(set(refs).difference(self._cache))
        for ref, text in zip(missing, super().spellings(missing), strict=True):
            self._cache[ref] = self._masker.json(text)
            self._cached_bytes += len(text) + 100
        return map(self._cache.__getitem__, refs)


def _masked_fragment(masker: Masker, part: Json) -> Json:
    """A frame's text is no JSON by itself, so its strings lose their needless escapes one by one."""
    if not isinstance(part, str):
        return part
    return masker.text(_STRING.sub(lambda found: dumps(loads(found[0])).decode(), part))


class MaskedSession(Session):
    """As the folder was when it was opened. Refs, sizes and hashes are the stored ones."""

    def __init__(self, folder: Path, masker: Masker) -> None:
        self._stored = Session(folder)
        self._masker = masker
        self._sha256 = RequestHasher("sha256")
        self._reply = lru_cache(1)(lambda index: masker.reply(*self._stored.response_body(self._stored.calls[index])))
        rows = masker if masker.learn(self._stored) else Unmasked()
        vars(self).update(vars(self._stored))  # a second reading could find calls that `learn` has not seen
        self.info = masker.value(self.info)
        self.objects = _MaskedObjects(folder / layout.OBJECTS, rows)
        self.calls = [
            replace(call, request=rows.value(call.request), response=rows.value(call.response)) for call in self.calls
        ]
        for call, stored in zip(self.calls, self._stored.calls, strict=True):
            if "frame" in call.wire and call.request["top"] != stored.request["top"]:
                with suppress(TypeError, ValueError):
                    call.wire["frame"] = [_masked_fragment(masker, part) for part in stored.wire["frame"]]
        self._by_seq = {call.seq: call for call in self.calls}

    def refresh(self) -> list[StoredCall]:
        return []

    def request_bytes(self, call: StoredCall) -> bytes:
        stored, objects = self._stored.calls[call.index], self._stored.objects
        if "frame" not in stored.wire:
            return self._masker.json(self._stored.request_bytes(stored))
        with reading(call):
            frame, refs = Frame.from_json(stored.wire["frame"]), self.messages(call)
            digest = self._sha256.digest(
                frame,
                refs,
                lambda ref: [objects.spelling(ref)],
                lambda first, last: [frame.separator.join(objects.spellings(refs[first:last]))],
            )
            if digest != stored.wire["sha256"]:
                raise ValueError("the rebuilt bytes do not match their SHA-256")
            return self._fill(Frame.from_json(call.wire["frame"]), refs)

    def response_body(self, call: StoredCall) -> tuple[bytes, Chunks]:
        return self._reply(call.index)
