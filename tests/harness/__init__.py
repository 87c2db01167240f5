# SPDX-License-Identifier: MIT
"""The lab that the tests, the benchmark and tools/try run in.

    import harness

    harness.enter()                        # once; conftest.py does it for pytest
    with harness.Lab() as lab:             # pytest: the `lab` fixture
        lab.remote.serve(["iperf3", "-s"], port=5201)
        way = lab.way("crun", ["--ignore", "auto"])
        print(way.run(["iperf3", "-c", lab.remote.ipv4, "-n", "1M"]).stdout)

Each module describes its part: sandbox (private namespaces, the user, the installed
product), process, machine, lab (the two machines), ways (native, b4ns-run, a supervisor),
containers, podman, network (bridges, pods and more machines) and instruments (sanitizers).
"""

from .containers import Container
from .lab import Lab
from .machine import Machine, endpoint
from .process import Process, product_processes, wait_until
from .sandbox import (
    BUILD,
    GID,
    SOURCE,
    UID,
    enter,
    hidden,
    installed,
    instrumented,
    program,
    staged,
    without_tun,
)
from .ways import CONFINED, EIGHT_CALL, WAYS, Supervisor, Way

__all__ = [
    "BUILD",
    "CONFINED",
    "EIGHT_CALL",
    "GID",
    "SOURCE",
    "UID",
    "WAYS",
    "Container",
    "Lab",
    "Machine",
    "Process",
    "Supervisor",
    "Way",
    "endpoint",
    "enter",
    "hidden",
    "installed",
    "instrumented",
    "product_processes",
    "program",
    "staged",
    "wait_until",
    "without_tun",
]
