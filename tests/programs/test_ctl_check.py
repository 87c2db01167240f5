# SPDX-License-Identifier: MIT
"""b4nsctl check: each way to fail is provoked, and changes its own lines alone."""

import shutil
import signal
from pathlib import Path

import harness
import pytest

# Loads a filter that answers one call with an action, as a sandbox or a security module would.
SANDBOX = """
import ctypes, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
context = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
call = seccomp.seccomp_syscall_resolve_name(sys.argv[1].encode())
assert seccomp.seccomp_rule_add(context, int(sys.argv[2]), call, 0) == 0
assert seccomp.seccomp_load(context) == 0
os.execvp(sys.argv[3], sys.argv[3:])
"""
KILL, EPERM = 0, 0x50001
FOR_ROOT = "That holds for root: check again as the user who runs the containers.\n"


def check(lab, *prefix, program="b4nsctl", **options):
    """Each line's name, with its verdict and note."""
    process = lab.host.run([*prefix, program, "check"], check=False, **options)
    *lines, summary = process.stdout.removesuffix(FOR_ROOT).splitlines()
    report = {}
    for line in lines:
        name, _, note = line[6:].partition(": ")
        report[name] = line[:6].strip(), note
    stopped = any(verdict == "FAIL" for verdict, _ in report.values())
    assert summary == ("b4ns cannot run here." if stopped else "b4ns can run here.")
    assert (process.returncode, process.stderr) == (int(stopped), "")
    return report


def assert_changes(lab, report, expected):
    """The lines in expected were fine without the provocation, and no other line has changed."""
    usual = check(lab)
    if lacking := [name for name in expected if usual[name][0] != "ok"]:
        pytest.skip(f"this machine lacks {lacking} anyway")
    changed = {name: line for name, line in report.items() if line[0] != usual[name][0]}
    changed.pop("container", None)  # it needs nearly all the others
    assert changed.keys() == expected.keys()
    for name, (verdict, advice) in expected.items():
        assert changed[name][0] == verdict
        assert advice in changed[name][1]


def without(feature):
    return [harness.program("harness/without"), feature, "--"]


def sandbox(call, action):
    return ["python3", "-c", SANDBOX, call, action]


NO_KERNEL = {"kernel": ("FAIL", "Linux 5.14")}


@pytest.mark.parametrize(
    ("feature", "expected"),
    [
        ("notify", NO_KERNEL),
        ("netns-cookie", NO_KERNEL),
        ("pidfd-getfd", NO_KERNEL | {"ptrace access": ("FAIL", "not tried")}),
        ("buf-lock", {"SO_BUF_LOCK": ("warn", "Linux 5.15")}),
        ("wait-killable", {"killable waits": ("warn", "Linux 5.19")}),
        ("sync-wake-up", {"direct wake-ups": ("warn", "Linux 6.6")}),
        ("pidfd-thread", {"thread pidfds": ("warn", "Linux 6.9")}),
        ("process-vm", {"process_vm_readv": ("warn", "CONFIG_CROSS_MEMORY_ATTACH")}),
        ("kcmp", {"kcmp": ("warn", "CONFIG_KCMP")}),
        ("sock-diag", {"sock_diag": ("warn", "tcp_diag")}),
    ],
)
def test_missing_kernel_feature(lab, feature, expected):
    assert_changes(lab, check(lab, *without(feature)), expected)


def test_missing_udp_diag(lab):
    """Its dump ends as an empty one does, but for an error in the last message."""
    preload = f"LD_PRELOAD={harness.program('harness/libno_udp_diag.so')}"
    report = check(lab, "env", preload, "ASAN_OPTIONS=verify_asan_link_order=0")
    assert_changes(lab, report, {"sock_diag": ("warn", "udp_diag")})


NO_NAMESPACES = {"ptrace access": ("FAIL", "not tried")}


@pytest.mark.parametrize(
    ("call", "action", "expected"),
    [
        ("unshare", EPERM, NO_NAMESPACES | {"user namespaces": ("FAIL", "userns_clone")}),
        ("unshare", KILL, NO_NAMESPACES | {"user namespaces": ("FAIL", "Bad system call")}),
        ("pidfd_getfd", EPERM, NO_KERNEL | {"ptrace access": ("FAIL", "yama.ptrace_scope")}),
    ],
)
def test_forbidden_call(lab, call, action, expected):
    assert_changes(lab, check(lab, *sandbox(call, action)), expected)


def test_user_namespaces_turned_off(lab):
    script = 'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"'
    report = check(lab, "unshare", "--map-root-user", "sh", "-ec", script, "sh")
    assert report["user namespaces"][0] == "FAIL"
    assert "user.max_user_namespaces" in report["user namespaces"][1]


def test_listener_in_the_filter_chain(lab):
    report = check(lab, "b4ns-run", "--")
    assert report["seccomp listener"][0] == "FAIL"
    assert "already has a seccomp listener" in report["seccomp listener"][1]
    assert "not tried" in report["killable waits"][1]
    assert "not tried" in report["direct wake-ups"][1]


def test_low_ports_follow_the_sysctl_that_is_advised(lab):
    assert "net.ipv4.ip_unprivileged_port_start=80" in check(lab)["low ports"][1]
    with lab.host.entered():
        Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("80")
    assert check(lab)["low ports"] == ("ok", "")
    server = lab.host.socket()
    server.bind(("", 80))
    server.listen()
    assert check(lab)["low ports"] == ("ok", "")


@pytest.mark.parametrize(
    ("value", "advice"),
    [(None, "absolute path"), ("run", "absolute path"), ("/usr", "only you can write")],
)
def test_bad_runtime_directory(lab, value, advice):
    report = check(lab, env={"XDG_RUNTIME_DIR": value})
    assert_changes(lab, report, {"XDG_RUNTIME_DIR": ("warn", advice)})


@pytest.mark.parametrize("advice", ["missing", "does not run"])
def test_helpers(lab, advice):
    names = "server", "dns", "relay", "network", "memopen", "probe", "etcd"
    helpers = [f"b4ns-{name}" for name in names]
    alone = shutil.copy(harness.installed("bindir") / "b4nsctl", lab.dir)
    if advice != "missing":
        for helper in helpers:
            lab.write(helper, "#!/bin/sh\nexit 127\n").chmod(0o755)
    assert_changes(lab, check(lab, program=alone), dict.fromkeys(helpers, ("warn", advice)))


@pytest.mark.parametrize(
    ("runtime", "script", "verdict", "note"),
    [
        ("crun", None, "warn", "not on PATH"),
        ("crun", "echo crun version 1.8; exit 1", "warn", "does not run"),
        ("crun", "echo crun version UNKNOWN; echo spec: 1.0.0", "warn", "gives no version"),
        ("crun", "echo crun version 0.18; echo +SECCOMP", "warn", "install 0.19 or later"),
        ("crun", "echo crun version 0.19; echo +SECCOMP", "ok", "version 0.19"),
        ("crun", "echo crun version 1.8.1; echo +CAP", "warn", "without seccomp"),
        ("runc", "echo runc version 1.0.3; echo libseccomp: 2.5.4", "warn", "install 1.1 or"),
        ("runc", "echo runc version 2.0.0-rc.1; echo libseccomp: 2.6.0", "ok", "version 2.0"),
    ],
)
def test_runtime(lab, runtime, script, verdict, note):
    if script:
        lab.write(runtime, f"#!/bin/sh\n{script}\n").chmod(0o755)
    report = check(lab, env={"PATH": f"{lab.dir}:{harness.installed('bindir')}"})
    assert report[runtime][0] == verdict
    assert note in report[runtime][1]


def test_real_runtimes_pass_with_children_ignored(lab):
    report = check(lab, preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert {
        report[name][0] for name in ("kernel", "ptrace access", "crun", "runc", "container")
    } == {"ok"}


def test_without_podman_each_runtime_gets_a_container(lab):
    for runtime in "/usr/bin/crun", "/usr/sbin/runc":
        (lab.dir / Path(runtime).name).symlink_to(runtime)
    report = check(lab, env={"PATH": f"{lab.dir}:{harness.installed('bindir')}"})
    assert report["container"] == ("ok", f"served over {lab.dir}/crun and {lab.dir}/runc")


def test_root_is_told_to_ask_as_the_user(lab):
    assert lab.host.run(["b4nsctl", "check"], root=True, check=False).stdout.endswith(FOR_ROOT)
    assert FOR_ROOT not in lab.host.run(["b4nsctl", "check"]).stdout


def test_operand_and_full_disk(lab):
    assert lab.host.run(["b4nsctl", "check", "crun"], check=False).returncode == 2
    with open("/dev/full", "w") as full:
        failed = lab.host.run(["b4nsctl", "check"], stdout=full, check=False)
    assert failed.returncode == 1
    assert "No space left" in failed.stderr
