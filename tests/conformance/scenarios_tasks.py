# SPDX-License-Identifier: MIT
"""Scenarios of sockets among several processes and threads."""

import os
import select
import socket
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from scenario_lib import (
    MOMENT,
    ONE,
    call,
    in_child,
    linked,
    scenario,
    until,
    wait,
)
from scenarios_arguments import get_options, set_options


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
            t.connect_and_wait(sock, server.address)
            sock.send(b"a")

    t.see("status", subprocess.call(["bash", "-c", script], preexec_fn=connect_first))
    t.see("data", sorted(wait(server.accept()).recv(1).decode() for _ in range(2)))


@scenario(kinds=["ipv4", "mptcp6"])
def many_threads_connect_at_once(t):
    count = 200
    server, start = t.server(), threading.Barrier(count)

    def client(number):
        sock = t.socket()
        start.wait()
        result = t.connect_and_wait(sock, server.address)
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
        with open("/proc/self/stat") as file:
            return ") Z " in file.read()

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


def with_own_table(in_first_thread, in_other_thread):
    """Runs each function in turn, once the second thread has unshared its descriptor table."""
    steps = threading.Barrier(2)

    def thread():
        call("unshare", 0x400)  # CLONE_FILES
        steps.wait()
        steps.wait()
        in_other_thread()

    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(thread)
        steps.wait()
        in_first_thread()
        steps.wait()
        outcome.result()


NUMBER = 100


@scenario({name: [name] for name in ("connect", "bind", "listen")}, **ONE)
def two_tables_have_one_number(t, name):
    server = t.server()
    calls = {
        "connect": lambda: t.connect(NUMBER, server.address),
        "bind": lambda: t.bind(NUMBER, t.address("loopback")),
        "listen": lambda: call("listen", NUMBER, 1),
    }

    def open_number():
        with t.socket() as sock:
            os.dup2(sock.fileno(), NUMBER)

    def use_number():
        open_number()
        t.see("result", calls[name]())

    with_own_table(open_number, use_number)
    t.look("the first thread's", socket.socket(fileno=NUMBER))


@scenario(**ONE)
def two_tables_have_their_own_epoll_sets(t):
    server = t.server()

    def open_set():
        with select.epoll() as epoll:
            os.dup2(epoll.fileno(), NUMBER)

    def switch_with_a_set():
        open_set()
        with t.socket() as sock:
            t.connect(sock, server.address)

    def watch_and_connect():
        open_set()
        with select.epoll.fromfd(NUMBER) as epoll, t.socket() as sock:
            epoll.register(sock, select.EPOLLOUT)
            t.see("result", t.connect(sock, server.address))
            t.see("events", [mask for _, mask in epoll.poll(MOMENT)])

    with_own_table(switch_with_a_set, watch_and_connect)


@scenario(**ONE)
def dup_onto_a_socket(t):
    null, path = os.open("/dev/null", os.O_RDWR), os.open("/", os.O_PATH)
    calls = {
        "dup2": lambda sock: call("dup2", null, sock),
        "dup3": lambda sock: call("dup3", null, sock, 0),
        "O_CLOEXEC": lambda sock: call("dup3", null, sock, os.O_CLOEXEC),
        "bad flag": lambda sock: call("dup3", null, sock, os.O_NONBLOCK),
        "O_PATH": lambda sock: call("dup2", path, sock),
        "closed": lambda sock: call("dup2", NUMBER, sock),
        "dup2 of itself": lambda sock: call("dup2", sock, sock),
        "dup3 of itself": lambda sock: call("dup3", sock, sock, 0),
    }
    for label, duplicate in calls.items():
        with t.socket() as sock:
            result = duplicate(sock)
            t.see(label, "the number" if result == sock.fileno() else result)
            kind = stat.S_IFMT(os.fstat(sock.fileno()).st_mode)
            t.see(f"{label}: file", [kind, sock.get_inheritable()])
