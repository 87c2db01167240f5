# SPDX-License-Identifier: MIT
"""A dup2 onto a socket stays in effect, although another thread is connecting that socket."""

import pytest
from harness import wait_until
from harness.sandbox import program
from scenario_lib import CLOSED_PORT

TRIES = 1500


def race(lab, microseconds):
    return [program("conformance/async_close"), lab.remote.ipv4, CLOSED_PORT, TRIES, microseconds]


@pytest.mark.parametrize("way", ["native", "b4ns-run", "crun"])
def test_number_never_ends_up_a_socket(lab, way):
    runner = lab.way(way)
    results = [runner.run(race(lab, spread)).stdout.split() for spread in (50, 500)]
    assert [sockets for sockets, _ in results] == ["0", "0"]
    assert any(int(connects) for _, connects in results)


def test_without_the_trap_a_switch_can_undo_dup2(lab):
    """The control."""
    profile = lab.supervisor().profile()
    profile["syscalls"] = [r for r in profile["syscalls"] if not {"dup2", "dup3"} & {*r["names"]}]

    def undone():
        process = lab.container("crun", race(lab, 200), profile).wait(check=True)
        return int(process.stdout.split()[0])

    wait_until(undone, "a dup2 that is undone")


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
