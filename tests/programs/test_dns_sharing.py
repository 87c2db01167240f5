# SPDX-License-Identifier: MIT
"""The DNS relay beside others: the containers of a pod, and a server that wants port 53."""

import errno
import select
import socket

import pytest
from conformance.datagrams import Guest
from harness import wait_until
from harness.observe import (
    connect_as,
    descriptors,
    out_of_descriptors,
    relay_of,
    wait_for_sleep,
    was_closed,
    worker_of,
)
from resolving import FOUND, NAME, QUERY, STUB, asks, resolves, start_resolver

POD_NAME = "\0b4ns-dns"


def bare_pod(lab):
    """A namespace with only loopback, and a way to start containers in it."""
    start_resolver(lab, STUB)
    pod = lab.bridge().attach()
    pod.ip("link del eth0")
    return pod, lab.way("crun", ["--debug"], network=pod)


def pod_of(lab, count):
    """Containers that share one. The first has the relay."""
    pod, way = bare_pod(lab)
    guests = [Guest(way.spawn) for _ in range(count)]
    assert all(resolves(guest) for guest in guests)
    return pod, guests, way.supervisor.process


def join(pod):
    """As the worker of one more container would."""
    return connect_as(pod, POD_NAME, socket.SOCK_SEQPACKET)


def is_answered(member):
    member.send(bytes(28))  # a struct clash
    return member.recv(1) == b"\0"


def test_names_outlast_the_first_containers_of_a_pod(lab):
    _, guests, supervisor = pod_of(lab, 3)
    while len(guests) > 1:
        guests.pop(0).process.wait()
        wait_until(lambda: all(resolves(guest) for guest in guests), "another to take over")
    assert "warning" not in supervisor.stderr


def test_members_of_a_pod_are_bounded(lab):
    pod, (guest,), supervisor = pod_of(lab, 1)
    members = [join(pod) for _ in range(64)]
    assert all(map(is_answered, members))
    assert was_closed(join(pod))
    assert resolves(guest)
    worker = worker_of(supervisor)
    held = len(descriptors(worker))
    members.pop().close()
    wait_until(lambda: len(descriptors(worker)) < held, "a free place")
    assert is_answered(join(pod))


def test_attempts_to_join_a_relay_that_hangs_up_are_bounded(lab):
    pod, way = bare_pod(lab)
    holder = pod.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    holder.bind(POD_NAME)
    holder.listen()
    guest = Guest(way.spawn).do("udp().connect(('127.0.0.1', 9))")
    for _ in range(64):
        holder.accept()[0].close()
    way.supervisor.process.expect("names may not resolve: gave up after 64 attempts")
    assert guest("udp().connect(('127.0.0.1', 9))") is None
    assert not select.select([holder], [], [], 0)[0]


def test_member_waits_for_a_worker_without_descriptors_which_does_not_spin(lab):
    pod, (guest,), supervisor = pod_of(lab, 1)
    with out_of_descriptors(lab, worker := worker_of(supervisor)):
        members = [join(pod), join(pod)]
        wait_for_sleep(worker)
    assert resolves(guest)
    assert all(map(is_answered, members))


def test_tcp_client_is_reset_by_a_relay_without_descriptors_which_does_not_spin(lab):
    pod, (guest,), supervisor = pod_of(lab, 1)
    assert resolves(guest)
    with out_of_descriptors(lab, relay := relay_of(worker_of(supervisor))):
        client = pod.socket()
        assert client.connect_ex((STUB, 53)) == errno.ECONNRESET or was_closed(client)
        wait_for_sleep(relay)
    assert pod.run(["dig", "+short", "+tcp", NAME]).stdout.split() == FOUND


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
    _, (_, second), _ = pod_of(lab, 2)
    takes_port_53(second, "0.0.0.0", "SO_REUSEADDR")


@pytest.mark.parametrize("way", ["b4ns-run", "crun"])
@pytest.mark.parametrize(
    ("flags", "address"),
    [([], "127.0.0.1"), (["--udp", "-p", "8053:53", "-p", "8053:53/udp"], "0.0.0.0")],
    ids=["another address", "published"],
)
def test_relay_stays_beside_a_server_on_port_53(lab, way, flags, address):
    start_resolver(lab, STUB)
    guest = Guest(lab.way(way, flags).spawn)
    guest.do(f"server = udp('{address}', 53); t = create_server(('{address}', 53))")
    assert guest(f"udp('{address}', 53)") == "EADDRINUSE"
    assert resolves(guest)
