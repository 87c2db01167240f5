# SPDX-License-Identifier: MIT
"""A reload goes back to the directory of the start, by its name."""

import os
import select
import signal
import socket

import pytest
from crashes.test_crashes import ask
from programs.observe import python, worker_of
from review.test_review_successor import DIAL_SERVICE, SERVICE


@pytest.mark.parametrize("linked", [False, True], ids=["control", "linked"])
def test_reload_follows_no_link_in_place_of_the_starting_directory(lab, linked):
    shared, private = lab.mkdir(lab.dir / "shared"), lab.mkdir(lab.unique("private"))
    server = lab.host.socket(socket.AF_UNIX)
    path = (private if linked else shared) / "socket"
    server.bind(str(path))
    server.listen()
    path.chmod(0o777)
    flags = ["--debug", f"--config={lab.write('rules', '')}", f"--route={SERVICE}:80=unix:socket"]
    process = lab.host.spawn(["b4ns-run", *flags, "--", *python(DIAL_SERVICE)], cwd=shared)
    worker = worker_of(process)
    if linked:
        shared.rename(lab.dir / "moved")
        shared.symlink_to(private)
        assert ask(process, "") != 0
    os.kill(worker, signal.SIGHUP)
    process.expect(" rules")
    ask(process, "")
    assert bool(select.select([server], [], [], 0)[0]) != linked
