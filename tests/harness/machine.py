# SPDX-License-Identifier: MIT
"""A network namespace of the lab.

A machine has .ipv4, .ipv6 and .address(4 or 6), and runs commands as the unprivileged
user, or with root=True as the lab's root. Commands are lists; other keywords are env
(additions; None removes a name) and those of subprocess.Popen.

    m.spawn(argv)                   a Process, ended when the lab closes
    m.run(argv, input=, timeout=, check=True)           the same, waited for
    m.serve(argv, port)             spawn, then wait until something listens on the port
    m.listeners(), m.wait_for_port(port)                from the kernel; nothing connects
    m.ip("addr add ...")            ip(8) as root
    m.nft("flush ruleset")          an nft(8) script, as root
    m.sysctl("ipv4/ip_forward", 1)      a setting under /proc/sys/net
    m.socket(family, type)          a Python socket there, closed when the lab closes
    with m.entered(): ...           this thread is in the machine's network namespace
"""

import contextlib
import ctypes
import functools
import socket
import subprocess
from ipaddress import ip_address
from pathlib import Path

from . import sandbox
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
    def __init__(self, lab, name, number, prefixes=("192.0.2.", "2001:db8::"), pid=None):
        """A new namespace, or that of pid."""
        self.lab, self.prefixes, self.runtime_dir = lab, prefixes, lab.runtime_dir
        self.ipv4, self.ipv6 = (number and str(ip_address(f"{p}{number}")) for p in prefixes)
        self.pid = pid
        self.name = f"{lab.private.name}-{name}"
        self.netns = f"/run/netns/{self.name}"
        how = ["attach", self.name, str(pid)] if pid else ["add", self.name]
        subprocess.run(["ip", "netns", *how], check=True)
        lab.cleanup.callback(subprocess.run, ["ip", "netns", "delete", self.name], check=True)

    def address(self, version):
        return {4: self.ipv4, 6: self.ipv6}[version]

    def ip(self, *commands):
        with self.entered():
            subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def nft(self, script):
        with self.entered():
            subprocess.run(["nft", "-f", "-"], input=script, text=True, check=True)

    def sysctl(self, name, value):
        with self.entered():
            Path("/proc/sys/net", name).write_text(str(value))

    def bring_up(self, link):
        self.sysctl(f"ipv6/conf/{link}/accept_dad", 0)  # or IPv6 is unusable for the first second
        addresses = [f"{self.ipv4}/24", f"{self.ipv6}/64 nodad"] if self.ipv4 else []
        self.ip(
            *(f"addr add {address} dev {link}" for address in addresses),
            "link set lo up",
            f"link set {link} up",
        )

    def await_carrier(self, link):
        with self.entered():  # asking delivers the carrier event at once
            subprocess.run(["ip", "link", "show", link], stdout=subprocess.DEVNULL, check=True)

    def user_namespace(self):
        """Make one with all the user's ids, and return the words that run a command in it."""
        script = "echo mapped; exec cat"
        maps = [
            f"--map-{kind}={sandbox.SUBID_START},1,{sandbox.SUBID_COUNT}"
            for kind in ("users", "groups")
        ]
        holder = self.spawn(["unshare", "--mount", "--map-root-user", *maps, "sh", "-c", script])
        return ["nsenter", "--user", "--mount", "--target", holder.expect("mapped").pid]

    @functools.cached_property
    def engine(self):
        """The user_namespace() that this machine's pods belong to."""
        return self.user_namespace()

    def spawn(self, argv, *, root=False, env=None, kind=Process, **popen):
        ids = {} if root else {"user": sandbox.UID, "group": sandbox.GID, "extra_groups": []}
        env = self.lab.env | {"XDG_RUNTIME_DIR": self.runtime_dir} | (env or {})
        env = {k: str(v) for k, v in env.items() if v is not None}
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
