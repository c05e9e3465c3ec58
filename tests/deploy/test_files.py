import json
import re
import subprocess
from importlib.util import find_spec

import pytest

from proxy.config import KEYS
from proxy.settings import variable_for
from tests.builders import ROOT
from tests.needs import need, need_program

VARIABLES = {variable_for(key) for key in KEYS}


def run(program, *arguments):
    result = subprocess.run([need_program(program), *arguments], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("command", ["hadolint Dockerfile", "actionlint .github/workflows/test.yml"])
def test_linters_find_nothing(command):
    """Not even a warning."""
    assert run(*command.split()) == ""


def test_every_variable_that_is_shown_exists():
    """In comments and in the manual too: the proxy would ignore a misspelt one."""
    pages = [ROOT / "docs" / f"{name}.md" for name in ("sidecar", "monitoring", "reliability")]
    text = "".join(path.read_text("utf-8") for path in [ROOT / "Dockerfile", *ROOT.glob("deploy/*"), *pages])
    shown = set(re.findall(r"LLMFOLD_(?!TEST_)[A-Z_]+", text))
    assert shown and shown <= VARIABLES


def test_compose_publishes_no_port():
    """The file is valid, and its grace period outlasts the proxy's."""
    services = json.loads(run("docker-compose", "-f", "deploy/compose.yaml", "config", "--format", "json"))["services"]
    proxy = services["llmfold"]
    assert "ports" not in proxy and proxy["read_only"]
    assert int(proxy["stop_grace_period"].removesuffix("s")) > int(proxy["environment"]["LLMFOLD_SHUTDOWN_SECONDS"])


def test_the_kubernetes_sidecar_is_valid_and_private():
    """It fits the oldest schema with native sidecars, listens on loopback, and has no probe that a disk can fail."""
    need(find_spec("kubernetes_validate"), "kubernetes-validate")
    import kubernetes_validate
    import yaml

    manifest = yaml.safe_load((ROOT / "deploy" / "kubernetes.yaml").read_text())
    kubernetes_validate.validate(manifest, "1.29", strict=True)
    pod = manifest["spec"]["template"]["spec"]
    (proxy,) = pod["initContainers"]
    variables = {item["name"]: item["value"] for item in proxy["env"]}
    assert proxy["restartPolicy"] == "Always"
    assert variables["LLMFOLD_HOST"] == "127.0.0.1" and "ports" not in proxy
    assert {value["exec"]["command"][-1] for key, value in proxy.items() if key.endswith("Probe")} == {"proxy.probe"}
    assert pod["terminationGracePeriodSeconds"] > int(variables["LLMFOLD_SHUTDOWN_SECONDS"])
