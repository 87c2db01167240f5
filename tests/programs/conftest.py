# SPDX-License-Identifier: MIT

import signal

import pytest
from nerdctl import Daemon


@pytest.fixture
def daemon(lab):
    daemon = Daemon(lab)
    yield daemon
    if daemon.process.returncode != -signal.SIGKILL:
        assert daemon.process.stop().returncode == 0, daemon.process
