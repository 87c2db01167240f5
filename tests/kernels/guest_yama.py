# SPDX-License-Identifier: MIT
"""Yama's scope 3 lasts until a reboot, so test_kernels.py runs these in a guest."""

import pytest
from engines.tasks import Task
from programs.test_ctl_check import check

CAUSE = "kernel.yama.ptrace_scope"


@pytest.mark.parametrize("argv", [["b4ns-run", "echo", "started"], ["b4ns-supervisor"]])
def test_program_refuses_to_start(lab, argv):
    process = lab.host.run(argv, check=False)
    assert process.returncode > 0
    assert process.stdout == ""
    assert CAUSE in process.stderr


def test_b4ns_oci_starts_no_container(lab):
    task = Task(lab, lab.host.engine, "b4ns-oci-runc", ["true"], "--allow any")
    assert CAUSE in task.refusal()


def test_check_fails(lab):
    report = check(lab)
    for line in "kernel", "ptrace access":
        assert report[line][0] == "FAIL"
        assert CAUSE in report[line][1]
