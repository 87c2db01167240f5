# SPDX-License-Identifier: MIT
"""Scenarios of epoll and signals."""

import ctypes
import fcntl
import os
import select
import signal
import socket
import struct
import threading
from select import EPOLLET, EPOLLEXCLUSIVE, EPOLLIN, EPOLLONESHOT, EPOLLOUT, EPOLLRDHUP

from stage import (
    CLOSED_PORT,
    MOMENT,
    PATIENCE,
    call,
    event_names,
    in_child,
    linked,
    poll,
    scenario,
    so_error,
    wait,
)

EVENT = struct.Struct("=IQ" if os.uname().machine == "x86_64" else "=I4xQ")
ADD, DEL, MOD = 1, 2, 3
WORD = 0xFEDCBA9876543210
SIZES = {"small": 0, "large": 20, "huge": 600}  # b4ns searches each in another way
# The kind of socket does not matter to how these are moved.
FEW = {"kinds": ["ipv4", "mptcp6"]}
F_SETOWN_EX, F_GETOWN_EX = 15, 16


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


def seasoned(t, idle):
    """A set that has been through a switch, so that its size is known."""
    epoll = Epoll(idle)
    with t.socket() as sock:
        t.dial(sock, t.address("remote", CLOSED_PORT))
    return epoll


def see_registration(t, epoll, sock):
    t.see("events", [epoll.events(), epoll.events(0)])
    t.see("add again", epoll.control(ADD, sock, EPOLLIN))
    t.see("modify", [epoll.control(MOD, sock, EPOLLIN, 7), epoll.events(0)])
    t.see("delete", [epoll.control(DEL, sock), epoll.events(0)])


@scenario(REGISTRATIONS, kinds=["ipv4", "ipv6", "mptcp4"])
def epoll_before_connect(t, idle, flags):
    epoll, sock = seasoned(t, idle), t.socket()
    epoll.control(ADD, sock, EPOLLIN | EPOLLOUT | flags)
    with make_readable(t, sock):
        see_registration(t, epoll, sock)


@scenario(REGISTRATIONS, **FEW, modes=["nonblocking"], publishes=True)
def epoll_before_bind(t, idle, flags):
    epoll, sock = seasoned(t, idle), t.socket()
    epoll.control(ADD, sock, EPOLLIN | flags)
    t.publish(sock)
    t.see("quiet", epoll.events(0))
    with t.visit():
        see_registration(t, epoll, wait(sock))


BY_SIZE = {name: [idle] for name, idle in SIZES.items()}


@scenario(BY_SIZE, **FEW)
def epoll_after_connect(t, idle):
    epoll, sock = seasoned(t, idle), t.socket()
    with make_readable(t, sock):
        t.see("quiet", epoll.events(0))
        t.see("add", epoll.control(ADD, sock, EPOLLIN | EPOLLRDHUP))
        see_registration(t, epoll, sock)


@scenario(BY_SIZE, modes=["nonblocking"])
def epoll_is_quiet_until_the_peer_answers(t, idle):
    epoll, sock, server = seasoned(t, idle), t.socket(), t.silent_server()
    epoll.control(ADD, sock, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)
    t.see("connect", t.connect(sock, server.address))
    t.see("waiting", epoll.events())
    server.accept()
    t.see("answered", epoll.events(PATIENCE))


@scenario({f"{n}": [n] for n in (0, 700, 1000)}, **FEW)
def several_sets_watch_one_number(t, number):
    sets = [seasoned(t, idle) for idle in (0, 20, 3, 4, 5, 600)]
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
    epoll, sock = seasoned(t, idle), t.socket()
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
    old = seasoned(t, 0).fd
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
    seasoned(t, 0)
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


def set_async(sock):
    fcntl.fcntl(sock, fcntl.F_SETFL, fcntl.fcntl(sock, fcntl.F_GETFL) | os.O_ASYNC)


def next_signal(number):
    """si_code and si_fd of a blocked signal."""
    info, wanted = ctypes.create_string_buffer(128), struct.pack("Q120x", 1 << number - 1)
    result = call("sigtimedwait", wanted, info, struct.pack("ll", PATIENCE, 0))
    return struct.unpack_from("8xi12xi", info) if result == number else result


OWNERS = {
    "process": [lambda: (1, os.getpid()), 40],
    "thread": [lambda: (0, threading.get_native_id()), 41],
    "group": [lambda: (2, os.setpgid(0, 0) or os.getpid()), 900],
}


@scenario(OWNERS)
def async_signal_names_the_descriptor(t, find_owner, number):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])
    with t.socket() as first:
        sock = socket.socket(fileno=os.dup2(first.fileno(), number))
    fcntl.fcntl(sock, F_SETOWN_EX, owner := struct.pack("ii", *find_owner()))
    fcntl.fcntl(sock, fcntl.F_SETSIG, signal.SIGRTMIN)
    set_async(sock)
    far = t.reach(sock)
    t.see("same owner", fcntl.fcntl(sock, F_GETOWN_EX, bytes(8)) == owner)
    t.see("F_GETSIG", fcntl.fcntl(sock, fcntl.F_GETSIG))
    t.look("connected", sock)
    while signal.sigtimedwait([signal.SIGRTMIN], MOMENT):
        pass
    far.send(b"x")
    t.see("si_code, si_fd", next_signal(signal.SIGRTMIN))


@scenario(**FEW, publishes=True)
def listener_raises_sigio(t):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
    sock = t.socket()
    fcntl.fcntl(sock, fcntl.F_SETOWN, os.getpid())
    set_async(sock)
    t.publish(sock)
    with t.visit():
        t.see("signal", bool(signal.sigtimedwait([signal.SIGIO], PATIENCE)))


@scenario(kinds=["ipv4", "ipv6"])
def owner_gets_sigurg(t):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
    sock = t.socket()
    fcntl.fcntl(sock, fcntl.F_SETOWN, os.getpid())
    with t.reach(sock) as far:
        far.send(b"x", socket.MSG_OOB)
        t.see("signal", bool(signal.sigtimedwait([signal.SIGURG], PATIENCE)))


@scenario(**FEW)
def signal_number_alone_is_set(t):
    sock = t.socket()
    fcntl.fcntl(sock, fcntl.F_SETSIG, signal.SIGUSR1)
    with t.reach(sock):
        t.see("F_GETSIG", fcntl.fcntl(sock, fcntl.F_GETSIG))


def add_idle_thread():
    threading.Thread(target=threading.Event().wait, daemon=True).start()


def handle_alarm(restart):
    """Returns a descriptor that is readable once the handler has run."""
    ran, writer = os.pipe2(os.O_NONBLOCK)
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, not restart)
    signal.set_wakeup_fd(writer)
    return ran


def set_send_timeout(sock, seconds):
    value = struct.pack("ll", *divmod(int(seconds * 1e6), 10**6))
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, value)


THREADS = {"alone": [False], "threaded": [True]}
HANGING = {"modes": ["blocking"]}
INTERRUPTIONS = {
    f"{name}{restart}{timeout}": (*threaded, bool(restart), bool(timeout))
    for name, threaded in THREADS.items()
    for restart in ("", " SA_RESTART")
    for timeout in ("", " SO_SNDTIMEO")
}


@scenario(INTERRUPTIONS, kinds=["ipv4", "ipv6", "mptcp4"], **HANGING)
def signal_meets_a_hanging_connect(t, threaded, restart, timeout):
    server, ran, pid = t.silent_server(), handle_alarm(restart), os.getpid()

    def interrupt():
        server.wait_for_dropped_syn()
        os.kill(pid, signal.SIGALRM)
        handled = poll(ran, select.POLLIN, PATIENCE)
        if restart:
            server.accept()
        return handled

    handled, sock = in_child(interrupt), t.socket()
    if threaded:
        add_idle_thread()
    if timeout:
        set_send_timeout(sock, 3 * PATIENCE)
    t.see("connect", t.connect(sock, server.address))
    t.see("the handler ran meanwhile", handled())
    if not restart:
        t.look("interrupted", sock)
        server.accept()
        t.see("connect again", t.connect(sock, server.address))
    t.see("data", linked(sock, server.accept()))
    t.see("further connections", server.arrivals())


@scenario(THREADS, **HANGING)
def alarm_ends_a_hanging_connect(t, threaded):
    sock, server = t.socket(), t.silent_server()
    handle_alarm(restart=False)
    if threaded:
        add_idle_thread()
    signal.setitimer(signal.ITIMER_REAL, 0.3, 0.3)
    result = t.connect(sock, server.address)
    signal.setitimer(signal.ITIMER_REAL, 0)
    t.see("connect", result)


@scenario(THREADS, **HANGING)
def send_timeout_ends_a_hanging_connect(t, threaded):
    sock, server = t.socket(), t.silent_server()
    if threaded:
        add_idle_thread()
    set_send_timeout(sock, MOMENT)
    t.see("connect", [t.connect(sock, server.address) for _ in range(2)])
    t.look("timed out", sock)
    server.accept()
    t.see("SO_ERROR", so_error(wait(sock, select.POLLOUT)))
    t.see("data", linked(sock, server.accept()))


@scenario(kinds=["ipv4"], **HANGING)
def restarts_do_not_defeat_a_send_timeout(t):
    sock, server = t.socket(), t.silent_server()
    handle_alarm(restart=True)
    set_send_timeout(sock, 1)
    signal.setitimer(signal.ITIMER_REAL, 0.4, 0.4)
    result = t.connect(sock, server.address)
    signal.setitimer(signal.ITIMER_REAL, 0)
    # EALREADY: a signal met the reply at the deadline, and the restart waited once more.
    t.see("it ends", result in ("EINTR", "EINPROGRESS", "EALREADY") or result)


ENDINGS = {
    "answer": [lambda sock, server: server.accept()],
    "refusal": [lambda sock, server: server.sock.close()],
    "shutdown": [lambda sock, server: call("shutdown", sock, socket.SHUT_RDWR)],
}


@scenario(ENDINGS, **HANGING)
def threads_carry_on_beside_a_hanging_connect(t, end):
    sock, other, server = t.socket(), t.socket(), t.silent_server()
    thread = threading.Thread(target=lambda: t.see("hanging", t.connect(sock, server.address)))
    thread.start()
    server.wait_for_dropped_syn()
    t.see("data", linked(other, t.reach(other)))
    t.see("still hanging", thread.is_alive())
    t.look("meanwhile", sock)
    end(sock, server)
    thread.join(PATIENCE)
    t.see("SO_ERROR", so_error(sock))
