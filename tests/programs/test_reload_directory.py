# SPDX-License-Identifier: MIT
"""A reload goes back to the directory of the start, by its name."""

import errno
import os
import signal

import pytest
from harness.observe import python, worker_of
from recovery.symlink_swap import SymlinkSwap
from recovery.test_crashes import ask
from recovery.test_successor_guards import CONNECT_TO_SERVICE, SERVICE


@pytest.mark.parametrize("linked", [False, True], ids=["control", "linked"])
def test_reload_follows_no_link_in_place_of_the_starting_directory(lab, linked):
    swap = SymlinkSwap(lab, hidden=linked)
    flags = ["--debug", f"--config={lab.write('rules', '')}", f"--route={SERVICE}:80=unix:socket"]
    process = lab.host.spawn(
        ["b4ns-run", *flags, "--", *python(CONNECT_TO_SERVICE)], cwd=swap.shared
    )
    worker = worker_of(process)
    if linked:
        swap.replace_with_link()
        assert ask(process, "") == errno.ECONNREFUSED
    os.kill(worker, signal.SIGHUP)
    process.expect("kept the old rules: cannot enter" if linked else "reloaded the rules")
    assert ask(process, "") == (errno.ECONNREFUSED if linked else 0)
    assert swap.was_reached() != linked
