# SPDX-License-Identifier: MIT
"""Compares b4ns with the native network and with its peers, over a veth pair.

Each round runs every load once under every contender, in rotating order. Ratios are taken
within a round, and the tables give medians. tests/bench/README.md has the method. Missing Debian
packages are installed first, and b4ns is built in $B4NS_BUILD, or build/.
The exit status is 1 if b4ns stalled or failed; a missed target only shows in the table.
"""

import argparse
import json
import os
import shutil
import sys
from pathlib import Path

import harness

from . import chart, environment, publish, report, rounds
from .contenders import CONTENDERS, PODMAN_FILES, PODMAN_VERSION, B4ns, Enabled, Podman
from .loads import DEFAULT_LOADS, GROUPS, LOADS, MIN_ROUNDS, OPTIONAL_GROUPS

EXAMPLES = """examples:
  tests/bench/run --publish
  tests/bench/run --loads podman --json podman.json
  tests/bench/run --loads udp
  tests/bench/run --loads redis,http --json apps.json
  tests/bench/run --tables apps.json
  tests/bench/run --loads connect --contenders native,early,b4ns-run --rounds 60
  tests/bench/run --loads flat --contenders b4ns-run,b4ns-crun --rounds 3
  tests/bench/run builds --help"""

SELECTIONS = {"default": DEFAULT_LOADS, "all": LOADS} | GROUPS | {name: [name] for name in LOADS}
REQUIRED_TO_PUBLISH = [
    "native",
    "early",
    *publish.OURS,
    *(f"{name}-late" for name in publish.OURS),
    *chart.CONTENDERS,
]


def names_from(table):
    def parse(text):
        names = text.lower().replace(",", " ").split()
        for name in names or [text]:
            if name not in table:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(table)}")
        return names

    return parse


def count_up_to(limit):
    def parse(text):
        if not (text.strip().isdecimal() and 1 <= int(text) <= limit):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {limit}")
        return int(text)

    return parse


def saved_report(text):
    try:
        document = json.loads(Path(text).read_bytes())
        report.compact(report.Results([document]))
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot read {text!r}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a file that --json wrote") from None
    return document


def checkout(text):
    for name in publish.PAGES:
        if not os.access(Path(text, name), os.W_OK):
            raise argparse.ArgumentTypeError(f"{text!r} has no {name} that can be written")
    return Path(text)


def make_parser():
    tables = {f"loads in the group {name}": group for name, group in GROUPS.items()}
    tables["contenders"] = CONTENDERS
    lists = [
        f"{heading}:\n" + "".join(f"  {name:19}{row.title}\n" for name, row in table.items())
        for heading, table in tables.items()
    ]
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        description=__doc__,
        epilog="\n".join([*lists, EXAMPLES]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--loads",
        type=names_from(SELECTIONS),
        action="extend",
        metavar="NAME,...",
        help=f"loads, groups, all, or default, which leaves out {', '.join(OPTIONAL_GROUPS)}",
    )
    parser.add_argument(
        "--contenders",
        type=names_from(CONTENDERS),
        action="extend",
        metavar="NAME,...",
        help="default: all that are installed",
    )
    parser.add_argument(
        "--rounds",
        type=count_up_to(1000),
        default=32,
        metavar="N",
        help="at most this many; default: %(default)s",
    )
    parser.add_argument(
        "--minutes",
        type=count_up_to(10_000),
        default=14,
        metavar="N",
        help=f"start no round after this time, beyond the first {MIN_ROUNDS}; default: %(default)s",
    )
    parser.add_argument(
        "--milliseconds",
        type=count_up_to(10_000),
        default=30,
        metavar="N",
        help="the timed part of a basic sample; the others take 2 to 8 times that; "
        "default: %(default)s",
    )
    parser.add_argument(
        "--placement",
        choices=rounds.PLACEMENTS,
        default="split",
        help="split (the default): the remote end has one CPU, as if on another machine, and a "
        "contender with all its processes has the rest; single: all share one CPU; free: the "
        "scheduler decides",
    )
    parser.add_argument(
        "--json",
        type=Path,
        metavar="FILE",
        help="also save the samples there; with --publish, the default is $B4NS_BUILD/bench.json",
    )
    parser.add_argument(
        "--tables",
        type=saved_report,
        nargs="+",
        metavar="FILE",
        help="measure nothing, and print compact tables from files that --json wrote; "
        "a load that is in several is taken from the last",
    )
    parser.add_argument(
        "--publish",
        type=checkout,
        nargs="?",
        const=harness.SOURCE,
        metavar="CHECKOUT",
        help=f"also rewrite {publish.RESULTS}, {publish.CHART} and the figures in "
        f"{' and '.join(publish.PAGES)}, in this checkout or the one given",
    )
    return parser


def find_programs(parser, options):
    """The contenders to run, each with the program that it needs."""
    programs, unpacked = {}, PODMAN_FILES / "packages"
    for name in options.contenders or CONTENDERS:
        needs = CONTENDERS[name].needs
        path = needs and shutil.which(needs)
        if name == "pasta" and unpacked.exists():  # far newer than Debian's
            path = str(PODMAN_FILES / "bin/pasta")
        if issubclass(CONTENDERS[name].kind, Podman) and not unpacked.exists():
            lacks = f"Podman {PODMAN_VERSION}, which is fetched if micromamba is on PATH"
        elif needs and not path:
            lacks = f"{needs} on PATH"
        else:
            programs[name] = path
            continue
        if options.contenders:
            parser.error(f"{name} needs {lacks}")
        print(f"leaving out {name}, which needs {lacks}", file=sys.stderr)
    return programs


def check_publishable(parser, loads, programs):
    """Says so before the minutes of measuring, and not after."""
    try:
        publish.check_loads(loads)
    except ValueError as error:
        parser.error(f"--publish: {error}")
    if missing := [name for name in REQUIRED_TO_PUBLISH if name not in programs]:
        parser.error(f"--publish: the documentation also needs the contenders {', '.join(missing)}")


def measure(parser, options):
    json_file = options.json
    if options.publish and not json_file:
        json_file = harness.BUILD / "bench.json"
    if json_file and (json_file.is_dir() or not os.access(json_file.parent, os.W_OK)):
        parser.error(f"--json: cannot write a file at {json_file}")

    harness.enter()
    programs = find_programs(parser, options)
    selected = (load for name in options.loads or ["default"] for load in SELECTIONS[name])
    loads = list(dict.fromkeys(selected))
    if options.publish:
        check_publishable(parser, loads, programs)

    remote_cpus, contender_cpus = rounds.place(options.placement)
    plan = rounds.Plan(
        programs=programs,
        rounds=options.rounds,
        sample_seconds=options.milliseconds / 1000,
        total_seconds=options.minutes * 60,
        remote_cpus=remote_cpus,
        contender_cpus=contender_cpus,
    )
    setup = {
        "environment": environment.describe(programs),
        "milliseconds": options.milliseconds,
        "placement": options.placement,
    }
    samples = rounds.run(loads, plan)
    if not samples:
        parser.error("none of these loads applies to these contenders; add b4ns-crun or a load")

    document = report.document(setup, samples)
    if json_file:
        json_file.write_text(json.dumps(document, indent=1) + "\n")
    return document


def b4ns_had_problems(document):
    return any(
        cell["problems"]
        for load in document["loads"].values()
        for name, cell in load["contenders"].items()
        if issubclass(CONTENDERS[name].kind, B4ns | Enabled)
    )


def main():
    parser = make_parser()
    options = parser.parse_args()
    if options.tables:
        results, status = report.Results(options.tables), 0
        print(report.compact(results))
    else:
        document = measure(parser, options)
        results, status = report.Results([document]), int(b4ns_had_problems(document))
        print(report.markdown(document))

    if options.publish:
        try:
            publish.write(options.publish, results)
        except (OSError, ValueError) as error:
            parser.error(f"--publish: {error}")
    return status
