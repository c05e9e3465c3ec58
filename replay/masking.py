"""Replaces secrets with placeholders, in exports and cassettes alike, and puts them back.

A placeholder comes from a hash of its secret: the same everywhere, and different for different secrets.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from folding import layout
from folding.bodies import Chunks
from folding.errors import DamagedError
from folding.jsonvalue import DECODER, Json, dumps, loads
from folding.reader import Session
from folding.rows import Log
from replay.secrets import MIN_LENGTH, Secret, secrets_in
from replay.splices import Splice, spliced, spliced_chunks, stream_splices, without_logprobs
from replay.terminal import counted

PLACEHOLDER = r"\[masked:[0-9a-f]{14}\]"

_PLACEHOLDER = re.compile(PLACEHOLDER.encode())
_NEEDLESS_ESCAPE = re.compile(rb"\\(?:/|u00[2-7])")
_UNBROKEN = re.compile(rb"[!#-&(-\[\]-~]{%d,}" % MIN_LENGTH)
_FEW = 100


def placeholder(secret: bytes) -> bytes:
    return b"[masked:%b]" % hashlib.sha256(b"llmfold " + secret).hexdigest()[:14].encode()


def recognised(data: bytes, lengths: dict[bytes, int]) -> Iterator[bytes]:
    """The secrets in this JSON of which only placeholder and length are known. It hashes every possible place."""
    for run in set(_UNBROKEN.findall(_respelled(data))):
        for length in set(lengths.values()):
            texts = (run[start : start + length] for start in range(len(run) - length + 1))
            yield from (text for text in texts if placeholder(text) in lengths)


def _respelled(data: bytes) -> bytes:
    """Some encoders escape `/`, `+` or quotes."""
    if _NEEDLESS_ESCAPE.search(data):
        with suppress(ValueError, RecursionError):
            return dumps(DECODER.decode(data.decode("utf-8-sig")))  # keeps integers of any size
    return data


def _unsplit_requests(session: Session) -> Iterator[bytes]:
    for call in session.calls:
        if "body" in call.wire:
            with suppress(DamagedError):
                yield session.request_bytes(call)


class Masker:
    """Masks what it is given, and counts. A secret that it has met is masked wherever it turns up later."""

    def __init__(self, known: dict[bytes, bytes] | None = None) -> None:
        self.known = dict(known or {})  # secrets with no shape of their own, each with the one it is part of
        self.originals: dict[bytes, bytes] = {}  # by placeholder
        self.masked: set[bytes] = set()
        self._wholes: dict[bytes, bytes] = {}
        self._by_start: dict[bytes, list[bytes]] = {}
        self._indexed = 0

    @property
    def count(self) -> int:
        """Distinct secrets that were masked."""
        return len(self.masked)

    def summary(self) -> str:
        return f"Masked {counted(self.count, 'secret')}."

    def learn(self, session: Session) -> bool:
        """Meet a session's secrets first, so that they are also masked before the place that gives them away.

        Returns whether its rows and objects may hold any.
        """
        found, names = False, (layout.OBJECTS, layout.REQUESTS, layout.RESPONSES)
        lines = (line for name in names for _, line in Log(session.folder / name).read_on())
        for text in chain(lines, _unsplit_requests(session)):
            scout = Masker()
            found |= scout.json(text) is not text
            self.known.update(scout.known)
        return found or bool(self.known)

    def placed_in(self, output: bytes) -> set[bytes]:
        """The secrets whose placeholders stand in `output`."""
        found = set(_PLACEHOLDER.findall(output)) if self._wholes else set()
        return {self._wholes[mark] for mark in found if mark in self._wholes}

    def text(self, text: str) -> str:
        data = text.encode(errors="surrogatepass")
        return text if (masked := self.data(data)) is data else masked.decode(errors="surrogatepass")

    def value(self, value: Json) -> Json:
        """Any JSON value. It is not changed in place."""
        data = dumps(value)
        return value if (masked := self.data(data)) is data else loads(masked)

    def data(self, data: bytes) -> bytes:
        """Text of any kind. Like the other methods, it returns its very argument if that holds no secret."""
        masked = spliced(data, self._splices(data))
        return data if masked is data else spliced(masked, self._splices(masked))  # one may have hidden the next

    def json(self, data: bytes) -> bytes:
        """A request, or a piece of one, as it was spelled."""
        plain = _respelled(data)
        return data if (masked := self.data(plain)) is plain else masked

    def reply(self, body: bytes, chunks: Chunks | None = None) -> tuple[bytes, Chunks]:
        """A reply's body, streamed or not, and its chunks to fit. A secret may lie across a stream's events."""
        chunks, known = chunks or [], len(self.known)
        for find in (lambda data: stream_splices(data, self._splices), self._document_splices):
            splices = find(body)
            body, chunks = spliced(body, splices), spliced_chunks(chunks, splices)
        # Its reasoning may hold a secret that only its answer names.
        return self.reply(body, chunks) if len(self.known) > known else (body, chunks)

    def known_in(self, data: bytes) -> dict[bytes, bytes]:
        """The secrets that were met before and stand in this JSON. Far quicker than masking it."""
        plain = _respelled(data)
        return {plain[start:end]: whole for start, end, whole, _ in self._known_in(plain)}

    def _document_splices(self, body: bytes) -> list[Splice]:
        if not body.lstrip().startswith((b"{", b"[")):
            return self._splices(body)
        masked = self.json(body)
        return [] if masked is body else [(0, len(body), without_logprobs(masked))]

    def _splices(self, data: bytes) -> list[Splice]:
        secrets = list(secrets_in(data))
        shaped = {secret.start for secret in secrets if not secret.plain}
        secrets = [secret for secret in secrets if not (secret.plain and secret.start in shaped)]
        for start, end, whole, plain in secrets:
            if plain and end - start >= MIN_LENGTH:
                self.known.setdefault(data[start:end], whole)
        splices: list[Splice] = []
        for start, end, whole, _ in sorted([*secrets, *self._known_in(data)], key=lambda s: (s.start, -s.end)):
            if not splices or start >= splices[-1][1]:
                splices.append((start, end, placeholder(data[start:end])))
                self.originals[splices[-1][2]], self._wholes[splices[-1][2]] = data[start:end], whole
                self.masked.add(whole)
        return splices

    def _known_in(self, data: bytes) -> Iterator[Secret]:
        texts: Iterable[bytes] = self.known
        if len(self.known) > _FEW:  # a search for each would cost their number times the text
            for text in islice(reversed(self.known), len(self.known) - self._indexed):
                self._by_start.setdefault(text[:MIN_LENGTH], []).append(text)
            self._indexed = len(self.known)
            runs = set(_UNBROKEN.findall(data))
            starts = (run[at : at + MIN_LENGTH] for run in runs for at in range(len(run) - MIN_LENGTH + 1))
            texts = [
                text for start in set(filter(self._by_start.__contains__, starts)) for text in self._by_start[start]
            ]
        for text in texts:
            end = 0
            while (start := data.find(text, end)) >= 0:
                end = start + len(text)
                yield Secret(start, end, self.known[text], True)


class Unmasked(Masker):
    """Keeps everything."""

    def summary(self) -> str:
        return "Nothing is masked."

    def learn(self, session: Session) -> bool:
        return False

    def json(self, data: bytes) -> bytes:
        return data

    def reply(self, body: bytes, chunks: Chunks | None = None) -> tuple[bytes, Chunks]:
        return body, chunks or []

    def _splices(self, data: bytes) -> list[Splice]:
        return []


def restored(body: bytes, chunks: Chunks, originals: dict[bytes, bytes]) -> tuple[bytes, Chunks]:
    """A masked reply with the secrets put back that `originals` has."""
    found = _PLACEHOLDER.finditer(body) if originals else ()
    splices = [(*match.span(), originals[match[0]]) for match in found if match[0] in originals]
    return spliced(body, splices), spliced_chunks(chunks, splices)
