"""Runs real agents where they can reach nothing: a network of loopback alone, a made-up key, a throw-away home.

    with Sandbox(tmp_path) as box:
        result = box.record(AGENTS["codex"].command(READ), "--upstream", box.url)

Linux only. The agents are found on the PATH.
"""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field

from folding.locate import session_folders
from folding.reader import Session
from tests.agents.upstream import NOTES
from tests.builders import LLMFOLD, ROOT
from tests.needs import need_program

KEY = "made-up-key-0123456789abcdef"


@dataclass
class Agent:
    words: list  # a prompt follows
    resume: list = field(default_factory=list)

    def command(self, prompt, *flags, resume=False):
        need_program(self.words[0])
        return [*self.words, *flags, *(self.resume if resume else []), *["-m"] * (self.words[0] == "aider"), prompt]


AGENTS = {
    "codex": Agent(
        "codex exec --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox".split(),
        ["resume", "--last"],
    ),
    "claude": Agent("claude --allowedTools Bash,Agent --permission-mode default -p".split(), ["--continue"]),
    "opencode": Agent(["opencode", "run"], ["--continue"]),
    "qwen": Agent("qwen --approval-mode yolo --auth-type openai -m qwen3-coder-plus".split(), ["--continue"]),
    "aider": Agent("aider --yes-always --no-git --no-check-update --no-analytics --no-show-model-warnings".split()),
}


class Sandbox:
    def __init__(self, folder):
        self.home, self.project, self.recordings = folder / "home", folder / "project", folder / "recordings"
        self._log = folder / "upstream.jsonl"
        for path, text in [(self.project / "notes.txt", NOTES), (self.home / ".codex" / "config.toml", "")]:
            self.write(path, text)
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "PWD": str(self.project),
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(ROOT),
            "LLMFOLD_OUTPUT_DIR": str(self.recordings),
            **dict.fromkeys(["OPENAI_API_KEY", "CODEX_API_KEY", "ANTHROPIC_API_KEY"], KEY),
            # These spare the agents from waiting for a network that is not there.
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "npm_config_offline": "true",
        }

    def __enter__(self):
        for program in ("unshare", "nsenter", "ip"):
            need_program(program)
        holder = ["unshare", "--map-root-user", "--net", "sh", "-c", "ip link set lo up && ip -o link && exec cat"]
        self._holder = subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert " lo: " in self._holder.stdout.readline(), "no network namespace could be made"
        self.enter = ["nsenter", "--target", str(self._holder.pid), "--user", "--net", "--preserve-credentials"]
        server = [*self.enter, sys.executable, "-m", "tests.agents.upstream", self._log]
        self._upstream = subprocess.Popen(server, stdout=subprocess.PIPE, text=True, env=self.environment)
        self.origin = self._upstream.stdout.readline().strip()
        self.url = f"{self.origin}/v1"
        return self

    def __exit__(self, *_):
        self.stop_upstream()
        self._holder.communicate()

    def stop_upstream(self):
        self._upstream.kill()
        self._upstream.wait()
        self._upstream.stdout.close()

    @staticmethod
    def write(path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))

    def run(self, command, **variables):
        """A variable of None is unset."""
        environment = {name: value for name, value in (self.environment | variables).items() if value is not None}
        options = {"cwd": self.project, "stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        limited = ["timeout", "--kill-after=5", "90"]  # it ends the agent's own children too
        return subprocess.run([*self.enter, *limited, *map(str, command)], env=environment, **options)

    def record(self, command, *flags, **variables):
        return self.run([*LLMFOLD, "run", *flags, "--", *command], **variables)

    def seen(self):
        """The requests that reached the upstream since the last look."""
        lines = self._log.read_text().splitlines() if self._log.exists() else []
        self._log.write_text("")
        return [json.loads(line) for line in lines]

    def sessions(self):
        return [Session(folder) for folder in session_folders(self.recordings)]
