# SPDX-License-Identifier: MIT
"""The ways of giving a command a network that the benchmark compares.

A contender's `start(argv, port)` runs the command afresh on the lab's host, with `port` published
if one is given. It returns the process that carries the command's output and status. That
process, and any started beside it, end with the sample.
"""

import contextlib
import json
import os
import select
import shutil
import socket
from dataclasses import dataclass

import harness

# Seconds that a contender may take, beyond the load's own time, before it counts as stalled.
PATIENCE = 4


@dataclass
class Contender:
    lab: harness.Lab
    program: str | None

    publishes = True

    def files(self):
        """What has to be installed, where that is compared."""
        return []

    def spawn_ready(self, argv):
        """Starts a daemon that takes --ready-fd, and waits for its word."""
        ours, theirs = os.pipe()
        with open(ours, "rb", buffering=0) as ready:
            with open(theirs, "wb"):
                argv = [self.program, f"--ready-fd={theirs}", *argv]
                process = self.lab.host.spawn(argv, pass_fds=[theirs])
            if not (select.select([ready], [], [], PATIENCE)[0] and ready.read(1)):
                raise AssertionError(f"did not start:\n{process}")


def publish_flags(port):
    return ["-p", f"{port}:{port}"] if port else []


class Launcher(Contender):
    """A contender that is a prefix to the command line."""

    def start(self, argv, port=None):
        return self.lab.host.spawn([*self.prefix(port), *argv])


class Native(Launcher):
    publishes = False

    def prefix(self, port):
        return []


class Yardstick(Launcher):
    publishes = False

    def prefix(self, port):
        return [self.program]


class B4nsRun(Launcher):
    def prefix(self, port):
        return ["b4ns-run", *publish_flags(port), "--"]


class Pasta(Launcher):
    def prefix(self, port):
        # Podman's flags. The remote machine is the gateway, which would otherwise mean the host.
        ports = ["-t", str(port or "none"), "-u", "none", "-T", "none", "-U", "none"]
        return [self.program, "--config-net", "--no-map-gw", "--foreground", "-q", *ports, "--"]


class B4nsCrun(Contender):
    def start(self, argv, port=None):
        return self.lab.way("crun", publish_flags(port)).spawn(argv)

    def files(self):
        return [
            harness.installed("libdir") / "libb4ns.so",
            harness.installed("bindir") / "b4ns-supervisor",
        ]


class Bypass4netns(Contender):
    eight_call_profile = harness.Supervisor.eight_call_profile

    def start(self, argv, port=None):
        self.socket = self.lab.runtime_dir / self.lab.unique("socket").name
        self.spawn_ready([f"--socket={self.socket}", *publish_flags(port)])
        return self.lab.container("runc", argv, self.eight_call_profile())

    def files(self):
        return [self.program]


class Slirp4netns(Contender):
    def start(self, argv, port=None):
        wait_for_link = ["sh", "-c", 'echo unshared >&2 && read -r _ && exec "$@"', "sh"]
        process = self.lab.host.spawn(["unshare", "-Un", "--map-root-user", *wait_for_link, *argv])
        process.expect("unshared", PATIENCE)
        api = self.lab.runtime_dir / self.lab.unique("socket").name
        # Podman's MTU; at the default of 1500 a stream is several times slower.
        flags = ["--configure", "--mtu=65520", "--disable-host-loopback", f"--api-socket={api}"]
        self.spawn_ready([*flags, process.pid, "tap0"])
        if port:
            forward = {"proto": "tcp", "host_port": port, "guest_port": port}
            with socket.socket(socket.AF_UNIX) as client:
                client.settimeout(PATIENCE)
                client.connect(str(api))
                client.sendall(
                    json.dumps({"execute": "add_hostfwd", "arguments": forward}).encode()
                )
                client.shutdown(socket.SHUT_WR)
                client.recv(4096)
        process.send("\n")
        return process


@dataclass(frozen=True)
class Entry:
    kind: type[Contender]
    title: str
    needs: str | None = None  # a program on PATH
    judged: bool = False  # held to the targets


CONTENDERS = {
    "native": Entry(Native, "no namespace and no filter"),
    "native-again": Entry(Native, "the same again: its ratio to native is the noise"),
    "yardstick": Entry(Yardstick, "the launcher given with --yardstick"),
    "b4ns-run": Entry(B4nsRun, "b4ns-run", judged=True),
    "b4ns-crun": Entry(B4nsCrun, "rootless crun with b4ns-supervisor", "crun", judged=True),
    "slirp4netns": Entry(Slirp4netns, "slirp4netns with an MTU of 65520", "slirp4netns"),
    "pasta": Entry(Pasta, "pasta", "pasta"),
    "bypass4netns": Entry(Bypass4netns, "rootless runc with bypass4netns", "bypass4netns"),
}


def within_reach(lab, program):
    """Copies a program from outside the lab's PATH: its user may be unable to reach it there."""
    if program is None or os.path.dirname(program) in lab.env["PATH"].split(":"):
        return program
    copy = shutil.copy(program, lab.mkdir(lab.unique("program")))
    os.chmod(copy, 0o755)
    return copy


@contextlib.contextmanager
def ending_processes(lab):
    """Ends what the block starts, so that no contender runs during another's sample."""
    first = len(lab.processes)
    try:
        yield
    finally:
        for process in reversed(lab.processes[first:]):
            with contextlib.suppress(TimeoutError):
                process.stop(timeout=0.2)
            process.kill()
