# SPDX-License-Identifier: MIT
"""Two containers of one supervisor have one published port between them."""

import os
import signal

import pytest
from crashes.test_crashes import Victim, ask
from programs.observe import keeper_of, python, wait_for_end

SHARE_PORT = """
import errno, json
for line in sys.stdin:
    try:
        listener = socket.create_server(("", 80), reuse_port=True)
        print('"listening"')
    except OSError as error:
        print(json.dumps(errno.errorcode[error.errno]))
"""


@pytest.mark.parametrize("killed", [False, True], ids=["control", "killed"])
def test_port_stays_its_containers_between_two_workers(lab, killed):
    victim = Victim(lab, "crun", python(SHARE_PORT), ["-p8080:80"])
    assert ask(victim.process, "") == "listening"
    worker = victim.worker
    other = victim.way.spawn(python(SHARE_PORT))
    keeper = keeper_of(worker)
    os.kill(keeper, signal.SIGSTOP)  # holds the moment before the successor open
    try:
        if killed:
            os.kill(worker, signal.SIGKILL)
            wait_for_end(worker)
        assert ask(other, "") == "EADDRINUSE"
    finally:
        os.kill(keeper, signal.SIGCONT)
