# SPDX-License-Identifier: MIT
"""Names resolve in a container without a network, through the host's resolvers alone."""

import socket

import pytest
from conformance.datagrams import Guest
from harness import CONFINED, wait_until
from harness.observe import descriptors, only_message, python, relay_of, worker_of
from resolving import FOUND, NAME, QUERY, STUB, allow_low_ports, fake_stub, start_resolver

RESOLVERS = [STUB, "::1", "192.0.2.1", "192.0.2.2", "2001:db8::2"]
DIG = ["dig", "+tries=1", "+time=2"]


def dig(lab, *args, way="b4ns-run", flags=(), **options):
    return lab.way(way, flags, **options).run([*DIG, *args], check=False)


def start_client(lab):
    """A UDP socket inside, connected to the stub's address, and the worker that relays for it."""
    ours, theirs = socket.socketpair()
    code = f"""
s = socket.socket(type=socket.SOCK_DGRAM)
s.connect(("{STUB}", 53))
socket.send_fds(socket.socket(fileno={theirs.fileno()}), [b"."], [s.fileno()])
input()
"""
    with ours:
        with theirs:
            way = lab.way("b4ns-run", ["--debug"])
            process = way.spawn(python(code), pass_fds=[theirs.fileno()])
        (fd,) = socket.recv_fds(ours, 1, 1)[1]
    client = lab.cleanup.enter_context(socket.socket(fileno=fd))
    client.settimeout(20)
    return client, worker_of(process)


@pytest.mark.parametrize("transport", ["+notcp", "+tcp"])
@pytest.mark.parametrize(
    ("way", "address"),
    [*(("b4ns-run", a) for a in RESOLVERS), ("crun", "::1"), ("crun", "192.0.2.2")],
)
def test_query(lab, way, address, transport):
    start_resolver(lab, address)
    process = dig(lab, "+short", transport, NAME, way=way)
    assert (process.stdout, process.stderr) == (f"{lab.remote.ipv4}\n", "")


@pytest.mark.parametrize("family", ["-4", "-6"])
@pytest.mark.parametrize("address", RESOLVERS)
def test_curl_by_name(lab, address, family):
    """With the resolver on the web server's address, its other ports must still be switched."""
    start_resolver(lab, address)
    lab.write("index.html", "hello")
    server = python("""
import http.server, socketserver
socketserver.TCPServer.address_family = socket.AF_INET6
socketserver.TCPServer(("::", 80), http.server.SimpleHTTPRequestHandler).serve_forever()
""")
    allow_low_ports(lab.remote).serve(server, 80)
    assert lab.way("b4ns-run").run(["curl", "-sS", family, f"http://{NAME}/"]).stdout == "hello"


def test_large_answers_on_one_connection(lab):
    records = [f"--txt-record=big.test,{n:0250}" for n in range(100)]
    start_resolver(lab, STUB, *records)
    process = dig(lab, "+short", "+tcp", "+keepopen", *["big.test", "TXT"] * 3)
    assert sorted(process.stdout.split()) == sorted([f'"{n:0250}"' for n in range(100)] * 3)


@pytest.mark.parametrize(
    ("removed", "expected"),
    [
        ([], ["192.0.2.2", "2001:db8::2"]),
        (["2001:db8::1/64"], ["192.0.2.2"]),
        (["192.0.2.1/24"], ["2001:db8::2"]),
    ],
    ids=["both", "IPv4 only", "IPv6 only"],
)
def test_getaddrinfo_offers_the_hosts_families(lab, removed, expected):
    start_resolver(lab, STUB)
    lab.host.ip(*(f"addr del {address} dev eth0" for address in removed))
    lookup = f"socket.getaddrinfo('{NAME}', 80, 0, socket.SOCK_STREAM, 0, socket.AI_ADDRCONFIG)"
    command = python(f"print(*(entry[4][0] for entry in {lookup}))")
    assert lab.way("b4ns-run").run(command).stdout == lab.way("native").run(command).stdout
    # Without an interface, IPv4 comes first.
    assert lab.way("b4ns-run", ["--interface=false"]).run(command).stdout.split() == expected


@pytest.mark.parametrize(
    ("text", "relayed"),
    [
        ("", ["127.0.0.1"]),
        ("search test\n#nameserver 127.0.0.2\n;nameserver 127.0.0.3\n", ["127.0.0.1"]),
        ("nameserver 127.0.0.2\r\n\r\nnameserver ::1\r\n", ["127.0.0.1", "127.0.0.2", "::1"]),
        ("nameserver 127.0.0.2\r\rnameserver ::1\r", ["127.0.0.1", "127.0.0.2", "::1"]),
        (" nameserver ::1\nnameserver 127.0.0.3;x", ["127.0.0.1", "127.0.0.3", "::1"]),
        ("nameserver 0.0.0.0\nnameserver ::ffff:127.0.0.1\nnameserver ::\n", ["127.0.0.1", "::1"]),
        ("nameserver fe80::1%eth0\nnameserver 192.0.2.2\n", ["192.0.2.2", "fe80::1"]),
        ("".join(f"nameserver 127.0.0.{n}\n" for n in (1, 2, 1, 4)), ["127.0.0.1", "127.0.0.2"]),
    ],
    ids=["empty", "comments", "CRLF", "CR", "spacing", "aliases", "link-local", "first three"],
)
def test_resolv_conf(lab, text, relayed):
    lab.resolv_conf(text)
    process = lab.way("b4ns-run").run(["ss", "-Hlnu"])
    bound = [
        line.split()[3].removesuffix(":53").removesuffix("%lo").strip("[]")
        for line in process.stdout.splitlines()
    ]
    assert (sorted(bound), process.stderr) == (relayed, "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nnameserver dns.test\n", "/etc/resolv.conf:2: skipping 'dns.test'"),
        ("\r\n\r\nnameserver dns.test\r\n", "/etc/resolv.conf:3: skipping 'dns.test'"),
    ],
)
def test_unusable_name_server_gets_a_warning(lab, text, message):
    lab.resolv_conf(text)
    only_message(lab.way("b4ns-run").run(["true"]), "warning", message)


@pytest.mark.parametrize("transport", ["+notcp", "+tcp"])
@pytest.mark.parametrize(("address", "port"), [("127.0.0.54", 53), (STUB, 5353)])
def test_no_other_loopback_server_is_reached(lab, address, port, transport):
    start_resolver(lab, address, f"--port={port}")
    start_resolver(lab, STUB)
    query = ["+short", transport, f"@{address}", f"-p{port}", NAME]
    assert dig(lab, *query, way="native").stdout == f"{lab.remote.ipv4}\n"
    assert "connection refused" in dig(lab, *query).stdout


def test_absent_resolver_fails_the_query(lab):
    lab.resolv_conf(f"nameserver {STUB}\n")
    assert "status: SERVFAIL" in dig(lab, NAME).stdout
    assert "communications error" in dig(lab, "+tcp", NAME).stdout


def test_only_the_answer_with_the_querys_id_is_passed_on(lab):
    stub, (client, _) = fake_stub(lab), start_client(lab)
    client.send(QUERY)
    query, relay = stub.recvfrom(512)
    stub.sendto(b"\xff\xff" + query[2:], relay)
    stub.sendto(query + b"x" * 5000, relay)
    assert client.recv(8192) == QUERY + b"x" * 5000


def test_runts_and_giants_are_dropped(lab):
    stub, (client, _) = fake_stub(lab), start_client(lab)
    for size in 11, 4097, 4096:
        client.send(bytes(size))
    assert len(stub.recv(8192)) == 4096


def test_unanswered_queries_have_a_port_each_and_are_bounded_and_expire(lab):
    stub, (client, worker) = fake_stub(lab), start_client(lab)
    relay = relay_of(worker)
    client.send(QUERY)
    query, sender = stub.recvfrom(512)
    stub.sendto(query, sender)
    assert client.recv(512) == QUERY  # so the relay has all its own sockets

    def sockets():
        return {link for link in descriptors(relay).values() if link.startswith("socket:")}

    at_rest, ports = sockets(), []
    for _ in range(300):
        client.send(QUERY)
        ports.append(stub.recvfrom(512)[1][1])
    assert len(set(ports[:256])) == 256
    assert len(sockets() - at_rest) == 256
    wait_until(lambda: sockets() <= at_rest, "the queries to expire")


@pytest.mark.parametrize("way", CONFINED)
def test_relay_can_be_turned_off(lab, way):
    start_resolver(lab, STUB)
    assert "connection refused" in dig(lab, NAME, way=way, flags=["--dns=false"]).stdout


@pytest.mark.parametrize(
    ("name", "flags", "metadata", "relayed"),
    [
        ("b4ns-run", [], None, True),
        ("b4ns-run", ["--dns=false"], None, False),
        ("crun", [], None, True),
        ("crun", ["--dns=false"], None, False),
        ("crun", [], "--dns=false", False),
        ("crun", ["--dns=false"], "--dns", True),
    ],
    ids=str,
)
def test_dns_can_be_turned_off(lab, name, flags, metadata, relayed):
    """Nothing serves the resolver's port, so a relay answers SERVFAIL."""
    ask = f"""
sock = socket.socket(type=socket.SOCK_DGRAM)
try:
    sock.connect(("{lab.remote.ipv4}", 53))
    sock.send(bytes.fromhex("0001 0100 0001 0000 0000 0000 00 0001 0001"))
    print(len(sock.recv(512)) > 0)
except OSError:
    print(False)
"""
    assert lab.way(name, flags, metadata=metadata).run(python(ask)).stdout == f"{relayed}\n"


def test_egress_rules_do_not_cover_the_relay(lab):
    start_resolver(lab, lab.remote.ipv4)
    deny = ["--deny", "0.0.0.0/0"]
    for transport in "+notcp", "+tcp":
        assert dig(lab, "+short", transport, NAME, flags=deny).stdout.split() == FOUND
    assert "permission denied" in dig(lab, "+tcp", "@192.0.2.3", NAME, flags=deny).stdout


def test_only_the_resolvers_port_53_changes(lab):
    guest = Guest(lab.way("crun", ["--ignore", lab.remote.ipv4]).spawn)
    for sock, port, result in [
        ("udp()", 53, None),
        ("udp()", 54, "ENETUNREACH"),
        ("socket()", 53, None),
        ("socket()", 54, "ENETUNREACH"),
    ]:
        assert guest(f"{sock}.connect(('{lab.remote.ipv4}', {port}))") == result
    assert guest(f"udp('{lab.remote.ipv4}', 6000)") == "EADDRNOTAVAIL"


def test_default_route_of_b4ns_run_leaves_no_connect_waiting(lab):
    guest = Guest(lab.way("b4ns-run", ["--ignore", lab.remote.ipv4]).spawn)
    assert guest(f"socket().connect(('{lab.remote.ipv4}', 7000))") == "ENETUNREACH"
