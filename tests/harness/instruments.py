# SPDX-License-Identifier: MIT
"""A pytest plugin for the builds of `tests/run --sanitize` and `tests/run --coverage`.

Whatever a sanitizer prints, in any process, fails the test that is running: see reports.c.
Coverage counters are a shared mapping of a file too, so a process counts however it ends.
Both files lie among the test programs, which containers can see.

Leaks are looked for when a process calls exit outside a container, and when a worker or its
parent ends. A sanitized build has no system call allowlists, and keeps what is freed, so bounds
on memory are not checked in it. Coverage errs low around fork, since clang derives the count of
one branch from that of the other.

    @pytest.mark.uninstrumented("why")      deselects a test in these builds
    @pytest.mark.sanitized                  deselects it unless there are sanitizers
"""

import contextlib
import os
import struct
import subprocess

import pytest

from . import sandbox
from .process import product_processes, wait_until

SANITIZE = sandbox.sanitized()
COVERAGE = sandbox.covered()

_REPORTS = sandbox.PROGRAMS / "sanitizer-reports"
_COUNTERS = sandbox.PROGRAMS / "coverage"
_HEAD, _RING = struct.Struct("I"), 1 << 20


def pytest_sessionstart():
    if SANITIZE:
        _REPORTS.write_bytes(bytes(_HEAD.size + _RING))
        _REPORTS.chmod(0o666)
    if COVERAGE:
        _COUNTERS.mkdir()
        _COUNTERS.chmod(0o777)
        # A default ACL of rw for owner, group and others overrides each process's umask.
        entries = (struct.pack("<HHi", tag, 0o6, -1) for tag in (0x01, 0x04, 0x20))
        os.setxattr(_COUNTERS, "system.posix_acl_default", b"".join([b"\2\0\0\0", *entries]))


def pytest_collection_modifyitems(config, items):
    for marker, unfit in ("uninstrumented", SANITIZE or COVERAGE), ("sanitized", not SANITIZE):
        if unfit:
            config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker(marker)])
            items[:] = [i for i in items if not i.get_closest_marker(marker)]


@pytest.fixture(autouse=SANITIZE)
def _await_detached_processes():
    """A worker outlives its container a little, and what it reports then is this test's."""
    before = product_processes()
    yield
    with contextlib.suppress(TimeoutError):
        wait_until(lambda: product_processes() <= before, "the workers' end", timeout=2)


def _take_reports():
    with _REPORTS.open("r+b", buffering=0) as file:
        (written,) = _HEAD.unpack(file.read(_HEAD.size))
        text = file.read(min(written, _RING))
        if written:
            os.pwrite(file.fileno(), _HEAD.pack(0), 0)
    return text.decode(errors="replace")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if SANITIZE and (text := _take_reports()):
        report.longrepr = f"a sanitizer reported:\n{text}\n{report.longreprtext}"
        report.outcome = "failed"
        vars(report).pop("wasxfail", None)


def pytest_terminal_summary(terminalreporter):
    if not COVERAGE or not (counters := list(_COUNTERS.iterdir())):
        return
    merged, listing = sandbox.BUILD / "coverage.profdata", sandbox.BUILD / "coverage.txt"
    subprocess.run(["llvm-profdata", "merge", "-o", merged, *counters], check=True)
    what = [sandbox.BUILD / "src/libb4ns/libb4ns.so", f"--instr-profile={merged}"]
    listing.write_bytes(subprocess.check_output(["llvm-cov", "show", *what]))
    lines_only = ["--show-region-summary=false", "--show-branch-summary=false"]
    terminalreporter.section(f"coverage of libb4ns; line by line in {listing}")
    terminalreporter.write(
        subprocess.check_output(["llvm-cov", "report", *lines_only, *what], text=True)
    )
