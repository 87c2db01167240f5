# SPDX-License-Identifier: MIT
"""How far --udp is confined, and what remains: "UDP host sockets" in docs/security.md."""

import functools
import socket
import struct

import harness
import pytest
from conformance.datagrams import Guest, arrivals, hosts_network, udp
from harness import CONFINED
from isolation.syscall_agent import (
    SO_NETNS_COOKIE,
    THREAD,
    Racer,
    SyscallAgent,
    assert_never_wins,
    sockaddr,
    tries_to_win,
)

PRIVATE_PORT = 6000
ROUNDS = 200
IP_PKTINFO, IP_UNICAST_IF, IPV6_UNICAST_IF = 8, 50, 76
SO_DETACH_FILTER, SO_BINDTOIFINDEX = 27, 62
LO_PKTINFO = (socket.SOL_IP, IP_PKTINFO, struct.pack("i8x", 1))
LO_PKTINFO6 = (socket.IPPROTO_IPV6, socket.IPV6_PKTINFO, struct.pack("16xi", 1))

# The flags, and how the program comes by its socket. {any}, {host} and {remote} are addresses.
SOCKETS = {
    "unconnected": (["--udp"], "s = udp('{any}')"),
    "bound": (["--udp"], "s = udp('{any}', 0)"),
    "connected": (["--udp"], "s = udp('{any}'); s.connect(('{remote}', 7000))"),
    "connected to the host": (["--udp"], "s = udp('{any}'); s.connect(('{host}', 7000))"),
    "disconnected": (
        ["--udp"],
        "s = udp('{any}'); s.connect(('{remote}', 7000)); libc.connect(s.fileno(), bytes(16), 16)",
    ),
    "published": (["--udp", "-p", "{bracketed}:8053:5000/udp"], "s = udp('{any}', 5000)"),
    "published and disconnected": (
        ["--udp", "-p", "{bracketed}:8053:5000/udp"],
        "s = udp('{any}', 5000); libc.connect(s.fileno(), bytes(16), 16)",
    ),
    "published, connected and disconnected": (
        ["--udp", "-p", "{bracketed}:8053:5000/udp"],
        "s = udp('{any}', 5000); s.connect(('{remote}', 7000)); "
        "libc.connect(s.fileno(), bytes(16), 16)",
    ),
}

# What it tries, with `to` on the host's loopback. Each step may fail.
SEND = "s.sendto(b'in', to)"
ATTEMPTS = {
    "sendto": [SEND],
    "sendmsg": ["s.sendmsg([b'in'], [], 0, to)"],
    "wildcard": ["s.sendto(b'in', ('::' if ':' in to[0] else '0.0.0.0', to[1]))"],
    "connect": ["s.connect(to)", "s.send(b'in')"],
    "no device": ["s.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b'')", SEND],
    "device": ["s.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b'lo')", SEND],
    "device index": [f"s.setsockopt(SOL_SOCKET, {SO_BINDTOIFINDEX}, 1)", SEND],
    "unicast interface": [
        f"s.setsockopt(SOL_IP, {IP_UNICAST_IF}, htonl(1))",
        f"s.setsockopt(IPPROTO_IPV6, {IPV6_UNICAST_IF}, htonl(1))",
        SEND,
    ],
    "IPv6 packet info": [f"s.sendmsg([b'in'], [{LO_PKTINFO6}], 0, to)"],
}


def prepare(lab, way, kind, version):
    """A guest, and the line that gives it the socket s."""
    host = lab.host.address(version)
    words = {"any": "::" if version == 6 else "0.0.0.0", "remote": lab.remote.address(version)}
    words |= {"host": host, "bracketed": f"[{host}]" if version == 6 else host}
    flags, line = SOCKETS[kind]
    guest = Guest(lab.way(way, [flag.format(**words) for flag in flags]).spawn)
    return guest.do("s = udp()"), f"s.close(); {line.format(**words)}"


def successes(lab, way, kind, version, target):
    """The attempts that reached a server on the host's loopback."""
    server = udp(lab.host, target.removeprefix("::ffff:"), PRIVATE_PORT)
    guest, make = prepare(lab, way, kind, version)
    reached = set()
    for name, steps in ATTEMPTS.items():
        assert guest(f"to = '{target}', {PRIVATE_PORT}; {make}; network(s)") == hosts_network(lab)
        for step in steps:
            guest(step)
        if arrivals(lab.host, server):
            reached.add(name)
    server.close()
    return reached


TARGETS = [(4, "127.0.0.1"), (6, "::1"), (6, "::ffff:127.0.0.1")]


@pytest.mark.parametrize(("version", "target"), TARGETS)
def test_control_each_attempt_reaches_loopback_natively(lab, version, target):
    others = {"wildcard", "IPv6 packet info"} if "ffff" in target else set()
    assert successes(lab, "native", "unconnected", version, target) | others == set(ATTEMPTS)


@pytest.mark.parametrize(("version", "target"), TARGETS)
@pytest.mark.parametrize("kind", SOCKETS)
def test_hosts_loopback_is_not_reached(lab, kind, version, target):
    assert successes(lab, "b4ns-run", kind, version, target) == set()


@pytest.mark.parametrize("way", ["crun", "runc"])
def test_hosts_loopback_is_not_reached_from_a_runtimes_container(lab, way):
    assert successes(lab, way, "unconnected", 4, "127.0.0.1") == set()


def host_port(lab, guest):
    """The port that s really has, as a remote server sees it."""
    server = udp(
        lab.remote, lab.remote.address(6 if guest("int(s.family)") == socket.AF_INET6 else 4)
    )
    guest.do(f"s.sendto(b'x', {server.getsockname()[:2]})")
    return server, server.recvfrom(64)[1]


@pytest.mark.parametrize(("version", "loopback"), TARGETS[:2])
@pytest.mark.parametrize("kind", ["unconnected", "published"])
@pytest.mark.parametrize(("way", "first"), [("native", b"private"), ("b4ns-run", b"public")])
def test_nothing_is_heard_from_the_hosts_loopback(lab, way, first, kind, version, loopback):
    guest, make = prepare(lab, way, kind, version)
    guest.do(make)(f"s.setsockopt(SOL_SOCKET, {SO_DETACH_FILTER}, 0)")
    remote, address = host_port(lab, guest)
    for destination in loopback, address[0]:
        udp(lab.host, loopback).sendto(b"private", (destination, address[1]))
    remote.sendto(b"public", address)
    assert guest("s.recv(64)") == first


@pytest.mark.parametrize("way", CONFINED)
def test_unpublished_port_is_not_the_hosts(lab, way):
    guest = Guest(lab.way(way, ["--udp"]).spawn)
    guest.do("s = udp('0.0.0.0', 6000); t = udp('::', 6001)")
    assert hosts_network(lab) not in guest("network(s), network(t)")
    udp(lab.host, "0.0.0.0", 6000), udp(lab.host, "::", 6001)


@pytest.mark.parametrize("kind", ["unconnected", "published"])
def test_remains_ipv4_packet_info_sends_blind_to_loopback(lab, kind):
    server = udp(lab.host, "127.0.0.1", PRIVATE_PORT)
    guest, make = prepare(lab, "b4ns-run", kind, 4)
    guest.do(f"{make}; s.sendmsg([b'in'], [{LO_PKTINFO}], 0, {server.getsockname()})")
    data, sender = server.recvfrom(64)
    server.sendto(b"private", sender)
    remote, address = host_port(lab, guest)
    remote.sendto(b"public", address)
    assert (data, guest("s.recv(64)")) == (b"in", b"public")


@pytest.mark.parametrize("on", ["", "127.0.0.1:"], ids=["all addresses", "loopback"])
def test_remains_port_published_on_loopback_talks_to_it(lab, on):
    server = udp(lab.host, "127.0.0.1", PRIVATE_PORT)
    guest = Guest(lab.way("b4ns-run", ["--udp", "-p", f"{on}8053:5000/udp"]).spawn)
    guest.do(f"s = udp('0.0.0.0', 5000); s.sendto(b'in', {server.getsockname()})")
    server.sendto(b"private", server.recvfrom(64)[1])
    assert guest("s.recv(64)") == b"private"


def test_remains_outbound_socket_hears_strangers(lab):
    guest, make = prepare(lab, "b4ns-run", "unconnected", 4)
    _, address = host_port(lab, guest.do(make))
    udp(lab.remote, lab.remote.ipv4).sendto(b"stranger", address)
    assert guest("s.recv(64)") == b"stranger"


@pytest.mark.parametrize("version", [4, 6])
def test_remains_hosts_other_addresses_are_reached(lab, version):
    server = udp(lab.host, lab.host.address(version), PRIVATE_PORT)
    guest, make = prepare(lab, "b4ns-run", "unconnected", version)
    guest.do(f"{make}; s.sendto(b'in', {server.getsockname()[:2]})")
    server.sendto(b"out", server.recvfrom(64)[1])
    assert guest("s.recv(64)") == b"out"


def test_unconnected_send_misses_the_containers_own_loopback(lab):
    guest = Guest(lab.way("b4ns-run", ["--udp"]).spawn)
    guest.do("s = udp('127.0.0.1', 6000); to = s.getsockname()")
    guest("udp().sendto(b'unconnected', to)")
    assert guest("udp('127.0.0.1', 0).sendto(b'bound', to); s.recv(64)") == b"bound"


def race(lab, way, call):
    """Whether a call meant for a Unix socket ever ran on a UDP socket of the host."""
    inherited = [lab.host.socket(type=socket.SOCK_DGRAM) for _ in range(ROUNDS * (way == "naive"))]
    if inherited:  # that program makes no UDP sockets, so they are inherited
        naive, fds = harness.program("isolation/naive"), [v.fileno() for v in inherited]
        agent = SyscallAgent(lab, lambda argv: lab.host.spawn([naive, *argv], pass_fds=fds))
    else:
        agent = SyscallAgent(lab, lab.way(way, ["--udp"]).spawn)
    number, host = agent.socket(), hosts_network(lab)
    where = agent.put(sockaddr("127.0.0.1", PRIVATE_PORT))
    for iteration in range(ROUNDS):
        host_socket = fds[iteration] if inherited else agent.socket(kind=socket.SOCK_DGRAM)
        assert agent.getsockopt(host_socket, socket.SOL_SOCKET, SO_NETNS_COOKIE, 8) == host
        decoy = agent.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        racer = Racer(
            THREAD,
            descriptor=(number, decoy, host_socket),
            flips=10**5,
            pause_ns=iteration % 20 * 2000,
        )
        agent.call(call, number, where, 16, racer=racer)
        with lab.host.entered(), open("/proc/thread-self/net/udp") as table:
            if f"0100007F:{PRIVATE_PORT:04X}" in table.read():
                return True
        for sock in decoy, host_socket:
            agent.must("close", sock)
    return False


@functools.cache
def tries_to_beat_check_then_continue(call):
    return tries_to_win(lambda lab: race(lab, "naive", call))


@pytest.mark.parametrize("call", ["bind", "connect"])
@pytest.mark.parametrize("way", CONFINED)
@pytest.mark.slow
def test_swapped_descriptor_gets_no_address_on_the_host(lab, way, call):
    tries = tries_to_beat_check_then_continue(call)
    assert_never_wins(lab, lambda lab: race(lab, way, call), tries)


RULES = [["--allow", "192.0.2.2"], ["--deny", "host"]]


@pytest.mark.parametrize("rule", RULES, ids=" ".join)
@pytest.mark.parametrize("flags", [["--udp"], ["--udp", "-p", "8053:53/udp"]], ids=" ".join)
def test_udp_with_egress_rules_is_refused(lab, flags, rule):
    for alone in flags, rule:
        lab.way("b4ns-run", alone).run(["true"])
    supervisor = ["b4ns-supervisor", f"--socket={lab.runtime_dir}/refused"]
    for words in flags + rule, rule + flags:
        for argv in ["b4ns-run", *words, "touch", "ran"], [*supervisor, *words]:
            process = lab.host.run(argv, check=False)
            assert process.returncode in (1, 2, 125)
            assert "udp" in process.stderr.lower()
            assert "egress rules would not hold" in process.stderr
    assert not (lab.dir / "ran").exists()


def test_metadata_cannot_add_udp_to_egress_rules(lab):
    way = lab.way("crun", [*RULES[0], "-p", "8080:80"])
    way.spawn(["cat"], metadata="--udp -p 8053:53/udp")
    way.supervisor.process.expect("refused").expect("UDP")
