# SPDX-License-Identifier: MIT
"""What b4ns-relay must not do for a container, and what it must survive."""

import contextlib
import os
import select
import signal

import pytest
from conformance.datagrams import arrivals, hosts_network, udp
from harness import endpoint, wait_until
from harness.observe import (
    descriptors,
    keeper_of,
    python,
    status,
    wait_for_end,
    worker_of,
)
from network.inside import ip_packet, packed, received, udp_datagram, udp_packet
from network.relaying import (
    ANY,
    LOOPBACK,
    PROHIBITED,
    as_natively,
    child_of,
    far_server,
    guest_of,
    other_address,
    round_trip,
    serve_udp,
    served,
    settle,
    udp_ports,
    where,
)
from programs.configured import RELOADED, hang_up, listener

SOCKETS_MAX, FLOWS_MAX = 4096, 65536
PUBLISH = "--publish=6000:5000/udp"
ECHO = """
s = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
s.bind(("::", 7000))
while True:
    s.sendto(*s.recvfrom(64))
"""


def bracketed(address):
    return f"[{address}]" if ":" in address else address


def echo_requests(machine):
    """How many the machine has received."""
    counters = machine.run(["nstat", "-asz", "IcmpInEchos", "Icmp6InEchos"]).stdout
    return sum(int(line.split()[1]) for line in counters.splitlines()[1:])


def pings(guest, address):
    command = ["ping", "-n", "-c1", "-w15", address]
    return (
        guest(f"import subprocess; subprocess.run({command}, capture_output=True).returncode") == 0
    )


def stop(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: status(pid)["State"].startswith("T"), "the stop")


def watched(lab, flags=()):
    """A guest, its worker and its relay."""
    guest = guest_of(lab, flags=["--debug", *flags])
    worker = worker_of(guest.process)
    return guest, worker, child_of(worker, "b4ns-relay")


# ---- Rules ----


@pytest.mark.parametrize(
    ("rules", "udp_passes", "ping_passes"),
    [
        ("--deny={other}", True, True),
        ("--deny={far}", False, False),
        ("--deny=any", False, False),
        ("--deny={far}:7000", False, True),
        ("--deny={far}/udp", False, True),
        ("--deny={far}/tcp", True, True),
        ("--allow={far}", True, True),
        ("--allow={other}", False, False),
        ("--allow={far}:7000/udp", True, False),
        ("--allow={far}:7001/udp", False, False),
        ("--allow={far}/tcp", False, False),
        ("--deny={far}:7000 --allow={far}", False, True),
    ],
)
def test_rules_hold_for_udp_and_ping(lab, version, rules, udp_passes, ping_passes):
    far, other = lab.remote.address(version), other_address(lab.remote, version)
    server = far_server(lab, version, 7000)
    flags = rules.format(far=bracketed(far), other=bracketed(other)).split()
    guest = guest_of(lab, flags=flags).do(f"s = udp('{far}', None, [(*RECVERR[{version}], 1)])")
    if udp_passes:
        round_trip(guest, server)
    else:
        assert guest(f"s.sendto(b'x', {where(server)}); s.recv(1)") == PROHIBITED[version]
    assert pings(guest, far) == ping_passes
    assert (echo_requests(lab.remote) > 0) == ping_passes
    assert arrivals(lab.remote, server) == []


@pytest.mark.parametrize("denies", [False, True], ids=["control", "denies"])
def test_rule_holds_for_a_mapped_address_and_for_the_host(lab, denies):
    far, on_host = far_server(lab, 4), udp(lab.host, lab.host.ipv4)
    flags = [f"--deny={lab.remote.ipv4}", "--deny=host"] * denies
    guest = guest_of(lab, flags=flags).do("s = udp('::')")
    for host, port in where(far), where(on_host):
        guest.do(f"s.sendto(b'x', ('::ffff:{host}', {port}))")
    settle(guest, far_server(lab, 6))
    assert arrivals(lab.remote, far) == arrivals(lab.host, on_host) == [b"x"] * (not denies)


def test_reload_closes_an_open_flow_and_opens_it_again(lab, version):
    far, witness = lab.remote.address(version), udp(lab.remote, other_address(lab.remote, version))
    server, before = far_server(lab, version), "deny 203.0.113.9\n"
    guest, worker, _ = watched(lab, ["--config", lab.write("rules", before)])
    client = round_trip(guest.do(f"s = udp('{far}')"), server)
    round_trip(guest, witness)
    assert pings(guest, far)

    lab.write("rules", f"deny {bracketed(far)}\n")
    hang_up(worker, guest.process, RELOADED)
    server.sendto(b"in", client)
    guest.do(f"s.sendto(b'out', {where(server)})")
    assert round_trip(guest, witness) == client
    assert arrivals(lab.remote, server) == []
    assert not pings(guest, far)

    lab.write("rules", before)
    hang_up(worker, guest.process, RELOADED)
    round_trip(guest, server)
    assert pings(guest, far)


@pytest.mark.slow
def test_reload_holds_for_what_a_stopped_relay_has_queued(lab):
    server, witness = far_server(lab, 4), far_server(lab, 6)
    guest, worker, relay = watched(lab, ["--config", lab.write("rules", "deny 203.0.113.9")])
    round_trip(guest.do("s = udp()"), server)
    stop(relay)
    lab.write("rules", f"deny {lab.remote.ipv4}")
    hang_up(worker, guest.process, RELOADED)
    guest.do(f"s.sendto(b'x', {where(server)})")
    with contextlib.suppress(ProcessLookupError):
        os.kill(relay, signal.SIGCONT)
    settle(guest, witness)
    assert arrivals(lab.remote, server) == []


@as_natively
def test_ipv4_link_local_address_is_relayed_and_an_ignored_one_is_not(lab, name):
    hosts = ["169.254.7.7", "203.0.113.7"]
    lab.remote.ip(*(f"addr add {host} dev eth0" for host in hosts))
    servers = [udp(lab.remote, host) for host in hosts]
    guest = guest_of(lab, name, ["--allow=any", "--ignore=203.0.113.0/24"])
    for server in servers:
        guest.do(f"udp().sendto(b'x', {where(server)})")
    settle(guest, far_server(lab, 4))
    got = [arrivals(lab.remote, server) for server in servers]
    assert got == [[b"x"], [b"x"] * (name == "native")]


# ---- The host's loopback ----

TO_LOOPBACK = {
    4: [
        "udp().sendto(data, ('127.0.0.1', 7000))",
        "udp().sendto(data, ('127.9.9.9', 7000))",
        "udp().sendto(data, ('0.0.0.0', 7000))",
        "udp('::').sendto(data, ('::ffff:127.0.0.1', 7000))",
        "udp('::').sendto(data, ('::ffff:0.0.0.0', 7000))",
        "udp(own, 0).sendto(data, ('127.0.0.1', 7000))",
        "udp().sendmsg([data], [pktinfo('127.0.0.1', 'lo')], 0, ('0.0.0.0', 7000))",
        "udp().sendmsg([data], [pktinfo(own, 'lo')], 0, ('127.0.0.1', 7000))",
        "udp('::').sendmsg([data], [pktinfo('::ffff:127.0.0.1', 'lo')], 0, ('::ffff:0:0', 7000))",
        "udp().sendmsg([data], [(IPPROTO_IP, IP_RETOPTS, b'\\1' * 4)], 0, ('127.0.0.1', 7000))",
    ],
    6: [
        "udp('::').sendto(data, ('::1', 7000))",
        "udp('::').sendto(data, ('::', 7000))",
        "udp(own, 0).sendto(data, ('::1', 7000))",
        "udp('::').sendmsg([data], [pktinfo('::1', 'lo')], 0, ('::1', 7000))",
        "udp('::').sendmsg([data], [pktinfo('::', 'lo')], 0, ('::', 7000))",
    ],
}


def on_loopback(lab, version):
    hosts = {4: ["127.0.0.1", "127.9.9.9"], 6: ["::1"]}[version]
    return [udp(lab.host, host, 7000) for host in hosts]


@as_natively
def test_no_address_or_control_message_leads_to_the_hosts_loopback(lab, name, version):
    servers = on_loopback(lab, version)
    guest = guest_of(lab, name).do(f"own = '{lab.host.address(version)}'")
    for attempt in TO_LOOPBACK[version]:
        guest(f"data = {attempt.encode()}; {attempt}")
    # These choose the device that leads to the relay.
    guest.do("device = if_nameindex()[-1][1]")
    for source in "own", repr(ANY[version]), repr(LOOPBACK[version]):
        to = LOOPBACK[version], 7000
        guest(f"udp(own).sendmsg([b''], [pktinfo({source}, device)], 0, {to})")
    settle(guest, far_server(lab, version))
    got = {data.decode() for server in servers for data in arrivals(lab.host, server)}
    assert got >= set(TO_LOOPBACK[version]) if name == "native" else not got


def root_guest(lab, flags=()):
    return guest_of(lab, "crun", flags, caps=["CAP_NET_RAW", "CAP_NET_ADMIN"])


def write(guest, *packets):
    guest.do(f"[write_to_device(bytes.fromhex(text)) for text in {[p.hex() for p in packets]}]")


def test_raw_packets_do_not_reach_the_hosts_loopback(lab):
    """The control is the same packet for the host's own address."""
    servers = on_loopback(lab, 4) + on_loopback(lab, 6)
    guest = root_guest(lab)
    targets = {
        4: ["127.0.0.1", "127.9.9.9", "0.0.0.0"],
        6: ["::1", "::", "::ffff:127.0.0.1", "::ffff:0.0.0.0", "::127.0.0.1"],
    }
    for version, destinations in targets.items():
        own = lab.host.address(version)
        for destination in destinations:
            for source in own, LOOPBACK[version], destination:
                write(guest, udp_packet(source, destination, 7000, b"x"))
        control = udp(lab.host, own, 7000)
        write(guest, udp_packet(own, own, 7000, b"control"))
        assert control.recv(64) == b"control"
    assert [arrivals(lab.host, server) for server in servers] == [[], [], []]


def test_raw_packets_cannot_forge_a_source_or_pass_a_rule(lab, version):
    own, far = lab.host.address(version), lab.remote.address(version)
    forged = {4: "192.0.2.77", 6: "2001:db8::77"}[version]
    allowed, denied = far_server(lab, version, 7000), far_server(lab, version, 7001)
    guest = root_guest(lab, [f"--deny={endpoint(far, 7001)}"])
    packets = [udp_packet(forged, far, 7000, b"forged"), udp_packet(own, far, 7001, b"x")]
    if version == 4:
        packets.append(udp_packet(lab.host.ipv6, f"::ffff:{far}", 7001, b"x"))
    write(guest, *packets, udp_packet(own, far, 7000, b"control"))
    got = [received(allowed)]
    while got[-1][0] != b"control":
        got.append(received(allowed))
    assert {host for _, (host, _) in got} == {own}
    assert arrivals(lab.remote, denied) == []


def test_unusual_and_broken_packets_are_dropped(lab, version):
    own, far = lab.host.address(version), lab.remote.address(version)
    server, guest = far_server(lab, version, 7000), root_guest(lab)
    datagram, whole = udp_datagram(own, far, 7000, b"x" * 8), udp_packet(own, far, 7000, b"x" * 8)
    if version == 4:
        source_route = b"\x01\x83\x07\x04" + packed("127.0.0.1")
        packets = [ip_packet(own, far, 17, datagram, options=source_route)]
        packets += [ip_packet(own, far, 17, datagram, fragment=field) for field in (0x2000, 1)]
    else:
        # Hop-by-hop options, routing and destination options, then a first and a last fragment.
        packets = [ip_packet(own, far, n, b"\x11" + bytes(7) + datagram) for n in (0, 43, 60)]
        for number, field in enumerate([1, 16]):
            header = b"\x11\0" + field.to_bytes(2) + number.to_bytes(4)
            packets.append(ip_packet(own, far, 44, header + datagram))
    for length in 0, 7, 17, 65535:
        packets.append(ip_packet(own, far, 17, datagram[:4] + length.to_bytes(2) + datagram[6:]))
    packets += [whole[:length] for length in range(1, len(whole))]
    write(guest, *packets, udp_packet(own, far, 7000, b"control"))
    assert server.recv(64) == b"control"


@as_natively
def test_broadcast_and_multicast_stay_inside(lab, name, version):
    """The host's own sockets get a copy of those."""
    groups = {4: ["255.255.255.255", "192.0.2.255", "224.0.0.1"], 6: ["ff02::1"]}[version]
    server, guest = udp(lab.host, ANY[version], 7000), guest_of(lab, name)
    guest.do(f"s = udp('{ANY[version]}', 0, [(SOL_SOCKET, SO_BROADCAST, 1)])")
    for group in groups:
        assert guest(f"s.sendto(b'x', {group, 7000})") == 1
    settle(guest, far_server(lab, version))
    assert arrivals(lab.host, server) == [b"x"] * len(groups) * (name == "native")


def test_container_holds_no_socket_of_the_host(lab):
    """The control is --udp."""
    for flags, is_hosts in ([], False), (["--udp"], True):
        guest = guest_of(lab, flags=[f"--publish={6000 + is_hosts}:5000/udp", *flags])
        server = far_server(lab, 4)
        guest.do(f"s = udp(port=5000); u = udp(); c = udp(); c.connect({where(server)})")
        for sock in "suc":
            round_trip(guest, server, sock)
            assert (guest(f"network({sock})") == hosts_network(lab)) == is_hosts
        assert "/dev/net/tun" not in descriptors(guest.process.pid).values()


# ---- Who may send in, and be answered ----


@as_natively
def test_stranger_cannot_send_into_a_flow(lab, name, version):
    server = far_server(lab, version, 7000)
    guest = guest_of(lab, name).do(f"s = udp('{ANY[version]}')")
    client = round_trip(guest, server)
    udp(lab.remote, other_address(lab.remote, version), 7000).sendto(b"stranger", client)
    for host in LOOPBACK[version], client[0]:
        udp(lab.host, host, 7000).sendto(b"stranger", (host, client[1]))
    count = 3 * (name == "native")
    assert guest(f"[s.recv(64) for _ in range({count})]") == [b"stranger"] * count
    round_trip(guest, server)


@pytest.mark.parametrize("denies", [False, True], ids=["control", "denies"])
def test_peer_cannot_answer_from_a_denied_port(lab, version, denies):
    first, second = far_server(lab, version), far_server(lab, version)
    guest = guest_of(lab, flags=[f"--allow={endpoint(*where(first))}"] * denies)
    client = round_trip(guest.do(f"s = udp('{ANY[version]}')"), first)
    second.sendto(b"second", client)
    first.sendto(b"first", client)
    assert guest("s.recv(64)") == (b"first" if denies else b"second")


@pytest.mark.parametrize("denies", [False, True], ids=["control", "denies"])
def test_right_to_answer_is_for_that_client_alone(lab, version, denies):
    client = far_server(lab, version, 7000)
    others = [far_server(lab, version), udp(lab.remote, other_address(lab.remote, version), 7000)]
    guest = guest_of(lab, flags=[PUBLISH, *["--deny=any"] * denies])
    guest.do(f"s = udp('{ANY[version]}', 5000); new = udp('{ANY[version]}')")
    served(guest, client, (lab.host.address(version), 6000))
    for other in others:
        guest.do(f"s.sendto(b'x', {where(other)}); new.sendto(b'x', {where(other)})")
    served(guest, client, (lab.host.address(version), 6000))
    assert [arrivals(lab.remote, other) for other in others] == [[b"x"] * 2 * (not denies)] * 2


def test_client_on_the_hosts_loopback_opens_no_other_port_there(lab, version):
    """The control is the answer to the client."""
    host = LOOPBACK[version]
    client, other = udp(lab.host, host), udp(lab.host, host)
    guest = guest_of(lab, flags=[PUBLISH]).do(f"s = udp('{ANY[version]}', 5000)")
    shown, _ = served(guest, client, (host, 6000))
    for sock in "s", f"udp('{host}')":
        guest(f"{sock}.sendto(b'x', {shown, where(other)[1]})")
    served(guest, client, (host, 6000))
    assert arrivals(lab.host, other) == []


# ---- Limits ----


def established(lab, guest):
    """Two of the guest's sockets get flows to an echo server. All else is dropped in silence."""
    chain = "chain c { type filter hook input priority 0; udp dport != 7000 drop; }"
    lab.remote.nft(f"table inet t {{ {chain}; }}")
    serve_udp(lab.remote, lab.remote.spawn(python(ECHO)), 7000)
    for sock in "idle", "e":
        guest.do(f"{sock} = s = udp(); s.connect({lab.remote.ipv4, 7000}); s.send(b'x'); s.recv(1)")


def test_sockets_are_bounded_and_an_established_flow_survives(lab):
    guest, _, relay = watched(lab)
    established(lab, guest)
    before = descriptors(relay)
    guest.do(f"send_from_each(range(10000, {10000 + SOCKETS_MAX + 1500}), {lab.remote.ipv4, 9}, e)")
    after = descriptors(relay)
    assert SOCKETS_MAX / 2 < len(after) <= len(before) + SOCKETS_MAX
    assert before.items() <= after.items()
    assert guest(f"s = udp(); s.sendto(b'new', {lab.remote.ipv4, 7000}); s.recv(64)") == b"new"


@pytest.mark.slow
@pytest.mark.uninstrumented("a sanitizer holds freed memory")
def test_flows_are_bounded_and_an_established_one_survives(lab):
    guest, _, relay = watched(lab)
    established(lab, guest)
    sockets, sizes = descriptors(relay), [int(status(relay)["VmRSS"].split()[0])]
    for number in 3, 5:
        hosts = [other_address(lab.remote, 4, number), other_address(lab.remote, 4, number + 1)]
        guest.do(f"send_to_each({hosts}, range(10000, {10000 + FLOWS_MAX // 2 + 1000}), e)")
        sizes.append(int(status(relay)["VmRSS"].split()[0]))
    empty, full, later = sizes
    assert later - full < (full - empty) / 4
    assert later < 32 * 1024
    assert sockets.items() <= descriptors(relay).items()


@pytest.mark.full
def test_unanswered_flow_expires_before_an_answered_one(lab):
    server = far_server(lab, 4)
    guest = guest_of(lab).do("s = udp(port=4000); unanswered = udp(port=4001)")
    client = round_trip(guest, server)
    guest.do(f"unanswered.sendto(b'x', {where(server)})")
    assert received(server)[1][1] == 4001
    assert 4001 in udp_ports(lab.host)
    wait_until(lambda: 4001 not in udp_ports(lab.host), "the flow's end", timeout=90)
    server.sendto(b"later", client)
    assert guest("s.recv(64)") == b"later"


# ---- The process ----


def test_tcp_connects_during_a_flood(lab):
    guest, sink, server = guest_of(lab), far_server(lab, 4), listener(lab)
    flood = f"""
s = socket.socket(type=socket.SOCK_DGRAM)
for _ in range(5_000_000):
    s.sendto(b"x", {where(sink)})
"""
    lab.write("flood.py", f"import socket{flood}")
    guest.do("import subprocess; flood = subprocess.Popen([sys.executable, '-S', 'flood.py'])")
    sink.recv(1)
    guest.do(f"[create_connection({lab.remote.ipv4, where(server)[1]}) for _ in range(100)]")
    assert guest("flood.poll()") is None
    guest.do("flood.kill()")


def test_tcp_connects_while_the_relay_is_stopped(lab):
    guest, _, relay = watched(lab)
    sink, server = far_server(lab, 4), listener(lab)
    round_trip(guest.do("s = udp()"), sink)
    stop(relay)
    guest.do(f"[s.sendto(b'x', MSG_DONTWAIT, {where(sink)}) for _ in range(5000)]")
    guest.do(f"[create_connection({lab.remote.ipv4, where(server)[1]}) for _ in range(20)]")
    assert not select.select([sink], [], [], 0)[0]
    os.kill(relay, signal.SIGCONT)
    assert sink.recv(1) == b"x"


@pytest.mark.parametrize("victim", ["relay", "worker"])
def test_killed_process_is_replaced(lab, version, victim):
    far, own = lab.remote.address(version), lab.host.address(version)
    guest, worker, relay = watched(lab, [PUBLISH, f"--deny={endpoint(far, 7001)}"])
    keeper, server = keeper_of(worker), far_server(lab, version)
    guest.do(f"s = udp('{ANY[version]}', 5000); c = udp('{ANY[version]}')")
    for _ in range(2):
        round_trip(guest, server, "c")
        os.kill(relay if victim == "relay" else worker, signal.SIGKILL)
        wait_for_end(relay)
        if victim == "worker":
            worker = child_of(keeper, other_than=worker)
        relay = child_of(worker, "b4ns-relay")
        wait_until(lambda: 6000 in udp_ports(lab.host), "the published port")
        served(guest, server, (own, 6000))
    round_trip(guest, server, "c")
    assert pings(guest, far)
    guest.do(f"d = udp('{far}', None, [(*RECVERR[{version}], 1)])")
    assert guest(f"d.sendto(b'x', {far, 7001}); d.recv(1)") == PROHIBITED[version]


def test_port_that_is_taken_during_a_crash_stops_nothing_else(lab):
    guest, worker, relay = watched(lab, [PUBLISH, "--publish=6001:5001/udp"])
    guest.do("s = udp('0.0.0.0', 5001); c = udp()")
    os.kill(worker, signal.SIGSTOP)
    os.kill(relay, signal.SIGKILL)
    wait_until(lambda: 6000 not in udp_ports(lab.host), "the port to be free")
    udp(lab.host, "0.0.0.0", 6000)
    os.kill(worker, signal.SIGCONT)
    guest.process.expect("cannot publish 0.0.0.0:6000/udp")
    round_trip(guest, far_server(lab, 4), "c")
    served(guest, far_server(lab, 4), (lab.host.ipv4, 6001))


@pytest.mark.uninstrumented("these builds have no allowlists")
def test_relay_is_confined(lab):
    guest, worker, relay = watched(lab)
    round_trip(guest.do("s = udp()"), far_server(lab, 4))
    fields = status(relay)
    assert {int(fields[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Amb")} == {0}
    assert (fields["NoNewPrivs"], fields["Seccomp"]) == ("1", "2")
    assert int(fields["Seccomp_filters"]) > int(status(worker)["Seccomp_filters"])
    assert not any("seccomp" in link or "pidfd" in link for link in descriptors(relay).values())
    assert any("seccomp" in link for link in descriptors(worker).values())


@pytest.mark.parametrize("is_stopped", [False, True], ids=["running", "stopped"])
def test_relay_ends_with_the_container(lab, is_stopped):
    guest, _, relay = watched(lab, [PUBLISH])
    round_trip(guest.do("s = udp(port=4000)"), far_server(lab, 4))
    assert udp_ports(lab.host) >= {4000, 6000}
    if is_stopped:
        stop(relay)
    guest.process.wait(check=True)
    wait_for_end(relay)
    assert not udp_ports(lab.host)
