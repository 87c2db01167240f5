# SPDX-License-Identifier: MIT
"""parallel.py [PYTEST ARGUMENTS]: runs the tests in several pytest processes at once.

A job is one folder, or one of the files in LONGEST_FIRST. Each has a sandbox of its own (see
harness/sandbox.py) and a user id of its own, as the kernel counts such things as descriptors in
flight by user. So jobs share only the processors. $B4NS_JOBS says how many run at a time.
An argument that is a path under tests/ selects tests; all others go to every job. To leave a
path out, give --deselect: a job names its files, and pytest's --ignore does not apply to those.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pytest import ExitCode

TESTS = Path("tests")
PYTEST = [sys.executable, "-m", "pytest"]
FIRST_UID = 1000

# These start in this order, so that no long job is left to run by itself at the end.
LONGEST_FIRST = [
    "tests/kernels",
    "tests/engines/matrix/test_meaning.py",
    "tests/engines/matrix/test_enforcement.py",
    "tests/apps/test_suites.py",
    "tests/programs",
    "tests/packaging/test_toolchains.py",
    "tests/packaging/test_installed.py",
    "tests/conformance",
    "tests/peers",
    "tests/isolation/test_guards.py",
    "tests/faults",
    "tests/conformance/test_scenarios.py",
    "tests/isolation",
    "tests/apps",
    "tests/engines",
    "tests/policy",
    "tests/network",
    "tests/fuzz",
    "tests/bench",
    "tests/recovery",
]


def split(arguments):
    """Return the arguments that select tests, and the others."""
    paths, options = [], []
    for previous, argument in zip([None, *arguments], arguments, strict=False):
        is_value = previous in ("-k", "--ignore", "--deselect")
        if argument and not is_value and Path(os.path.relpath(argument)).is_relative_to(TESTS):
            paths.append(Path(os.path.relpath(argument)))
        else:
            options.append(argument)
    return paths, options


def plan(paths):
    """Return the files and test ids of each job, by its name, in the order of starting."""
    jobs = {name: [] for name in LONGEST_FIRST}
    for path in paths:
        for test in sorted(path.rglob("test_*.py")) if path.is_dir() else [path]:
            file = str(test).partition("::")[0]
            name = file if file in LONGEST_FIRST else os.path.dirname(file)
            jobs.setdefault(name, []).append(test)
    return {name: tests for name, tests in jobs.items() if tests}


def run(jobs, options, at_once):
    """Yield the name, exit status and output of each job as it ends."""
    waiting, running = list(jobs), {}
    while waiting or running:
        while waiting and len(running) < at_once:
            name, output = waiting.pop(0), tempfile.TemporaryFile()  # noqa: SIM115
            argv = [*PYTEST, *options, *jobs[name]]
            env = os.environ | {"B4NS_LAB_UID": str(FIRST_UID + list(jobs).index(name))}
            process = subprocess.Popen(
                argv, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
            running[process.pid] = name, process, output
        ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
        name, process, output = running.pop(ended.si_pid)
        with output:
            output.seek(0)
            yield name, process.wait(), output.read().decode(errors="replace").rstrip()


def main():
    # A sandbox dies with its parent, so an interrupt need only end this process.
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    paths, options = split(sys.argv[1:])
    jobs = plan(paths or [TESTS])
    # Tests wait for about as long as they compute.
    at_once = int(os.environ.get("B4NS_JOBS") or 2 * len(os.sched_getaffinity(0)))
    if len(jobs) <= 1 or at_once <= 1 or {"-h", "--help", "--pdb"} & set(options):
        os.execv(sys.executable, [*PYTEST, *sys.argv[1:]])

    start, summary, failed = time.monotonic(), [], 0
    for name, status, output in run(jobs, options, at_once):
        if status == ExitCode.NO_TESTS_COLLECTED:
            continue
        print(f"== {name}\n{output}\n", flush=True)
        counts = output.rpartition("\n")[2].strip("= ")
        summary.append(f"{'FAILED' if status else 'ok':6} {name:42} {counts}")
        failed += status != ExitCode.OK
    if not summary:
        print("no test was selected")
        return ExitCode.NO_TESTS_COLLECTED

    print("== summary", *sorted(summary), sep="\n")
    print(f"{failed} of {len(summary)} jobs failed, in {time.monotonic() - start:.0f} s")
    return ExitCode.TESTS_FAILED if failed else ExitCode.OK


if __name__ == "__main__":
    sys.exit(main())
