# SPDX-License-Identifier: MIT
"""A Python program in a container that runs one line at a time, and UDP sockets to meet it."""

import ast
import select
import socket

from harness.observe import python
from isolation.syscall_agent import SO_NETNS_COOKIE, family_of

_PROGRAM = f"""
import ctypes, errno, fcntl, select, struct
from socket import *
libc = ctypes.CDLL(None, use_errno=True)

def udp(host="0.0.0.0", port=None, options=()):
    "A socket of the host's family, and with a port, bound."
    s = socket(AF_INET6 if ":" in host else AF_INET, SOCK_DGRAM)
    for option in options:
        s.setsockopt(*option)
    if port is not None:
        s.bind((host, port))
    return s

def heard(s):
    data, sender = s.recvfrom(2048)
    return data, sender[0]

def network(s):
    return s.getsockopt(SOL_SOCKET, {SO_NETNS_COOKIE}, 8)

for line in sys.stdin:
    *statements, last = line.strip().split("; ")
    try:
        exec("; ".join(statements))
        result = eval(last)
    except OSError as error:
        result = errno.errorcode.get(error.errno, error.strerror)
    print(repr(result))
"""


class Guest:
    """guest("a = 1; a + 1") is the last expression's value, or an errno's name."""

    def __init__(self, spawn, **options):
        self.process = spawn(python(_PROGRAM), **options)

    def __call__(self, line):
        process = self.process
        done = process.stdout.count("\n")
        process.send(f"{line}\n")
        process.until(lambda: process.stdout.count("\n") > done, f"the result of {line}")
        return ast.literal_eval(process.stdout.splitlines()[done])

    def do(self, statements):
        assert self(f"{statements}; None") is None
        return self


def udp(machine, host, port=0):
    sock = machine.socket(family_of(host), socket.SOCK_DGRAM)
    sock.bind((host, port))
    return sock


def hosts_network(lab):
    return lab.host.socket().getsockopt(socket.SOL_SOCKET, SO_NETNS_COOKIE, 8)


def arrivals(machine, server):
    """What a server has got so far. A datagram of our own marks the end of its queue."""
    machine.socket(server.family, socket.SOCK_DGRAM).sendto(b"end", server.getsockname())
    got = list(iter(lambda: server.recv(2048), b"end"))
    assert not select.select([server], [], [], 0)[0]
    return got
