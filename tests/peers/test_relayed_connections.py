# SPDX-License-Identifier: MIT
"""Neighbours' connections, while they wait in a worker for b4ns-probe."""

import pytest
from harness import wait_until
from harness.observe import descriptors, python, was_closed, worker_of
from peers.peer_container import frozen, helpers_of

SERVER = """
import contextlib
server = socket.create_server(("", 80), backlog=4096)
while True:
    with contextlib.suppress(OSError), server.accept()[0] as client:
        client.send(b"!")
"""


@pytest.mark.slow
def test_neighbours_that_wait_for_the_probe_are_bounded(lab):
    pod = lab.bridge().attach()
    way = lab.way("crun", ["--debug", "-p8080:80"], network=pod)
    way.spawn(python(SERVER))
    pod.wait_for_port(80)
    worker = worker_of(way.supervisor.process)

    def connect():
        sock = pod.socket()
        sock.connect_ex((pod.ipv4, 80))
        return sock

    def sockets():
        return sum(link.startswith("socket:") for link in descriptors(worker).values())

    assert connect().recv(1) == b"!"
    at_rest = sockets()
    with frozen(*helpers_of(worker, "b4ns-probe")):
        for _ in range(5000):  # the link to the probe holds some hundreds
            connect().close()
        assert was_closed(connect())
        way.supervisor.process.expect("turned a neighbour away")
        wait_until(lambda: sockets() == at_rest + 2 * 4096, "both ends of each that waits")
    wait_until(lambda: sockets() <= at_rest, "the probe to take them")
    assert connect().recv(1) == b"!"
