# SPDX-License-Identifier: MIT
"""--route to TCP targets: what it opens, which target is next, and what the program sees."""

import errno
import fcntl
import json
import os
import select
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from socket import IPPROTO_TCP, SOL_SOCKET

import harness
import pytest
from harness import golang
from isolation.syscall_agent import CLONE_NEWNET, CLONE_NEWUSER, sockaddr
from tcp_client import ENGINES, Client, silent, split

every_engine = pytest.mark.parametrize("engine", ENGINES)
either_mode = pytest.mark.parametrize("blocking", [True, False], ids=["blocking", "nonblocking"])

SERVICE, SERVICE6 = "203.0.113.10:80", "[2001:db8:5::10]:80"
A, B, C = (f"192.0.2.2:{port}" for port in (7000, 7001, 7002))
A6 = "[2001:db8::2]:7000"
DEAD, DEAD6 = "192.0.2.2:9", "[2001:db8::2]:9"
UNREACHABLE = "198.51.100.1:7000"
DATABASE = "127.0.0.1:5432"


def route(*targets, service=SERVICE):
    return f"--route={service}={','.join(targets)}"


def client_of(lab, *targets, engine="b4ns-run", service=SERVICE):
    lab.host.ip("route add unreachable 198.51.100.0/24")
    return Client(lab, [route(*targets, service=service)], engine).watch(lab.remote, A, B, C, A6)


@every_engine
@pytest.mark.parametrize("service", [SERVICE, DATABASE])
def test_route_opens_one_port_of_the_hosts_loopback_and_no_other(lab, engine, service):
    others = ["127.0.0.1:5433", "127.0.0.2:5432", "[::1]:5432", "127.0.0.1:80"]
    client = Client(lab, [route(DATABASE, service=service), "--deny=host,0.0.0.0/0"], engine)
    client.watch(lab.host, DATABASE, *others)
    assert (client.connect_to(service), client.source) == (DATABASE, "127.0.0.1")
    for to in {DATABASE, *others} - {service}:
        assert client.connect_to(to).startswith("E"), to
        if "[" not in to:
            assert client.connect_to(service) == DATABASE
            client.disconnect(client.sock)
            assert client.connect_to(to, sock=client.sock).startswith("E"), to
    assert client.connect_to("203.0.113.10:81") == "EACCES"


def test_socket_that_went_to_loopback_does_not_keep_that_source(lab):
    client = Client(lab, [route(DATABASE)]).watch(lab.host, DATABASE, "192.0.2.1:80")
    assert client.connect_to(SERVICE) == DATABASE
    client.disconnect(client.sock)
    assert client.connect_to("192.0.2.1:80", sock=client.sock) == "192.0.2.1:80"
    assert client.source == lab.host.ipv4


@every_engine
@either_mode
def test_targets_go_round_robin(lab, engine, blocking):
    client = client_of(lab, A, B, C, engine=engine)
    assert [client.connect_to(SERVICE, blocking) for _ in range(7)] == [A, B, C, A, B, C, A]


def test_each_service_and_each_container_has_its_own_round_robin_index(lab):
    first = Client(lab, [route(A), route(A, B, service=SERVICE6), route(B)], "crun")
    second = Client(lab, [], way=first.way)
    second.listeners = first.watch(lab.remote, A, B).listeners
    calls = [(first, SERVICE), (first, SERVICE6), (second, SERVICE)]
    assert [client.connect_to(to) for client, to in calls * 2] == [A, A, A, B, B, B]


@either_mode
@pytest.mark.parametrize(
    "targets",
    [[DEAD, A, B], [A, DEAD, B], [A, B, DEAD], [DEAD6, UNREACHABLE, DATABASE, A, DEAD, B]],
    ids=["first", "middle", "last", "several"],
)
def test_target_that_refuses_is_skipped_and_the_rest_share_evenly(lab, targets, blocking):
    client = client_of(lab, *targets)
    assert [client.connect_to(SERVICE, blocking) for _ in range(6)] == [A, B] * 3


@every_engine
@either_mode
def test_refusal_of_all_reaches_the_program_until_one_is_back(lab, engine, blocking):
    client = client_of(lab, DEAD, DEAD6, DATABASE, engine=engine)
    assert [client.connect_to(SERVICE, blocking) for _ in range(4)] == ["ECONNREFUSED"] * 4
    client.watch(lab.remote, DEAD6)
    assert [client.connect_to(SERVICE, blocking) for _ in range(2)] == [DEAD6] * 2


def test_refused_socket_can_connect_again(lab):
    client = client_of(lab, DEAD, DATABASE)
    assert client.connect_to(SERVICE) == "ECONNREFUSED"
    assert client.watch(lab.host, DATABASE).connect_to(SERVICE, sock=client.sock) == DATABASE


@pytest.mark.parametrize(("answer", "outcome"), [("close", "ECONNREFUSED"), ("accept", DEAD)])
def test_silent_target_leaves_a_nonblocking_connect_in_progress(lab, answer, outcome):
    slow = silent(lab.remote, DEAD)
    client = client_of(lab, DEAD, A)
    sock = client.socket_for(SERVICE, blocking=False)
    assert client.begin(sock, SERVICE) == -errno.EINPROGRESS
    assert client.begin(sock, SERVICE) == -errno.EALREADY
    getattr(slow, answer)()
    client.listeners += [slow] * (answer == "accept")
    assert client.finish(sock) == outcome


def test_blocking_connect_skips_a_late_refusal(lab):
    slow = silent(lab.remote, DEAD)
    client = client_of(lab, DEAD, A)
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(client.connect_to, SERVICE)
        harness.wait_until(lambda: "SYN-SENT" in lab.host.run(["ss", "-tn"]).stdout, "a SYN")
        slow.close()
        assert outcome.result() == A


@either_mode
@pytest.mark.parametrize("targets", [[DEAD, A], [DEAD, DEAD6, A6]], ids=["ipv4", "mixed"])
def test_registration_options_and_duplicates_survive_a_skip(lab, targets, blocking):
    options = {
        (IPPROTO_TCP, socket.TCP_NODELAY): 1,
        (IPPROTO_TCP, socket.TCP_KEEPIDLE): 77,
        (SOL_SOCKET, socket.SO_KEEPALIVE): 1,
    }
    client = client_of(lab, *targets)
    sock, epoll = client.socket_for(SERVICE, blocking), client.must("epoll_create1", 0)
    duplicate, event = client.must("dup", sock), client.put(bytes(16))
    for option, value in options.items():
        assert client.setsockopt(sock, *option, struct.pack("i", value)) == 0
    client.must("fcntl", sock, fcntl.F_SETFD, fcntl.FD_CLOEXEC)
    client.must("epoll_ctl", epoll, 1, sock, struct.pack("I12s", select.EPOLLIN, b"*" * 12))

    assert client.connect_to(SERVICE, sock=sock) == targets[-1]

    assert client.call("epoll_pwait", epoll, event, 1, 0) == 0
    client.accepted.send(b"y")
    assert client.call("epoll_pwait", epoll, event, 1, 10_000) == 1
    assert struct.unpack("I4x4s", client.peek(event, 12)) == (select.EPOLLIN, b"****")
    assert client.call("read", duplicate, event, 1) == 1
    assert {option: client.number(sock, *option) for option in options} == options
    assert client.must("fcntl", sock, fcntl.F_GETFD) == fcntl.FD_CLOEXEC
    assert bool(client.must("fcntl", sock, fcntl.F_GETFL) & os.O_NONBLOCK) != blocking


@either_mode
@pytest.mark.parametrize("target", [A, A6])
@pytest.mark.parametrize(
    ("service", "destination"),
    [(SERVICE, SERVICE), (SERVICE6, SERVICE6), (SERVICE, "[::ffff:203.0.113.10]:80")],
    ids=["ipv4", "ipv6", "mapped"],
)
def test_names_are_those_of_the_service_in_any_mix_of_families(
    lab, service, destination, target, blocking
):
    client = client_of(lab, DEAD, target, service=service)
    assert client.connect_to(destination, blocking) == target
    peer, own = (client.name(call, client.sock) for call in ("getpeername", "getsockname"))
    assert peer == sockaddr(*split(destination))
    assert (own[:2], len(own)) == (peer[:2], len(peer))


@either_mode
def test_repeated_connect_advances_no_index_and_makes_no_second_connection(lab, blocking):
    client = client_of(lab, A, B, C)
    assert client.connect_to(SERVICE, blocking) == A
    assert client.begin(client.sock, SERVICE) == 0  # it looks like a call that a signal restarted
    assert client.connect_to(C, sock=client.sock) == "EISCONN"
    assert client.name("getpeername", client.sock) == sockaddr(*split(SERVICE))
    assert client.connect_to(SERVICE, blocking) == B


@pytest.mark.parametrize("target", [A, A6])
def test_reconnected_socket_forgets_the_service(lab, target):
    client = client_of(lab, target)
    assert client.connect_to(SERVICE) == target
    client.disconnect(client.sock)
    assert client.connect_to(B, sock=client.sock) == B
    assert client.name("getpeername", client.sock) == sockaddr(*split(B))


@either_mode
def test_bound_source_port_survives_a_skip(lab, blocking):
    client = client_of(lab, DEAD, DEAD6, A)
    sock = client.socket_for(SERVICE, blocking)
    assert client.bind(sock, sockaddr("0.0.0.0", 5000)) == 0
    assert client.connect_to(SERVICE, sock=sock) == A
    assert client.accepted.getpeername()[1] == 5000


def test_nested_network_has_no_routes(lab):
    client = Client(lab, [route(DATABASE)]).watch(lab.host, DATABASE)
    assert client.connect_to(SERVICE) == DATABASE
    client.must("unshare", CLONE_NEWUSER | CLONE_NEWNET)
    assert client.connect_to(SERVICE) == "ENETUNREACH"


def test_ipv6_only_socket_reaches_an_ipv4_target(lab):
    client = client_of(lab, A, service=SERVICE6)
    sock = client.socket_for(SERVICE6)
    assert client.setsockopt(sock, socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, b"\1\0\0\0") == 0
    assert client.connect_to(SERVICE6, sock=sock) == A


@pytest.mark.parametrize(
    ("engine", "client"),
    [
        *(
            (engine, mode)
            for engine in ("b4ns-run", "crun")
            for mode in ("blocking", "nonblocking")
        ),
        pytest.param("crun", "go", marks=pytest.mark.slow),
    ],
)
def test_each_connection_arrives_once_from_256_threads_under_signals(lab, engine, client):
    connections = 2000
    servers = [
        lab.remote.serve([harness.program("conformance/storm-server"), *split(to)], split(to)[1])
        for to in (A, B)
    ]
    if client == "go":
        command = [golang.build(harness.SOURCE / "tests/conformance/client.go")]
    else:
        command = [harness.program("conformance/storm-client"), client]

    way = lab.way(engine, [route(DEAD, A, DEAD6, B)])
    signals = json.loads(way.run([*command, *split(SERVICE), connections], timeout=120).stdout)

    counts = [json.loads(server.wait(check=True).stdout) for server in servers]
    assert signals["handled"] > 0
    for count in "accepted", "tokens":
        assert sum(each[count] for each in counts) == connections
    assert min(each["tokens"] for each in counts) > connections // 4


@pytest.mark.parametrize("engine", harness.CONFINED)
def test_curl_goes_round_the_servers_of_a_service(lab, engine):
    for name, machine, (host, port) in [
        ("a", lab.host, split(DATABASE)),
        ("b", lab.remote, split(A6)),
    ]:
        lab.mkdir(lab.dir / name)
        lab.write(f"{name}/index.html", name)
        machine.serve(["python3", "-m", "http.server", "-d", name, "-b", host, port], port)
    way = lab.way(engine, [route(DEAD, DATABASE, A6), "--deny=0.0.0.0/0,::/0"])
    run = way.run(["curl", "-fsS", "-w", " %{remote_ip}:%{remote_port}\n", *[SERVICE] * 4])
    assert run.stdout.splitlines() == [f"{name} {SERVICE}" for name in "abab"]
