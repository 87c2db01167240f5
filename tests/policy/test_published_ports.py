# SPDX-License-Identifier: MIT
"""A published port is the source of what connects from it, and may lead to a server on loopback."""

import socket

import guest as guests
import pytest
from harness import endpoint
from harness.tiers import tiers
from isolation.syscall_agent import family_of
from tcp_client import listen
from test_host_addresses import BRIDGE, SECOND, SECOND_PEER, add_second_address

ANY, LOOPBACK = {4: "0.0.0.0", 6: "::"}, {4: "127.0.0.1", 6: "::1"}
REUSE = "SO_REUSEADDR, SO_REUSEPORT"
FLAG = "--publish-loopback"


def dial(guest, server, name="s"):
    """Returns the source that the server saw."""
    guest.must(f"{name}.connect({server.getsockname()[:2]})")
    connection, source = server.accept()
    with connection:
        assert guest(f"{name}.send(b'x')") == 1
        assert connection.recv(1) == b"x"
    return source[:2]


def reaches(machine, address, port):
    return machine.socket(family_of(address)).connect_ex((address, port)) == 0


@pytest.mark.parametrize("name", tiers(["b4ns-run", "crun", "embed", BRIDGE], slow=["runc"]))
@pytest.mark.parametrize(("outside", "inside"), [(6881, 6881), (8080, 8000)])
def test_socket_connects_from_the_hosts_port(lab, name, version, outside, inside):
    guest = guests.start(lab, name, [f"--publish={outside}:{inside}"])
    server = listen(lab.remote, endpoint(lab.remote.address(version), 7000))
    guest.must(f"s = bound({ANY[version]!r}, {inside})")
    assert guest(f"s.connect(({lab.remote.address(version)!r}, 7001))") == "ECONNREFUSED"
    assert dial(guest, server) == (lab.host.address(version), outside)
    assert guest("s.getsockname()[:2]") == (lab.host.address(version), inside)
    assert guest(f"bound({ANY[version]!r}, {inside})") == "EADDRINUSE"
    assert outside not in lab.host.listeners()


@pytest.mark.parametrize(
    "name", tiers(["native", "b4ns-run", "crun", BRIDGE], slow=["4.3-slirp4netns", "5.8-pasta"])
)
def test_sockets_connect_from_the_port_of_a_listener(lab, name):
    guest = guests.start(lab, name, ["--publish=6881:6881"])
    guest.must(f"listener = listening('', 6881, {REUSE})")
    for port in 7000, 7001:
        server = listen(lab.remote, endpoint(lab.remote.ipv4, port))
        guest.must(f"s{port} = bound('', 6881, {REUSE})")
        assert dial(guest, server, f"s{port}") == (lab.host.ipv4, 6881)
        assert reaches(lab.remote, lab.host.ipv4, 6881)
        assert guest("accept(listener)[0]") == 0

    guest.must(f"near = listening('127.0.0.1', 7000); s = bound('', 6881, {REUSE})")
    assert guest("s.connect(near.getsockname()); near.accept()[1]") == ("127.0.0.1", 6881)


@pytest.mark.parametrize("name", ["native", "b4ns-run"])
def test_socket_that_was_bound_before_the_listen_needs_no_reuseport(lab, name):
    guest = guests.start(lab, name, ["-p", "6881"])
    guest.must("s = bound('', 6881, SO_REUSEADDR); listener = listening('', 6881, SO_REUSEADDR)")
    server = listen(lab.remote, endpoint(lab.remote.ipv4, 7000))
    assert dial(guest, server) == (lab.host.ipv4, 6881)


@pytest.mark.parametrize("name", ["b4ns-run", "b4ns-run without an interface", BRIDGE])
def test_bound_address_and_published_port_are_both_kept(lab, name, version):
    add_second_address(lab, version)
    guest = guests.start(lab, name, ["-p", "6881"])
    second = listen(lab.remote, endpoint(SECOND_PEER[version], 7001))
    address = guest(f"create_connection({second.getsockname()[:2]}).getsockname()[0]")
    guest.must(f"listener = listening({address!r}, 6881, {REUSE})")
    guest.must(f"s = bound({address!r}, 6881, {REUSE}); s.setsockopt(SOL_TCP, TCP_KEEPIDLE, 77)")
    assert guest(f"s.connect(({lab.remote.address(version)!r}, 7002))") == "ECONNREFUSED"
    server = listen(lab.remote, endpoint(lab.remote.address(version), 7000))
    assert dial(guest, server) == guest("s.getsockname()[:2]") == (SECOND[version], 6881)
    assert guest("s.getsockopt(SOL_TCP, TCP_KEEPIDLE)") == 77


@pytest.mark.parametrize(
    ("flags", "address", "has_port"),
    [
        (["-p=192.0.2.1:6881:8000"], "192.0.2.1", True),
        (["-p=6881:8000", f"--outbound-addr={SECOND[4]}"], SECOND[4], True),
        (["-p=192.0.2.1:6881:8000", f"--outbound-addr={SECOND[4]}"], SECOND[4], False),
        (["-p=127.0.0.1:6881:8000"], "192.0.2.1", False),
        (["-p=900:8000"], "192.0.2.1", False),
    ],
)
def test_port_is_a_source_where_the_container_has_it(lab, flags, address, has_port):
    add_second_address(lab, 4)
    lab.host.sysctl("ipv4/ip_unprivileged_port_start", 0)
    guest = guests.start(lab, "b4ns-run", flags)
    guest.must("s = bound('', 8000)")
    source = dial(guest, listen(lab.remote, endpoint(lab.remote.ipv4, 7000)))
    assert source[0] == address
    assert source[1] >= 1024
    assert (source[1] == 6881) == has_port
    assert guest("s.getsockname()[1]") == 8000


def test_one_number_publishes_the_same_port(lab, engine, version):
    guest = guests.start(lab, engine, ["-p", "3000"])
    guest.must(f"s = listening({ANY[version]!r}, 3000)")
    assert reaches(lab.remote, lab.host.address(version), 3000)
    assert guest("accept(s)") == (0, (lab.host.address(version), 3000))


def warnings(guest):
    return [line for line in guest.logger.stderr.splitlines() if FLAG in line]


def await_warning(guest, port):
    """That for one port shows that those for earlier binds have been given."""
    guest.logger.expect(f"port {port} is published")


def test_server_on_loopback_gets_one_warning(lab, engine):
    guest = guests.start(lab, engine, ["-p", "3000-3001"])
    serve = "s = [listening(ip, 3000, SO_REUSEADDR) for ip in ('127.0.0.1', '::1')]"
    guest.must(serve)
    await_warning(guest, 3000)
    assert not reaches(lab.remote, lab.host.ipv4, 3000)
    guest.must(f"del s; {serve}; last = listening('127.0.0.1', 3001)")
    await_warning(guest, 3001)
    assert len(warnings(guest)) == 2


def test_server_that_ends_at_once_gets_the_warning(lab):
    guest = guests.start(lab, "embed", ["--publish=3000"])
    guest.must("s = listening('127.0.0.1', 3000)")
    assert guest.process.wait(check=True).stderr.count(FLAG) == 1


each_udp = pytest.mark.parametrize("udp", [[], ["--udp"]], ids=["relayed", "switched"])


@each_udp
def test_udp_server_on_loopback_gets_the_warning(lab, udp):
    guest = guests.start(lab, "b4ns-run", ["-p", "3000/udp", *udp])
    guest.must("s = bound('127.0.0.1', 3000, kind=SOCK_DGRAM)")
    await_warning(guest, "3000/udp")
    assert len(warnings(guest)) == 1


@pytest.mark.parametrize(
    "code",
    [
        "s = listening('127.0.0.1', 3000), listening(own, 3000)",
        "s = listening(own, 3000), listening('127.0.0.1', 3000)",
        "s = listening('::1', 3000), listening('0.0.0.0', 3000)",
        "listening('127.0.0.1', 3000).close()",
        "s = listening('127.0.0.1', 3002)",
        "s = listening('127.0.0.1', 3003)",
    ],
    ids=["loopback-first", "own-first", "families", "closed", "forwarded", "unpublished"],
)
def test_other_servers_get_no_warning(lab, code):
    guest = guests.start(lab, BRIDGE, ["-p", "3000-3001", "--forward", "3002:3002"])
    guest.must(f"own = '198.18.0.2'; {code}; last = listening('127.0.0.1', 3001)")
    await_warning(guest, 3001)
    assert len(warnings(guest)) == 1


@pytest.mark.parametrize(
    "addresses",
    [["127.0.0.1"], ["::1"], ["127.0.0.1", "::1"], ["::1", "127.0.0.1"]],
    ids=" ".join,
)
def test_flag_serves_a_server_on_loopback(lab, engine, addresses):
    guest = guests.start(lab, engine, ["-p", "8080:3000", FLAG])
    guest.must(f"s = [listening(ip, 3000) for ip in {addresses}]")
    assert guest("[each.getsockname()[:2] for each in s]") == [(ip, 3000) for ip in addresses]
    for index, address in enumerate(addresses):
        expected = index, (address, 3000)
        assert reaches(lab.remote, lab.host.address(6 if ":" in address else 4), 8080)
        assert guest("accept(*s)") == expected
        assert guest(f"c = create_connection(({address!r}, 3000)); accept(*s)") == expected
        assert guest("c.getpeername()[:2]") == (address, 3000)
        assert guest(f"bound({address!r}, 3000)") == "EADDRINUSE"
    guest.process.wait(check=True)
    assert not warnings(guest)


def test_flag_brings_ipv4_clients_to_a_server_on_ipv6_loopback(lab):
    guest = guests.start(lab, "b4ns-run", ["-p", "3000", FLAG])
    guest.must("s = listening('::1', 3000)")
    assert reaches(lab.remote, lab.host.ipv4, 3000)
    seen = guest("c, peer = s.accept(); peer[0], c.getsockname()[0]")
    assert seen == (f"::ffff:{lab.remote.ipv4}", "::ffff:127.0.0.1")


@pytest.mark.parametrize("options", ["", ", SO_REUSEADDR", f", {REUSE}"])
@pytest.mark.parametrize("order", [1, -1], ids=["loopback-first", "own-first"])
def test_flag_allows_loopback_and_an_own_address(lab, version, order, options):
    guest = guests.start(lab, BRIDGE, ["-p", "3000", FLAG])
    addresses = [LOOPBACK[version], {4: "198.18.0.2", 6: "2001:db8:b::2"}[version]][::order]
    guest.must(f"s = [bound(ip, 3000{options}) for ip in {addresses}]")
    guest.must("for each in s: each.listen()")
    assert reaches(lab.remote, lab.host.address(version), 3000)
    assert guest("accept(*s)[0]") == 0
    for index, address in enumerate(addresses):
        connect = f"c = create_connection(({address!r}, 3000))"
        assert guest(f"{connect}; accept(*s)") == (index, (address, 3000))


def test_flag_publishes_no_other_port(lab):
    guest = guests.start(lab, "b4ns-run", ["-p", "3000", FLAG])
    guest.must("s = listening('127.0.0.1', 3000), listening('127.0.0.1', 3001)")
    assert lab.host.listeners() == {3000}


@each_udp
def test_flag_serves_a_udp_server_on_loopback(lab, version, udp):
    guest = guests.start(lab, "b4ns-run", ["-p", "3000/udp", *udp, FLAG])
    guest.must(f"s = bound({LOOPBACK[version]!r}, 3000, kind=SOCK_DGRAM)")
    assert guest("s.getsockname()[:2]") == (LOOPBACK[version], 3000)
    client = lab.remote.socket(family_of(LOOPBACK[version]), socket.SOCK_DGRAM)
    client.sendto(b"echo", (lab.host.address(version), 3000))
    assert guest("s.sendto(*s.recvfrom(9))") == 4
    assert client.recv(9) == b"echo"
    near = "near = socket(s.family, s.type); near.connect(s.getsockname()); near.send(b'near')"
    assert guest(f"{near}; s.recv(9)") == b"near"
    assert guest(f"bound({LOOPBACK[version]!r}, 3000, kind=SOCK_DGRAM)") == "EADDRINUSE"


@pytest.mark.parametrize("order", [1, -1], ids=["loopback-first", "own-first"])
def test_flag_allows_a_udp_server_loopback_and_an_own_address(lab, version, order):
    guest = guests.start(lab, "b4ns-run", ["-p", "3000/udp", FLAG])
    addresses = [LOOPBACK[version], lab.host.address(version)][::order]
    guest.must(f"s = [bound(ip, 3000, kind=SOCK_DGRAM) for ip in {addresses}]")
    assert guest("[each.getsockname()[0] for each in s]") == addresses
    client = lab.remote.socket(family_of(addresses[0]), socket.SOCK_DGRAM)
    client.sendto(b"far", (lab.host.address(version), 3000))
    assert guest("select.select(s, [], [])[0][0].recv(9)") == b"far"
