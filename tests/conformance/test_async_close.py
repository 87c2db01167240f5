# SPDX-License-Identifier: MIT
"""A dup2 onto a socket stays in effect, although another thread is connecting that socket."""

import functools

import pytest
from harness import Lab
from harness.sandbox import program
from scenario_lib import CLOSED_PORT

TRIES = 1500  # in each run
SPREADS = 50, 200, 500  # of the delay before dup2, in microseconds; the runs take them in turn
MOST_RUNS = 60


def race(lab, run):
    spread = SPREADS[run % len(SPREADS)]
    return [program("conformance/async_close"), lab.remote.ipv4, CLOSED_PORT, TRIES, spread]


@functools.cache
def runs_to_undo_dup2():
    """The control: how many runs it takes for a switch to undo a dup2 that is not trapped."""
    with Lab("inside") as lab:
        profile = lab.supervisor().profile()
        rules = profile["syscalls"]
        rules[:] = [rule for rule in rules if not {"dup2", "dup3"} & {*rule["names"]}]
        for run in range(MOST_RUNS):
            process = lab.container("crun", race(lab, run), profile).wait(check=True)
            if int(process.stdout.split()[0]):
                return run + 1
    raise AssertionError(f"no dup2 was undone in {MOST_RUNS} runs, so this race proves nothing")


@pytest.mark.guess("inside")
@pytest.mark.parametrize("way", ["native", "b4ns-run", "crun"])
def test_number_never_ends_up_a_socket(lab, way):
    runner, runs = lab.way(way), max(runs_to_undo_dup2(), len(SPREADS))
    results = [runner.run(race(lab, run)).stdout.split() for run in range(runs)]
    assert {sockets for sockets, _ in results} == {"0"}
    assert any(int(connects) for _, connects in results)


def test_shell_redirects_while_its_jobs_end(lab):
    """dash handles SIGCHLD without SA_RESTART, so a trapped dup2 could fail."""
    script = """
        exec 3>&1
        for job in $(seq 100); do
            sleep 0.005 &
            for _ in $(seq 100); do true 3>&2 7>&1 >/dev/null; done
        done
    """
    assert lab.way("b4ns-run").run(["dash", "-c", script]).stderr == ""
