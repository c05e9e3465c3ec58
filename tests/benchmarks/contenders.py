"""Starts each recorder, and reads its CPU time, memory and disk. Linux only."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.builders import LLMFOLD

PEERS = ["mitmproxy", "mitmproxy, streaming", "claude-tap"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def command_of(bench, name, port, upstream, folder):
    if name == "floor":
        return [sys.executable, Path(__file__).with_name("floor.py"), port, upstream]
    if name == "llmfold":
        return [*LLMFOLD, "serve", "--port", port, "--upstream", upstream, "--dir", folder]
    if name == "claude-tap":
        quiet = ["--tap-no-launch", "--tap-no-live", "--tap-no-open", "--tap-no-update-check"]
        where = ["--tap-host", "127.0.0.1", "--tap-port", port, "--tap-output-dir", folder]
        return [bench.environment("claude-tap", "claude-tap") / "claude-tap", *quiet, "--tap-target", upstream, *where]
    streaming = ["--set", "stream_large_bodies=1", "--set", "store_streamed_bodies=true"] * name.endswith("streaming")
    mitmdump = bench.environment("mitmproxy", "mitmproxy>=12") / "mitmdump"
    where = ["--listen-host", "127.0.0.1", "-p", port, "--set", f"confdir={bench.folder / 'mitmproxy'}"]
    return [mitmdump, "-q", "--mode", f"reverse:{upstream}", "-w", folder / "flows", *where, *streaming]


class Server:
    def __init__(self, command, port, folder=None):
        self.port, self.folder = port, folder
        home = {"HOME": str(folder), "XDG_DATA_HOME": str(folder)} if folder else {}
        with tempfile.TemporaryFile() as log:
            self.process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=os.environ | home)
            while not _is_listening(port):
                assert self.process.poll() is None, log.seek(0) or log.read().decode()
                time.sleep(0.05)

    def _tree(self):
        return [self.process.pid, *(child.pid for child in psutil.Process(self.process.pid).children(recursive=True))]

    def cpu_when_idle(self):
        """Seconds of CPU of the whole process tree, once it has stopped working."""
        previous, now = -1.0, 0.0
        while now - previous > 0.001:
            time.sleep(0.2)
            # The clock id that clock_getcpuclockid(3) gives, which counts nanoseconds where /proc counts ticks.
            previous, now = now, sum(time.clock_gettime(~pid << 3 | 2) for pid in self._tree())
        return now

    def megabytes(self, field="VmHWM"):
        statuses = (Path(f"/proc/{pid}/status").read_text() for pid in self._tree())
        return sum(int(re.search(rf"{field}:\s*(\d+)", status)[1]) for status in statuses) * 1024 / 1e6

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(60)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def disk_megabytes(self):
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file()) / 1e6


@contextmanager
def model_server(bench):
    port = free_port()
    server = Server([sys.executable, "-m", "tests.benchmarks.model", port, bench.seed], port)
    try:
        yield server
    finally:
        server.process.kill()


@contextmanager
def contender(bench, name, model):
    """A fresh process with an empty folder. "direct" is the model itself."""
    if name == "direct":
        yield model
        return
    port, folder = free_port(), bench.folder / "contender"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    server = Server(command_of(bench, name, port, f"http://127.0.0.1:{model.port}", folder), port, folder)
    try:
        yield server
    finally:
        server.stop()
