# SPDX-License-Identifier: MIT
"""Scenarios of options, bad addresses and short buffers, with the parts that others use too."""

import ctypes
import os
import socket
import struct
from socket import IPPROTO_TCP, SOL_SOCKET

from scenario_lib import (
    CLOSED_PORT,
    call,
    linked,
    scenario,
    sockaddr,
)

OPTIONS = {
    "SO_KEEPALIVE": (SOL_SOCKET, 1),
    "SO_RCVBUF": (SOL_SOCKET, 30000),
    "TCP_NODELAY": (IPPROTO_TCP, 1),
    "TCP_KEEPIDLE": (IPPROTO_TCP, 77),
    "TCP_NOTSENT_LOWAT": (IPPROTO_TCP, 4096),
}


def set_options(sock):
    return [
        call("setsockopt", sock, level, getattr(socket, name), struct.pack("i", value), 4)
        for name, (level, value) in OPTIONS.items()
    ]


def get_options(sock):
    return [sock.getsockopt(level, getattr(socket, name)) for name, (level, _) in OPTIONS.items()]


@scenario()
def failed_setsockopt_changes_nothing(t):
    sock = t.socket()
    t.see("set", set_options(sock))
    for name, (level, _) in OPTIONS.items():
        option = getattr(socket, name)
        bad = [(bytes(4), 0), (bytes(4), 1), (bytes(4), -1), (None, 4)]
        t.see(name, [call("setsockopt", sock, level, option, *value) for value in bad])
    t.see("range", call("setsockopt", sock, IPPROTO_TCP, socket.TCP_KEEPIDLE, bytes(4), 4))
    t.see("unknown", call("setsockopt", sock, SOL_SOCKET, 9999, bytes(4), 4))
    t.see("empty", call("setsockopt", sock, SOL_SOCKET, socket.SO_BINDTODEVICE, None, 0))
    with t.reach(sock):
        for name, value in zip(OPTIONS, get_options(sock), strict=True):
            t.see(f"{name} afterwards", value)


def bad_calls(t, sock, address):
    """Every way to get the arguments of a call with an address wrong."""
    good, (pipe, _) = sockaddr(address), os.pipe()
    other = sockaddr(("2001:db8::2" if len(good) == 16 else "192.0.2.2", address[1]))
    return {
        "closed descriptor": (999, good, len(good)),
        "negative descriptor": (-1, good, len(good)),
        "pipe": (pipe, good, len(good)),
        "pipe and null": (pipe, None, len(good)),
        "path descriptor": (os.open("/", os.O_PATH), good, len(good)),
        "null": (sock, None, len(good)),
        "unmapped": (sock, ctypes.c_void_p(8), len(good)),
        **{f"length {n}": (sock, good.ljust(200, b"\0"), n) for n in (-1, 0, 1, 2, 15, 129)},
        "other family": (sock, other, len(other)),
        "Unix family": (sock, struct.pack("H", socket.AF_UNIX) + good[2:], len(good)),
    }


@scenario({"new": [False], "connected": [True]})
def bad_connect(t, connected):
    sock = t.socket()
    far = t.reach(sock) if connected else None
    if connected:
        t.connect(sock, t.address("remote", CLOSED_PORT))  # completes a non-blocking one
    for label, arguments in bad_calls(t, sock, t.address("remote", CLOSED_PORT)).items():
        t.see(label, call("connect", *arguments))
    t.see("data", linked(sock, far or t.reach(sock)))


def see_names_in_buffers(t, sock, function):
    def ask(room):
        buffer, length = ctypes.create_string_buffer(b"\xaa" * 64, 64), ctypes.c_int(room)
        return call(function, sock, buffer, ctypes.byref(length)), length.value, buffer.raw

    _, size, whole = ask(64)
    for room in -1, 0, 1, 3, 8, size, 64:
        result, length, raw = ask(room)
        kept = max(room, 0)
        t.see(f"{function} {room}", [result, length, raw == whole[:kept].ljust(64, b"\xaa")])
    t.see(f"{function} null", call(function, sock, None, ctypes.byref(ctypes.c_int(64))))
    t.see(f"{function} null length", call(function, sock, bytes(64), None))


@scenario()
def names_in_short_buffers(t):
    sock = t.socket()
    t.bind(sock, t.address("own"))
    with t.reach(sock):
        see_names_in_buffers(t, sock, "getsockname")
        see_names_in_buffers(t, sock, "getpeername")
