# SPDX-License-Identifier: MIT
"""b4ns-supervisor's files, descriptors and signals, and the life of its workers."""

import json
import os
import re
import signal
import stat

import pytest
from harness import sandbox, wait_until
from harness.observe import (
    children,
    connector,
    descriptors,
    each_runtime,
    only_message,
    port_is_free,
    try_connect,
    wait_for_end,
    worker_of,
)
from isolation.syscall_agent import native_number


def start(lab, *flags):
    process = lab.host.spawn(["b4ns-supervisor", "--ready-fd=1", *flags])
    process.until(lambda: process.stdout == "\1", "the ready byte")
    return process


def print_profile(lab, *flags):
    return json.loads(lab.host.run(["b4ns-supervisor", "--print-profile", *flags]).stdout)


def trapped(profile):
    rules = [rule for rule in profile["syscalls"] if rule["action"] == "SCMP_ACT_NOTIFY"]
    return {name for rule in rules for name in rule["names"]}


def test_default_socket_is_private(lab):
    start(lab)
    path = lab.runtime_dir / "b4ns/supervisor.sock"
    assert print_profile(lab)["listenerPath"] == str(path)
    assert [stat.filemode(p.stat().st_mode) for p in (path.parent, path)] == [
        "drwx------",
        "srwx------",
    ]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, "exit-fd"])
def test_stop_removes_socket_and_pid_file(lab, how):
    process = start(lab, "--socket=s", "--pid-file=pid", "--exit-fd=0")
    assert (lab.dir / "pid").read_text() == str(process.pid)
    assert (lab.dir / "s").is_socket()
    if how != "exit-fd":
        process.signal(how)
        process.until(lambda: process.returncode is not None, "the exit")
    assert (process.wait().returncode, process.stderr) == (0, "")
    assert not os.listdir(lab.dir)


def test_hangup_and_data_on_exit_fd_stop_nothing(lab):
    supervisor = lab.supervisor(["--exit-fd=0", "--debug"])
    first = lab.container("crun", connector(lab), supervisor.profile())
    os.kill(worker_of(supervisor.process), signal.SIGHUP)
    supervisor.process.signal(signal.SIGHUP)
    supervisor.process.send("data")
    second = lab.container("crun", connector(lab), supervisor.profile())
    assert try_connect(first) == try_connect(second) == "connected"


def test_stale_socket_and_pid_file_are_replaced(lab):
    flags = "--socket=s", "--pid-file=pid"
    start(lab, *flags).kill()
    assert (lab.dir / "s").is_socket()
    lab.write("pid", "123456789")
    assert str(start(lab, *flags).pid) == (lab.dir / "pid").read_text()


def test_live_socket_is_not_taken_over(lab):
    flags = "--socket=s", "--pid-file=pid"
    first = start(lab, *flags)
    inode = (lab.dir / "s").stat().st_ino
    second = lab.host.run(["b4ns-supervisor", *flags], check=False)
    assert second.returncode == 1
    only_message(second, "another process is listening")
    assert (lab.dir / "s").stat().st_ino == inode
    assert ((lab.dir / "pid").read_text(), first.stderr) == (str(first.pid), "")


def test_stop_leaves_a_successors_files(lab):
    flags = "--socket=s", "--pid-file=pid"
    first = start(lab, *flags)
    (lab.dir / "s").unlink()
    second = start(lab, *flags)
    first.stop()
    assert (lab.dir / "s").is_socket()
    assert (lab.dir / "pid").read_text() == str(second.pid)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--socket=precious"], "is not a socket"),
        (["--socket=missing/s"], "missing/s: No such file"),
        (["--socket=s", "--pid-file=missing/pid"], "pid file missing/pid: No such file"),
        (["--socket=s", "--log-file=missing/log"], "log file missing/log: No such file"),
        (["--print-profile=missing"], "base profile missing: No such file"),
        (["--print-profile=."], "Is a directory"),
        (["--print-profile=precious"], "precious: "),
        (["--print-profile=/dev/zero"], "at most 1 MiB"),
    ],
    ids=str,
)
def test_bad_path_is_reported_and_nothing_is_lost(lab, flags, message):
    precious = lab.write("precious", "text")
    process = lab.host.run(["b4ns-supervisor", *flags], check=False)
    assert (process.returncode, process.stdout) == (1, "")
    only_message(process, message)
    assert (os.listdir(lab.dir), precious.read_text()) == (["precious"], "text")


def test_log_file_gets_the_workers_lines_too(lab):
    log = lab.write("log", "earlier\n")
    supervisor = lab.supervisor([f"--log-file={log}", "--debug"])
    container = lab.container("crun", ["cat"], supervisor.profile())
    worker = worker_of(supervisor.process)
    line = rf"\n\d{{4}}-\S+Z b4ns-supervisor: debug: container {container.id}: worker {worker} "
    assert re.match(f"(?s)earlier.*{line}", log.read_text())


def test_profile_has_an_absolute_path_and_takes_nothing(lab):
    lab.host.socket().bind(("", 8080))
    assert print_profile(lab, "--socket=s", "-p8080:80")["listenerPath"] == str(lab.dir / "s")
    assert not os.listdir(lab.dir)


@pytest.mark.parametrize(("flags", "names"), [([], True), (["--ignore-bind"], False)])
def test_profile_traps_the_name_calls_unless_binds_are_ignored(lab, flags, names):
    calls = trapped(print_profile(lab, *flags))
    assert "connect" in calls
    assert ("getsockname" in calls) == names


def test_base_profile_keeps_its_denials(lab):
    rule = {"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}
    base = json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}, indent=1)
    lab.write("base.json", "\ufeff" + base.replace("\n", "\r\n"))
    start(lab)
    profile = print_profile(lab, "--print-profile=base.json")
    container = lab.container("crun", connector(lab), profile)
    assert try_connect(container) == "connected"
    assert "not permitted" in container.exec(["mkdir", "new"], check=False).stderr


@each_runtime
def test_worker_ends_with_its_container_and_frees_its_port(lab, runtime):
    supervisor = lab.supervisor()
    pid = supervisor.process.pid
    at_rest = len(descriptors(pid))
    container = lab.container(runtime, connector(lab), supervisor.profile(), metadata="-p 8080:80")
    assert try_connect(container) == "connected"
    assert not port_is_free(lab, 8080)
    (keeper,) = children(pid)
    (worker,) = children(keeper)
    for process, has_listener in (pid, False), (worker, True):
        assert any("seccomp" in link for link in descriptors(process).values()) == has_listener
    container.wait(check=True)
    wait_for_end(worker)
    wait_for_end(keeper)
    assert port_is_free(lab, 8080)
    wait_until(lambda: len(descriptors(pid)) <= at_rest, "the supervisor to forget it")
    assert supervisor.process.stderr == ""


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_worker_outlives_the_supervisor(lab, stop):
    supervisor = lab.supervisor(["-p8080:80"])
    container = lab.container("crun", connector(lab), supervisor.profile())
    assert try_connect(container) == "connected"
    (keeper,) = children(supervisor.process.pid)
    supervisor.process.signal(stop)
    supervisor.process.wait()
    start(lab, f"--socket={supervisor.socket}")
    assert try_connect(container) == "connected"
    container.wait(check=True)
    wait_for_end(keeper)
    assert port_is_free(lab, 8080)


def shared_descriptors(pid, other):
    """The numbers in `pid` of files that `other` has open too. All signalfds have one name."""
    kcmp, kcmp_file = native_number("kcmp"), 0
    return {
        fd
        for fd in descriptors(pid)
        for theirs in descriptors(other)
        if sandbox.libc.syscall(kcmp, pid, other, kcmp_file, fd, theirs) == 0
    }


def test_worker_holds_nothing_of_the_supervisors(lab):
    supervisor = lab.supervisor(["--exit-fd=0"])
    containers = [lab.container("crun", connector(lab), supervisor.profile()) for _ in range(2)]
    assert [try_connect(container) for container in containers] == ["connected"] * 2
    keepers = children(supervisor.process.pid)
    workers = [worker for keeper in keepers for worker in children(keeper)]
    assert len(keepers) == len(workers) == 2
    channels = []
    for pid in *keepers, *workers:
        shared = shared_descriptors(pid, supervisor.process.pid)
        assert 2 in shared  # the control: they log to the same file
        links = [descriptors(pid)[fd] for fd in shared]
        # The supervisor's end of its own channel is kept for the next supervisor.
        (channel,) = [link for link in links if link.startswith(("socket", "pipe", "anon"))]
        channels.append(channel)
    assert channels[:2] == channels[2:] and channels[0] != channels[1]


@each_runtime
def test_exec_shares_the_containers_worker(lab, runtime):
    supervisor = lab.supervisor()
    container = lab.container(runtime, ["cat"], supervisor.profile(), metadata="-p8080:80")
    execs = [container.spawn(connector(lab)) for _ in range(2)]
    assert [try_connect(process) for process in execs] == ["connected"] * 2
    assert len(children(supervisor.process.pid)) == 1


def test_exec_that_has_gone_leaves_its_daemon_served(lab):
    supervisor = lab.supervisor()
    container = lab.container("crun", connector(lab), supervisor.profile())
    assert try_connect(container) == "connected"
    supervisor.process.signal(signal.SIGSTOP)
    container.exec(["sh", "-c", 'echo daemon | "$@" >log 2>&1 &', "sh", *connector(lab)])
    supervisor.process.signal(signal.SIGCONT)
    log = lab.dir / "log"
    wait_until(lambda: log.exists() and "daemon " in log.read_text(), "the daemon")
    assert "daemon connected" in log.read_text()


def test_containers_with_one_id_get_a_worker_each(lab):
    supervisor = lab.supervisor()
    first = lab.container("crun", connector(lab), supervisor.profile())
    assert try_connect(first) == "connected"
    runc = ["runc", "--root", lab.runtime_dir / "runc"]
    second = lab.host.spawn([*runc, "run", "--bundle", lab.private / first.id, first.id])
    assert try_connect(second) == "connected"
    assert len(children(supervisor.process.pid)) == 2
    second.wait(check=True)


def test_container_that_has_gone_is_no_error(lab):
    supervisor = lab.supervisor(["--debug"])
    profile = supervisor.profile()
    supervisor.process.signal(signal.SIGSTOP)
    lab.container("crun", ["true"], profile).wait(check=True)
    supervisor.process.signal(signal.SIGCONT)
    supervisor.process.expect("already gone")
    assert all(": debug: " in line for line in supervisor.process.stderr.splitlines())


@each_runtime
def test_foreign_profile_is_served_with_one_warning(lab, runtime):
    supervisor = lab.supervisor()
    container = lab.container(runtime, connector(lab), supervisor.eight_call_profile())
    assert try_connect(container) == try_connect(container.spawn(connector(lab))) == "connected"
    only_message(supervisor.process, "warning", container.id, "can bypass b4ns")
