# SPDX-License-Identifier: MIT
"""Cases of accept."""

import contextlib
import ctypes
import fcntl
import os
import resource
import select
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from socket import SOL_SOCKET

import scenario_lib
from pair_lib import case, refusal, taken, with_buffer
from scenario_lib import MOMENT, accept, call, in_child, linked, wait


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def tick(seconds, restart):
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, not restart)
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)


ACCEPT_FLAGS = {
    "none": [0],
    "nonblock": [socket.SOCK_NONBLOCK],
    "cloexec": [socket.SOCK_CLOEXEC],
    "unknown": [1],
}


@case(ACCEPT_FLAGS, kinds=["ipv4"], modes=scenario_lib.MODES)
def accept4_flags(t, flags):
    listener = t.listener()
    client = t.client()
    free = os.dup(0)
    os.close(free)
    fd = call("accept4", listener, None, None, flags)
    if isinstance(fd, str):
        t.see("refused, and nothing lost", [fd, linked(client, accept(listener))])
    else:
        t.see("flags", [fcntl.fcntl(fd, command) for command in (fcntl.F_GETFL, fcntl.F_GETFD)])
        t.see("the lowest number", fd == free)
        t.see("data", linked(client, fd))


@case()
def accept_address_buffers(t):
    listener = t.listener()
    for room in 0, 2, 8, 128, -1:
        with t.client():
            t.see(f"room {room}", with_buffer(room, "accept", listener))
    before, bad = descriptors(), ctypes.c_void_p(8)
    for label, arguments in {
        "no length": [ctypes.create_string_buffer(128), None],
        "bad address": [bad, ctypes.byref(ctypes.c_int(128))],
    }.items():
        with t.client():
            t.see(label, call("accept", listener, *arguments))
    t.see("descriptors left behind", descriptors() - before)
    with t.client():
        t.see("no address, bad length", taken(call("accept", listener, None, bad)))


@case(modes=["nonblocking"])
def accept_with_nobody_there(t):
    listener = t.listener()
    t.see("accept", call("accept", listener, None, None))
    t.see("accept4", call("accept4", listener, None, None, 0))


@case({"plain": [0], "nonblock-flag": [socket.SOCK_NONBLOCK]})
def accept_waits(t, flags):
    listener = t.listener()
    child = t.later(lambda: t.client().send(b"x"))
    fd = call("accept4", listener, None, None, flags)
    t.see("data", [child(), os.read(wait(fd), 1).hex()])


@case({"before": [True], "after": [False]}, kinds=["ipv4"])
def accept_times_out(t, early):
    def limit(sock):
        sock.setsockopt(SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("2l", 0, 100_000))
        return sock

    listener = t.listener(limit(t.socket())) if early else limit(t.listener())
    start = time.monotonic()
    t.see("accept", [call("accept", listener, None, None), time.monotonic() - start > 0.09])
    client, served = t.client(), accept(listener)
    t.see("inherited", served.getsockopt(SOL_SOCKET, socket.SO_RCVTIMEO, 16).hex())
    t.see("data", linked(client, served))


@case(kinds=["ipv4"])
def accept_of_a_client_that_has_left(t):
    listener = t.listener()
    with t.client() as client:
        client.send(b"x")
    served, address = listener.accept()
    t.see("accepted", [t.describe(address), served.recv(2).hex(), served.recv(2).hex()])


@case(kinds=["ipv4"])
def shutdown_wakes_accept(t):
    listener = t.listener()
    stopper = t.later(lambda: call("shutdown", listener, socket.SHUT_RDWR))
    t.see("accept", [call("accept", listener, None, None), stopper()])


@case({"threads": [True], "processes": [False]}, kinds=["ipv4"])
def several_wait_in_accept(t, threads):
    listener = t.listener()

    def serve():
        return listener.accept()[0].recv(1)[0]

    with ThreadPoolExecutor(8) as pool:
        results = [pool.submit(serve).result if threads else in_child(serve) for _ in range(8)]
        time.sleep(MOMENT)
        for number in range(8):
            t.client().send(bytes([number]))
        t.see("served", sorted(result() for result in results))


@case(kinds=["ipv4"])
def killed_waiter_takes_no_connection(t):
    listener = t.listener()
    if (pid := os.fork()) == 0:
        listener.accept()
        os._exit(0)
    time.sleep(MOMENT)
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    t.see("data", linked(t.client(), accept(listener)))
    listener.close()
    t.see("closed", refusal(t, t.socket()))


RESTART = {"restart": [True], "interrupt": [False]}


@case(RESTART, kinds=["ipv4"])
def signal_during_accept(t, restart):
    listener = t.listener()
    child = t.later(lambda: t.client().send(b"x")) if restart else None
    tick(MOMENT / 5, restart)
    t.see("accept", taken(call("accept", listener, None, None)))
    signal.setitimer(signal.ITIMER_REAL, 0)
    t.see("then", child() if restart else linked(t.client(), accept(listener)))


@case(kinds=["ipv4"])
def interrupted_accept_lets_go_of_the_listener(t):
    with t.listener() as listener:
        tick(MOMENT / 5, restart=False)
        t.see("accept", call("accept", listener, None, None))
        signal.setitimer(signal.ITIMER_REAL, 0)
    t.see("bound again", linked(*t.pair()))


@case(RESTART, kinds=["ipv4"], modes=scenario_lib.MODES)
def storm_of_signals_loses_no_connection(t, restart):
    listener, count, numbers = t.listener(), 200, []

    def connect_all():
        tick(0.0005, restart=True)
        for number in range(count):
            with t.client() as client:
                client.send(bytes([number]))
        signal.setitimer(signal.ITIMER_REAL, 0)

    child = in_child(connect_all)
    before = descriptors()
    tick(0.0003, restart)
    with contextlib.suppress(TimeoutError):
        while len(numbers) < count:
            fd = call("accept", wait(listener), None, None)
            if fd != "EINTR":
                assert not isinstance(fd, str), fd
                numbers += os.read(wait(fd), 1) or [-1]
                os.close(fd)
    signal.setitimer(signal.ITIMER_REAL, 0)
    t.see("descriptors left behind", descriptors() - before)
    t.see("lost or extra", sorted(set(numbers) ^ set(range(count))))
    t.see("left over", [child(), scenario_lib.poll(listener, select.POLLIN)])


@case({"one": [1], "two": [2]}, kinds=["ipv4"], modes=scenario_lib.MODES)
def full_descriptor_table_loses_no_connection(t, count):
    listener = t.listener()
    clients = [t.client() for _ in range(count)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    os.close(free := os.dup(0))
    resource.setrlimit(resource.RLIMIT_NOFILE, (free, limits[1]))
    t.see("accept", [call("accept", listener, None, None) for _ in range(3)])
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    for number, client in enumerate(clients):
        # An event loop asks only when the listener is readable.
        t.see(f"ready {number}", scenario_lib.poll(listener, select.POLLIN))
        t.see(f"data {number}", linked(client, listener.accept()[0]))
    t.see("left over", scenario_lib.poll(listener, select.POLLIN))
