# SPDX-License-Identifier: MIT
"""At a limit, b4ns-run works, or exits with 125 and the cause before the command starts."""

import contextlib
import json
import os
import signal
import subprocess

import pytest
from harness import UID
from harness.observe import (
    connector,
    hold_descriptors_in_flight,
    only_message,
    try_connect,
    worker_of,
)
from programs.test_ctl_check import EPERM, check, sandbox

ANOTHER_PID_NAMESPACE = ["unshare", "--map-current-user", "--pid", "--fork"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}  # RLIMIT_FSIZE spares these


def attempt(lab, *prefix, flags=(), **options):
    """Returns None if the command could connect, or else b4ns-run's message."""
    process = lab.host.spawn(
        [*prefix, "b4ns-run", *flags, "--", *connector(lab)], **PIPES, **options
    )
    output, errors = (text.decode() for text in process.popen.communicate(b"tag\n", timeout=20))
    if process.returncode == 0:
        assert (output, errors) == ("started\ntag connected\n", "")
        return None
    assert (process.returncode, output) == (125, ""), errors
    return errors


def own_count(option):
    """In a new user namespace, RLIMIT_NPROC counts no other process of the user's."""
    return ["unshare", "--map-current-user", "prlimit", option]


@pytest.mark.parametrize("flags", [[], ["--config=/dev/null", "-p", "8000-8009:8000-8009"]])
def test_descriptors(lab, flags):
    limits = [6, 8, 12, *range(16, 80, 4)]
    seen = {n: attempt(lab, "prlimit", f"--nofile={n}", flags=flags) for n in limits}
    assert seen[32]
    assert all("Too many open files" in message for message in seen.values() if message)
    assert not seen[76 if flags else 64]
    assert not attempt(lab, "prlimit", "--nofile=16:1024", flags=flags)


@pytest.mark.parametrize("limit", ["100", "100:1024"], ids=["server", "b4ns-run"])
def test_descriptors_in_flight(lab, limit):
    """The kernel holds those of all the user's processes against a sender's soft limit."""
    assert not attempt(lab, "prlimit", f"--nofile={limit}")
    hold_descriptors_in_flight(lab, 200)
    message = attempt(lab, "prlimit", f"--nofile={limit}")
    assert "Too many references" in message
    assert "ulimit -n" in message


@pytest.mark.uninstrumented  # LeakSanitizer needs a process
def test_processes(lab):
    for count in 1, 2, 3:
        assert "ulimit -u" in attempt(lab, *own_count(f"--nproc={count}"))
    assert not attempt(lab, *own_count("--nproc=5"))


@pytest.mark.uninstrumented
def test_command_that_takes_the_last_process_has_a_network(lab):
    script = 'sleep 60 & sleep 60 & exec "$@"'
    argv = [*own_count("--nproc=6"), "b4ns-run", "--", "sh", "-c", script, "sh", *connector(lab)]
    process = lab.host.spawn(argv)
    assert try_connect(process) == "connected"
    process.kill()


@pytest.mark.uninstrumented  # a coverage build writes its profile
def test_file_size(lab):
    assert "ulimit -f" in attempt(lab, "prlimit", "--fsize=0")
    assert not attempt(lab, "prlimit", "--fsize=0", env={"XDG_RUNTIME_DIR": None})
    assert not attempt(lab, "prlimit", "--fsize=0:unlimited")
    assert lab.host.run(["prlimit", "--fsize=0", "b4ns-run", "true"], check=False).returncode == 125


@pytest.mark.uninstrumented
@pytest.mark.parametrize("trap", ["-", "''"], ids=["default", "ignored"])
def test_command_keeps_its_file_size_limit_and_signal(lab, trap):
    outer = ["sh", "-c", f'trap {trap} XFSZ; ulimit -S -f 1; exec "$@"', "sh"]
    write = ["dd", "if=/dev/zero", "of=file", "count=9"]
    native = lab.host.run([*outer, *write], check=False)
    ours = lab.host.run([*outer, "b4ns-run", *write], check=False)
    assert ours.returncode == native.returncode != 0


@pytest.mark.uninstrumented
def test_reload_of_more_than_the_file_size_limit(lab):
    rules = lab.write("rules", "# none\n")
    argv = ["prlimit", "--fsize=4096", "b4ns-run", "--debug", f"--config={rules}", *connector(lab)]
    process = lab.host.spawn(argv)
    worker = worker_of(process)
    lines = [f"deny 198.18.{n >> 8}.{n & 255}\n" for n in range(1000)]
    rules.write_text("".join([*lines, f"deny {lab.remote.ipv4}\n"]))
    os.kill(worker, signal.SIGHUP)
    process.expect("reloaded the rules")
    assert try_connect(process) == "EACCES"
    os.kill(worker, signal.SIGKILL)
    process.expect("starting another")
    assert try_connect(process) == "EACCES"


@pytest.mark.parametrize(
    ("prefix", "line"),
    [
        (["prlimit", "--nofile=32"], "ulimit -n"),
        pytest.param(own_count("--nproc=3"), "ulimit -u", marks=pytest.mark.uninstrumented),
    ],
)
def test_check_knows_the_limits(lab, prefix, line):
    assert check(lab)[line] == ("ok", "")
    assert check(lab, *prefix)[line][0] == "FAIL"


@pytest.mark.uninstrumented  # the sanitizers need /proc
def test_proc_of_another_pid_namespace(lab):
    assert "/proc belongs to another pid namespace" in attempt(lab, *ANOTHER_PID_NAMESPACE)
    verdict, note = check(lab, *ANOTHER_PID_NAMESPACE)["kernel"]
    assert verdict == "FAIL"
    assert "another pid namespace" in note
    assert not attempt(lab, *ANOTHER_PID_NAMESPACE, "--mount-proc")


def yama(scope):
    """Only the sysctl's file: the kernel need not have Yama."""
    script = f"""mount -t tmpfs none /proc/sys/kernel; mkdir /proc/sys/kernel/yama
        echo {scope} >/proc/sys/kernel/yama/ptrace_scope; exec "$@" """
    return ["unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh"]


def test_yama(lab):
    assert not attempt(lab, *yama(2))
    message = attempt(lab, *yama(3))
    assert "kernel.yama.ptrace_scope" in message
    assert "memopen" not in message
    supervisor = lab.host.run([*yama(3), "b4ns-supervisor"], check=False)
    only_message(supervisor, "kernel.yama.ptrace_scope")


def test_namespace_that_cannot_be_entered(lab):
    assert "cannot enter" in attempt(lab, *sandbox("setns", EPERM))


@contextlib.contextmanager
def small_directory(lab):
    place = lab.mkdir(lab.dir / "small")
    options = f"size=64k,nr_inodes=32,mode=700,uid={UID}"
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "none", place], check=True)
    try:
        yield place
    finally:
        subprocess.run(["umount", "--lazy", place], check=True)


@pytest.mark.parametrize("size", [4096, 0], ids=["blocks", "inodes"])
@pytest.mark.parametrize("used", [False, True], ids=["new", "used"])
def test_full_runtime_directory(lab, size, used):
    with small_directory(lab) as place:
        env = {"XDG_RUNTIME_DIR": str(place)}
        if used:
            first = lab.host.spawn(["b4ns-run", *connector(lab)], env=env).expect("started")
        with contextlib.suppress(OSError):
            for number in range(99):
                (place / f"filler-{number}").write_bytes(bytes(size))

        assert "No space left on device" in attempt(lab, env=env)
        verdict, note = check(lab, env=env)["XDG_RUNTIME_DIR"]
        assert verdict == "FAIL"
        assert "No space left on device" in note
        if used:
            report = json.loads(lab.host.run(["b4nsctl", "status", "--json"], env=env).stdout)
            assert [container["pid"] for container in report["containers"]] == [first.pid]
            assert try_connect(first) == "connected"

        # The control comes last: the server of check's container frees its room only as it exits.
        for filler in place.glob("filler-*"):
            filler.unlink()
        assert check(lab, env=env)["XDG_RUNTIME_DIR"] == ("ok", "")
