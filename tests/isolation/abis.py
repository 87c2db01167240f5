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


class Abi(NamedTuple):
    call: Callable
    word: str  # the struct format of a pointer


def _native(agent, name, *args, **how):
    return agent.call(name, *args, **how)


def _i386(agent, name, *args):
    return agent.call(name, *args, entry=I386)


def _with_garbage(agent, name, *args):
    args = [arg | GARBAGE if type(arg) is int else arg for arg in args]
    return agent.call(native_number(name) | GARBAGE, *args)


def _i386_with_garbage(agent, name, *args):
    return _i386(agent, name, *(arg | GARBAGE for arg in agent.place(args)))


SOCKETCALLS = {
    "bind": 2,
    "connect": 3,
    "listen": 4,
    "sendto": 11,
    "setsockopt": 14,
    "sendmsg": 16,
    "sendmmsg": 20,
}


def socketcall_block(agent, args):
    return struct.pack(f"{len(args)}I", *agent.place(args))


def _socketcall(agent, name, *args):
    return _i386(agent, "socketcall", SOCKETCALLS[name], socketcall_block(agent, args))


PLAIN = Abi(_native, "P")
ABIS = {
    "native": PLAIN,
    "upper-halves": Abi(_with_garbage, "P"),
    "i386": Abi(_i386, "I"),
    "i386-upper-halves": Abi(_i386_with_garbage, "I"),
    "socketcall": Abi(_socketcall, "I"),
}


def _ring_call(agent, call, sock, *args):
    """The same call as one entry of an io_uring."""
    parameters = agent.put(bytes(120))
    ring = agent.call("io_uring_setup", 1, parameters)
    if ring < 0:
        assert ring == -errno.ENOSYS
        return ring
    _, tail = struct.unpack("2I", agent.peek(parameters + 40, 8))
    access = mmap.PROT_READ | mmap.PROT_WRITE
    queue, entries = (
        agent.must("mmap", 0, mmap.PAGESIZE, access, mmap.MAP_SHARED, ring, offset)
        for offset in (0, 0x10000000)
    )
    address, length = agent.place(args)
    agent.poke(entries, struct.pack("B3xiQQ", {"connect": 16}[call], sock, length, address))
    agent.poke(queue + tail, struct.pack("I", 1))
    return agent.must("io_uring_enter", ring, 1, 1, 1, 0, 0)


IO_URING = Abi(_ring_call, "P")
