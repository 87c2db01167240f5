# SPDX-License-Identifier: MIT
"""When b4ns-memopen is needed: no process_vm_readv, and /proc/PID/mem is someone else's."""

import contextlib

import harness
import pytest

# engine, uid in the container, greet's extra argument, whether our user can open its memory
CASES = [
    ("b4ns-run", 0, [], True),
    ("b4ns-run", 0, ["undumpable"], False),
    *((runtime, 0, [], True) for runtime in ["crun", "runc"]),
    *((runtime, 33, [], False) for runtime in ["crun", "runc"]),
]


@pytest.mark.parametrize(("engine", "uid", "extra", "ours"), CASES, ids=str)
@pytest.mark.parametrize("without", [[], ["process-vm"]], ids=["process-vm", "no-process-vm"])
@pytest.mark.parametrize("helper", [True, False], ids=["helper", "no-helper"])
def test_memory_is_read(lab, peer, engine, uid, extra, ours, without, helper):
    helpers = harness.installed("libexecdir") / "b4ns"
    with contextlib.nullcontext() if helper else harness.hidden(helpers):
        assert (helpers / "b4ns-memopen").exists() == helper
        outcome = peer.outcome(lab.way(engine, without=without, uid=uid), *extra)
    assert (outcome == "switched") == (helper or ours or not without), outcome
