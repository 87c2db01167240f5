# SPDX-License-Identifier: MIT
"""Whatever Landlock offers a program for its sockets holds, and its rules for files are kept."""

import errno
import json
import struct
from pathlib import Path

import pytest
from conformance.test_32_bit import allow_i386
from harness import CONFINED, WAYS, installed
from harness.observe import PYTHON, python
from isolation import sandboxed
from isolation.syscall_agent import I386, NATIVE, SyscallAgent

PORT, OWN_PORT = 7000, 8000
PUBLISH = ["-p", f"{OWN_PORT}:{OWN_PORT}"]
KERNEL_ABI = sandboxed.abi()


def needs_abi(version):
    return pytest.mark.skipif(version > KERNEL_ABI, reason=f"needs Landlock ABI {version}")


def command(lab, *args):
    return [PYTHON, lab.write("sandboxed.py", Path(sandboxed.__file__).read_text()), *args]


def findings(lab, way, *args):
    return json.loads(way.run(command(lab, *args)).stdout)


def listen(lab, port=PORT):
    listener = lab.remote.socket()
    listener.bind(("", port))
    listener.listen()


def tcp_findings(lab, name, **options):
    listen(lab)
    return findings(lab, lab.way(name, PUBLISH, **options), "tcp", lab.remote.ipv4, PORT, OWN_PORT)


def without_the_trap(config):
    """As in a profile that b4ns 0.3 printed."""
    rules = config["linux"]["seccomp"]["syscalls"]
    rules[:] = [rule for rule in rules if rule["names"] != ["landlock_create_ruleset"]]


@needs_abi(4)
@pytest.mark.parametrize("name", WAYS)
def test_tcp_rights_hold_or_are_not_offered(lab, name):
    offered = name == "native"
    tcp = ["EACCES" if offered else "ok"]
    assert tcp_findings(lab, name) == {"offered": offered, "tcp": tcp, "mkdir": "EACCES"}


@needs_abi(4)
def test_control_without_the_trap_tcp_rights_are_offered_and_lost(lab):
    seen = tcp_findings(lab, "crun", edit=without_the_trap)
    assert seen == {"offered": True, "tcp": ["ok"], "mkdir": "EACCES"}


@needs_abi(6)
@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("native", {}, ["ok", "EPERM"]),
        ("b4ns-run", {}, ["E2BIG", "ok"]),
        ("crun", {}, ["E2BIG", "ok"]),
        ("runc", {}, ["E2BIG", "ok"]),
        pytest.param("crun", {"edit": without_the_trap}, ["ok", "ok"], id="control"),
    ],
)
def test_abstract_unix_scope_holds_or_is_refused(lab, name, options, expected):
    assert findings(lab, lab.way(name, **options), "scope") == expected


@needs_abi(1)
@pytest.mark.parametrize("name", WAYS)
def test_rules_for_files_follow_threads_children_and_layers(lab, name):
    assert findings(lab, lab.way(name), "files") == {
        "earlier thread": ["ok", "ok"],
        "later thread": ["EACCES", "ok"],
        "child": ["EACCES", "EACCES"],
        "parent": ["EACCES", "ok"],
    }


@needs_abi(2)
@pytest.mark.parametrize("name", WAYS)
def test_files_move_between_directories_as_the_programs_rules_say(lab, name):
    expected = {"link": "ok", "file": "ok", "directory": "ok", "out": "EXDEV"}
    assert findings(lab, lab.way(name), "move") == expected


@pytest.mark.parametrize("name", ["native", "b4ns-run"])
def test_nested_sandbox_can_mount(lab, name):
    """As bubblewrap does. Any Landlock layer with a right for files forbids it."""
    script = "mount -t tmpfs none /mnt; mkdir /mnt/old; pivot_root /mnt /mnt/old"
    path = {"PATH": f"{installed('bindir')}:/usr/bin:/usr/sbin"}
    lab.way(name).run(["unshare", "--map-root-user", "--mount", "sh", "-ec", script], env=path)


@needs_abi(4)
def test_domain_of_b4ns_runs_caller_holds(lab):
    listen(lab)
    listen(lab, PORT + 1)
    connect = python(f"""
for port in {PORT}, {PORT + 1}:
    print(socket.socket().connect_ex(("{lab.remote.ipv4}", port)))
""")
    for prefix in [], ["b4ns-run", "--dns=false", "--"]:
        process = lab.host.run(command(lab, "launch", PORT, *prefix, *connect))
        assert process.stdout.split() == ["0", str(errno.EACCES)]


@pytest.mark.slow
@needs_abi(4)
@pytest.mark.parametrize(
    ("runtime", "version"),
    [("b4ns-oci", "4.3"), ("b4ns-oci-runc", "4.3"), ("b4ns-oci-runc", "5.8")],
)
def test_under_podman_tcp_rights_are_not_offered(lab, runtime, version):
    listen(lab)
    podman = lab.podman(runtime, version=version)
    argv = command(lab, "tcp", lab.remote.ipv4, PORT, OWN_PORT)
    seen = json.loads(podman.run(["run", *podman.image(), *argv]).stdout)
    assert seen == {"offered": False, "tcp": ["ok"], "mkdir": "EACCES"}


def attributes(files=0, network=0, scoped=0):
    return struct.pack("3Q", files, network, scoped)


@needs_abi(6)
@pytest.mark.parametrize("entry", [NATIVE, I386], ids=["native", "i386"])
@pytest.mark.parametrize("name", CONFINED)
def test_each_form_of_the_call(lab, name, entry):
    agent = SyscallAgent(lab, lab.way(name, edit=allow_i386).spawn)

    def create(*args):
        return agent.call(sandboxed.CREATE_RULESET, *args, entry=entry)

    assert create(0, 0, 1) == 3
    assert create(0, 0, 1 << 32 | 1) == 3
    assert create(0, 8, 1) == -errno.EINVAL
    assert create(0, 24, 0) == -errno.EFAULT
    assert create(attributes(1), 4, 0) == -errno.EINVAL
    assert create(attributes(), 24, 0) == -errno.ENOMSG
    for size in 9, 16, 24:
        assert create(attributes(1, network=2), size, 0) == -errno.E2BIG
    assert create(attributes(1, network=2), 8, 0) >= 0
    # The rights to device ioctls and signals have nothing to do with b4ns.
    assert create(attributes(1 << 15, scoped=2), 24, 0) >= 0
    assert create(attributes(1 << 16), 24, 0) == -errno.EINVAL


def test_kernel_without_landlock_still_says_so(lab):
    agent = SyscallAgent(lab, lab.way("crun", without=["landlock"]).spawn)
    for args in (0, 0, 1), (attributes(network=2), 24, 0):
        assert agent.call(sandboxed.CREATE_RULESET, *args) == -errno.ENOSYS
