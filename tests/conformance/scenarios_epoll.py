# SPDX-License-Identifier: MIT
"""Scenarios of epoll."""

import ctypes
import fcntl
import os
import socket
import struct
from select import EPOLLET, EPOLLEXCLUSIVE, EPOLLIN, EPOLLONESHOT, EPOLLOUT, EPOLLRDHUP

from scenario_lib import (
    CLOSED_PORT,
    FEW,
    MOMENT,
    PATIENCE,
    call,
    event_names,
    in_child,
    scenario,
    wait,
)

EVENT = struct.Struct("=IQ" if os.uname().machine == "x86_64" else "=I4xQ")
ADD, DEL, MOD = 1, 2, 3
WORD = 0xFEDCBA9876543210
SIZES = {"small": 0, "large": 20, "huge": 600}  # b4ns searches each in another way


class Epoll:
    def __init__(self, idle=0, fd=None):
        """idle: how many other registrations it has."""
        self.fd = call("epoll_create1", 0) if fd is None else fd
        for _ in range(idle):
            self.control(ADD, os.eventfd(0), EPOLLIN, 0)

    def control(self, operation, fd, events=0, word=WORD):
        return call("epoll_ctl", self.fd, operation, fd, EVENT.pack(events, word))

    def events(self, seconds=MOMENT):
        buffer = ctypes.create_string_buffer(EVENT.size * 8)
        count = call("epoll_wait", self.fd, buffer, 8, int(seconds * 1000))
        found = EVENT.iter_unpack(buffer.raw[: EVENT.size * count])
        return sorted(f"{event_names(mask)} {word:x}" for mask, word in found)


def make_readable(t, sock):
    far = t.reach(sock)
    far.send(b"x")
    wait(sock)
    return far


FLAGS = {"level": 0, "edge": EPOLLET, "oneshot": EPOLLONESHOT, "exclusive": EPOLLEXCLUSIVE}
REGISTRATIONS = {f"{s} {f}": (SIZES[s], FLAGS[f]) for s in SIZES for f in FLAGS}


def used_epoll(t, idle):
    """A set that has been through a switch, so that its size is known."""
    epoll = Epoll(idle)
    with t.socket() as sock:
        t.connect_and_wait(sock, t.address("remote", CLOSED_PORT))
    return epoll


def see_registration(t, epoll, sock):
    t.see("events", [epoll.events(), epoll.events(0)])
    t.see("add again", epoll.control(ADD, sock, EPOLLIN))
    t.see("modify", [epoll.control(MOD, sock, EPOLLIN, 7), epoll.events(0)])
    t.see("delete", [epoll.control(DEL, sock), epoll.events(0)])


@scenario(REGISTRATIONS, kinds=["ipv4", "ipv6", "mptcp4"])
def epoll_before_connect(t, idle, flags):
    epoll, sock = used_epoll(t, idle), t.socket()
    epoll.control(ADD, sock, EPOLLIN | EPOLLOUT | flags)
    with make_readable(t, sock):
        see_registration(t, epoll, sock)


@scenario(REGISTRATIONS, **FEW, modes=["nonblocking"], publishes=True)
def epoll_before_bind(t, idle, flags):
    epoll, sock = used_epoll(t, idle), t.socket()
    epoll.control(ADD, sock, EPOLLIN | flags)
    t.publish(sock)
    t.see("quiet", epoll.events(0))
    with t.remote_client():
        see_registration(t, epoll, wait(sock))


BY_SIZE = {name: [idle] for name, idle in SIZES.items()}


@scenario(BY_SIZE, **FEW)
def epoll_after_connect(t, idle):
    epoll, sock = used_epoll(t, idle), t.socket()
    with make_readable(t, sock):
        t.see("quiet", epoll.events(0))
        t.see("add", epoll.control(ADD, sock, EPOLLIN | EPOLLRDHUP))
        see_registration(t, epoll, sock)


@scenario(BY_SIZE, modes=["nonblocking"])
def epoll_is_quiet_until_the_peer_answers(t, idle):
    epoll, sock, server = used_epoll(t, idle), t.socket(), t.silent_server()
    epoll.control(ADD, sock, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)
    t.see("connect", t.connect(sock, server.address))
    t.see("waiting", epoll.events())
    server.accept()
    t.see("answered", epoll.events(PATIENCE))


@scenario({f"{n}": [n] for n in (0, 700, 1000)}, **FEW)
def several_sets_watch_one_number(t, number):
    sets = [used_epoll(t, idle) for idle in (0, 20, 3, 4, 5, 600)]
    sets[1].fd = os.dup2(sets[1].fd, 999)
    outer = Epoll()
    outer.control(ADD, sets[0].fd, EPOLLIN)
    with t.socket() as first:
        sock = socket.socket(fileno=os.dup2(first.fileno(), number))
    for word, epoll in enumerate(sets):
        epoll.control(ADD, sock, EPOLLIN, word)
    with make_readable(t, sock):
        t.see("events", [epoll.events() for epoll in (outer, *sets)])
        t.see("delete", [epoll.control(DEL, sock) for epoll in sets[1:]])
        sock.close()
        t.see("after close", sets[0].events(0))


@scenario({f"{s}{c}": (SIZES[s], bool(c)) for s in SIZES for c in ("", " closed")}, **FEW)
def epoll_watches_a_duplicate(t, idle, closed):
    epoll, sock = used_epoll(t, idle), t.socket()
    copy = os.dup2(sock.fileno(), 800)
    epoll.control(ADD, copy, EPOLLIN)
    if closed:
        os.close(copy)
    with make_readable(t, sock):
        t.see("events", epoll.events())
        t.see("delete", [epoll.control(DEL, sock), epoll.control(DEL, copy)])


@scenario(**FEW)
def oneshot_has_fired_before_connect(t):
    epoll, sock = Epoll(), t.socket()
    epoll.control(ADD, sock, EPOLLIN | EPOLLOUT | EPOLLONESHOT)
    t.see("before", epoll.events())
    with make_readable(t, sock) as far:
        t.see("readable", epoll.events(0))
        far.shutdown(socket.SHUT_WR)
        sock.shutdown(socket.SHUT_WR)
        wait(sock, 0)
        t.see("hung up", epoll.events())
        t.see("armed again", [epoll.control(MOD, sock, EPOLLIN), epoll.events()])


def received_set(t):
    ours, theirs = socket.socketpair()
    in_child(lambda: socket.send_fds(theirs, [b"x"], [Epoll().fd]))()
    return Epoll(fd=socket.recv_fds(ours, 1, 1)[1][0])


def received_before_a_new_one(t):
    return [received_set(t), Epoll()][0]


def renumbered_set(t):
    old = used_epoll(t, 0).fd
    new = Epoll(fd=os.dup2(old, 700))
    os.close(old)
    return new


ORIGINS = {
    "created": [lambda t: Epoll()],
    "epoll_create": [lambda t: Epoll(fd=call("epoll_create", 1))],
    "renumbered": [renumbered_set],
    "received": [received_set],
    "received, then epoll_create": [received_before_a_new_one],
}


@scenario(ORIGINS, **FEW)
def set_appears_between_connects(t, origin):
    used_epoll(t, 0)
    epoll, sock = origin(t), t.socket()
    epoll.control(ADD, sock, EPOLLIN)
    with make_readable(t, sock):
        t.see("events", epoll.events())


@scenario(kinds=["ipv4"], modes=["blocking"])
def epoll_create_flags(t):
    for flags in 0, os.O_CLOEXEC:
        t.see(f"flags {flags}", fcntl.fcntl(call("epoll_create1", flags), fcntl.F_GETFD))
    t.see("bad flags", call("epoll_create1", 1))
    t.see("bad size", [call("epoll_create", size) for size in (0, -1)])
