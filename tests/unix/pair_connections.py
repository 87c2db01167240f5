# SPDX-License-Identifier: MIT
"""pair_cases.py: plays each case, and prints a JSON line with its notes.

A case holds both ends of its connections, and asserts nothing (see sockets/stage.py). Natively
they meet over loopback TCP. Under b4ns, the case's port is published on a Unix socket, and
a route leads there from the same port of the loopback addresses.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import resource
import select
import signal
import socket
import struct
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from socket import AF_INET, AF_INET6, IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, SOL_SOCKET

import stage
from stage import MOMENT, accept, call, in_child, linked, wait

CASES = {}
AT_ONCE = 8
SETTING = {
    "port_offset": 0,
    "own": [],
    "host": [],
    "any": ["0.0.0.0", "::"],
    "loopback": ["127.0.0.1", "::1"],
}
KINDS = "ipv4", "ipv6", "mapped"


def case(rows=None, *, kinds=KINDS[:2], modes=("blocking",)):
    def add(function):
        for row, arguments in (rows or {"": ()}).items():
            name = f"{function.__name__}:{row}".rstrip(":")
            for kind, mode in ((kind, mode) for kind in kinds for mode in modes):
                CASES[f"{name}/{kind}/{mode}"] = stage.Case(
                    name, kind, mode, function, arguments, stage.FIRST_PORT + len(CASES)
                )
        return function

    return add


def carrier(sock):
    """The kernel's own name for the socket's protocol, from a call that no filter traps."""
    return os.getxattr(sock.fileno(), "system.sockprotoname")[:3].decode()


class Pair(stage.Stage):
    @property
    def service(self):
        return self.address("loopback", self.port)

    def listener(self, sock=None, backlog=512):
        sock = stage.turn_on(sock or self.socket(), socket.SO_REUSEADDR)
        assert self.bind(sock, self.address("any", self.port)) == 0
        sock.listen(backlog)
        self.notes["carrier"] = carrier(sock)
        return sock

    def client(self, sock=None):
        sock = sock or self.socket()
        assert (outcome := self.dial(sock, self.service)) in (0, ["EINPROGRESS", 0]), outcome
        assert carrier(sock) == self.notes["carrier"]
        return sock

    def pair(self):
        with self.listener() as listener:
            return self.client(), accept(listener)

    def later(self, function):
        """Runs in another process, once the caller has had a moment to block."""
        return in_child(lambda: time.sleep(MOMENT) or function())


def taken(result):
    """What accept gave, less the descriptor's number."""
    return result if isinstance(result, str) else "a socket"


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def tick(seconds, restart):
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, not restart)
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)


# Connections


@case(kinds=[*KINDS, "mptcp6"], modes=stage.MODES)
def from_start_to_end(t):
    listener = t.listener()
    t.look("listening", listener)
    client = t.client()
    served, address = wait(listener).accept()
    t.see("accept's address", [t.describe(address), address == served.getpeername()])
    t.look("client", client)
    t.look("accepted", served)
    t.see("data", linked(client, served))
    client.shutdown(socket.SHUT_WR)
    t.see(
        "half closed", [wait(served).recv(1).hex(), served.send(b"x"), wait(client).recv(1).hex()]
    )


@case()
def peers_have_ports_of_their_own(t):
    listener = t.listener()
    clients = [t.client() for _ in range(20)]
    served = [accept(listener) for _ in clients]
    t.see("clients", len({sock.getsockname() for sock in clients}))
    t.see("accepted", len({sock.getpeername() for sock in served}))


@case()
def names_in_short_buffers(t):
    for end, sock in zip(["client", "accepted"], t.pair(), strict=True):
        for name in "getsockname", "getpeername":
            for room in 0, 2, 128, -1:
                t.see(f"{end} {name} {room}", with_buffer(room, name, sock))


def with_buffer(room, name, *arguments):
    """The result, the length, the family, and whether the bytes past the room were spared."""
    buffer, length = ctypes.create_string_buffer(b"\xff" * 256), ctypes.c_int(room)
    result = call(name, *arguments, buffer, ctypes.byref(length))
    spared = set(buffer.raw[max(0, min(room, length.value)) : 256]) == {0xFF}
    return [taken(result), length.value, buffer.raw[:2].hex(), spared]


@case()
def names_outlast_fork_dup_and_the_listener(t):
    for end, sock in zip(["client", "accepted"], t.pair(), strict=True):
        names, copy = [sock.getsockname(), sock.getpeername()], sock.dup()
        sock.close()
        same = in_child(lambda c=copy, n=names: [c.getsockname(), c.getpeername()] == n)
        t.see(end, same())
        copy.detach()


@case()
def names_outlast_many_other_connections(t):
    listener = t.listener()
    first = t.client(), accept(listener)
    for _ in range(300):
        with t.client(), accept(listener):
            pass
    for end, sock in zip(["client", "accepted", "listener"], [*first, listener], strict=True):
        t.look(end, sock)


@case(modes=stage.MODES)
def epoll_before_the_switch(t):
    with select.epoll() as epoll:
        listener, client = t.socket(), t.socket()
        for sock in listener, client:
            epoll.register(sock, select.EPOLLIN | select.EPOLLET)
        t.listener(listener), t.client(client)
        served = accept(listener)
        served.send(b"x"), wait(client)
        waiting = t.client()
        wait(listener)
        events = dict(epoll.poll(stage.PATIENCE))
        t.see("events", [events.get(sock.fileno()) for sock in (listener, client)])
        waiting.close()


@case()
def duplicates_before_the_switch(t):
    listener, client = t.socket(), t.socket()
    copies = listener.dup(), client.dup()
    os.set_inheritable(client.fileno(), True)
    t.listener(listener), t.client(client)
    served = accept(copies[0])
    t.see("data", linked(served, copies[1]))
    t.look("client", client)
    t.look("copy", copies[1])


@case(modes=stage.MODES)
def connect_again(t):
    listener = t.listener()
    client = t.client()
    # TCP reports a non-blocking connect's success once more, as 0.
    t.see("next", t.connect(client, t.service) in (0, "EISCONN"))
    t.see("again", t.connect(client, t.service))
    t.see("elsewhere", t.connect(client, t.address("loopback", stage.CLOSED_PORT)))
    t.see("data", linked(client, accept(listener)))
    t.see("others", stage.poll(listener, select.POLLIN))


@case()
def calls_in_the_wrong_state(t):
    listener = t.listener()
    client, served = t.client(), accept(listener)
    for end, sock in {"listener": listener, "client": client, "accepted": served}.items():
        t.see(f"{end} bind", t.bind(sock, t.address("any", 0)))
        t.see(f"{end} connect", t.connect(sock, t.service))
        t.see(f"{end} listen", call("listen", sock, 8))
        if sock is not listener:
            t.see(f"{end} accept", call("accept", sock, None, None))
    t.see("data", linked(client, served))


def refusal(t, sock):
    outcome = t.dial(sock, t.service)
    return outcome if isinstance(outcome, str) else outcome[-1]


@case({"same": [False], "elsewhere": [True]}, modes=stage.MODES)
def refusal_and_then_another_try(t, elsewhere):
    client = t.socket()
    t.see("no server", refusal(t, client))
    t.see("disconnect", call("connect", client, bytes(16), 16))
    listener = t.listener()
    if elsewhere:
        listener = socket.create_server(t.address("loopback"), family=t.kind.family)
    address = t.address("loopback", listener.getsockname()[1])
    t.see("second", t.dial(client, address) in (0, ["EINPROGRESS", 0]))
    t.see("data", linked(client, accept(listener)))


@case({"client": [0], "accepted": [1]})
def disconnect_and_dial_again(t, end):
    listener = t.listener()
    ends = t.client(), accept(listener)
    sock, other = ends[end], ends[1 - end]
    t.see("disconnect", call("connect", sock, bytes(16), 16))
    t.see("peer", t.name(sock.getpeername))
    t.see("the other end hears", "HUP" in stage.poll(wait(other)))
    t.see("data", linked(t.client(sock), accept(listener)))


@case()
def close_and_bind_again(t):
    for turn in range(3):
        client, served = t.pair()
        t.see(f"data {turn}", linked(client, served))
        t.see(f"closed {turn}", refusal(t, t.socket()))


@case()
def bound_but_not_listening(t):
    sock = t.socket()
    t.see("bind", t.bind(sock, t.address("any", t.port)))
    t.notes["carrier"] = carrier(sock)
    t.see("name", t.name(sock.getsockname))
    t.see("visit", refusal(t, t.socket()))
    t.see("accept", call("accept", sock, None, None))


@case(modes=stage.MODES)
def own_port(t):
    """The one case without a route."""
    client, served = t.pair()
    t.look("client", client)
    t.see("data", linked(client, served))


@case({"ipv4-first": [AF_INET, AF_INET6], "ipv6-first": [AF_INET6, AF_INET]}, kinds=["ipv4"])
def both_families_bind_one_port(t, *families):
    listeners = [socket.create_server(("", t.port), family=family) for family in families]
    t.notes["carrier"] = carrier(listeners[0])
    t.see("names", [t.name(sock.getsockname) for sock in listeners])
    client = t.client()
    ready, _, _ = select.select(listeners, [], [], stage.PATIENCE)
    t.see("data", linked(client, accept(ready[0])))


@case({"plain": [], "reuseport": [socket.SO_REUSEPORT]})
def second_bind_of_one_family(t, *options):
    first, second = (stage.turn_on(t.socket(), *options) for _ in range(2))
    t.listener(first)
    t.see("bind", t.bind(second, t.address("any", t.port)))


# accept

ACCEPT_FLAGS = {
    "none": [0],
    "nonblock": [socket.SOCK_NONBLOCK],
    "cloexec": [socket.SOCK_CLOEXEC],
    "unknown": [1],
}


@case(ACCEPT_FLAGS, kinds=["ipv4"], modes=stage.MODES)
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
    visitor = t.later(lambda: t.client().send(b"x"))
    fd = call("accept4", listener, None, None, flags)
    t.see("data", [visitor(), os.read(wait(fd), 1).hex()])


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
    visitor = t.later(lambda: t.client().send(b"x")) if restart else None
    tick(MOMENT / 5, restart)
    t.see("accept", taken(call("accept", listener, None, None)))
    signal.setitimer(signal.ITIMER_REAL, 0)
    t.see("then", visitor() if restart else linked(t.client(), accept(listener)))


@case(kinds=["ipv4"])
def interrupted_accept_lets_go_of_the_listener(t):
    with t.listener() as listener:
        tick(MOMENT / 5, restart=False)
        t.see("accept", call("accept", listener, None, None))
        signal.setitimer(signal.ITIMER_REAL, 0)
    t.see("bound again", linked(*t.pair()))


@case(RESTART, kinds=["ipv4"], modes=stage.MODES)
def storm_of_signals_loses_no_connection(t, restart):
    listener, count, numbers = t.listener(), 200, []

    def visit():
        tick(0.0005, restart=True)
        for number in range(count):
            with t.client() as client:
                client.send(bytes([number]))
        signal.setitimer(signal.ITIMER_REAL, 0)

    visitor = in_child(visit)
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
    t.see("left over", [visitor(), stage.poll(listener, select.POLLIN)])


@case({"one": [1], "two": [2]}, kinds=["ipv4"], modes=stage.MODES)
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
        t.see(f"ready {number}", stage.poll(listener, select.POLLIN))
        t.see(f"data {number}", linked(client, listener.accept()[0]))
    t.see("left over", stage.poll(listener, select.POLLIN))


# Options

OPTIONS = {
    "TCP_NODELAY": (IPPROTO_TCP, 1),
    "TCP_CORK": (IPPROTO_TCP, 1),
    "TCP_KEEPIDLE": (IPPROTO_TCP, 77),
    "TCP_KEEPINTVL": (IPPROTO_TCP, 7),
    "TCP_KEEPCNT": (IPPROTO_TCP, 3),
    "TCP_USER_TIMEOUT": (IPPROTO_TCP, 7000),
    "TCP_NOTSENT_LOWAT": (IPPROTO_TCP, 16384),
    "IP_TOS": (IPPROTO_IP, 0x10),
    "IP_TTL": (IPPROTO_IP, 7),
    "IPV6_TCLASS": (IPPROTO_IPV6, 0x20),
    "IPV6_UNICAST_HOPS": (IPPROTO_IPV6, 7),
    "IPV6_V6ONLY": (IPPROTO_IPV6, 1),
    "SO_KEEPALIVE": (SOL_SOCKET, 1),
    "SO_REUSEPORT": (SOL_SOCKET, 1),
    "SO_RCVBUF": (SOL_SOCKET, 50000),
}


def put(sock, level, option, value):
    return call("setsockopt", sock, level, option, ctypes.byref(ctypes.c_int(value)), 4)


def get(sock, level, option, room=4):
    value, length = ctypes.create_string_buffer(max(room, 1)), ctypes.c_int(room)
    result = call("getsockopt", sock, level, option, value, ctypes.byref(length))
    return result or value.raw[: length.value].hex()


def set_options(t, label, sock):
    for name, (level, value) in OPTIONS.items():
        t.see(f"{label} set {name}", put(sock, level, getattr(socket, name), value))
    return sock


def see_options(t, label, sock, but=()):
    for name, (level, _) in OPTIONS.items():
        if name not in but:
            t.see(f"{label} {name}", get(sock, level, getattr(socket, name)))


@case()
def options_left_alone(t):
    for end, sock in zip(["client", "accepted"], t.pair(), strict=True):
        see_options(t, end, sock, but=["SO_RCVBUF"])


@case()
def options_before_the_switch(t):
    listener = t.listener(set_options(t, "listener", t.socket()))
    client = t.client(set_options(t, "client", t.socket()))
    see_options(t, "listener", listener)
    see_options(t, "client", client)
    see_options(t, "accepted", accept(listener))


@case()
def options_after_the_switch(t):
    listener = t.listener()
    client, earlier = t.client(), accept(listener)
    set_options(t, "listener", listener)
    other, later = t.client(), accept(listener)
    see_options(t, "accepted later", later)
    see_options(t, "accepted earlier", earlier, but=["SO_RCVBUF"])
    see_options(t, "client", set_options(t, "client", client))
    see_options(t, "another client", other, but=["SO_RCVBUF"])
    see_options(t, "accepted", set_options(t, "accepted", earlier))


@case()
def odd_options(t):
    client, _served = t.pair()
    idle, delay = socket.TCP_KEEPIDLE, socket.TCP_NODELAY
    t.see("out of range", [put(client, IPPROTO_TCP, idle, 0), get(client, IPPROTO_TCP, idle)])
    t.see("unknown", [put(client, IPPROTO_TCP, 999, 1), get(client, IPPROTO_TCP, 999)])
    t.see("short value", call("setsockopt", client, IPPROTO_TCP, delay, b"\1", 1))
    t.see("no value", call("setsockopt", client, IPPROTO_TCP, delay, None, 4))
    for value in 5, 0, 1:
        t.see(f"{value}", [put(client, IPPROTO_TCP, delay, value), get(client, IPPROTO_TCP, delay)])
    t.see("buffers", [get(client, IPPROTO_TCP, delay, room) for room in (0, 1, 64, -1)])
    client.setsockopt(IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
    t.see("congestion", get(client, IPPROTO_TCP, socket.TCP_CONGESTION, 16))
    t.see("quickack", put(client, IPPROTO_TCP, socket.TCP_QUICKACK, 1))
    t.see("source routes", get(client, IPPROTO_IP, socket.IP_OPTIONS, 40))  # sshd asks


@case()
def options_of_listeners(t):
    listener = t.listener()
    for name in "TCP_DEFER_ACCEPT", "TCP_FASTOPEN":
        option = getattr(socket, name)
        t.see(name, [put(listener, IPPROTO_TCP, option, 1), get(listener, IPPROTO_TCP, option)])


@case()
def what_the_socket_says_it_is(t):
    listener = t.listener()
    ends = {"listener": listener, "client": t.client(), "accepted": accept(listener)}
    for end, sock in ends.items():
        for name in "SO_DOMAIN", "SO_PROTOCOL", "SO_TYPE", "SO_ACCEPTCONN", "SO_ERROR":
            t.see(f"{end} {name}", get(sock, SOL_SOCKET, getattr(socket, name)))
        info = get(sock, IPPROTO_TCP, socket.TCP_INFO, 104)
        t.see(f"{end} TCP_INFO", [len(info) // 2, info[:2]])
        t.see(f"{end} TCP_MAXSEG", sock.getsockopt(IPPROTO_TCP, socket.TCP_MAXSEG) >= 536)


# Calls that are not trapped, and other sockets


@case(kinds=["ipv4"])
def data_calls(t):
    client, served = t.pair()
    raw = stage.sockaddr(t.service)
    t.see("sendto with an address", call("sendto", client, b"x", 1, 0, raw, len(raw)))
    served.send(b"x")
    t.see("recvfrom's address", client.recvfrom(1)[1] is None)
    t.see("a peer's credentials", get(client, SOL_SOCKET, socket.SO_PEERCRED, 12)[-8:] != "f" * 8)
    client.setsockopt(SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 0))
    client.close()
    stage.wait(served, select.POLLRDHUP)
    t.see("abort", stage.so_error(served))


@case(
    {"tcp": [AF_INET], "path": [socket.AF_UNIX], "abstract": [socket.AF_UNIX, "\0"]}, kinds=["ipv4"]
)
def ordinary_sockets(t, family, prefix=""):
    _ends = t.pair()
    listener, client = socket.socket(family), socket.socket(family)
    listener.bind(("127.0.0.1", 0) if family == AF_INET else f"{prefix}ordinary-{t.port}")
    listener.listen()
    threading.Timer(MOMENT, client.connect, [listener.getsockname()]).start()
    served, address = listener.accept()
    t.see("address", address == client.getsockname())
    t.see("kind", [carrier(served), get(served, SOL_SOCKET, socket.SO_DOMAIN)])
    t.see("option", put(served, IPPROTO_TCP, socket.TCP_NODELAY, 1))
    t.see("read back", get(served, IPPROTO_TCP, socket.TCP_NODELAY))
    t.see("data", linked(client, served))


def play(name):
    def give_up(*_):
        t.notes["exception"] = "it hangs"
        report()

    def report():
        os.write(1, f"{json.dumps([name, t.notes])}\n".encode())
        os._exit(0)

    t = Pair(CASES[name], SETTING)
    # A watchdog thread would change how b4ns treats the process, and cases use the real timer.
    signal.signal(signal.SIGTERM, give_up)
    try:
        CASES[name].function(t, *CASES[name].arguments)
    except Exception:
        t.see("exception", traceback.format_exc(limit=-3))
    report()


def main():
    names, running = list(CASES), {}
    while names or running:
        if names and len(running) < AT_ONCE:
            name = names.pop()
            if (pid := os.fork()) == 0:
                play(name)
            running[os.pidfd_open(pid)] = pid
            continue
        ended, _, _ = select.select(list(running), [], [], 2 * stage.PATIENCE)
        for pidfd in ended:
            os.waitpid(running.pop(pidfd), 0)
            os.close(pidfd)
        for pid in [] if ended else running.values():
            os.kill(pid, signal.SIGTERM)


if __name__ == "__main__":
    main()
