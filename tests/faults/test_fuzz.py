import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.faults.rig import FULL, SEED
from tests.needs import need


@pytest.mark.parametrize("target", ["splitter", "sse", "assemblers", "reader"])
def test_the_fuzzer_finds_no_crash_or_hang(tmp_path, target):
    """A bounded, coverage-guided run ends with no exception, no broken property and no input that takes 10 s."""
    need(find_spec("atheris"), "atheris")
    bound = "-max_total_time=60" if FULL else "-runs=200" if target == "reader" else "-runs=1000"
    flags = [bound, f"-seed={SEED}", "-timeout=10", "-max_len=6000"]
    command = [sys.executable, "-m", "tests.faults.fuzz", target, tmp_path, *flags]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    assert result.returncode == 0, result.stdout[-3000:]
    runs, edges = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", result.stdout).groups()
    assert int(edges) > 10
    print(f"{target}: {runs} inputs, {edges} edges")
