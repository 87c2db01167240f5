# SPDX-License-Identifier: MIT
"""Compares b4ns with the native network and with its peers, over a veth pair.

Each round runs every load once under every contender, in rotating order. Ratios are taken
within a round, and the tables give medians. The groups sizes, streams and cpu stop after six
rounds, as do the peers in redis, http, policy and neighbours. That last group has a container at
each end, and native is then two host processes. Missing Debian packages are installed first, and
b4ns is built in $B4NS_BUILD, or build/.
The exit status is 1 if b4ns stalled or failed; a missed target only shows in the table.
"""

import argparse
import json
import os
import re
import shutil
import sys
from pathlib import Path

import harness

from . import chart, page, report, rounds
from .contenders import CONTENDERS, within_reach
from .loads import GROUPS, LOADS

EXAMPLES = """examples:
  tests/bench/run --json bench.json
  tests/bench/run --tables bench.json
  tests/bench/run --tables bench.json --page docs/performance.md
  tests/bench/run --loads redis,http
  tests/bench/run --loads neighbours
  tests/bench/run --loads connect,connect-crowded --contenders native,b4ns-run --rounds 60"""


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
        report.compact([document])
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot read {text!r}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a file that --json wrote") from None
    return document


def executable(text):
    if not (path := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a program that can be run")
    return os.path.abspath(path)


def make_parser():
    tables = {f"loads in the group {name}": group for name, group in GROUPS.items()}
    lists = [
        f"{heading}:\n" + "".join(f"  {name:19}{row.title}\n" for name, row in table.items())
        for heading, table in (tables | {"contenders": CONTENDERS}).items()
    ]
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        description=__doc__,
        epilog="\n".join([*lists, EXAMPLES]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    listed = {"action": "extend", "metavar": "NAME,..."}
    add("--loads", type=names_from(GROUPS | LOADS), help="loads or groups; default: all", **listed)
    add("--contenders", type=names_from(CONTENDERS), help="default: all that are here", **listed)
    add("--rounds", type=count_up_to(1000), default=32, metavar="N", help="default: %(default)s")
    add(
        "--milliseconds",
        type=count_up_to(10_000),
        default=30,
        metavar="N",
        help="the timed part of a basic sample; the others take 2 to 8 times that; "
        "default: %(default)s",
    )
    add(
        "--placement",
        choices=rounds.PLACEMENTS,
        default="split",
        help="split (the default): the remote end has one CPU, as if on another machine, and a "
        "contender with all its processes has the rest; single: all share one CPU; free: the "
        "scheduler decides",
    )
    add(
        "--yardstick",
        type=executable,
        metavar="PROGRAM",
        help="a launcher, run as PROGRAM COMMAND..., that shows the least a switch can cost: it "
        "starts COMMAND in a new network namespace, traps connect alone, and puts a connected "
        "host socket in place of the caller's, with no policy or checks. One process with one "
        "thread and IPv4 is all that it must serve. Without one, ratios are to native alone",
    )
    add("--json", type=Path, metavar="FILE", help="also write the samples and summaries there")
    add(
        "--tables",
        type=saved_report,
        nargs="+",
        metavar="FILE",
        help="measure nothing, and print compact Markdown tables from files that --json wrote; "
        "a load that is in several is taken from the last",
    )
    add(
        "--page",
        type=Path,
        metavar="FILE",
        help="with --tables: put the tables between their markers in this Markdown file instead; "
        "those of groups that were not measured stay as they are",
    )
    add("--chart", type=Path, metavar="FILE", help="with --tables: draw this SVG file instead")
    return parser


def rewrite(parser, flag, path, reports, make):
    if not reports:
        parser.error(f"{flag} needs --tables FILE...")
    try:
        path.write_text(make(reports), "utf-8")
    except (OSError, ValueError) as error:
        parser.error(f"{flag}: cannot rewrite {path}: {getattr(error, 'strerror', error)}")


def find_programs(parser, options):
    """The contenders to run, each with the program that it needs."""
    programs = {}
    for name in options.contenders or CONTENDERS:
        needs, missing = CONTENDERS[name].needs, None
        program = needs and shutil.which(needs)
        if name == "yardstick":
            program = options.yardstick
            missing = not program and "--yardstick PROGRAM"
        elif needs and not program:
            missing = f"{needs} on PATH"

        if not missing:
            programs[name] = program
        elif options.contenders:
            parser.error(f"{name} needs {missing}")
        else:
            print(f"leaving out {name}, which needs {missing}", file=sys.stderr)
    return programs


def machine():
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {"kernel": os.uname().release, "cpu": model[1] if model else os.uname().machine}


def present(parser, options):
    def tables(reports):
        return page.rewrite(options.page.read_text("utf-8"), reports)

    if options.page:
        rewrite(parser, "--page", options.page, options.tables, tables)
    if options.chart:
        rewrite(parser, "--chart", options.chart, options.tables, chart.draw)
    if not (options.page or options.chart):
        print(report.compact(options.tables))
    return 0


def measure(parser, options):
    if options.json and (options.json.is_dir() or not os.access(options.json.parent, os.W_OK)):
        parser.error(f"--json: cannot write a file at {options.json}")
    harness.enter()
    programs = find_programs(parser, options)
    loads = [load for name in options.loads or GROUPS for load in GROUPS.get(name, [name])]

    setup = machine() | {"rounds": options.rounds, "milliseconds": options.milliseconds}
    with harness.Lab() as lab:
        setup |= rounds.prepare(lab, options.placement, loads)
        contenders = {
            name: CONTENDERS[name].kind(lab, within_reach(lab, program), setup["remote_cpus"])
            for name, program in programs.items()
        }
        results = rounds.run(loads, contenders, options.rounds, options.milliseconds / 1000)
    if not results:
        parser.error("none of these loads applies to these contenders; add b4ns-crun or a load")

    judged = [name for name in programs if CONTENDERS[name].judged]
    document = report.document(setup, results, judged)
    print(report.markdown(document))
    if options.json:
        options.json.write_text(json.dumps(document, indent=1) + "\n")
    cells = (row[name] for row in results.values() for name in judged if name in row)
    return int(any(cell["problems"] for cell in cells))


def main():
    parser = make_parser()
    options = parser.parse_args()
    job = present if options.tables or options.page or options.chart else measure
    return job(parser, options)
