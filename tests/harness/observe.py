# SPDX-License-Identifier: MIT
"""What the tests of the programs share: small commands, and views of /proc."""

import contextlib
import os
import re
import signal
import socket
from pathlib import Path

import pytest

from harness import CONFINED, UID, wait_until

PYTHON = "/usr/bin/python3"
each_way = pytest.mark.parametrize("name", CONFINED)
each_runtime = pytest.mark.parametrize("runtime", ["crun", "runc"])


def python(code, *args):
    return [PYTHON, "-uSc", f"import os, signal, socket, sys\n{code}", *args]


def connector(lab):
    """A command that connects to the remote machine for each input line, and says how it went."""
    if 7000 not in lab.remote.listeners():
        listener = lab.remote.socket()
        listener.bind(("", 7000))
        listener.listen(64)
    return python(f"""
import errno
print("started")
for line in sys.stdin:
    try:
        code = socket.socket().connect_ex(("{lab.remote.ipv4}", 7000))
    except OSError as error:
        code = error.errno
    print(line.strip(), errno.errorcode.get(code, "connected"))
""")


def try_connect(process):
    """Have a running connector connect; returns "connected" or the errno's name."""
    tag = os.urandom(4).hex()
    process.send(f"{tag}\n")
    return process.until(lambda: re.search(rf"{tag} (\w+)\n", process.stdout), "a connect")[1]


def only_message(process, *parts):
    """Check that all of standard error is one line, with each of the parts."""
    lines = process.stderr.splitlines()
    assert len(lines) == 1, lines
    assert re.match(r"b4ns-(run|supervisor): ", lines[0])
    for part in parts:
        assert part in lines[0]


def status(pid):
    """The fields of /proc/PID/status, or none once the process has ended."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        fields = dict(re.findall(r"(\w+):\t(.*)", Path(f"/proc/{pid}/status").read_text()))
        if not fields["State"].startswith("Z"):
            return fields
    return {}


def children(pid):
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [child for child in pids if status(child).get("PPid") == str(pid)]


def descriptors(pid):
    """What each descriptor leads to, by number."""
    links = {}
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links[int(entry.name)] = os.readlink(entry)
    return links


def wait_for_launch(process):
    """b4ns-run needs its worker for one call before it, or its child, becomes the command."""

    def launched(pid):
        return status(pid).get("Name") != "b4ns-run"

    def in_child():
        return any(map(launched, children(process.pid)))

    wait_until(lambda: launched(process.pid) or in_child(), "the command")


def worker_of(process):
    """The first worker of a program that runs with --debug."""
    found = process.until(lambda: re.search(r"worker (\d+) ", process.stderr), "a worker")
    wait_for_launch(process)
    return int(found[1])


def child_named(parent, name):
    def found():
        return [pid for pid in children(parent) if status(pid).get("Name") == name]

    return wait_until(found, name)[0]


def relay_of(worker):
    return child_named(worker, "b4ns-relay")


def keeper_of(worker):
    return int(status(worker)["PPid"])


def kill_for_good(worker):
    """Kill a worker, and first the keeper that would replace it."""
    for pid in keeper_of(worker), worker:
        os.kill(pid, signal.SIGKILL)
        wait_for_end(pid)


def wait_for_end(pid):
    wait_until(lambda: not status(pid), f"the end of process {pid}")


def port_is_free(lab, port):
    with lab.host.socket() as sock, contextlib.suppress(OSError):
        sock.bind(("", port))
        return True
    return False


def connect_as(machine, address, type=socket.SOCK_STREAM, uid=UID):
    """A Unix socket whose peer sees that uid."""
    sock = machine.socket(socket.AF_UNIX, type)
    os.seteuid(uid)
    try:
        sock.connect(address)
    finally:
        os.seteuid(0)
    return sock


def was_closed(sock):
    with contextlib.suppress(ConnectionResetError):
        return sock.recv(1) == b""
    return True


def wait_for_sleep(pid):
    wait_until(lambda: status(pid)["State"].startswith("S"), f"process {pid} to sleep")


@contextlib.contextmanager
def out_of_descriptors(lab, pid):
    """The process can open none."""
    lowest_free = min(set(range(1000)) - set(descriptors(pid)))
    lab.host.run(["prlimit", f"--pid={pid}", f"--nofile={lowest_free}:"])
    yield
    if status(pid):
        lab.host.run(["prlimit", f"--pid={pid}", "--nofile=1000:"])


def hold_descriptors_in_flight(lab, count):
    """In a process of the user's, until the test ends. One message takes up to 253."""
    code = f"""pair = socket.socketpair()
socket.send_fds(pair[0], [b"x"], [0] * {count})
print("sent")
sys.stdin.read()"""
    lab.host.spawn(python(code)).expect("sent")
