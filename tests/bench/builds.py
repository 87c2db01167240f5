# SPDX-License-Identifier: MIT
"""Compares the switched connect of installed builds of b4ns, side by side.

The first prefix is the baseline. Each round runs every build once in each way, in rotating
order, and the table gives the median of the ratios within a round. It needs the build of
tests/run --full, and prefixes that any user can read."""

import argparse
import json
import os
import statistics
from pathlib import Path

import harness

from .commands import load_argv, server_argv
from .contenders import forget_connections, spawn_on

SAMPLE_SECONDS = 0.05


def under_b4ns_run(lab, prefix, argv, env):
    return lab.host.spawn([prefix / "bin/b4ns-run", "--", *argv], env=env)


def under_crun(lab, prefix, argv, env):
    command = [prefix / "bin/b4ns-supervisor", f"--socket={lab.runtime_dir / lab.unique('s').name}"]
    lab.host.spawn([*command, "--ready-fd=1"], env=env).expect("\1")
    profile = json.loads(lab.host.run([*command, "--print-profile"], env=env).stdout)
    return lab.container("crun", argv, profile)


def under_podman(podman, network):
    def start(_lab, prefix, argv, env):
        podman.runtime = prefix / "bin/b4ns-oci-runc"
        options = ["--interactive", f"--network={network}", *podman.image()]
        return podman.spawn(["run", *options, *argv], env=env)

    return start


def start_sampler(lab, start, prefix):
    """A container that takes a sample for each line of its input."""
    load = load_argv("connect", lab.remote.ipv4, SAMPLE_SECONDS)
    argv = ["sh", "-c", 'while read -r _; do "$@"; done', "sh", *load]
    library = next(prefix.glob("lib*/**/libb4ns.so.0")).parent
    sampler = start(lab, prefix, argv, {"LD_LIBRARY_PATH": library})
    sample(sampler)
    return sampler


def sample(sampler):
    before = sampler.stdout.count("\n")
    sampler.send("\n")
    sampler.until(lambda: sampler.stdout.count("\n") > before, "a sample")
    return float(sampler.stdout.split()[-1])


def compare(samplers, rounds):
    """For each, the median time and the median of its ratios to the first."""
    times = [[] for _ in samplers]
    for turn in range(rounds):
        for step in range(len(samplers)):
            index = (turn + step) % len(samplers)
            times[index].append(sample(samplers[index]))
    ratios = [[t / base for t, base in zip(own, times[0], strict=True)] for own in times]
    return zip(map(statistics.median, times), map(statistics.median, ratios), strict=True)


def main():
    parser = argparse.ArgumentParser(prog="python3 -m bench.builds", description=__doc__)
    parser.add_argument("prefixes", nargs="+", type=lambda text: Path(text).resolve())
    parser.add_argument("--rounds", type=int, default=60)
    arguments = parser.parse_args()
    harness.enter()
    with harness.Lab() as lab:
        cpus = sorted(os.sched_getaffinity(0))
        for machine in lab.host, lab.remote:
            forget_connections(machine)
        spawn_on(lab.remote, {cpus[-1]}, server_argv(lab.remote.ipv4)).expect("ready")
        os.sched_setaffinity(0, {cpus[0]})
        podman = lab.podman("runc", version="5.8")
        ways = {"b4ns-run": under_b4ns_run, "crun": under_crun}
        ways |= {f"Podman, {name}": under_podman(podman, name) for name in ("pasta", "bridge")}
        print("| Way |", *(f"{prefix} |" for prefix in arguments.prefixes))
        print("|---|" + "---|" * len(arguments.prefixes))
        for name, start in ways.items():
            samplers = [start_sampler(lab, start, prefix) for prefix in arguments.prefixes]
            results = compare(samplers, arguments.rounds)
            print(f"| {name} |", *(f"{ratio:.3f} ({time:.0f} µs) |" for time, ratio in results))


if __name__ == "__main__":
    main()
