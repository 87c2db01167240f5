# SPDX-License-Identifier: MIT
"""The real programs, when the worker runs out of descriptors and the host out of ports."""

from pathlib import Path

import pytest
from harness.observe import connector, descriptors, python, try_connect, wait_for_sleep, worker_of

WAYS = ["b4ns-run", "crun"]


def start(lab, name, command):
    way = lab.way(name, ["--debug"])
    process = way.spawn(command).expect("started")
    return process, worker_of(way.supervisor.process if way.supervisor else process)


@pytest.mark.parametrize("name", WAYS)
def test_worker_without_descriptors_says_so_and_recovers(lab, name):
    """It gets one more at a time, so each descriptor of a first connect is once the last."""
    process, worker = start(lab, name, connector(lab))

    def allow(count):
        lab.host.run(["prlimit", f"--pid={worker}", f"--nofile={count}:"])

    results = []
    for limit in range(min(set(range(100)) - set(descriptors(worker))), 100):
        allow(limit)
        results.append(try_connect(process))
        if results[-1] == "connected":
            break
    assert set(results[:-1]) == {"EMFILE"}
    assert results[-1] == "connected"

    try_connect(process)  # the first early socket needs some more
    wait_for_sleep(worker)  # it makes the next one after its reply
    held = len(descriptors(worker))
    allow(8)
    assert {try_connect(process) for _ in range(10)} == {"EMFILE"}
    allow(100)
    assert try_connect(process) == "connected"
    wait_for_sleep(worker)
    assert len(descriptors(worker)) == held


PORTS = 8
FILL_THE_RANGE = f"""
import errno, struct
to = sys.argv[1], 7000
held = [socket.create_connection(to) for _ in range({PORTS})]
last = socket.socket()
print(errno.errorcode.get(last.connect_ex(to)), os.get_blocking(last.fileno()))
held[0].setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
held[0].close()
print(last.connect_ex(to), last.getpeername()[1])
"""


@pytest.mark.parametrize("name", ["native", *WAYS])
@pytest.mark.parametrize("flags", [[], ["--outbound-addr=192.0.2.1"]], ids=["any", "outbound"])
def test_host_without_ports_answers_as_the_kernel_does_and_recovers(lab, name, flags):
    connector(lab)
    with lab.host.entered():
        Path("/proc/sys/net/ipv4/ip_local_port_range").write_text(f"40000 {40000 + PORTS - 1}")
    process = lab.way(name, flags).run(python(FILL_THE_RANGE, lab.remote.ipv4))
    assert process.stdout.splitlines() == ["EADDRNOTAVAIL True", "0 7000"]
