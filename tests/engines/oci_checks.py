# SPDX-License-Identifier: MIT
"""How the tests of b4ns-oci tell what became of a container."""

import json
import os
import sys
from pathlib import Path

from harness import wait_until

PORT = 8000
# The address of the socket that reached a server: the host's only if it was switched.
_CONNECT = """
import socket, sys
try:
    print(socket.create_connection((sys.argv[1], sys.argv[2]), 10).getsockname()[0])
except OSError as error:
    print(type(error).__name__)
"""
# Tells each client the address that it is seen to come from.
_SERVE = """
import signal, socket
signal.signal(signal.SIGTERM, lambda *_: exit())
server = socket.create_server(("", 80))
print("listening", flush=True)
while True:
    client, (address, _) = server.accept()
    client.send(address.encode())
    client.close()
"""
SERVER = [sys.executable, "-Sc", _SERVE]
IDLE = ["sleep", "600"]
DENIED = "PermissionError"


def connect_command(host, port=PORT):
    return [sys.executable, "-Sc", _CONNECT, host, str(port)]


def listen(machine, address=""):
    sock = machine.socket()
    sock.bind((address, PORT))
    sock.listen()


def seen_as(lab, port):
    """What SERVER takes the remote machine for, through a port of the host."""
    with lab.remote.socket() as sock:
        sock.connect((lab.host.ipv4, port))
        return sock.recv(100).decode()


def status(lab):
    return json.loads(lab.host.run(["b4nsctl", "status", "--json"]).stdout)["containers"]


def processes():
    """The command lines of b4ns's living processes."""
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            words = entry.read_text().split("\0")
        except OSError:
            continue
        if os.path.basename(words[0]).startswith("b4ns"):
            found.append(words)
    return found


def files(lab):
    return [path for path in (lab.runtime_dir / "b4ns").rglob("*") if not path.is_dir()]


def assert_nothing_left(lab, processes_before=0, files_before=0):
    def clean():
        return len(processes()) == processes_before and len(files(lab)) == files_before

    try:
        wait_until(clean, "b4ns to leave")
    except TimeoutError:
        raise AssertionError(f"left behind: {processes()} {files(lab)}") from None
