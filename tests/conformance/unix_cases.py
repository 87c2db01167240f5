# SPDX-License-Identifier: MIT
"""unix_cases.py single|threaded GROUP: prints, as JSON, what each case of the group observed.

Nothing that is observed depends on the pid, the working directory or the process's own ids.
"""

import contextlib
import ctypes
import errno
import json
import os
import signal
import socket
import struct
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path
from socket import SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM, SOL_SOCKET

THREADED = sys.argv[1] == "threaded"
TYPES = {"stream": SOCK_STREAM, "dgram": SOCK_DGRAM, "seqpacket": SOCK_SEQPACKET}
DIRECTORY_FD = 200
# b4ns leaves an address that is too short for IP to the kernel, so most names here are longer.
NAME = "a-name-of-some-length"
libc = ctypes.CDLL(None, use_errno=True)


def unix(kind=SOCK_STREAM):
    return socket.socket(socket.AF_UNIX, kind)


def attempt(call, *args):
    try:
        return call(*args)
    except OSError as error:
        return errno.errorcode[error.errno]


def serve(name, kind=SOCK_STREAM, backlog=8):
    server = unix(kind)
    server.bind(name)
    if kind != SOCK_DGRAM:
        server.listen(backlog)
    return server


def connect_to(name, kind=SOCK_STREAM):
    client = unix(kind)
    client.connect(name)
    return client


def reach(name, kind=SOCK_STREAM):
    return attempt(lambda: connect_to(name, kind).close())


def claim(name):
    return attempt(lambda: serve(name).close())


def fork(function):
    """Run the function in a process as threaded as this one. Returns a call for its result."""
    ours, theirs = os.pipe()
    if (pid := os.fork()) == 0:
        if THREADED:
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        os.write(theirs, json.dumps(attempt(function), default=repr).encode())
        os._exit(0)
    os.close(theirs)

    def result():
        with open(ours) as pipe:
            value = json.load(pipe)
        os.waitpid(pid, 0)
        return value

    return result


def peer(sock):
    return struct.unpack("3i", sock.getsockopt(SOL_SOCKET, socket.SO_PEERCRED, 12))


def in_directory(prefix):
    os.dup2(os.open(".", os.O_PATH), DIRECTORY_FD)
    return f"{prefix}/{DIRECTORY_FD}/{NAME}"


def deep():
    """A short name, whose absolute path would not fit in an address."""
    os.makedirs("d" * 200)
    os.chdir("d" * 200)
    return NAME


def linked():
    os.symlink(os.getcwd(), "link")
    return f"link/{NAME}"


NAMES = {
    "absolute": lambda: os.path.abspath(NAME),
    "relative": lambda: NAME,
    "short": lambda: "s",
    "dot-dot": lambda: f"../{Path.cwd().name}/s",
    "symlink": linked,
    "longest": lambda: "s" * 107,
    "deep-directory": deep,
    "proc-self-fd": partial(in_directory, "/proc/self/fd"),
    "proc-thread-self-fd": partial(in_directory, "/proc/thread-self/fd"),
    "dev-fd": partial(in_directory, "/dev/fd"),
    "proc-own-pid-fd": lambda: in_directory(f"/proc/{os.getpid()}/fd"),
    "proc-self-cwd": lambda: "/proc/self/cwd/s",
    "abstract": lambda: b"\0" + NAME.encode(),
    "abstract-with-nul": lambda: b"\0a" * 10,
    "abstract-longest": lambda: b"\0" + b"n" * 107,
}


def converse(make_name, kind):
    name = make_name()
    before = reach(name, kind)
    server = serve(name, kind)
    client = connect_to(name, kind)
    client.send(b"ping")
    receiver = server if kind == SOCK_DGRAM else server.accept()[0]
    return {
        "before": before,
        "received": receiver.recvfrom(9),
        "files": [len(entry) for entry in sorted(os.listdir())],
        "again": claim(name),
    }


def reported_name(make_name):
    name = make_name()
    with serve(name) as server:
        return [server.getsockname() == name, connect_to(name).getpeername() == name]


def connect_twice():
    with serve(NAME):
        return [attempt(connect_to(NAME).connect, NAME)]


def autobind(kind):
    server, passing = serve("", kind), unix(kind)
    passing.setsockopt(SOL_SOCKET, socket.SO_PASSCRED, 1)  # connect then binds it too
    passing.connect(server.getsockname())
    return [(name[0], len(name)) for name in (server.getsockname(), passing.getsockname())]


def socket_by_descriptor():
    with serve(NAME):
        return reach(f"/proc/self/fd/{os.open(NAME, os.O_PATH)}")


def wrong_targets():
    Path("file").touch()
    os.symlink("loop", "loop")
    serve("stale").close()
    with serve("dgram", SOCK_DGRAM), unix() as idle:
        idle.bind("idle")
        names = ["file", "file/s", "loop", "stale", "dgram", "idle", "missing/s", "."]
        return {name: [call("./" * 8 + name) for call in (reach, claim)] for name in names}


def address_lengths():
    """108 bytes of path leave no room for a terminator, which Linux allows."""
    address = struct.pack("H", socket.AF_UNIX) + b"s" * 200
    seen = []
    for length in 0, 1, 2, 3, 16, 110, 111, 128, 129:
        with unix(SOCK_DGRAM) as server, unix(SOCK_DGRAM) as client:
            for call, sock in (libc.bind, server), (libc.connect, client):
                seen.append(call(sock.fileno(), address, length) and ctypes.get_errno())
    return seen


def umask(mask):
    os.umask(mask)
    with serve(NAME):
        stat = os.stat(NAME)
        return [
            oct(stat.st_mode),
            stat.st_uid - os.getuid(),
            stat.st_gid - os.getgid(),
            reach(NAME),
        ]


def directory_mode(mode):
    os.mkdir("d")
    with serve(f"d/{NAME}"):
        os.chmod("d", mode)
        return [reach(f"d/{NAME}"), claim(f"d/{NAME}2")]


def peers():
    """For the client and then the listener: what the other end is told, and the true pid."""
    server = serve(NAME)
    child = fork(lambda: [os.getpid(), peer(connect_to(NAME))])
    client = peer(server.accept()[0])
    client_pid, listener = child()
    return [(client, client_pid), (listener, os.getpid())]


def peer_ids():
    return [(uid - os.getuid(), gid - os.getgid()) for (_, uid, gid), _ in peers()]


def peer_pids():
    client, listener = (told[0] == pid for told, pid in peers())
    return {"client": client, "listener": listener}


@contextlib.contextmanager
def full_backlog():
    with serve(NAME, backlog=0) as server, connect_to(NAME):
        yield server


def backlog_waits_for_accept():
    with full_backlog() as server, serve(f"{NAME}2"):
        child = fork(lambda: [reach(NAME), os.path.exists("accepting")])
        time.sleep(0.2)
        meanwhile = reach(f"{NAME}2")
        Path("accepting").touch()
        server.accept()
        return [meanwhile, child()]


def backlog_gives_up(prepare):
    with full_backlog(), unix() as client:
        prepare(client)
        return [attempt(client.connect, NAME), os.get_blocking(client.fileno())]


def send_timeout(client):
    client.setsockopt(SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 50_000))


def alarm(_client):
    def ring(*_):
        raise OSError(errno.EINTR, "alarm")

    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, 0.2)


def become(uid, gid, groups):
    os.setgroups(groups)
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)
    libc.prctl(4, 1)  # PR_SET_DUMPABLE, as after an exec


def other_user(*identity):
    """A socket of 5:6 with mode 660, and a user who connects to it and serves one of its own."""
    server = serve(NAME)
    os.chown(NAME, 5, 6)
    os.chmod(NAME, 0o660)
    server.setblocking(False)
    become(*identity)
    own = f"{NAME}2"
    with serve(own):
        stat = os.stat(own)
        connected = [reach(NAME), attempt(lambda: peer(server.accept()[0])[1:])]
        return [connected, stat.st_uid, stat.st_gid, peer(connect_to(own))[1:]]


def effective_user():
    server = serve(NAME)
    os.chmod(NAME, 0o666)
    os.setegid(8)
    os.seteuid(7)
    with connect_to(NAME):
        return peer(server.accept()[0])[1:]


def chrooted():
    os.chroot(".")
    with serve(f"/{NAME}"):
        return [reach(f"/../{NAME}"), os.listdir("/")]


def many_calls():
    """Stops twice for a line of input, so that the pids used in between can be counted."""
    for stage, rounds in ("warm", 1), ("done", 100):
        for _ in range(rounds):
            with serve(NAME) as server:
                connect_to(server.getsockname()).close()
                os.unlink(server.getsockname())
        print(stage, file=sys.stderr, flush=True)
        input()


GROUPS = {
    "plain": {
        **{f"{n}-{t}": partial(converse, NAMES[n], TYPES[t]) for n in NAMES for t in TYPES},
        **{f"reported-{n}": partial(reported_name, NAMES[n]) for n in NAMES},
        **{f"autobind-{t}": partial(autobind, TYPES[t]) for t in TYPES},
        **{f"umask-{mask:o}": partial(umask, mask) for mask in (0, 0o27, 0o277)},
        **{f"directory-{mode:o}": partial(directory_mode, mode) for mode in (0o500, 0o600)},
        "socket-by-descriptor": socket_by_descriptor,
        "connect-twice": connect_twice,
        "wrong-targets": wrong_targets,
        "address-lengths": address_lengths,
        "peer-ids": peer_ids,
        "peer-pids": peer_pids,
        "backlog-waits": backlog_waits_for_accept,
        "backlog-nonblocking": partial(backlog_gives_up, lambda s: s.setblocking(False)),
        "backlog-timeout": partial(backlog_gives_up, send_timeout),
        "backlog-signal": partial(backlog_gives_up, alarm),
    },
    "users": {
        "root": partial(other_user, 0, 0, []),
        "owner": partial(other_user, 5, 9, []),
        "group": partial(other_user, 9, 6, []),
        "supplementary-group": partial(other_user, 9, 9, [3, 6]),
        "stranger": partial(other_user, 9, 9, []),
        "effective-user": effective_user,
        "chroot": chrooted,
    },
    "many": {"calls": many_calls},
}


def run(case):
    os.chdir(tempfile.mkdtemp(dir="."))
    os.chmod(".", 0o777)
    return case()


print(json.dumps({name: fork(partial(run, case))() for name, case in GROUPS[sys.argv[2]].items()}))
