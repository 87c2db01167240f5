# SPDX-License-Identifier: MIT
"""The worker shares the program's RLIMIT_NOFILE, and what it caches must not use that up."""

import errno

import pytest
from harness import wait_until
from harness.sandbox import program
from scenario_lib import CLOSED_PORT

# Each task makes its calls and then stays. Prints the outcomes.
SCRIPT = """
import os, select, signal, socket, sys, threading
ip, port, count, kind = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
ours, theirs = os.pipe()

def task():
    try:
        with select.epoll() as epoll, socket.socket() as sock:
            epoll.register(sock)
            sock.connect((ip, port))
    except OSError as error:
        os.write(theirs, error.strerror.encode())
    signal.pause()

children, outcomes = [], set()
for _ in range(count):
    if kind == "threads":
        threading.Thread(target=task, daemon=True).start()
    elif child := os.fork():
        children.append(child)
    else:
        task()
    outcomes.add(os.read(ours, 99).decode())
for child in children:
    os.kill(child, signal.SIGKILL)
print(*outcomes)
"""


@pytest.mark.parametrize("without", [[], ["pidfd-thread", "process-vm"]], ids=["new", "old"])
@pytest.mark.parametrize(
    ("kind", "count", "limit"), [("threads", 1100, 1024), ("processes", 150, 128)]
)
def test_idle_tasks_that_have_connected_leave_room(lab, kind, count, limit, without):
    hide = [program("harness/without"), ",".join(without), "--"] if without else []
    start = [*hide, "prlimit", f"--nofile={limit}", "b4ns-run", "--"]
    argv = ["python3", "-c", SCRIPT, lab.remote.ipv4, CLOSED_PORT, count, kind]
    assert lab.host.run([*start, *argv]).stdout == "Connection refused\n"


WAITING = """
import socket, sys, threading
ip, closed, silent, count = sys.argv[1], *map(int, sys.argv[2:])
together, outcomes = threading.Barrier(count), set()

def task():
    with socket.socket() as sock:
        outcomes.add(sock.connect_ex((ip, closed)))
    together.wait()
    with socket.socket() as sock:
        outcomes.add(sock.connect_ex((ip, silent)))

for _ in range(count):
    threading.Thread(target=task, daemon=True).start()
input()
print(*outcomes)
"""


def test_waiting_calls_get_the_descriptors_of_the_cache(lab):
    count, silent = 400, lab.remote.socket()
    silent.bind((lab.remote.ipv4, 0))
    silent.listen(0)
    lab.remote.socket().connect(silent.getsockname())
    argv = ["python3", "-c", WAITING, lab.remote.ipv4, CLOSED_PORT, silent.getsockname()[1], count]
    process = lab.host.spawn(["prlimit", "--nofile=512", "b4ns-run", "--", *argv])

    def connecting():
        return lab.host.run(["ss", "-Ht", "state", "syn-sent"]).stdout.count("\n")

    wait_until(lambda: connecting() == count, "all connects")
    process.send("\n")
    assert process.wait(check=True).stdout == f"{errno.ECONNREFUSED}\n"
