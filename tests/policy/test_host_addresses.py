# SPDX-License-Identifier: MIT
"""An address that getsockname gave on a host socket can be bound, and no other of the host's."""

import socket

import guest as guests
import pytest
from harness import endpoint
from harness.tiers import tiers
from isolation.syscall_agent import family_of
from tcp_client import listen

ALONE = ["b4ns-run", "b4ns-run without an interface", "b4ns-run without tun", "crun", "embed"]
BRIDGE = "crun on a bridge"
PODMAN = ["4.3-slirp4netns", "4.3-bridge", "5.8-pasta"]
WAYS = tiers([*ALONE, BRIDGE, "crun-eight"], slow=["runc", *PODMAN], full=["5.8-bridge"])
SECOND = {4: "198.51.100.1", 6: "2001:db8:1::1"}  # the host's, on another subnet
SECOND_PEER = {4: "198.51.100.2", 6: "2001:db8:1::2"}


def learn(lab, guest, version, port=7000):
    """Has the guest connect out. Returns the server, and the address that the guest then has."""
    server = listen(lab.remote, endpoint(lab.remote.address(version), port))
    found = guest(f"create_connection({server.getsockname()[:2]}).getsockname()[0]")
    server.accept()[0].close()
    return server, found


def add_second_address(lab, version):
    suffix = {4: "/24 dev eth0", 6: "/64 dev eth0 nodad"}[version]
    lab.host.ip(f"address add {SECOND[version]}{suffix}")
    lab.remote.ip(f"address add {SECOND_PEER[version]}{suffix}")


def check_bindable(lab, guest, address, server):
    guest.must(f"s = listening({address!r}, 4000); c = create_connection(({address!r}, 4000))")
    assert guest("c.send(b'tcp'); s.accept()[0].recv(9)") == b"tcp"
    assert guest(f"bound({address!r}, 4000)") == "EADDRINUSE"
    assert 4000 not in lab.host.listeners()

    guest.must(f"u = bound({address!r}, 4000, kind=SOCK_DGRAM); v = socket(u.family, u.type)")
    assert guest(f"v.connect(({address!r}, 4000)); v.send(b'udp'); u.recv(9)") == b"udp"

    guest.must(f"out = bound({address!r}, 4001); out.connect({server.getsockname()[:2]})")
    assert server.accept()[1][:2] == (address, 4001)
    assert guest("out.getsockname()[:2]") == (address, 4001)


@pytest.mark.parametrize("name", [*WAYS, *tiers(slow=["4.3-none"])])
def test_source_of_a_connection_can_be_bound(lab, name):
    guest = guests.start(lab, name)
    # Podman's bridges have no IPv6.
    for version in [4] if name.endswith("-bridge") else [4, 6]:
        server, address = learn(lab, guest, version)
        assert address == lab.host.address(version)
        check_bindable(lab, guest, address, server)
        assert guest(f"bound({lab.remote.address(version)!r}, 4002)") == "EADDRNOTAVAIL"


@pytest.mark.parametrize("name", WAYS)
def test_address_of_an_accepted_connection_can_be_bound_and_published(lab, name):
    guest = guests.start(lab, name, ["--publish=2121:2021", "--publish=4100:4000"])
    guest.must("control = listening('', 2021)")
    lab.remote.socket().connect((lab.host.ipv4, 2121))
    _, (address, _) = guest("accept(control)")
    guest.must(f"data = listening({address!r}, 4000)")
    lab.remote.socket().connect((lab.host.ipv4, 4100))
    assert guest("accept(data)[0]") == 0
    assert guest(f"c = create_connection(({address!r}, 4000)); accept(data)[0]") == 0
    if name != "crun-eight":
        assert guest("data.getsockname()") == (address, 4000)


@pytest.mark.parametrize("name", [*ALONE, BRIDGE])
def test_connection_comes_from_the_address_that_was_bound(lab, name, version):
    add_second_address(lab, version)
    guest = guests.start(lab, name)
    second = listen(lab.remote, endpoint(SECOND_PEER[version], 7001))
    address = guest(f"create_connection({second.getsockname()[:2]}).getsockname()[0]")
    server, usual = learn(lab, guest, version)
    assert (usual, address) == (lab.host.address(version), SECOND[version])

    guest.must(f"s = bound({address!r}, 0)")
    assert guest(f"s.connect(({lab.remote.address(version)!r}, 7002))") == "ECONNREFUSED"
    guest.must(f"s.connect({server.getsockname()[:2]})")
    assert server.accept()[1][0] == address


@pytest.mark.parametrize("name", ["b4ns-run", "b4ns-run without an interface", BRIDGE])
def test_host_udp_socket_comes_from_the_address_that_was_bound(lab, name, version):
    add_second_address(lab, version)
    guest = guests.start(lab, name, ["--udp"])
    server = lab.remote.socket(family_of(SECOND[version]), socket.SOCK_DGRAM)
    server.bind((lab.remote.address(version), 7000))
    guest.must(f"s = socket({server.family}, SOCK_DGRAM); s.connect(({SECOND_PEER[version]!r}, 9))")
    assert guest("s.getsockname()[0]") == SECOND[version]
    for port in 0, 4000:
        guest.must(f"s = bound({SECOND[version]!r}, {port}, kind=SOCK_DGRAM)")
        assert guest(f"s.connect({server.getsockname()[:2]}); s.send(b'x')") == 1
        assert server.recvfrom(9)[1][0] == SECOND[version]


@pytest.mark.parametrize("name", ["native", "b4ns-run", "b4ns-run without an interface", BRIDGE])
def test_address_that_was_bound_with_freebind_is_not_taken_for_the_hosts(lab, name):
    foreign = "203.0.113.9"
    guest = guests.start(lab, name, ["--publish=8080:8000"])
    guest.must(f"s = socket(); s.setsockopt(IPPROTO_IP, 15, 1); s.bind(({foreign!r}, 8000))")
    assert guest("s.getsockname()") == (foreign, 8000)
    assert guest(f"bound({foreign!r}, 4000)") == "EADDRNOTAVAIL"


@pytest.mark.parametrize("name", ["b4ns-run without an interface", "embed", BRIDGE])
def test_address_that_was_never_given_cannot_be_bound(lab, name, version):
    add_second_address(lab, version)
    guest = guests.start(lab, name, ["--publish=8080:8000"])
    own = lab.host.address(version)
    assert guest(f"bound({own!r}, 4000)") == "EADDRNOTAVAIL"
    learn(lab, guest, version)
    guest.must(f"s = bound({own!r}, 4000)")
    for port in 4001, 8000:
        assert guest(f"bound({SECOND[version]!r}, {port})") == "EADDRNOTAVAIL"


@pytest.mark.parametrize("name", ["b4ns-run without an interface", "crun", BRIDGE])
def test_hosts_servers_stay_reachable(lab, name, version):
    guest = guests.start(lab, name)
    _, address = learn(lab, guest, version)
    servers = [listen(lab.host, endpoint(address, port)) for port in (4000, 4001)]
    guest.must(f"s = listening({address!r}, 4000); c = create_connection(({address!r}, 4001))")
    servers[1].accept()
    guest.must(f"s.close(); c = create_connection(({address!r}, 4000))")
    servers[0].accept()


@pytest.mark.parametrize("name", ["b4ns-run without an interface", BRIDGE])
def test_address_that_the_host_has_lost_is_no_source(lab, name):
    """The host would let a socket with IPV6_FREEBIND send from it."""
    add_second_address(lab, 6)
    guest = guests.start(lab, name)
    second = listen(lab.remote, endpoint(SECOND_PEER[6], 7001))
    guest.must(f"c = create_connection({second.getsockname()[:2]}); s = bound({SECOND[6]!r}, 0)")
    guest.must("s.setsockopt(IPPROTO_IPV6, 78, 1); s.setblocking(False)")
    lab.host.ip(f"address del {SECOND[6]}/64 dev eth0")
    assert guest(f"s.connect(({lab.remote.ipv6!r}, 7000))") == "EADDRNOTAVAIL"

    native = guests.start(lab, "native")
    native.must("s = socket(AF_INET6); s.setsockopt(IPPROTO_IPV6, 78, 1); s.setblocking(False)")
    connect = f"s.bind(({SECOND[6]!r}, 0)); s.connect(({lab.remote.ipv6!r}, 7000))"
    assert native(connect) == "EINPROGRESS"


def test_outbound_address_wins(lab):
    add_second_address(lab, 4)
    guest = guests.start(lab, "b4ns-run", ["-p=2121", f"--outbound-addr={SECOND[4]}"])
    guest.must("control = listening('', 2121)")
    lab.remote.socket().connect((lab.host.ipv4, 2121))
    assert guest("accept(control)") == (0, (lab.host.ipv4, 2121))
    server = listen(lab.remote, "0.0.0.0:7000")
    guest.must(f"s = bound({lab.host.ipv4!r}, 0); s.connect(({lab.remote.ipv4!r}, 7000))")
    assert server.accept()[1][0] == SECOND[4]
