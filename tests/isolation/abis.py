# SPDX-License-Identifier: MIT
"""The ways in which a program can make one system call."""

import errno
import mmap
import struct
from collections.abc import Callable
from typing import NamedTuple

from syscall_agent import (
    I386,
    native_number,
)

GARBAGE = 0xDEADBEEF << 32


class Size(int):
    """An argument whose upper half counts."""


class Door(NamedTuple):
    call: Callable
    word: str  # the struct format of a pointer


def _native(puppet, name, *args, **how):
    return puppet.call(name, *args, **how)


def _i386(puppet, name, *args):
    return puppet.call(name, *args, entry=I386)


def _with_garbage(puppet, name, *args):
    args = [arg | GARBAGE if type(arg) is int else arg for arg in args]
    return puppet.call(native_number(name) | GARBAGE, *args)


def _i386_with_garbage(puppet, name, *args):
    return _i386(puppet, name, *(arg | GARBAGE for arg in puppet.place(args)))


SOCKETCALLS = {
    "bind": 2,
    "connect": 3,
    "listen": 4,
    "sendto": 11,
    "setsockopt": 14,
    "sendmsg": 16,
    "sendmmsg": 20,
}


def socketcall_block(puppet, args):
    return struct.pack(f"{len(args)}I", *puppet.place(args))


def _socketcall(puppet, name, *args):
    return _i386(puppet, "socketcall", SOCKETCALLS[name], socketcall_block(puppet, args))


PLAIN = Door(_native, "P")
DOORS = {
    "native": PLAIN,
    "upper-halves": Door(_with_garbage, "P"),
    "i386": Door(_i386, "I"),
    "i386-upper-halves": Door(_i386_with_garbage, "I"),
    "socketcall": Door(_socketcall, "I"),
}


def _ring_call(puppet, call, sock, *args):
    """The same call as one entry of an io_uring."""
    parameters = puppet.put(bytes(120))
    ring = puppet.call("io_uring_setup", 1, parameters)
    if ring < 0:
        assert ring == -errno.ENOSYS
        return ring
    _, tail = struct.unpack("2I", puppet.peek(parameters + 40, 8))
    access = mmap.PROT_READ | mmap.PROT_WRITE
    queue, entries = (
        puppet.must("mmap", 0, mmap.PAGESIZE, access, mmap.MAP_SHARED, ring, offset)
        for offset in (0, 0x10000000)
    )
    address, length = puppet.place(args)
    puppet.poke(entries, struct.pack("B3xiQQ", {"connect": 16}[call], sock, length, address))
    puppet.poke(queue + tail, struct.pack("I", 1))
    return puppet.must("io_uring_enter", ring, 1, 1, 1, 0, 0)


IO_URING = Door(_ring_call, "P")
