# SPDX-License-Identifier: MIT
"""Takes the samples: who runs where, and in what order."""

import os
import sys

from .commands import server_argv
from .contenders import CONTENDERS, Specialist, forget_connections, one_sample, spawn_on
from .loads import LOADS

# From the CPUs that the benchmark may use: those of the remote end, and those of a contender.
PLACEMENTS = {
    "split": lambda cpus: (cpus[-1:], cpus[:-1] or cpus),
    "single": lambda cpus: (cpus[-1:], cpus[-1:]),
    "free": lambda cpus: (cpus, cpus),
}

# After this many stalls or failures in a row, a contender sits out the rest of that load.
MOST_PROBLEMS = 2


def prepare(lab, placement, loads):
    """Starts the remote servers. Every process started later inherits the contenders' CPUs."""
    for machine in lab.host, lab.remote:
        forget_connections(machine)
    remote_cpus, contender_cpus = PLACEMENTS[placement](sorted(os.sched_getaffinity(0)))
    spawn_on(lab.remote, remote_cpus, server_argv(lab.remote.ipv4)).expect("ready")
    for server in {LOADS[name].remote_server for name in loads} - {None}:
        spawn_on(lab.remote, remote_cpus, server.command(lab)).expect(server.ready)
    os.sched_setaffinity(0, contender_cpus)
    return {"remote_cpus": remote_cpus, "contender_cpus": contender_cpus}


def rotated(names, number):
    """Each name takes each place in turn, and runs after both of its neighbours equally often."""
    shift = number // 2 % len(names)
    order = names[shift:] + names[:shift]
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
    limits = [rounds, load.most_rounds, CONTENDERS[contender].peer and load.most_peer_rounds]
    return min(filter(None, limits))


def applies(load, contender):
    asked = load.specialists or not isinstance(contender, Specialist)
    return asked and load.applies_to(contender)


def run(loads, *plan):
    """Returns results[load][contender]: a sample for each round, and the problems met."""
    # Their etcd servers stay, so the loads with networks have their rounds after all the others.
    early = [name for name in loads if not LOADS[name].networks]
    late = [name for name in loads if LOADS[name].networks]
    return interleave(early, *plan) | interleave(late, *plan)


def interleave(loads, contenders, rounds, seconds):
    results = {}
    for load in loads:
        if names := [name for name in contenders if applies(LOADS[load], contenders[name])]:
            results[load] = {name: {"samples": [], "problems": []} for name in names}
    for number in range(rounds):
        if sys.stderr.isatty():
            print(f"round {number + 1} of {rounds}", end="\r", file=sys.stderr)
        for load, cells in results.items():
            due = [name for name in cells if number < rounds_for(LOADS[load], name, rounds)]
            for name in due and rotated(due, number):
                if cells[name]["samples"][-MOST_PROBLEMS:] != [None] * MOST_PROBLEMS:
                    take_sample(LOADS[load], contenders[name], seconds, cells[name])
    return results
