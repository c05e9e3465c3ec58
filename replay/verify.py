"""Proves a recording: every object, every canonical hash, and the exact bytes of requests and replies."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from folding import layout
from folding.errors import DamagedError
from folding.frame import HASH_LENGTH, Frame, Ref, RequestHasher
from folding.jsonvalue import JsonObject, canonical
from folding.reader import Session, StoredCall, reading
from folding.rows import Log, content_crc, parse_row, ref_in
from replay.terminal import counted

_CACHE_BYTES = 128 << 20
_SHOWN_PROBLEMS = 20


@dataclass
class Verdict:
    objects: int = 0
    requests: int = 0
    responses: int = 0
    lost_calls: int = 0  # that a writer could not store
    exact: bool = False  # whether there were wire bytes to prove
    bad_calls: dict[int, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.bad_calls and not self.problems

    def to_json(self) -> JsonObject:
        counts = {"objects": self.objects, "requests": self.requests, "responses": self.responses}
        counts["lostCalls"] = self.lost_calls
        bad = [{"seq": seq, "problem": problem} for seq, problem in self.bad_calls.items()]
        return {"ok": self.ok, **counts, "exactBytes": self.exact, "badCalls": bad, "problems": self.problems}

    def lines(self) -> list[str]:
        if not self.ok:
            bad = f"{len(self.bad_calls):,} of {counted(self.requests, 'call')} bad"
            others = f", {counted(len(self.problems), 'other fault')}" if self.problems else ""
            more = len(self.problems) - _SHOWN_PROBLEMS
            problems = self.problems[:_SHOWN_PROBLEMS] + ([f"… and {more:,} more; see --json"] if more > 0 else [])
            return [*problems, *self.bad_calls.values(), f"FAILED: {bad}{others}."]
        proof = "byte for byte" if self.exact else "by canonical hash (the folder has no wire bytes)"
        calls = f"{counted(self.requests, 'request')}, {counted(self.responses, 'response')}"
        lines = [f"OK: {calls} and {counted(self.objects, 'object')} verified {proof}."]
        if self.responses < self.requests:
            lines.append(f"No reply is recorded for {counted(self.requests - self.responses, 'call')}.")
        if self.lost_calls:
            lines.append(f"{counted(self.lost_calls, 'more call')} could not be stored.")
        return lines


class _Texts:
    """One spelling of each piece, cached within a bound. An unreadable piece is empty, so its calls' hashes fail."""

    def __init__(self, read: Callable[[Ref], bytes]) -> None:
        self._read = read
        self._cache: dict[Ref, bytes] = {}
        self._bytes = 0

    def keep(self, ref: Ref, text: bytes) -> bytes:
        if self._bytes < _CACHE_BYTES:
            self._cache[ref] = text
            self._bytes += len(text)
        return text

    def get(self, ref: Ref) -> bytes:
        try:
            return self._cache.get(ref) or self.keep(ref, self._read(ref))
        except (DamagedError, ValueError):
            return b""

    def digest(self, hasher: RequestHasher, frame: Frame, refs: list[Ref]) -> str:
        def messages(first: int, last: int) -> Iterator[bytes]:
            yield frame.separator.join(map(self.get, refs[first:last]))

        return hasher.digest(frame, refs, lambda ref: [self.get(ref)], messages)


class _Verifier:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.verdict = Verdict(lost_calls=session.lost_calls, problems=list(session.problems))
        self.good_objects: set[str] = set()
        self.canonical = _Texts(lambda ref: canonical(session.objects.value(ref[:HASH_LENGTH])))
        self.spelled = _Texts(session.objects.spelling)
        self.sha1, self.sha256 = RequestHasher("sha1"), RequestHasher("sha256")

    def check_objects(self) -> None:
        log = Log(self.session.folder / layout.OBJECTS)
        # dsh-llm-dump has no session.json, and makes its responses file only with the first reply.
        for name in [layout.OBJECTS, layout.RESPONSES] if self.session.info else [layout.OBJECTS]:
            if not (self.session.folder / name).is_file():
                self.verdict.problems.append(f"{name} is missing")
        for _, line in log.read_on():
            self.verdict.objects += 1
            row = parse_row(line) or {}
            try:
                text = canonical(row["v"])
            except (KeyError, ValueError):
                text = b""
            if text and hashlib.sha1(text).hexdigest() == row.get("h"):
                self.good_objects.add(row["h"])
                self.canonical.keep(row["h"], text)
            else:
                self.verdict.problems.append(f"{layout.OBJECTS} line {log.line_number} does not match its hash")

    def check_request(self, call: StoredCall, refs: list[Ref]) -> None:
        row = call.request
        if len(refs) != row["messageCount"]:
            raise ValueError(f"it has {len(refs)} messages, not {row['messageCount']}")
        fields: dict[str, bytes | Ref] = {}
        for key, value in row["top"].items():
            fields[key] = ref_in(value) or canonical(value)
        if row.get("tools"):
            fields["tools"] = row["tools"]
        if self.canonical.digest(self.sha1, Frame.canonical(fields), refs) != row["sha1"]:
            raise ValueError(self._blame([*refs, *fields.values()], "the request does not match its sha1"))
        if "body" in call.wire:
            self.session.request_bytes(call)
        elif call.wire:
            frame = Frame.from_json(call.wire["frame"])
            if self.spelled.digest(self.sha256, frame, refs) != call.wire["sha256"]:
                parts = [*refs, *frame.before, *frame.after]
                raise ValueError(self._blame(parts, "the request's bytes do not match their SHA-256"))

    def check_response(self, call: StoredCall, response: JsonObject) -> None:
        if response.get("request") != call.request["sha1"]:
            raise ValueError("its response names another request")
        if call.wire or call.response_wire:
            if not call.wire or not call.response_wire:
                raise ValueError("a row has lost its `wire`")
            if content_crc(response) != call.response_wire["contentCrc32"]:
                raise ValueError("its response row does not match its checksum")
            try:
                self.session.response_body(call)
            except DamagedError as error:
                raise ValueError("the reply: " + str(error).partition(": ")[2]) from None

    def _blame(self, parts: Iterable[bytes | Ref], otherwise: str) -> str:
        for ref in parts:
            for h in (ref[:HASH_LENGTH], ref[-HASH_LENGTH:]) if isinstance(ref, str) else ():
                if h not in self.good_objects:
                    return f"object {h} is damaged or missing"
        return otherwise


def verify(session: Session) -> Verdict:
    verifier = _Verifier(session)
    verdict = verifier.verdict
    verifier.check_objects()
    previous = 0
    for call, refs in session.histories():
        if call.seq > previous + 1:
            missing = (
                f"call {previous + 1} is" if call.seq == previous + 2 else f"calls {previous + 1} to {call.seq - 1} are"
            )
            verdict.problems.append(f"{missing} missing")
        previous = max(previous, call.seq)
        verdict.requests += 1
        verdict.responses += call.response is not None
        verdict.exact |= bool(call.wire)
        try:
            with reading(call):
                verifier.check_request(call, session.messages(call) if refs is None else refs)
                if call.response is not None:
                    verifier.check_response(call, call.response)
        except DamagedError as error:
            verdict.bad_calls[call.seq] = str(error)
    return verdict
