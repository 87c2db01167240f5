# SPDX-License-Identifier: MIT
"""The units under a real systemd user manager, and socket activation by itself."""

import json
import os
import signal
import socket
from pathlib import Path

import harness
import pytest
from harness.observe import connector, descriptors, try_connect
from recipes import blocks, shell, start_manager

SERVICE = "b4ns-supervisor.service"
SOCKETS = {"b4ns-supervisor": "b4ns/supervisor.sock", "b4nsd": "bypass4netnsd.sock"}


def start_connector(lab, runtime="crun"):
    """A container that uses the default socket."""
    argv = ["b4ns-supervisor", "--default-config=false", "--print-profile"]
    profile = json.loads(lab.host.run(argv).stdout)
    return lab.container(runtime, connector(lab), profile)


def worker(lab):
    status = json.loads(lab.host.run(["b4nsctl", "status", "--json"]).stdout)
    return status["containers"][0]["worker"]


def ask_daemon(lab):
    path = lab.runtime_dir / SOCKETS["b4nsd"]
    return lab.host.run(["curl", "-fsS", "--unix-socket", path, "http://b4nsd/v1/bypass"]).stdout


@pytest.fixture
def systemctl(lab):
    systemctl = start_manager(lab)
    lab.host.run(shell(blocks("Start the supervisor")[0]))
    return systemctl


def test_units_are_valid(lab):
    units = sorted((harness.installed("prefix") / "lib/systemd/user").glob("b4ns*"))
    assert len(units) == 4
    verify = lab.host.run(["systemd-analyze", "--user", "--man=no", "verify", *units])
    assert "b4ns" not in verify.stdout + verify.stderr


def test_first_container_starts_the_supervisor(lab, systemctl):
    assert systemctl("is-active", SERVICE, check=False) == "inactive"
    assert try_connect(start_connector(lab)) == "connected"
    assert systemctl("is-active", SERVICE) == "active"
    assert (lab.runtime_dir / SOCKETS["b4ns-supervisor"]).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("verb", "override", "survives"),
    [("stop", "", True), ("restart", "", True), ("stop", "KillMode=mixed", False)],
)
def test_workers_outlive_the_service(lab, systemctl, verb, override, survives):
    directory = lab.mkdir(lab.dir / f".config/systemd/user/{SERVICE}.d")
    (directory / "control.conf").write_text(f"[Service]\n{override}\n")
    systemctl("daemon-reload")
    container = start_connector(lab)
    assert try_connect(container) == "connected"
    systemctl(verb, SERVICE)
    assert (try_connect(container) == "connected") == survives
    assert try_connect(start_connector(lab, "runc")) == "connected"


def test_reload_gives_running_containers_the_new_rules(lab, systemctl):
    container = start_connector(lab)
    assert try_connect(container) == "connected"
    before = systemctl("show", "-P", "MainPID", SERVICE)
    lab.host.run(shell(blocks("Set rules for all its containers")[0]))
    harness.wait_until(lambda: try_connect(container) == "EACCES", "the denial")
    assert systemctl("show", "-P", "MainPID", SERVICE) == before


def test_worker_of_an_earlier_supervisor_reloads_on_its_own_signal(lab, systemctl):
    container = start_connector(lab)
    assert try_connect(container) == "connected"
    (lab.dir / ".config/b4ns/supervisor.conf").write_text(f"deny {lab.remote.ipv4}\n")
    systemctl("restart", SERVICE)
    assert try_connect(container) == "connected"
    os.kill(worker(lab), signal.SIGHUP)
    harness.wait_until(lambda: try_connect(container) == "EACCES", "the denial")


def test_flags_come_from_the_environment_file(lab, systemctl):
    directory = lab.mkdir(lab.dir / ".config/b4ns")
    (directory / "supervisor.env").write_bytes(b"B4NS_FLAGS=--verbose  --log-file log\r\n\r\n")
    assert try_connect(start_connector(lab)) == "connected"
    harness.wait_until(lambda: f"{lab.remote.ipv4}:7000" in (lab.dir / "log").read_text(), "it")


def test_container_is_not_left_waiting_by_a_supervisor_that_cannot_start(lab, systemctl):
    (lab.mkdir(lab.dir / ".config/b4ns") / "supervisor.conf").write_text("nonsense\n")
    assert try_connect(start_connector(lab, "runc")) == "ENOSYS"
    assert systemctl("is-failed", SERVICE) == "failed"


def test_daemon_is_activated_again_after_a_stop(lab, systemctl):
    lab.host.run(shell(blocks("In place of bypass4netns")[0].splitlines()[0]))
    for _ in range(2):
        assert json.loads(ask_daemon(lab)) == []
        systemctl("stop", "b4nsd.service")


def activate(lab, program, *words):
    path = lab.runtime_dir / SOCKETS[program]
    lab.mkdir(lab.runtime_dir / "b4ns", 0o700)
    argv = ["systemd-socket-activate", "-E", "XDG_RUNTIME_DIR", "-l", path, program, *words]
    return lab.host.spawn(argv).expect("Listening on"), path


def test_supervisor_keeps_the_socket_to_itself_and_leaves_its_file(lab):
    supervisor, path = activate(lab, "b4ns-supervisor")
    passed = os.readlink(f"/proc/{supervisor.pid}/fd/3")
    assert try_connect(start_connector(lab)) == "connected"
    assert passed in descriptors(supervisor.pid).values()
    assert passed not in descriptors(worker(lab)).values()
    assert supervisor.stop().returncode == 0
    assert path.is_socket()


def test_daemon_closes_the_socket_on_exec_and_leaves_its_file(lab):
    daemon, path = activate(lab, "b4nsd")
    ask_daemon(lab)
    flags = Path(f"/proc/{daemon.pid}/fdinfo/3").read_text().split()[3]
    assert int(flags, 8) & os.O_CLOEXEC
    assert daemon.stop().returncode == 0
    assert path.is_socket()


def passing(lab, argv, address, *, listens=True, count=1, pid="$$"):
    sock = lab.host.socket(socket.AF_INET if isinstance(address, tuple) else socket.AF_UNIX)
    sock.bind(address)
    if listens:
        sock.listen()
    script = f'LISTEN_PID={pid} LISTEN_FDS={count} exec "$@" 3<&0 </dev/null'
    return lab.host.spawn(["sh", "-c", script, "sh", *argv], stdin=sock)


@pytest.mark.parametrize("program", SOCKETS)
@pytest.mark.parametrize(
    ("address", "options", "flags", "message"),
    [
        (("127.0.0.1", 7000), {}, [], "ListenStream=/PATH"),
        ("\0abstract", {}, [], "ListenStream=/PATH"),
        (None, {"listens": False}, [], "Accept=no"),
        (None, {"count": 2}, [], "one listening Unix socket"),
        (None, {}, ["--socket=/other"], "leave out --socket"),
    ],
    ids=["tcp", "abstract", "not-listening", "two", "other-path"],
)
def test_unfit_socket_is_refused(lab, program, address, options, flags, message):
    process = passing(lab, [program, *flags], address or str(lab.dir / "sock"), **options).wait()
    assert process.returncode == 2
    assert message in process.stderr


def test_socket_for_another_process_is_ignored(lab):
    process = passing(lab, ["b4ns-supervisor", "--debug"], str(lab.dir / "sock"), pid=1)
    process.expect(f"listening on {lab.runtime_dir}/b4ns/supervisor.sock")
