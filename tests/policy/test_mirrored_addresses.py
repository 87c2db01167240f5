# SPDX-License-Identifier: MIT
"""Where a connect goes if the container's interface has the host's addresses."""

import select
import socket

import harness
import pytest
from conformance.datagrams import Guest, hosts_network, udp
from harness.process import TIMEOUT
from tcp_client import listen

SO_BINDTOIFINDEX = 62
EMBEDS_INTERFACE = 77  # the index that engines/embed.c gives b4ns_context_set_interface
TIES = {
    "name": "SO_BINDTODEVICE, b'eth0'",
    "index": f"{SO_BINDTOIFINDEX}, if_nametoindex('eth0')",
}

each_way = pytest.mark.parametrize("way", ["embed", "b4ns-run"])
each_version = pytest.mark.parametrize("version", [4, 6])


def start(lab, way, *flags, index=EMBEDS_INTERFACE):
    """With "embed", the test is the runtime that makes the link."""
    if way != "embed":
        return Guest(lab.way(way, flags).spawn)
    prefix = [harness.program("engines/embed"), "dispatch", "--interface", *flags]
    guest = Guest(lambda argv: lab.host.spawn([*prefix, *argv]))
    guest.machine = harness.Machine(lab, "inside", None, pid=guest("__import__('os').getpid()"))
    guest.machine.ip(
        "link set lo up",
        f"link add eth0 index {index} up type veth peer name eth1",
        "link set eth1 up",
        f"addr add {lab.host.ipv4}/24 dev eth0",
        f"addr add {lab.host.ipv6}/64 dev eth0 nodad",
    )
    harness.wait_until(lambda: reaches_itself(guest.machine, lab.host.ipv6), "the local route")
    return guest


def reaches_itself(machine, address):
    with machine.socket(socket.AF_INET6) as sock:
        sock.settimeout(0.1)
        try:
            sock.connect((address, 1))
        except OSError as error:
            return isinstance(error, ConnectionRefusedError)
    return False


def family(address):
    return "AF_INET6" if ":" in address else "AF_INET"


def side(lab, guest, address, port, tie=None):
    """Whose socket makes the connection, or an errno's name. It is left in s."""
    guest.do(f"s = socket({family(address)})")
    if tie:
        guest.do(f"s.setsockopt(SOL_SOCKET, {tie})")
    return side_of_retry(lab, guest, address, port)


def side_of_retry(lab, guest, address, port):
    outcome = guest(f"s.connect(({address!r}, {port})); network(s)")
    if isinstance(outcome, str):
        return outcome
    return "host" if outcome == hosts_network(lab) else "inside"


def has_client(listener, timeout=0):
    return bool(select.select([listener], [], [], timeout)[0])


@each_way
@each_version
def test_the_subnet_is_the_lan(lab, way, version):
    address = lab.remote.address(version)
    server = listen(lab.remote, harness.endpoint(address, 80))
    assert side(lab, start(lab, way), address, 80) == "host"
    assert has_client(server, TIMEOUT)


def test_the_subnet_of_any_other_link_stays_inside(lab):
    guest = start(lab, "embed", index=EMBEDS_INTERFACE + 1)
    guest.do("s = socket(); s.setblocking(False); s.connect_ex(('192.0.2.2', 80))")
    assert guest("network(s)") != hosts_network(lab)


@each_way
@pytest.mark.parametrize(
    ("bound", "dialled"),
    [
        ("0.0.0.0", "192.0.2.1"),
        ("192.0.2.1", "192.0.2.1"),
        ("192.0.2.1", "::ffff:192.0.2.1"),
        ("::", "192.0.2.1"),
        ("::", "2001:db8::1"),
        ("2001:db8::1", "2001:db8::1"),
    ],
)
@pytest.mark.parametrize(("flags", "outside"), [([], "host"), (["--deny=host"], "EACCES")])
def test_a_listener_inside_comes_before_the_host(lab, way, bound, dialled, flags, outside):
    hosts = listen(lab.host, "[::]:7000")
    guest = start(lab, way, *flags).do(f"l = socket({family(bound)}); l.bind(({bound!r}, 7000))")
    guest.do("l.listen()")
    assert side(lab, guest, dialled, 7000) == "inside"
    assert not has_client(hosts)
    guest.do("l.close()")
    assert side(lab, guest, dialled, 7000) == outside
    assert has_client(hosts, TIMEOUT if outside == "host" else 0) == (outside == "host")


@each_way
@pytest.mark.parametrize(
    "other",
    [
        "l = create_server(('127.0.0.1', 7000))",
        "l = create_server(('::', 7000), family=AF_INET6)",
        "l = socket(); l.bind(('', 7000))",
        "l = udp(port=7000)",
    ],
)
def test_a_socket_that_would_not_take_the_connection_does_not_hide_the_host(lab, way, other):
    hosts = listen(lab.host, "192.0.2.1:7000")
    assert side(lab, start(lab, way).do(other), "192.0.2.1", 7000) == "host"
    assert has_client(hosts, TIMEOUT)


@each_way
@pytest.mark.parametrize(("version", "loopback"), [(4, "127.0.0.1"), (6, "::1")])
def test_the_hosts_loopback_stays_out_of_reach(lab, way, version, loopback):
    address = lab.host.address(version)
    listen(lab.host, harness.endpoint(loopback, 7000))
    public = listen(lab.host, harness.endpoint(address, 7001))
    guest = start(lab, way, "--allow=host")
    assert {side(lab, guest, to, 7000) for to in (address, loopback)} == {"ECONNREFUSED"}
    guest.do(f"s = socket({family(address)}); s.bind(({loopback!r}, 0))")
    assert side_of_retry(lab, guest, address, 7001) == "host"
    assert public.accept()[1][0] == address


@each_way
@each_version
def test_the_own_published_port_is_reached_whatever_the_rules(lab, way, version):
    hosts = listen(lab.host, "[::]:7000")
    guest = start(lab, way, "--deny=any", "--publish=8080:7000")
    guest.do("l = create_server(('::', 7000), family=AF_INET6, dualstack_ipv6=True)")
    assert side(lab, guest, lab.host.address(version), 7000) in ("host", "inside")
    assert guest("s.send(b'x'); l.accept()[0].recv(1)") == b"x"
    assert not has_client(hosts)


FLICKER = """
import threading
def flicker():
    while not done:
        create_server(("", 7000), reuse_port=True).close()
def dial():
    with socket() as s:
        return errno.errorcode.get(s.connect_ex(("192.0.2.1", 7000)))
done = False
thread = threading.Thread(target=flicker)
thread.start()
outcomes = {dial() for _ in range(300)}
done = True
thread.join()
"""


@each_way
@pytest.mark.parametrize("denied", [True, False], ids=["denied", "control"])
def test_a_listener_that_comes_and_goes_lets_no_denied_connect_out(lab, way, denied):
    hosts = listen(lab.host, "192.0.2.1:7000", backlog=1024)
    guest = start(lab, way, f"--deny=host:{7000 if denied else 7001}")
    guest.do(f"exec(bytes.fromhex('{FLICKER.encode().hex()}'))")
    assert guest("'EACCES' in outcomes") == denied
    assert has_client(hosts) != denied


@each_way
@each_version
def test_a_connected_udp_socket_chooses_in_the_same_way(lab, way, version):
    address = lab.host.address(version)
    hosts, guest = udp(lab.host, address, 7000), start(lab, way, "--udp")
    send = f"s = udp({address!r}); s.connect(({address!r}, 7000)); s.send(b'x')"
    guest.do(f"server = udp({address!r}, 7000); {send}")
    assert guest("server.recv(1)") == b"x"
    assert not has_client(hosts)
    guest.do(f"server.close(); {send}")
    assert hosts.recv(1) == b"x"


@each_way
@each_version
@pytest.mark.parametrize("tie", TIES)
def test_a_socket_that_is_tied_to_the_interface_connects(lab, way, version, tie):
    remote, own = lab.remote.address(version), lab.host.address(version)
    listen(lab.remote, "[::]:80")
    listen(lab.host, "[::]:7001")
    guest = start(lab, way, f"--deny=[{remote}]:25")
    guest.do("l = create_server(('::', 7000), family=AF_INET6, dualstack_ipv6=True)")
    name = "s.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16)"
    # The later ones start as early sockets.
    for _ in range(3):
        assert side(lab, guest, remote, 80) == "host"
        assert guest(name) == b""
        assert side(lab, guest, remote, 80, TIES[tie]) == "host"
        assert guest(name) == b"eth0\0"
    for address, port, outcome in (
        (own, 7000, "inside"),
        (own, 7001, "host"),
        (remote, 25, "EACCES"),
    ):
        assert side(lab, guest, address, port, TIES[tie]) == outcome
        assert guest(name) == b"eth0\0"
    assert side(lab, guest, remote, 81, TIES[tie]) == "ECONNREFUSED"
    assert side_of_retry(lab, guest, remote, 80) == "host"
    assert guest(name) == b"eth0\0"


def test_a_tied_socket_reads_the_interfaces_index_back(lab):
    lab.host.ip(
        "link add far index 40 up type veth peer name end",
        "link set end up",
        "addr add 198.51.100.1/24 dev far",
        "route replace default via 198.51.100.2",
    )
    listen(lab.host, "198.51.100.1:7000")
    guest = start(lab, "b4ns-run")
    tie = f"{SO_BINDTOIFINDEX}, if_nametoindex('far')"
    assert side(lab, guest, "198.51.100.1", 7000, tie) == "host"
    assert guest(f"s.getsockopt(SOL_SOCKET, {SO_BINDTOIFINDEX})") == guest("if_nametoindex('far')")


@each_way
def test_a_tied_socket_follows_the_hosts_routes(lab, way):
    """The second destination is behind another link than the first."""
    lab.host.ip("link add other up type veth peer name end", "addr add 198.51.100.1/24 dev other")
    server, guest = listen(lab.host, "198.51.100.1:7000"), start(lab, way)
    assert side(lab, guest, lab.remote.ipv4, 81, TIES["name"]) == "ECONNREFUSED"
    assert side_of_retry(lab, guest, "198.51.100.1", 7000) == "host"
    assert has_client(server, TIMEOUT)


def test_a_socket_that_is_tied_to_another_link_stays_inside(lab):
    guest = start(lab, "embed").do("s = socket(); s.setblocking(False)")
    guest.do("s.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b'eth1'); s.connect_ex(('192.0.2.2', 80))")
    assert guest("network(s)") != hosts_network(lab)


@each_way
def test_a_tied_listener_is_published(lab, way):
    guest = start(lab, way, "--publish=8080:7000")
    guest.do(f"l = socket(); l.setsockopt(SOL_SOCKET, {TIES['name']})")
    guest.do("l.bind(('', 7000)); l.listen()")
    lab.remote.socket().connect((lab.host.ipv4, 8080))
    assert guest("l.accept()[1][0]") == lab.remote.ipv4
