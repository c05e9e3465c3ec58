"""Follows the Dockerfile without an engine: each stage is a folder, and bubblewrap makes it the root."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.builders import ROOT
from tests.needs import need, need_program, opt_in

# The base image is this machine's /usr and /etc, with a Python at /usr/local as in the official one.
PYTHON = os.environ.get("LLMFOLD_TEST_PYTHON_PREFIX", sys.base_prefix)
TRIAL = """
{serve} > /data/log & proxy=$!
for try in $(seq 100); do {health} && break; sleep 0.3; done
python - && ! touch /opt/llmfold/x /x && kill -TERM $proxy && wait $proxy && llmfold replay first --verify
"""


class Stage:
    def __init__(self, root):
        self.root, self.workdir, self.settings = root, "/", {}
        self.variables = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LD_LIBRARY_PATH": "/usr/local/lib"}
        root.mkdir(mode=0o755)
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")

    def path(self, inside):
        return self.root / Path(self.workdir, inside).relative_to("/")

    def run(self, script, variables, isolation=(), user=(), **options):
        mounts = ["--bind", self.root, "/", "--dev", "/dev", "--proc", "/proc", "--chdir", self.workdir]
        for source, target in (("/usr", "/usr"), (PYTHON, "/usr/local"), ("/etc", "/etc")):
            mounts += ["--ro-bind", source, target]
        command = [need_program("bwrap"), "--unshare-pid", *mounts, *isolation, *user, "/bin/sh", "-c", script]
        result = subprocess.run(command, env=self.variables | variables, capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


def build(folder, **arguments):
    stages = {}
    installer = {name: value for name, value in os.environ.items() if re.match("PIP_|SSL_|REQUESTS_CA", name)}
    for line in re.findall(r"(?m)^[A-Z].*", (ROOT / "Dockerfile").read_text().replace("\\\n", "")):
        instruction, _, rest = line.partition(" ")
        words = shlex.split(rest)
        if instruction == "FROM":
            stage = stages[words[-1]] = Stage(folder / f"stage-{len(stages)}")
        elif instruction in ("ARG", "ENV"):
            pairs = [word.replace("${PATH}", stage.variables["PATH"]).split("=", 1) for word in words]
            stage.variables.update((name, arguments.get(name, value)) for name, value in pairs)
        elif instruction == "WORKDIR":
            stage.workdir = rest
            stage.path(".").mkdir()
        elif instruction == "COPY":
            origin = stages[words.pop(0).removeprefix("--from=")].root if words[0].startswith("--") else ROOT
            for source in (origin / word.lstrip("/") for word in words[:-1]):
                if source.is_dir():
                    shutil.copytree(source, stage.path(words[-1]), symlinks=True)
                else:
                    shutil.copy(source, stage.path(words[-1]))
        elif instruction == "RUN":
            stage.run(rest, installer, ["--tmpfs", "/tmp"])
        else:
            stage.settings[instruction] = json.loads(rest[rest.index("[") :]) if "[" in rest else rest
    return stage


@opt_in("image")
@pytest.mark.parametrize("extras", ["", "[otel,parquet]"])
def test_the_image_records_as_any_user_on_a_read_only_root(tmp_path, extras):
    """With variables alone, it passes its health check, records a call, and exits 0 on SIGTERM."""
    need(os.geteuid() == 0, "root, to change user")
    image = build(tmp_path, EXTRAS=extras)
    settings, volume = image.settings, image.path(image.settings["VOLUME"])
    assert not settings["USER"].startswith(("0", "root"))
    serve, health = shlex.join(settings["ENTRYPOINT"] + settings["CMD"]), shlex.join(settings["HEALTHCHECK"])
    printed = image.run(
        TRIAL.format(serve=serve, health=health),
        {"LLMFOLD_UPSTREAM": "http://127.0.0.1:8000/v1", "LLMFOLD_OTLP_ENDPOINT": extras and "http://127.0.0.1:4318"},
        ["--unshare-net", "--bind", volume, settings["VOLUME"], "--remount-ro", "/"],
        ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups", "--no-new-privs"],
        input=(ROOT / "tests" / "deploy" / "first_call.py").read_text(),
        timeout=120,
    )
    assert '"status": "ok"' in printed and "OK: 1 request" in printed
    assert (volume / "first").stat().st_uid == 54321
    assert [json.loads(line)["event"] for line in (volume / "log").read_text().splitlines()].count("call") == 1
    print(f"{sum(path.lstat().st_size for path in image.root.rglob('*')) / 1e6:.0f} MB above the base image")
