# SPDX-License-Identifier: MIT
"""After much work, b4ns is as large as it was before, and at rest."""

import time

import pytest
from bench.commands import SERVICE
from faults import crowd
from faults.crowd import DIVISOR, KEEP_PORTS, Crowd, assert_returns_to, weigh
from harness import instrumented, wait_until
from harness.tiers import tiers

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("room_for_a_crowd")]

SIZES = {name: size // DIVISOR for name, size in crowd.SIZES.items()}
# The caches keep up to 16 dead threads, with two descriptors each, and 128 fdinfo files.
# The memory is less than 16 bytes for each of the processes, which are the fewest.
SPARE = {"descriptors": 160, "kib": 300}


def switches():
    kinds = "voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"
    return {pid: [s[kind] for kind in kinds] for pid, s in crowd.processes().items()}


def rests(seconds):
    before = switches()
    time.sleep(seconds)
    return before and switches() == before


def test_many_containers_come_rest_and_go(lab):
    way = lab.way("crun")
    start = weigh()
    containers = [Crowd(way) for _ in range(SIZES["containers"])]
    for container in containers:
        container.do("connect", 10)
    assert weigh().processes > len(containers)
    wait_until(lambda: rests(5), "five seconds in which none of b4ns runs", 30)
    for container in containers:
        container.process.wait(check=True)
    assert_returns_to(start, kib=SPARE["kib"])
    assert way.supervisor.process.stderr == ""


def test_worker_with_a_waiting_call_is_seen_to_run(lab):
    Crowd(lab.way("crun")).do("park")
    assert not rests(1)


@pytest.mark.parametrize("kind", ["plain", "routed", "unix"])
def test_open_connections_fit_and_leave_nothing(lab, kind):
    count, remote = SIZES["keep"], lab.remote.ipv4
    crowd.holder(lab.remote, lab.dir if kind == "unix" else remote, count + 1)
    target = f"unix:{lab.dir}/" if kind == "unix" else f"{remote}:"
    routes = [f"--route={SERVICE}:{port}={target}{port}" for port in KEEP_PORTS]
    container = (
        Crowd(lab.way("crun")) if kind == "plain" else Crowd(lab.way("crun", routes), SERVICE)
    )
    container.do("keep")
    start = weigh()
    container.do("keep", count)
    # An ordinary connection leaves no record, and the others show that the scales work.
    if kind == "plain":
        assert weigh().within(start, **SPARE)
    elif DIVISOR == 1 and not instrumented():
        assert not weigh().within(start, **SPARE)
    container.do("release")
    assert_returns_to(start, **SPARE)


@pytest.mark.parametrize("verb", ["connect", "fork"])
@pytest.mark.parametrize("percent", tiers(slow=[5], full=[100]))
def test_what_has_gone_by_leaves_nothing(lab, verb, percent):
    container = Crowd(lab.way("crun"))
    container.do("connect")
    start = weigh()
    for _ in range(10):
        container.do(verb, SIZES[verb] * percent // 100 // 10)
    assert_returns_to(start, **SPARE)
    assert container.way.supervisor.process.stderr == ""
