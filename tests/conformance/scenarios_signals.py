# SPDX-License-Identifier: MIT
"""Scenarios of signals, and of connects that hang."""

import ctypes
import fcntl
import os
import select
import signal
import socket
import struct
import threading

from scenario_lib import (
    FEW,
    MOMENT,
    PATIENCE,
    call,
    in_child,
    linked,
    poll,
    scenario,
    so_error,
    sockaddr,
    wait,
)

F_SETOWN_EX, F_GETOWN_EX = 15, 16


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
    with t.remote_client():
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


@scenario(**FEW)
def connect_after_dup2_of_another_connection(t):
    sock, other, server = t.socket(), t.socket(), t.server()
    t.see("connect", [t.connect_and_wait(each, server.address) for each in (other, sock)])
    os.dup2(other.fileno(), sock.fileno())
    if not t.blocking:
        in_child(lambda: t.connect(other, server.address))()  # the completion
    t.see("connect again", t.connect(sock, server.address))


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


@scenario({"no handler": [False], "handler": [True]}, kinds=["ipv4"], modes=["nonblocking"])
def pending_connect_is_repeated(t, handler):
    sock, server = t.socket(), t.silent_server()
    if handler:
        handle_alarm(restart=True)
    raw = sockaddr(server.address)
    # A restart has all six argument registers as they were.
    results = [call("connect", sock, raw, len(raw), 0, 0, 0) for _ in range(2)]
    t.see("connect", results)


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
