"""One thread does all parsing and disk work, in batches. No fault of its own reaches a call."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from folding.errors import LlmfoldError
from folding.writer import RequestRecord, ResponseRecord
from proxy.call import Call, Refusal
from proxy.records import request_record, response_record
from proxy.writers import Place, Writers, place_of

BATCH_SECONDS = 0.04  # waiting lets a batch share its lock and writes, and keeps the GIL from the first byte
RETRY_SECONDS = 0.5
HURRY_BYTES = 2 << 20
LAGGING_BYTES = 32 << 20
MAX_MARKED_SESSIONS = 10_000
_OVERHEAD_BYTES = 4096

Observer = Callable[[Call], None]


@dataclass(slots=True)
class _Job:
    call: Call
    is_reply: bool
    size: int
    record: RequestRecord | ResponseRecord | None = None
    announced: bool = False


@dataclass(slots=True)
class _Waiting:
    """What one session has not stored yet."""

    info: dict[str, str]
    jobs: list[_Job] = field(default_factory=list)
    losses: int = 0
    error: str | None = None
    retry_at: float = 0


class Recorder:
    def __init__(self, say: Callable[[str], None]) -> None:
        self.observers: list[Observer] = []  # told of each ended call, on the recorder's thread
        self.write_failures = self.faults = self.lost_calls = 0
        self._say = say
        self._writers = Writers()
        self._queue: deque[_Job] = deque()
        self._waiting: dict[Place, _Waiting] = {}
        self._losses: dict[Place, _Waiting] = {}
        self._losses_lock = threading.Lock()
        # Each counter has one writing thread, so their differences need no lock.
        self._bytes_in = self._bytes_out = self._jobs_in = self._jobs_out = 0
        self._error: str | None = None
        self._busy_since: float | None = None
        self._closing = False
        self._wake, self._hurry = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._thread.start()

    @property
    def queued_bytes(self) -> int:
        return self._bytes_in - self._bytes_out

    @property
    def queued_records(self) -> int:
        return self._jobs_in - self._jobs_out

    def trouble(self, wait_seconds: float) -> str | None:
        """Why records are not landing, if they are not. Names no session."""
        since = self._busy_since
        if since is not None and time.monotonic() - since > max(wait_seconds, 1):
            return "the disk is not answering"
        return self._error

    async def admit(self, call: Call) -> None:
        """Hold a new call back while the writer lags."""
        config, deadline = call.config, time.monotonic() + call.config.record_wait_seconds
        lagging = min(LAGGING_BYTES, config.max_queued_bytes)
        while not (trouble := self.trouble(config.record_wait_seconds)) and self.queued_bytes >= lagging:
            if time.monotonic() >= deadline:
                trouble = "the writer is too far behind"
                break
            self._hurry.set()
            await asyncio.sleep(0.005)
        if trouble and config.on_record_error == "refuse":
            call.recorded = False
            raise Refusal(
                503, "recording_failed", f'calls cannot be recorded ({trouble}), and `onRecordError` is "refuse".'
            )

    def begin(self, call: Call) -> None:
        """The request has arrived, as far as it will."""
        if call.queued or call.lost or not call.recorded:
            return
        if self.queued_bytes >= call.config.max_queued_bytes and call.config.on_record_error != "refuse":
            self._lose(call, "too many records are waiting for the disk")
        else:
            call.queued = True
            self._put(_Job(call, False, len(call.body) + _OVERHEAD_BYTES))

    def end(self, call: Call) -> None:
        self.begin(call)
        if call.queued or self.queued_bytes < call.config.max_queued_bytes:
            self._put(_Job(call, True, len(call.reply_body) + 64 * len(call.chunk_ends) + _OVERHEAD_BYTES))
            if self.queued_bytes > HURRY_BYTES:
                self._hurry.set()

    def close(self, seconds: float) -> int:
        """Write everything out, giving up on a disk that is stuck for `seconds`. Returns the records left."""
        self._closing = True
        self._wake.set()
        self._hurry.set()
        progress = -1
        while self._thread.is_alive() and progress != (progress := self._jobs_out):
            self._thread.join(seconds)
        if self.queued_records:
            self._say(f"{self.queued_records} records could not be stored: {self.trouble(0)}.")
        return self.queued_records

    def _put(self, job: _Job) -> None:
        self._bytes_in += job.size
        self._jobs_in += 1
        self._queue.append(job)
        if not self._wake.is_set():
            self._wake.set()

    def _lose(self, call: Call, why: str) -> None:
        call.lost = True
        with self._losses_lock:
            self.lost_calls += 1
            place = place_of(call)
            if place not in self._losses:
                if len(self._losses) + len(self._waiting) >= MAX_MARKED_SESSIONS:
                    return
                self._say(f"Calls of session {call.session} are being lost: {why}.")
            self._losses.setdefault(place, _Waiting(_info(call))).losses += 1

    def _run(self) -> None:
        last_round = False
        while not last_round:
            if not self._closing:
                self._wake.wait(RETRY_SECONDS if self._waiting or self._losses else None)
                self._hurry.wait(BATCH_SECONDS)
            self._wake.clear()
            self._hurry.clear()
            last_round = self._closing
            self._gather()
            for place in list(self._waiting):
                self._store(place, at_once=last_round)
            self._error = next((waiting.error for waiting in self._waiting.values() if waiting.error), None)
        self._writers.presence.withdraw()

    def _gather(self) -> None:
        for _ in range(len(self._queue)):
            job = self._queue.popleft()
            if not job.call.queued:
                self._finish(job)
            elif waiting := self._waiting.get(place := place_of(job.call)):
                waiting.jobs.append(job)
            else:
                self._waiting[place] = _Waiting(_info(job.call), [job])
        if not self._error:
            with self._losses_lock:
                losses, self._losses = self._losses, {}
            for place, lost in losses.items():
                self._waiting.setdefault(place, _Waiting(lost.info)).losses += lost.losses

    def _store(self, place: Place, *, at_once: bool) -> None:
        waiting = self._waiting[place]
        if waiting.error and not at_once and time.monotonic() < waiting.retry_at:
            return
        try:
            while waiting.jobs or waiting.losses:
                self._busy_since = time.monotonic()
                self._write_some(place, waiting)
        except OSError as error:
            why = error.strerror or "another process holds the session's lock"
            if not waiting.error and not self._error:
                self._say(f"Cannot write to {place[0]}: {why}. Records are held and tried again.")
            self.write_failures += 1
            self._error = waiting.error = why
            waiting.retry_at = time.monotonic() + RETRY_SECONDS
            self._busy_since = None
            for job in waiting.jobs:
                if job.is_reply:
                    self._announce(job)
        else:
            del self._waiting[place]
            self._busy_since = None
            if waiting.error:
                self._say(f"The held records of session {waiting.info['sessionId']} are stored.")

    def _write_some(self, place: Place, waiting: _Waiting) -> None:
        count = size = 0
        for job in waiting.jobs:
            count, size = count + 1, size + job.size
            if size > HURRY_BYTES:
                break
        jobs = waiting.jobs[:count]
        if not self._write(place, waiting, jobs):
            for job in jobs:  # so that one record's fault costs only that call
                if not self._write(place, waiting, [job]) and not job.call.lost:
                    self._lose(job.call, "the recorder could not store them")
                self._finish(waiting.jobs.pop(0))
            waiting.losses = 0
            return
        del waiting.jobs[:count]
        for job in jobs:
            self._finish(job)

    def _write(self, place: Place, waiting: _Waiting, jobs: list[_Job]) -> bool:
        """Raises OSError if the disk fails, and returns False after a fault that waiting will not cure."""
        sizes: list[int] = []
        try:
            records = [(job.call, self._record(job)) for job in jobs if not job.call.lost]
            with self._writers.transaction(place, waiting.info) as writer:
                for call, record in records:
                    before = writer.size
                    if isinstance(record, RequestRecord):
                        call.receipt = writer.add_request(record)
                    elif call.receipt:
                        writer.add_response(call.receipt, record)
                    sizes.append(writer.size - before)
                if waiting.losses:
                    writer.add_loss(time.time(), waiting.losses)
        except Exception as error:
            for job in jobs:
                if not job.is_reply:
                    job.call.receipt = None
            if isinstance(error, OSError):
                raise
            self._note_fault(error)
            return False
        waiting.losses = 0
        for (call, _), size in zip(records, sizes, strict=True):
            call.stored_bytes += size
            call.session_bytes = writer.size
        return True

    def _record(self, job: _Job) -> RequestRecord | ResponseRecord:
        if job.record is None and job.is_reply:
            job.record = response_record(job.call, self._note_fault)
        elif job.record is None:
            job.record = request_record(job.call, self._writers.presence.id)
        return job.record

    def _finish(self, job: _Job) -> None:
        if job.is_reply:
            self._announce(job)
        elif job.call.body_complete:
            job.call.body = bytearray()  # a long stream need not keep it
        self._bytes_out += job.size
        self._jobs_out += 1

    def _announce(self, job: _Job) -> None:
        if not job.announced:
            job.announced = True
            for observer in (lambda _: self._record(job), *self.observers):
                try:
                    observer(job.call)
                except Exception as error:
                    self._note_fault(error)

    def _note_fault(self, error: Exception) -> None:
        self.faults += 1
        # Only our own messages are sure to hold no key or prompt.
        self._say(
            str(error) if isinstance(error, LlmfoldError) else f"A fault while recording: {type(error).__name__}."
        )


def _info(call: Call) -> dict[str, str]:
    parent = {"parentSession": call.parent_session} if call.parent_session else {}
    return {"sessionId": call.session, "client": call.client, **parent}
