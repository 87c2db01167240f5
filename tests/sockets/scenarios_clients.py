# SPDX-License-Identifier: MIT
"""Scenarios of sockets that connect."""

import ctypes
import fcntl
import os
import select
import socket
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from socket import IPPROTO_TCP, SOL_SOCKET

from stage import (
    CLOSED_PORT,
    call,
    in_child,
    linked,
    poll,
    scenario,
    so_error,
    sockaddr,
    until,
    wait,
)

ONE = {"kinds": ["ipv4"], "modes": ["blocking"]}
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
    t.see("connect", t.dial(sock, server.address))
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
def socket_dials_outside_then_inside_then_outside(t):
    sock, inside = t.socket(), t.socket()
    sock.setsockopt(IPPROTO_TCP, socket.TCP_NODELAY, 1)
    inside.bind(t.address("loopback"))
    inside.listen()
    t.see("first data", linked(sock, t.reach(sock, "first")))
    t.see("disconnect", [call("connect", sock, UNSPEC, len(UNSPEC)), so_error(sock)])
    t.see("second", t.dial(sock, inside.getsockname()))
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
def v6only_socket_cannot_dial_ipv4(t):
    sock = t.socket()
    sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    t.see("connect", t.connect(sock, t.server().address))
    t.look("refused", sock)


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


@scenario({"fork": [False], "SCM_RIGHTS": [True]})
def another_process_connects(t, passed):
    ours, theirs = socket.socketpair()

    def prepare():
        sock = t.socket()
        t.see("set", set_options(sock))
        return sock

    def child():
        its = socket.socket(fileno=socket.recv_fds(theirs, 1, 1)[1][0]) if passed else sock
        with t.reach(its) as far:
            return [t.notes["connect"], get_options(its), linked(its, far)]

    sock = None if passed else prepare()
    result = in_child(child)
    if passed:
        socket.send_fds(ours, [b"x"], [(sock := prepare()).fileno()])
    t.see("child", result())
    t.see("the first process's copy was connected", sock.getsockname()[1] != 0)


@scenario()
def child_inherits_a_connection(t):
    sock = t.socket()
    far = t.reach(sock)
    t.see("child", in_child(lambda: [t.name(sock.getpeername), linked(sock, far)])())
    t.see("parent", linked(sock, far))


@scenario(kinds=["ipv4", "ipv6"], modes=["blocking"])
def exec_between_connects(t):
    server = t.server()
    script = "exec 3<>/dev/tcp/{}/{}; printf b >&3".format(*server.address)

    def connect_first():
        with select.epoll() as watcher, t.socket() as sock:
            watcher.register(sock)
            t.dial(sock, server.address)
            sock.send(b"a")

    t.see("status", subprocess.call(["bash", "-c", script], preexec_fn=connect_first))
    t.see("data", sorted(wait(server.accept()).recv(1).decode() for _ in range(2)))


@scenario()
def dup2_reuses_a_number(t):
    sock, server = t.socket(), t.server()
    set_options(sock)
    t.see("first", t.dial(sock, server.address))
    first = server.accept()
    with t.socket() as fresh:
        os.dup2(fresh.fileno(), sock.fileno())
    t.see("the peer sees the close", len(wait(first).recv(1)))
    t.see("second", t.dial(sock, server.address))
    t.see("data", linked(sock, server.accept()))
    t.see("options", get_options(sock))
    t.see("inheritable", sock.get_inheritable())


@scenario(kinds=["ipv4", "mptcp6"])
def many_threads_connect_at_once(t):
    count = 200
    server, start = t.server(), threading.Barrier(count)

    def client(number):
        sock = t.socket()
        start.wait()
        result = t.dial(sock, server.address)
        sock.send(bytes([number]))
        return sock, str(result)

    with ThreadPoolExecutor(count) as pool:
        socks, results = zip(*pool.map(client, range(count)), strict=True)
    t.see("results", sorted(set(results)))
    ends = {wait(far := server.accept()).recv(1)[0]: far for _ in socks}
    t.see("each has its own", all(linked(sock, ends[n]) for n, sock in enumerate(socks)))
    t.see("further connections", server.arrivals())


def connect_in_thread(t, prepare):
    """The process ends with the thread, which gives the notes of a connect."""
    server, (ours, theirs) = t.server(), os.pipe()

    def thread():
        try:
            prepare()
            os.write(theirs, str(t.connect(t.socket(), server.address)).encode())
        finally:
            os._exit(0)

    def result():
        t.see("connect", os.read(wait(ours), 99).decode())
        t.see("connections", server.arrivals())

    return threading.Thread(target=thread), result


@scenario(**ONE)
def leader_has_exited(t):
    def leader_is_zombie():
        with open("/proc/self/stat") as stat:
            return ") Z " in stat.read()

    thread, result = connect_in_thread(t, lambda: until(leader_is_zombie))
    if os.fork() == 0:
        thread.start()
        call("syscall", {"x86_64": 60, "aarch64": 93}[os.uname().machine], 0)  # exit
    result()


@scenario(**ONE)
def thread_has_its_own_descriptors(t):
    thread, result = connect_in_thread(t, lambda: call("unshare", 0x400))  # CLONE_FILES
    if os.fork() == 0:
        thread.start()
        thread.join()
    result()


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
