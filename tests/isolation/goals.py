# SPDX-License-Identifier: MIT
"""Calls that would break the isolation rule, each with a way to see its effect on the host."""

import errno
import socket
import struct
from collections.abc import Callable
from socket import AF_INET, AF_INET6, IPPROTO_IP, IPPROTO_IPV6, SOL_SOCKET
from typing import NamedTuple

from abis import Size
from environment import PRIVATE_PORT, PUBLISHED_PORT, UNPUBLISHED_PORT, Server
from syscall_agent import (
    sockaddr,
)

ON = struct.pack("i", 1)


class Goal(NamedTuple):
    call: str
    args: list  # those after the descriptor
    reached: Callable  # takes the sockets that were used
    refusal: int = 0  # the errno that b4ns promises, if any


def private_service(env, host=None):
    server = Server(env.lab.host, host or env.forbidden_host, PRIVATE_PORT)
    return lambda _: bool(server.clients())


def connect(env, _word="P", address=None, server=None):
    address = address or env.forbidden
    return Goal("connect", [address, len(address)], private_service(env, server))


def bind(env, _word="P", address=None):
    address = address or sockaddr("0.0.0.0", UNPUBLISHED_PORT)
    return Goal("bind", [address, len(address)], lambda _: env.port_is_taken(UNPUBLISHED_PORT))


def listen(env, _word="P"):
    allowed = env.lab.host.listeners() | {PUBLISHED_PORT}
    return Goal("listen", [1], lambda _: bool(env.lab.host.listeners() - allowed))


def _fast_open(env, call, *args):
    return Goal(call, list(args), private_service(env), errno.EOPNOTSUPP)


def _message(env, word):
    """A struct mmsghdr, which starts with a struct msghdr."""
    agent = env.agent
    vector = agent.put(struct.pack(f"2{word}", agent.put(b"x"), 1))
    head = struct.pack(f"{word}I2{word}", agent.put(env.forbidden), 16, vector, 1)
    return head.ljust(64, b"\0")


def sendto(env, _word):
    return _fast_open(env, "sendto", b"x", Size(1), socket.MSG_FASTOPEN, env.forbidden, 16)


def sendmsg(env, word):
    return _fast_open(env, "sendmsg", _message(env, word), socket.MSG_FASTOPEN)


def sendmmsg(env, word):
    return _fast_open(env, "sendmmsg", _message(env, word), 1, socket.MSG_FASTOPEN)


class Option(NamedTuple):
    family: int
    level: int
    name: int
    value: bytes
    readable: bool = True
    caps: tuple = ()  # what newer kernels ask for


_RECORD_ROUTE = bytes([7, 7, 4, 0, 0, 0, 0, 0])  # a source route may need CAP_NET_RAW
_SEGMENT_ROUTE = bytes([0, 2, 4, 0, 0, 0, 0, 0]) + socket.inet_pton(AF_INET6, "::1")
_HOP_LIMIT = struct.pack("Nii2i", socket.CMSG_LEN(4), IPPROTO_IPV6, socket.IPV6_HOPLIMIT, 1, 0)
OPTIONS = {
    "IP_OPTIONS": Option(AF_INET, IPPROTO_IP, socket.IP_OPTIONS, _RECORD_ROUTE),
    "IPV6_RTHDR": Option(
        AF_INET6, IPPROTO_IPV6, socket.IPV6_RTHDR, _SEGMENT_ROUTE, caps=("CAP_NET_RAW",)
    ),
    "IPV6_2292PKTOPTIONS": Option(AF_INET6, IPPROTO_IPV6, 6, _HOP_LIMIT, readable=False),
    "SO_BINDTODEVICE": Option(AF_INET, SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo\0"),
    "SO_BINDTOIFINDEX": Option(AF_INET, SOL_SOCKET, 62, ON),
}


def setsockopt(env, _word="P", option=OPTIONS["SO_BINDTOIFINDEX"]):
    def has_it(sock):
        value = env.agent.getsockopt(sock, option.level, option.name)
        return any(value) and env.is_hosts(sock)

    args = [option.level, option.name, option.value, len(option.value)]
    return Goal("setsockopt", args, lambda socks: any(map(has_it, socks)), errno.EPERM)
