# SPDX-License-Identifier: MIT
"""Takes the samples: on which CPUs, in which lab, and in what order."""

import os
import sys
import time
from dataclasses import dataclass

import harness

from .commands import server_argv
from .contenders import (
    CONTENDERS,
    LocalOnly,
    OnRequest,
    forget_connections,
    on_cpus,
    one_sample,
    readable_copy,
    spawn_on,
)
from .loads import GROUPS, LOADS, MIN_ROUNDS

# From the CPUs that the benchmark may use: those of the remote end, and those of a contender.
PLACEMENTS = {
    "split": lambda cpus: (cpus[-1:], cpus[:-1] or cpus),
    "single": lambda cpus: (cpus[-1:], cpus[-1:]),
    "free": lambda cpus: (cpus, cpus),
}

# These groups leave processes running, which would take CPU time and ports from the other loads.
GROUPS_WITH_OWN_LAB = ["podman", "neighbours", "scale"]

# After this many stalls or failures in a row, a contender sits out the rest of that load.
MAX_PROBLEMS = 2


@dataclass(frozen=True)
class Plan:
    programs: dict[str, str | None]  # the contenders, each with the program that it needs
    rounds: int
    sample_seconds: float
    total_seconds: float
    remote_cpus: list[int]
    contender_cpus: list[int]


def place(placement):
    return PLACEMENTS[placement](sorted(os.sched_getaffinity(0)))


def start_remote_servers(lab, cpus, loads=()):
    for machine in lab.host, lab.remote:
        forget_connections(machine)
    spawn_on(lab.remote, cpus, server_argv(lab.remote.ipv4)).expect("ready")
    for server in {server for name in loads for server in LOADS[name].remote_servers}:
        spawn_on(lab.remote, cpus, server.command(lab)).expect(server.ready)


def rotated(items, number):
    """Each item takes each place in turn, and runs after both of its neighbours equally often."""
    shift = number // 2 % len(items)
    order = items[shift:] + items[:shift]
    return order[::-1] if number % 2 else order


def take_sample(load, contender, seconds, cell):
    figure = None
    try:
        subject = load.networks.pair(contender) if load.networks else contender
        with one_sample(contender):
            figure = load.measure(subject, seconds * load.length)
    except (AssertionError, OSError) as error:
        kind = "stalled" if isinstance(error, TimeoutError) else "failed"
        cell["problems"].append({"round": len(cell["samples"]), "kind": kind, "detail": str(error)})
        print(error, file=sys.stderr)
    cell["samples"].append(figure)


def rounds_for(load, contender, rounds):
    limits = [rounds, load.max_rounds]
    if CONTENDERS[contender].peer:
        limits.append(load.max_peer_rounds)
    return min(filter(None, limits))


def applies(load, contender):
    if isinstance(contender, OnRequest):
        return isinstance(contender, load.extras)
    if isinstance(contender, LocalOnly) and not load.local_only:
        return False
    return load.applies_to(contender)


def run_round(number, results, contenders, plan):
    for load, cells in results.items():
        due = [name for name in cells if number < rounds_for(LOADS[load], name, plan.rounds)]
        if not due:
            continue
        for name in rotated(due, number):
            if cells[name]["samples"][-MAX_PROBLEMS:] != [None] * MAX_PROBLEMS:
                take_sample(LOADS[load], contenders[name], plan.sample_seconds, cells[name])


def round_numbers(rounds, deadline):
    """Stops at the deadline, but not before the medians have confidence intervals."""
    for number in range(rounds):
        if number >= MIN_ROUNDS and time.monotonic() > deadline:
            return
        yield number


def run_in_one_lab(loads, plan, deadline):
    with harness.Lab() as lab, on_cpus(plan.contender_cpus):
        start_remote_servers(lab, plan.remote_cpus, loads)
        contenders = {
            name: CONTENDERS[name].kind(lab, readable_copy(lab, program), plan.remote_cpus)
            for name, program in plan.programs.items()
        }
        results = {}
        for load in loads:
            if names := [name for name in contenders if applies(LOADS[load], contenders[name])]:
                results[load] = {name: {"samples": [], "problems": []} for name in names}
        for number in round_numbers(plan.rounds, deadline):
            start = time.monotonic()
            run_round(number, results, contenders, plan)
            took = time.monotonic() - start
            print(f"round {number + 1} of {len(loads)} loads: {took:.1f} s", file=sys.stderr)
    return results


def weight(loads):
    return sum(LOADS[name].weight for name in loads)


def run(loads, plan):
    """Returns results[load][contender]: a sample for each round, and the problems met."""
    by_lab = {}
    for name in loads:
        own = next((group for group in GROUPS_WITH_OWN_LAB if name in GROUPS[group]), "shared")
        by_lab.setdefault(own, []).append(name)

    results, deadline = {}, time.monotonic()
    for names in by_lab.values():
        deadline += plan.total_seconds * weight(names) / weight(loads)
        results |= run_in_one_lab(names, plan, deadline)
    return results
