# SPDX-License-Identifier: MIT
"""Which of the product's processes belong to a lab. A worker need not be anyone's child."""

import contextlib
from pathlib import Path

from .process import product_processes


def processes_of(lab):
    pids = []
    for pid in sorted(product_processes()):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if bytes(lab.runtime_dir) in Path(f"/proc/{pid}/environ").read_bytes():
                pids.append(pid)
    assert pids
    return pids
