# SPDX-License-Identifier: MIT
"""A standard error that nobody reads holds up no call."""

import contextlib
import os
import socket
import tty

import pytest
from harness import UID, wait_until
from harness.observe import connector, try_connect


def terminal():
    ends = os.openpty()
    tty.setraw(ends[1])
    return ends


KINDS = {
    "pipe": os.pipe,
    "socket": lambda: [end.detach() for end in socket.socketpair()],
    "terminal": terminal,
}


def fill(writer):
    os.set_blocking(writer, False)
    for size in 4096, 1:
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(writer, b"\n" * size)
    os.set_blocking(writer, True)


def drain(reader):
    text = b""
    with contextlib.suppress(BlockingIOError):
        while True:
            text += os.read(reader, 1 << 16)
    return text.decode()


@pytest.mark.parametrize("owner", [UID, 0], ids=["own", "foreign"])
@pytest.mark.parametrize("kind", KINDS)
def test_calls_go_on_and_the_loss_is_told(lab, kind, owner):
    reader, writer = KINDS[kind]()
    os.fchown(writer, owner, -1)
    os.set_blocking(reader, False)
    way = lab.way("b4ns-run", ["--verbose", "--deny=any"])
    process = way.spawn(connector(lab), stderr=writer).expect("started")
    fill(writer)
    for _ in range(20):
        fill(writer)  # a terminal makes some room by itself
        assert try_connect(process) == "EACCES"
    assert os.get_blocking(writer)

    drain(reader)
    wait_until(lambda: try_connect(process) and "messages were lost" in drain(reader), "the count")
    process.wait(check=True)
    os.close(reader)
    os.close(writer)


def test_supervisor_goes_on(lab):
    reader, writer = os.pipe()
    fill(writer)
    way = lab.way("crun")
    way.supervisor.process.stop()
    lab.host.spawn([*way.supervisor.argv, "--debug"], stderr=writer)
    wait_until(way.supervisor.socket.exists, "the socket")
    assert try_connect(way.spawn(connector(lab))) == "connected"
    os.close(reader)
    os.close(writer)
