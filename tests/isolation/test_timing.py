# SPDX-License-Identifier: MIT
"""What a container does while b4ns is late, or between two of its steps."""

import errno
import signal
from pathlib import Path

import harness
import pytest
from harness.observe import children

PYTHON = ["/usr/bin/python3", "-S", "-c"]

# A signal ends the wait for bind, and the thread at once gets every capability, in a new namespace.
BIND_THEN_UNSHARE = """
import ctypes, errno, os, signal, socket, struct, time
libc = ctypes.CDLL(None, use_errno=True)
def attempt(microseconds):
    sock = socket.socket()
    address = struct.pack("=H", socket.AF_INET) + struct.pack("!H12x", 80)
    fd, bind, unshare = sock.fileno(), libc.bind, libc.unshare
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, microseconds / 1e6)
    failed = bind(fd, address, 16)
    unshared = unshare(0x10000000) == 0
    interrupted = failed and ctypes.get_errno() == errno.EINTR
    signal.setitimer(signal.ITIMER_REAL, 0)
    time.sleep(0.002)
    if sock.getsockname()[1] == 80:
        print("bound", flush=True)
    if interrupted and unshared:
        print("raced", flush=True)
for microseconds in [*range(20, 600, 2), 10**7]:
    if os.fork() == 0:
        attempt(microseconds)
        os._exit(0)
    assert os.wait()[1] == 0
"""

JOIN_NESTED = """
import ctypes, os, signal, sys
libc = ctypes.CDLL(None)
NEW = 0x10000000 | 0x40000000
if sys.argv[2] == "join":
    clone = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(b"clone")
    child = libc.syscall(clone, NEW | signal.SIGCHLD, 0, 0, 0, 0)
    if child == 0:
        signal.pause()
    assert libc.setns(os.pidfd_open(child), NEW) == 0
import socket  # not before: it makes an epoll set, and so waits for the worker
print(socket.socket().connect_ex((sys.argv[1], 7000)))
"""

# The socket is hung up all the while that its connect waits for a full backlog.
WAIT_HUNG_UP = """
import contextlib, socket, struct, sys
listener = socket.create_server(("127.0.0.1", 0), backlog=0)
first = socket.create_connection(listener.getsockname())
sock = socket.socket()
with contextlib.suppress(OSError):
    sock.shutdown(socket.SHUT_RDWR)
sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 500000))
print("result", sock.connect_ex(listener.getsockname()), flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("caps", [[], ["CAP_NET_BIND_SERVICE"]], ids=["without", "control"])
def test_capabilities_gained_after_the_call_do_not_count(lab, caps):
    seen = lab.way("crun", uid=33, caps=caps).run([*PYTHON, BIND_THEN_UNSHARE]).stdout.split()
    assert set(seen) == ({"raced", "bound"} if caps else {"raced"})


@pytest.mark.parametrize(("step", "result"), [("join", errno.ENETUNREACH), ("stay", 0)])
def test_namespace_joined_before_the_worker_starts_is_nested(lab, step, result):
    server = lab.remote.socket()
    server.bind(("", 7000))
    server.listen()
    way = lab.way("crun")
    way.supervisor.process.signal(signal.SIGSTOP)
    container = way.spawn([*PYTHON, JOIN_NESTED, lab.remote.ipv4, step])
    call = Path(f"/proc/{container.init_pid()}/wchan")
    harness.wait_until(lambda: "seccomp" in call.read_text(), "a call that waits for b4ns")
    way.supervisor.process.signal(signal.SIGCONT)
    assert container.wait().stdout.strip() == str(result)


def test_worker_sleeps_while_a_hung_up_socket_connects(lab):
    way = lab.way("crun")
    way.spawn([*PYTHON, WAIT_HUNG_UP]).expect(f"result {errno.EINPROGRESS}")
    (worker,) = children(*children(way.supervisor.process.pid))
    # CPU time, in hundredths of a second, which a busy machine can only lower. A spin takes 50.
    user, system = Path(f"/proc/{worker}/stat").read_text().split()[13:15]
    assert int(user) + int(system) < 20
