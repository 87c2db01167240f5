# SPDX-License-Identifier: MIT
"""A program that confines itself with Landlock. Each mode prints its findings as JSON.

sandboxed.py tcp ADDRESS PORT OWN_PORT      asks for the rights that the ABI has
sandboxed.py scope                          asks for the abstract Unix scope, whatever the ABI
sandboxed.py files                          two layers, seen from a thread, a child and an exec
sandboxed.py move                           renames and links between directories
sandboxed.py launch PORT COMMAND...         runs a command that may connect to that port alone
"""

import ctypes
import errno
import json
import os
import socket
import struct
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
MAKE_DIR, MAKE_FIFO, REFER = 1 << 7, 1 << 10, 1 << 13
BIND_TCP, CONNECT_TCP = 1, 2
RULE_PATH_BENEATH, RULE_NET_PORT = 1, 2
SCOPE_ABSTRACT_UNIX = 1
PR_SET_NO_NEW_PRIVS = 38

libc = ctypes.CDLL(None, use_errno=True)


def call(number, *args):
    result = libc.syscall(number, *(ctypes.c_long(a) if isinstance(a, int) else a for a in args))
    if result < 0:
        raise OSError(ctypes.get_errno(), "Landlock")
    return result


def abi():
    try:
        return call(CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def restrict(files=0, network=0, scoped=0, port=None, beneath=None):
    ruleset = call(CREATE_RULESET, struct.pack("3Q", files, network, scoped), 24, 0)
    if port:
        call(ADD_RULE, ruleset, RULE_NET_PORT, struct.pack("2Q", CONNECT_TCP, port), 0)
    if beneath:
        rule = struct.pack("=Qi", files, os.open(beneath, os.O_PATH))
        call(ADD_RULE, ruleset, RULE_PATH_BENEATH, rule, 0)
    libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call(RESTRICT_SELF, ruleset, 0)


def outcome(action, *args):
    try:
        action(*args)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


def tcp(address, port, own_port):
    inside = socket.create_server(("127.0.0.1", 0))
    offered = abi() >= 4
    restrict(MAKE_DIR, BIND_TCP | CONNECT_TCP if offered else 0)
    attempts = [
        outcome(socket.socket().connect, (address, int(port))),
        outcome(socket.socket().connect, inside.getsockname()),
        outcome(socket.socket().bind, ("", int(own_port))),
        outcome(socket.socket().bind, ("127.0.0.1", 0)),
    ]
    return {"offered": offered, "tcp": sorted(set(attempts)), "mkdir": outcome(os.mkdir, "new")}


def scope():
    # Beside a second thread, and with a name as long as an IP address, a helper connects.
    name = f"\0outside-of-the-domain-{os.getpid()}"
    server = socket.socket(socket.AF_UNIX)
    server.bind(name)
    server.listen()
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    restricted = outcome(restrict, 0, 0, SCOPE_ABSTRACT_UNIX)
    return [restricted, outcome(socket.socket(socket.AF_UNIX).connect, name)]


def make_files():
    stem = os.urandom(8).hex()
    return [outcome(os.mkdir, f"{stem}.dir"), outcome(os.mkfifo, f"{stem}.fifo")]


def files():
    with ThreadPoolExecutor(1) as earlier:
        earlier.submit(int).result()
        restrict(MAKE_DIR)
        seen = {"earlier thread": earlier.submit(make_files).result()}
    with ThreadPoolExecutor(1) as later:
        seen["later thread"] = later.submit(make_files).result()
    reader, writer = os.pipe()
    if os.fork() == 0:
        restrict(MAKE_FIFO)
        os.dup2(writer, 1)
        os.execv(sys.executable, [sys.executable, __file__, "make_files"])
    os.wait()
    return seen | {"child": json.loads(os.read(reader, 99)), "parent": make_files()}


def move():
    for directory in "granted/from/directory", "granted/to", "other":
        os.makedirs(directory)
    os.mknod("granted/from/file")
    restrict(REFER, beneath="granted")
    return {
        "link": outcome(os.link, "granted/from/file", "granted/to/link"),
        "file": outcome(os.rename, "granted/from/file", "granted/to/file"),
        "directory": outcome(os.rename, "granted/from/directory", "granted/to/directory"),
        "out": outcome(os.rename, "granted/to", "other/to"),
    }


def launch(port, *command):
    restrict(network=BIND_TCP | CONNECT_TCP, port=int(port))
    os.execvp(command[0], command)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
