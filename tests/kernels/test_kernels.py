# SPDX-License-Identifier: MIT
"""Tests of other folders again, on Debian's kernels and with Yama.

Emulation is slow, so these are the tests that depend most on the kernel, each with its control.
Races are left out: the guest has one processor, on which their controls cannot win.
"""

import subprocess

import harness
import pytest
from harness.cross import arm64_cross_file
from vm import VirtualMachine

pytestmark = pytest.mark.uninstrumented("too slow under emulation")

# A selection has, for each file, the tests to take, as pytest's -k spells them.
GUARDS = {
    "isolation/test_guards.py": "not race and not crun and ("
    "loopback-0.0.0.0 or loopback-ipv6-any-early or loopback-udp] or loopback-udp-b4ns"
    " or unpublished-fresh or reuse-disconnected or reuse-shut-down-while-connecting-connect"
    " or reuse-mptcp-connect or reuse-listener-listen or fastopen-sendmsg or fastopen-connect-early"
    " or entry-upper-halves-connect or io_uring-connect or listener-orphaned-native"
    " or IP_OPTIONS-early or SO_BINDTODEVICE-before or nested or publish-reuseport)",
    "isolation/test_egress_guards.py": "reuse-published and not crun",
    "isolation/test_caller.py": "(directory or credentials) and not runc",
    "isolation/test_privileges.py": "each_lasting_process or brief_helper",
}
# Yama 2 stops even the controls of these.
WORKER_GUARDS = {"isolation/test_guards.py": "worker- and not crun"}
X86_GUARDS = {
    "isolation/test_guards.py": "not race and not crun and ("
    "entry-i386-connect or entry-socketcall-connect or entry-x32-connect)"
}
RELAY = {
    "network/test_interface.py": "ping_needs or replacement_worker or cannot_attach",
    "network/test_udp.py": "b4ns-run and (closed_port and remote or every_size)",
    "network/test_relay_guards.py": "control_message or relay_is_confined",
}
SCENARIOS = {"conformance/test_scenarios.py": "as_native[b4ns-run- and not b4ns-run-twice"}
RECOVERY = {"recovery/test_crashes.py": "pending_connect and not runc"}
# Each way in which a worker is related to its container, which is what Yama judges.
ACCESS = {
    "engines/test_containers.py": "in_or_outside",
    "engines/test_memopen.py": "crun-other-uid and not no-helper",
    "engines/test_oci_calls.py": "detached_run",
    "engines/test_server.py": "container_is_served",
}


def run(machine, *selections, **options):
    rows = [row for selection in selections for row in selection.items()]
    files = sorted({f"tests/{file}" for file, _ in rows})
    wanted = " or ".join(f"({file.rpartition('/')[2]} and ({tests}))" for file, tests in rows)
    passed = machine.pytest(*files, "-k", f"not runc and ({wanted})", **options)
    assert {test.partition("::")[0] for test in passed} == set(files)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_guards_scenarios_and_relay(lab, kernel):
    selections = GUARDS, WORKER_GUARDS, X86_GUARDS, SCENARIOS, RELAY, RECOVERY, ACCESS
    run(VirtualMachine(lab, kernel), *selections, kinds="ipv4")


@pytest.mark.full
def test_yama_2_changes_nothing(lab):
    run(VirtualMachine(lab, "6.12"), GUARDS, RELAY, RECOVERY, ACCESS, yama=2)


@pytest.mark.full
def test_yama_3_is_named_at_the_start(lab):
    assert VirtualMachine(lab, "6.12").pytest("tests/kernels/guest_yama.py", yama=3)


@pytest.mark.full
def test_arm64(lab):
    build, destdir = lab.dir / "build", lab.dir / "destdir"
    cross = f"--cross-file={arm64_cross_file(lab)}"
    for step in (
        ["setup", cross, "-Dtests=enabled", "-Dman=disabled", build, harness.SOURCE],
        ["install", "-C", build, "--quiet", "--destdir", destdir],
    ):
        subprocess.run(["meson", *step], check=True)
    run(VirtualMachine(lab, "6.1-arm64", build, destdir), GUARDS, WORKER_GUARDS, RELAY, RECOVERY)
