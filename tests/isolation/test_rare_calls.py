# SPDX-License-Identifier: MIT
"""Calls that few programs make, most of them on a socket of the host that was inherited."""

import socket

import pytest

PROGRAM = """
import errno, sys
from socket import *
remote, remote6 = sys.argv[1:3]
raw, listener = (socket(fileno=int(fd)) for fd in sys.argv[3:5])
def connected(): return create_connection((remote, 7000))
def bound(ip, *kind): s = socket(*kind); s.bind((ip, 0)); return s
try:
    eval(sys.argv[5])
    print("done")
except OSError as error:
    print(errno.errorcode[error.errno])
"""
EXPERIMENTAL_PROTOCOL = 253

# The call, how it ends natively, and how under b4ns.
CASES = {
    "raw-to-outside": ("raw.connect((remote, 0))", "done", "done"),
    "raw-to-loopback": ("raw.connect(('127.0.0.1', 0))", "done", "EACCES"),
    "raw-to-wildcard": ("raw.connect(('0.0.0.0', 0))", "done", "EACCES"),
    "raw-bind": ("raw.bind(('127.0.0.1', 0))", "done", "EACCES"),
    "new-backlog": ("listener.listen(7)", "done", "done"),
    "mapped-source-to-ipv6": (
        "bound('::ffff:127.0.0.1', AF_INET6).connect((remote6, 7000))",
        "EAFNOSUPPORT",
        "EAFNOSUPPORT",
    ),
    "udp-from-loopback": (
        "bound('127.0.0.1', AF_INET, SOCK_DGRAM).connect((remote, 7000))",
        "EINVAL",
        "EINVAL",
    ),
    "udp-listen": ("socket(AF_INET, SOCK_DGRAM).listen()", "ENOTSUP", "ENOTSUP"),
    "unknown-upper-layer": ("connected().setsockopt(SOL_TCP, 31, b'other')", "ENOENT", "EPERM"),
}


@pytest.mark.parametrize("name", CASES)
def test_rare_call_ends_as_natively_or_is_refused(lab, name):
    call, *expected = CASES[name]
    server, listener = lab.remote.socket(), lab.host.socket()
    for sock, port in (server, 7000), (listener, 7001):
        sock.bind(("", port))
        sock.listen()
    with lab.host.entered():
        raw = socket.socket(type=socket.SOCK_RAW, proto=EXPERIMENTAL_PROTOCOL)
    with raw:
        fds = [raw.fileno(), listener.fileno()]
        argv = ["python3", "-S", "-c", PROGRAM, lab.remote.ipv4, lab.remote.ipv6, *fds, call]
        # The native run comes last, since its calls change the sockets.
        confined = lab.way("b4ns-run", ["--udp"]).run(argv, pass_fds=fds)
        native = lab.host.run(argv, pass_fds=fds)
    assert [native.stdout.strip(), confined.stdout.strip()] == expected
