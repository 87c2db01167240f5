# SPDX-License-Identifier: MIT
"""Two machines, fresh for each Lab: network namespaces joined by a veth pair, eth0.

    lab.host      192.0.2.1, 2001:db8::1; the product runs here
    lab.remote    192.0.2.2, 2001:db8::2; the host's default route, and a dead end
    lab.dir       the working directory: anyone may write, and containers see it too
    lab.runtime_dir                 $XDG_RUNTIME_DIR
    lab.write("name", text)         a file in lab.dir; returns its path
    lab.resolv_conf(text)           the contents of /etc/resolv.conf
    lab.way(), lab.supervisor(), lab.container()        see ways.py

A machine has .ipv4, .ipv6 and .address(4 or 6), and runs commands as the unprivileged
user, or with root=True as the lab's root. Commands are lists; other keywords are env
(additions; None removes a name) and those of subprocess.Popen.

    m.spawn(argv)                   a Process, ended when the lab closes
    m.run(argv, input=, timeout=, check=True)           the same, waited for
    m.serve(argv, port)             spawn, then wait until something listens on the port
    m.listeners(), m.wait_for_port(port)                from the kernel; nothing connects
    m.ip("addr add ...")            ip(8) as root
    m.socket(family, type)          a Python socket there, closed when the lab closes
    with m.entered(): ...           this thread is in the machine's network namespace
"""

import contextlib
import ctypes
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from . import sandbox, ways
from .process import TIMEOUT, Process, Runner, wait_until

_CLONE_NEWNET = 0x40000000
_TCP_LISTEN = "0A"


def endpoint(address, port):
    """ADDRESS:PORT, with brackets around an IPv6 address."""
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def _setns(file):
    if sandbox.libc.setns(file.fileno(), _CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), f"cannot enter {file.name}")


class Machine(Runner):
    def __init__(self, lab, name, number):
        self.lab = lab
        self.ipv4, self.ipv6 = f"192.0.2.{number}", f"2001:db8::{number}"
        self.name = f"{lab.private.name}-{name}"
        self.netns = f"/run/netns/{self.name}"
        subprocess.run(["ip", "netns", "add", self.name], check=True)
        lab.cleanup.callback(subprocess.run, ["ip", "netns", "delete", self.name], check=True)

    def address(self, version):
        return {4: self.ipv4, 6: self.ipv6}[version]

    def ip(self, *commands):
        with self.entered():
            subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def spawn(self, argv, *, root=False, env=None, kind=Process, **popen):
        ids = {} if root else {"user": sandbox.UID, "group": sandbox.GID, "extra_groups": []}
        env = {k: str(v) for k, v in (self.lab.env | (env or {})).items() if v is not None}
        with self.entered():
            process = kind(
                argv, self.lab.unique("log"), env=env, **{"cwd": self.lab.dir} | ids | popen
            )
        self.lab.processes.append(process)
        self.lab.cleanup.callback(process.kill)
        return process

    def serve(self, argv, port, **options):
        return self.listening(self.spawn(argv, **options), port)

    def listening(self, process, port):
        """Return the process once the port has a listener."""
        process.until(lambda: port in self.listeners(), f"a listener on port {port}")
        return process

    def listeners(self):
        """The TCP ports that have a listener."""
        with self.entered():
            tables = [Path("/proc/thread-self/net", t).read_text() for t in ("tcp", "tcp6")]
        rows = (line.split() for table in tables for line in table.splitlines())
        return {int(row[1].split(":")[1], 16) for row in rows if row[3] == _TCP_LISTEN}

    def wait_for_port(self, port, timeout=TIMEOUT):
        wait_until(lambda: port in self.listeners(), f"a listener on port {port}", timeout)

    @contextlib.contextmanager
    def entered(self):
        with open("/proc/thread-self/ns/net") as before, open(self.netns) as ours:
            _setns(ours)
            try:
                yield
            finally:
                _setns(before)

    def socket(self, family=socket.AF_INET, type=socket.SOCK_STREAM):
        with self.entered():
            sock = self.lab.cleanup.enter_context(socket.socket(family, type))
        sock.settimeout(TIMEOUT)
        return sock


class Lab:
    def __init__(self):
        if not sandbox.PROGRAMS.is_dir():
            raise RuntimeError("call harness.enter() first")
        self.cleanup = contextlib.ExitStack()
        self.processes = []
        self._serial = itertools.count()

        self.private = Path(tempfile.mkdtemp(prefix="", dir=sandbox.ROOT))
        self.private.chmod(0o755)
        self.cleanup.callback(shutil.rmtree, self.private)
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
        for machine in self.host, self.remote:
            with machine.entered():  # IPv6 would be unusable for the first second
                Path("/proc/sys/net/ipv6/conf/eth0/accept_dad").write_text("0")
            machine.ip(
                f"addr add {machine.ipv4}/24 dev eth0",
                f"addr add {machine.ipv6}/64 dev eth0 nodad",
                "link set lo up",
                "link set eth0 up",
            )
        for machine in self.host, self.remote:  # asking delivers the carrier event at once
            machine.run(["ip", "link", "show", "eth0"])
        self.processes.clear()
        self.host.ip(*(f"route add default via {self.remote.address(v)}" for v in (4, 6)))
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

    def way(self, *args, **options):
        return ways.Way(self, *args, **options)

    def supervisor(self, *args, **options):
        return ways.Supervisor(self, *args, **options)

    def container(self, *args, **options):
        return ways.start_container(self, *args, **options)
