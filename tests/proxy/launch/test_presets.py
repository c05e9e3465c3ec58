"""Which program a command starts."""

import shlex

import pytest

from proxy.launch.presets import identify


@pytest.mark.parametrize(
    ("command", "name", "arguments"),
    [
        ("/usr/bin/codex exec", "codex", 1),
        ("'C:\\npm\\Claude.CMD'", "claude", 0),
        ("npx -y @openai/codex@latest", "codex", 0),
        ("uvx --from aider-chat aider", "aider", 0),
        ("uv run aider -c conf.yml", "aider", 2),
        ("timeout -k 5 1.5m nice -n 3 codex exec", "codex", 1),
        ("python3 -m aider", "aider", 0),
        ("./codex.sh", "default", 0),
        ("python claude.py", "default", 1),
        ("./claude.py", "default", 0),
        ("npm run claude", "default", 2),
        ("uv run agent.py codex", "default", 3),
        ("echo claude", "default", 1),
    ],
)
def test_agents_are_known_behind_launchers(command, name, arguments):
    known = identify(shlex.split(command))
    assert (known.preset.name, len(known.arguments)) == (name, arguments)


@pytest.mark.parametrize(
    ("command", "advice"),
    [("npx pi", "models.json"), ("sh -c 'cd x; codex exec'", "llmfold run -- codex"), ("codex claude", "--oss")],
)
def test_the_hint_for_an_empty_recording_fits_the_client(command, advice):
    assert advice in identify(shlex.split(command)).hint.splitlines()[0 if advice == "models.json" else -1]
