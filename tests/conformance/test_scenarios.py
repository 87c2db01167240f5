# SPDX-License-Identifier: MIT
"""Each scenario gives under b4ns what it gives natively, but for differences.py.

scenario_lib.py says what a scenario is. Faults of other socket switchers that are tested elsewhere:

    signals all the time                test_storm.py
    getaddrinfo and AI_ADDRCONFIG       programs/test_dns.py, test_getaddrinfo_offers_*
    a daemon left behind by an exec     programs/test_supervisor.py, test_exec_that_has_gone_*
    the container stops                 programs/test_supervisor.py, test_worker_ends_*
    a stale socket or pid file          programs/test_supervisor.py, test_stale_*, test_live_*
    no XDG_RUNTIME_DIR                  programs/test_command_line.py, test_bad_usage
    the runtime's own early calls       engines/test_containers.py
    days of short-lived tasks           test_churn.py
"""

import contextlib
import errno
import functools
import itertools
import json
import os
import re
import shutil
import signal
import socket
import threading
from pathlib import Path

import harness
import pytest
import scenario_runner
import test_early_sockets
import test_large_tables
import test_unix
from differences import DIFFERENCES, ROWS
from harness.tiers import tiers
from scenario_lib import CASES, FIRST_PORT, KINDS, PATIENCE, published_ports
from test_async_close import runs_to_undo_dup2
from test_churn import start_with_worker

HERE = Path(scenario_runner.__file__).parent
# tests/kernels has time for only some kinds of socket.
CHOSEN_KINDS = os.environ.get("B4NS_KINDS", "").split() or list(KINDS)
CHOSEN = {name: case for name, case in CASES.items() if case.kind in CHOSEN_KINDS}
SCENARIOS = list(dict.fromkeys(case.scenario for case in CHOSEN.values()))
PORT_OFFSET = 5000
CONTAINER = {"caps": ["CAP_NET_ADMIN", "CAP_NET_BIND_SERVICE"]}
ADD_ADDRESSES = 'ip addr add 10.0.2.100/32 dev lo && ip addr add fd00::100 dev lo && exec "$@"'
KILLABLE = ["SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV"]

# name: the harness's way, and its options. Only in the early runs are there early sockets.
RUNS = {
    "native": ("native", {}),
    "b4ns-run": ("b4ns-run", {}),
    "crun": ("crun", CONTAINER),
    "b4ns-run-early": ("b4ns-run", {}),
    "crun-early": ("crun", CONTAINER | {"uid": 33}),
    # Clients come by a second host port, so the worker accepts each and hands it over.
    "b4ns-run-twice": ("b4ns-run", {}),
    "crun-twice": ("crun", CONTAINER),
    "crun-other-uid": ("crun", CONTAINER | {"uid": 33}),
    "crun-killable": ("crun", CONTAINER | {"filter_flags": KILLABLE}),
    "crun-before-6.9": ("crun", CONTAINER | {"without": ["pidfd-thread"]}),
    "crun-before-6.9-no-kcmp": ("crun", CONTAINER | {"without": ["pidfd-thread", "kcmp"]}),
    "crun-eight": ("crun-eight", CONTAINER),
    "runc-eight": ("runc-eight", CONTAINER),
}
QUICK = ["b4ns-run", "b4ns-run-early"]


def hand_out_sockets(machine, line):
    """Answer ScenarioContext.remote_socket until the line is shut down."""
    # None twice: a SYN that is sent again to a closed server must not find another case's.
    unused_ports = itertools.count(61000)
    with machine.entered():
        while True:
            try:
                asker, _ = line.accept()
            except OSError:
                return
            with asker:
                action, ip, port, backlog = json.loads(asker.recv(200))
                with socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET) as sock:
                    if action == "listen":
                        sock.bind((ip, port or next(unused_ports)))
                        sock.listen(backlog)
                    else:
                        sock.settimeout(PATIENCE)
                        if error := sock.connect_ex((ip, port)):
                            asker.send(errno.errorcode[error].encode())
                            continue
                        sock.settimeout(None)
                    socket.send_fds(asker, [b"ok"], [sock.fileno()])


@contextlib.contextmanager
def line_to(machine, path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as line:
        line.bind(str(path))
        path.chmod(0o666)
        line.listen(128)
        thread = threading.Thread(target=hand_out_sockets, args=(machine, line))
        thread.start()
        try:
            yield str(path)
        finally:
            line.shutdown(socket.SHUT_RD)
            thread.join()


@functools.cache
def notes_of(run, scenarios=tuple(SCENARIOS), forgetful=False, local=False):
    """{case: {label: value}}, from one process tree in a lab of its own.

    With local, the servers are the program's own and not the remote machine's.
    """
    name, options = RUNS[run]
    first, last = FIRST_PORT, FIRST_PORT + published_ports(CASES) - 1
    flags = ["-p", f"{first + PORT_OFFSET}-{last + PORT_OFFSET}:{first}-{last}"]
    if run.endswith("-twice"):
        flags[:0] = ["-p", f"{first + 2 * PORT_OFFSET}-{last + 2 * PORT_OFFSET}:{first}-{last}"]
    guess = "outside" if run.endswith("-early") else "inside"
    with harness.Lab(guess) as lab, line_to(lab.remote, lab.dir / "line") as line:
        for file in "scenario_runner.py", "scenario_lib.py", *HERE.glob("scenarios_*.py"):
            shutil.copy(HERE / file, lab.dir)
        with lab.host.entered():
            Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
        setting = {
            "line": line,
            "host": [lab.host.ipv4, lab.host.ipv6],
            "remote": [lab.remote.ipv4, lab.remote.ipv6],
            "port_offset": 0 if run == "native" else PORT_OFFSET,
            "scenarios": scenarios,
            "kinds": CHOSEN_KINDS,
            "forgetful": forgetful,
            "local": local,
        }
        way = lab.way(name, flags, **options)
        prefix = ["sh", "-c", ADD_ADDRESSES, "sh"] if way.supervisor else []
        runner = way.run(
            [*prefix, "python3", "-B", "scenario_runner.py", json.dumps(setting)], timeout=120
        )
        return dict(map(json.loads, runner.stdout.splitlines()))


def surprises(run, scenario, notes):
    """The notes that are neither the kernel's nor a listed difference."""
    native, found = notes_of("native"), []
    for name, case in CHOSEN.items():
        if case.scenario != scenario:
            continue
        assert native[name] and "exception" not in native[name], native[name].get("exception")
        as_tcp = native.get(name.replace(f"/{case.kind}/", f"/{KINDS[case.kind].as_tcp}/"), {})
        ours = notes.get(name, {"exception": "the process died"})
        for label in native[name] | ours:
            kernels, value = native[name].get(label), ours.get(label)
            # An MPTCP socket is one until the switch, and a TCP socket after it.
            allowed = [kernels, as_tcp.get(label, kernels)]
            if rows := [row for row in ROWS if row.covers(run, name, label)]:
                allowed = [functools.reduce(lambda v, row: row.apply(v), rows, kernels)]
                assert kernels not in allowed, f"{name}: {label} is listed, but native"
                if not all(row.always for row in rows):
                    allowed.append(kernels)
            if value not in allowed:
                found.append(f"{name}: {label}: {value!r}, expected {allowed[0]!r}")
    return found


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize(
    "run",
    [pytest.param(r, marks=[] if r in QUICK else pytest.mark.slow) for r in RUNS if r != "native"],
)
def test_as_native(run, scenario):
    if found := surprises(run, scenario, notes_of(run)):
        pytest.fail("\n".join(found), pytrace=False)


ABOUT_DESCRIPTORS = tuple(
    dict.fromkeys(
        case.scenario
        for case in CHOSEN.values()
        if case.function.__module__ in ("scenarios_clients", "scenarios_epoll", "scenarios_tasks")
        and not case.port
    )
)


@pytest.mark.parametrize("scenario", ABOUT_DESCRIPTORS)
@pytest.mark.parametrize("run", tiers(["b4ns-run-early"], slow=["crun-early"]))
def test_wrong_guess_is_as_native(run, scenario):
    """Each socket is the host's at first, and is then connected to a server inside."""
    native, ours = (notes_of(r, ABOUT_DESCRIPTORS, local=True) for r in ("native", run))
    listed = [row for row in ROWS if row.replaced]
    for title in "Repeated call", "Refused calls", "Threads before Linux 6.9":
        listed += DIFFERENCES[title]
    for name in (name for name, case in CHOSEN.items() if case.scenario == scenario):
        assert native[name] and "exception" not in native[name], native[name].get("exception")
        for label in native[name] | ours[name]:
            allowed = [row.value for row in listed if row.covers("crun", name, label)]
            assert ours[name].get(label) in [native[name].get(label), *allowed], (name, label)


@pytest.mark.parametrize("title", [title for title, rows in DIFFERENCES.items() if rows])
def test_listed_difference_is_observed(title):
    """test_as_native then insists on it."""
    notes = [(name, label) for name, case in notes_of("native").items() for label in case]
    for row in DIFFERENCES[title]:
        assert any(row.covers(run, *note) for note in notes for run in RUNS), row


@pytest.mark.slow
@pytest.mark.parametrize("row", [row for row in ROWS if not row.always], ids=lambda row: row.cases)
def test_racy_difference_shows_at_least_once(row):
    assert any(
        value == row.value
        for run in RUNS
        for name, notes in notes_of(run).items()
        for label, value in notes.items()
        if row.covers(run, name, label)
    )


def test_manual_lists_the_same_differences():
    page = (harness.SOURCE / "docs/compatibility.md").read_text()
    section = page.partition("\n## Differences\n")[2].partition("\n## ")[0]
    assert re.findall(r"^\| \*\*(.+?)\*\*", section, re.MULTILINE) == list(DIFFERENCES)


def second_listen_with_a_stopped_worker(lab, way):
    """What listen gives when a signal comes before the worker has received the call."""
    script = """if True:
        import signal, socket, scenario_lib
        signal.signal(signal.SIGALRM, lambda *_: None)
        for sock in socket.socket(), socket.socket():
            print(scenario_lib.call("listen", sock, 1), flush=True)
            signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
            input()
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    shutil.copy(HERE / "scenario_lib.py", lab.dir)
    argv = ["python3", "-c", script]
    assert lab.way("native").run(argv, input="\n\n").stdout == "0\n0\n"
    process, worker = start_with_worker(lab, way, argv)
    process.until(lambda: process.stdout, "the first call")
    os.kill(worker, signal.SIGSTOP)
    process.send("\n")
    process.until(lambda: process.stdout.count("\n") == 2, "the second call")
    os.kill(worker, signal.SIGCONT)
    return process.stdout.split()[1]


def early_signal_interrupts_a_call(lab):
    return all(
        second_listen_with_a_stopped_worker(lab, way) == "EINTR" for way in ("b4ns-run", "crun")
    )


def peer_sees_the_helpers_pid(lab):
    argv = test_unix.command(lab, "threaded", "plain")
    native, ours = test_unix.observe(lab, {"name": "crun"}, argv, uid=33)
    return ours["peer-pids"] != native["peer-pids"]


# For each difference that no scenario can show, a function of a lab that says whether it is there.
DEMONSTRATIONS = {
    "Early signal": early_signal_interrupts_a_call,
    "Host's view before a connect": test_early_sockets.early_socket_sees_the_hosts_interfaces,
    "Closed at once": test_early_sockets.closed_socket_lingers,
    "Moved epoll set": test_large_tables.moved_set_is_missed_after_many_closes,
    "Number reused during the switch": lambda _: runs_to_undo_dup2() > 0,
    "Unix socket through a helper": peer_sees_the_helpers_pid,
}


@pytest.mark.guess("learnt")
@pytest.mark.parametrize("title", [title for title, rows in DIFFERENCES.items() if not rows])
def test_difference_without_a_scenario_is_observed(lab, title):
    assert DEMONSTRATIONS[title](lab)


def test_two_containers_cannot_share_a_host_port(lab):
    script = """if True:
        import socket
        sock = socket.socket()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        sock.bind(("", 8000))
        sock.listen()
        print("listening", flush=True)
        input()
    """
    argv = ["python3", "-c", script]
    for process in [lab.host.spawn(argv).expect("listening") for _ in range(2)]:
        process.stop()  # the kernel alone would let them
    crun = lab.way("crun", ["-p", "8000:8000"])
    first = crun.serve(argv, 8000)
    assert "in use" in crun.run(argv, check=False).stderr
    first.send("\n")
    first.wait(check=True)


# What a switch that keeps nothing must be caught at.
LOSSES = {
    "flags_are_kept:set": "connected: flags",
    "duplicates_follow:high": "copy 0: peer",
    "failed_setsockopt_changes_nothing": "TCP_NODELAY afterwards",
    "source_port_reaches_the_peer": "port",
    "epoll_before_connect:large edge": "events",
    "epoll_before_bind:small level": "events",
    "two_listeners_on_one_port:both SO_REUSEPORT": "second bind",
}


@pytest.mark.parametrize("scenario", LOSSES)
def test_comparison_catches_a_forgetful_switch(scenario):
    found = surprises("native", scenario, notes_of("native", tuple(LOSSES), forgetful=True))
    names = [name for name, case in CASES.items() if case.scenario == scenario]
    assert names, "no such scenario"
    for name in names:
        assert any(line.startswith(f"{name}: {LOSSES[scenario]}: ") for line in found)
