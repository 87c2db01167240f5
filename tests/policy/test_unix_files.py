# SPDX-License-Identifier: MIT
"""The file at PATH: what may be there already, who may use it, and when it goes."""

import errno
import os
import select
import signal
import socket
import stat
import struct
import tempfile
from pathlib import Path

import harness
import pytest
from isolation.syscall_agent import SyscallAgent, sockaddr
from unix_sockets import (
    ANY,
    PORT,
    SERVICE,
    SERVICE_IP,
    host_client,
    host_server,
    linked,
    private_path,
    publish,
    reaches,
    route,
    serves,
    start,
    unix_socket,
    was_reached,
)


@pytest.fixture
def path(lab):
    return private_path(lab)


def stale(lab, path):
    host_server(lab, path).close()


def forbidden(lab, path):
    host_server(lab, path)
    path.chmod(0o500)


def hidden(lab, path):
    host_server(lab, path)
    path.parent.chmod(0o600)


def regular(lab, path):
    path.write_text("precious")
    os.chown(path, harness.UID, harness.GID)


# What is put at a route's PATH once the container runs, and what connect then gives.
TARGETS = {
    "nothing": (lambda lab, path: None, errno.ECONNREFUSED),
    "stale": (stale, errno.ECONNREFUSED),
    "regular": (regular, errno.ECONNREFUSED),
    "datagram": (lambda lab, path: host_server(lab, path, socket.SOCK_DGRAM), errno.ECONNREFUSED),
    "forbidden": (forbidden, errno.EACCES),
    "hidden": (hidden, errno.EACCES),
}


def test_route_fails_until_a_server_is_there(lab, engine, path):
    agent = start(lab, engine, route(path))
    for name, (prepare, error) in TARGETS.items():
        prepare(lab, path)
        sock = agent.socket()
        assert agent.connect(sock, SERVICE) == -error, name
        path.parent.chmod(0o755)
        path.unlink(missing_ok=True)
        assert reaches(agent, host_server(lab, path), sock), name
        path.unlink()


@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_any_user_of_the_container_connects_as_the_workers(lab, runtime, path):
    server = host_server(lab, path)
    path.chmod(0o600)
    agent = start(lab, runtime, route(path), uid=33)
    assert agent.connect(agent.socket(), SERVICE) == 0
    credentials = server.accept()[0].getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    assert struct.unpack("3i", credentials)[1:] == (harness.UID, harness.GID)


def test_targets_of_both_kinds_go_round_robin_and_dead_ones_are_skipped(lab, engine):
    first, dead, missing, last = (private_path(lab) for _ in range(4))
    stale(lab, dead)
    tcp = lab.host.socket()
    tcp.bind(("127.0.0.1", 7000))
    tcp.listen()
    servers = [host_server(lab, first), tcp, host_server(lab, last)]
    targets = first, dead, "127.0.0.1:7000", "127.0.0.1:7001", missing, last
    agent = start(lab, engine, route(*targets))
    for mode in 0, socket.SOCK_NONBLOCK:
        served = set()
        for _ in targets:
            sock = agent.socket(kind=socket.SOCK_STREAM | mode)
            assert agent.connect(sock, SERVICE) in ([0, -errno.EINPROGRESS] if mode else [0])
            [server], _, _ = select.select(servers, [], [], harness.process.TIMEOUT)
            assert linked(agent, sock, server.accept()[0])
            name = agent.put(bytes(16))
            agent.must("getpeername", sock, name, struct.pack("i", 16))
            assert agent.peek(name, 16) == SERVICE
            served.add(server)
        assert served == set(servers)


def full_server(lab, path):
    server = host_server(lab, path, backlog=0)
    host_client(lab, path)
    return server


def test_full_backlog_holds_up_only_the_caller(lab, engine, path):
    server = full_server(lab, path)
    script = f"""
import socket, threading, time
sock = socket.socket()
threading.Thread(target=sock.connect, args=[("{SERVICE_IP}", {PORT})]).start()
time.sleep(0.2)
with socket.create_server(("127.0.0.1", 0)) as other:
    socket.create_connection(other.getsockname())
print(threading.active_count(), "threads", flush=True)
"""
    process = lab.way(engine, route(path)).spawn(["python3", "-c", script]).expect("threads")
    assert process.stdout == "2 threads\n"
    server.accept()
    assert not process.wait(check=True).stderr
    assert was_reached(server)


@pytest.mark.parametrize("mode", ["nonblocking", "SO_SNDTIMEO"])
def test_full_backlog_ends_a_connect_that_may_not_wait(lab, path, mode):
    server = full_server(lab, path)
    agent = start(lab, "b4ns-run", route(path))
    sock = agent.socket(kind=socket.SOCK_STREAM | socket.SOCK_NONBLOCK * (mode == "nonblocking"))
    if mode == "SO_SNDTIMEO":
        limit = struct.pack("2l", 0, 100_000)
        assert agent.setsockopt(sock, socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit) == 0
    assert agent.connect(sock, SERVICE) == -errno.ETIMEDOUT
    server.accept()
    assert not was_reached(server)
    assert reaches(agent, server)


def test_published_file_replaces_a_stale_one_and_goes_with_the_container(lab, engine, path):
    stale(lab, path)
    agent = start(lab, engine, publish(path))
    assert serves(lab, agent, agent.serve(agent.socket(), ANY), path)
    assert not lab.host.listeners()
    agent.process.wait(check=True)
    harness.wait_until(lambda: not os.listdir(path.parent), "an empty directory")


def test_published_file_goes_with_a_killed_command(lab, path):
    agent = start(lab, "b4ns-run", publish(path))
    agent.serve(agent.socket(), ANY)
    assert path.is_socket()
    agent.process.signal(signal.SIGTERM)
    harness.wait_until(lambda: not os.listdir(path.parent), "an empty directory")


OBSTACLES = {
    "live": host_server,
    "live-and-full": full_server,
    "bound": lambda lab, path: unix_socket(lab).bind(str(path)) or path.chmod(0o777),
    "datagram": lambda lab, path: host_server(lab, path, socket.SOCK_DGRAM),
    "regular": regular,
    "directory": lambda lab, path: lab.mkdir(path),
    "fifo": lambda lab, path: os.mkfifo(path),
}


def test_bind_leaves_anything_but_a_stale_socket(lab, engine, path):
    agent = start(lab, engine, publish(path))
    sock = agent.socket()
    for name, prepare in OBSTACLES.items():
        prepare(lab, path)
        before = path.lstat()
        assert agent.bind(sock, ANY) == -errno.EADDRINUSE, name
        assert path.lstat() == before, name
        path.rename(path.with_name(name))
    assert serves(lab, agent, agent.serve(sock, ANY), path)


@pytest.mark.parametrize("ip", ["0.0.0.0", "127.0.0.1"])
def test_failed_bind_leaves_the_socket_free_for_another_address(lab, engine, path, ip):
    agent = start(lab, engine, publish(path))
    regular(lab, path)
    sock, name = agent.socket(), agent.put(bytes(16))
    assert agent.bind(sock, ANY) == -errno.EADDRINUSE
    agent.must("getsockname", sock, name, struct.pack("i", 16))
    assert agent.peek(name, 16) == sockaddr("0.0.0.0", 0)
    assert agent.bind(sock, sockaddr(ip, PORT + (ip == "0.0.0.0"))) == 0


def test_file_that_took_its_place_outlives_the_container(lab):
    # On a disk, unlike the lab's tmpfs, the new file tends to get the old one's inode number.
    disk = Path(lab.cleanup.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
    os.chown(disk, harness.UID, harness.GID)
    path = disk / "socket"
    agent = start(lab, "b4ns-run", publish(path))
    agent.must("close", agent.serve(agent.socket(), ANY))
    path.unlink()
    server = host_server(lab, path)
    agent.process.wait(check=True)
    host_client(lab, path)
    assert was_reached(server)


@pytest.mark.parametrize("listening", [False, True], ids=["bound", "listening"])
def test_second_container_cannot_take_the_path(lab, engine, path, listening):
    first = start(lab, engine, publish(path))
    listener = first.socket()
    assert first.bind(listener, ANY) == 0
    if listening:
        first.must("listen", listener, 8)
    second = lab.way("b4ns-run", publish(path)).run(["true"], check=False)
    assert second.returncode == 125
    assert f"cannot publish {path}" in second.stderr
    first.must("listen", listener, 8)
    assert serves(lab, first, listener, path)


def test_second_container_of_one_supervisor_waits_its_turn(lab, path):
    way = lab.way("crun", publish(path))
    first, second = SyscallAgent(lab, way.spawn), SyscallAgent(lab, way.spawn)
    listener, sock = first.serve(first.socket(), ANY), second.socket()
    assert second.bind(sock, ANY) == -errno.EADDRINUSE
    assert serves(lab, first, listener, path)
    first.process.wait(check=True)
    harness.wait_until(lambda: second.bind(sock, ANY) == 0, "the path")
    second.must("listen", sock, 8)
    assert serves(lab, second, sock, path)


def test_loopback_bind_is_not_published(lab, engine, path):
    agent = start(lab, engine, publish(path))
    listener = agent.serve(agent.socket(), sockaddr("127.0.0.1", PORT))
    assert not path.exists()
    agent.must("close", listener)
    agent.serve(agent.socket(), ANY)  # the control
    assert path.is_socket()


@pytest.mark.parametrize(("umask", "error"), [(0o077, "Permission denied"), (0, "")])
def test_umask_of_b4ns_decides_who_connects(lab, path, umask, error):
    script = f"""
import os, socket
os.umask({0o077 - umask})
listener = socket.create_server(("", {PORT}))
print("listening", flush=True)
input()
"""
    way = lab.way("b4ns-run", publish(path))
    way.spawn(["python3", "-c", script], umask=umask).expect("listening")
    assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_uid) == (0o777 - umask, harness.UID)
    connect = f"import socket; socket.socket(socket.AF_UNIX).connect('{path}')"
    stranger = lab.host.run(["python3", "-c", connect], user=33, group=33, check=False)
    assert (error in stranger.stderr, stranger.returncode) == (True, int(bool(error)))


def test_relative_path_and_longest_path(lab):
    longest = lab.dir / ("x" * (106 - len(str(lab.dir))))
    server = host_server(lab, longest)
    agent = start(lab, "b4ns-run", publish("with:colon and space") + route(longest))
    listener = agent.serve(agent.socket(), ANY)
    assert serves(lab, agent, listener, lab.dir / "with:colon and space")
    assert reaches(agent, server)


@pytest.mark.parametrize("flag", [publish, lambda path: route(f"unix:{path}")], ids=["p", "route"])
@pytest.mark.parametrize("bad", ["", "@name", "/tmp/", "/tmp/" + "x" * 300])
def test_unusable_path_is_refused_at_the_start(lab, flag, bad):
    result = lab.way("b4ns-run", flag(bad)).run(["echo", "started"], check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"unix:{bad}"[:20] in result.stderr


def test_missing_directory_stops_a_publish_but_not_a_route(lab, path):
    path.parent.rmdir()
    result = lab.way("b4ns-run", publish(path)).run(["true"], check=False)
    assert result.returncode == 125
    assert f"cannot publish {path}: No such file" in result.stderr
    agent = start(lab, "b4ns-run", route(path))
    lab.mkdir(path.parent)
    assert reaches(agent, host_server(lab, path))
