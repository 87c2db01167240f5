# SPDX-License-Identifier: MIT
"""A container that runs through an upgrade, for whichever installation is first on PATH."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

from engines.tasks import Task
from harness import wait_until
from harness.observe import python, relay_of, wait_for_end
from programs.resolving import NAME, STUB, start_resolver

WAYS = ["b4ns-run", "b4ns-oci", "crun", "runc"]
REMOTE = "192.0.2.2"
WORKS = "echo connected found echo"

_SERVERS = """
import threading
def serve(connection):
    while data := connection.recv(16):
        connection.send(data)
def accept(listener):
    while True:
        threading.Thread(target=serve, args=[listener.accept()[0]]).start()
threading.Thread(target=accept, args=[socket.create_server(("", 7000))]).start()
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", 7000))
print("listening")
while True:
    udp.sendto(*udp.recvfrom(16))
"""
# For each line: the connection that it made first, a new one, a name, and UDP.
_GUEST = f"""
import errno
def echo(sock):
    sock.send(b"echo")
    return sock.recv(4).decode()
def connect():
    return errno.errorcode.get(socket.socket().connect_ex(("{REMOTE}", 7000)), "connected")
def resolve():
    return "found" if socket.gethostbyname("{NAME}") == "{REMOTE}" else "wrong"
def udp():
    sock = socket.socket(type=socket.SOCK_DGRAM)
    sock.settimeout(2)
    sock.connect(("{REMOTE}", 7000))
    return echo(sock)
def attempt(function):
    try:
        return function()
    except OSError as error:
        return type(error).__name__
held = socket.create_connection(("{REMOTE}", 7000))
for line in sys.argv[1:] or sys.stdin:
    print(line.strip(), echo(held), *map(attempt, [connect, resolve, udp]))
"""
GUEST, ONCE = python(_GUEST), python(_GUEST, "once")


class Running:
    def __init__(self, lab, name):
        self.lab, self.name, self.supervisor = lab, name, None
        lab.remote.spawn(python(_SERVERS)).expect("listening")
        start_resolver(lab, STUB)
        self.rules = lab.write("rules", "allow any\n")
        self.flags = ["--interface", f"--config={self.rules}"]
        if name != "b4ns-oci":
            self.way = lab.way(name, self.flags)
            self.supervisor = self.way.supervisor
        self.process = self.spawn(GUEST)
        self.await_report(WORKS)

    def spawn(self, argv):
        """A new container."""
        if self.name != "b4ns-oci":
            return self.way.spawn(argv)
        program = shutil.which("b4ns-oci", path=self.lab.env["PATH"])
        task = Task(self.lab, self.lab.host.engine, program, argv, " ".join(self.flags))
        process = self.lab.host.spawn([*task.words, "run", "--bundle", task.bundle, task.id])
        process.exec = lambda argv: task.call("exec", task.id, *argv)
        return process

    def await_report(self, expected):
        """A datagram may be lost while the relay is replaced, and a reload takes a moment."""

        def report():
            tag = os.urandom(4).hex()
            self.process.send(f"{tag}\n")
            line = self.process.until(lambda: re.search(f"{tag} (.*)\n", self.process.stdout), tag)
            return line[1]

        self.process.until(lambda: report() == expected, expected)

    def worker(self):
        (entry,) = json.loads(self.lab.host.run(["b4nsctl", "status", "--json"]).stdout)[
            "containers"
        ]
        return entry["worker"]

    def restart_supervisor(self):
        if self.supervisor:
            self.supervisor.process.stop()
            argv = [*self.supervisor.argv, "--ready-fd=1"]
            self.supervisor.process = self.lab.host.spawn(argv).expect("\1")

    def check_replacements(self):
        """Its relay and then its worker are killed. Each new relay is of the first one's file."""
        first = Path(f"/proc/{relay_of(self.worker())}/exe").stat()
        for victim in lambda: relay_of(self.worker()), self.worker:
            pid = victim()
            os.kill(pid, signal.SIGKILL)
            wait_for_end(pid)
            wait_until(lambda pid=pid: self.worker() != pid, "the next worker")
            self.await_report(WORKS)
            assert os.path.samestat(Path(f"/proc/{relay_of(self.worker())}/exe").stat(), first)

    def check_exec(self):
        if self.name != "b4ns-run":
            assert self.process.exec(ONCE).stdout == f"once {WORKS}\n"

    def check_reload(self):
        for rule, report in (f"deny {REMOTE}/tcp\n", "echo EACCES found echo"), ("", WORKS):
            self.rules.write_text(f"{rule}allow any\n")
            pid = self.supervisor.process.pid if self.supervisor else self.worker()
            os.kill(pid, signal.SIGHUP)
            self.await_report(report)

    def starts_another(self):
        return self.spawn(ONCE).wait().stdout == f"once {WORKS}\n"
