# SPDX-License-Identifier: MIT
"""The programs in examples/, on real sockets."""

import errno

import pytest
from harness import SOURCE
from harness.building import build

GO = pytest.param("runtime.go", marks=pytest.mark.slow)
each_example = pytest.mark.parametrize("name", ["minimal.c", "blocks.c", GO])
each_publisher = pytest.mark.parametrize("name", ["minimal.c", GO])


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
def test_port_is_published(lab, name):
    code = "s = create_server(('', 8000)); print('up', flush=True); print(s.accept()[1][0])"
    runtime = lab.host.spawn([*example(name), *python(lab, code)]).expect("up")
    lab.remote.socket().connect((lab.host.ipv4, 8080))
    assert runtime.wait(check=True).stdout.split() == ["up", lab.remote.ipv4]


@each_publisher
@pytest.mark.parametrize(("publish", "message"), [("80", "'80'"), ("7000:80", "already in use")])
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
