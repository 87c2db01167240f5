# SPDX-License-Identifier: MIT
"""Loads of one process under a contender, and what the contender costs in CPU, memory and size."""

import contextlib
import ctypes
import os
import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import harness
from harness import golang

from .commands import GREET, load_argv, server_argv
from .contenders import TIMEOUT, Contender, printed_figure

PUBLISHED_PORT = 7200

# Processes that are no contender's: the load, and the lab's holder of runc's user namespace.
NOT_COUNTED = {"bench-load", "cat"}


def load_command(name, contender, seconds):
    return load_argv(name, contender.lab.remote.ipv4, seconds)


def timed(name: str, extra_seconds: float = 0) -> Callable[[Contender, float], float]:
    """A load of bench-load. `extra_seconds` allows for one that is slow to set up."""

    def measure(contender, seconds):
        process = contender.start(load_command(name, contender, seconds))
        return printed_figure(process, seconds + extra_seconds)

    return measure


def accepting(contender: Contender, seconds: float) -> float:
    """The connect load the other way round: from the remote machine to a published port."""
    contender.start(server_argv("0.0.0.0"), GREET).expect("ready", TIMEOUT)
    argv = load_argv("connect", contender.lab.host.ipv4, seconds)
    return printed_figure(contender.spawn_remote(argv), seconds)


def connect_from_go(contender, seconds):
    program = golang.build(harness.SOURCE / "tests/bench/connect.go")
    process = contender.start([program, contender.lab.remote.ipv4, f"{seconds:f}"])
    return printed_figure(process, seconds)


def cpu_seconds():
    """By process, for all of the lab but this one. Unlike /proc/stat, these clocks are exact."""
    seconds, clock = {}, ctypes.c_int()
    for pid in {int(path.name) for path in Path("/proc").glob("[0-9]*")} - {os.getpid()}:
        if harness.sandbox.libc.clock_getcpuclockid(pid, ctypes.byref(clock)) == 0:
            with contextlib.suppress(OSError):  # it has ended since
                seconds[pid] = time.clock_gettime(clock.value)
    return seconds


def cpu_use(contender, seconds):
    """Divides by the rate reached, so that a contender gains nothing by falling behind."""
    process = contender.start(load_command("paced", contender, TIMEOUT + 2 * seconds))
    process.expect("pacing", TIMEOUT)
    time.sleep(seconds / 4)
    before, start = cpu_seconds(), time.monotonic()
    time.sleep(seconds)
    after, elapsed = cpu_seconds(), time.monotonic() - start
    if process.returncode is not None:
        raise AssertionError(f"ended while its CPU use was measured:\n{process}")
    used = sum(after[pid] - before.get(pid, 0) for pid in after)
    return 100 * used / elapsed / printed_figure(process)


def start_up(contender, _seconds):
    argv = [harness.program("bench/bench-stopwatch"), *contender.prefix(None, "tcp"), "true"]
    return printed_figure(contender.lab.host.spawn(argv))


def proportional_set_sizes():
    """KiB by process. The lab has its own pid namespace, so these are all the benchmark's."""
    sizes = {}
    for directory in Path("/proc").glob("[0-9]*"):
        try:
            name, rollup = ((directory / file).read_text() for file in ("comm", "smaps_rollup"))
        except (FileNotFoundError, ProcessLookupError):
            continue
        pss = re.search(r"^Pss: +(\d+)", rollup, re.MULTILINE)
        sizes[int(directory.name), name.strip()] = int(pss[1])
    return sizes


def memory(contender, seconds):
    """Counts every process that the contender adds, except the load and the OCI runtime."""
    lab, before = contender.lab, proportional_set_sizes()
    argv = [*load_command("connect", contender, seconds), PUBLISHED_PORT]
    process = contender.start(argv, PUBLISHED_PORT)
    process.expect("listening", TIMEOUT + 2 * seconds)
    runtime = process.pid if isinstance(process, harness.Container) else None
    total = sum(
        size
        for (pid, name), size in proportional_set_sizes().items()
        if (pid, name) not in before and pid != runtime and name not in NOT_COUNTED
    )
    # The load ends on its first client, which shows that the port was really published.
    with lab.remote.socket() as client:
        client.connect((lab.host.ipv4, PUBLISHED_PORT))
        client.send(b"?")  # pasta may hold a connection back until it has data
        printed_figure(process)
    return total


def size(contender, _seconds):
    stripped, total = contender.lab.unique("stripped"), 0
    for file in contender.files():
        subprocess.run(["strip", "-o", stripped, file], check=True)
        total += stripped.stat().st_size
    return total / 1024
