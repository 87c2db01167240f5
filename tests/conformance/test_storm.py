# SPDX-License-Identifier: MIT
"""256 threads connect under a 1 kHz signal: none fails, and none reaches the server twice."""

import itertools
import json
from pathlib import Path

import harness
import pytest
from harness import golang

PORT = 7000
SMALL, FULL = 2_000, 100_000

KILLABLE = ["SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV"]
OPTIONAL = ["wait-killable", "buf-lock", "pidfd-thread", "process-vm", "sync-wake-up"]

SETUPS = {
    "native": {"name": "native"},
    "b4ns-run": {"name": "b4ns-run"},
    **{f"b4ns-run-no-{f}": {"name": "b4ns-run", "without": [f]} for f in OPTIONAL},
    "b4ns-run-oldest": {"name": "b4ns-run", "without": OPTIONAL},
    "crun": {"name": "crun"},
    "crun-wait-killable": {"name": "crun", "filter_flags": KILLABLE},
    "crun-oldest": {"name": "crun", "without": OPTIONAL},
}
QUICK = ["b4ns-run", "b4ns-run-oldest", "crun"]
CLIENTS = ["blocking", "nonblocking", "go"]


def cases():
    """Every pair small. At full size, to bound the time, most setups take one client in turn."""
    for setup, turn in zip(SETUPS, itertools.cycle(CLIENTS)):
        for client in CLIENTS:
            quick = setup in QUICK and client != "go"
            yield pytest.param(setup, client, SMALL, marks=[] if quick else pytest.mark.slow)
            if client == turn or setup in ("b4ns-run", "b4ns-run-oldest"):
                # Only at this size does the client use its ports again, so CI has one such run.
                in_ci = (setup, client) == ("b4ns-run", "blocking")
                mark = pytest.mark.slow if in_ci else pytest.mark.full
                yield pytest.param(setup, client, FULL, marks=mark)


def command(client):
    if client == "go":
        return [golang.build(Path(__file__).with_name("client.go"))]
    return [harness.program("conformance/storm-client"), client]


@pytest.mark.parametrize(("setup", "client", "connections"), list(cases()))
def test_every_connection_arrives_once(lab, setup, client, connections):
    with lab.remote.entered():  # the client comes round to each of its ports several times
        Path("/proc/sys/net/ipv4/tcp_max_tw_buckets").write_text("0")
    address = [lab.remote.ipv4, PORT]
    server = lab.remote.serve([harness.program("conformance/storm-server"), *address], PORT)

    run = lab.way(**SETUPS[setup]).run([*command(client), *address, connections], timeout=600)

    signals, counts = json.loads(run.stdout), json.loads(server.wait(check=True).stdout)
    print(setup, client, counts, signals)
    assert counts == {"accepted": connections, "tokens": connections}
    assert signals["handled"] > 0
    if client != "go":
        assert signals["handled"] == signals["sent"]
        # A native connect over a veth pair may be over before any signal can meet it.
        assert signals["in_connect"] > 0 or setup == "native"
