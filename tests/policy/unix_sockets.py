# SPDX-License-Identifier: MIT
"""Both ends of an emulated TCP socket: a syscall agent, and the test's Unix sockets on the host."""

import os
import select
import socket

import harness
from isolation.syscall_agent import SyscallAgent, sockaddr

PORT = 8000
SERVICE_IP = "198.51.100.7"
SERVICE, ANY = sockaddr(SERVICE_IP, PORT), sockaddr("0.0.0.0", PORT)


def route(*targets):
    """A target is a Path or ADDRESS:PORT."""
    words = (target if isinstance(target, str) else f"unix:{target}" for target in targets)
    return ["--route", f"{SERVICE_IP}:{PORT}={','.join(words)}"]


def publish(path):
    return ["-p", f"unix:{path}:{PORT}"]


def private_path(lab):
    """A path in a new directory of the user's, which crun's and runc's containers do not see."""
    return lab.mkdir(lab.unique("sockets")) / "socket"


def start(lab, engine, flags, **options):
    agent = SyscallAgent(lab, lab.way(engine, flags, **options).spawn)
    agent.must("getpid")  # by now the flags have been read
    return agent


def unix_socket(lab, kind=socket.SOCK_STREAM):
    return lab.host.socket(socket.AF_UNIX, kind)


def host_server(lab, path, kind=socket.SOCK_STREAM, backlog=64):
    sock = unix_socket(lab, kind)
    sock.bind(str(path))
    if not str(path).startswith("\0"):
        os.chown(path, harness.UID, harness.GID)
    if kind == socket.SOCK_STREAM:
        sock.listen(backlog)
    return sock


def host_client(lab, path):
    sock = unix_socket(lab)
    sock.connect(str(path))
    return sock


def was_reached(server):
    """A connect or send on a Unix socket has arrived by the time that it returns."""
    return bool(select.select([server], [], [], 0)[0])


def linked(agent, theirs, ours):
    ours.send(b"ping")
    buffer = agent.put(bytes(4))
    agent.wait(theirs, select.POLLIN)
    agent.must("write", theirs, buffer, agent.must("read", theirs, buffer, 4))
    return ours.recv(4) == b"ping"


def serves(lab, agent, listener, path):
    client = host_client(lab, path)
    return linked(agent, agent.must("accept", listener, 0, 0), client)


def reaches(agent, server, sock=None):
    sock = sock or agent.socket()
    assert agent.connect(sock, SERVICE) == 0
    return linked(agent, sock, server.accept()[0])
