# SPDX-License-Identifier: MIT
"""A namespace helper that is held up holds its worker up only for as long as the caller waits."""

import os
import signal

import pytest
from harness.observe import children, python, status, try_connect, wait_for_end, worker_of

pytestmark = pytest.mark.usefixtures("room_for_a_crowd")

# Beside a second thread, a namespace helper binds a Unix socket whose name could hold an IP
# address.
BIND_AND_GIVE_UP = """
import errno, threading
threading.Thread(target=signal.pause, daemon=True).start()
socket.socket(socket.AF_UNIX).bind("the-first-socket")
print("bound")
input()
if os.fork() == 0:
    threading.Thread(target=signal.pause, daemon=True).start()
    signal.setitimer(signal.ITIMER_REAL, 1)
    socket.socket(socket.AF_UNIX).bind("the-second-socket")
    os._exit(0)
print("ended by", os.WTERMSIG(os.wait()[1]))
tag = input()
print(tag, errno.errorcode[socket.socket().connect_ex(("127.0.0.1", 1))])
"""


def test_worker_goes_on_once_the_caller_has_gone(lab):
    process = lab.way("b4ns-run", ["--debug"]).spawn(python(BIND_AND_GIVE_UP))
    process.expect("bound")
    [nshelper] = (p for p in children(worker_of(process)) if status(p)["Name"] == "b4ns-deputy")
    os.kill(nshelper, signal.SIGSTOP)
    process.send("\n")
    process.expect(f"ended by {signal.SIGALRM:d}")
    assert try_connect(process) == "ECONNREFUSED"
    wait_for_end(nshelper)
