# SPDX-License-Identifier: MIT
"""Containers on a bridge that run peer_program.py, each under a supervisor of its own."""

import contextlib
import json
import os
import signal
import socket
from pathlib import Path

from harness import wait_until
from harness.observe import children, status, worker_of

C2C = "--handle-c2c-connections"
PORT = 80
SETTLE = 5  # seconds in which a change in the firewall must take effect
SO_NETNS_COOKIE = 71


def helpers_of(pid, name):
    return [child for child in children(pid) if status(child).get("Name") == name]


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: status(pid)["State"].startswith("T"), f"process {pid} to stop")
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


class PeerContainer:
    """With flags None, it does not use b4ns. PORT is published as host_port, if that is given."""

    def __init__(self, pod, flags=(C2C,), host_port=None, way="crun", serves=None, **options):
        self.pod, self.lab, self._asked = pod, pod.lab, 0
        argv = ["python3", "-Sc", Path(__file__).with_name("peer_program.py").read_text()]
        if flags is None:
            self.container = self.lab.container(way, argv, None, network=pod)
        else:
            self.way = self.lab.way(way, ["--debug", *flags], network=pod, **options)
            self.container = self.way.spawn(argv, metadata=host_port and f"-p {host_port}:{PORT}")
        if serves:
            self.call("listen", serves, PORT)

    def ask(self, function, *args, **options):
        self.container.send(json.dumps([function, args, options]) + "\n")
        self._asked += 1

    def answer(self):
        self.container.until(lambda: self.container.stdout.count("\n") == self._asked, "an answer")
        return json.loads(self.container.stdout.splitlines()[-1])

    def call(self, function, *args, **options):
        self.ask(function, *args, **options)
        return self.answer()

    def connect_to(self, address, port=PORT, **options):
        """What peer_program.py says, and "path": whether the socket was the host's or the pod's."""
        result = self.call("connect_to", address, port, **options)
        for path, machine in ("host", self.pod.machine), ("pod", self.pod):
            with machine.socket() as sock:
                cookie = sock.getsockopt(socket.SOL_SOCKET, SO_NETNS_COOKIE, 8).hex()
            if cookie == result["network"]:
                return result | {"path": path}
        raise AssertionError(f"a socket of a third network: {result}")

    def reaches(self, address, port=PORT, **options):
        """Who answered, or the errno, and by which path."""
        result = self.connect_to(address, port, **options)
        return result["server"], result["path"]

    def await_path(self, path, address, port=PORT, **wait):
        def taken():
            return self.connect_to(address, port, timeout=0.1)["path"] == path

        wait_until(taken, f"a socket of the {path} for {address}", **wait)

    @property
    def worker(self):
        return worker_of(self.way.supervisor.process)

    def probes(self):
        return helpers_of(self.worker, "b4ns-probe")

    @property
    def probe(self):
        return wait_until(self.probes, "a probe")[0]


def peer_files(lab):
    """The files in the neighbours' directory."""
    return sorted((lab.runtime_dir / "b4ns/neighbours").iterdir())
