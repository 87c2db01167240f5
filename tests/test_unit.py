# SPDX-License-Identifier: MIT
"""The cmocka programs that `meson test` knows, each run unprivileged in a lab."""

import json
from pathlib import Path

import harness
import pytest

TESTS = json.loads((harness.BUILD / "meson-info/intro-tests.json").read_text())


@pytest.mark.parametrize("test", TESTS, ids=lambda test: test["name"])
def test_cmocka(lab, test):
    path, *arguments = test["cmd"]
    program = harness.program(Path(path).relative_to(harness.BUILD / "tests"))
    result = lab.host.run([program, *arguments], timeout=test["timeout"], check=False)
    assert result.returncode in (0, 77) and "[  PASSED  ]" in result.stdout + result.stderr
    if "[  SKIPPED ]" in result.stdout + result.stderr:
        pytest.skip(result.stderr)
