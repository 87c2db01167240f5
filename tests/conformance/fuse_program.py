# SPDX-License-Identifier: MIT
"""A program with its own FUSE server, which uses the network for each request, as sshfs does.

fuse_program.py MODE ADDRESS PORT [ARG]

Standard input is the device of the mount at ./served-by-fuse. Each address is as long as an
IP address, or the worker would let the kernel make the call.
"""

import ctypes
import errno
import json
import os
import signal
import socket
import stat
import struct
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

LOOKUP, FORGET, GETATTR, MKNOD, OPEN, FLUSH = 1, 2, 3, 8, 14, 25
INIT, INTERRUPT, BATCH_FORGET = 26, 36, 42
ROOT, FILE = 1, 2
HEADER_BYTES, MKNOD_BYTES = 40, 16

nodes = {b"file\0": FILE}
answering, asked = threading.Event(), threading.Event()


def attributes(node):
    mode = {ROOT: stat.S_IFDIR, FILE: stat.S_IFREG}.get(node, stat.S_IFSOCK)
    return struct.pack("=6Q10I", node, 0, 0, 0, 0, 0, 0, 0, 0, mode | 0o777, 1, 0, 0, 0, 0, 0)


def entry(name):
    """It is valid for no time, so each use of the name is a request."""
    return struct.pack("=4Q8x", nodes[name], 0, 0, 0) + attributes(nodes[name])


def reply_to(opcode, node, body):
    """A reply's body, or an errno."""
    if opcode == INIT:
        return struct.pack("=4I2HI40x", 7, 31, 0, 0, 0, 0, 4096)
    if opcode == GETATTR:
        return bytes(16) + attributes(node)
    if opcode == OPEN:
        return bytes(16)
    if opcode == FLUSH:
        return b""
    if opcode == MKNOD:
        nodes[body[MKNOD_BYTES:]] = ROOT + 1 + len(nodes)
        return entry(body[MKNOD_BYTES:])
    if opcode == LOOKUP:
        return entry(body) if body in nodes else errno.ENOENT
    return errno.ENOSYS


def serve(remote):
    while True:
        request = os.read(0, 1 << 16)
        _, opcode, unique, node = struct.unpack_from("=IIQQ", request)
        if opcode in (FORGET, BATCH_FORGET, INTERRUPT):
            continue
        if opcode != INIT:
            asked.set()
            answering.wait()
            socket.create_connection(remote).close()
        reply = reply_to(opcode, node, request[HEADER_BYTES:])
        error, body = (-reply, b"") if isinstance(reply, int) else (0, reply)
        os.write(0, struct.pack("=IiQ", 16 + len(body), error, unique) + body)


def outcome(action, *args):
    try:
        action(*args)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


def unix(kind=socket.SOCK_STREAM):
    return socket.socket(socket.AF_UNIX, kind)


def listener(path, backlog=8):
    sock = unix()
    sock.bind(path)
    sock.listen(backlog)
    return sock


def queued(server):
    server.setblocking(False)
    count = 0
    while outcome(server.accept) == "ok":
        count += 1
    return count


def calls():
    server, full = listener("served-by-fuse/server"), listener("served-by-fuse/full", 0)
    hurried = socket.SOCK_STREAM | socket.SOCK_NONBLOCK
    seen = {
        "connect": outcome(unix().connect, "served-by-fuse/server"),
        "non-blocking": outcome(unix(hurried).connect, "served-by-fuse/server"),
        "missing": outcome(unix().connect, "served-by-fuse/missing"),
        "taken": outcome(unix().bind, "served-by-fuse/server"),
        "wrong type": outcome(unix(socket.SOCK_DGRAM).connect, "served-by-fuse/server"),
        "last place": outcome(unix().connect, "served-by-fuse/full"),
        "no place": outcome(unix(hurried).connect, "served-by-fuse/full"),
    }
    threading.Timer(0.5, full.accept).start()
    seen["waits for a place"] = outcome(unix().connect, "served-by-fuse/full")
    os.chdir("served-by-fuse")
    seen["from within"] = outcome(unix().connect, "./././././server")
    return seen | {"queued": queued(server)}


def signals():
    """A call that is restarted many times while the server is slow takes effect once."""
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, False)
    server, client = unix(), unix()
    seen = []
    for action in server.bind, client.connect:
        answering.clear()
        threading.Timer(0.6, answering.set).start()
        signal.setitimer(signal.ITIMER_REAL, 0.03, 0.03)
        seen.append(outcome(action, "served-by-fuse/server"))
        signal.setitimer(signal.ITIMER_REAL, 0)
        server.listen()
    return [*seen, queued(server)]


def killed():
    """A caller is killed while the server has its request, and the server goes on."""
    answering.clear()
    child = os.fork()
    if child == 0:
        threading.Thread(target=signal.pause, daemon=True).start()
        unix().connect("served-by-fuse/missing")
    asked.wait()
    os.kill(child, signal.SIGKILL)
    time.sleep(0.2)
    answering.set()
    return [os.WTERMSIG(os.wait()[1]), outcome(unix().connect, "served-by-fuse/missing")]


def regular_file():
    """Each close of the file asks the server, even the close of a copy in another process."""
    file, sock = os.open("served-by-fuse/file", os.O_RDONLY), unix()
    os.dup2(file, sock.fileno())
    os.dup2(file, 2)
    libc = ctypes.CDLL(None, use_errno=True)
    libc.getpeername(2, ctypes.create_string_buffer(16), ctypes.byref(ctypes.c_int(16)))
    seen = [errno.errorcode[ctypes.get_errno()], os.path.sameopenfile(file, sock.fileno())]
    for number in file, sock.detach(), 2:
        os.close(number)
    return seen


def connect_at_once(count):
    """Connects at once, while the server answers none. The first outcome lets it go on."""

    def connect(_):
        seen = outcome(unix().connect, "served-by-fuse/missing")
        answering.set()
        return seen

    answering.clear()
    with ThreadPoolExecutor(int(count)) as pool:
        seen = list(pool.map(connect, range(int(count))))
    return {name: seen.count(name) for name in seen}


if __name__ == "__main__":
    mode, address, port, *arguments = sys.argv[1:]
    answering.set()
    threading.Thread(target=serve, args=[(address, int(port))], daemon=True).start()
    print(json.dumps(globals()[mode](*arguments)), flush=True)
    os._exit(0)
