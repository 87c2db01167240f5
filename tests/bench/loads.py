# SPDX-License-Identifier: MIT
"""What is measured. A load takes a contender and a duration, and returns one figure."""

import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import harness

from .contenders import PATIENCE, Contender, Launcher, Yardstick

PUBLISHED_PORT = 7200

# Processes that are no contender's: the load, and the lab's holder of runc's user namespace.
SCAFFOLDING = {"bench-load", "cat"}


def load_command(name, contender, seconds):
    return [harness.program("bench/bench-load"), name, contender.lab.remote.ipv4, seconds]


def printed_figure(process, seconds=0):
    """The programs time themselves, so starting a contender is no part of a figure."""
    output = process.wait(PATIENCE + 2 * seconds, check=True).stdout
    if not (match := re.search(r"^[0-9][0-9.e+-]*$", output, re.MULTILINE)):
        raise AssertionError(f"printed no figure:\n{process}")
    return float(match[0])


def timed(name):
    """A load of load.c."""

    def measure(contender, seconds):
        process = contender.start(load_command(name, contender, seconds))
        return printed_figure(process, seconds)

    return measure


def start_up(contender, _seconds):
    argv = [harness.program("bench/bench-stopwatch"), *contender.prefix(None), "true"]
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
    process.expect("listening", PATIENCE + 2 * seconds)
    runtime = process.pid if isinstance(process, harness.Container) else None
    total = sum(
        size
        for (pid, name), size in proportional_set_sizes().items()
        if (pid, name) not in before and pid != runtime and name not in SCAFFOLDING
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


@dataclass(frozen=True)
class Load:
    title: str
    unit: str
    measure: Callable[[Contender, float], float]
    applies_to: Callable[[Contender], object] = lambda contender: True
    most_rounds: int | None = None


LOADS = {
    "stream": Load("one TCP stream, outbound", "Gbit/s", timed("stream")),
    "round-trip": Load("one byte there and back", "µs", timed("round-trip")),
    "file": Load("open, fcntl, close of a file", "µs", timed("file")),
    "connect": Load("socket, connect, read, close", "µs", timed("connect")),
    "connect-crowded": Load(
        "connect, beside 1,000 sockets in an epoll set", "µs", timed("connect-crowded")
    ),
    "connect-watched": Load(
        "connect-crowded, non-blocking and added to the set first",
        "µs",
        timed("connect-watched"),
        lambda c: not isinstance(c, Yardstick),  # it does not renew epoll registrations
    ),
    "start-up": Load(
        "running true, from start to exit", "ms", start_up, lambda c: isinstance(c, Launcher)
    ),
    "memory": Load(
        "PSS of all that serves one container", "KiB", memory, lambda c: c.publishes, most_rounds=3
    ),
    "size": Load(
        "library and supervisor, stripped", "KiB", size, lambda c: c.files(), most_rounds=1
    ),
}
