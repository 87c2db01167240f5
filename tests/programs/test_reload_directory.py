# SPDX-License-Identifier: MIT
"""A reload goes back to the directory of the start, by its name."""

import os
import signal

import pytest
from harness.observe import python, worker_of
from recovery.symlink_swap import Plot
from recovery.test_crashes import ask
from recovery.test_successor_guards import DIAL_SERVICE, SERVICE


@pytest.mark.parametrize("linked", [False, True], ids=["control", "linked"])
def test_reload_follows_no_link_in_place_of_the_starting_directory(lab, linked):
    plot = Plot(lab, hidden=linked)
    flags = ["--debug", f"--config={lab.write('rules', '')}", f"--route={SERVICE}:80=unix:socket"]
    process = lab.host.spawn(["b4ns-run", *flags, "--", *python(DIAL_SERVICE)], cwd=plot.shared)
    worker = worker_of(process)
    if linked:
        plot.plant_link()
        assert ask(process, "") != 0
    os.kill(worker, signal.SIGHUP)
    process.expect(" rules")
    ask(process, "")
    assert plot.was_reached() != linked
