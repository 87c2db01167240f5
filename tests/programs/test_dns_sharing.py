# SPDX-License-Identifier: MIT
"""The DNS relay beside others: the containers of a pod, and a server that wants port 53."""

import pytest
from harness import wait_until
from resolving import QUERY, STUB, asks, resolves, start_resolver
from udp.datagrams import Guest


def pod_of(lab, count):
    """Containers that share a namespace with only loopback. The first has the relay."""
    start_resolver(lab, STUB)
    pod = lab.bridge().attach()
    pod.ip("link del eth0")
    way = lab.way("crun", network=pod)
    guests = [Guest(way.spawn) for _ in range(count)]
    assert all(resolves(guest) for guest in guests)
    return guests, way.supervisor.process


def test_names_outlast_the_first_containers_of_a_pod(lab):
    guests, supervisor = pod_of(lab, 3)
    while len(guests) > 1:
        guests.pop(0).process.wait()
        wait_until(lambda: all(resolves(guest) for guest in guests), "another to take over")
    assert "warning" not in supervisor.stderr


def takes_port_53(guest, address, option):
    """It binds, and then the queries are its own."""
    guest.do(f"options = [(SOL_SOCKET, {option}, 1)]; server = udp('{address}', 53, options)")
    guest.do(f"t = socket(server.family); t.setsockopt(*options[0]); t.bind(('{address}', 53))")
    assert asks(guest, STUB)("t.listen(); server.recv(512)") == QUERY
    assert guest(f"create_connection(('{STUB}', 53)); bool(t.accept())") is True


@pytest.mark.parametrize("way", ["b4ns-run", "crun"])
@pytest.mark.parametrize(
    ("address", "option"),
    [(STUB, "SO_KEEPALIVE"), ("0.0.0.0", "SO_REUSEADDR"), ("::", "SO_REUSEPORT")],
)
def test_container_may_take_port_53(lab, way, address, option):
    start_resolver(lab, STUB)
    guest = Guest(lab.way(way).spawn)
    assert resolves(guest)
    takes_port_53(guest, address, option)


def test_any_container_of_a_pod_may_take_port_53(lab):
    (_, second), _ = pod_of(lab, 2)
    takes_port_53(second, "0.0.0.0", "SO_REUSEADDR")


@pytest.mark.parametrize("way", ["b4ns-run", "crun"])
@pytest.mark.parametrize(
    ("flags", "address"),
    [([], "127.0.0.1"), (["-p", "8053:53", "-p", "8053:53/udp"], "0.0.0.0")],
    ids=["another address", "published"],
)
def test_relay_stays_beside_a_server_on_port_53(lab, way, flags, address):
    start_resolver(lab, STUB)
    guest = Guest(lab.way(way, flags).spawn)
    guest.do(f"server = udp('{address}', 53); t = create_server(('{address}', 53))")
    assert guest(f"udp('{address}', 53)") == "EADDRINUSE"
    assert resolves(guest)
