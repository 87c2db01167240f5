# SPDX-License-Identifier: MIT
"""A container whose workers get killed."""

import os
import re
import signal

from harness import wait_until
from harness.observe import wait_for_launch


class CrashTarget:
    """One container, and its workers in turn."""

    def __init__(self, lab, way, argv, flags=(), cwd=None, **options):
        self.lab, self.way = lab, lab.way(way, ["--debug", *flags], **options)
        self.process = self.way.spawn(argv, **{"cwd": cwd} if cwd else {})
        self.log = self.way.supervisor.process if self.way.supervisor else self.process
        self.killed = 0

    def workers(self):
        return re.findall(r"worker (\d+) serves", self.log.stderr)

    @property
    def worker(self):
        workers = wait_until(lambda: self.workers()[self.killed :], "a new worker")
        wait_for_launch(self.process)
        return int(workers[0])

    def kill(self, number=signal.SIGKILL):
        os.kill(self.worker, number)
        self.killed += 1


def replace_worker(target):
    target.kill()
    assert target.worker
    return target.process
