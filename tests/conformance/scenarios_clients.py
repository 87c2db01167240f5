# SPDX-License-Identifier: MIT
"""Scenarios of sockets that connect."""

import fcntl
import os
import select
import socket
import struct
from socket import IPPROTO_TCP, SOL_SOCKET

from scenario_lib import (
    CLOSED_PORT,
    ONE,
    call,
    linked,
    poll,
    scenario,
    so_error,
    sockaddr,
    wait,
)
from scenarios_arguments import get_options, set_options

UNSPEC = bytes(16)
LOW_PORT = 700


@scenario()
def connection_from_start_to_end(t):
    sock = t.socket()
    t.look("new", sock)
    far = t.reach(sock)
    t.look("connected", sock)
    t.see("data", linked(sock, far))
    t.see("the peer sees its port", far.getpeername()[1] == sock.getsockname()[1])
    far.shutdown(socket.SHUT_WR)
    t.look("half closed", wait(sock, select.POLLRDHUP))
    sock.close()
    t.see("the peer sees the close", len(wait(far).recv(1)))


@scenario()
def peer_resets(t):
    sock = t.socket()
    with t.reach(sock) as far:
        far.setsockopt(SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    wait(sock, 0)
    t.see("send", [call("send", sock, b"x", 1, socket.MSG_NOSIGNAL) for _ in range(2)])
    t.look("reset", sock)


@scenario({"set": [True], "clear": [False]})
def flags_are_kept(t, on):
    sock = t.socket()
    sock.set_inheritable(not on)
    extra = os.O_APPEND | os.O_ASYNC if on else 0
    fcntl.fcntl(sock, fcntl.F_SETFL, fcntl.fcntl(sock, fcntl.F_GETFL) | extra)
    with t.reach(sock):
        t.look("connected", sock)


@scenario({"low": [0], "high": [1000]})
def duplicates_follow(t, number):
    sock = t.socket()
    copies = [sock.dup(), socket.socket(fileno=os.dup2(sock.fileno(), number))]
    far = t.reach(copies[0])
    for index, copy in enumerate([sock, *copies]):
        t.look(f"copy {index}", copy)
        t.see(f"copy {index}: data", linked(copy, far))
    sock.setblocking(not t.blocking)
    t.see("flags are shared", [os.get_blocking(copy.fileno()) for copy in copies])
    for copy in sock, *copies:
        copy.close()
    t.see("the peer sees the close", len(wait(far).recv(1)))


@scenario(modes=["nonblocking"])
def connect_is_polled_by_repeating_it(t):
    sock, server = t.socket(), t.silent_server()
    t.see("waiting", [t.connect(sock, server.address) for _ in range(3)])
    t.look("waiting", sock)
    server.accept()
    t.see("done", t.connect(wait(sock, select.POLLOUT), server.address))
    t.see("data", linked(sock, server.accept()))
    t.see("further connections", server.arrivals())


@scenario()
def connect_when_connected(t):
    sock, server, other = t.socket(), t.server(), t.server()
    t.see("connect", t.connect_and_wait(sock, server.address))
    if not t.blocking:
        t.see("completion", t.connect(sock, server.address))
    t.see("same peer", t.connect(sock, server.address))
    t.see("another peer", t.connect(sock, other.address))
    t.see("loopback", t.connect(sock, t.address("loopback", CLOSED_PORT)))
    t.see("bind", t.bind(sock, t.address("any")))
    t.see("listen", call("listen", sock, 1))
    t.see("connections", [server.arrivals(), other.arrivals()])


@scenario({"SO_ERROR": [True], "connect": [False]})
def refusal_shows_once(t, by_option):
    sock, closed = t.socket(), t.address("remote", CLOSED_PORT)
    t.see("connect to a closed port", t.connect(sock, closed))
    t.see("poll", poll(wait(sock, 0)))
    if by_option:
        t.see("SO_ERROR", [so_error(sock), so_error(sock)])
    if not t.blocking:
        t.see("next connect", t.connect(sock, closed))
    t.see("SO_ERROR afterwards", so_error(sock))
    t.see("data", linked(sock, t.reach(sock)))


@scenario()
def socket_connects_outside_then_inside_then_outside(t):
    sock, inside = t.socket(), t.socket()
    sock.setsockopt(IPPROTO_TCP, socket.TCP_NODELAY, 1)
    inside.bind(t.address("loopback"))
    inside.listen()
    t.see("first data", linked(sock, t.reach(sock, "first")))
    t.see("disconnect", [call("connect", sock, UNSPEC, len(UNSPEC)), so_error(sock)])
    t.see("second", t.connect_and_wait(sock, inside.getsockname()))
    t.see("second data", linked(sock, wait(inside).accept()[0]))
    t.see("disconnect again", [call("connect", sock, UNSPEC, len(UNSPEC)), so_error(sock)])
    t.see("third data", linked(sock, t.reach(sock, "third")))
    t.see("TCP_NODELAY", sock.getsockopt(IPPROTO_TCP, socket.TCP_NODELAY))


@scenario({"any": ["any"], "own": ["own"]})
def bind_then_connect(t, place):
    sock = t.socket()
    t.see("bind", t.bind(sock, t.address(place)))
    t.look("bound", sock)
    port = sock.getsockname()[1]
    with t.reach(sock):
        t.look("connected", sock)
        t.see("same port", sock.getsockname()[1] == port)


@scenario(publishes=True)
def source_port_reaches_the_peer(t):
    sock, port = t.socket(), t.port - 10000  # nobody else's, and not published
    t.see("bind", t.bind(sock, t.address("any", port)))
    with t.reach(sock) as far:
        t.see("port", far.getpeername()[1])
        t.see("another socket binds it", t.bind(t.socket(), t.address("any", port)))


@scenario()
def source_address_is_bound(t):
    first, second = t.socket(), t.socket()
    with t.reach(first, "first"):
        address = first.getsockname()[0]
    t.see("bind", t.bind(second, (address, 0)))
    with t.reach(second, "second") as far:
        t.see("the peer sees it", far.getpeername()[0] == address.removeprefix("::ffff:"))
        t.see("getsockname shows it", second.getsockname()[0] == address)
    t.see("bind to the peer's", t.bind(t.socket(), t.address("remote")))


@scenario(**ONE)
def source_port_is_low(t):
    sock = t.socket()
    t.see("bind", t.bind(sock, t.address("any", LOW_PORT)))
    t.see("the peer sees it", t.reach(sock).getpeername()[1] == LOW_PORT)
    t.see("getsockname shows it", sock.getsockname()[1] == LOW_PORT)


@scenario(kinds=["ipv4", "mapped", "mptcp4"])
def loopback_source_cannot_leave(t):
    sock = t.socket()
    t.see("bind", t.bind(sock, t.address("loopback")))
    t.see("connect", t.connect(sock, t.server().address))


@scenario(kinds=["mapped"])
def v6only_socket_cannot_connect_to_ipv4(t):
    sock = t.socket()
    sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    t.see("connect", t.connect(sock, t.server().address))
    t.look("refused", sock)


@scenario()
def dup2_reuses_a_number(t):
    sock, server = t.socket(), t.server()
    set_options(sock)
    t.see("first", t.connect_and_wait(sock, server.address))
    first = server.accept()
    with t.socket() as fresh:
        os.dup2(fresh.fileno(), sock.fileno())
    t.see("the peer sees the close", len(wait(first).recv(1)))
    t.see("second", t.connect_and_wait(sock, server.address))
    t.see("data", linked(sock, server.accept()))
    t.see("options", get_options(sock))
    t.see("inheritable", sock.get_inheritable())


@scenario(modes=["blocking"])
def what_the_socket_is(t):
    sock = t.socket()
    inode = os.fstat(sock.fileno()).st_ino
    with t.reach(sock):
        for name in "SO_DOMAIN", "SO_TYPE", "SO_PROTOCOL":
            t.see(name, sock.getsockopt(SOL_SOCKET, getattr(socket, name)))
        t.see("its address is an interface's", sock.getsockname()[0] == t.address("own")[0])
        t.see("same inode", os.fstat(sock.fileno()).st_ino == inode)


@scenario(**ONE)
def calls_that_a_filter_cannot_judge(t):
    raw = sockaddr(t.server().address)
    t.see("MSG_FASTOPEN", call("sendto", t.socket(), b"x", 1, socket.MSG_FASTOPEN, raw, len(raw)))
    # Natively the errno depends on whether the machine allows io_uring.
    t.see("io_uring_setup exists", call("syscall", 425, 0, None) != "ENOSYS")
    t.see("clone3", call("syscall", 435, None, 0))
