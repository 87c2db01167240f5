# SPDX-License-Identifier: MIT
"""What the tests of --events, --learn and the summary share: commands, and the recorder."""

import json
import socket

from harness import wait_until
from harness.observe import python
from resolving import start_resolver

REMOTE, REMOTE6 = "192.0.2.2", "2001:db8::2"
PORT = 7000

PRELUDE = """
import errno
def dial(host, port=7000, family=0):
    *kind, _, address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0]
    with socket.socket(*kind) as sock:
        return errno.errorcode.get(sock.connect_ex(address), "connected")
def send(host, port=7000):
    sock = socket.socket(type=socket.SOCK_DGRAM)
    sock.sendto(b"hello", (host, port))
    return sock
def resolves(name):
    try:
        return bool(socket.getaddrinfo(name, 0))
    except socket.gaierror:
        return False
def rename(name):
    with open("/proc/self/comm", "wb") as file:
        file.write(name)
def ask(*labels):
    sock = socket.socket(type=socket.SOCK_DGRAM)
    sock.connect(("127.0.0.53", 53))
    name = b"".join(bytes([len(label)]) + label for label in labels)
    sock.send(bytes.fromhex("1234 0100 0001 0000 0000 0000") + name + bytes.fromhex("00 0001 0001"))
    sock.recv(512)
"""


def script(code):
    return python(PRELUDE + code)


def serve_names(lab, *flags):
    """The remote machine is web.test, and takes connections on PORT."""
    start_resolver(lab, "127.0.0.53", *flags)
    listen(lab)


def listen(lab):
    listener = lab.remote.socket(socket.AF_INET6)
    listener.bind(("::", PORT))
    listener.listen(64)


def parse(text):
    assert text.isascii()
    return [json.loads(line) for line in text.splitlines()]


def events(lab, name="events"):
    return parse((lab.dir / name).read_text())


def await_events(lab, count, name="events"):
    path = lab.dir / name
    wait_until(lambda: path.exists() and path.read_text().count("\n") >= count, f"{count} events")
    return events(lab, name)


def rules(lab, name="rules"):
    lines = (lab.dir / name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]
