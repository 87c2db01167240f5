# SPDX-License-Identifier: MIT
"""The test's end of syscall_agent.c: raw system calls, made inside a container."""

import ctypes
import errno
import functools
import os
import select
import socket
import struct
from typing import NamedTuple

import harness

ARENA = 0x10000000
NATIVE, I386, WATCHED = range(3)
THREAD, CLONE, CLONE3, FORK = range(1, 5)
CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SO_NETNS_COOKIE = 71
REPLY_SECONDS = 20
RACE_TRIES = 30

# libseccomp would give socketcall's numbers for these.
I386_NUMBERS = {
    "socketcall": 102,
    "seccomp": 354,
    "bind": 361,
    "connect": 362,
    "listen": 363,
    "setsockopt": 366,
    "sendto": 369,
    "sendmsg": 370,
    "sendmmsg": 345,
    "io_uring_setup": 425,
}


class Racer(NamedTuple):
    """struct racer: a task that changes a call's arguments while it is under way."""

    kind: int = 0
    memory: tuple = (0, 0, 0)  # an address and two words
    descriptor: tuple = (0, 0, 0)  # a number and two sockets
    flips: int = 0
    pause_ns: int = 0


ALONE = Racer()
BYSTANDER = Racer(THREAD, flips=10**6, pause_ns=10**5)  # a second thread that changes nothing


def tries_to_win(race):
    """For a control: how many new labs race(lab) needs to be won. A busy machine spoils some."""
    for tries in range(1, RACE_TRIES + 1):
        with harness.Lab() as lab:
            if race(lab):
                return tries
    raise AssertionError(f"the control lost all {RACE_TRIES} tries, so this race proves nothing")


def assert_never_wins(lab, race, tries):
    """Give race(lab) the tries that its control needed. The first is in the test's own lab."""
    assert not race(lab)
    for _ in range(tries - 1):
        with harness.Lab() as other:
            assert not race(other)


@functools.cache
def native_number(name):
    return ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(name.encode())


def family_of(host):
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def sockaddr(host, port, scope=0):
    family = family_of(host)
    head = struct.pack("H", family) + struct.pack("!H", port)
    packed = socket.inet_pton(family, host)
    if family == socket.AF_INET:
        return head + packed + bytes(8)
    return head + bytes(4) + packed + struct.pack("I", scope)


def unix_sockaddr(path):
    return struct.pack("H", socket.AF_UNIX) + os.fsencode(path) + b"\0"


class SyscallAgent:
    """Calls return what the kernel does: a result or a negative errno."""

    def __init__(self, lab, spawn, *options):
        fifo = lab.dir / lab.unique("replies").name
        os.mkfifo(fifo)
        fifo.chmod(0o666)
        self.replies = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
        lab.cleanup.callback(os.close, self.replies)
        self.process = spawn([harness.program("isolation/syscall_agent"), fifo, *options])
        lab.cleanup.callback(self.process.wait)
        # A pipe with no reader left counts as ready, which shows a container that never started.
        self.ended = self.process.popen.stdin
        self.free = ARENA

    def _receive(self, length):
        data = b""
        while len(data) < length:
            ready, _, _ = select.select([self.replies, self.ended], [], [], REPLY_SECONDS)
            assert ready, "the agent does not answer"
            piece = os.read(self.replies, length - len(data)) if self.replies in ready else b""
            if not piece:
                raise EOFError("the agent has ended")
            data += piece
        return data

    def _send(self, name, args, entry=NATIVE, racer=ALONE, data=b""):
        if isinstance(name, str):
            name = I386_NUMBERS[name] if entry == I386 else native_number(name)
        words = [entry, name, *args, *[0] * (6 - len(args)), racer.kind]
        words += [*racer.memory, *racer.descriptor, racer.flips, racer.pause_ns]
        self.process.popen.stdin.write(struct.pack("17Q", *(w % 2**64 for w in words)) + data)

    def _result(self):
        racer_error, result = struct.unpack("2q", self._receive(16))
        if racer_error:
            raise OSError(racer_error, "the racer did not start")
        return result

    def poke(self, address, data):
        self._send("read", [0, address, len(data)], data=data)
        assert self._result() == len(data)

    def peek(self, address, length):
        self._send("write", [1, address, length])
        data = self._receive(length)
        assert self._result() == length
        return data

    def put(self, data):
        """Copies bytes to the agent's memory and returns their address."""
        address = self.free
        self.free += (len(data) + 7) & ~7
        self.poke(address, data)
        return address

    def place(self, args):
        """Arguments of bytes are passed by pointer."""
        return [self.put(arg) if isinstance(arg, bytes) else arg for arg in args]

    def call(self, name, *args, **how):
        self._send(name, self.place(args), **how)
        return self._result()

    def must(self, name, *args, **how):
        """A step that prepares an attempt, and so has to work."""
        result = self.call(name, *args, **how)
        assert result >= 0, f"{name}{args}: {errno.errorcode[-result]}"
        return result

    def socket(self, family=socket.AF_INET, kind=socket.SOCK_STREAM, protocol=0):
        return self.must("socket", family, kind, protocol)

    def connect(self, sock, address, **how):
        return self.call("connect", sock, address, len(address), **how)

    def bind(self, sock, address, **how):
        return self.call("bind", sock, address, len(address), **how)

    def serve(self, sock, address):
        assert self.bind(sock, address) == 0
        self.must("listen", sock, 8)
        return sock

    def disconnect(self, sock):
        assert self.connect(sock, bytes(16)) == 0

    def setsockopt(self, sock, level, name, value, **how):
        return self.call("setsockopt", sock, level, name, value, len(value), **how)

    def getsockopt(self, sock, level, name, room=64):
        value, length = self.put(bytes(room)), self.put(struct.pack("i", room))
        self.must("getsockopt", sock, level, name, value, length)
        return self.peek(value, *struct.unpack("i", self.peek(length, 4)))

    def receive_fd(self, sock):
        room = socket.CMSG_SPACE(4)
        control = self.put(bytes(room))
        self.must("recvmsg", sock, struct.pack("PI2PPNi0P", 0, 0, 0, 0, control, room, 0), 0)
        return struct.unpack("i", self.peek(control + socket.CMSG_LEN(0), 4))[0]

    def network_of(self, sock):
        return self.getsockopt(sock, socket.SOL_SOCKET, SO_NETNS_COOKIE, 8)

    def wait(self, sock, events):
        """Returns once the socket has one of the poll events, or an error."""
        timeout = struct.pack("2q", REPLY_SECONDS // 2, 0)
        assert self.call("ppoll", struct.pack("ihh", sock, events, 0), 1, timeout) == 1
