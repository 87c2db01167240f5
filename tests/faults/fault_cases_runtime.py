# SPDX-License-Identifier: MIT
"""Cases of what a runtime does with the library: starting, helpers, neighbours and successors."""

import contextlib
import errno
import fcntl
import os
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from fault_parts import (
    CASES,
    RULES,
    SERVICE,
    UNIX,
    Case,
    assert_talks,
    case,
    entered,
    expect,
    listening,
)
from fault_stage import (
    FORBIDDEN,
    NEIGHBOUR,
    ONCE,
    ONWARDS,
    OPEN,
    SHORTAGE,
    SILENT,
    ask,
    do,
    faults,
    keep,
    libc,
    new,
    outside,
)

OWN_IP, NEIGHBOURS_IP = "198.18.0.2", "198.18.1.3"
INSIDE = f"ignore={NEIGHBOURS_IP}"  # without a shortcut it gives ENETUNREACH
PR_SET_DUMPABLE, SIOCSIFADDR = 4, 0x8916

# See steps.c. The errors are what the header promises whatever the cause, or come from cJSON,
# which does not tell a lack of memory from bad text.
STEPS = {
    "parse": {},
    "configure": {"errors": ["EINVAL"]},
    "reserve": {},
    "profile": {"modes": [ONCE]},
    "merge": {"modes": [ONCE, SHORTAGE], "errors": ["EINVAL"]},
    "hand_over": {"errors": ["EPROTO"]},
    "install": {"modes": [ONCE, SHORTAGE]},
    "send_filter": {"modes": [ONCE], "reaches": ["sendmsg in fdpass.c", "read in channel.c"]},
    "receive_filter": {"reaches": ["recvmsg in fdpass.c", "sendmsg in fdpass.c"]},
    "start_server": {"modes": [ONCE], "reaches": ["posix_spawn in child.c"]},
    "check_kernel": {"errors": ["ENOSYS"]},
    "create": {},
    "resume": {},
    "use_blocks": {},
}


def step(name):
    with faults():
        do(f"step {name}")


CASES |= {name: Case(partial(step, name), (), **more) for name, more in STEPS.items()}


@case(
    f"route={SERVICE[0]}:80={OPEN[0]}:{OPEN[1]}",
    without=["process-vm"],
    reaches=["posix_spawn in child.c", "preadv64 in memory.c", "pwritev64 in memory.c"],
)
def memory_through_memopen():
    os.setuid(33)
    libc.prctl(PR_SET_DUMPABLE, 1)  # which gives /proc/PID/mem to that user
    new().listen()  # unlike entered(), it has no memory read
    sock = new()
    with faults():
        sock.connect(SERVICE)
        peer = sock.getpeername()
    assert peer == SERVICE, "told the wrong name"
    assert_talks(sock, outside["open"])


@case(
    "shortcut=127.0.0.1",
    INSIDE,
    errors=["ENETUNREACH"],
    reaches=["getifaddrs in source.c"],
)
def local_shortcut():
    sock = entered()
    with faults():
        sock.connect((NEIGHBOURS_IP, NEIGHBOUR[1]))
    assert sock.getsockname()[0] != NEIGHBOUR[0], "came from loopback"
    assert_talks(sock, outside["neighbour"])


@case(*RULES, INSIDE, f"shortcut={FORBIDDEN['host'][0]}")
def shortcut_to_a_denied_host():
    sock = entered()
    with faults():
        expect(errno.ENETUNREACH, sock.connect, (NEIGHBOURS_IP, FORBIDDEN["host"][1]))


@case("publish=8080:8000", errors=["ECONNRESET"], reaches=["connect in inner_listeners.c"])
def visitor_at_a_door():
    visitor = new()
    request = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(OWN_IP))
    fcntl.ioctl(visitor, SIOCSIFADDR, request)
    visitor.bind((OWN_IP, 0))
    server = listening(address=("", 8000))
    with faults():
        do(f"visit {visitor.fileno()} 8000")
        if visitor.recv(1) != b"r":  # what faulty.c sends in place of relaying
            raise OSError(errno.ECONNRESET, "turned away, and the reset failed too")
    server.settimeout(5)
    connection, source = server.accept()
    connection.close()
    assert source[0] != "127.0.0.1", "came from loopback"


@contextlib.contextmanager
def left_waiting(call, *args):
    """After `lend`: yields the future of a call that the child has left to its successor."""
    with ThreadPoolExecutor(1) as pool:
        waits_in = Path(f"/proc/self/task/{pool.submit(threading.get_native_id).result()}/wchan")
        future = pool.submit(call, *args)
        while "seccomp" not in waits_in.read_text():
            assert not future.done(), "the call did not wait"
            time.sleep(0.001)
        with faults():
            libc.listen(-1, 0)  # answered after the successor has taken up the other call
            yield future


@case(
    "publish=8080:8000",
    modes=[ONWARDS, SHORTAGE],
    reaches=["listen in inner_listeners.c", "malloc in pending.c"],
)
def successor_holds_a_connect():
    ask("lend nothing")
    server, sock = listening(address=("", 8000)), new()
    with left_waiting(sock.connect, SILENT) as connect:
        libc.shutdown(sock.fileno(), socket.SHUT_RDWR)
        expect(errno.ECONNRESET, connect.result)
    client = new()
    client.connect(("127.0.0.1", 8000))
    assert_talks(client, server)


@case(*UNIX, modes=[ONCE], reaches=["malloc in pending.c"])
def successor_holds_an_accept():
    ask("lend nothing")
    server, client = listening(address=("", 8000)), new(socket.AF_UNIX)
    with left_waiting(server.accept) as accept:
        try:
            client.connect("port.sock")
        except OSError:
            server.shutdown(socket.SHUT_RDWR)
            raise
        sock, peer = accept.result()
        keep(sock)
    assert peer[:1] == ("127.0.0.1",), "told the wrong name"
    client.send(b"x")
    assert sock.recv(1) == b"x"


@case(modes=[ONCE], reaches=["listen in tcp.c"])
def successor_makes_the_fatal_call():
    ask("lend listen")
    server = entered()
    with left_waiting(server.listen) as listen:
        listen.result()
    assert server.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN), "does not listen"
