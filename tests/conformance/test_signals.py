# SPDX-License-Identifier: MIT
"""A waiting call holds up no signal, and a restarted call ends as the first would have."""

import json
import shutil
import socket
from collections import Counter
from pathlib import Path

import harness
import pytest
import waiter
from test_storm import KILLABLE

PORT = 7000
WAYS = {
    "native": {"name": "native"},
    "b4ns-run": {"name": "b4ns-run"},
    "crun": {"name": "crun"},
    "crun-killable": {"name": "crun", "filter_flags": KILLABLE},
}


def ways(*quick):
    return [pytest.param(way, marks=[] if way in quick else pytest.mark.slow) for way in WAYS]


@pytest.fixture
def silent_peer(lab):
    """A listener whose backlog is full drops every SYN."""
    address = (lab.remote.ipv4, PORT)
    with lab.remote.entered():
        listener = socket.create_server(address, backlog=0)
        filler = socket.create_connection(address)
    with listener, filler:
        yield address


@pytest.mark.parametrize("situation", waiter.SITUATIONS)
@pytest.mark.parametrize("call", ["connect", "accept"])
@pytest.mark.parametrize("way", ways("b4ns-run"))
def test_signal_acts_while_calls_wait(lab, silent_peer, way, call, situation):
    shutil.copy(waiter.__file__, lab.dir)
    address = silent_peer if call == "connect" else ("0.0.0.0", PORT)
    flags = ["-p", f"unix:{lab.dir}/port:{PORT}"] if call == "accept" else []

    run = lab.way(flags=flags, **WAYS[way]).run(["python3", "waiter.py", call, *address, situation])

    ended = ["EINTR"] if situation == "no restart, first thread" else []
    assert json.loads(run.stdout) == {"acted": True, "ended": ended}


@pytest.mark.parametrize("hertz", [1000, 20_000])
@pytest.mark.parametrize("way", ways("b4ns-run", "crun"))
def test_new_connect_is_in_progress_under_a_timer(lab, silent_peer, way, hertz):
    argv = [harness.program("conformance/storm-timer"), hertz, *silent_peer, 3000]
    assert Counter(lab.way(**WAYS[way]).run(argv, timeout=120).stdout.splitlines()) == {}


@pytest.mark.uninstrumented("the leak checker takes pids too")
def test_first_call_is_not_begun_again_at_each_signal(lab, silent_peer):
    """Each attempt to enter the container's namespace forks, and the lab has its own pids."""
    crun, last_pid = lab.way("crun"), Path("/proc/loadavg")

    def forks(hertz):
        before = int(last_pid.read_text().split()[-1])
        assert not crun.run(
            [harness.program("conformance/storm-timer"), hertz, *silent_peer, 1]
        ).stdout
        return int(last_pid.read_text().split()[-1]) - before

    quiet = forks(2)
    assert max(forks(20_000) for _ in range(5)) <= quiet + 2
