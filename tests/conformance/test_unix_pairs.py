# SPDX-License-Identifier: MIT
"""The cases of pair_*.py give over a Unix socket what they give over loopback TCP."""

import functools
import json
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

import harness
import pytest
import scenario_lib
from pair_runner import CASES

# (case, note): what it is instead. docs/compatibility.md lists these, and each must still occur.
DIFFERENCES = {
    ("connect_again/*", "again"): 0,  # "Repeated call" in docs/compatibility.md
    ("data_calls/*", "sendto with an address"): "EISCONN",
    ("data_calls/*", "recvfrom's address"): False,
    ("data_calls/*", "a peer's credentials"): True,
    ("data_calls/*", "abort"): 0,
}


@functools.cache
def notes_of(engine):
    with harness.Lab() as lab:
        flags = []
        for case in CASES.values():
            path = f"unix:{lab.private}/run/{case.port}"
            flags += ["-p", f"{path}:{case.port}"]
            if case.scenario != "own_port":
                flags += [f"--route={ip}:{case.port}={path}" for ip in ("127.0.0.1", "[::1]")]
        for script in scenario_lib.__file__, *Path(__file__).parent.glob("pair_*.py"):
            shutil.copy(script, lab.dir)
        output = lab.way(engine, flags).run(["python3", "-B", "pair_runner.py"], timeout=120).stdout
        return dict(map(json.loads, output.splitlines()))


@pytest.mark.parametrize("scenario", dict.fromkeys(case.scenario for case in CASES.values()))
def test_as_over_tcp(engine, scenario):
    wrong = []
    for name in (name for name, case in CASES.items() if case.scenario == scenario):
        expected, seen = dict(notes_of("native")[name]), notes_of(engine)[name]
        assert "exception" not in expected, expected["exception"]
        assert expected["protocol_name"] in ("TCP", "MPT")
        expected["protocol_name"] = "UNI"
        for (pattern, label), value in DIFFERENCES.items():
            if fnmatchcase(name, pattern):
                assert expected[label] != value
                expected[label] = value
        wrong += [
            f"{name}: {label}: {seen.get(label)}, not {expected.get(label)}"
            for label in expected | seen
            if seen.get(label) != expected.get(label)
        ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("pattern", dict.fromkeys(pattern for pattern, _ in DIFFERENCES))
def test_listed_difference_has_a_case(pattern):
    """test_as_over_tcp then insists on it."""
    assert any(fnmatchcase(name, pattern) for name in CASES)
