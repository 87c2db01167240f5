# SPDX-License-Identifier: MIT
"""Two containers of one supervisor have one published port between them."""

import contextlib
import os
import signal

import pytest
from harness.observe import keeper_of, python, wait_for_end
from recovery.test_crashes import CrashTarget, ask

SHARE_PORT = """
import errno, json
sock = socket.socket()
sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
for line in sys.stdin:
    try:
        sock.bind(("", 80)) if line.strip() == "bind" else sock.listen()
        print('"done"')
    except OSError as error:
        print(json.dumps(errno.errorcode[error.errno]))
"""


@contextlib.contextmanager
def without_successor(worker, killed):
    keeper = keeper_of(worker)
    os.kill(keeper, signal.SIGSTOP)
    try:
        if killed:
            os.kill(worker, signal.SIGKILL)
            wait_for_end(worker)
        yield
    finally:
        os.kill(keeper, signal.SIGCONT)


def start(lab):
    first = CrashTarget(lab, "crun", python(SHARE_PORT), ["-p8080:80"])
    assert ask(first.process, "bind") == "done"
    return first.process, first.worker, first.way.spawn(python(SHARE_PORT))


@pytest.mark.parametrize("killed", [False, True], ids=["control", "killed"])
def test_port_stays_its_containers_between_two_workers(lab, killed):
    first, worker, second = start(lab)
    assert ask(first, "listen") == "done"
    with without_successor(worker, killed):
        assert ask(second, "bind") == "EADDRINUSE"


def test_port_that_was_lost_before_listen_is_not_shared(lab):
    first, worker, second = start(lab)
    with without_successor(worker, killed=True):
        assert [ask(second, "bind"), ask(second, "listen")] == ["done", "done"]
    assert ask(first, "listen") == "EADDRINUSE"
