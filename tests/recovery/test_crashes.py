# SPDX-License-Identifier: MIT
"""kill -9 of a worker, a keeper or a supervisor."""

import json
import os
import re
import signal
import socket
from pathlib import Path

import pytest
from harness import CONFINED, wait_until
from harness.observe import (
    PYTHON,
    children,
    connector,
    descriptors,
    keeper_of,
    kill_for_good,
    out_of_descriptors,
    port_is_free,
    python,
    status,
    try_connect,
    wait_for_end,
    wait_for_sleep,
)
from recovery.crash_target import CrashTarget, replace_worker

each_way = pytest.mark.parametrize("way", CONFINED)
each_runtime = pytest.mark.parametrize("way", ["crun", "runc"])
slow = pytest.mark.slow

ECHO = """
import selectors
events, listener = selectors.DefaultSelector(), socket.create_server(("", 7000), backlog=4096)
events.register(listener, selectors.EVENT_READ)
while True:
    for key, _ in events.select():
        if (sock := key.fileobj) is listener:
            events.register(listener.accept()[0], selectors.EVENT_READ)
            continue
        try:
            echoed = sock.send(sock.recv(1))
        except OSError:
            echoed = 0
        if not echoed:
            events.unregister(sock)
            sock.close()
"""
HEALTHY = ["!", "connected", "EACCES"]


def ask(process, question):
    answered = process.stdout.count("\n")
    process.send(f"{question}\n")
    process.until(lambda: process.stdout.count("\n") > answered, f"an answer to {question}")
    return json.loads(process.stdout.splitlines()[-1])


def workload(lab, *ports):
    """Starts the echo server; returns the command, and the flags that it needs."""
    lab.remote.serve(python(ECHO), 7000)
    script = Path(__file__).with_name("workload.py").read_text()
    return [PYTHON, "-Sc", script, lab.remote.ipv4, *ports], [f"--deny={lab.remote.ipv4}:7001"]


def names_at(machine, address):
    with machine.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as sock:
        sock.settimeout(20)
        sock.connect(address)
        return sock.recv(16)


def assert_load_kept_to_policy(process):
    outcomes = set(ask(process, "finish"))
    assert outcomes - {"7000 ECONNABORTED", "7001 ECONNABORTED"} == {
        "7000 connected",
        "7001 EACCES",
    }


@each_way
@pytest.mark.parametrize("times", [3, pytest.param(100, marks=slow)])
def test_container_under_load_survives_its_workers(lab, way, times):
    argv, flags = workload(lab, 80, 81)
    path = str(lab.dir / "web.sock")
    target = CrashTarget(lab, way, argv, [*flags, "-p8080:80", f"-punix:{path}:81"])
    assert ask(target.process, "check") == HEALTHY
    keeper = keeper_of(target.worker)
    held = len(descriptors(keeper))
    for _ in range(times):
        target.kill()
        assert target.worker
        assert ask(target.process, "check") == HEALTHY
        assert names_at(lab.remote, (lab.host.ipv4, 8080)) == b"80 80"
        assert names_at(lab.host, path) == b"81 81"  # its accept was pending
    assert_load_kept_to_policy(target.process)
    assert target.log.stderr.count("died (Killed)") == min(times, 20)
    wait_until(lambda: len(descriptors(keeper)) <= held, "the keeper to hold no more than before")
    target.process.wait(check=True)
    wait_for_end(keeper)
    assert not Path(path).exists()


@slow
def test_podman_container_survives_its_worker(lab):
    argv, flags = workload(lab, 80)
    rules = lab.write("rules", f"{flags[0]}\n-p 8080:80\n")
    podman = lab.podman("b4ns-oci")
    options = ["--rm", "-i", f"--sysctl=net.b4ns=--config {rules}"]
    process = podman.spawn(["run", *options, *podman.image(), *argv])
    assert ask(process, "check") == HEALTHY
    worker = entry(lab)["worker"]
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: entry(lab)["worker"] != worker, "a new worker")
    assert ask(process, "check") == HEALTHY
    assert names_at(lab.remote, (lab.host.ipv4, 8080)) == b"80 80"
    assert_load_kept_to_policy(process)


@each_runtime
@pytest.mark.parametrize("times", [3, pytest.param(100, marks=slow)])
def test_containers_survive_their_supervisors(lab, way, times):
    argv, flags = workload(lab)
    target = CrashTarget(lab, way, argv, flags)
    assert ask(target.process, "check") == HEALTHY
    supervisor = target.log
    for _ in range(times):
        supervisor.signal(signal.SIGKILL)
        supervisor.wait()
        supervisor = lab.host.spawn(target.way.supervisor.argv).expect("listening on")
        assert ask(target.process, "check") == HEALTHY
    assert try_connect(target.way.spawn(connector(lab))) == "connected"
    target.kill()  # the keeper needs no supervisor
    assert target.worker
    assert ask(target.process, "check") == HEALTHY
    assert_load_kept_to_policy(target.process)


def entry(lab):
    return json.loads(lab.host.run(["b4nsctl", "status", "--json"]).stdout)["containers"][0]


@each_way
def test_pending_connect_ends_with_its_result(lab, way):
    argv = connector(lab)
    lab.remote.nft("table inet t { chain c { type filter hook input priority 0; policy drop; }; }")
    target = CrashTarget(lab, way, argv)
    target.process.send("pending\n")
    tcp = Path(f"/proc/{target.worker}/net/tcp")
    wait_until(lambda: ":1B58 02 " in tcp.read_text(), "a SYN to port 7000")
    assert "pending" not in replace_worker(target).stdout
    lab.remote.nft("flush ruleset")
    target.process.until(
        lambda: re.search("pending (connected|ECONNABORTED)", target.process.stdout), "its end"
    )


def listeners_of(pid):
    return sum("seccomp" in link for link in descriptors(pid).values())


@each_runtime
def test_execs_survive_and_are_let_go_when_they_end(lab, way):
    target = CrashTarget(lab, way, ["cat"])
    keeper = keeper_of(target.worker)
    before = target.process.spawn(connector(lab))
    assert try_connect(before) == "connected"
    after = replace_worker(target).spawn(connector(lab))
    assert try_connect(before) == try_connect(after) == "connected"
    assert listeners_of(keeper) == 3
    for process in before, after:
        process.wait(check=True)
    wait_until(lambda: listeners_of(keeper) == 1, "the keeper to let go")


def test_worker_without_a_descriptor_for_an_exec_makes_way(lab):
    target = CrashTarget(lab, "crun", connector(lab))
    assert try_connect(target.process) == "connected"
    with out_of_descriptors(lab, target.worker):
        assert (
            try_connect(target.process.spawn(connector(lab)))
            == try_connect(target.process)
            == "connected"
        )
    target.log.expect("cannot take an exec: Too many open files")


@each_runtime
def test_worker_carries_on_without_its_keeper(lab, way):
    target = CrashTarget(lab, way, ["cat"], metadata="-p8080:80")
    os.kill(keeper_of(target.worker), signal.SIGKILL)
    target.log.expect("no worker will be replaced")
    assert try_connect(target.process.spawn(connector(lab))) == "connected"
    assert len(target.workers()) == 1
    target.process.wait(check=True)
    wait_for_end(target.worker)
    assert port_is_free(lab, 8080)
    assert not list((lab.runtime_dir / "b4ns/status").iterdir())


@each_way
def test_container_without_keeper_and_worker_fails_closed(lab, way):
    target = CrashTarget(lab, way, connector(lab))
    assert try_connect(target.process) == "connected"
    kill_for_good(target.worker)
    assert try_connect(target.process) == "ENOSYS"


def test_keeper_gives_up_on_workers_that_keep_failing(lab):
    target = CrashTarget(lab, "b4ns-run", connector(lab))
    keeper = keeper_of(target.worker)
    for _ in range(10):
        assert try_connect(target.process) == "connected"
        target.kill(signal.SIGUSR1)
    target.log.expect("10 workers in a row have failed")
    wait_for_end(keeper)
    assert try_connect(target.process) == "ENOSYS"
    assert entry(lab)["reason"] == "its worker has died"


def test_worker_that_is_stuck_ends_with_its_container(lab):
    target = CrashTarget(lab, "b4ns-run", ["cat"], ["-p8080:80"])
    keeper = keeper_of(target.worker)
    os.kill(target.worker, signal.SIGSTOP)
    target.process.wait(check=True)
    wait_for_end(keeper)
    assert port_is_free(lab, 8080)


def test_counters_go_on_and_the_keeper_sleeps_through_calls(lab):
    target = CrashTarget(lab, "b4ns-run", connector(lab))
    assert try_connect(target.process) == try_connect(replace_worker(target)) == "connected"
    keeper = keeper_of(target.worker)
    wait_for_sleep(keeper)
    wakes = status(keeper)["voluntary_ctxt_switches"]
    assert [try_connect(target.process) for _ in range(8)] == ["connected"] * 8
    assert int(status(keeper)["voluntary_ctxt_switches"]) <= int(wakes) + 1
    assert entry(lab)["worker"] == target.worker
    assert entry(lab)["counts"]["switched"] == 10


@each_way
def test_names_resolve_again(lab, way):
    lab.resolv_conf("nameserver 127.0.0.53\n")
    stub = lab.host.socket(type=socket.SOCK_DGRAM)
    stub.bind(("127.0.0.53", 53))
    code = """
for line in sys.stdin:
    s = socket.socket(type=socket.SOCK_DGRAM)
    s.connect(("127.0.0.53", 53))
    s.send(bytes(12) + line.encode())
"""
    target = CrashTarget(lab, way, python(code))
    for word in "before\n", "after\n":
        target.process.send(word)
        assert stub.recv(64)[12:] == word.encode()
        replace_worker(target)


# With its table to itself, a process makes its own Unix connects. Otherwise a namespace helper
# does.
WHO_CONNECTS = """
import ctypes
listener = socket.create_server("\\0a name as long as an address", family=socket.AF_UNIX)
for line in sys.stdin:
    if line == "share\\n":
        number = {"x86_64": 56, "aarch64": 220}[os.uname().machine]
        while not ctypes.CDLL(None).syscall(number, 0x400 | signal.SIGCHLD, 0, 0, 0, 0):
            signal.pause()
    socket.socket(socket.AF_UNIX).connect("\\0a name as long as an address")
    peer = listener.accept()[0].getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)
    print('"itself"' if peer == os.getpid() else '"nshelper"')
"""


def test_shared_descriptor_table_is_still_known(lab):
    target = CrashTarget(lab, "crun", python(WHO_CONNECTS))
    assert ask(target.process, "") == ask(replace_worker(target), "") == "itself"
    assert ask(target.process, "share") == ask(replace_worker(target), "") == "nshelper"


def test_relayed_connection_carries_on(lab):
    bridge = lab.bridge()
    pod, neighbour = bridge.attach(), bridge.attach()
    target = CrashTarget(lab, "crun", python(ECHO), ["-p8080:7000"], network=pod)
    pod.wait_for_port(7000)
    sock = neighbour.socket()
    sock.connect((pod.ipv4, 7000))
    assert sock.send(b"1") and sock.recv(1) == b"1"
    (probe,) = (pid for pid in children(target.worker) if status(pid)["Name"] == "b4ns-probe")
    replace_worker(target)
    assert sock.send(b"2") and sock.recv(1) == b"2"
    sock.close()
    wait_for_end(probe)
