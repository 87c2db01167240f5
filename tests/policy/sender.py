# SPDX-License-Identifier: MIT
"""A container on a bridge that sends what it is told to, and the bridge that hears it."""

import json
import socket
import subprocess

from harness.observe import python

OUTSIDE = {4: "203.0.113.7", 6: "2001:db8:f::7"}  # behind the container's gateway
PORT = 7000

# A datagram needs no call but socket, so the first one races with the firewall.
_SENDER = """
import errno, json

def attempt(kind, address, port):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.socket(family, socket.SOCK_STREAM if kind == "tcp" else socket.SOCK_DGRAM) as sock:
        if kind == "tcp":
            sock.setblocking(False)
            sock.connect((address, port))
        if kind == "device":
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
        sock.sendto(b"hello", (address, port))

def outcome(*request):
    try:
        attempt(*request)
    except OSError as error:
        return "sent" if error.errno == errno.EINPROGRESS else errno.errorcode[error.errno]
    return "sent"

for line in sys.stdin:
    print(json.dumps([outcome(*request) for request in json.loads(line)]))
"""
SENDER = python(_SENDER)


def send(container, *requests):
    """The outcome of each (kind, address, port), which is "sent" or an errno's name."""
    before = container.stdout.count("\n")
    container.send(json.dumps(requests) + "\n")
    container.until(lambda: container.stdout.count("\n") > before, "an answer")
    return json.loads(container.stdout.splitlines()[-1])


def udp(container, address=OUTSIDE[4], port=PORT):
    return send(container, ("udp", address, port))[0]


def listener(bridge):
    """A socket that gets the datagrams for OUTSIDE."""
    bridge.ip(*(f"addr add {address} dev lo" for address in OUTSIDE.values()))
    sock = bridge.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    sock.bind(("::", PORT))
    return sock


def heard(sock):
    """Whether a datagram has arrived. A veth delivers within the send."""
    sock.settimeout(0.2)
    try:
        return sock.recv(100) == b"hello"
    except TimeoutError:
        return False


def tables(pod):
    with pod.entered():
        return subprocess.check_output(["nft", "list", "tables"], text=True).split()[2::3]
