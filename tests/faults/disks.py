"""Disks that fail on demand. Run as a module, this is `llmfold` with a simulated disk under its output folder."""

import errno
import os
import resource
import subprocess
import sys
import time
from pathlib import Path


class SimulatedDisk:
    """A limit on file size tears writes as a full disk does. Opening a file fails or hangs while a flag exists."""

    command = (sys.executable, "-m", "tests.faults.disks")

    def __init__(self, folder):
        self.folder = folder
        self.close = lambda: None
        folder.mkdir()

    def fail(self, fault, server):
        if fault == "full":
            largest = max((path.stat().st_size for path in self.folder.glob("*/objects.jsonl")), default=0)
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (largest + 10_000, resource.RLIM_INFINITY))
        else:
            self.folder.with_name(fault).touch()

    def recover(self, fault, server):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        self.folder.with_name(fault).unlink(missing_ok=True)


class RealDisk:
    """A small ext4 image, which is filled, mounted read-only, or frozen."""

    command = None

    def __init__(self, folder):
        self.folder, self._volume = folder, folder.with_name("volume")
        image = folder.with_name("disk.img")
        for mount_point in (folder, self._volume):
            mount_point.mkdir()
        self._run("mkfs.ext4", "-q", "-m", "0", image, "64M")
        self._run("mount", "-o", "loop", image, self._volume)
        self._run("mount", "--bind", self._volume, folder)

    @staticmethod
    def _run(*command, check=True):
        subprocess.run(command, check=check, capture_output=True)

    def fail(self, fault, server):
        if fault == "full":
            self._run("dd", "if=/dev/zero", f"of={self._volume / 'filler'}", "bs=1k", check=False)
        elif fault == "read-only":  # on top, since a mount with a lock file open cannot be made read-only
            self._run("mount", "--bind", "-o", "ro", self._volume, self.folder)
        else:
            self._run("fsfreeze", "--freeze", self._volume)

    def recover(self, fault, server):
        if fault == "full":
            (self._volume / "filler").unlink()
        elif fault == "read-only":
            self._run("umount", "--lazy", self.folder)
        else:
            self._run("fsfreeze", "--unfreeze", self._volume)

    def close(self):
        self._run("fsfreeze", "--unfreeze", self._volume, check=False)
        self._run("umount", "--lazy", self.folder, self.folder, self._volume, check=False)


def _simulate(folder):
    def before(event, arguments):
        if event in ("open", "os.mkdir") and str(arguments[0]).startswith(str(folder)):
            while folder.with_name("hanging").exists():
                time.sleep(0.02)
            writes = (
                not os.path.exists(arguments[0]) if event == "os.mkdir" else arguments[2] & (os.O_WRONLY | os.O_RDWR)
            )
            for flag, code in (("read-only", errno.EROFS), ("no-inodes", errno.ENOSPC)):
                if writes and folder.with_name(flag).exists():
                    raise OSError(code, os.strerror(code))

    sys.addaudithook(before)


if __name__ == "__main__":
    from proxy.cli import main

    _simulate(Path(os.environ["LLMFOLD_OUTPUT_DIR"]))
    main()
