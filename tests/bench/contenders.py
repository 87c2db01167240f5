# SPDX-License-Identifier: MIT
"""The ways of giving a command a network that the benchmark compares.

A contender's `start(argv, port, protocol)` runs the command afresh on the lab's host, able to use
that protocol, and with `port` published if one is given. It returns the process that carries the
command's output and status. That process, and any started beside it, end with the sample.
"""

import contextlib
import functools
import json
import os
import re
import select
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path

import harness

# Seconds that a contender may take, beyond the load's own time, before it counts as stalled.
TIMEOUT = 4

PODMAN_VERSION = "5.8"
PODMAN_FILES = harness.BUILD / f"podman-{PODMAN_VERSION}"


def printed_figure(process, seconds=0):
    """The programs time themselves, so starting a contender is no part of a figure."""
    output = process.wait(TIMEOUT + 2 * seconds, check=True).stdout
    if not (match := re.search(r"^[0-9][0-9.e+-]*$", output, re.MULTILINE)):
        raise AssertionError(f"printed no figure:\n{process}")
    return float(match[0])


def set_ipv4_sysctls(machine, **values):
    with machine.entered():
        for name, value in values.items():
            Path("/proc/sys/net/ipv4", name).write_text(str(value))


def forget_connections(machine):
    """What one sample leaves in the kernel must not slow or tune the next one."""
    set_ipv4_sysctls(machine, tcp_max_tw_buckets=0, tcp_no_metrics_save=1)


@dataclass
class Contender:
    lab: harness.Lab
    program: str | None
    remote_cpus: list[int]

    publishes = True
    start_seconds = TIMEOUT  # until a server listens

    def files(self):
        """The installed files that the `size` load adds up."""
        return []

    def stop(self, process, timeout=0.2):
        process.stop(timeout)

    def finish(self):
        """Undoes what `start` changed on the host, other than by starting processes."""

    def spawn_remote(self, argv):
        return spawn_on(self.lab.remote, self.remote_cpus, argv)

    def spawn_ready(self, argv):
        """Starts a daemon that takes --ready-fd, and waits until it writes to that."""
        ours, theirs = os.pipe()
        with open(ours, "rb", buffering=0) as ready:
            with open(theirs, "wb"):
                argv = [self.program, f"--ready-fd={theirs}", *argv]
                process = self.lab.host.spawn(argv, pass_fds=[theirs])
            if not (select.select([ready], [], [], TIMEOUT)[0] and ready.read(1)):
                raise AssertionError(f"did not start:\n{process}")


@contextlib.contextmanager
def on_cpus(cpus):
    """What the block starts stays on these CPUs."""
    ours = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, ours)


def spawn_on(machine, cpus, argv):
    """Starts the other end of a load, on CPUs of its own."""
    with on_cpus(cpus):
        return machine.spawn(argv)


def policy_flags(port, protocol):
    suffix = "/udp" if protocol == "udp" else ""
    return ["-p", f"{port}:{port}{suffix}"] if port else []


class Launcher(Contender):
    """A contender that is a prefix to the command line."""

    def start(self, argv, port=None, protocol="tcp"):
        return self.lab.host.spawn([*self.prefix(port, protocol), *argv])


class Native(Launcher):
    publishes = False

    def prefix(self, port, protocol):
        return []


class NativeAgain(Native):
    pass


class OnRequest:
    """Marks a contender that takes part only in the loads that list it in their `extras`."""


class MinimalSwitcher(Launcher):
    """See switcher.c."""

    publishes = False

    def prefix(self, port, protocol):
        return [harness.program("bench/bench-switcher")]


class EarlyYardstick(OnRequest, Launcher):
    """See early.c."""

    publishes = False

    def prefix(self, port: int | None, protocol: str) -> list[str]:
        return [harness.program("bench/bench-early")]


class B4ns(Contender):
    """Also has start_with(flags, argv), for any policy."""

    def start(self, argv, port=None, protocol="tcp"):
        return self.start_with(policy_flags(port, protocol), argv)


class B4nsRun(B4ns, Launcher):
    def start_with(self, flags, argv):
        return self.lab.way("b4ns-run", flags).spawn(argv)

    def prefix(self, port, protocol):
        return ["b4ns-run", *policy_flags(port, protocol), "--"]


class Pasta(Launcher):
    def prefix(self, port, protocol):
        # Podman's flags. The remote machine is the gateway, which would otherwise mean the host.
        published = {"tcp": "none", "udp": "none"}
        if port:
            published[protocol] = str(port)
        ports = ["-t", published["tcp"], "-u", published["udp"], "-T", "none", "-U", "none"]
        return [self.program, "--config-net", "--no-map-gw", "--foreground", "-q", *ports, "--"]


class SystemPasta(OnRequest, Pasta):
    pass


class B4nsCrun(B4ns):
    def start_with(self, flags, argv):
        return self.lab.way("crun", flags).spawn(argv)

    def files(self):
        return [
            harness.installed("libdir") / "libb4ns.so",
            harness.installed("bindir") / "b4ns-supervisor",
        ]


class Late(OnRequest):
    """b4ns without early sockets, as under a stored profile: it switches only at connect."""

    def start_with(self, flags: list, argv: list) -> harness.Process:
        return super().start_with(["--early-sockets=false", *flags], argv)


class B4nsRunLate(Late, B4nsRun):
    pass


class B4nsCrunLate(Late, B4nsCrun):
    pass


class Bypass4netns(Contender):
    eight_call_profile = harness.Supervisor.eight_call_profile

    def start(self, argv, port=None, protocol="tcp"):
        self.socket = self.lab.runtime_dir / self.lab.unique("socket").name
        self.spawn_ready([f"--socket={self.socket}", *policy_flags(port, protocol)])
        return self.lab.container("runc", argv, self.eight_call_profile())

    def files(self):
        return [self.program]


class Slirp4netns(Contender):
    def start(self, argv, port=None, protocol="tcp"):
        wait_for_link = ["sh", "-c", 'echo unshared >&2 && read -r _ && exec "$@"', "sh"]
        process = self.lab.host.spawn(["unshare", "-Un", "--map-root-user", *wait_for_link, *argv])
        process.expect("unshared", TIMEOUT)
        api = self.lab.runtime_dir / self.lab.unique("socket").name
        # Podman's MTU; at the default of 1500 a stream is several times slower.
        flags = ["--configure", "--mtu=65520", "--disable-host-loopback", f"--api-socket={api}"]
        self.spawn_ready([*flags, process.pid, "tap0"])
        if port:
            forward = {"proto": protocol, "host_port": port, "guest_port": port}
            with socket.socket(socket.AF_UNIX) as client:
                client.settimeout(TIMEOUT)
                client.connect(str(api))
                client.sendall(
                    json.dumps({"execute": "add_hostfwd", "arguments": forward}).encode()
                )
                client.shutdown(socket.SHUT_WR)
                client.recv(4096)
        process.send("\n")
        return process


class RootfulVeth(Contender):
    """The lab's root makes the network; the command is as unprivileged as any other."""

    GATEWAY, ADDRESS = "198.51.100.1", "198.51.100.2"

    def __init__(self, *fields):
        super().__init__(*fields)
        self.inside = harness.Machine(self.lab, "veth", 3)
        self.lab.host.ip(
            f"link add veth0 type veth peer name eth0 netns {self.inside.name}",
            f"addr add {self.GATEWAY}/24 dev veth0",
            "link set veth0 up",
        )
        self.inside.ip(
            f"addr add {self.ADDRESS}/24 dev eth0",
            "link set lo up",
            "link set eth0 up",
            f"route add default via {self.GATEWAY}",
        )
        forget_connections(self.inside)

    def nft(self, commands):
        self.lab.host.run([self.program, commands], root=True)

    def start(self, argv, port=None, protocol="tcp"):
        publish = f"iifname eth0 {protocol} dport {port} dnat to {self.ADDRESS};" if port else ""
        self.nft(f"""table ip nat {{
            chain inbound {{ type nat hook prerouting priority dstnat; {publish} }}
            chain outbound {{
                type nat hook postrouting priority srcnat; ip saddr {self.ADDRESS} masquerade;
            }}
        }}""")
        set_ipv4_sysctls(self.lab.host, ip_forward=1)
        return self.inside.spawn(argv)

    def finish(self):
        # While a NAT rule exists the host tracks every connection, which would slow the others.
        self.nft("flush ruleset")
        set_ipv4_sysctls(self.lab.host, ip_forward=0)


def lab_pids() -> set[str]:
    return {path.name for path in Path("/proc").glob("[0-9]*")}


@functools.cache
def podman_of(lab: harness.Lab) -> harness.podman.Podman:
    """A lab has room for one Podman. No command names a runtime."""
    podman = lab.podman(None, version=PODMAN_VERSION)
    podman.image()
    return podman


class Podman(OnRequest, Contender):
    """`podman run -p`, with Podman's own forwarder."""

    network: str
    start_seconds = 5 * TIMEOUT
    _pids_before = _run = None

    def start(self, argv, port, protocol="tcp", *, options=(), wrapper=()):
        podman = podman_of(self.lab)
        self._pids_before = lab_pids()
        run = ["podman", "run", "--rm", "--interactive", f"--network={self.network}"]
        run += [f"--publish={port}:{port}/{protocol}", "--volume=/etc/passwd:/etc/passwd:ro"]
        run += ["--volume=/etc/group:/etc/group:ro", *options, *podman.image()]
        # runc gives a container every CPU, whatever its caller had.
        pinned = ["taskset", "--cpu-list", ",".join(map(str, os.sched_getaffinity(0)))]
        self._run = self.lab.host.spawn([*wrapper, *run, *pinned, *argv], env=podman.env)
        return self._run

    def stop(self, process, timeout=0.2):
        """A signal to Podman itself could end it halfway through its clean-up."""
        if process is not self._run:
            process.stop(timeout)
        elif process.returncode is None:
            podman_of(self.lab).run(["kill", "--all", "--signal=TERM"], check=False)
            process.wait(self.start_seconds)

    def finish(self):
        """Podman cleans up in the background, which must not overlap the next sample."""
        if before := self._pids_before:
            self._pids_before = None
            try:
                harness.wait_until(lambda: lab_pids() <= before, "the end of Podman's helpers")
            except TimeoutError as error:
                pids = ",".join(lab_pids() - before)
                left = self.lab.host.run(["ps", "-o", "stat,args", "-p", pids], check=False).stdout
                podman_of(self.lab).run(["rm", "--all", "--force", "--time=0"], check=False)
                raise TimeoutError(f"{error}:\n{left}") from None


class Enabled:
    """The same command, after `b4nsctl enable podman`."""

    def start(self, *arguments, **options):
        podman_of(self.lab).enable()
        return super().start(*arguments, **options)

    def finish(self):
        try:
            super().finish()
        finally:
            podman_of(self.lab).disable()


class PodmanPasta(Podman):
    network = "pasta"


class PodmanBridge(Podman):
    network = "bridge"


class B4nsPasta(Enabled, PodmanPasta):
    pass


class B4nsBridge(Enabled, PodmanBridge):
    pass


class LocalOnly(Contender):
    """Cannot reach the remote machine, so serves only loads of neighbours.py and policy.py."""


class LoopbackTcp(LocalOnly):
    pass


class Socat(LocalOnly):
    def forward(self, port, path):
        listen = f"TCP4-LISTEN:{port},bind=127.0.0.1,reuseaddr,nodelay,fork"
        # The buffer is one write of the load's; the default of 8 KiB would slow a stream.
        self.lab.host.serve([self.program, "-b131072", listen, f"UNIX-CONNECT:{path}"], port)


class Tinyproxy(OnRequest, Contender):
    """A forward proxy on the host's loopback. Its client is in no namespace, to its advantage."""

    def serve(self, port, domain, domain_port):
        domains = self.lab.write("domains", f"{domain}\n")
        settings = f"Listen 127.0.0.1\nPort {port}\nConnectPort {domain_port}\nLogLevel Critical\n"
        settings += f'Filter "{domains}"\nFilterType fnmatch\nFilterDefaultDeny Yes\n'
        config = self.lab.write("tinyproxy.conf", settings)
        self.lab.host.serve([self.program, "-d", "-c", config], port)


class PlainBridge(LocalOnly):
    pass


class Relay(LocalOnly):
    pass


class Vxlan(LocalOnly):
    pass


@dataclass(frozen=True)
class Entry:
    kind: type[Contender]
    title: str
    needs: str | None = None  # a program on PATH
    judged: bool = False  # held to the targets
    peer: bool = False  # there for comparison, so some loads give it fewer rounds


CONTENDERS = {
    "native": Entry(Native, "no namespace and no filter"),
    "native-again": Entry(NativeAgain, "the same again: its ratio to native is the noise"),
    "minimal": Entry(MinimalSwitcher, "a minimal switcher, with no policy or checks"),
    "early": Entry(EarlyYardstick, "the least that a host socket from socket(2) on can cost"),
    "b4ns-run": Entry(B4nsRun, "b4ns-run", judged=True),
    "b4ns-crun": Entry(B4nsCrun, "rootless crun with b4ns-supervisor", "crun", judged=True),
    "b4ns-run-late": Entry(B4nsRunLate, "b4ns-run without early sockets", peer=True),
    "b4ns-crun-late": Entry(B4nsCrunLate, "b4ns-crun without early sockets", "crun", peer=True),
    "podman-pasta": Entry(PodmanPasta, "podman run -p, on pasta"),
    "b4ns-pasta": Entry(B4nsPasta, "the same, with b4ns enabled", judged=True),
    "podman-bridge": Entry(PodmanBridge, "podman run -p, on a bridge"),
    "b4ns-bridge": Entry(B4nsBridge, "the same, with b4ns enabled", judged=True),
    "slirp4netns": Entry(Slirp4netns, "slirp4netns with an MTU of 65520", "slirp4netns", peer=True),
    "pasta": Entry(Pasta, "the pasta of Podman 5.8, or else the one on PATH", "pasta", peer=True),
    "system-pasta": Entry(SystemPasta, "the pasta on PATH, for the stream", "pasta", peer=True),
    "bypass4netns": Entry(
        Bypass4netns, "rootless runc with bypass4netns", "bypass4netns", peer=True
    ),
    "rootful-veth": Entry(RootfulVeth, "rootful veth container, behind NAT", "nft", peer=True),
    "loopback": Entry(LoopbackTcp, "TCP on the host's loopback, for a Unix socket", peer=True),
    "socat": Entry(Socat, "socat, from loopback TCP to a Unix socket", "socat", peer=True),
    "tinyproxy": Entry(Tinyproxy, "tinyproxy, with its domain filter", "tinyproxy", peer=True),
    "bridge": Entry(PlainBridge, "two rootless crun containers on a bridge", "crun", peer=True),
    "relay": Entry(Relay, "the same, with b4ns for the server alone", "crun", peer=True),
    "vxlan": Entry(Vxlan, "two nodes' bridges, joined by the kernel's VXLAN", "crun", peer=True),
}


# For each contender with b4ns enabled, the same command without.
ENGINE_OF = {"b4ns-pasta": "podman-pasta", "b4ns-bridge": "podman-bridge"}


def readable_copy(lab, program):
    """Copies a program from outside the lab's PATH: its user may be unable to reach it there."""
    if program is None or os.path.dirname(program) in lab.env["PATH"].split(":"):
        return program
    copy = shutil.copy(program, lab.mkdir(lab.unique("program")))
    os.chmod(copy, 0o755)
    return copy


@contextlib.contextmanager
def one_sample(contender):
    """Ends what the block starts, so that no contender runs during another's sample."""
    lab = contender.lab
    first = len(lab.processes)
    try:
        yield
    finally:
        for process in reversed(lab.processes[first:]):
            with contextlib.suppress(TimeoutError):
                contender.stop(process)
            process.kill()
        contender.finish()
