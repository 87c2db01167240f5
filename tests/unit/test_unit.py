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
    output = result.stdout + result.stderr
    if result.returncode == 77 or (result.returncode == 0 and "[  SKIPPED ]" in output):
        pytest.skip(result.stderr)
    assert result.returncode == 0 and "[  PASSED  ]" in output
