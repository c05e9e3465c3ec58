"""What some tests need from outside the repository, and what happens without it."""

import os
import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def need(found, what):
    """Return `found`. Without it, skip on a fresh clone and fail where LLMFOLD_TEST_REQUIRE is set, as in CI."""
    if not found:
        (pytest.fail if os.environ.get("LLMFOLD_TEST_REQUIRE") else pytest.skip)(f"needs {what}")
    return found


def need_shared(name):
    need((SHARED / name).exists(), f"the shared test data ({name})")
    return SHARED / name


def need_program(name):
    return need(shutil.which(name), f"{name} on PATH")


def opted_in(name):
    return name in os.environ.get("LLMFOLD_TEST_OPT_IN", "").split(",")


def opt_in(name):
    """Mark a slow or heavy test, which runs only when LLMFOLD_TEST_OPT_IN lists `name`."""
    return pytest.mark.skipif(not opted_in(name), reason=f"opt in with LLMFOLD_TEST_OPT_IN={name}")
