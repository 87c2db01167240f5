# SPDX-License-Identifier: MIT
"""Ways to run one command, with one set of policy flags, on the lab's host.

    way = lab.way(name, flags=[], without=[], **container_options)
    way.run(argv), way.spawn(argv)      as on a machine; each is a new container
    way.serve(argv, port)               spawn, then wait for a listener on the host's port
    way.supervisor                      shared by the way's containers, or None

    native                  no b4ns and no namespace: the flags are unused
    b4ns-run                CONFINED is this, crun and runc; WAYS adds native
    crun, runc              rootless, with the profile from --print-profile
    crun-eight, runc-eight  EIGHT_CALL: with bypass4netns's profile

`without` names kernel features to hide from b4ns-run or the supervisor: see without.c.

The supervisor by itself (for a container by itself, and its options, see containers.py):

    s = lab.supervisor(flags=[], without=[])    returns once it listens
    s.socket, s.process
    s.profile(), s.eight_call_profile()         a linux.seccomp object
"""

import json
import os
import select

from . import sandbox
from .process import TIMEOUT, Runner

CONFINED = ["b4ns-run", "crun", "runc"]
WAYS = ["native", *CONFINED]
EIGHT_CALL = ["crun-eight", "runc-eight"]

_EIGHT_CALLS = "bind close connect setsockopt fcntl _exit exit_group getpeername"


def _hiding(features):
    return [sandbox.program("harness/without"), ",".join(features), "--"] if features else []


class Supervisor:
    def __init__(self, lab, flags=(), without=(), machine=None):
        self.lab, self.machine = lab, machine or lab.host
        self.socket = self.machine.runtime_dir / lab.unique("socket").name
        self.argv = [*_hiding(without), "b4ns-supervisor", f"--socket={self.socket}", *flags]
        ours, theirs = os.pipe()
        with open(ours, "rb", buffering=0) as ready:
            self.process = self.machine.spawn(
                [*self.argv, f"--ready-fd={theirs}"], pass_fds=[theirs]
            )
            os.close(theirs)
            if not (select.select([ready], [], [], TIMEOUT)[0] and ready.read(1)):
                raise AssertionError(f"the supervisor did not start:\n{self.process}")

    def profile(self):
        return json.loads(self.machine.run([*self.argv, "--print-profile"]).stdout)

    def eight_call_profile(self):
        return {
            "defaultAction": "SCMP_ACT_ALLOW",
            "listenerPath": str(self.socket),
            "syscalls": [{"names": _EIGHT_CALLS.split(), "action": "SCMP_ACT_NOTIFY"}],
        }


class Way(Runner):
    def __init__(self, lab, name, flags=(), without=(), machine=None, **container_options):
        network = container_options.get("network")
        self.lab, self.name = lab, name
        self.machine = network.machine if network else machine or lab.host
        self.supervisor = None
        if name == "native":
            self._prefix = []
        elif name == "b4ns-run":
            self._prefix = [*_hiding(without), "b4ns-run", *flags, "--"]
        else:
            self.supervisor = lab.supervisor(flags, without, self.machine)
            self._runtime, _, eight = name.partition("-")
            self._seccomp = (
                self.supervisor.eight_call_profile() if eight else self.supervisor.profile()
            )
            self._options = container_options | {"machine": self.machine}

    def spawn(self, argv, **options):
        if not self.supervisor:
            return self.machine.spawn([*self._prefix, *argv], **options)
        return self.lab.container(self._runtime, argv, self._seccomp, **self._options | options)

    def serve(self, argv, port, **options):
        return self.machine.listening(self.spawn(argv, **options), port)
