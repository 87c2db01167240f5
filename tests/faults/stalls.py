# SPDX-License-Identifier: MIT
"""A file whose pages never come in, and the ways to stall a worker."""

import contextlib
import errno
import os
import stat
import struct
import threading
from pathlib import Path

from harness import sandbox, wait_until

LOOKUP, FORGET, GETATTR, OPEN, READ, INIT, BATCH_FORGET = 1, 2, 3, 14, 15, 26, 42
ASYNC_READ = 1
MNT_FORCE, MNT_DETACH = 1, 2
ROOT, FILE = 1, 2


def attributes(node):
    mode = stat.S_IFDIR if node == ROOT else stat.S_IFREG
    return struct.pack("=6Q10I", node, 4096, 0, 0, 0, 0, 0, 0, 0, mode | 0o555, 1, 0, 0, 0, 0, 0)


REPLIES = {
    INIT: lambda _: struct.pack("=4I2HI40x", 7, 31, 1 << 16, ASYNC_READ, 0, 0, 4096),
    LOOKUP: lambda _: struct.pack("=4Q8x", FILE, 0, 3600, 3600) + attributes(FILE),
    GETATTR: lambda node: struct.pack("=Q8x", 3600) + attributes(node),
    OPEN: lambda _: bytes(16),
}


def answer(device):
    with contextlib.suppress(OSError):  # the connection has been aborted
        while True:
            _, opcode, unique, node = struct.unpack_from("=IIQQ", os.read(device, 1 << 16))
            if opcode not in (READ, FORGET, BATCH_FORGET):
                body = REPLIES[opcode](node) if opcode in REPLIES else b""
                error = 0 if body else -errno.ENOSYS
                with contextlib.suppress(FileNotFoundError):  # the request was interrupted
                    os.write(device, struct.pack("=IiQ", 16 + len(body), error, unique) + body)


@contextlib.contextmanager
def stuck_file(lab):
    """The lab serves stuck/file by FUSE, like a server that hangs, to containers started later."""
    place = bytes(lab.mkdir(lab.dir / "stuck"))
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
    assert sandbox.libc.mount(b"lab", place, b"fuse", 0, options.encode()) == 0
    server = threading.Thread(target=answer, args=[device], daemon=True)
    server.start()
    try:
        yield
    finally:
        sandbox.libc.umount2(place, MNT_FORCE | MNT_DETACH)
        server.join()
        os.close(device)
        os.rmdir(place)


# Where the kernel has a stalled worker sleep.
SLEEPS = {"fault": ("folio", "page"), "linger": ("wait_woken", "sk_stream_wait_close")}


def drop_at_sink(lab, flags):
    rule = f"tcp dport 7102 tcp flags & ({flags}) != 0 drop"
    chain = f"chain c {{ type filter hook input priority 0; {rule}; }}"
    lab.remote.nft(f"flush ruleset\ntable inet t {{ {chain}; }}\n")


def abuse(container, verb, count):
    """Has a Crowd do that. If it stalls the worker, returns once it has."""
    wchan = Path(f"/proc/{container.worker()}/wchan")
    if verb == "linger":  # the connect waits, then succeeds, and the FIN is never acknowledged
        drop_at_sink(container.lab, "syn | fin")
    container.do(verb, count)
    if verb == "linger":
        drop_at_sink(container.lab, "fin")
    if verb in SLEEPS:
        wait_until(lambda: any(name in wchan.read_text() for name in SLEEPS[verb]), "the stall")
