# SPDX-License-Identifier: MIT
"""Compares the switched connect of installed builds of b4ns, side by side.

The first prefix is the baseline. Each round runs every build once, in rotating order, and the
table gives the median of the ratios within a round. The rows for Podman need the Podman 5.8 that
tests/run --slow unpacks, and are left out without it."""

import argparse
import json
import statistics
import sys
import unittest
from pathlib import Path

import harness

from . import report, rounds
from .commands import load_argv
from .contenders import on_cpus
from .main import count_up_to

SAMPLE_SECONDS = 0.05

EXAMPLE = """example, in each of two checkouts and then in one:
  meson setup --prefix=/tmp/NAME build-NAME && meson install -C build-NAME
  tests/bench/run builds /tmp/old /tmp/new"""


def under_b4ns_run(lab, prefix, argv, env):
    return lab.host.spawn([prefix / "bin/b4ns-run", "--", *argv], env=env)


def under_crun(lab, prefix, argv, env):
    socket = lab.runtime_dir / lab.unique("socket").name
    command = [prefix / "bin/b4ns-supervisor", f"--socket={socket}"]
    lab.host.spawn([*command, "--ready-fd=1"], env=env).expect("\1")
    profile = json.loads(lab.host.run([*command, "--print-profile"], env=env).stdout)
    return lab.container("crun", argv, profile)


def under_podman(podman, network):
    def start(_lab, prefix, argv, env):
        podman.runtime = prefix / "bin/b4ns-oci-runc"
        options = ["--interactive", f"--network={network}", *podman.image()]
        return podman.spawn(["run", *options, *argv], env=env)

    return start


def ways_to_run(lab):
    ways = {"b4ns-run": under_b4ns_run, "crun": under_crun}
    try:
        podman = lab.podman("runc", version="5.8")
    except unittest.SkipTest as reason:
        print(f"leaving out Podman: {reason}", file=sys.stderr)
        return ways
    return ways | {f"Podman, {name}": under_podman(podman, name) for name in ("pasta", "bridge")}


def library_dir(prefix):
    return next((path.parent for path in prefix.glob("lib*/**/libb4ns.so.0")), None)


def start_sampler(lab, start, prefix):
    """A container that takes a sample for each line of its input."""
    load = load_argv("connect", lab.remote.ipv4, SAMPLE_SECONDS)
    argv = ["sh", "-c", 'while read -r _; do "$@"; done', "sh", *load]
    sampler = start(lab, prefix, argv, {"LD_LIBRARY_PATH": library_dir(prefix)})
    sample(sampler)  # waits until the container has started
    return sampler


def sample(sampler):
    before = sampler.stdout.count("\n")
    sampler.send("\n")
    sampler.until(lambda: sampler.stdout.count("\n") > before, "a sample")
    return float(sampler.stdout.split()[-1])


def compare(samplers, count):
    """A table cell for each sampler: the median of its ratios to the first, and its median time."""
    times = {sampler: [] for sampler in samplers}
    for number in range(count):
        for sampler in rounds.rotated(samplers, number):
            times[sampler].append(sample(sampler))

    cells = []
    for own in times.values():
        ratios = [time / base for time, base in zip(own, times[samplers[0]], strict=True)]
        cells.append(f"{statistics.median(ratios):.3f} ({statistics.median(own):.0f} µs)")
    return cells


def installed_prefix(text):
    prefix = Path(text).resolve()
    if not ((prefix / "bin/b4ns-run").exists() and library_dir(prefix)):
        raise argparse.ArgumentTypeError(f"{text!r} lacks bin/b4ns-run or libb4ns.so.0")
    return prefix


def main():
    parser = argparse.ArgumentParser(
        prog="tests/bench/run builds",
        description=__doc__,
        epilog=EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "prefixes",
        type=installed_prefix,
        nargs="+",
        metavar="PREFIX",
        help="where a build is installed; any user must be able to read it",
    )
    parser.add_argument(
        "--rounds", type=count_up_to(1000), default=60, metavar="N", help="default: %(default)s"
    )
    options = parser.parse_args()

    harness.enter()
    remote_cpus, contender_cpus = rounds.place("split")
    rows = []
    with harness.Lab() as lab, on_cpus(contender_cpus):
        rounds.start_remote_servers(lab, remote_cpus)
        for name, start in ways_to_run(lab).items():
            samplers = [start_sampler(lab, start, prefix) for prefix in options.prefixes]
            rows.append([name, *compare(samplers, options.rounds)])
    print(report.table(["Way", *map(str, options.prefixes)], rows))


if __name__ == "__main__":
    main()
