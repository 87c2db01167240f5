# SPDX-License-Identifier: MIT
"""libb4ns inside another program, which makes no promise about its threads."""

import harness
import pytest

# Low numbers are in use in the runtime too, and high ones are not.
PROGRAM = """
import errno, os, select, socket, struct, sys
remote = sys.argv[1]
watcher = select.epoll()
for number in 5, 200:
    with socket.socket() as first:
        sock = socket.socket(fileno=os.dup2(first.fileno(), number))
    watcher.register(sock, select.EPOLLIN)
    sock.connect((remote, 7000))
    assert watcher.poll(10) == [(number, select.EPOLLIN)]
    assert sock.recv(9) == b"hello"
    sock.close()

# The peer's backlog is full, so this call is pending, and is answered by a later dispatch.
sock = socket.socket()
sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 50000))
assert sock.connect_ex((remote, 7001)) == errno.EINPROGRESS

with socket.create_server(("", 8000)) as server:
    assert server.getsockname()[1] == 8000
    print("listening", flush=True)
    print(server.accept()[1][0])
"""


@pytest.mark.parametrize("loop", ["run", "dispatch", "handle"])
def test_runtime_serves_a_container_from_its_loop(lab, loop):
    greeter, full = lab.remote.socket(), lab.remote.socket()
    for server, port in (greeter, 7000), (full, 7001):
        server.bind(("", port))
        server.listen(0)
    lab.host.socket().connect((lab.remote.ipv4, 7001))

    python = ["/usr/bin/python3", "-c", PROGRAM, lab.remote.ipv4]
    embed = harness.program("engines/embed")
    runtime = lab.host.spawn([embed, loop, "--publish=8080:8000", *python])
    for _ in range(2):
        with greeter.accept()[0] as connection:
            connection.send(b"hello")
            connection.recv(1)
    runtime.expect("listening")
    lab.remote.socket().connect((lab.host.ipv4, 8080))
    assert runtime.wait(check=True).stdout.split() == ["listening", lab.remote.ipv4]
