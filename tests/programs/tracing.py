# SPDX-License-Identifier: MIT
"""Running b4nsctl in the lab. The trace is the file `trace` in the lab's directory."""

import json

TRACE = ["b4nsctl", "trace", "-o", "trace", "--"]

PRELUDE = """
import ctypes, os, sys, threading
from socket import *
REMOTE = "192.0.2.2"
libc = ctypes.CDLL(None, use_errno=True)
"""


def python(script):
    return ["python3", "-I", "-S", "-c", PRELUDE + script]


def records(lab):
    """The lines after the header."""
    return [json.loads(line) for line in (lab.dir / "trace").read_text().splitlines()[1:]]


def analyze(lab, *flags):
    return json.loads(lab.host.run(["b4nsctl", "analyze", "--json", *flags, "trace"]).stdout)


def calls(sequence):
    return [call for step in sequence["steps"] for call in step["calls"]]


def having(report, call):
    """The sequences of IP sockets that include the call."""
    sequences = (s for s in report["sequences"] if not s["protocol"].startswith(("UNIX", "NETL")))
    return [s for s in sequences if call in calls(s)]
