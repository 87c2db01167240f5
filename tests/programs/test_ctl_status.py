# SPDX-License-Identifier: MIT
"""b4nsctl status, on running containers."""

import json
import os
import signal
import socket
import struct

import harness
import pytest
from harness.observe import children, kill_for_good
from tracing import python

WAIT = "\nprint('ready', flush=True); sys.stdin.read()"


def status(lab, **options):
    run = lab.host.run(["b4nsctl", "status", "--json"], **options)
    assert run.stderr == ""
    return json.loads(run.stdout)["containers"]


def text(lab):
    return lab.host.run(["b4nsctl", "status"]).stdout


def files(lab):
    return list((lab.runtime_dir / "b4ns/status").iterdir())


def sockets(container, *members):
    assert container["complete"]
    return sorted(tuple(s.get(name, "-") for name in members) for s in container["sockets"])


def connect_command(port):
    return python(f"s = create_connection((REMOTE, {port}))" + WAIT)


def listen(machine, address, family=socket.AF_INET):
    server = machine.socket(family)
    server.bind(address)
    server.listen()
    return server


# Switched: the published bind and two connects. Kept: the other bind and the connect to it.
BUSY = """
published, private = create_server(("", 8000)), create_server(("127.0.0.1", 9000))
inside, four, six = socket(), socket(), socket(AF_INET6)
inside.connect(("127.0.0.1", 9000)); four.connect((REMOTE, 80)); six.connect(("2001:db8::2", 81))
denied = [socket().connect_ex((REMOTE, 25)) for _ in range(3)]
four.sendall(bytes(1234)); four.recv(77, MSG_WAITALL)
six.recv(6, MSG_WAITALL)
if os.fork(): os.wait(); sys.exit()
"""
USERS = [("b4ns-run", {}), *((way, {"uid": uid}) for way in ("crun", "runc") for uid in (0, 7))]


@pytest.mark.parametrize(("way", "options"), USERS, ids=str)
def test_ports_counts_and_bytes(lab, way, options):
    four, six = listen(lab.remote, ("", 80)), listen(lab.remote, ("::", 81), socket.AF_INET6)
    command = python(BUSY + WAIT)
    flags = ["-p", "192.0.2.1:8080:8000", "--deny", "192.0.2.2:25"]
    process = lab.way(way, flags, **options).spawn(command)
    (first, (_, port)), (second, (_, port6, *_)) = four.accept(), six.accept()
    with first, second:
        first.recv(1234, socket.MSG_WAITALL)
        first.sendall(bytes(77))
        second.sendall(bytes(5))
        second.shutdown(socket.SHUT_WR)
        process.expect("ready")
        (container,), table = status(lab), text(lab)

    if way == "b4ns-run":
        assert (container["command"], [container["pid"]]) == (command, children(process.pid))
    else:
        assert (container["id"], container["pid"]) == (process.id, process.init_pid())
    with open(f"/proc/{container['worker']}/comm") as name:
        assert name.read().startswith("b4ns-")
    assert container["ports"] == [{"protocol": "tcp", "port": 8000, "host": "192.0.2.1:8080"}]
    assert container["counts"] == {"switched": 3, "kept": 2, "denied": 3, "failed": 0}
    expected = [
        ("tcp", "close-wait", f"[2001:db8::1]:{port6}", "[2001:db8::2]:81", 0, 5),
        ("tcp", "established", f"192.0.2.1:{port}", "192.0.2.2:80", 1234, 77),
        ("tcp", "listening", "192.0.2.1:8080", "-", "-", "-"),
    ]
    assert sockets(container, "protocol", "state", "local", "peer", "sent", "received") == expected
    rows = [line.split()[:-1] for line in table.splitlines() if line.startswith("  tcp")]
    assert sorted(rows) == [list(map(str, row)) for row in expected]
    assert "8000/tcp on 192.0.2.1:8080\n" in table
    assert "3 switched, 2 kept, 3 denied, 0 failed\n" in table

    process.wait(check=True)
    harness.wait_until(lambda: not files(lab), "the worker to remove its file")
    assert (status(lab), text(lab)) == ([], "no containers\n")


@pytest.mark.parametrize("way", ["b4ns-run", "crun"])
def test_udp_sockets(lab, way):
    script = """
published, outbound, inside = (socket(AF_INET, SOCK_DGRAM) for _ in range(3))
published.bind(("", 5353)); outbound.connect((REMOTE, 123)); inside.bind(("127.0.0.1", 9000))"""
    lab.way(way, ["--udp", "-p", "5300:5353/udp"]).spawn(python(script + WAIT)).expect("ready")
    (container,) = status(lab)
    assert container["ports"] == [{"protocol": "udp", "port": 5353, "host": "[::]:5300"}]
    assert sockets(container, "protocol", "state", "peer", "sent") == [
        ("udp", "established", "192.0.2.2:123", "-"),
        ("udp", "unconnected", "-", "-"),
    ]
    assert ("0.0.0.0:5300",) in sockets(container, "local")


@pytest.mark.parametrize("way", harness.CONFINED)
def test_emulated_tcp_sockets(lab, way):
    target, published = str(lab.dir / "target"), str(lab.dir / "published")
    server = listen(lab.host, target, socket.AF_UNIX)
    os.chmod(target, 0o777)
    script = """
own, pair = socket(AF_UNIX), socketpair()
own.bind("own"); own.listen(); (client := socket(AF_UNIX)).connect("own"); kept = own.accept()
listener, routed = create_server(("", 8000)), create_connection(("10.0.0.1", 80))
accepted = listener.accept()"""
    flags = ["-p", f"unix:{published}:8000", "--route", f"10.0.0.1:80=unix:{target}"]
    process = lab.way(way, flags).spawn(python(script + WAIT))
    with server.accept()[0]:
        lab.host.socket(socket.AF_UNIX).connect(published)
        process.expect("ready")
        (container,) = status(lab)
    assert container["ports"] == [{"protocol": "tcp", "port": 8000, "path": published}]
    assert sockets(container, "protocol", "state", "local", "peer") == [
        ("unix", "established", "-", target),
        ("unix", "established", published, "-"),
        ("unix", "listening", published, "-"),
    ]


def test_containers_of_one_pod_keep_their_own_sockets_and_execs(lab):
    for port in range(80, 84):
        listen(lab.remote, ("", port))
    way = lab.way("crun", network=lab.bridge().attach())
    pair = [way.spawn(connect_command(port)).expect("ready") for port in (80, 82)]
    for container, port in zip(pair, (81, 83), strict=True):
        container.spawn(connect_command(port)).expect("ready")
    assert {c["id"]: sockets(c, "peer") for c in status(lab)} == {
        pair[0].id: [("192.0.2.2:80",), ("192.0.2.2:81",)],
        pair[1].id: [("192.0.2.2:82",), ("192.0.2.2:83",)],
    }


def test_daemon_that_outlives_the_command_is_found(lab):
    listen(lab.remote, ("", 80))
    lab.host.spawn(connect_command(80)).expect("ready")  # no container's
    script = "s = create_connection((REMOTE, 80))\nif not os.fork(): libc.sleep(60)"
    lab.way("b4ns-run").run(python(script))
    (container,) = status(lab)
    assert sockets(container, "peer") == [("192.0.2.2:80",)]


def test_stopped_worker_delays_nothing_and_a_dead_one_is_shown(lab):
    listen(lab.remote, ("", 80))
    process = lab.way("b4ns-run").spawn(connect_command(80)).expect("ready")
    (before,) = status(lab)
    os.kill(before["worker"], signal.SIGSTOP)
    assert status(lab) == [before]

    kill_for_good(before.pop("worker"))
    expected = [before | {"reason": "its worker has died", "outside": "not switched"}]
    harness.wait_until(lambda: status(lab) == expected, "the worker's death to show")
    assert "none: its worker has died\n" in text(lab)
    process.wait()
    assert (len(files(lab)), status(lab), files(lab)) == (1, [], [])


def test_command_stays_text(lab):
    word = b'\x1b[2J\nworker 1 "\\ caf\xc3\xa9 \xff\xed\xa0\x80 %n'
    lab.way("b4ns-run").spawn(["sh", "-c", "echo ready; cat", os.fsdecode(word)]).expect("ready")
    (container,) = status(lab)
    assert container["command"][-1] == word.decode(errors="replace")
    escaped = r'\x1b[2J\x0aworker 1 "\x5c caf\xc3\xa9 ' + r"\xef\xbf\xbd" * 4 + " %n"
    assert text(lab).splitlines()[0].endswith(escaped)


@pytest.mark.parametrize("directory", [None, "/nonexistent", "relative", "another user's"])
def test_worker_needs_no_runtime_directory(lab, directory):
    listen(lab.remote, ("", 80))
    foreign = lab.mkdir(lab.unique("foreign"), 0o777)
    os.chown(foreign, 0, 0)
    env = {"XDG_RUNTIME_DIR": foreign if directory == "another user's" else directory}
    assert lab.way("b4ns-run").run(connect_command(80), env=env).stderr == ""
    assert list(foreign.iterdir()) == []


def test_status_names_a_missing_runtime_directory(lab):
    run = lab.host.run(["b4nsctl", "status"], env={"XDG_RUNTIME_DIR": None}, check=False)
    assert (run.returncode, run.stdout) == (1, "")
    assert "set XDG_RUNTIME_DIR" in run.stderr


def test_another_network_namespace_is_told_what_it_misses(lab):
    listen(lab.remote, ("", 80))
    lab.way("b4ns-run").spawn(connect_command(80)).expect("ready")
    assert "sockets may be missing" in lab.remote.run(["b4nsctl", "status"]).stdout
    assert "sockets may be missing" not in text(lab)


def stored(pid, made_ms=2**62, version=2, ports=0, tail=b"web\0it has the host's network\0\0\0"):
    """A file that no worker has locked."""
    return struct.pack("=IIIiiIq16Q", version, 0, ports, 0, pid, 0, made_ms, *[0] * 16) + tail


# What the file is for a live process, whether it is shown, and whether it stays.
FILES = {
    "passed-through": (stored, True, True),
    "pid-used-again": (lambda pid: stored(pid, made_ms=1), False, False),
    "other-release": (lambda pid: stored(pid, version=1), False, True),
    "empty": (lambda _pid: b"", False, False),
    "cut-short": (lambda pid: stored(pid)[:-1], False, False),
    "too-many-ports": (lambda pid: stored(pid, ports=2**32 - 1), False, False),
    "ports-missing": (lambda pid: stored(pid, ports=3), False, False),
}


@pytest.mark.parametrize("case", FILES)
def test_file_without_a_worker(lab, case):
    make, shown, stays = FILES[case]
    pid = lab.host.spawn(["cat"]).pid
    assert status(lab) == []
    (lab.runtime_dir / "b4ns/status" / f"{1:016x}.lock").write_bytes(make(pid))
    run = lab.host.run(["b4nsctl", "status", "--json"])
    found = [(c["id"], c["reason"]) for c in json.loads(run.stdout)["containers"]]
    assert found == [("web", "it has the host's network")] * shown
    assert bool(files(lab)) == stays
    assert ("another release" in run.stderr) == (case == "other-release")


def test_names_and_forwarder_note(lab):
    bundle = lab.mkdir(lab.mkdir(lab.dir / "db12") / "userdata")
    lab.write("containers.json", json.dumps([{"id": "db12", "names": ["web\x1b[2J"]}, 7]))
    lab.write("volatile-containers.json", json.dumps([{"id": "34", "names": ["db"]}]))
    assert status(lab) == []
    for token, name in enumerate(["db12", "34"], 1):
        tail = f"{name}\0why\0{bundle}\0" + "53/udp: UDP is not taken\0"
        head = stored(lab.host.spawn(["cat"]).pid, tail=b"")[:-1] + b"\1"
        (lab.runtime_dir / f"b4ns/status/{token:016x}.lock").write_bytes(head + tail.encode())

    def chosen(*words):
        report = json.loads(lab.host.run(["b4nsctl", "status", *words, "--json"]).stdout)
        return sorted(c["id"] for c in report["containers"])

    assert (chosen("db"), chosen("db1"), chosen("db", "db12")) == (["34"], ["db12"], ["34", "db12"])
    assert "container web\\x1b[2J\n  id        db12\n" in text(lab)
    assert "  forwarder 53/udp: UDP is not taken\n" in text(lab)
    assert lab.host.run(["b4nsctl", "status", "absent"], check=False).returncode == 1


def test_says_which_ports_are_not_switched(lab):
    script = "a, b = create_server(('', 8000)), create_server(('127.0.0.1', 8001))" + WAIT
    lab.way("b4ns-run", ["-p8080:8000", "-p8081:8001"]).spawn(python(script)).expect("ready")
    (container,) = status(lab)
    assert container["outside"] == "switched"
    assert ["reason" in port for port in container["ports"]] == [False, True]
    assert ":8081: not switched, as nothing listens" in text(lab)
