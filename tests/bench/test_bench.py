# SPDX-License-Identifier: MIT
"""The benchmark's output and arithmetic. No test here depends on a speed."""

import json
import subprocess

import harness
import pytest

from bench.loads import LOADS
from bench.targets import TARGETS, Target, judge


def test_tiny_run_reports_every_load_and_target(tmp_path):
    output = tmp_path / "bench.json"
    command = [harness.SOURCE / "tests/bench/run", "--rounds=2", "--milliseconds=1"]
    command += ["--contenders=native,b4ns-run,b4ns-crun", f"--json={output}"]
    tables = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=120, check=True)
    report = json.loads(output.read_text())

    assert list(report["loads"]) == list(LOADS)
    for name, load in report["loads"].items():
        assert f"## {name}: " in tables.stdout
        for cell in load["contenders"].values():
            assert len(cell["samples"]) == min(2, LOADS[name].most_rounds or 2)
            assert cell["summary"]["median"] > 0
    assert report["loads"]["connect"]["contenders"]["b4ns-run"]["ratios"]["native"]["count"] == 2

    verdicts = {row["load"]: row["verdict"] for row in report["targets"]}
    assert list(verdicts) == [target.load for target in TARGETS]
    assert verdicts.pop("connect") == "not measured"  # there was no yardstick
    assert set(verdicts.values()) <= {"holds", "missed"}


# Samples against a native figure of 10, with a limit of 1.2 times that.
VERDICTS = {
    "under-the-limit": ([11] * 6, "holds", False),
    "over-the-limit": ([13] * 6, "missed", False),
    "on-both-sides": ([11, 11, 11, 11, 13, 13], "holds", True),
    "one-outlier-in-many": ([11] * 19 + [90], "holds", False),
    "a-stall-among-good-rounds": ([11] * 5 + [None], "failed", False),
}


@pytest.mark.parametrize("case", VERDICTS)
def test_verdict(case):
    samples, verdict, within_noise = VERDICTS[case]
    cells = {
        "native": {"samples": [10] * len(samples)},
        "b4ns": {"samples": samples, "problems": [s for s in samples if s is None]},
    }
    row = judge(Target("load", 1.2, of_contender="native"), "b4ns", {"load": cells})
    assert (row["verdict"], row["within_noise"]) == (verdict, within_noise)
