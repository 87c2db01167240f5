# SPDX-License-Identifier: MIT
"""The life of containers under one supervisor."""

from pathlib import Path

import harness
import pytest

RUNTIMES = ["crun", "runc"]
every_runtime = pytest.mark.parametrize("engine", RUNTIMES + harness.EIGHT_CALL)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_b4ns_is_the_only_way_out(lab, peer, runtime):
    """The control for all the others: no slirp4netns or pasta carries their traffic."""
    assert peer.outcome(lab.container(runtime, ["cat"], None)) == "ENETUNREACH"


@every_runtime
def test_exec(lab, peer, engine):
    container = lab.way(engine).spawn(["cat"])
    for version in 4, 6, 4:
        assert peer.outcome(container, version=version) == "switched"
    container.wait(check=True)


@every_runtime
def test_exec_publishes(lab, engine):
    container = lab.way(engine, ["-p", "8080:80"]).spawn(["cat"])
    lab.host.listening(container.spawn(["iperf3", "--server", "--port", 80]), 8080)
    lab.remote.run(["iperf3", "--client", lab.host.ipv4, "--port", 8080, "--bytes", "1M"])


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("nested", [False, True], ids=["bare", "nested"])
def test_runtime_in_or_outside_a_user_namespace(lab, peer, runtime, nested):
    assert peer.outcome(lab.way(runtime, nested=nested)) == "switched"


def test_wait_killable_filter(lab, peer):
    way = lab.way("crun", filter_flags=["SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV"])
    assert peer.outcome(way) == "switched"


def test_many_containers_on_one_supervisor(lab, peer):
    supervisor = lab.supervisor()
    pid = supervisor.process.pid
    workers = Path(f"/proc/{pid}/task/{pid}/children")
    profile = supervisor.profile()

    def count_workers(count):
        harness.wait_until(lambda: len(workers.read_text().split()) == count, f"{count} workers")

    command = ["sh", "-c", 'while read -r _; do "$@" || exit; done', "sh", *peer.command()]
    containers = [lab.container(runtime, command, profile) for runtime in RUNTIMES * 8]
    while containers:
        count_workers(len(containers))
        for container in containers:
            container.send("\n")
        assert [peer.greeted_by() for _ in containers] == [lab.host.ipv4] * len(containers)
        for _ in range(4):
            containers.pop().wait(check=True)
    count_workers(0)
