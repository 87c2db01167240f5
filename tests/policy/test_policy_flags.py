# SPDX-License-Identifier: MIT
"""--ignore, --ignore-bind and -p, seen from both machines."""

import errno
import socket

import harness
import pytest

every_engine = pytest.mark.parametrize("engine", harness.CONFINED)

# Listens on each port given, for both families, and answers with the port's number.
SERVER = """
import select, socket, sys
ports = {socket.create_server(("", int(p)), family=socket.AF_INET6, dualstack_ipv6=True): p
         for p in sys.argv[1:]}
print("listening", flush=True)
while True:
    for listener in select.select(ports, [], [])[0]:
        with listener.accept()[0] as connection:
            connection.send(ports[listener].encode())
"""
REFUSED = errno.errorcode[errno.ECONNREFUSED]


def serve(way, *ports):
    return way.spawn(["python3", "-c", SERVER, *ports]).expect("listening\n")


def answer(machine, address, port):
    """The container's port that answers there, or the errno's name."""
    sock = machine.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    error = sock.connect_ex((address, port))
    return errno.errorcode[error] if error else int(sock.recv(16))


@every_engine
@pytest.mark.parametrize(
    ("ignore", "ipv4", "ipv6"),
    [
        ("192.0.2.0/24", "inside", "switched"),
        ("2001:db8::/64", "switched", "inside"),
        ("192.0.2.2/32,2001:db8::2/128", "inside", "inside"),
        ("192.0.2.0/31,2001:db8::/127", "switched", "switched"),
    ],
)
def test_ignored_destinations_stay_inside(lab, peer, engine, ignore, ipv4, ipv6):
    way = lab.way(engine, ["--ignore", ignore])
    outcomes = [peer.outcome(way, version=v) for v in (4, 6)]
    # The peer listens, so these come from inside; which one depends on the routes there.
    outcomes = ["inside" if o in {"ENETUNREACH", "EADDRNOTAVAIL", REFUSED} else o for o in outcomes]
    assert outcomes == [ipv4, ipv6]


@pytest.mark.parametrize("runtime", ["crun", "runc"])
@pytest.mark.parametrize(
    ("flags", "meanwhile"),
    [
        ([], "EHOSTUNREACH"),
        (["--ignore", "auto"], "EHOSTUNREACH"),
        (["--ignore", "203.0.113.0/24"], "switched"),
    ],
    ids=["default", "auto", "control"],
)
def test_auto_follows_the_containers_addresses(lab, peer, runtime, version, flags, meanwhile):
    container = lab.way(runtime, flags, caps=["CAP_NET_ADMIN"]).spawn(["cat"])
    address = [{4: "192.0.2.3/24", 6: "2001:db8::3/64"}[version], "dev", "inner"]
    # So that a connect that stays inside fails at once, and in a way of its own.
    container.exec(["ip", "route", "add", "unreachable", lab.remote.address(version)])
    container.exec(["ip", "link", "add", "inner", "up", "type", "veth", "peer", "name", "outer"])
    container.exec(["ip", "link", "set", "outer", "up"])

    assert peer.outcome(container, version=version) == "switched"
    container.exec(["ip", "address", "add", *address, *["nodad"] * (version == 6)])
    assert peer.outcome(container, version=version) == meanwhile
    container.exec(["ip", "address", "delete", *address])
    assert peer.outcome(container, version=version) == "switched"


@every_engine
@pytest.mark.parametrize(("flags", "expected"), [([], 80), (["--ignore-bind"], REFUSED)])
def test_ignore_bind_publishes_nothing(lab, peer, engine, flags, expected):
    way = lab.way(engine, ["-p", "8080:80", *flags])
    server = serve(way, 80)
    assert answer(lab.remote, lab.host.ipv4, 8080) == expected
    server.kill()
    assert peer.outcome(lab.way(engine, flags)) == "switched"


@every_engine
@pytest.mark.parametrize(
    ("host_ip", "reachable"),
    [
        ("", {"127.0.0.1", "::1", "192.0.2.1", "2001:db8::1"}),
        ("0.0.0.0:", {"127.0.0.1", "192.0.2.1"}),
        ("127.0.0.1:", {"127.0.0.1"}),
        ("192.0.2.1:", {"192.0.2.1"}),
        ("[::1]:", {"::1"}),
        ("[2001:db8::1]:", {"2001:db8::1"}),
    ],
)
def test_publish_on_a_host_address(lab, engine, host_ip, reachable):
    serve(lab.way(engine, ["-p", f"{host_ip}8080:80"]), 80)
    for address in "127.0.0.1", "::1", lab.host.ipv4, lab.host.ipv6:
        expected = 80 if address in reachable else REFUSED
        assert answer(lab.host, address, 8080) == expected, address


@every_engine
def test_publish_a_range(lab, engine, version):
    serve(lab.way(engine, ["-p", "9001-9003:81-83", "-p", "9010:90/tcp"]), *range(80, 85), 90)
    expected = {9000: REFUSED, 9001: 81, 9002: 82, 9003: 83, 9004: REFUSED, 9010: 90}
    address = lab.host.address(version)
    assert {port: answer(lab.remote, address, port) for port in expected} == expected
    assert lab.host.listeners() == {9001, 9002, 9003, 9010}
