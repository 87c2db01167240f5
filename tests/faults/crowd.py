# SPDX-License-Identifier: MIT
"""Drives soak-crowd, and weighs b4ns. The soak tests, hostile tests and benchmark share it.

SOAK_DIVISOR=100 in the environment makes every size a hundredth.
"""

import contextlib
import json
import os
import re
from dataclasses import dataclass

import harness
from bench.commands import server_argv
from bench.contenders import forget_connections, set_ipv4_sysctls
from harness.observe import status

# See crowd.c.
SILENT_PORT = 7199
KEEP_PORTS = range(7200, 7208)
PUBLISH = "--publish=7300-7363:7300-7363"

PATIENCE = 300
DIVISOR = int(os.environ.get("SOAK_DIVISOR", "1"))
SIZES = {"containers": 200, "keep": 50_000, "connect": 1_000_000, "fork": 20_000}


def argv(address):
    return [harness.program("faults/soak-crowd"), address]


def silence(lab):
    """A connect to the remote machine's SILENT_PORT waits until it is ended."""
    set_ipv4_sysctls(lab.host, tcp_syn_retries=20)
    listener = lab.remote.socket()
    listener.bind(("", SILENT_PORT))
    listener.listen(0)
    lab.remote.socket().connect((lab.remote.ipv4, SILENT_PORT))


def prepare(lab):
    for machine in lab.host, lab.remote:
        forget_connections(machine)
    silence(lab)
    lab.remote.spawn(server_argv(lab.remote.ipv4)).expect("ready")


def holder(machine, address, count):
    """Starts the other end of that many kept connections."""
    process = machine.spawn(argv(address))
    process.send(f"serve {count}\n")
    return process.expect("ready")


class Crowd:
    """A container that runs soak-crowd."""

    def __init__(self, way, address=None):
        self.lab, self.way = way.lab, way
        self.process = way.spawn(argv(address or way.lab.remote.ipv4))

    def answers(self):
        return re.findall(r"= (\d+) (\w+) (.*)\n", self.process.stdout)

    def attempt(self, verb, count=1):
        """How many succeeded, and the name of the errno that came then, or OK."""
        seen = len(self.answers())
        self.process.send(f"{verb} {count}\n")
        ((done, error, _),) = self.process.until(lambda: self.answers()[seen:], verb, PATIENCE)
        return int(done), error

    def do(self, verb, count=1):
        """Microseconds for each."""
        assert self.attempt(verb, count) == (count, "OK"), self.process
        return float(self.answers()[-1][2])

    def worker(self):
        listed = json.loads(self.lab.host.run(["b4nsctl", "status", "--json"]).stdout)
        return next(c["worker"] for c in listed["containers"] if c["id"] == self.process.id)


def processes():
    """The status of each of b4ns's processes."""
    return {pid: fields for pid in harness.product_processes() if (fields := status(pid))}


@dataclass
class Weight:
    processes: int = 0
    descriptors: int = 0
    kib: int = 0

    def within(self, start, processes=0, descriptors=0, kib=0):
        """ASan keeps freed memory, so there its search for leaks has to do."""
        return (
            self.processes <= start.processes + processes
            and self.descriptors <= start.descriptors + descriptors
            and (self.kib <= start.kib + kib or harness.instrumented())
        )


def is_starting(pid):
    """A helper that is run from a descriptor has its number for a name at first."""
    fields = status(pid)
    name, state = fields.get("Name", ""), fields.get("State", "")
    return state.startswith(("R", "D")) if name == "b4ns-relay" else name.isdigit()


def any_helper_is_starting():
    return any(is_starting(name) for name in os.listdir("/proc") if name.isdigit())


def weigh():
    """All of b4ns's processes together. A container does not wait for its relay, so this does."""
    harness.wait_until(lambda: not any_helper_is_starting(), "the helpers to start", PATIENCE)
    total = Weight()
    for pid, fields in processes().items():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, KeyError):
            total.descriptors += len(os.listdir(f"/proc/{pid}/fd"))
            total.kib += sum(int(fields[kind].split()[0]) for kind in ("RssAnon", "RssShmem"))
            total.processes += 1
    return total


def assert_returns_to(start, **spare):
    try:
        harness.wait_until(lambda: weigh().within(start, **spare), "b4ns to shrink", 30)
    except TimeoutError:
        raise AssertionError(f"from {start} to {weigh()}") from None
