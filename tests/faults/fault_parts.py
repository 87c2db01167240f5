# SPDX-License-Identifier: MIT
"""What the cases are made of.

A case makes its calls `with faults():`. There an OSError ends it, and is right if a fault was
injected. What it asserts afterwards is what the calls have claimed by their success.
"""

import errno
import os
import select
import socket
from collections.abc import Callable, Sequence
from socket import AF_INET, SOL_SOCKET
from typing import NamedTuple

from fault_stage import CLOSED, NSHELPER, ONCE, ONWARDS, SHORTAGE, faults, is_hosts, keep, new

SERVICE, UNIX_SERVICE = ("10.96.0.1", 80), ("10.96.0.2", 80)
RULES = ["deny=host,192.0.2.2:7001"]
UNIX = [f"route={UNIX_SERVICE[0]}:80=unix:server.sock", "publish=unix:port.sock:8000"]
CASES = {}


class Case(NamedTuple):
    function: Callable
    flags: Sequence  # for faulty.c
    # Fewer, where the others would repeat these runs or those of another case.
    modes: Sequence = (ONWARDS, ONCE, SHORTAGE, NSHELPER)
    errors: Sequence = ()  # what a fault may show as, beside ENOMEM and EMFILE
    reaches: Sequence = ()  # calls that must have been made to fail, as "FUNCTION in FILE"
    without: Sequence = ()  # kernel features, for harness/without.c


def case(*flags, **more):
    def enter(function):
        CASES[function.__name__] = Case(function, flags, **more)
        return function

    return enter


def entered(*args):
    """A new socket, once the library has met the container: first_call covers that."""
    new().bind(("127.0.0.1", 0))
    return new(*args)


def assert_talks(sock, server):
    assert os.get_blocking(sock.fileno()), "left non-blocking"
    assert not os.get_inheritable(sock.fileno()), "lost close-on-exec"
    sock.send(b"x")
    assert select.select([server], [], [], 5)[0], "the server has no connection"
    assert keep(server.accept()[0]).recv(1) == b"x"


def expect(code, call, *args):
    """Any other error is the fault's."""
    try:
        call(*args)
    except OSError as error:
        if error.errno != code:
            raise
    else:
        raise AssertionError(f"success, where {errno.errorcode[code]} was due")


def try_connect(sock, address, server):
    with faults():
        sock.connect(address)
    assert_talks(sock, server)


def disconnected():
    """A socket of the host that can connect again."""
    sock = entered()
    expect(errno.ECONNREFUSED, sock.connect, CLOSED)
    assert is_hosts(sock)
    return sock


def listening(family=AF_INET, address=("127.0.0.1", 7002)):
    server = entered(family)
    server.setsockopt(SOL_SOCKET, socket.SO_REUSEADDR, 1)
    server.bind(address)
    server.listen()
    return server
