"""One thread does all parsing and disk work, in batches. No fault of its own reaches a call."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from folding.errors import LlmfoldError
from proxy.call import Call, Refusal
from proxy.records import request_record, response_record
from proxy.writers import Place, Record, Writers, place_of

BATCH_SECONDS = 0.04  # waiting lets a batch share its lock and writes, and keeps the GIL from the first byte
BATCH_BYTES = 1 << 20
RETRY_SECONDS = 0.5
MAX_RETRY_SECONDS = 5
LAGGING_BYTES = 4 << 20  # besides the largest record: one huge body is not lag
FAILING_SHARE = 0.75  # of the queue, for sessions that cannot be written: they must not crowd out the others
UNSTORED_SHARE = 0.9  # likewise, for calls that are queued only for the observers
MAX_MARKED_SESSIONS = 10_000
_OVERHEAD_BYTES = 4096

Observer = Callable[[Call], None]


@dataclass(slots=True)
class _Job:
    """Half a call. Its record is made anew for each try, since a decoded body can be far larger than `size`."""

    call: Call
    is_reply: bool
    size: int
    announced: bool = False
    done: bool = False


@dataclass(slots=True)
class _Backlog:
    """What one session has not stored yet."""

    info: dict[str, str]
    jobs: list[_Job] = field(default_factory=list)
    losses: int = 0
    singly: bool = False  # after a fault, so that it costs only the call that causes it
    error: str | None = None
    retry_at: float = 0


class Recorder:
    def __init__(self, say: Callable[[str], None]) -> None:
        self.observers: list[Observer] = []  # told of each ended call, on the recorder's thread
        self.write_failures = self.faults = self.lost_calls = self.received_bytes = self.stored_bytes = 0
        self._say = say
        self._writers = Writers()
        self._queue: deque[_Job] = deque()
        self._backlogs: dict[Place, _Backlog] = {}
        self._losses: dict[Place, _Backlog] = {}  # on their way to the recorder's thread
        self._losses_lock = threading.Lock()
        # Each counter has one writing thread, so their differences need no lock.
        self._bytes_in = self._bytes_out = self._jobs_in = self._jobs_out = 0
        self._largest_job = 0  # since the queue was last empty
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
        while not (trouble := self.trouble(config.record_wait_seconds)) and self._lags(config.max_queued_bytes):
            if time.monotonic() >= deadline:
                trouble = "the writer is too far behind"
                break
            self._hurry.set()
            await asyncio.sleep(0.005)
        if trouble and config.on_record_error == "refuse":
            call.recorded = False
            raise _refusal(trouble)

    async def store_first(self, call: Call) -> None:
        """For `refuse`: return once the whole request is on disk, so that no call goes upstream unrecorded."""
        call.queued = True
        job = self._put(call, False, len(call.body))
        self._hurry.set()
        while not job.done:
            if trouble := self.trouble(call.config.record_wait_seconds):
                raise _refusal(trouble)
            await asyncio.sleep(0.001)
        if call.lost:
            raise _refusal("the recorder could not store this one")

    def begin(self, call: Call) -> None:
        """The request has arrived, as far as it will."""
        if call.queued or call.lost or not call.recorded:
            return
        if self.queued_bytes >= FAILING_SHARE * call.config.max_queued_bytes and self._is_full(call):
            self._lose(call, "too many records are waiting for the disk")
        else:
            call.queued = True
            self._put(call, False, len(call.body))

    def end(self, call: Call) -> None:
        self.begin(call)
        size = len(call.reply_body) + 64 * len(call.chunk_ends)
        if call.queued:
            self._put(call, True, size + len(call.body) if call.config.keeps_request else size)
        elif self.queued_bytes < UNSTORED_SHARE * call.config.max_queued_bytes:
            self._put(call, True, size + len(call.body))
        if self.queued_bytes > BATCH_BYTES:
            self._hurry.set()

    def close(self, seconds: float) -> int:
        """Write everything out, giving up on a disk that is stuck for `seconds`. Returns the records left."""
        self._closing = True
        self._wake.set()
        self._hurry.set()
        while self._thread.is_alive():
            done, cpu = self._jobs_out, time.process_time()
            self._thread.join(seconds)
            if done == self._jobs_out and time.process_time() - cpu < seconds / 20:  # else it parses a huge body
                break
        if self.queued_records:
            self._say(f"{self.queued_records} records could not be stored: {self.trouble(0)}.")
        return self.queued_records

    def _put(self, call: Call, is_reply: bool, size: int) -> _Job:
        job = _Job(call, is_reply, size + _OVERHEAD_BYTES)
        if job.size > self._largest_job or self._jobs_in == self._jobs_out:
            self._largest_job = job.size
        self._bytes_in += job.size
        self._jobs_in += 1
        self._queue.append(job)
        if not self._wake.is_set():
            self._wake.set()
        return job

    def _lags(self, limit: int) -> bool:
        return self.queued_bytes >= min(LAGGING_BYTES + self._largest_job, limit)

    def _is_full(self, call: Call) -> bool:
        backlog = self._backlogs.get(place_of(call))
        full = self.queued_bytes >= call.config.max_queued_bytes or bool(backlog and backlog.error)
        return full and call.config.on_record_error != "refuse"

    def _lose(self, call: Call, why: str) -> None:
        call.lost, place = True, place_of(call)
        with self._losses_lock:
            self.lost_calls += 1
            backlog = self._backlogs.get(place)
            if place not in self._losses and not (backlog and backlog.losses):
                if len(self._losses) + len(self._backlogs) >= MAX_MARKED_SESSIONS:
                    return
                self._say(f"Calls of session {call.session} are being lost: {why}.")
            self._losses.setdefault(place, _Backlog(_info(call))).losses += 1

    def _run(self) -> None:
        last_round = False
        while not last_round:
            pause = RETRY_SECONDS if self._backlogs or self._losses else self._writers.seconds_to_tidy
            if not self._closing and self._wake.wait(pause):
                self._hurry.wait(BATCH_SECONDS)
            self._wake.clear()
            self._hurry.clear()
            last_round = self._closing
            self._gather()
            self._store_all(at_once=last_round)
            self._writers.tidy()
        self._writers.presence.withdraw()

    def _gather(self) -> None:
        for _ in range(len(self._queue)):
            job = self._queue.popleft()
            if not job.call.queued:
                self._record(job)
                self._finish(job)
            elif backlog := self._backlogs.get(place := place_of(job.call)):
                backlog.jobs.append(job)
            else:
                self._backlogs[place] = _Backlog(_info(job.call), [job])
        if self._losses:
            with self._losses_lock:
                for place, lost in self._losses.items():
                    self._backlogs.setdefault(place, _Backlog(lost.info)).losses += lost.losses
                self._losses.clear()

    def _store_all(self, *, at_once: bool) -> None:
        for place, backlog in list(self._backlogs.items()):
            if at_once or time.monotonic() >= backlog.retry_at:
                self._store(place, backlog)
            for job in backlog.jobs:  # held: the log and the metrics need not wait for the disk
                if job.is_reply and not job.announced:
                    self._record(job)
                    self._announce(job)
                    job.call.reply = None
        self._error = next((backlog.error for backlog in self._backlogs.values() if backlog.error), None)

    def _store(self, place: Place, backlog: _Backlog) -> None:
        started = time.monotonic()
        try:
            while backlog.jobs or backlog.losses:
                started = self._busy_since = time.monotonic()
                self._store_batch(place, backlog)
        except OSError as error:
            why = error.strerror or "another process holds the session's lock"
            if not self._error:
                self._say(f"Cannot write to {place[0]}: {why}. Records are held and tried again.")
            self.write_failures += 1
            self._error = backlog.error = why
            # A try that is slow to fail, as on a long session, is made less often.
            now = time.monotonic()
            backlog.retry_at = now + min(RETRY_SECONDS + 5 * (now - started), MAX_RETRY_SECONDS)
        else:
            del self._backlogs[place]
            if backlog.error:
                self._say(f"The held records of session {backlog.info['sessionId']} are stored.")
        self._busy_since = None

    def _store_batch(self, place: Place, backlog: _Backlog) -> None:
        """Raises OSError if the disk fails. Waiting would cure no other fault."""
        records: list[tuple[Call, Record]] = []
        count = size = 0
        for job in backlog.jobs:
            count += 1
            if (record := self._record(job)) and not job.call.lost:
                records.append((job.call, record))
                size += len(record.body) + _OVERHEAD_BYTES
            if size > BATCH_BYTES or backlog.singly:
                break
        try:
            self.stored_bytes += self._writers.write(place, backlog.info, records, backlog.losses)
            self.received_bytes += size - _OVERHEAD_BYTES * len(records)
        except OSError:
            raise
        except Exception as error:
            if len(records) > 1:
                backlog.singly = True
                return
            self._note_fault(error)
            for call, _ in records:
                self._lose(call, "the recorder could not store them")
        backlog.losses = 0
        for job in backlog.jobs[:count]:
            self._finish(job)
        del backlog.jobs[:count]

    def _record(self, job: _Job) -> Record | None:
        call = job.call
        try:
            if job.is_reply:
                return response_record(call, (lambda _: None) if job.announced else self._note_fault)
            return request_record(call, self._writers.presence.id)
        except Exception as error:
            if not call.lost:
                self._note_fault(error)
                if call.queued:
                    self._lose(call, "the recorder could not read them")
            return None

    def _finish(self, job: _Job) -> None:
        if not job.is_reply:
            if job.call.body_complete and not job.call.config.keeps_request:
                job.call.body = bytearray()  # a long stream need not keep it
        elif not job.announced:
            self._announce(job)
        job.done = True
        self._bytes_out += job.size
        self._jobs_out += 1

    def _announce(self, job: _Job) -> None:
        job.announced = True
        for observer in self.observers:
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


def _refusal(trouble: str) -> Refusal:
    return Refusal(503, "recording_failed", f'calls cannot be recorded ({trouble}), and `onRecordError` is "refuse".')


def _info(call: Call) -> dict[str, str]:
    parent = {"parentSession": call.parent_session} if call.parent_session else {}
    return {"sessionId": call.session, "client": call.client, **parent}
