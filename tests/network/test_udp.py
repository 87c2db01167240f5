# SPDX-License-Identifier: MIT
"""UDP through the interface behaves as it does natively."""

import os
import re
import signal
import socket

import pytest
from conformance.datagrams import arrivals, udp
from harness import endpoint
from harness.observe import relay_of, worker_of
from network.inside import (
    CLASS,
    RECVCLASS,
    RECVHOPS,
    UDP_SEGMENT,
    pattern,
    received,
    received_field,
)
from network.relaying import (
    ANY,
    LOOPBACK,
    as_natively,
    far_server,
    guest_of,
    in_every_way,
    other_address,
    round_trip,
    serve_udp,
    settle,
    tftp_get,
    tftpd,
    unpacked,
    where,
)
from programs.resolving import NAME, start_resolver

LARGEST = {4: 65507, 6: 65527}


@in_every_way
def test_server_sees_the_address_that_getsockname_gives(lab, name, version):
    server = far_server(lab, version)
    guest = guest_of(lab, name).do(f"s = udp('{ANY[version]}'); s.connect({where(server)})")
    client = round_trip(guest, server)
    assert client == guest("s.getsockname()[:2]")
    assert client[0] == lab.host.address(version)


@as_natively
def test_one_port_serves_every_peer_of_both_families(lab, name):
    """STUN tells a program its port as one peer sees it, for use with the others."""
    servers = [far_server(lab, version) for version in (4, 4, 6, 6)]
    servers += [udp(lab.remote, other_address(lab.remote, version)) for version in (4, 6)]
    guest = guest_of(lab, name).do("s = udp('::', 4000)")
    for server in servers:
        host, port = where(server)
        peer = (host if ":" in host else f"::ffff:{host}", port)
        guest.do(f"s.sendto(b'question', {peer})")
        client = received(server)[1]
        assert client[1] == 4000
        server.sendto(b"answer", client)
        assert guest("received(s)") == (b"answer", peer)


def test_source_is_the_bound_address_unless_one_is_set(lab, version):
    hosts, server = (
        [lab.host.address(version), other_address(lab.host, version)],
        far_server(lab, version),
    )
    guest = guest_of(lab)
    for host in hosts:
        assert round_trip(guest.do(f"s = udp('{host}', 0)"), server)[0] == host
        fixed = guest_of(lab, flags=[f"--outbound-addr={host}"]).do(f"s = udp('{ANY[version]}')")
        assert round_trip(fixed, server)[0] == host


def test_port_that_the_host_uses_is_replaced_by_one_other(lab, version):
    taken = udp(lab.host, ANY[version], 4000)
    guest = guest_of(lab).do(f"s = udp('{ANY[version]}', 4000)")
    first, second = (round_trip(guest, far_server(lab, version)) for _ in range(2))
    assert first == second
    assert first[1] != where(taken)[1]


@as_natively
def test_datagrams_of_every_size_pass_whole(lab, name, version):
    server = far_server(lab, version)
    guest = guest_of(lab, name).do(f"s = udp('{ANY[version]}'); s.connect({where(server)})")
    for size in 0, 1, 1452, 1473, 9001, 65487, 65488, LARGEST[version] - 1, LARGEST[version]:
        assert guest(f"s.send(pattern({size}))") == size
        data, client = received(server)
        assert data == pattern(size)
        server.sendto(data, client)
        assert guest(f"data = s.recv(65536); len(data), data == pattern({size})") == (size, True)
    assert guest(f"s.send(pattern({LARGEST[version] + 1}))") == "EMSGSIZE"


@as_natively
def test_segments_arrive_as_datagrams(lab, name, version):
    server, whole = far_server(lab, version), pattern(10500)
    pieces = [whole[start : start + 1000] for start in range(0, len(whole), 1000)]
    guest = guest_of(lab, name).do(f"s = udp('{ANY[version]}'); s.connect({where(server)})")
    guest.do("s.setsockopt(IPPROTO_UDP, UDP_SEGMENT, 1000); s.send(pattern(10500))")
    got = [received(server) for _ in pieces]
    assert [data for data, _ in got] == pieces

    server.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, 1000)
    server.sendto(whole, got[0][1])
    assert guest(f"[s.recv(65536) for _ in range({len(pieces)})]") == pieces


@as_natively
@pytest.mark.parametrize("machine", ["remote", "host"])
def test_closed_port_is_refused(lab, name, version, machine):
    closed = getattr(lab, machine).address(version), 7000
    guest = guest_of(lab, name).do(f"s = udp('{ANY[version]}'); s.connect({closed})")
    assert guest("s.send(b'x'); s.recv(1)") == "ECONNREFUSED"
    round_trip(guest, udp(getattr(lab, machine), *closed))


@as_natively
def test_refusal_by_one_peer_costs_no_datagram_to_another(lab, name, version):
    server, closed = far_server(lab, version), (lab.remote.address(version), 7000)
    guest = guest_of(lab, name).do(f"s = udp('{ANY[version]}')")
    guest.do(f"[s.sendto(b'x', to) for to in [{closed}, {where(server)}] * 5]")
    assert [server.recv(1) for _ in range(5)] == [b"x"] * 5
    round_trip(guest, server)


@as_natively
def test_router_reports_an_expired_datagram(lab, name, version):
    """As traceroute needs. The remote machine is a router to a link with nobody on it."""
    beyond = {4: "203.0.113.9", 6: "2001:db8:9::9"}[version], 33434
    lab.remote.ip("link add out type veth peer name end", "link set out up", "link set end up")
    lab.remote.ip(f"route add {beyond[0]} dev out")
    lab.remote.sysctl({4: "ipv4/ip_forward", 6: "ipv6/conf/all/forwarding"}[version], 1)
    options = f"[(*RECVERR[{version}], 1), (*HOPS[{version}], 1)]"
    guest = guest_of(lab, name).do(f"s = udp('{ANY[version]}', 0, {options})")
    error = guest(f"s.sendto(b'probe', {beyond}); next_error(s)")
    assert error == ("EHOSTUNREACH", lab.remote.address(version), b"probe", beyond)


@as_natively
def test_hop_limit_is_kept(lab, name, version):
    server = far_server(lab, version)
    server.setsockopt(*RECVHOPS[version], 1)
    guest = guest_of(lab, name).do(f"s = udp('{ANY[version]}')")
    for hops in 1, 255, 64:
        guest.do(f"s.setsockopt(*HOPS[{version}], {hops}); s.sendto(b'x', {where(server)})")
        assert received_field(server) == hops


@as_natively
def test_traffic_class_and_ecn_are_kept_both_ways(lab, name, version):
    server = far_server(lab, version)
    guest = guest_of(lab, name).do(f"s = udp('{ANY[version]}', 0, [(*RECVCLASS[{version}], 1)])")
    client = round_trip(guest, server)
    server.setsockopt(*RECVCLASS[version], 1)
    for value in 0xB8, 0x02, 0x2B, 0:
        guest.do(f"s.setsockopt(*CLASS[{version}], {value}); s.sendto(b'x', {where(server)})")
        assert received_field(server) == value
        server.setsockopt(*CLASS[version], value)
        server.sendto(b"x", client)
        assert guest("received_field(s)") == value


@as_natively
def test_peer_may_answer_from_a_new_port(lab, name, version):
    first, second = far_server(lab, version), far_server(lab, version)
    guest = guest_of(lab, name).do(f"s = udp('{ANY[version]}'); s.sendto(b'x', {where(first)})")
    client = received(first)[1]
    second.sendto(b"from here", client)
    assert guest("received(s)") == (b"from here", where(second))
    assert round_trip(guest, second) == client


@pytest.mark.parametrize("bound", ["any", "own"])
def test_own_address_leads_inside_while_a_socket_is_there(lab, version, bound):
    own = lab.host.address(version), 7000
    on_host = udp(lab.host, *own)
    guest = guest_of(lab).do(f"s = udp('{ANY[version]}', 4000)")
    round_trip(guest, on_host)

    guest.do(f"server = udp('{own[0] if bound == 'own' else ANY[version]}', 7000)")
    assert guest(f"s.sendto(b'in', {own}); received(server)") == (b"in", (own[0], 4000))
    assert guest(f"server.sendto(b'back', {own[0], 4000}); received(s)") == (b"back", own)
    settle(guest, far_server(lab, version))
    assert arrivals(lab.host, on_host) == []

    round_trip(guest.do("server.close()"), on_host)


def test_socket_on_loopback_does_not_hide_the_hosts(lab, version):
    on_host = udp(lab.host, lab.host.address(version), 7000)
    guest = guest_of(lab).do(f"server = udp('{LOOPBACK[version]}', 7000)")
    round_trip(guest.do(f"s = udp('{ANY[version]}')"), on_host)


@as_natively
def test_dig_asks_a_server_that_resolv_conf_does_not_name(lab, name, version):
    server = lab.remote.address(version)
    start_resolver(lab, server)
    lab.resolv_conf("nameserver 127.0.0.53\n")
    dig = lab.way(name).run(["dig", f"@{server}", "+tries=1", "+timeout=15", NAME])
    assert re.search(rf"IN\s+A\s+{lab.remote.ipv4}\n", dig.stdout)
    assert f"SERVER: {server}#53({server}) (UDP)" in dig.stdout


@pytest.mark.slow
@as_natively
def test_ntp(lab, name, version):
    """-x and -Q leave the clock alone."""
    common = ["user lab", "cmdport 0", "bindcmdaddress /"]
    serving = ["port 1230", "local stratum 1", "allow", f"pidfile {lab.dir}/pid"]
    server = lab.remote.spawn(unpacked("sbin/chronyd", "-xdU", *common, *serving))
    serve_udp(lab.remote, server, 1230)
    source = f"server {lab.remote.address(version)} port 1230 iburst maxsamples 1"
    client = lab.way(name).run(unpacked("sbin/chronyd", "-QU", *common, source))
    assert "System clock wrong by" in client.stderr


@pytest.mark.slow
@as_natively
def test_http3_download(lab, name, version):
    host, text = lab.remote.address(version), "".join(f"{n}\n" for n in range(300000))
    lab.write("large", text)
    downloads = lab.mkdir(lab.dir / "downloads")
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key"]
    lab.host.run(["openssl", "req", "-x509", *key, "-subj", "/CN=web.test", "-out", "cert"])
    server = lab.remote.spawn(unpacked("sbin/gtlsserver", "-q", host, 4433, "key", "cert"))
    serve_udp(lab.remote, server, 4433)
    flags = ["-q", "--exit-on-all-streams-close", f"--download={downloads}"]
    url = f"https://{endpoint(host, 4433)}/large"
    lab.way(name).run(unpacked("bin/gtlsclient", *flags, host, 4433, url))
    assert (downloads / "large").read_text() == text


@pytest.mark.slow
@as_natively
def test_tftp_client(lab, name, version):
    command, file = tftpd(lab, 69)
    serve_udp(lab.remote, lab.remote.spawn(command, root=True), 69)
    assert tftp_get(lab.way(name), lab.remote.address(version), 69, file) == file.read_text()


@pytest.mark.parametrize("mtu", [1500, 1280])
def test_burst_arrives_whole_and_in_order(lab, version, mtu):
    """The relay is stopped meanwhile, so it finds the datagrams together, and sends them so."""
    lab.host.ip(f"link set eth0 mtu {mtu}")
    guest, server = guest_of(lab, flags=["--debug"]), far_server(lab, version)
    round_trip(guest.do(f"s = udp('{ANY[version]}')"), server)
    sizes = [100] * 70 + [0, 0, 99, 3000] + [1400] * 10 + [100]
    relay = relay_of(worker_of(guest.process))
    os.kill(relay, signal.SIGSTOP)
    guest.do(f"[s.sendto(bytes([n]) * size, {where(server)}) for n, size in enumerate({sizes})]")
    os.kill(relay, signal.SIGCONT)
    assert [server.recv(4096) for _ in sizes] == [bytes([n]) * s for n, s in enumerate(sizes)]


@as_natively
def test_own_address_reaches_a_socket_that_is_tied_to_the_interface(lab, name, version):
    own = lab.host.address(version)
    tied = "[(SOL_SOCKET, SO_BINDTODEVICE, b'eth0')]"
    guest = guest_of(lab, name).do(f"server = udp('{ANY[version]}', 5000, {tied})")
    assert guest(f"udp('{own}').sendto(b'x', ('{own}', 5000)); received(server)[0]") == b"x"
