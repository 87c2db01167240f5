# SPDX-License-Identifier: MIT
"""CPython's and Go's own socket tests have the same outcomes under b4ns as natively."""

import collections
import contextlib
import re
from xml.etree import ElementTree

import harness
import pytest
from suites import golang

pytestmark = pytest.mark.full

TIMEOUT = 300

# A network namespace does not confine these families (vsock leads to the hypervisor).
UNCONFINED = ["*VSOCK*", "*QIPCRTR*", "*Bluetooth*", "*RDS*", "*TIPC*"]


class CPython:
    """No resource is enabled, so the tests that want the Internet skip themselves."""

    def __init__(self, name):
        self.name = name

    def start(self, way):
        ignored = [f"--ignore={pattern}" for pattern in UNCONFINED]
        options = ["--junit-xml", way.lab.dir / "report.xml", "--tempdir", way.lab.dir, *ignored]
        return way.spawn(["/usr/bin/python3", "-m", "test", "-W", *options, self.name])

    def outcomes(self, lab, _process):
        verdicts = {"skipped": "SKIP", "failure": "FAIL", "error": "FAIL"}
        return {
            case.get("name"): next((verdicts[c.tag] for c in case if c.tag in verdicts), "PASS")
            for case in ElementTree.parse(lab.dir / "report.xml").iter("testcase")
        }


class Go:
    """-short leaves out the tests that want the Internet."""

    def __init__(self, package):
        self.package = package

    def start(self, way):
        program = golang.build(self.package, command=("test", "-c", "-vet=off"))
        source = golang.GOROOT / "src" / self.package
        return way.spawn(["env", "-C", source, program, "-test.v", "-test.short"])

    def outcomes(self, _lab, process):
        assert re.search(r"^(PASS|FAIL)$", process.stdout, re.M), process
        found = re.findall(r"--- (PASS|FAIL|SKIP): (\S+)", process.stdout)
        return {name: verdict for verdict, name in found}


# With the fewest tests that must pass, so that two broken runs do not agree.
SUITES = {
    "test_socket": (CPython("test_socket"), 400),
    "test_asyncio": (CPython("test_asyncio"), 2000),
    "net": (Go("net"), 200),
    "net/http": (Go("net/http"), 1000),
}
WAYS = ["native", "b4ns-run", "crun"]


def closed_lab():
    """A lab with no route off its link, where a name that is not in /etc/hosts fails at once."""
    lab = harness.Lab()
    lab.host.ip(*(f"route del default via {lab.remote.address(v)}" for v in (4, 6)))
    lab.resolv_conf("nameserver 127.0.0.1\noptions timeout:1 attempts:1\n")
    return lab


@pytest.mark.parametrize("name", SUITES)
def test_same_outcomes_as_natively(name):
    suite, least = SUITES[name]
    with contextlib.ExitStack() as stack:
        labs = {way: stack.enter_context(closed_lab()) for way in WAYS}
        runs = {way: suite.start(lab.way(way, uid=harness.UID)) for way, lab in labs.items()}
        outcomes = {way: suite.outcomes(labs[way], run.wait(TIMEOUT)) for way, run in runs.items()}
        for way in WAYS:
            print(name, way, dict(collections.Counter(outcomes[way].values())))

    native = outcomes["native"]
    assert list(native.values()).count("PASS") >= least
    differences = {
        test: verdicts
        for test in set().union(*outcomes.values())
        if len(set(verdicts := [outcomes[way].get(test) for way in WAYS])) > 1
    }
    assert not differences, "\n".join(map(str, sorted(differences.items())))
