# SPDX-License-Identifier: MIT
"""When b4ns-memopen is needed: no process_vm_readv, and /proc/PID/mem is someone else's.

That file belongs to the process's uid or, if it is not dumpable, to its namespace's root.
"""

import contextlib
import errno

import harness
import pytest
from harness.observe import python


def keep_id(config):
    """Make our own user the container's uid 1, and its root a subordinate id."""
    own, others = config["linux"]["uidMappings"]
    own["containerID"] = 1
    others.update(containerID=0, size=1)


# engine, container options, greet's extra argument, whether the file is our user's
CASES = {
    "b4ns-run": ("b4ns-run", {}, [], True),
    "crun-root": ("crun", {}, [], True),
    "runc-root": ("runc", {}, [], True),
    "crun-other-uid": ("crun", {"uid": 33}, [], False),
    "runc-other-uid": ("runc", {"uid": 33}, [], False),
    "crun-undumpable": ("crun", {}, ["undumpable"], True),
    "crun-keep-id": ("crun", {"uid": 1, "edit": keep_id}, [], True),
    "crun-keep-id-undumpable": ("crun", {"uid": 1, "edit": keep_id}, ["undumpable"], False),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("without", [[], ["process-vm"]], ids=["process-vm", "no-process-vm"])
@pytest.mark.parametrize("helper", [True, False], ids=["helper", "no-helper"])
def test_memory_is_read(lab, peer, case, without, helper):
    engine, options, extra, ours = CASES[case]
    path = harness.installed("libexecdir") / "b4ns/b4ns-memopen"
    with contextlib.nullcontext() if helper else harness.hidden(path):
        assert path.is_file() == helper
        outcome = peer.outcome(lab.way(engine, without=without, **options), *extra)
    assert outcome == ("switched" if helper or ours or not without else "EPERM")


@pytest.mark.parametrize(("without", "expected"), [([], "switched"), (["process-vm"], "EPERM")])
def test_undumpable_under_b4ns_run_needs_process_vm(lab, peer, without, expected):
    """Its namespace has no root, so the file is the real root's and no helper can open it."""
    assert peer.outcome(lab.way("b4ns-run", without=without), "undumpable") == expected


def test_memory_is_read_again_after_an_exec(lab):
    connect = "print(socket.socket().connect_ex(('127.0.0.1', 1)))"
    first = python(f"{connect}; os.execv(sys.argv[1], sys.argv[1:])", *python(connect))
    run = lab.way("b4ns-run", without=["process-vm"]).run(first)
    assert run.stdout.split() == [str(errno.ECONNREFUSED)] * 2
