# SPDX-License-Identifier: MIT
"""CPython's and Go's own socket tests have the same outcomes under b4ns as natively."""

import collections
import contextlib
import re
import warnings
from xml.etree import ElementTree

import harness
import pytest
from harness import golang

pytestmark = pytest.mark.slow

TIMEOUT = 600

# A network namespace does not confine these families (vsock leads to the hypervisor).
UNCONFINED = ["*VSOCK*", "*QIPCRTR*", "*Bluetooth*", "*RDS*", "*TIPC*"]
# Its server thread may close the client's socket just before the client's getsockname.
RACY = ["testSourceAddress"]


class CPython:
    """No resource is enabled, so the tests that want the Internet skip themselves."""

    def __init__(self, name):
        self.name = name

    def start(self, way, only):
        ignored = [f"--ignore={pattern}" for pattern in UNCONFINED + RACY]
        options = ["--junit-xml", way.lab.dir / "report.xml", "--tempdir", way.lab.dir, *ignored]
        options += [f"--match={test}" for test in only]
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

    def start(self, way, only):
        program = golang.build(self.package, command=("test", "-c", "-vet=off"))
        source = golang.GOROOT / "src" / self.package
        chosen = "|".join(f"^{test.partition('/')[0]}$" for test in only)
        options = ["-test.v", "-test.short", f"-test.run={chosen}"]
        return way.spawn(["env", "-C", source, program, *options])

    def outcomes(self, _lab, process):
        assert re.search(r"^(PASS|FAIL)$", process.stdout, re.M), process
        found = re.findall(r"--- (PASS|FAIL|SKIP): (\S+)", process.stdout)
        return {name: verdict for verdict, name in found}


# With the fewest tests that must pass, so that two broken runs do not agree.
SUITES = {
    "test_socket": (CPython("test_socket"), 400),
    "test_asyncio": (CPython("test_asyncio"), 2000),
    "net": (Go("net"), 200),
    "net/http": (Go("net/http"), 600),
}
# Each is compared with a native run. The two long suites get one way each in CI.
RUNS = [
    ("test_socket", "b4ns-run crun"),
    ("test_asyncio", "b4ns-run"),
    ("net", "b4ns-run crun"),
    ("net/http", "crun"),
    pytest.param("test_asyncio", "crun", marks=pytest.mark.full),
    pytest.param("net/http", "b4ns-run", marks=pytest.mark.full),
]


def closed_lab():
    """A lab with no route off its link, where a name that is not in /etc/hosts fails at once."""
    lab = harness.Lab()
    lab.host.ip(*(f"route del default via {lab.remote.address(v)}" for v in (4, 6)))
    lab.resolv_conf("nameserver 127.0.0.1\noptions timeout:1 attempts:1\n")
    return lab


def add_devices(config):
    """asyncio's tests also use terminals and semaphores."""
    config["mounts"] += [
        {
            "destination": "/dev/pts",
            "type": "devpts",
            "source": "devpts",
            "options": ["ptmxmode=666"],
        },
        {"destination": "/dev/shm", "type": "tmpfs", "source": "shm"},
    ]


def run(suite, ways, only=()):
    """The outcomes of each way, all at once in labs of their own."""
    options = {"uid": harness.UID, "edit": add_devices}
    with contextlib.ExitStack() as stack:
        labs = {way: stack.enter_context(closed_lab()) for way in ways}
        runs = {way: suite.start(lab.way(way, **options), only) for way, lab in labs.items()}
        outcomes = {way: suite.outcomes(labs[way], runs[way].wait(TIMEOUT)) for way in ways}
    for way in ways:
        print(way, dict(collections.Counter(outcomes[way].values())))
    return outcomes


def differences(outcomes):
    return {
        test: verdicts
        for test in set().union(*outcomes.values())
        if len(set(verdicts := [of_way.get(test) for of_way in outcomes.values()])) > 1
    }


@pytest.mark.parametrize(("name", "confined"), RUNS)
def test_same_outcomes_as_natively(name, confined):
    suite, least = SUITES[name]
    ways = ["native", *confined.split()]
    outcomes = run(suite, ways)
    assert list(outcomes["native"].values()).count("PASS") >= least

    # Some of these tests race a clock, and lose on a busy machine, natively too.
    if first := differences(outcomes):
        warnings.warn(f"running again, alone: {first}", stacklevel=1)
        again = run(suite, ways, first)
        assert first.keys() <= again["native"].keys()
        assert not differences(again)
