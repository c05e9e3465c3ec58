"""Applies the config's retention limits while the proxy runs."""

import asyncio
import threading
import time
from collections.abc import Callable

from proxy.config import Config, ConfigSource

MIN_PAUSE_SECONDS = 5
MAX_PAUSE_SECONDS = 300
PAUSE_PER_CPU_SECOND = 200  # a large store is looked through less often


class Pruner:
    def __init__(self, source: ConfigSource, say: Callable[[str], None]) -> None:
        self._source = source
        self._say = say
        self._pause: float = MIN_PAUSE_SECONDS
        self._complaints: set[str] = set()

    async def run(self) -> None:
        """Until cancelled. The work is on a daemon thread, so that a hanging disk holds up neither calls nor exit."""
        worker: threading.Thread | None = None
        while True:
            config = self._source.current()
            if (config.retention_days or config.retention_bytes) and not (worker and worker.is_alive()):
                worker = threading.Thread(target=self._prune, args=[config], name="retention", daemon=True)
                worker.start()
            await asyncio.sleep(self._pause)

    def _prune(self, config: Config) -> None:
        from replay.retention import prune

        started, complaints = time.thread_time(), set()
        try:
            for session in prune(config.output_dir, config.retention_days, config.retention_bytes):
                if session.kept:
                    complaints.add(session.told())
                else:
                    self._say(session.told())
        except OSError as error:
            complaints.add(f"Cannot prune {config.output_dir}: {error.strerror}.")
        for complaint in sorted(complaints - self._complaints):
            self._say(complaint)
        self._complaints = complaints
        spent = time.thread_time() - started
        self._pause = min(max(PAUSE_PER_CPU_SECOND * spent, MIN_PAUSE_SECONDS), MAX_PAUSE_SECONDS)
