# SPDX-License-Identifier: MIT
"""What the tests of settings and of reloads share."""

import os
import re
import signal
import socket

from harness.observe import connector, worker_of

REMOTE = "192.0.2.2"
ALLOW, DENY = f"allow {REMOTE}:7000\n", f"deny {REMOTE}:7000\n"
ROUTE = "10.9.9.9:80"
RELOADED, KEPT, LATER = "reloaded the rules", "kept the old rules", "new containers only"


def log_of(way, process):
    return way.supervisor.process if way.supervisor else process


def start(way, **options):
    """A connector, and the process that has its worker's log."""
    process = way.spawn(connector(way.lab), **options).expect("started")
    return process, log_of(way, process)


def hang_up(pid, log, *outcomes):
    """Send SIGHUP, wait for one line for each outcome, and return those lines."""
    before = len(log.stderr)
    os.kill(pid, signal.SIGHUP)

    def lines():
        found = re.findall(rf".*(?:{RELOADED}|{KEPT}).*\n", log.stderr[before:])
        return found if len(found) >= len(outcomes) else None

    found = log.until(lines, "the reload")
    assert sorted(RELOADED if RELOADED in line else KEPT for line in found) == sorted(outcomes)
    return "".join(found)


def reload(way, log, outcome):
    """For a way with one container. A supervisor that fails does not ask its workers."""
    if not way.supervisor:
        return hang_up(worker_of(log), log, outcome)
    return hang_up(log.pid, log, *[outcome] * (2 if outcome == RELOADED else 1))


def listener(lab, path=None):
    """On a port of the remote machine, or at a path in the working directory."""
    sock = lab.host.socket(socket.AF_UNIX) if path else lab.remote.socket()
    sock.bind(str(lab.dir / path) if path else ("", 0))
    sock.listen(256)
    if path:
        (lab.dir / path).chmod(0o777)
    return sock
