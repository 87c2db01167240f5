# SPDX-License-Identifier: MIT
"""Two machines, fresh for each Lab: network namespaces joined by a veth pair, eth0.

    lab.host      192.0.2.1, 2001:db8::1; the product runs here, and its user may ping
    lab.remote    192.0.2.2, 2001:db8::2; the host's default route, and a dead end
    lab.dir       the working directory: anyone may write, and containers see it too
    lab.runtime_dir                 $XDG_RUNTIME_DIR
    lab.write("name", text)         a file in lab.dir; returns its path
    lab.resolv_conf(text)           the contents of /etc/resolv.conf
    lab.way(), lab.supervisor()                         see ways.py
    lab.container()                                     see containers.py
    lab.bridge(), lab.node()                            see network.py
    lab.podman(), lab.docker()                          see podman.py, docker.py

Lab(guess), or else $B4NS_GUESS, fixes where b4ns expects each TCP socket to go: "outside",
"inside" or, as the product does, "learnt".

What a machine can do is in machine.py.
"""

import contextlib
import functools
import itertools
import os
import shutil
import tempfile
from pathlib import Path

from . import containers, docker, network, podman, sandbox, ways
from .machine import Machine


class Lab:
    def __init__(self, guess=None):
        if not sandbox.PROGRAMS.is_dir():
            raise RuntimeError("call harness.enter() first")
        self.cleanup = contextlib.ExitStack()
        self.guess = guess or os.environ.get("B4NS_GUESS")
        if self.guess in ("outside", "inside"):
            self.cleanup.enter_context(sandbox.guessing(self.guess))
        elif self.guess not in (None, "learnt"):
            raise ValueError(f"the guess must be outside, inside or learnt, not {self.guess}")
        self.processes = []
        self._serial = itertools.count()

        self.private = Path(tempfile.mkdtemp(prefix="", dir=sandbox.ROOT))
        self.private.chmod(0o755)
        # A detached worker may still be removing its own files. What stays ends with the sandbox.
        self.cleanup.callback(shutil.rmtree, self.private, ignore_errors=True)
        self.dir = self.mkdir(self.private / "work", 0o777)
        self.runtime_dir = self.mkdir(self.private / "run", 0o700)
        self.env = {
            "PATH": f"{sandbox.installed('bindir')}:/usr/sbin:/usr/bin:/sbin:/bin",
            "LD_LIBRARY_PATH": str(sandbox.installed("libdir")),
            "HOME": str(self.dir),
            "XDG_RUNTIME_DIR": str(self.runtime_dir),
        }

        self.host, self.remote = Machine(self, "host", 1), Machine(self, "remote", 2)
        self.host.ip(f"link add eth0 type veth peer name eth0 netns {self.remote.name}")
        for step in Machine.bring_up, Machine.await_carrier:
            for machine in self.host, self.remote:
                step(machine, "eth0")
        self.host.ip(*(f"route add default via {self.remote.address(v)}" for v in (4, 6)))
        self.host.sysctl("ipv4/ping_group_range", f"{sandbox.GID} {sandbox.GID}")
        self.resolv_conf(f"nameserver {self.remote.ipv4}\n")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cleanup.close()

    def unique(self, stem):
        """An unused path that containers do not see."""
        return self.private / f"{stem}{next(self._serial)}"

    @staticmethod
    def mkdir(path, mode=0o755):
        """Make a directory that belongs to the unprivileged user."""
        path.mkdir()
        path.chmod(mode)
        os.chown(path, sandbox.UID, sandbox.GID)
        return path

    def write(self, name, text):
        path = self.dir / name
        path.write_text(text)
        os.chown(path, sandbox.UID, sandbox.GID)
        return path

    @staticmethod
    def resolv_conf(text):
        (sandbox.ROOT / "etc/resolv.conf").write_text(text)

    def bridge(self, *args, **options):
        return network.Bridge(self, *args, **options)

    def node(self):
        return self._lan.node()

    @functools.cached_property
    def _lan(self):
        return network.Lan(self)

    def podman(self, *args, **options):
        return podman.Podman(self, *args, **options)

    def docker(self, *args, **options):
        return docker.Docker(self, *args, **options)

    def way(self, *args, **options):
        return ways.Way(self, *args, **options)

    def supervisor(self, *args, **options):
        return ways.Supervisor(self, *args, **options)

    def container(self, *args, **options):
        return containers.start_container(self, *args, **options)
