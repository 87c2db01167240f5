# SPDX-License-Identifier: MIT
"""UDP host sockets at the edges of their confinement, and as a resolver library uses them."""

import socket
import struct

import pytest
from conformance.datagrams import Guest, arrivals, udp
from isolation.syscall_agent import sockaddr

IP_LOCAL_PORT_RANGE, IPV6_FREEBIND = 51, 78
PORT = 40000  # among the ephemeral ones
ONLY_PORT = (socket.SOL_IP, IP_LOCAL_PORT_RANGE, struct.pack("I", PORT << 16 | PORT))
with_control = pytest.mark.parametrize("way", ["native", "b4ns-run"])


def guest_of(lab, way, *flags):
    return Guest(lab.way(way, ["--udp", *flags]).spawn)


@with_control
@pytest.mark.parametrize("kind", ["connected", "published"])
@pytest.mark.parametrize(("own", "loopback"), [("10.9.9.9", "127.0.0.1"), ("fd00::9", "::1")])
def test_address_on_the_loopback_device_does_not_open_loopback(lab, way, kind, own, loopback):
    lab.host.ip(f"addr add {own} dev lo")
    server = udp(lab.host, loopback, 6000)
    wildcard, bracketed = ("::", f"[{own}]") if ":" in own else ("0.0.0.0", own)
    if kind == "connected":
        guest = guest_of(lab, way).do(f"s = udp('{wildcard}')")
        guest(f"s.connect(('{own}', 7000))")
    else:
        guest = guest_of(lab, way, "-p", f"{bracketed}:8053:5000/udp").do(f"s = udp('{wildcard}')")
        guest(f"s.bind(('{wildcard}', 5000))")
    guest(f"s.sendto(b'in', ('{loopback}', 6000))")
    assert arrivals(lab.host, server) == [b"in"] * (way == "native")


@with_control
def test_port_range_does_not_choose_a_host_port(lab, way):
    server = udp(lab.remote, lab.remote.ipv4)
    guest, ports = guest_of(lab, way), set()
    for _ in range(3):
        guest.do("s = udp()")(f"s.setsockopt(*{ONLY_PORT})")
        guest.do(f"s.sendto(b'x', {server.getsockname()}); s.close()")
        ports.add(server.recvfrom(64)[1][1])
    assert (ports == {PORT}) == (way == "native")


@pytest.mark.parametrize(("reuse", "result"), [(0, "EAGAIN"), (1, 1)], ids=["control", "reuse"])
def test_remains_outbound_socket_shares_a_host_servers_port(lab, reuse, result):
    with lab.host.entered(), open("/proc/sys/net/ipv4/ip_local_port_range", "w") as file:
        file.write(f"{PORT} {PORT + 1}")
    for port in PORT, PORT + 1:
        server = lab.host.socket(type=socket.SOCK_DGRAM)
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server.bind(("", port))
    guest = guest_of(lab, "b4ns-run").do(f"s = udp(options=[(SOL_SOCKET, SO_REUSEADDR, {reuse})])")
    assert guest(f"s.sendto(b'x', ('{lab.remote.ipv4}', 7000))") == result


@with_control
def test_ipv6_datagram_does_not_arrive_from_loopback(lab, way):
    server = udp(lab.host, lab.host.ipv6, 6000)
    source = (41, 50, socket.inet_pton(socket.AF_INET6, "::1") + bytes(4))
    guest = guest_of(lab, way).do("s = udp('::')")
    guest(f"s.setsockopt(IPPROTO_IPV6, {IPV6_FREEBIND}, 1)")
    guest(f"s.sendmsg([b'in'], [{source}], 0, {server.getsockname()})")
    assert arrivals(lab.host, server) == [b"in"] * (way == "native")


@with_control
def test_ipv6_socket_connects_to_a_plain_ipv4_address(lab, way):
    server = udp(lab.remote, lab.remote.ipv4, 7000)
    address = sockaddr(*server.getsockname())
    guest = guest_of(lab, way)
    assert guest(f"s = udp('::'); libc.connect(s.fileno(), {address}, 16)") == 0
    guest.do("s.send(b'out')")
    assert arrivals(lab.remote, server) == [b"out"]


@with_control
def test_disconnect_from_port_zero_forgets_the_source(lab, way):
    guest = guest_of(lab, way).do(f"s = udp('::'); s.connect(('{lab.remote.ipv6}', 0))")
    assert guest("libc.connect(s.fileno(), bytes(16), 16); s.getsockname()[0]") == "::"


@with_control
def test_group_is_joined_before_the_bind(lab, way):
    group = socket.inet_aton("224.0.0.251") + socket.inet_aton("127.0.0.1")
    guest = guest_of(lab, way).do(f"s = udp(); s.setsockopt(SOL_IP, IP_ADD_MEMBERSHIP, {group})")
    assert guest("s.bind(('', 5353))") is None
