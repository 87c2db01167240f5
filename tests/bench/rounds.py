# SPDX-License-Identifier: MIT
"""Takes the samples: who runs where, and in what order."""

import os
import sys
from pathlib import Path

import harness

from .contenders import ending_processes
from .loads import LOADS

# From the CPUs that the benchmark may use: those of the server, and those of a contender.
PLACEMENTS = {
    "split": lambda cpus: (cpus[-1:], cpus[:-1] or cpus),
    "single": lambda cpus: (cpus[-1:], cpus[-1:]),
    "free": lambda cpus: (cpus, cpus),
}

# After this many stalls or failures in a row, a contender sits out the rest of that load.
MOST_PROBLEMS = 2


def prepare(lab, placement):
    """Starts the server. Every process started later inherits the contenders' CPUs."""
    for machine in lab.host, lab.remote:
        # What one sample leaves in the kernel must not slow or tune the next one.
        with machine.entered():
            Path("/proc/sys/net/ipv4/tcp_max_tw_buckets").write_text("0")
            Path("/proc/sys/net/ipv4/tcp_no_metrics_save").write_text("1")
    server_cpus, contender_cpus = PLACEMENTS[placement](sorted(os.sched_getaffinity(0)))
    os.sched_setaffinity(0, server_cpus)
    lab.remote.spawn([harness.program("bench/bench-server"), lab.remote.ipv4]).expect("ready")
    os.sched_setaffinity(0, contender_cpus)
    return {"server_cpus": server_cpus, "contender_cpus": contender_cpus}


def rotated(names, number):
    """Each name takes each place in turn, and runs after both of its neighbours equally often."""
    shift = number // 2 % len(names)
    order = names[shift:] + names[:shift]
    return order[::-1] if number % 2 else order


def take_sample(load, contender, seconds, cell):
    figure = None
    try:
        with ending_processes(contender.lab):
            figure = load.measure(contender, seconds)
    except (AssertionError, OSError) as error:
        kind = "stalled" if isinstance(error, TimeoutError) else "failed"
        cell["problems"].append({"round": len(cell["samples"]), "kind": kind, "detail": str(error)})
        print(error, file=sys.stderr)
    cell["samples"].append(figure)


def run(loads, contenders, rounds, seconds):
    """Returns results[load][contender]: a sample for each round, and the problems met."""
    results = {}
    for load in loads:
        if names := [name for name in contenders if LOADS[load].applies_to(contenders[name])]:
            results[load] = {name: {"samples": [], "problems": []} for name in names}
    for number in range(rounds):
        if sys.stderr.isatty():
            print(f"round {number + 1} of {rounds}", end="\r", file=sys.stderr)
        for load, cells in results.items():
            if number >= (LOADS[load].most_rounds or rounds):
                continue
            for name in rotated(list(cells), number):
                if cells[name]["samples"][-MOST_PROBLEMS:] != [None] * MOST_PROBLEMS:
                    take_sample(LOADS[load], contenders[name], seconds, cells[name])
    return results
