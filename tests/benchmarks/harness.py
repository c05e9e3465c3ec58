"""What every benchmark shares: a scratch folder, peers' environments, timing and tables."""

import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from functools import cache

import platformdirs

from tests.benchmarks.traffic import Text, chat_reply, growing_requests
from tests.builders import LLMFOLD, ROOT, SessionBuilder
from tests.needs import SHARED

_PEERS = platformdirs.user_cache_path("llmfold") / "benchmark"

# A child's peak memory starts at its parent's, so a small parent does the timing.
_TIMER = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024))
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class Timing:
    seconds: float
    megabytes: float


class Bench:
    def __init__(self, folder, *, quick, only, seed):
        self.root = self.folder = folder  # each benchmark gets a folder of its own below the root
        self.quick, self.only, self.seed = quick, only, seed
        self.long_session = cache(self._long_session)
        self.checker = cache(self._checker)
        (folder / "config.json").write_text(json.dumps({"upstream": "http://127.0.0.1:9/v1"}))
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program has its bytecode, and so do the peers
        os.environ.update(
            LLMFOLD_CONFIG=str(folder / "config.json"),
            LLMFOLD_OUTPUT_DIR=str(folder / "recordings"),
            XDG_CACHE_HOME=str(folder / "cache"),
            PYTHONPATH=str(ROOT),
        )

    def _long_session(self, calls=1000):
        """The folder of a chat session whose requests grow to 4 MB."""
        text = Text(self.seed)
        builder = SessionBuilder(self.root / "long" / f"{calls}-calls")
        previous = 0
        for body in growing_requests(text, calls, 4_000_000):
            builder.add(body, b"".join(chat_reply(text, prompt=len(body) // 4, cached=previous // 4)))
            previous = len(body)
        return builder.folder

    def _checker(self, folder):
        """Seconds that format version 1's Node.js checker takes, or None without it."""
        checker = SHARED / "tools" / "check-v1.mjs"
        return self.time(["node", checker, folder], rounds=1).seconds if checker.exists() else None

    def time(self, command, rounds=None):
        """The median wall time and the peak memory of a command, start-up included."""
        runs = [
            self.output([sys.executable, "-S", "-c", _TIMER, *command]).split()
            for _ in range(rounds or (3 if self.quick else 7))
        ]
        return Timing(statistics.median(float(run[0]) for run in runs), max(float(run[1]) for run in runs))

    @staticmethod
    def output(command):
        """A command's standard output. Its messages are shown only if it fails, to keep the tables clean."""
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def time_llmfold(self, *arguments, rounds=None):
        return self.time([*LLMFOLD, *arguments], rounds)

    def environment(self, name, *packages, python="3.12"):
        """The `bin` folder of a peer's own environment, which is made once and kept in the user's cache."""
        folder = _PEERS / name
        if not (folder / "ready").exists():
            uv = [sys.executable, "-m", "uv", "--quiet"]
            subprocess.run([*uv, "venv", "--clear", "--python", python, folder], check=True)
            subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", folder, *packages], check=True)
            (folder / "ready").touch()
        return folder / "bin"

    @staticmethod
    def table(title, header, rows):
        """Prints Markdown, ready for the docs."""
        print(f"\n### {title}\n")
        for row in [header, ["---"] * len(header), *rows]:
            print("| " + " | ".join(map(str, row)) + " |", flush=True)
