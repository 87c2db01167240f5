# SPDX-License-Identifier: MIT
"""What the cases of pair_*.py run on.

A case holds both ends of its connections, and asserts nothing (see scenario_lib.py). Natively
they meet over loopback TCP. Under b4ns, the case's port is published on a Unix socket, and
a route leads there from the same port of the loopback addresses.
"""

import ctypes
import os
import socket
import time
from functools import partial

import scenario_lib
from scenario_lib import MOMENT, accept, call, in_child

CASES = {}
KINDS = "ipv4", "ipv6", "mapped"
case = partial(
    scenario_lib.scenario, kinds=KINDS[:2], modes=["blocking"], publishes=True, cases=CASES
)


def protocol_name(sock):
    """The kernel's own name for the socket's protocol, from a call that no filter traps."""
    return os.getxattr(sock.fileno(), "system.sockprotoname")[:3].decode()


class Pair(scenario_lib.ScenarioContext):
    @property
    def service(self):
        return self.address("loopback", self.port)

    def listener(self, sock=None, backlog=512):
        sock = scenario_lib.turn_on(sock or self.socket(), socket.SO_REUSEADDR)
        assert self.bind(sock, self.address("any", self.port)) == 0
        sock.listen(backlog)
        self.notes["protocol_name"] = protocol_name(sock)
        return sock

    def client(self, sock=None):
        sock = sock or self.socket()
        assert (outcome := self.connect_and_wait(sock, self.service)) in (0, ["EINPROGRESS", 0]), (
            outcome
        )
        assert protocol_name(sock) == self.notes["protocol_name"]
        return sock

    def pair(self):
        with self.listener() as listener:
            return self.client(), accept(listener)

    def later(self, function):
        """Runs in another process, once the caller has had a moment to block."""
        return in_child(lambda: time.sleep(MOMENT) or function())


def taken(result):
    """What accept gave, less the descriptor's number."""
    return result if isinstance(result, str) else "a socket"


def with_buffer(room, name, *arguments):
    """The result, the length, the family, and whether the bytes past the room were spared."""
    buffer, length = ctypes.create_string_buffer(b"\xff" * 256), ctypes.c_int(room)
    result = call(name, *arguments, buffer, ctypes.byref(length))
    spared = set(buffer.raw[max(0, min(room, length.value)) : 256]) == {0xFF}
    return [taken(result), length.value, buffer.raw[:2].hex(), spared]


def refusal(t, sock):
    outcome = t.connect_and_wait(sock, t.service)
    return outcome if isinstance(outcome, str) else outcome[-1]


def put(sock, level, option, value):
    return call("setsockopt", sock, level, option, ctypes.byref(ctypes.c_int(value)), 4)


def get(sock, level, option, room=4):
    value, length = ctypes.create_string_buffer(max(room, 1)), ctypes.c_int(room)
    result = call("getsockopt", sock, level, option, value, ctypes.byref(length))
    return result or value.raw[: length.value].hex()
