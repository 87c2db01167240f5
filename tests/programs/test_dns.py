# SPDX-License-Identifier: MIT
"""Names resolve in a container without a network, through the host's resolvers alone."""

import os
import socket

import pytest
from harness import CONFINED, hidden, installed, wait_until
from observe import descriptors, only_message, python, worker_of
from udp.datagrams import Guest, arrivals, udp

NAME = "web.test"
STUB = "127.0.0.53"
RESOLVERS = [STUB, "::1", "192.0.2.1", "192.0.2.2", "2001:db8::2"]
DIG = ["dig", "+tries=1", "+time=2"]
LOOKUP = (
    f"[entry[4][0] for entry in getaddrinfo('{NAME}', 80, {{}}, SOCK_STREAM, 0, AI_ADDRCONFIG)]"
)
FOUND = ["192.0.2.2"]
QUERY = b"\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x03web\x04test\x00\x00\x01\x00\x01"


def start_resolver(lab, address, *flags):
    """dnsmasq, where the address is. It knows NAME as the remote machine, and asks nobody."""
    machine = lab.remote if address in (lab.remote.ipv4, lab.remote.ipv6) else lab.host
    lab.resolv_conf(f"nameserver {address}\n")
    argv = ["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"]
    argv += ["--bind-interfaces", f"--listen-address={address}", "--local=/test/"]
    argv += [f"--host-record={NAME},{lab.remote.ipv4},{lab.remote.ipv6}", *flags]
    return allow_low_ports(machine).spawn(argv).expect("started")


def allow_low_ports(machine):
    with machine.entered(), open("/proc/sys/net/ipv4/ip_unprivileged_port_start", "w") as file:
        file.write("0")
    return machine


def dig(lab, *args, way="b4ns-run", flags=(), **options):
    return lab.way(way, flags, **options).run([*DIG, *args], check=False)


def fake_stub(lab):
    lab.resolv_conf(f"nameserver {STUB}\n")
    stub = lab.host.socket(type=socket.SOCK_DGRAM)
    stub.bind((STUB, 53))
    return stub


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
def test_getaddrinfo_offers_the_hosts_families_with_ipv4_first(lab, removed, expected):
    start_resolver(lab, STUB)
    lab.host.ip(*(f"addr del {address} dev eth0" for address in removed))
    lookup = f"socket.getaddrinfo('{NAME}', 80, 0, socket.SOCK_STREAM, 0, socket.AI_ADDRCONFIG)"
    process = lab.way("b4ns-run").run(python(f"print(*(entry[4][0] for entry in {lookup}))"))
    assert process.stdout.split() == expected


@pytest.mark.parametrize(
    ("text", "relayed"),
    [
        ("", ["127.0.0.1"]),
        ("search test\n#nameserver 127.0.0.2\n;nameserver 127.0.0.3\n", ["127.0.0.1"]),
        ("nameserver 127.0.0.2\r\n\r\nnameserver ::1\r\n", ["127.0.0.2", "::1"]),
        ("nameserver 127.0.0.2\r\rnameserver ::1\r", ["127.0.0.2", "::1"]),
        ("  NameServer\t 127.0.0.2 # stub\nnameserver 127.0.0.3;x", ["127.0.0.2", "127.0.0.3"]),
        ("nameserver 0.0.0.0\nnameserver ::ffff:127.0.0.1\nnameserver ::\n", ["127.0.0.1", "::1"]),
        ("nameserver fe80::1%eth0\nnameserver 192.0.2.2\n", ["192.0.2.2"]),
        ("".join(f"nameserver 127.0.0.{n}\n" for n in (1, 2, 1, 4)), ["127.0.0.1", "127.0.0.2"]),
    ],
    ids=["empty", "comments", "CRLF", "CR", "spacing", "aliases", "link-local", "first three"],
)
def test_resolv_conf(lab, text, relayed):
    lab.resolv_conf(text)
    process = lab.way("b4ns-run").run(["ss", "-Hlnu"])
    bound = [
        line.split()[3].removesuffix(":53").strip("[]") for line in process.stdout.splitlines()
    ]
    assert (sorted(bound), process.stderr) == (relayed, "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nnameserver dns.test\n", "/etc/resolv.conf:2: skipping 'dns.test'"),
        ("\r\n\r\nnameserver dns.test\r\n", "/etc/resolv.conf:3: skipping 'dns.test'"),
        ("nameserver fe80::1%eth0\n", "link-local"),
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

    def sockets():
        return {link for link in descriptors(worker).values() if link.startswith("socket:")}

    at_rest, ports = sockets(), []
    for _ in range(300):
        client.send(QUERY)
        ports.append(stub.recvfrom(512)[1][1])
    assert len(set(ports[:256])) == 256
    assert len(sockets() - at_rest) == 256
    wait_until(lambda: sockets() <= at_rest, "the queries to expire")


def own_etc(lab, make):
    """An `edit` that gives a container its own /etc, where make(path) may put a resolv.conf."""
    etc = lab.mkdir(lab.unique("etc"))
    (etc / "nsswitch.conf").write_text("hosts: dns\n")
    make(etc / "resolv.conf")

    def edit(config):
        next(m for m in config["mounts"] if m["destination"] == "/etc")["source"] = str(etc)

    return edit


def naming(*addresses):
    return lambda path: path.write_text("".join(f"nameserver {a}\n" for a in addresses))


def absent(_path):
    pass


def resolves(guest):
    return guest(LOOKUP.format("AF_INET")) == FOUND


def asks(guest, address):
    """The guest sends QUERY to an address, from its socket s."""
    return guest.do(f"s = udp('{address}'); s.connect(('{address}', 53)); s.send({QUERY})")


@pytest.mark.parametrize(
    ("way", "options", "make"),
    [
        ("crun", {}, None),
        ("crun", {}, absent),
        ("runc", {}, absent),
        ("crun-eight", {}, None),
        ("crun", {"uid": 1000}, naming("198.51.100.9")),
        ("runc", {"uid": 1000}, naming("2001:db8:1::9")),
    ],
    ids=["the host's file", "none", "none, runc", "eight calls", "its own", "its own, runc"],
)
def test_containers_first_call_may_be_a_lookup(lab, way, options, make):
    start_resolver(lab, STUB)
    guest = Guest(lab.way(way, **options).spawn, edit=make and own_etc(lab, make))
    assert resolves(guest)
    assert guest(LOOKUP.format("AF_INET6")) == [lab.remote.ipv6]


@pytest.mark.parametrize("address", ["127.0.0.54", "::1", "192.0.2.1", "2001:db8::1"])
def test_containers_file_does_not_choose_the_destination(lab, address):
    stub, chosen = fake_stub(lab), udp(lab.host, address, 53)
    asks(Guest(lab.way("native").spawn), address)
    assert arrivals(lab.host, chosen) == [QUERY]

    guest = asks(Guest(lab.way("crun").spawn, edit=own_etc(lab, naming(address))), address)
    stub.sendto(*stub.recvfrom(512))
    assert guest("heard(s)") == (QUERY, address)
    assert arrivals(lab.host, chosen) == []


def link_to(target):
    return lambda path: path.symlink_to(target)


def through_link(path):
    naming("127.0.0.9")(path.with_name("real"))
    path.symlink_to("/etc/real")


def huge(path):
    naming("127.0.0.9")(path)
    os.truncate(path, 1 << 40)


@pytest.mark.parametrize(
    ("make", "relayed"),
    [
        (through_link, "127.0.0.9"),
        (huge, "127.0.0.9"),
        (os.mkfifo, "127.0.0.1"),
        (os.mkdir, "127.0.0.1"),
        (link_to("/dev/zero"), "127.0.0.1"),
        (link_to("/etc/resolv.conf"), "127.0.0.1"),
        (link_to("/proc/1/fd/0"), "127.0.0.1"),
        (link_to("../" * 20 + "run/lab/etc/resolv.conf"), "127.0.0.1"),
        (naming("\x1b[2J", "%s%n", "\0"), "127.0.0.1"),
    ],
    ids=["link", "huge", "FIFO", "directory", "device", "loop", "magic link", "escape", "garbage"],
)
def test_containers_odd_file(lab, make, relayed):
    lab.resolv_conf(f"nameserver {STUB}\n")
    way = lab.way("crun", edit=own_etc(lab, make))
    assert way.run(["ss", "-Hlnu"]).stdout.split()[3::5] == [f"{relayed}:53"]
    assert "warning" not in way.supervisor.process.stderr


@pytest.mark.parametrize("first", ["closed", "silent"])
def test_container_with_one_address_gets_to_the_hosts_next_resolver(lab, first):
    start_resolver(lab, STUB)
    lab.resolv_conf(f"nameserver 127.0.0.54\nnameserver {STUB}\n")
    if first == "silent":
        udp(lab.host, "127.0.0.54", 53)
    edit = own_etc(lab, lambda path: path.write_text("options timeout:1 attempts:5\n"))
    assert resolves(Guest(lab.way("crun").spawn, edit=edit))


@pytest.mark.parametrize("way", CONFINED)
def test_relay_can_be_turned_off(lab, way):
    start_resolver(lab, STUB)
    assert "connection refused" in dig(lab, NAME, way=way, flags=["--dns=false"]).stdout


def test_egress_rules_do_not_cover_the_relay(lab):
    start_resolver(lab, lab.remote.ipv4)
    assert dig(lab, "+short", NAME, flags=["--deny", "0.0.0.0/0"]).stdout.split() == FOUND
    assert "permission denied" in dig(lab, "+tcp", NAME, flags=["--deny", "0.0.0.0/0"]).stdout


def test_only_the_resolvers_udp_port_53_changes(lab):
    guest = Guest(lab.way("crun", ["--ignore", lab.remote.ipv4]).spawn)
    for sock, port, result in [
        ("udp()", 53, None),
        ("udp()", 54, "ENETUNREACH"),
        ("socket()", 53, "ENETUNREACH"),
    ]:
        assert guest(f"{sock}.connect(('{lab.remote.ipv4}', {port}))") == result
    assert guest(f"udp('{lab.remote.ipv4}', 6000)") == "EADDRNOTAVAIL"


def test_default_route_of_b4ns_run_leaves_no_connect_waiting(lab):
    guest = Guest(lab.way("b4ns-run", ["--ignore", lab.remote.ipv4]).spawn)
    assert guest(f"socket().connect(('{lab.remote.ipv4}', 7000))") == "ENETUNREACH"


@pytest.mark.parametrize("routes", [True, False], ids=["routes", "a bare link"])
def test_container_with_a_network_is_left_alone(lab, routes):
    lab.resolv_conf(f"nameserver {STUB}\nnameserver {lab.remote.ipv4}\n")
    pod, show = lab.bridge().attach(), ["sh", "-c", "ss -Hlnutx; ip rule; ip -br addr show lo"]
    if not routes:
        pod.ip("addr flush dev eth0")
    before = pod.run(show).stdout
    assert lab.way("crun", network=pod).run(show).stdout == before
    pod.ip("link del eth0")
    assert f"{STUB}:53" in lab.way("crun", network=pod).run(show).stdout


def pod_of(lab, count):
    """Containers that share a namespace with only loopback. The first has the relay."""
    start_resolver(lab, STUB)
    pod = lab.bridge().attach()
    pod.ip("link del eth0")
    way = lab.way("crun", network=pod)
    guests = [Guest(way.spawn) for _ in range(count)]
    assert all(resolves(guest) for guest in guests)
    return guests, way.supervisor.process


def test_names_outlast_the_first_containers_of_a_pod(lab):
    guests, supervisor = pod_of(lab, 3)
    while len(guests) > 1:
        guests.pop(0).process.wait()
        wait_until(lambda: all(resolves(guest) for guest in guests), "another to take over")
    assert "warning" not in supervisor.stderr


def takes_port_53(guest, address, option):
    """It binds, and then the queries are its own."""
    guest.do(f"options = [(SOL_SOCKET, {option}, 1)]; server = udp('{address}', 53, options)")
    guest.do(f"t = socket(server.family); t.setsockopt(*options[0]); t.bind(('{address}', 53))")
    assert asks(guest, STUB)("t.listen(); server.recv(512)") == QUERY
    assert guest(f"create_connection(('{STUB}', 53)); bool(t.accept())") is True


@pytest.mark.parametrize("way", ["b4ns-run", "crun"])
@pytest.mark.parametrize(
    ("address", "option"),
    [(STUB, "SO_KEEPALIVE"), ("0.0.0.0", "SO_REUSEADDR"), ("::", "SO_REUSEPORT")],
)
def test_container_may_take_port_53(lab, way, address, option):
    start_resolver(lab, STUB)
    guest = Guest(lab.way(way).spawn)
    assert resolves(guest)
    takes_port_53(guest, address, option)


def test_any_container_of_a_pod_may_take_port_53(lab):
    (_, second), _ = pod_of(lab, 2)
    takes_port_53(second, "0.0.0.0", "SO_REUSEADDR")


@pytest.mark.parametrize("way", ["b4ns-run", "crun"])
@pytest.mark.parametrize(
    ("flags", "address"),
    [([], "127.0.0.1"), (["-p", "8053:53", "-p", "8053:53/udp"], "0.0.0.0")],
    ids=["another address", "published"],
)
def test_relay_stays_beside_a_server_on_port_53(lab, way, flags, address):
    start_resolver(lab, STUB)
    guest = Guest(lab.way(way, flags).spawn)
    guest.do(f"server = udp('{address}', 53); t = create_server(('{address}', 53))")
    assert guest(f"udp('{address}', 53)") == "EADDRINUSE"
    assert resolves(guest)


def test_container_runs_without_the_helper(lab):
    way = lab.way("crun")
    with hidden(installed("libexecdir") / "b4ns"):
        assert way.run(["ss", "-Hlnu"]).stdout == ""
    way.supervisor.process.expect("names may not resolve").expect("b4ns-dns")
