# SPDX-License-Identifier: MIT
"""The programs in examples/, on real sockets."""

import errno
import json
import os
import signal

import pytest
from harness import SOURCE, hidden, installed, product_processes, wait_until
from harness.building import build
from programs.resolving import NAME, STUB, start_resolver

GO = pytest.param("runtime.go", marks=pytest.mark.slow)
RUST = pytest.param("runtime.rs", marks=pytest.mark.slow)
each_example = pytest.mark.parametrize("name", ["minimal.c", "blocks.c", GO, RUST])
each_publisher = pytest.mark.parametrize("name", ["minimal.c", GO, RUST])

# The controls' runtime: the examples' namespaces, without b4ns.
UNSERVED = ["unshare", "--user", "--net"]


def example(name, publish="8080:8000"):
    source = SOURCE / "examples" / name
    return [build(source, "libseccomp")] if name == "blocks.c" else [build(source), publish]


def python(lab, code):
    prelude = f"import select\nfrom socket import *\nremote = {lab.remote.ipv4!r}\n"
    return ["/usr/bin/python3", "-c", prelude + code]


def listener(machine, address, port):
    server = machine.socket()
    server.bind((address, port))
    server.listen()
    return server


CLIENT = """
s, watcher = socket(), select.epoll()
s.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)  # read back
s.setsockopt(IPPROTO_IP, IP_TTL, 33)  # recorded
watcher.register(s, select.EPOLLIN)
copy = s.dup()
s.connect((remote, 7000))
assert watcher.poll(10) == [(s.fileno(), select.EPOLLIN)]
print(copy.recv(9), s.getsockopt(IPPROTO_TCP, TCP_NODELAY), s.getsockopt(IPPROTO_IP, IP_TTL))
"""


@each_example
def test_connect_gets_a_host_socket_with_all_its_state(lab, name):
    server = listener(lab.remote, "", 7000)
    runtime = lab.host.spawn([*example(name), *python(lab, CLIENT)])
    connection, (source, _) = server.accept()
    with connection:
        connection.send(b"hello")
        assert runtime.wait(check=True).stdout.split() == ["b'hello'", "1", "33"]
    assert source == lab.host.ipv4


@each_publisher
@pytest.mark.parametrize("port", [80, 8000])
def test_port_is_published(lab, name, port):
    code = f"s = create_server(('', {port})); print('up', flush=True); print(s.accept()[1][0])"
    runtime = lab.host.spawn([*example(name, f"8080:{port}"), *python(lab, code)]).expect("up")
    lab.remote.socket().connect((lab.host.ipv4, 8080))
    assert runtime.wait(check=True).stdout.split() == ["up", lab.remote.ipv4]


def test_port_80_is_refused_without_b4ns(lab):
    control = lab.host.run([*UNSERVED, *python(lab, "create_server(('', 80))")], check=False)
    assert "PermissionError" in control.stderr


@each_publisher
def test_names_resolve(lab, name):
    start_resolver(lab, STUB)  # on the host's loopback, which only the relay can reach
    lookup = python(lab, f"print(gethostbyname({NAME!r}))")
    assert "gaierror" in lab.host.run([*UNSERVED, *lookup], check=False).stderr
    assert lab.host.run([*example(name), *lookup]).stdout.split() == [lab.remote.ipv4]


def containers(lab):
    return json.loads(lab.host.run(["b4nsctl", "status", "--json"]).stdout)["containers"]


@each_publisher
def test_status_shows_the_command_while_it_runs(lab, name):
    command = ["sh", "-c", "echo $$; exec cat"]
    runtime = lab.host.spawn([*example(name, "8080:80"), *command]).expect("\n")
    (shown,) = containers(lab)
    assert (shown["command"], shown["pid"]) == (command, int(runtime.stdout))
    assert [(port["port"], port["host"]) for port in shown["ports"]] == [(80, "[::]:8080")]
    runtime.wait(check=True)
    wait_until(lambda: not containers(lab), "the container to leave the list")


# Makes no socket until it gets a line, and then needs all that the server does.
LATE_CLIENT = f"""
print("waiting", flush=True)
input()
create_server(("", 80))
create_connection(({NAME!r}, 7000)).send(b"served")
"""


def start_late_client(lab, name, prelude=""):
    start_resolver(lab, STUB)
    runtime = lab.host.spawn([*example(name, "8080:80"), *python(lab, prelude + LATE_CLIENT)])
    wait_until(lambda: "waiting" in runtime.stdout, "the client")
    return runtime


def assert_served(lab, runtime):
    server = listener(lab.remote, "", 7000)
    runtime.send("\n")
    with server.accept()[0] as connection:
        assert connection.recv(16) == b"served"


@each_publisher
@pytest.mark.parametrize("end", ["exits", "is killed"])
def test_container_outlives_the_runtime_and_the_server_ends_with_it(lab, name, end):
    others = product_processes()
    daemonize = "import os\nif os.fork(): os._exit(0)\nos.setsid()\n"
    runtime = start_late_client(lab, name, daemonize if end == "exits" else "")
    if end == "is killed":
        runtime.signal(signal.SIGKILL)
    wait_until(lambda: runtime.returncode is not None, "the runtime's end")
    assert runtime.returncode == (0 if end == "exits" else -signal.SIGKILL)
    assert product_processes() - others
    assert_served(lab, runtime)
    wait_until(lambda: product_processes() <= others, "the server's end")


@each_publisher
def test_killed_worker_is_replaced(lab, name):
    runtime = start_late_client(lab, name)
    killed = containers(lab)[0]["worker"]
    os.kill(killed, signal.SIGKILL)
    wait_until(lambda: killed not in product_processes(), "the worker's end")
    assert_served(lab, runtime)
    runtime.wait(check=True)


@each_publisher
def test_missing_server_is_explained_and_runs_nothing(lab, name):
    command = [*example(name), "touch", "ran"]
    with hidden(installed("libexecdir") / "b4ns"):
        runtime = lab.host.run(command, check=False)
    assert runtime.returncode == 125 and "b4ns-server" in runtime.stderr
    assert not (lab.dir / "ran").exists()


@each_publisher
def test_missing_command_leaves_no_server(lab, name):
    others = product_processes()
    runtime = lab.host.run([*example(name), "no-such-command"], check=False)
    assert runtime.returncode == 127 and "no-such-command" in runtime.stderr
    wait_until(lambda: product_processes() <= others, "the server's end")


@each_publisher
@pytest.mark.parametrize(("publish", "message"), [("web", "'web'"), ("7000:80", "already in use")])
def test_failure_is_explained_and_runs_nothing(lab, name, publish, message):
    listener(lab.host, "", 7000)
    runtime = lab.host.run([*example(name, publish), "touch", "ran"], check=False)
    assert runtime.returncode == 125 and message in runtime.stderr
    assert not (lab.dir / "ran").exists()


@each_example
@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -9 $$", 137)])
def test_status_is_the_commands(lab, name, script, status):
    assert lab.host.run([*example(name), "sh", "-c", script], check=False).returncode == status


@each_example
def test_command_has_no_descriptor_of_the_runtime(lab, name):
    assert lab.host.run([*example(name), "ls", "/proc/self/fd"]).stdout.split() == list("0123")


# TCP cannot connect to multicast. After the attempt, `s` is a host socket that can be used again.
REUSED = "s = socket(); assert s.connect_ex(('224.0.0.1', 1)); "
ATTEMPTS = {
    "loopback": "socket().connect(('127.0.0.1', 7000))",
    "wildcard": "socket().connect(('0.0.0.0', 7000))",
    "mapped": "socket(AF_INET6).connect(('::ffff:127.0.0.1', 7000))",
    "second connect": REUSED + "s.connect(('127.0.0.1', 7000))",
    "fast open": REUSED + "s.sendto(b'x', MSG_FASTOPEN, ('127.0.0.1', 7000))",
    "bind": REUSED + "s.bind(('', 7001))",
    "listen": REUSED + "s.listen()",
    "IP options": REUSED + "s.setsockopt(IPPROTO_IP, IP_OPTIONS, bytes([1, 1, 1, 0]))",
}


@pytest.mark.parametrize("attempt", ATTEMPTS)
def test_blocks_keeps_the_isolation_rule(lab, attempt):
    listener(lab.host, "127.0.0.1", 7000)
    command = python(lab, f"try: {ATTEMPTS[attempt]}\nexcept OSError as e: print(e.errno)")
    assert lab.host.run(command).stdout == ""  # the control: it works on a socket of the host
    refusal = errno.errorcode[int(lab.host.run([*example("blocks.c"), *command]).stdout)]
    assert refusal in {"ENETUNREACH", "EAFNOSUPPORT", "ENOTSUP", "EPERM", "ENOPROTOOPT"}
