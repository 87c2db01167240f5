# SPDX-License-Identifier: MIT
"""A container that is busy while its worker dies. It answers each line of input with one of JSON.

Arguments: the remote address, and ports to serve. There, 7000 echoes and 7001 is denied.
"""

import collections
import contextlib
import errno
import json
import socket
import sys
import threading

remote, *ports = sys.argv[1:]
outcomes = collections.Counter()
stop = threading.Event()


def connect(port):
    with socket.socket() as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1, 0, 0, 0, 0, 0, 0, 0]))
        return errno.errorcode.get(sock.connect_ex((remote, port)), "connected")


def load(port):
    while not stop.wait(0.001):
        outcomes[f"{port} {connect(port)}"] += 1


def tell_names(listener):
    while True:
        with contextlib.suppress(OSError):
            client, _ = listener.accept()
            if client.fileno() == 0:  # see b4ns_journal_new(3)
                client.detach()
                continue
            with client:
                client.sendall(b"%d %d" % (listener.getsockname()[1], client.getsockname()[1]))


def start(function, argument):
    thread = threading.Thread(target=function, args=[argument], daemon=True)
    thread.start()
    return thread


def check():
    lasting.sendall(b"!")
    return [lasting.recv(1).decode(), connect(7000), connect(7001)]


def finish():
    stop.set()
    for thread in loaders:
        thread.join()
    return outcomes


lasting = socket.create_connection((remote, 7000))
for port in ports:
    start(tell_names, socket.create_server(("", int(port))))
loaders = [start(load, port) for port in (7000, 7001)]
for line in sys.stdin:
    print(json.dumps({"check": check, "finish": finish}[line.strip()]()), flush=True)
