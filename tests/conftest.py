# SPDX-License-Identifier: MIT
"""Runs pytest inside the sandbox and gives each test a lab of its own."""

import os

import harness
import pytest
from engines.greeting import Peer
from harness.tiers import tiers


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main():
    harness.enter()


def pytest_configure(config):
    config.pluginmanager.import_plugin("harness.instruments")


@pytest.fixture
def lab(request):
    guess = request.node.get_closest_marker("guess")
    with harness.Lab(guess and guess.args[0]) as lab:
        yield lab


@pytest.fixture
def bridge(lab):
    return lab.bridge()


@pytest.fixture
def peer(lab):
    return Peer(lab)


@pytest.fixture(params=[4, 6], ids=["ipv4", "ipv6"])
def version(request):
    return request.param


@pytest.fixture(params=tiers(["b4ns-run", "crun"], slow=["runc"]))
def engine(request):
    """A name for lab.way, unless the test lists its own."""
    return request.param


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Show what a failed test's processes printed."""
    report = (yield).get_result()
    if report.failed and (lab := item.funcargs.get("lab")) and report.when == "call":
        report.sections.append(("processes", "\n\n".join(map(repr, lab.processes[-20:]))))


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") == "true" and reporter.stats.get("skipped"):
        reporter.write_line("\nwith CI=true, a skipped test fails the run", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
