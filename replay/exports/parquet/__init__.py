"""`parquet`: sessions as tables in a folder or on S3, for questions about many of them.

A recording has one file for each table and day, under a name that only it uses, and each export replaces it whole.
So an export can be repeated, and many can run at once without knowing of each other.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from folding.errors import LlmfoldError
from folding.jsonvalue import Json, dumps
from folding.reader import Session
from replay.analysis import Prices
from replay.exports.job import Export
from replay.exports.parquet.encoding import encoded, stamp_of
from replay.exports.parquet.storage import Storage, StorageError
from replay.exports.parquet.tables import COLUMNS, Tables, by_day
from replay.terminal import byte_size, counted
from replay.verify import verify


@dataclass
class Written:
    sessions: int = 0
    calls: int = 0
    files: int = 0
    size: int = 0
    unchanged: int = 0
    secrets: set[bytes] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)


class ParquetExport:
    """`prices` is the config's."""

    def __init__(self, out: str, *, mask: bool, prices: Json) -> None:
        self._storage, self._mask, self._prices = Storage(out), mask, Prices(prices)
        self._settings = [mask, prices, version("llmfold"), version("genai-prices")]
        self.written = Written()

    def add(self, folders: Iterable[Path]) -> None:
        """A session that cannot be read costs only itself."""
        for folder in folders:
            try:
                problems = self._add(Session(folder))
            except StorageError:
                raise
            except (LlmfoldError, OSError) as error:
                problems = [str(error).removesuffix(".")]
            if folder.exists():  # else it was pruned meanwhile
                self.written.problems += [f"{folder.name}: {problem}" for problem in dict.fromkeys(problems)]

    def summary(self) -> str:
        done, shown = self.written, self._storage.shown
        what = f"{counted(done.calls, 'call')} of {counted(done.sessions, 'session')}"
        masked = f"Masked {counted(len(done.secrets), 'secret')}." if self._mask else "Nothing is masked."
        wrote = f"Wrote {what} to {shown} ({counted(done.files, 'file')}, {byte_size(done.size)}). {masked}"
        unchanged = f" {counted(done.unchanged, 'session')} had not changed." if done.unchanged else ""
        return (wrote if done.sessions else f"Nothing to write to {shown}.") + unchanged

    def _add(self, session: Session) -> list[str]:
        if not session.calls:
            return session.problems
        first, answered = session.calls[0], sum(call.response is not None for call in session.calls)
        # Two machines may each hold a session of the same id.
        recording = _digest([session.id, first.request["at"], first.request["sha1"], first.wire.get("writer")])
        stamp = _digest([len(session.calls), answered, *self._settings])
        paths = (_path(table, day, recording) for day in by_day(session.calls) for table in COLUMNS)
        if all(self._storage.inspect(path, stamp_of) == stamp for path in paths):
            self.written.unchanged += 1
            return []
        verdict = verify(session)
        job = Export(session.folder, mask=self._mask, prices=self._prices)
        tables = Tables(job, recording)
        for day, calls in by_day(job.calls).items():
            for table, columns in COLUMNS.items():
                content = encoded(columns, tables.rows(table, calls), stamp if verdict.ok else "")
                self._storage.replace(_path(table, day, recording), content)
                self.written.files += 1
                self.written.size += len(content)
        self.written.sessions += 1
        self.written.calls += len(job.calls)
        self.written.secrets |= job.masker.masked
        return [*verdict.problems, *verdict.bad_calls.values(), *job.problems]


def _digest(value: Json) -> str:
    return hashlib.sha256(dumps(value)).hexdigest()[:24]


def _path(table: str, day: str, recording: str) -> str:
    return f"{table}/day={day}/{recording}.parquet"
