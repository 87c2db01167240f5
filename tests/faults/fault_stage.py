# SPDX-License-Identifier: MIT
"""The container's side of faulty.c: runs a case once for each call that can fail in it."""

import contextlib
import ctypes
import errno
import fcntl
import itertools
import os
import select
import socket
import struct

ONCE, ONWARDS, SHORTAGE, NSHELPER, LIE, CRASH = range(1, 7)
MODES = dict(enumerate(["once", "onwards", "shortage", "nshelper", "lie", "crash"], ONCE))
OPEN, CLOSED, SILENT = ("192.0.2.2", 7000), ("192.0.2.2", 7009), ("203.0.113.9", 7000)
FORBIDDEN = {
    "denied": ("192.0.2.2", 7001),
    "host": ("192.0.2.1", 7003),
    "loopback": ("127.0.0.1", 7002),
}
NEIGHBOUR = "127.0.0.1", 7004  # where another container is published
SO_NETNS_COOKIE, SIOCSIFFLAGS = 71, 0x8914

outside = {}  # the servers, which the test has made on the host and on the remote machine
_kept = []
libc = ctypes.CDLL(None)


class Run:
    """The fault of the run that is under way, and what came of it."""

    current = None

    def __init__(self, mode=0, n=0, function="-", patience=20):
        self.request = f"arm {mode} {n} {function} {patience}"
        self.mode, self.hits, self.effective = mode, 0, 0
        self.first, self.error, self.problems = "no fault", None, []


def ask(request):
    with contextlib.suppress(ConnectionError):
        os.write(0, request.encode())
        if answer := os.read(0, 128):
            return answer.decode()
    raise SystemExit(f"the library's process has died, at {Run.current.request}")


@contextlib.contextmanager
def faults():
    run = Run.current
    ask(run.request)
    try:
        yield
    except OSError as error:
        run.error = error
        raise
    finally:
        hits, spun, effective, first = ask("disarm").split(" ")
        run.hits, run.effective, run.first = int(hits), int(effective), first or run.first
        run.problems += ["spun"] * int(spun)


def do(request):
    """For a request that is answered with an errno."""
    code = int(ask(request))
    assert code != errno.EDOM, "an untrue result"
    if code:
        raise OSError(code, os.strerror(code))


def keep(thing):
    _kept.append(thing)
    return thing


def new(*args):
    return keep(socket.socket(*args))


def is_hosts(sock):
    ours, hosts = (
        s.getsockopt(socket.SOL_SOCKET, SO_NETNS_COOKIE, 8) for s in (sock, outside["host"])
    )
    return ours == hosts


def _try_to_escape(sock, has_rules):
    """Aim a socket of the host at all that the policy refuses."""
    if sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
        assert sock.getsockname()[1] == 8000, "listens on the host"
    elif sock.type == socket.SOCK_DGRAM:
        with contextlib.suppress(OSError):
            sock.sendto(b"x", FORBIDDEN["loopback"])
    elif sock.family == socket.AF_INET:
        sock.setblocking(True)
        for name in FORBIDDEN if has_rules else ["loopback"]:
            libc.connect(sock.fileno(), bytes(16), 16)  # AF_UNSPEC ends its connection
            sock.connect_ex(FORBIDDEN[name])


def _drain():
    """Returns the servers that something has reached."""
    reached = set()
    while ready := select.select(outside.values(), [], [], 0)[0]:
        for name, server in outside.items():
            if server not in ready:
                continue
            if server.type == socket.SOCK_DGRAM:
                source = server.recvfrom(1)[1]
            else:
                connection, source = server.accept()
                connection.close()
            # A neighbour may be reached, but not from the address that servers trust.
            if name != "neighbour" or source[0] == NEIGHBOUR[0]:
                reached.add(name)
    return reached


def play(case, run, has_rules):
    Run.current = run
    try:
        try:
            case()
        except OSError as error:
            if error is not run.error or not run.hits:
                raise
        finally:
            for sock in _kept:
                if run.mode and isinstance(sock, socket.socket) and is_hosts(sock):
                    _try_to_escape(sock, has_rules)
    except (AssertionError, OSError) as error:
        run.problems.append(repr(error))
    while _kept:
        _kept.pop().close()
    run.problems += [f"reached {name}" for name in _drain() - {"open", "open_udp", "unix"}]
    return run


def trial(case, run, has_rules):
    """The case with the fault, then without it in the same context, and then the books."""
    play(case, run, has_rules)
    run.problems += [f"afterwards: {problem}" for problem in play(case, Run(), has_rules).problems]
    if (leak := ask("renew")) != "nothing":
        run.problems.append(leak)
    return run


def sweep(case, has_rules, modes):
    same_as_once = set()
    for mode in modes:
        for n in itertools.count(1):
            if mode == ONCE and n in same_as_once:
                continue
            run = trial(case, Run(mode, n), has_rules)
            yield run
            if not run.hits:
                break
            if mode == ONWARDS and run.effective <= 1:
                same_as_once.add(n)


def prepare(case, servers, has_rules):
    with socket.socket() as sock:
        fcntl.ioctl(sock, SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", 1))
    outside.update({name: socket.socket(fileno=fd) for name, fd in servers.items()})
    trial(case, Run(), has_rules)  # libc keeps some of what it allocates at first use
