# SPDX-License-Identifier: MIT
"""For the scripts of test_early_sockets.py and test_large_tables.py, which run in a container."""

import json
import os
import resource
import socket
import sys

SO_NETNS_COOKIE = 71
REMOTE, HOST_NETNS = (sys.argv[1], int(sys.argv[2])), bytes.fromhex(sys.argv[3])


def is_hosts(sock):
    return sock.getsockopt(socket.SOL_SOCKET, SO_NETNS_COOKIE, 8) == HOST_NETNS


def next_is_early(*arguments):
    with socket.socket(*arguments) as sock:
        return is_hosts(sock)


def connect(address):
    """Returns whether the socket was an early one."""
    with socket.socket() as sock:
        early = is_hosts(sock)
        sock.connect_ex(address)
        return early


def outside():
    return connect(REMOTE)


def inside():
    return connect(("127.0.0.1", 9))


def in_child(function):
    if (pid := os.fork()) == 0:
        os._exit(bool(function()))
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 1


def open_descriptors(count):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return [os.eventfd(0) for _ in range(count)]


def report(*values):
    print(json.dumps(values), flush=True)
