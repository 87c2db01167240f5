# SPDX-License-Identifier: MIT
"""The control for `tests/run --sanitize`: a second pytest runs tests that assert nothing."""

import os
import re
import signal
import subprocess
import sys

import pytest

import harness
from harness import product_processes

pytestmark = pytest.mark.sanitized

REPORTS = {
    "planted_bug[none]": None,
    "planted_bug[overrun]": "AddressSanitizer: global-buffer-overflow",
    "planted_bug[overflow]": "runtime error: signed integer overflow",
    "planted_bug[wild]": "AddressSanitizer: SEGV",
    "planted_bug[leak]": "LeakSanitizer: detected memory leaks",
    "planted_crash[b4ns-run]": "AddressSanitizer: SEGV",
    "planted_crash[crun]": "AddressSanitizer: SEGV",
    "planted_leak[b4ns-run]": "in worker_serve",
    "planted_leak[crun]": "in worker_serve",
    "planted_bug[none-after-a-report]": None,
}


@pytest.mark.parametrize(
    "bug", ["none", "overrun", "overflow", "wild", "leak", "none-after-a-report"]
)
def planted_bug(lab, bug):
    argv = ["unshare", "--map-root-user", "--net", harness.program("harness/b4ns-planted"), bug]
    lab.host.run(argv, check=False)


@pytest.mark.parametrize("way", ["b4ns-run", "crun"])
def planted_crash(lab, way):
    way = lab.way(way)
    before = product_processes()
    script = f"import socket; socket.socket().connect_ex(('{lab.remote.ipv4}', 1)); input('served')"
    way.spawn(["python3", "-c", script]).expect("served")
    workers = product_processes() - before
    for pid in workers:
        os.kill(pid, signal.SIGSEGV)
    harness.wait_until(lambda: not workers & product_processes(), "the crash")


@pytest.mark.parametrize("way", ["b4ns-run", "crun"])
def planted_leak(lab, way):
    lab.env["LD_PRELOAD"] = harness.program("harness/libleaky.so")
    lab.way(way).run(["python3", "-c", "import socket; socket.socket().connect_ex(('::1', 1))"])


def test_report_from_any_process_fails_its_test_and_no_other():
    argv = [sys.executable, "-m", "pytest", "-o", "python_functions=planted_", __file__]
    output = subprocess.run(argv, capture_output=True, text=True, check=False).stdout
    parts = re.split(r"^_+ (?:ERROR at teardown of )?(planted_\S+) _+$", output, flags=re.M)
    failures = list(zip(parts[1::2], parts[2::2], strict=True))
    assert f"collected {len(REPORTS)} items" in output
    assert {name for name, _ in failures} == {name for name in REPORTS if REPORTS[name]}, output
    for name, report in REPORTS.items():
        assert not report or any(n == name and report in text for n, text in failures), output
