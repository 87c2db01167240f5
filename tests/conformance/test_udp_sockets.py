# SPDX-License-Identifier: MIT
"""Published and outbound UDP behave as on the host, and what is meant for inside stays there."""

import json
import os
import re
import signal
import socket

import pytest
from datagrams import Guest, hosts_network, udp
from harness import CONFINED, wait_until
from harness.observe import status, worker_of

PUBLISH = ["--udp", "-p", "8053:5000/udp"]
ANY = {4: "0.0.0.0", 6: "::"}
LOOPBACK = {4: "127.0.0.1", 6: "::1"}


def start(lab, flags, way="b4ns-run"):
    return Guest(lab.way(way, flags).spawn)


@pytest.mark.parametrize("way", CONFINED)
@pytest.mark.parametrize(("bound", "version"), [("0.0.0.0", 4), ("::", 6), ("::", 4)])
def test_published_port_sees_the_real_sender_and_answers(lab, way, bound, version):
    guest = start(lab, PUBLISH, way).do(f"s = udp('{bound}', 5000)")
    client = udp(lab.remote, lab.remote.address(version))
    client.connect((lab.host.address(version), 8053))
    client.send(b"ping")
    data, (host, port, *_) = guest("got = s.recvfrom(64); got")
    assert (data, host.removeprefix("::ffff:"), port) == (b"ping", *client.getsockname()[:2])
    guest.do("s.sendto(b'pong', got[1])")
    assert client.recv(64) == b"pong"
    assert guest("s.getsockname()[:2], network(s)") == ((bound, 5000), hosts_network(lab))


@pytest.mark.parametrize("version", [4, 6])
def test_published_socket_connects_to_its_client(lab, version):
    guest = start(lab, PUBLISH).do(f"s = udp('{ANY[version]}', 5000)")
    client = udp(lab.remote, lab.remote.address(version))
    peer = client.getsockname()[:2]
    assert guest(f"s.connect({peer}); s.send(b'hi'); s.getpeername()[:2]") == peer
    assert client.recvfrom(64)[1][:2] == (lab.host.address(version), 8053)
    assert guest("s.getsockname()[1]") == 5000


@pytest.mark.parametrize("version", [4, 6])
def test_confined_published_socket_hears_others_again_after_a_disconnect(lab, version):
    host, remote = lab.host.address(version), lab.remote.address(version)
    guest = start(lab, ["--udp", "-p", f"[{host}]:8053:5000/udp"])
    guest.do(f"s = udp('{ANY[version]}', 5000); s.connect(('{remote}', 7000))")
    assert guest("libc.connect(s.fileno(), bytes(16), 16)") == 0
    udp(lab.remote, remote).sendto(b"again", (host, 8053))
    assert guest("heard(s), s.getsockname()[1]") == ((b"again", remote), 5000)
    assert guest("s.getsockopt(SOL_SOCKET, SO_REUSEADDR)") == 0


@pytest.mark.parametrize("way", CONFINED)
@pytest.mark.parametrize("version", [4, 6])
def test_outbound_connected_and_unconnected(lab, way, version):
    server = udp(lab.remote, lab.remote.address(version))
    peer = server.getsockname()[:2]
    guest = start(lab, ["--udp"], way)
    for send in (
        f"s.sendto(b'ping', {peer})",
        f"s.sendmsg([b'ping'], [], 0, {peer})",
        f"s.bind(('{ANY[version]}', 0)); s.sendto(b'ping', {peer})",
        f"s.connect({peer}); s.send(b'ping')",
    ):
        guest.do(f"s = udp('{ANY[version]}'); {send}")
        data, sender = server.recvfrom(64)
        assert (data, sender[0]) == (b"ping", lab.host.address(version)), send
        server.sendto(b"pong", sender)
        assert guest("heard(s)") == (b"pong", peer[0]), send
    assert guest("s.getpeername()[:2], network(s)") == (peer, hosts_network(lab))


@pytest.mark.parametrize("way", CONFINED)
def test_udp_stays_inside_unless_asked_for(lab, way):
    guest = start(lab, ["-p", "8053:5000"], way)
    guest.do(f"s = udp('0.0.0.0', 5000); t = udp(); t.connect_ex(('{lab.remote.ipv4}', 7000))")
    assert hosts_network(lab) not in guest("network(s), network(t), network(udp())")


def test_closed_remote_port_is_reported(lab):
    guest = start(lab, ["--udp"])
    line = f"s = udp(); s.connect(('{lab.remote.ipv4}', 7001)); s.send(b'x'); s.recv(1)"
    assert guest(line) == "ECONNREFUSED"


OPTIONS = [
    (socket.SOL_SOCKET, socket.SO_BROADCAST, 1),
    (socket.SOL_SOCKET, socket.SO_REUSEADDR, 1),
    (socket.SOL_SOCKET, socket.SO_RCVBUF, 50000),
    (socket.SOL_SOCKET, 29, 1),  # SO_TIMESTAMP
    (socket.SOL_IP, socket.IP_TOS, 0x10),
    (socket.SOL_IP, socket.IP_TTL, 9),
    (socket.SOL_IP, 8, 1),  # IP_PKTINFO
    (socket.SOL_IP, 10, 0),  # IP_MTU_DISCOVER
    (socket.SOL_IP, 11, 1),  # IP_RECVERR
    (socket.SOL_IP, socket.IP_RECVTOS, 1),
    (socket.SOL_UDP, 103, 1200),  # UDP_SEGMENT
    (socket.SOL_UDP, 104, 1),  # UDP_GRO
]


@pytest.mark.parametrize(
    ("flags", "step"),
    [
        (PUBLISH, "s.bind(('', 5000))"),
        (["--udp"], "s.connect(('192.0.2.2', 7000))"),
        (["--udp"], "s.connect(('127.0.0.1', 7000))"),
        (["--udp"], "s.bind(('127.0.0.1', 7000))"),
    ],
    ids=["published", "outbound", "connect inside", "bind inside"],
)
def test_options_and_flags_are_carried(lab, flags, step):
    line = (
        f"s = udp(options={OPTIONS}); s.setblocking(False); s.set_inheritable(True); {step}; "
        f"[s.getsockopt(*o[:2]) for o in {OPTIONS}], "
        "fcntl.fcntl(s, fcntl.F_GETFL), s.get_inheritable()"
    )
    expected = start(lab, [], "native")(f"{line}, s.close()")[:3]
    assert start(lab, flags)(line) == expected


def test_socket_keeps_its_type_flags(lab):
    line = (
        "flags = 0, SOCK_NONBLOCK, SOCK_CLOEXEC; "
        "fds = [libc.socket(AF_INET, SOCK_DGRAM | flag, 0) for flag in flags]; "
        "[(os.get_blocking(fd), os.get_inheritable(fd)) for fd in fds]"
    )
    assert start(lab, ["--udp"])(line) == [(True, True), (False, True), (True, False)]


def test_epoll_registration_and_duplicate_follow_the_bind(lab):
    guest = start(lab, PUBLISH)
    guest.do("s = udp(); d = s.dup(); e = select.epoll(); e.register(s, 1); s.bind(('', 5000))")
    udp(lab.remote, lab.remote.ipv4).sendto(b"ping", (lab.host.ipv4, 8053))
    assert guest("e.poll(10) == [(s.fileno(), 1)], d.recv(64)") == (True, b"ping")


@pytest.mark.parametrize("way", CONFINED)
def test_port_is_bound_once_at_a_time_and_again_at_once(lab, way):
    guest, client = start(lab, PUBLISH, way), udp(lab.remote, lab.remote.ipv4)
    for _ in range(3):
        guest.do("s = udp('0.0.0.0', 5000)")
        assert guest("udp('0.0.0.0', 5000)") == "EADDRINUSE"
        assert guest("s.bind(('', 5001))") == "EINVAL"
        client.sendto(b"ping", (lab.host.ipv4, 8053))
        assert guest("s.recv(64), s.close()") == (b"ping", None)


def test_tcp_and_udp_share_a_number(lab):
    guest = start(lab, [*PUBLISH, "-p", "8053:5000"])
    guest.do("s = udp('0.0.0.0', 5000); t = create_server(('', 5000))")
    udp(lab.remote, lab.remote.ipv4).sendto(b"ping", (lab.host.ipv4, 8053))
    lab.remote.socket().connect((lab.host.ipv4, 8053))
    assert guest("s.recv(64), t.accept()[1][0]") == (b"ping", lab.remote.ipv4)


@pytest.mark.parametrize("option", ["SO_REUSEADDR", "SO_REUSEPORT"])
def test_second_container_does_not_share_the_port(lab, option):
    """It is refused before the first has bound, and after. Natively, they would share."""
    bind = f"s = udp('0.0.0.0', 5000, [(SOL_SOCKET, {option}, 1)]); None"
    assert [start(lab, [], "native")(bind) for _ in range(2)] == [None, None]
    first = start(lab, PUBLISH).do("pass")
    second = lab.way("b4ns-run", PUBLISH).run(["true"], check=False)
    assert first(bind) is None
    third = lab.way("b4ns-run", PUBLISH).run(["true"], check=False)
    for refused in second, third:
        assert refused.returncode == 125
        assert "8053" in refused.stderr


def test_port_that_a_host_program_has_is_refused_at_the_start(lab):
    udp(lab.host, "0.0.0.0", 8053)
    process = lab.way("b4ns-run", PUBLISH).run(["true"], check=False)
    assert process.returncode == 125
    assert re.search("8053.*in use", process.stderr)


@pytest.mark.parametrize("way", CONFINED)
@pytest.mark.parametrize("version", [4, 6])
def test_own_loopback_is_reached_by_connect(lab, way, version):
    host, guest = LOOPBACK[version], start(lab, ["--udp"], way)
    for bound, port in (host, 6000), (ANY[version], 6001), (host, 0):
        guest.do(f"s = udp('{bound}', {port}); c = udp('{host}')")
        guest.do(f"c.connect(('{host}', s.getsockname()[1])); c.send(b'ping')")
        assert guest("heard(s)") == (b"ping", host)
        assert hosts_network(lab) not in guest("network(s), network(c)")


def test_socket_goes_inside_and_out_again_with_its_connects(lab):
    server, guest = udp(lab.remote, lab.remote.ipv4), start(lab, ["--udp"])
    guest.do("s = udp('127.0.0.1', 6000); c = udp()")
    for _ in range(2):
        guest.do(f"c.connect({server.getsockname()}); c.send(b'out')")
        assert server.recv(64) == b"out"
        assert guest("c.connect(s.getsockname()); c.send(b'in'); s.recv(64)") == b"in"


@pytest.mark.parametrize("way", CONFINED)
def test_own_published_port_is_reached_on_loopback(lab, way):
    guest = start(lab, PUBLISH, way).do("s = udp('0.0.0.0', 5000); c = udp()")
    assert guest("c.connect(('127.0.0.1', 5000)); c.send(b'ping'); s.recv(64)") == b"ping"


def test_ignored_subnet_stays_inside(lab):
    guest = start(lab, ["--udp", "--ignore", "192.0.2.0/24"])
    guest.do(f"s = udp(); s.connect_ex(('{lab.remote.ipv4}', 7000))")
    assert guest("network(s)") != hosts_network(lab)


@pytest.mark.parametrize("way", CONFINED)
def test_nested_namespace_keeps_its_isolation(lab, way):
    guest = start(lab, PUBLISH, way)
    assert guest("network(udp())") == hosts_network(lab)
    assert guest("libc.unshare(0x50000000)") == 0  # CLONE_NEWUSER | CLONE_NEWNET
    assert hosts_network(lab) not in guest("network(udp()), network(udp('0.0.0.0', 5000))")
    assert guest(f"udp().connect(('{lab.remote.ipv4}', 7000))") == "ENETUNREACH"


@pytest.mark.parametrize("way", CONFINED)
def test_datagrams_flow_while_the_worker_is_stopped(lab, way):
    way = lab.way(way, [*PUBLISH, "--debug"])
    server, guest = udp(lab.remote, lab.remote.ipv4), Guest(way.spawn)
    peer = server.getsockname()
    guest.do(f"p = udp('0.0.0.0', 5000); u = udp(); c = udp(); c.connect({peer})")
    worker = worker_of(way.supervisor.process if way.supervisor else guest.process)
    lab.cleanup.callback(os.kill, worker, signal.SIGCONT)
    os.kill(worker, signal.SIGSTOP)
    wait_until(lambda: status(worker)["State"].startswith("T"), "the worker to stop")
    for name, call in [
        ("p", f"sendto(b'x', {peer})"),
        ("u", f"sendmsg([b'x'], [], 0, {peer})"),
        ("c", "send(b'x')"),
    ]:
        guest.do(f"{name}.{call}")
        server.sendto(b"y", server.recvfrom(64)[1])
        assert guest(f"{name}.recvmsg(64)[0]") == b"y"


@pytest.mark.parametrize("flags", [[], ["--udp"]])
def test_only_udp_gives_a_datagram_socket_of_the_host(lab, flags):
    cookie = "socket(type=SOCK_DGRAM).getsockopt(SOL_SOCKET, 71, 8)"  # SO_NETNS_COOKIE
    hosts = lab.host.socket().getsockopt(socket.SOL_SOCKET, 71, 8)
    assert (Guest(lab.way("crun", flags).spawn)(cookie) == hosts) == bool(flags)


def test_profile_without_the_trap_is_refused(lab):
    way = lab.way("crun")
    way.spawn(["cat"], metadata="--udp")
    way.supervisor.process.expect("--print-profile")


def iperf3(spawn, address, port, *flags):
    argv = ["iperf3", "-u", "-J", "-c", address, "-p", port, "-b10M", "-k100", "-l1000", *flags]
    report = json.loads(spawn(argv).wait(check=True).stdout)
    assert report["end"]["sum_received"]["bytes"] > 0


@pytest.mark.parametrize("way", CONFINED)
@pytest.mark.parametrize(("version", "flags"), [(4, []), (6, ["-R"])], ids=["sends", "receives"])
@pytest.mark.slow
def test_iperf3_client(lab, way, version, flags):
    lab.remote.serve(["iperf3", "-s", "-1"], 5201)
    iperf3(lab.way(way, ["--udp"]).spawn, lab.remote.address(version), 5201, *flags)


@pytest.mark.parametrize("way", CONFINED)
@pytest.mark.parametrize(
    ("version", "flags"), [(4, ["-P2"]), (6, ["-R"])], ids=["receives", "sends"]
)
@pytest.mark.slow
def test_iperf3_server(lab, way, version, flags):
    published = ["--udp", "-p", "8201:5201", "-p", "8201:5201/udp"]
    lab.way(way, published).serve(["iperf3", "-s", "-1"], 8201)
    iperf3(lab.remote.spawn, lab.host.address(version), 8201, *flags)


DNSMASQ = ["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"]
DNSMASQ += ["--host-record=web.test,192.0.2.2", "--log-queries"]
DIG = ["dig", "+short", "+tries=1", "+time=10", "web.test"]


@pytest.mark.parametrize("way", CONFINED)
@pytest.mark.parametrize(
    ("options", "transports"),
    [([], ["+notcp"]), (["--bind-interfaces"], ["+notcp", "+tcp"])],
    ids=["wildcard", "each address"],
)
def test_dnsmasq_serves_port_53_beside_the_relay(lab, way, options, transports):
    """On the wildcard, it drops TCP that arrives on an interface that it does not know."""
    lab.resolv_conf("nameserver 127.0.0.53\n")
    way = lab.way(way, ["--udp", "-p", "8053:53/udp", "-p", "8053:53"])
    server = way.spawn([*DNSMASQ, *options]).expect("started")
    for version in 4, 6:
        for transport in transports:
            query = [*DIG, transport, f"@{lab.host.address(version)}", "-p8053"]
            assert lab.remote.run(query).stdout == "192.0.2.2\n"
        server.expect(f"web.test from {lab.remote.address(version)}")


@pytest.mark.parametrize("way", CONFINED)
def test_dig_asks_any_server(lab, way):
    lab.remote.spawn([*DNSMASQ, "--port=5353"]).expect("started")
    way = lab.way(way, ["--udp"])
    for version in 4, 6:
        assert way.run([*DIG, f"@{lab.remote.address(version)}", "-p5353"]).stdout == "192.0.2.2\n"


@pytest.mark.parametrize("way", CONFINED)
@pytest.mark.parametrize("resolver", ["127.0.0.53", "192.0.2.2"])
def test_getaddrinfo(lab, way, resolver):
    machine = lab.remote if resolver == lab.remote.ipv4 else lab.host
    lab.resolv_conf(f"nameserver {resolver}\n")
    argv = [*DNSMASQ, "--local=/test/", "--bind-interfaces", f"--listen-address={resolver}"]
    machine.spawn(argv, root=True).expect("started")
    lookup = "getaddrinfo('web.test', 80, 0, SOCK_STREAM, 0, AI_ADDRCONFIG)[0][4]"
    assert start(lab, ["--udp"], way)(lookup) == ("192.0.2.2", 80)


def test_connected_socket_has_the_outbound_address(lab):
    lab.host.ip("addr add 192.0.2.77/24 dev eth0")
    server = udp(lab.remote, lab.remote.ipv4, 7000)
    # Its bind takes it inside, so the connect needs a new socket of the host.
    guest = start(lab, ["--udp", "--outbound-addr=192.0.2.77"]).do("s = udp(port=6000)")
    guest.do(f"s.connect({server.getsockname()}); s.send(b'x')")
    assert server.recvfrom(1)[1][0] == "192.0.2.77"


def test_socket_with_a_port_of_its_own_has_it_inside_after_a_disconnect(lab):
    guest = start(lab, ["--udp"]).do(f"s = udp(port=6000); s.connect(('{lab.remote.ipv4}', 7000))")
    assert guest("network(s)") == hosts_network(lab)
    assert guest("libc.connect(s.fileno(), bytes(16), 16)") == 0
    assert guest("network(s)") != hosts_network(lab)
    assert guest("s.getsockname()[1]") == 6000
