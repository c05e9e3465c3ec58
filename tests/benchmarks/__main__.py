"""python -m tests.benchmarks [NAME…] [--quick]. Each module here with a `run(bench)` is one benchmark."""

import argparse
import os
import platform
import tempfile
from importlib import import_module
from pathlib import Path

from tests.benchmarks.harness import Bench

names = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "\ndef run(bench" in path.read_text())
parser = argparse.ArgumentParser(prog="python -m tests.benchmarks")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(names)}; default: all")
parser.add_argument("--quick", action="store_true", help="fewer rounds, and no run at ten times the size")
parser.add_argument("--only", default="", help="only the rows whose name holds this text")
parser.add_argument("--seed", type=int, default=1, help="picks the generated text")
options = parser.parse_args()
if unknown := set(options.names) - set(names):
    parser.error(f"no benchmark {unknown.pop()}")

print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
with tempfile.TemporaryDirectory(prefix="llmfold-benchmark-") as folder:
    bench = Bench(Path(folder), quick=options.quick, only=options.only, seed=options.seed)
    for name in options.names or names:
        bench.folder = Path(tempfile.mkdtemp(dir=folder))
        import_module(f"tests.benchmarks.{name}").run(bench)
