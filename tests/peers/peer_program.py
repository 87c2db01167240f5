# SPDX-License-Identifier: MIT
"""Runs in a container: calls the function that each line of input names, and prints the result."""

import contextlib
import errno
import json
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

SO_NETNS_COOKIE = 71
listeners, clients = [], []


def converse(sock, name, client):
    """Say who we are and who they are, echo, and say a last word after their half-close."""
    with sock, contextlib.suppress(OSError):
        sock.sendall(f"{name} {client}\n".encode())
        while data := sock.recv(1 << 16):
            sock.sendall(data)
        sock.sendall(b"bye")


def accept(listener, name):
    with contextlib.suppress(OSError):
        while True:
            sock, (client, *_) = listener.accept()
            clients.append(client.removeprefix("::ffff:"))
            threading.Thread(target=converse, args=(sock, name, clients[-1]), daemon=True).start()


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def listen(name, port, address="::", reuse_port=False):
    listener = socket.create_server(
        (address, port),
        family=family_of(address),
        backlog=1024,
        reuse_port=reuse_port,
        dualstack_ipv6=address == "::",
    )
    thread = threading.Thread(target=accept, args=(listener, name), daemon=True)
    thread.start()
    listeners.append((listener, thread))


def close():
    """Close the oldest listener."""
    listener, thread = listeners.pop(0)
    listener.shutdown(socket.SHUT_RD)
    thread.join()
    listener.close()


def accepted():
    return clients


def network_of(sock):
    return sock.getsockopt(socket.SOL_SOCKET, SO_NETNS_COOKIE, 8).hex()


def connect_to(address, port, timeout=10):
    with socket.socket(family_of(address)) as sock:
        sock.settimeout(timeout)
        try:
            sock.connect((address, port))
            server, seen_as = sock.makefile().readline().split()
            result = {"server": server, "seen_as": seen_as, "peer": sock.getpeername()[:2]}
        except OSError as error:
            result = {"server": errno.errorcode[error.errno or errno.ETIMEDOUT]}
        return result | {"network": network_of(sock)}


def connect_at_once(address, port, count):
    """Connect them all before hearing any, and return who answered each."""
    socks = [socket.create_connection((address, port), 20) for _ in range(count)]
    print("all connected", file=sys.stderr)
    return [sock.makefile().readline().split()[0] for sock in socks]


def transfer(address, port, size):
    """Send random bytes and half-close. Returns whether they came back, and the last word."""
    data = os.urandom(size)
    with socket.create_connection((address, port), 20) as sock, ThreadPoolExecutor() as pool:
        pool.submit(lambda: (sock.sendall(data), sock.shutdown(socket.SHUT_WR)))
        reader = sock.makefile("rb")
        reader.readline()
        return [reader.read(size) == data, reader.read().decode()]


for line in sys.stdin:
    function, args, options = json.loads(line)
    print(json.dumps(globals()[function](*args, **options)), flush=True)
