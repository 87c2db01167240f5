# SPDX-License-Identifier: MIT
"""The worker stays the same size, however many threads and processes come and go."""

import shutil
from pathlib import Path

import pytest
from harness import instrumented, wait_until
from harness.observe import children, descriptors, status, worker_of
from scenario_lib import CLOSED_PORT

COUNT = 200  # threads in a round, and as many processes
# The worker forgets dead tasks in batches. One descriptor lost for each killed process is more.
SPARE_DESCRIPTORS = 100
SPARE_KIB = 64


def start_with_worker(lab, name, argv, flags=()):
    way = lab.way(name, ["--debug", *flags])
    process = way.spawn(argv)
    return process, worker_of(way.supervisor.process if way.supervisor else process)


def size(worker):
    kib = int(status(worker)["RssAnon"].split()[0])
    return len(descriptors(worker)), kib, len(children(worker))


def growth(lab, way, rounds):
    """How the worker's descriptors, memory and helpers change after a first round."""
    silent = lab.remote.socket()
    silent.bind((lab.remote.ipv4, 0))
    silent.listen(0)
    lab.remote.socket().connect(silent.getsockname())
    for name in "churn.py", "scenario_lib.py":
        shutil.copy(Path(__file__).with_name(name), lab.dir)
    argv = ["python3", "churn.py", lab.remote.ipv4, CLOSED_PORT, silent.getsockname()[1]]
    process, worker = start_with_worker(lab, way, argv)

    sizes = []
    for number, line in enumerate(["40 end", *rounds]):
        process.send(f"{line}\n")
        process.expect(f"round {number} done", timeout=120)
        # No killed process's connect is left connecting.
        wait_until(lambda: not lab.host.run(["ss", "-Ht", "state", "syn-sent"]).stdout, "quiet")
        sizes.append(size(worker))
    return [last - first for first, last in zip(sizes[0], sizes[-1], strict=True)]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["b4ns-run", "crun", "runc-eight"])
def test_short_lived_tasks_leave_nothing(lab, way):
    more_descriptors, more_kib, more_helpers = growth(lab, way, [f"{COUNT} end"] * 3)
    assert more_descriptors < SPARE_DESCRIPTORS
    assert more_kib < SPARE_KIB or instrumented()  # ASan keeps freed memory
    assert more_helpers == 0


@pytest.mark.slow
def test_threads_that_stay_are_seen(lab):
    assert growth(lab, "b4ns-run", [f"{COUNT} stay"])[0] > SPARE_DESCRIPTORS
