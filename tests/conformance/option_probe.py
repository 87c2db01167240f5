# SPDX-License-Identifier: MIT
"""option_probe.py FILE: run the cases that test_options.py wrote there, each on a new socket.

A case sets the first of its values that changes the option, or else the first that the kernel
accepts. Then it connects or binds, and reads the options that it names.
"""

import contextlib
import json
import select
import socket
import sys

from sequence_runner import attempt, netns


def read(sock, option):
    return attempt(lambda: sock.getsockopt(*option, 256).hex())


def choose(family, option, values):
    accepted = []
    for value in values:
        with socket.socket(family) as sock:
            before = read(sock, option)
            if attempt(sock.setsockopt, *option, bytes.fromhex(value)) is None:
                if read(sock, option) != before:
                    return value
                if int(value, 16):  # anyone may turn off what is off
                    accepted.append(value)
    return [*accepted, *values][0]


def probe(family, call, address, option, values, wait, reads):
    with socket.socket(family) as sock, socket.socket(socket.AF_UNIX) as inside:
        home, default = netns(inside), read(sock, option)
        was_early = netns(sock) != home
        value = choose(family, option, values)
        seen = {"value": value, "error": attempt(sock.setsockopt, *option, bytes.fromhex(value))}
        seen["before"] = read(sock, option)
        seen["changed"] = seen["before"] != default
        sock.setblocking(False)
        seen["result"] = attempt(getattr(sock, call), tuple(address))
        if seen["result"] == "EINPROGRESS" and wait:
            select.select([], [sock], [], wait)
        seen["connected"] = False
        with contextlib.suppress(OSError):
            seen["connected"] = bool(sock.getpeername())
        seen["after"] = [read(sock, other) for other in [option, *reads]]
        return seen | {"switched": netns(sock) != home, "early": was_early}


with open(sys.argv[1]) as file:
    print(json.dumps([probe(**case) for case in json.load(file)]))
