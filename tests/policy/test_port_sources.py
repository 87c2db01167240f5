# SPDX-License-Identifier: MIT
"""One listener, with connections from several places: --publish twice, --forward, and inside."""

import json
import os
import re
import signal
import socket
import struct

import harness
import pytest
from harness import Machine, wait_until
from harness.observe import PYTHON, descriptors, each_way

# Answers each client with how it sees the connection. The arguments are Python expressions.
SERVER = """
import json, select, signal, socket, sys
from socket import *
family, host, wait, setup = eval(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4]
server = socket(family)
exec(setup)
server.bind((host, 80))
server.listen(200)
server.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)
server.setblocking(wait == "accept")
events = select.epoll()
events.register(server, select.EPOLLIN)
print("listening", flush=True)
while True:
    if wait == "epoll":
        events.poll()
    if wait == "input":
        sys.stdin.readline()
        server.setblocking(True)
        wait = "accept"
    client, peer = server.accept()  # EAGAIN after epoll would end the server
    with client:
        seen = {
            "peer": peer[0], "asked": client.getpeername()[:2] == peer[:2],
            "local": client.getsockname()[:2], "request": client.recv(9).decode(),
            "domain": client.getsockopt(SOL_SOCKET, SO_DOMAIN),
            "options": [client.getsockopt(IPPROTO_TCP, TCP_NODELAY),
                        client.getsockopt(IPPROTO_TCP, TCP_USER_TIMEOUT)],
        }
        client.sendall(json.dumps(seen).encode())
"""
TIMEOUT_OPTION = "server.setsockopt(IPPROTO_TCP, TCP_USER_TIMEOUT, 7777)"
TWICE = ["-p", "8080:80", "-p", "8081:80"]
OWN_ADDRESS = "192.0.2.1"  # the host's, which a container whose only network is b4ns has too


def serve(way, family="AF_INET", host="", wait="epoll", setup=TIMEOUT_OPTION, **options):
    argv = [PYTHON, "-uSc", SERVER, family, host, wait, setup]
    return way.spawn(argv, **options).expect("listening")


def send(machine, address, port, request="hello"):
    sock = machine.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    sock.connect((address, port))
    sock.send(request.encode())
    return sock


def answer(sock):
    with sock, sock.makefile() as text:
        return json.load(text)


def ask(machine, address, port):
    """What the server saw, or None if it was not reached."""
    try:
        return answer(send(machine, address, port))
    except (ConnectionError, json.JSONDecodeError):
        return None


def entry(lab):
    (only,) = json.loads(lab.host.run(["b4nsctl", "status", "--json"]).stdout)["containers"]
    return only


def inside(lab):
    return Machine(lab, "inside", None, pid=entry(lab)["pid"])


def has_relay():
    names = (harness.observe.status(pid).get("Name") for pid in harness.product_processes())
    return "b4ns-probe" in names


@each_way
@pytest.mark.parametrize("wait", ["epoll", "accept"])
def test_each_host_port_leads_to_the_listener_as_it_is(lab, name, wait):
    serve(lab.way(name, TWICE), wait=wait)
    expected = {
        "peer": lab.remote.ipv4,
        "asked": True,
        "local": [lab.host.ipv4, 80],
        "request": "hello",
        "domain": socket.AF_INET,
        "options": [1, 7777],
    }
    for port in 8080, 8081, 8081, 8080:
        assert ask(lab.remote, lab.host.ipv4, port) == expected
    assert ask(lab.remote, lab.host.ipv6, 8081) is None
    assert not has_relay()


def test_each_host_address_is_served_and_no_other(lab):
    lab.host.ip("address add 192.0.2.7/24 dev eth0")
    hosts = ["127.0.0.1", lab.host.ipv4, f"[{lab.host.ipv6}]"]
    serve(lab.way("b4ns-run", [f"-p={host}:8080:80" for host in hosts]), "AF_INET6", "::")
    clients = [(lab.host, "127.0.0.1"), (lab.remote, lab.host.ipv4), (lab.remote, lab.host.ipv6)]
    seen = [ask(machine, address, 8080) for machine, address in clients]
    assert [(s["peer"], s["domain"]) for s in seen] == [
        (peer, socket.AF_INET6)
        for peer in ("::ffff:127.0.0.1", f"::ffff:{lab.remote.ipv4}", lab.remote.ipv6)
    ]
    assert ask(lab.remote, "192.0.2.7", 8080) is None
    assert ask(lab.host, "::1", 8080) is None


@pytest.mark.parametrize(
    "setup",
    [
        "",
        "server.setsockopt(IPPROTO_TCP, TCP_DEFER_ACCEPT, 30)",
        "signal.signal(signal.SIGALRM, lambda *_: None); signal.siginterrupt(signal.SIGALRM, False)"
        "; signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)",
    ],
    ids=["plain", "deferred", "signals"],
)
@pytest.mark.parametrize("name", ["b4ns-run", "crun"])
def test_burst_is_served_whole(lab, name, setup):
    server = serve(lab.way(name, TWICE), wait="input", setup=setup)
    clients = [send(lab.remote, lab.host.ipv4, 8080 + n % 2, str(n)) for n in range(150)]
    server.send("\n")
    assert [answer(client)["request"] for client in clients] == [str(n) for n in range(150)]


def test_connection_outlasts_a_server_without_descriptors(lab):
    code = """
import resource, socket
server = socket.create_server(("", 80))
print("listening", flush=True)
limits = resource.getrlimit(resource.RLIMIT_NOFILE)
input()
resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
for _ in range(3):
    try:
        server.accept()
    except OSError as error:
        print(error.errno)
resource.setrlimit(resource.RLIMIT_NOFILE, limits)
print(server.accept()[0].recv(9))
"""
    server = lab.way("b4ns-run", TWICE).spawn([PYTHON, "-uSc", code]).expect("listening")
    send(lab.remote, lab.host.ipv4, 8081)
    server.send("\n")
    assert server.wait(check=True).stdout.split()[1:] == ["24", "24", "24", "b'hello'"]


def test_closed_listener_resets_its_clients_and_the_next_gets_every_port(lab):
    code = """
import socket
for _ in range(2):
    with socket.create_server(("", 80)) as server:
        print("listening", flush=True)
        input()
    print("closed", flush=True)
    input()
"""
    server = lab.way("b4ns-run", TWICE).spawn([PYTHON, "-uSc", code]).expect("listening")
    worker = entry(lab)["worker"]
    client = send(lab.remote, lab.host.ipv4, 8081)
    held = len(descriptors(worker))
    server.send("\n")
    with pytest.raises(ConnectionResetError):
        client.recv(1)
    assert ask(lab.remote, lab.host.ipv4, 8081) is None
    assert not {8080, 8081} & lab.host.listeners()
    assert len(descriptors(worker)) < held
    server.send("\n")
    wait_until(lambda: {8080, 8081} <= lab.host.listeners(), "both ports")


@pytest.mark.parametrize("name", ["b4ns-run", "crun"])
def test_every_port_outlasts_a_crash(lab, name):
    serve(lab.way(name, TWICE), wait="accept")
    os.kill(entry(lab)["worker"], signal.SIGKILL)
    for port in 8080, 8081:
        wait_until(lambda port=port: ask(lab.remote, lab.host.ipv4, port), "the port")
    assert ask(inside(lab), "127.0.0.1", 80)["peer"] == "127.0.0.1"


def test_waiting_clients_are_bounded_and_leave_the_worker_room(lab):
    server = serve(lab.way("b4ns-run", TWICE), wait="input")
    lab.host.run(["prlimit", f"--pid={entry(lab)['worker']}", "--nofile=200"])
    clients = [send(lab.remote, lab.host.ipv4, 8081, str(n)) for n in range(50)]
    assert ask(lab.remote, lab.host.ipv4, 8081) is None
    server.expect("connections that wait for accept").send("\n")
    assert [answer(client)["request"] for client in clients] == [str(n) for n in range(50)]


@each_way
@pytest.mark.parametrize("flags", [[], ["--trap-accept"]], ids=["plain", "trapped"])
def test_listener_is_listed_inside(lab, name, flags):
    code = "import os, socket; s = socket.create_server(('', 80)); os.system('ss -Hltn')"
    listed = lab.way(name, ["-p", "8080:80", *flags]).run([PYTHON, "-uSc", code]).stdout
    assert re.search(r"^LISTEN .* 0\.0\.0\.0:80 ", listed, re.M)


@pytest.mark.parametrize("trapped", [True, False], ids=["trapped", "control"])
def test_neighbour_arrives_from_its_own_address_with_no_relay(lab, trapped):
    bridge = lab.bridge()
    pod, neighbour = bridge.attach(), bridge.attach()
    serve(lab.way("crun", ["-p", "8080:80", f"--trap-accept={trapped}"], network=pod))
    seen = ask(neighbour, pod.ipv4, 80)
    assert (seen["peer"] == neighbour.ipv4) == trapped
    assert (seen["local"] == [pod.ipv4, 80]) == trapped
    assert has_relay() != trapped


def test_own_ipv4_client_reaches_a_listener_that_is_published_for_ipv6(lab):
    code = """
import socket
server = socket.create_server(("::", 80), family=socket.AF_INET6, dualstack_ipv6=True)
client = socket.create_connection(("127.0.0.1", 80))
print(server.accept()[1][:2] == ("::ffff:127.0.0.1", client.getsockname()[1]))
"""
    assert (
        lab.way("b4ns-run", ["-p", "[::1]:8080:80"]).run([PYTHON, "-Sc", code]).stdout == "True\n"
    )


@pytest.mark.parametrize(
    ("flag", "loopback_shows_as"), [("--forward", OWN_ADDRESS), ("--publish", "127.0.0.1")]
)
def test_forwarded_port_lends_no_client_the_trust_of_loopback(lab, flag, loopback_shows_as):
    serve(lab.way("b4ns-run", [f"{flag}=8080:80,8081:80"]))
    for port in 8080, 8081:
        seen = ask(lab.host, "127.0.0.1", port)
        assert (seen["peer"], seen["asked"]) == (loopback_shows_as, True)
        assert seen["local"] == [loopback_shows_as, 80]
        with lab.host.socket() as sock:  # from loopback, to another address
            sock.bind(("127.0.0.1", 0))
            sock.connect((lab.host.ipv4, port))
            sock.send(b"x")
            assert answer(sock)["peer"] == loopback_shows_as
        assert ask(lab.remote, lab.host.ipv4, port)["peer"] == lab.remote.ipv4
    assert ask(inside(lab), "127.0.0.1", 80)["peer"] == "127.0.0.1"


@pytest.mark.parametrize("suffix", ["/any", ""])
def test_any_family_takes_ipv6_clients_to_an_ipv4_server(lab, suffix):
    serve(lab.way("b4ns-run", [f"--forward=8080:80{suffix}"]))
    for machine, address in (lab.host, "::1"), (lab.remote, lab.host.ipv6):
        seen = ask(machine, address, 8080)
        found = seen and (seen["peer"], seen["asked"], seen["local"])
        assert found == ((OWN_ADDRESS, True, [OWN_ADDRESS, 80]) if suffix else None)


@pytest.mark.parametrize(
    ("host", "setup", "peer"),
    [
        ("127.0.0.1", "", None),
        ("OWN", "", "REMOTE"),
        ("", "server.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b'eth0')", "OWN"),
    ],
    ids=["loopback", "own address", "cannot be switched"],
)
def test_forwarded_port_reaches_what_a_forwarder_would(lab, host, setup, peer):
    pod = lab.bridge().attach()
    names = {"OWN": pod.ipv4, "REMOTE": lab.remote.ipv4}
    way = lab.way("crun", ["--trap-accept"], network=pod)
    serve(way, host=names.get(host, host), setup=setup, metadata="--forward 8080:80")
    for machine, address in (lab.remote, lab.host.ipv4), (lab.host, "127.0.0.1"):
        seen = ask(machine, address, 8080)
        expected = peer and (names[peer] if machine is lab.remote else pod.ipv4)
        assert (seen and seen["peer"]) == expected


def test_forwarded_port_reaches_another_container_in_the_network(lab):
    pod = lab.bridge().attach()
    way = lab.way("crun", ["--trap-accept"], network=pod)
    way.spawn(["sh", "-c", "echo idle; exec cat"], metadata="--forward 8080:80").expect("idle")
    lab.host.wait_for_port(8080)
    assert ask(lab.remote, lab.host.ipv4, 8080) is None
    argv = [PYTHON, "-uSc", SERVER, "AF_INET", "", "epoll", ""]
    lab.container("crun", argv, None, network=pod).expect("listening")
    assert ask(lab.host, "127.0.0.1", 8080)["peer"] == pod.ipv4


def test_forwarded_port_comes_back_after_a_bind_that_only_probes(lab):
    pod = lab.bridge().attach()
    probe = "import socket; socket.socket().bind(('', 80)); print('probed'); input()"
    way = lab.way("crun", ["--trap-accept"], network=pod)
    way.spawn([PYTHON, "-uSc", probe], metadata="--forward 127.0.0.1:8080:80").expect("probed")
    argv = [PYTHON, "-uSc", SERVER, "AF_INET", "", "epoll", ""]
    lab.container("crun", argv, None, network=pod).expect("listening")
    wait_until(lambda: ask(lab.host, "127.0.0.1", 8080), "the port")


def test_forward_does_not_hide_a_later_publish(lab):
    pod = lab.bridge().attach()
    second = pod.ipv4.rpartition(".")[0] + ".99"
    pod.run(["ip", "address", "add", f"{second}/32", "dev", "eth0"], root=True)
    way = lab.way("crun", ["--trap-accept"], network=pod)
    serve(way, host=second, metadata="--forward 8080:80 -p 9000:80")
    assert ask(lab.remote, lab.host.ipv4, 9000)["peer"] == lab.remote.ipv4
    assert ask(lab.remote, lab.host.ipv4, 8080) is None


def test_client_is_reset_if_an_outsider_accepts_in_its_place(lab):
    code = """
import socket
server = socket.create_server(("", 80))
with socket.socket(socket.AF_UNIX) as outsider:
    outsider.connect("outsider.sock")
    socket.send_fds(outsider, [b"x"], [server.fileno()])
input()
"""
    outsider = lab.host.socket(socket.AF_UNIX)
    outsider.bind(str(lab.dir / "outsider.sock"))
    (lab.dir / "outsider.sock").chmod(0o777)
    outsider.listen()
    lab.way("b4ns-run", TWICE).spawn([PYTHON, "-uSc", code])
    with outsider.accept()[0] as channel:
        _, (fd,), _, _ = socket.recv_fds(channel, 1, 1)
    client = send(lab.remote, lab.host.ipv4, 8081)
    with socket.socket(fileno=fd) as listener, listener.accept()[0] as dummy:
        dummy.recv(1)
        dummy.close()
        with pytest.raises(ConnectionResetError):
            client.recv(1)


def test_profile_without_the_trap_is_refused_only_where_it_is_needed(lab):
    way = lab.way("crun")
    serve(way, metadata="-p 127.0.0.1:8080:80 -p [::1]:8080:80")
    assert ask(lab.host, "127.0.0.1", 8080)
    way.spawn(["cat"], metadata="-p 8081:80 -p 8082:80")
    way.supervisor.process.expect("does not trap accept")


def test_connection_that_was_handed_over_cannot_reach_the_hosts_loopback(lab):
    """A host socket with a loopback source, reset and connected again."""
    secret = lab.host.socket()
    secret.bind(("127.0.0.1", 7000))
    secret.listen()
    code = f"""
import ctypes, socket
server = socket.create_server(("", PORT))
print("listening", flush=True)
sock = server.accept()[0]
sock.recv(9)
assert ctypes.CDLL(None).connect(sock.fileno(), {struct.pack("H14x", socket.AF_UNSPEC)}, 16) == 0
print(sock.connect_ex(("127.0.0.1", 7000)))
"""
    results = {}
    for name, port in ("native", "8081"), ("b4ns-run", "80"):
        server = lab.way(name, TWICE).spawn([PYTHON, "-uSc", code.replace("PORT", port)])
        server.expect("listening")
        send(lab.host, "127.0.0.1", 8081)
        results[name] = server.wait(check=True).stdout.split()[1]
    assert results == {"native": "0", "b4ns-run": "111"}
