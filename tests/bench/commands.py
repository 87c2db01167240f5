# SPDX-License-Identifier: MIT
"""The command lines of load.c and server.c, and the ports of bench.h."""

import harness

GREET, ECHO, SINK = PORTS = range(7100, 7103)
SERVICE = "198.18.0.1"  # only a route leads anywhere from here


def load_argv(name, address, seconds):
    return [harness.program("bench/bench-load"), name, address, seconds]


def server_argv(address):
    return [harness.program("bench/bench-server"), address]
