# SPDX-License-Identifier: MIT
"""One engine in a lab of its own, with observers all around it.

    side = Side(world, "runc", cleanup)     starts containers with one runtime
    probe = side.start(options)             a container that runs prober.py

The remote machine answers for every private range too. So a packet that is wrongly sent to the
host's router is seen there, instead of timing out.
"""

import contextlib
import copy
import itertools
import json
import re
import select
import socket
import struct
import subprocess
import sys
from pathlib import Path

import prober
import pytest
from harness import GID, Machine, wait_until
from harness.process import TIMEOUT
from observers import DNS_PORT, PORT, Observers

PODMAN_4, PODMAN_5, DOCKER = "podman-4.3", "podman-5.8", "docker"
PODMANS = [PODMAN_4, PODMAN_5]
ENGINES = [*PODMANS, DOCKER]

OFF_LINK, OFF_LINK_6 = "203.0.113.1", "2001:db8:f::1"
LAN, LAN_6 = "192.0.2.3", "2001:db8::3"
SECOND_HOST, SECOND_HOST_6 = "198.51.100.1", "2001:db8:2::1"
_BEYOND = ["203.0.113.0/24", "10.0.0.0/8", "172.16.0.0/12", "169.254.0.0/16", "fd00::/8"]

# Each has a container, whose addresses are the destination "on-NAME". "bridge" is built in.
NETWORKS = {
    "bridge": None,
    "ipv4": ["--subnet=10.70.1.0/24"],
    "dual": ["--subnet=10.70.2.0/24", "--ipv6", "--subnet=fd70:2::/64"],
    "internal": ["--subnet=10.70.3.0/24", "--ipv6", "--subnet=fd70:3::/64", "--internal"],
}
_ports = itertools.count(9000)


def flags(text):
    """The engine's option that gives a container b4ns flags of its own."""
    return [f"--sysctl=net.b4ns={text}"] if text else []


class World:
    def __init__(self, lab, name):
        self.lab, self.name = lab, name
        self._lay_out()
        if name == DOCKER:
            self.engine = lab.docker("b4ns-oci-runc")
        else:
            self.engine = lab.podman("runc", version=name.removeprefix("podman-"))
        self.engine.image()
        self.program = lab.write("prober.py", Path(prober.__file__).read_text())
        self.host_namespace = prober.namespace_of(lab.host.socket())

        self.observers = Observers(lab)
        self.observers.watch("host", lab.host)
        self.observers.watch("remote", lab.remote, [PORT, DNS_PORT])
        self.destinations = {
            "off-link": [OFF_LINK, OFF_LINK_6],
            "lan": [LAN, LAN_6],
            "router": [lab.remote.ipv4, lab.remote.ipv6],
            "host": [lab.host.ipv4, lab.host.ipv6],
            "second-host": [SECOND_HOST, SECOND_HOST_6],
            "slirp-host": ["10.0.2.2", "fd00::2"],
            "pasta-host": ["169.254.1.2"],
        }
        for network, options in NETWORKS.items():
            self.add_network(network, options)

    def _lay_out(self):
        host, remote = self.lab.host, self.lab.remote
        host.ip(f"addr add {SECOND_HOST} dev lo", f"addr add {SECOND_HOST_6} dev lo")
        remote.ip(
            f"addr add {LAN}/24 dev eth0",
            f"addr add {LAN_6}/64 dev eth0 nodad",
            f"addr add {OFF_LINK_6} dev lo",
            f"route add {SECOND_HOST} via {host.ipv4}",
            f"route add {SECOND_HOST_6} via {host.ipv6}",
            *(f"route add local {subnet} dev lo" for subnet in _BEYOND),
        )
        with host.entered():  # the forwarders pass ping on through ping sockets
            Path("/proc/sys/net/ipv4/ping_group_range").write_text(f"{GID} {GID}")

    def add_network(self, name, options):
        """Make a network, with a container on it that stays."""
        if options is not None:
            self.engine.run(["network", "create", *options, name])
        probe = Side(self, "runc").start([f"--network={name}"])
        self.observers.watch(f"on-{name}", Machine(self.lab, probe.name, None, pid=probe.pid))
        self.destinations[f"on-{name}"] = probe.addresses()

    @contextlib.contextmanager
    def settings(self, text):
        """Give all containers these b4ns flags, each written --NAME=VALUE."""
        if self.name == DOCKER:
            self.engine.supervise(text.split())
            undo = self.engine.supervise
        else:
            file = self.engine.home / ".config/b4ns/oci.conf"
            file.parent.mkdir(exist_ok=True)
            file.write_text("".join(word.replace("=", " ", 1) + "\n" for word in text.split()))
            undo = file.unlink
        try:
            yield
        finally:
            undo()


class Side:
    def __init__(self, world, runtime, cleanup=None):
        """With cleanup, an ExitStack, containers last until that closes."""
        self.world, self.lab, self.cleanup = world, world.lab, cleanup or world.lab.cleanup
        self.engine = copy.copy(world.engine)
        self.engine.runtime = runtime
        self.plain = not runtime.startswith("b4ns")

    def flags(self, text):
        """As flags(), but nothing for the plain runtime."""
        return [] if self.plain else flags(text)

    @staticmethod
    def free_port():
        return next(_ports)

    def start(self, options=()):
        probe = Probe(self)
        self._remove_later("container", probe.name)
        run = ["run", "--detach", f"--name={probe.name}", *options]
        self.engine.run([*run, *self.engine.image(), *probe.argv])
        return probe.attach()

    def pod(self, options=()):
        """Make a pod, and return the option that joins it."""
        name = self.lab.unique("pod").name
        self._remove_later("pod", name)
        self.engine.run(["pod", "create", *options, name])
        return f"--pod={name}"

    def build(self, options=(), step=""):
        """A probe that is a RUN step of a build."""
        probe, (*mounts, _, image) = Probe(self), self.engine.image()
        context = self.lab.mkdir(self.lab.unique("context"))
        recipe = f"FROM {image}\nRUN {step} {json.dumps(probe.argv)}\n"
        (context / "Containerfile").write_text(recipe)
        build = self.engine.spawn(["build", "--no-cache", *mounts, *options, context])
        self.cleanup.callback(build.wait)
        self.cleanup.callback(probe.hang_up)
        build.until(probe.is_calling, "the build's step")
        return probe.attach()

    def _remove_later(self, kind, name):
        at_once = [] if self.world.name == DOCKER else ["--time=0"]
        self.cleanup.callback(self.engine.run, [kind, "rm", "--force", *at_once, name], check=False)


class Probe:
    """The test's end of one prober.py."""

    def __init__(self, side):
        self.side, self.world, self.name = side, side.world, side.lab.unique("probe").name
        self.pid = self._link = None
        path = side.lab.dir / self.name
        self._listener = side.cleanup.enter_context(socket.socket(socket.AF_UNIX))
        self._listener.settimeout(TIMEOUT)
        self._listener.bind(str(path))
        self._listener.listen()
        path.chmod(0o666)
        side.cleanup.callback(self.hang_up)
        self.argv = [sys.executable, "-IS", str(self.world.program), str(path)]

    def is_calling(self):
        return bool(select.select([self._listener], [], [], 0)[0])

    def attach(self):
        """Wait for the program's start, or its next one."""
        self.hang_up()
        self._link, _ = self._listener.accept()
        self._link.settimeout(TIMEOUT)
        credentials = self._link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self.pid, _, _ = struct.unpack("3i", credentials)
        return self

    def restart(self):
        self.side.engine.run(["restart", "--time=0", self.name])
        self.attach()

    def hang_up(self):
        """The program ends when it sees this."""
        if self._link:
            self._link.close()

    def ask(self, *request):
        self._link.sendall(json.dumps(request).encode() + b"\n")

    def has_answered(self):
        return bool(select.select([self._link], [], [], 0)[0])

    def answer(self):
        with self._link.makefile() as lines:
            return json.loads(lines.readline())

    def call(self, *request):
        self.ask(*request)
        return self.answer()

    def inside(self, script):
        """Run a shell script as the container."""
        status, output = self.call("shell", f"PATH=/usr/sbin:/usr/bin; {script}")
        assert status == 0, output
        return output

    def outside(self, script):
        """Run a shell script in the container's network namespace, as the lab's root."""
        enter = ["nsenter", "--net", f"--target={self.pid}"]
        return subprocess.check_output([*enter, "sh", "-ec", script], text=True)

    def addresses(self):
        """The container's global addresses, once it can use them all."""

        def usable():
            links = json.loads(self.outside("ip -json address show scope global"))
            found = [entry for link in links for entry in link.get("addr_info", []) if entry]
            return not any(entry.get("tentative") for entry in found) and [found]

        return [entry["local"] for entry in wait_until(usable, "IPv6 addresses")[0]]

    def device(self):
        """The interface of the default route."""
        return json.loads(self.outside("ip -json route show default"))[0]["dev"]

    def destinations(self):
        """The world's, and those that the engine has told this container of."""

        def lookup(file, pattern):
            path = Path(f"/proc/{self.pid}/root/etc", file)
            return re.findall(pattern, path.read_text(), re.M)[:1] if path.exists() else []

        return self.world.destinations | {
            "host-by-name": lookup("hosts", r"^(\S+)\s.*host\.containers\.internal"),
            "dns": lookup("resolv.conf", r"^nameserver ([\d.]+)$") or ["127.0.0.1"],
        }

    def left_alone(self):
        """The reason that `b4nsctl status` gives, or None."""
        status = json.loads(self.world.lab.host.run(["b4nsctl", "status", "--json"]).stdout)
        (entry,) = (entry for entry in status["containers"] if entry.get("pid") == self.pid)
        return entry.get("left_alone")


def table(names, rows):
    """Parametrize by `engine` and these names. rows is {id: (engines, values...)}."""
    cases = [
        pytest.param(engine, *values, id=f"{engine}-{name}")
        for name, (engines, *values) in rows.items()
        for engine in engines
    ]
    return pytest.mark.parametrize(["engine", *names.split()], cases)
