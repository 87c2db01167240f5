# SPDX-License-Identifier: MIT
"""Unix sockets on a FUSE mount whose server is in the container, and makes trapped calls."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from faults.stalls import MNT_DETACH, MNT_FORCE
from faults.test_limits import limit
from harness import sandbox
from harness.observe import PYTHON

PORT = 7000
each_setup = pytest.mark.parametrize(
    ("name", "flags"),
    [("native", []), ("b4ns-run", []), ("b4ns-run", ["--dns=false"]), ("crun", [])],
    ids=["native", "b4ns-run", "unix-filter", "crun"],
)


@pytest.fixture
def findings(lab):
    """Runs a mode of fuse_program.py. The lab mounts, since only root may open the device."""
    remote = lab.remote.socket()
    remote.bind(("", PORT))
    remote.listen(1024)
    script = shutil.copy(Path(__file__).with_name("fuse_program.py"), lab.dir)
    place = bytes(lab.mkdir(lab.dir / "served-by-fuse"))
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
    assert sandbox.libc.mount(b"lab", place, b"fuse", 0, options.encode()) == 0

    def run(way, mode, *arguments):
        argv = [PYTHON, script, mode, lab.remote.ipv4, PORT, *arguments]
        if way.supervisor:  # only an exec can be given a standard input
            way = way.spawn(["sleep", "60"])
        return json.loads(way.run(list(map(str, argv)), stdin=device).stdout)

    yield run
    sandbox.libc.umount2(place, MNT_FORCE | MNT_DETACH)
    os.close(device)
    os.rmdir(place)


@each_setup
def test_bind_and_connect(lab, findings, name, flags):
    assert findings(lab.way(name, flags), "calls") == {
        "connect": "ok",
        "non-blocking": "ok",
        "missing": "ENOENT",
        "taken": "EADDRINUSE",
        "wrong type": "EPROTOTYPE",
        "last place": "ok",
        "no place": "EAGAIN",
        "waits for a place": "ok",
        "from within": "ok",
        "queued": 3,
    }


@each_setup
def test_restarted_call_takes_effect_once(lab, findings, name, flags):
    assert findings(lab.way(name, flags), "signals") == ["ok", "ok", 1]


@each_setup
def test_killed_caller_holds_up_nobody(lab, findings, name, flags):
    assert findings(lab.way(name, flags), "killed") == [signal.SIGKILL, "ENOENT"]


@pytest.mark.parametrize("name", ["native", "b4ns-run", "crun"])
def test_dup2_and_getpeername_on_a_file(lab, findings, name):
    """A published port has getpeername trapped."""
    way = lab.way(name, [] if name == "native" else ["--publish=8080:8000"])
    assert findings(way, "regular_file") == ["ENOTSOCK", True]


def test_calls_that_wait_for_a_file_system_are_bounded(lab, findings):
    fits = limit("BLOCKED_JOBS_MAX")
    assert findings(lab.way("b4ns-run"), "connect_at_once", fits + 1) == {
        "ENOENT": fits,
        "ENOBUFS": 1,
    }
