# SPDX-License-Identifier: MIT
"""The two ends of a Unix socket: a puppet that speaks TCP, and the test's sockets on the host."""

import os
import select
import socket

import harness
from isolation.syscall_agent import Puppet, sockaddr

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
    puppet = Puppet(lab, lab.way(engine, flags, **options).spawn)
    puppet.must("getpid")  # by now the flags have been read
    return puppet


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


def visited(server):
    """A connect or send on a Unix socket has arrived by the time that it returns."""
    return bool(select.select([server], [], [], 0)[0])


def linked(puppet, theirs, ours):
    ours.send(b"ping")
    buffer = puppet.put(bytes(4))
    puppet.wait(theirs, select.POLLIN)
    puppet.must("write", theirs, buffer, puppet.must("read", theirs, buffer, 4))
    return ours.recv(4) == b"ping"


def serves(lab, puppet, listener, path):
    client = host_client(lab, path)
    return linked(puppet, puppet.must("accept", listener, 0, 0), client)


def reaches(puppet, server, sock=None):
    sock = sock or puppet.socket()
    assert puppet.connect(sock, SERVICE) == 0
    return linked(puppet, sock, server.accept()[0])
