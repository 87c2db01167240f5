# SPDX-License-Identifier: MIT
"""A client in a container, and the listeners that it may reach. Endpoints are ADDRESS:PORT."""

import errno
import select
import socket
import struct

import harness
from harness.process import TIMEOUT
from isolation.syscall_agent import SyscallAgent, family_of, sockaddr

ENGINES = [*harness.CONFINED, "embed"]


def split(endpoint):
    host, _, port = endpoint.rpartition(":")
    return host.strip("[]"), int(port)


def listen(machine, endpoint, backlog=128):
    host, port = split(endpoint)
    sock = machine.socket(family_of(host))
    sock.bind((host, port))
    sock.listen(backlog)
    return sock


def silent(machine, endpoint):
    """A listener whose queue is full, so that it drops every SYN until it accepts or closes."""
    sock = listen(machine, endpoint, backlog=0)
    machine.socket(sock.family).connect(sock.getsockname())
    return sock


class Client(SyscallAgent):
    """An outcome is an errno's name, or the endpoint at which the connection arrived."""

    def __init__(self, lab, flags, engine="b4ns-run", way=None):
        self.listeners, self.source = [], None
        if engine == "embed":
            prefix = [harness.program("engines/embed"), "dispatch", *flags]
            super().__init__(lab, lambda argv: lab.host.spawn([*prefix, *argv]))
            self.logger = self.process
        else:
            self.way = way or lab.way(engine, flags)
            super().__init__(lab, self.way.spawn)
            self.logger = self.way.supervisor.process if self.way.supervisor else self.process

    def watch(self, machine, *endpoints):
        self.listeners += [listen(machine, endpoint) for endpoint in endpoints]
        return self

    def socket_for(self, endpoint, blocking=True):
        kind = socket.SOCK_STREAM | (0 if blocking else socket.SOCK_NONBLOCK)
        return self.socket(family_of(split(endpoint)[0]), kind)

    def begin(self, sock, endpoint):
        return self.connect(sock, sockaddr(*split(endpoint)))

    def number(self, sock, level, name):
        return struct.unpack("i", self.getsockopt(sock, level, name, 4))[0]

    def finish(self, sock, result=-errno.EINPROGRESS):
        """The outcome of a connect. Notes the server's end, and the source that it saw."""
        if result == -errno.EINPROGRESS:
            self.wait(sock, select.POLLOUT)
            result = -self.number(sock, socket.SOL_SOCKET, socket.SO_ERROR)
        if result == 0:
            self.must("write", sock, b"x", 1)
            (listener,), _, _ = select.select(self.listeners, [], [], TIMEOUT)
            self.accepted, (self.source, *_) = listener.accept()
            self.accepted.settimeout(TIMEOUT)
            assert self.accepted.recv(1) == b"x"
        assert not select.select(self.listeners, [], [], 0)[0], "a stray connection"
        if result:
            return errno.errorcode[-result]
        return harness.endpoint(*self.accepted.getsockname()[:2])

    def connect_to(self, endpoint, blocking=True, sock=None):
        self.sock = self.socket_for(endpoint, blocking) if sock is None else sock
        return self.finish(self.sock, self.begin(self.sock, endpoint))

    def name(self, call, sock):
        """What getsockname or getpeername gives."""
        address, length = self.put(bytes(28)), self.put(struct.pack("i", 28))
        self.must(call, sock, address, length)
        return self.peek(address, *struct.unpack("i", self.peek(length, 4)))
