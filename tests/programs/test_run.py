# SPDX-License-Identifier: MIT
"""b4ns-run's promise: but for the network, the command runs as it would without it."""

import os
import pty
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from harness import GID, UID, wait_until
from harness.observe import (
    connector,
    descriptors,
    keeper_of,
    only_message,
    port_is_free,
    python,
    status,
    try_connect,
    wait_for_end,
    worker_of,
)


def unusual_state():
    os.umask(0o027)
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, 200))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD, signal.SIGUSR1])


def ignore_children():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)


def close_standard():
    os.close(0)
    os.close(2)


@pytest.mark.parametrize("prepare", [unusual_state, ignore_children, close_standard])
@pytest.mark.parametrize(
    "command",
    [
        ["grep", "-E", "^(Umask|Uid|Gid|Sig[PBIC]|ShdPnd|CapEff)", "/proc/self/status"],
        ["cat", "/proc/self/limits"],
        pytest.param(["env"], marks=pytest.mark.uninstrumented("coverage sets a variable")),
        ["pwd"],
        ["ls", "/proc/self/fd"],
    ],
    ids=lambda command: command[0],
)
def test_state_reaches_the_command(lab, prepare, command):
    with lab.write("inherited", "").open() as file:
        options = {"preexec_fn": prepare, "pass_fds": [file.fileno()]}
        native, ours = (lab.way(w).run(command, **options) for w in ("native", "b4ns-run"))
    assert ours.stdout == native.stdout != ""
    assert ours.stderr == ""


def test_command_is_the_same_process_and_user(lab):
    process = lab.way("b4ns-run").run(python("print(os.getpid(), os.getuid(), os.getgid())"))
    assert process.stdout == f"{process.pid} {UID} {GID}\n"


def test_command_has_no_child(lab):
    any_child = os.WNOHANG | 0x40000000  # __WALL
    process = lab.way("b4ns-run").run(python(f"os.waitpid(-1, {any_child})"), check=False)
    assert "ChildProcessError" in process.stderr


@pytest.mark.parametrize(("script", "code"), [("exit 0", 0), ("exit 42", 42), ("kill $$", -15)])
def test_exit_status(lab, script, code):
    process = lab.way("b4ns-run").run(["sh", "-c", script], check=False)
    assert (process.returncode, process.stderr) == (code, "")


@pytest.mark.parametrize(
    ("command", "code", "cause"),
    [("no-such-command", 127, "No such file"), ("/etc/passwd", 126, "Permission denied")],
)
def test_command_that_cannot_run(lab, command, code, cause):
    process = lab.way("b4ns-run").run([command], check=False)
    assert process.returncode == code
    only_message(process, command, cause)


def test_interrupt_from_the_terminal_reaches_the_command_alone(lab):
    command = connector(lab)
    command[2] = "import signal; signal.signal(2, lambda *_: print('caught'))\n" + command[2]
    master, slave = pty.openpty()
    with open(master, "wb", buffering=0) as keyboard, open(slave) as terminal:
        process = lab.host.spawn(["setsid", "-wc", "b4ns-run", *command], stdin=terminal)
        process.expect("started")
        keyboard.write(b"\x03")
        process.expect("caught")
        keyboard.write(b"still\n")
        process.expect("still connected")
        keyboard.write(b"\x04")
        process.wait(check=True)


@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0"])
def test_low_ports_can_be_bound(lab, address):
    command = python(f"socket.create_server(('{address}', 80))")
    assert "PermissionError" in lab.host.run(command, check=False).stderr
    lab.way("b4ns-run").run(command)


def test_daemon_is_served_and_holds_no_pipe_through_the_worker(lab):
    script = 'exec 3<&0; "$@" <&3 >daemon.log 2>&1 &'
    process = lab.way("b4ns-run").spawn(
        ["sh", "-c", script, "sh", *connector(lab)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    with process.popen.stdout as output:
        os.set_blocking(output.fileno(), False)
        wait_until(lambda: output.read() == b"", "the end of the output")
    assert process.popen.wait() == 0
    process.send("later\n")
    wait_until(lambda: "later connected" in (lab.dir / "daemon.log").read_text(), "the daemon")


def test_worker_ends_and_frees_its_port(lab):
    process = lab.way("b4ns-run", ["--debug", "-p8080:80"]).spawn(["cat"])
    worker = worker_of(process)
    keeper = keeper_of(worker)
    assert not port_is_free(lab, 8080)
    process.wait(check=True)
    wait_for_end(keeper)
    assert not status(worker)
    assert port_is_free(lab, 8080)


def test_runs_can_follow_each_other_on_one_port(lab):
    lab.host.run(["sh", "-ec", "for i in $(seq 30); do b4ns-run -p8080:80 true; done"])


def test_worker_is_detached(lab):
    with lab.write("inherited", "").open() as file:
        process = lab.way("b4ns-run", ["--debug"]).spawn(
            connector(lab), pass_fds=[file.fileno()], preexec_fn=unusual_state
        )
    assert try_connect(process) == "connected"
    worker = worker_of(process)
    inherited = {link for n, link in descriptors(process.pid).items() if n != 2}
    assert str(lab.dir / "inherited") in inherited
    assert not inherited & {*descriptors(worker).values(), *descriptors(keeper_of(worker)).values()}
    assert os.getsid(worker) == keeper_of(worker)
    assert os.readlink(f"/proc/{worker}/cwd") == "/"
    assert os.stat(f"/proc/{worker}/mem").st_uid != UID, "a dumpable process owns its files"
    assert re.search(r"open files +200 +200 ", Path(f"/proc/{worker}/limits").read_text())
    read_from_signalfds = 1 << (signal.SIGHUP - 1) | 1 << (signal.SIGPROF - 1)
    assert int(status(worker)["SigBlk"], 16) == read_from_signalfds
    assert int(status(worker)["SigIgn"], 16) >> (signal.SIGPIPE - 1) & 1


def test_worker_drops_capabilities(lab):
    """An ordinary user has them all in a user namespace, as under rootless Podman."""
    process = lab.host.spawn(["unshare", "--map-root-user", "b4ns-run", "--debug", "cat"])
    fields = status(worker_of(process))
    effective = {10, 19}  # NET_BIND_SERVICE, SYS_PTRACE
    for_the_nshelper = {1, 2, 3, 5, 6, 7, 12, 13, 18, 21}
    assert int(fields["CapEff"], 16) == sum(1 << bit for bit in effective)
    assert int(fields["CapPrm"], 16) == sum(1 << bit for bit in effective | for_the_nshelper)
    assert fields["NoNewPrivs"] == "1"


def test_command_cannot_flood_the_log(lab):
    """A socket that is tied to an interface gets no host socket, and the worker says so."""
    code = f"""
for _ in range(100):
    with socket.socket() as s:
        s.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        s.setblocking(False)
        s.connect_ex(("{lab.remote.ipv4}", 7000))
"""
    *warnings, last = lab.way("b4ns-run").run(python(code)).stderr.splitlines()
    assert ["gets no host socket" in line for line in warnings] == [True] * 20
    assert "too many messages" in last
