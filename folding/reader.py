"""Reads a session's folder, ours or dsh-llm-dump's, also while it grows. Damage costs only what depends on it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from folding import layout
from folding.address import target_path
from folding.apis import Api, api_named
from folding.apis.view import object_of, objects_in
from folding.bodies import Chunks, unpack
from folding.errors import DamagedError, LlmfoldError
from folding.frame import Frame, Ref
from folding.jsonvalue import Json, JsonObject, loads
from folding.objects import Objects
from folding.rows import Log, has_types, parse_request, parse_row, ref_in

_NO_WIRE = "dsh-llm-dump wrote this folder, and it keeps no wire bytes."


@dataclass(slots=True, eq=False)
class StoredCall:
    """A request row, without `suffix`, and its response row if the call has ended."""

    index: int  # in Session.calls
    request: JsonObject
    suffix: list[Ref]
    response: JsonObject | None = None
    damage: str | None = None  # why its messages cannot be listed

    @property
    def seq(self) -> int:
        return int(self.request["seq"])

    @property
    def wire(self) -> JsonObject:
        """Empty in a dsh-llm-dump folder."""
        return self.request.get("wire") or {}

    @property
    def response_wire(self) -> JsonObject:
        return (self.response or {}).get("wire") or {}

    @property
    def blocks(self) -> list[JsonObject]:
        return objects_in((self.response or {}).get("blocks"))

    @property
    def failure(self) -> JsonObject:
        """Empty unless the call ended in an error or was aborted."""
        return object_of(object_of((self.response or {}).get("reason")).get("failure"))

    @property
    def url(self) -> str:
        """Where the call went, without its query."""
        base = urlsplit(self.wire["upstream"])
        return f"{base.scheme}://{base.netloc}{target_path(base.path, self.wire['path'])}"

    @property
    def api(self) -> Api:
        return api_named(str(self.wire.get("api")) if self.wire else None)


@contextmanager
def reading(call: StoredCall) -> Iterator[None]:
    """Whatever a damaged row makes go wrong becomes an error that names the call."""
    try:
        yield
    except (DamagedError, ValueError) as error:
        raise DamagedError(f"call {call.seq}: {str(error).removeprefix(f'call {call.seq}: ')}") from None
    except (LookupError, TypeError, AttributeError, OverflowError):
        raise DamagedError(f"call {call.seq}: its row is damaged") from None


class Session:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        info = layout.read_info(folder)
        self.info = info or {}
        self.objects = Objects(folder / layout.OBJECTS)
        self.calls: list[StoredCall] = []
        self.problems = [f"{layout.INFO} is damaged"] if info is None else []
        self.lost_calls = 0  # that a writer could not store
        self._by_seq: dict[int, StoredCall] = {}
        self._requests, self._responses = Log(folder / layout.REQUESTS), Log(folder / layout.RESPONSES)
        self._losses = Log(folder / layout.LOSSES)
        self._refs: dict[Ref, Ref] = {}  # so that a history listed again shares its strings
        self._usable = 0  # messages of the previous line that are known
        self.refresh()

    @property
    def id(self) -> str:
        first = self.calls[0].request if self.calls else {}
        return str(self.info.get("sessionId") or first.get("sessionId") or self.folder.name)

    def refresh(self) -> list[StoredCall]:
        """Read what was appended since, and return the calls that are new or newly answered."""
        # Responses first: then every request that they name is on disk.
        responses = [(self._responses.line_number, parse_row(line)) for _, line in self._responses.read_on()]
        known = len(self.calls)
        for _, line in self._requests.read_on():
            self._add_request(line)
        answered = [call for number, row in responses if (call := self._add_response(number, row))]
        for _, line in self._losses.read_on():
            calls = (parse_row(line) or {}).get("calls")
            self.lost_calls += calls if isinstance(calls, int) else 1
        return [call for call in answered if call.index < known] + self.calls[known:]

    def _add_request(self, line: bytes) -> None:
        parsed = parse_request(line)
        if parsed is None or parsed[0]["seq"] in self._by_seq:
            fault = f"repeats call {parsed[0]['seq']}" if parsed else "is damaged"
            self.problems.append(f"{layout.REQUESTS} line {self._requests.line_number} {fault}")
            self._usable = 0
            return
        row, suffix = parsed
        call = StoredCall(len(self.calls), row, list(map(self._refs.setdefault, suffix, suffix)))
        layout.check_version(self.folder, call.wire.get("version"))
        if row["prefixLen"] > self._usable:
            call.damage = "it continues a request row that is damaged or missing"
        else:
            self._usable = row["prefixLen"] + len(suffix)
        self.calls.append(call)
        self._by_seq[call.seq] = call

    def _add_response(self, line_number: int, row: JsonObject | None) -> StoredCall | None:
        where = f"{layout.RESPONSES} line {line_number}"
        required = {"seq": int, "blocks": list, "interrupted": bool}
        if row is None or not has_types(row, required, {"reason": dict, "usage": dict, "wire": dict, "at": str}):
            self.problems.append(f"{where} is damaged")
        elif (call := self._by_seq.get(row["seq"])) is None or call.response is not None:
            self.problems.append(f"{where} answers call {row['seq']}, which is missing or answered already")
        else:
            call.response = row
            return call
        return None

    def call(self, seq: int | None = None) -> StoredCall:
        """The call with that number, or the last."""
        if not self.calls:
            raise LlmfoldError(f"Session {self.id} has no readable calls.")
        if seq is not None and seq not in self._by_seq:
            raise LlmfoldError(f"Session {self.id} has no call {seq}; its calls go up to {self.calls[-1].seq}.")
        return self.calls[-1] if seq is None else self._by_seq[seq]

    def messages(self, call: StoredCall) -> list[Ref]:
        if call.damage:
            raise DamagedError(f"call {call.seq}: {call.damage}")
        runs, wanted, index = [call.suffix], call.request["prefixLen"], call.index
        while wanted:
            index -= 1
            earlier = self.calls[index]
            if (start := earlier.request["prefixLen"]) < wanted:
                runs.append(earlier.suffix[: wanted - start])
                wanted = start
        return [ref for run in reversed(runs) for ref in run]

    def histories(self) -> Iterator[tuple[StoredCall, list[Ref] | None]]:
        """Every call with its messages, or None if it is damaged. One list is changed in place from call to call."""
        history: list[Ref] = []
        for call in self.calls:
            if not call.damage:
                history[call.request["prefixLen"] :] = call.suffix
            yield call, None if call.damage else history

    def request_bytes(self, call: StoredCall) -> bytes:
        """The body as the client sent it, proved by its hash."""
        if not call.wire:
            raise LlmfoldError(_NO_WIRE)
        with reading(call):
            if "body" in call.wire:
                return self._unpack(call.wire)[0]
            return _proved(self._fill(Frame.from_json(call.wire["frame"]), self.messages(call)), call.wire)

    def request_fields(self, call: StoredCall) -> JsonObject:
        """The request with an empty message list, in the client's key order. Empty if it was stored unsplit."""
        with reading(call):
            if call.wire:
                return {} if "body" in call.wire else dict(loads(self._text(Frame.from_json(call.wire["frame"]))))
            fields = {key: self._resolve(value) for key, value in call.request["top"].items()}
            tools = call.request.get("tools")
            return {**fields, "messages": [], **({"tools": self.objects.value(tools)} if tools else {})}

    def request_value(self, call: StoredCall) -> Json:
        """The request as JSON. Raises ValueError if it is none."""
        if call.wire:
            return loads(self.request_bytes(call).decode("utf-8-sig"))
        with reading(call):
            return {**self.request_fields(call), "messages": list(self.objects.values(self.messages(call)))}

    def response_body(self, call: StoredCall) -> tuple[bytes, Chunks]:
        """The reply as received, after content decoding and proved by its hash, and how it was chunked."""
        if call.response is None:
            raise LlmfoldError(f"Call {call.seq} has no reply recorded.")
        if not call.response_wire:
            raise LlmfoldError(_NO_WIRE)
        with reading(call):
            return self._unpack(call.response_wire)

    def _resolve(self, value: Json) -> Json:
        return self.objects.value(ref) if (ref := ref_in(value)) else value

    def _text(self, frame: Frame) -> str:
        return self._fill(frame, []).decode("utf-8-sig")

    def _fill(self, frame: Frame, refs: list[Ref]) -> bytes:
        def spelled(parts: list[bytes | Ref]) -> list[bytes]:
            return [part if isinstance(part, bytes) else self.objects.spelling(part) for part in parts]

        return b"".join(
            [*spelled(frame.before), frame.separator.join(self.objects.spellings(refs)), *spelled(frame.after)]
        )

    def _unpack(self, wire: JsonObject) -> tuple[bytes, Chunks]:
        place = wire["body"]
        prefix = b"".join(self.objects.spellings(place["prefix"])) if "prefix" in place else b""
        try:
            with open(self.folder / layout.BODIES, "rb", buffering=0) as file:
                size = file.seek(0, 2)
                file.seek(min(max(place["offset"], 0), size))
                frame = file.read(min(place["size"], size))
        except FileNotFoundError:
            frame = b""
        body, chunks = unpack(frame, place, wire["length"], prefix)
        return _proved(body, wire), chunks


def _proved(body: bytes, wire: JsonObject) -> bytes:
    if hashlib.sha256(body).hexdigest() != wire["sha256"]:
        raise ValueError("the rebuilt bytes do not match their SHA-256")
    return body
