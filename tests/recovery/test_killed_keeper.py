# SPDX-License-Identifier: MIT
"""A container whose keeper was killed ends with no signal to the supervisor."""

import os
import signal

from harness import wait_until
from harness.observe import connector, descriptors, keeper_of, try_connect, worker_of


def test_supervisor_keeps_no_descriptor_of_the_container(lab):
    way = lab.way("crun", ["--debug"])
    supervisor = way.supervisor.process
    at_rest = len(descriptors(supervisor.pid))
    container = way.spawn(connector(lab))
    os.kill(keeper_of(worker_of(supervisor)), signal.SIGKILL)
    supervisor.expect("no worker will be replaced")
    assert try_connect(container) == "connected"
    assert len(descriptors(supervisor.pid)) > at_rest
    container.wait(check=True)
    wait_until(lambda: len(descriptors(supervisor.pid)) <= at_rest, "descriptors to close", 10)
