# SPDX-License-Identifier: MIT
"""waiter.py connect|accept ADDRESS PORT SITUATION

A child's threads wait in a call that nobody answers, and the child gets a signal. Prints whether
it acted, and the results of the calls that ended.
"""

import ctypes
import errno
import json
import os
import select
import signal
import socket
import struct
import sys
import threading
import time
from pathlib import Path

PATIENCE = 10
libc = ctypes.CDLL(None, use_errno=True)

# What each thread does, from the first on, and the signal. SIGCHLD comes from a child of the
# thread that "forks". Every handler but SIGUSR2's has SA_RESTART.
SITUATIONS = {
    "stop, alone": (["waits"], "SIGTSTP"),
    "stop, first thread": (["waits", "sleeps"], "SIGTSTP"),
    "stop, second thread": (["sleeps", "waits"], "SIGTSTP"),
    "stop, all threads": (["waits"] * 4, "SIGSTOP"),
    "stop, first thread blocks it": (["blocks", "waits", "sleeps"], "SIGTSTP"),
    "child of the first thread": (["forks waits", "sleeps"], "SIGCHLD"),
    "child of the second thread": (["sleeps", "forks waits"], "SIGCHLD"),
    "child beside a busy thread": (["spins", "forks waits"], "SIGCHLD"),
    "child beside other calls": (["waits", "waits", "forks waits", "waits"], "SIGCHLD"),
    "handler, first thread blocks it": (["blocks", "waits", "sleeps"], "SIGUSR1"),
    "handler, one of several calls": (["blocks", "waits", "waits", "spins"], "SIGUSR1"),
    "handler, all threads": (["waits"] * 4, "SIGUSR1"),
    "no restart, first thread": (["waits", "waits"], "SIGUSR2"),
    "no restart, another thread's signal": (["sleeps", "waits"], "SIGUSR2"),
}


def wait_in_call(name, address):
    """The result of the C library's call, which Python would make again after EINTR."""
    if name == "accept":
        result = libc.accept(address.fileno(), None, None)
    else:
        raw = struct.pack("=H", socket.AF_INET) + struct.pack("!H", address[1])
        raw += socket.inet_aton(address[0]) + bytes(8)
        result = libc.connect(socket.socket().detach(), raw, len(raw))
    return errno.errorcode.get(ctypes.get_errno(), ctypes.get_errno()) if result < 0 else result


def run_role(role, name, address, number, pipes):
    if "blocks" in role:
        signal.pthread_sigmask(signal.SIG_BLOCK, [number])
    if "forks" in role and os.fork() == 0:
        os.read(pipes["exit"][0], 1)
        os._exit(0)
    os.write(pipes["ready"][1], b".")
    if "waits" in role:
        os.write(pipes["ended"][1], f"{wait_in_call(name, address)} ".encode())
    while "spins" in role:
        pass
    threading.Event().wait()


def be_child(roles, name, address, number, pipes):
    os.setpgid(0, 0)  # an orphaned process group ignores SIGTSTP
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    if name == "accept":
        address = socket.create_server(address)
    for caught in signal.SIGCHLD, signal.SIGUSR1, signal.SIGUSR2:
        signal.signal(caught, lambda *_: None)
        signal.siginterrupt(caught, caught == signal.SIGUSR2)
    os.set_blocking(pipes["handled"][1], False)
    signal.set_wakeup_fd(pipes["handled"][1])
    for role in roles[1:]:
        threading.Thread(target=run_role, args=(role, name, address, number, pipes)).start()
    run_role(roles[0], name, address, number, pipes)


def until(predicate):
    deadline = time.monotonic() + PATIENCE
    while not predicate():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def settle(pid, spinning):
    """Wait until no other thread runs, and the worker has had time to take their calls."""

    def running():
        tasks = Path(f"/proc/{pid}/task").iterdir()
        return sum("State:\tR" in (task / "status").read_text() for task in tasks)

    for _ in range(3):
        until(lambda: running() <= spinning)
        socket.socket().listen()  # calls are served in turn
        time.sleep(0.03)


def read_ready(fd, seconds):
    return os.read(fd, 1000) if select.select([fd], [], [], seconds)[0] else b""


def main(name, ip, port, situation):
    roles, number = SITUATIONS[situation][0], signal.Signals[SITUATIONS[situation][1]]
    pipes = {purpose: os.pipe() for purpose in ("ready", "exit", "handled", "ended")}
    if (pid := os.fork()) == 0:
        be_child(roles, name, (ip, int(port)), number, pipes)
    for _ in roles:
        os.read(pipes["ready"][0], 1)
    settle(pid, roles.count("spins"))
    if number == signal.SIGCHLD:
        os.write(pipes["exit"][1], b".")
    else:
        os.kill(pid, number)
    if number in (signal.SIGTSTP, signal.SIGSTOP):
        acted = until(lambda: os.waitpid(pid, os.WUNTRACED | os.WNOHANG)[0])
        os.kill(pid, signal.SIGCONT)
    else:
        acted = bool(read_ready(pipes["handled"][0], PATIENCE))
    settle(pid, roles.count("spins"))
    ended = read_ready(pipes["ended"][0], 0.1).decode().split()
    os.kill(pid, signal.SIGKILL)
    print(json.dumps({"acted": acted, "ended": ended}))


if __name__ == "__main__":
    main(*sys.argv[1:])
