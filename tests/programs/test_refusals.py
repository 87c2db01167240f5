# SPDX-License-Identifier: MIT
"""A bad hand-over gets one message, and the other containers carry on."""

import base64
import contextlib
import json
import os
import socket
import struct

import pytest
from harness import UID
from harness.observe import (
    connect_as,
    connector,
    each_runtime,
    only_message,
    out_of_descriptors,
    python,
    try_connect,
    wait_for_sleep,
    was_closed,
)

STATE = json.dumps({"fds": ["seccompFd"], "pid": 1, "state": {"id": "bad", "pid": 1}}).encode()


class Deployment:
    """A supervisor that is serving one container."""

    def __init__(self, lab):
        self.lab, self.supervisor = lab, lab.supervisor()
        self.log = self.supervisor.process
        self.bystander = self.container()
        assert try_connect(self.bystander) == "connected"

    def container(self, profile=None, **options):
        profile = profile or self.supervisor.profile()
        return self.lab.container("crun", connector(self.lab), profile, **options)

    def connect(self, uid=UID):
        return connect_as(self.lab.host, str(self.supervisor.socket), uid=uid)

    def others_carry_on(self):
        assert try_connect(self.bystander) == try_connect(self.container()) == "connected"

    def said_only(self, *parts):
        self.log.expect(parts[0])
        self.others_carry_on()
        only_message(self.log, *parts)


@pytest.fixture
def deployment(lab):
    return Deployment(lab)


@pytest.mark.parametrize(
    ("data", "fds", "message"),
    [
        pytest.param(b"GET / HTTP/1.0\r\n\r\n", [], "not a JSON object", id="not JSON"),
        pytest.param(b'{"pid": }', [], "not valid JSON", id="invalid"),
        pytest.param(STATE[:20], [], "ends inside", id="cut short"),
        pytest.param(STATE, [], "did not come", id="no descriptor"),
        pytest.param(STATE, [1], "not a seccomp notify descriptor", id="wrong descriptor"),
        pytest.param(b'{"a": "' + b"x" * 2**21, [], "larger than 1 MiB", id="oversized"),
    ],
)
def test_malformed(deployment, data, fds, message):
    sock = deployment.connect()
    with contextlib.suppress(ConnectionError):
        sock.sendall(data[socket.send_fds(sock, [data[:1]], fds) :])
        sock.shutdown(socket.SHUT_WR)
    assert was_closed(sock)
    deployment.said_only(message, f"process {os.getpid()}")


def test_filter_that_an_annotation_replaces_is_not_served(deployment):
    """It reports connect alone, while the metadata still claims all of our traps."""
    connect = {"x86_64": 42, "aarch64": 203}[os.uname().machine]
    code = [(0x20, 0, 0, 0), (0x15, 0, 1, connect), (6, 0, 0, 0x7FC00000), (6, 0, 0, 0x7FFF0000)]
    data = base64.b64encode(b"".join(struct.pack("HBBI", *line) for line in code)).decode()
    assert (
        try_connect(deployment.container(annotations={"run.oci.seccomp_bpf_data": data}))
        == "ENOSYS"
    )
    deployment.said_only("run.oci.seccomp_bpf_data")


def test_another_user(deployment):
    assert was_closed(deployment.connect(uid=0))
    deployment.said_only("another user (uid 0)")


def test_stalled_is_dropped_but_silent_is_kept(deployment):
    silent, stalled = deployment.connect(), deployment.connect()
    stalled.send(STATE[:20])
    deployment.others_carry_on()
    assert was_closed(stalled)
    only_message(deployment.log, "stalled")
    deployment.log.expect("has sent nothing")
    silent.send(STATE)
    deployment.log.expect("did not come")
    assert len(deployment.log.stderr.splitlines()) == 3


def test_silent_connections_are_bounded(deployment):
    oldest, *others = (deployment.connect() for _ in range(257))
    assert was_closed(oldest)
    for sock in others:
        sock.close()
    deployment.said_only("oldest of 256")


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ("-p http", "--publish 'http'"),
        ("--log-file=x", "unknown flag '--log-file=x'"),
        ("8080:80", "'8080:80' is not a flag"),
        ("--\x1b[2J", r"'--\x1b[2J'"),
        ("--config rules", "--config 'rules': give an absolute path"),
        ("-p unix:web.sock:80", "give an absolute path"),
        ("--route 10.0.0.1:1=unix:/a,UNIX:b", "give an absolute path"),
        ("-p \funix:web.sock:80", "give an absolute path"),
        ("--config /missing", "/missing"),
        ("--udp", "lacks a trap that --udp needs"),
        ("-p 8080:80", "already in use"),
    ],
)
def test_bad_settings_of_one_container(deployment, metadata, message):
    deployment.lab.host.socket().bind(("", 8080))
    container = deployment.container(metadata=metadata)
    assert try_connect(container) == "ENOSYS"
    deployment.said_only(message, f"container {container.id}: refused")


def test_settings_of_one_container_reach_no_other(deployment):
    ignoring = deployment.container(metadata=f"\t--ignore  {deployment.lab.remote.ipv4}/32\r\n")
    assert try_connect(ignoring) == "ENETUNREACH"
    deployment.others_carry_on()


def test_profile_that_lacks_a_trap(deployment):
    argv = [*deployment.supervisor.argv, "--ignore-bind", "--print-profile"]
    profile = json.loads(deployment.lab.host.run(argv).stdout)
    assert try_connect(deployment.container(profile)) == "connected"
    assert try_connect(deployment.container(profile, metadata="-p8080:80")) == "ENOSYS"
    deployment.said_only("lacks a trap", "--print-profile")


def test_exec_with_another_profile(deployment):
    """crun takes an exec's profile from its own copy of the configuration."""
    path = deployment.lab.runtime_dir / "crun" / deployment.bystander.id / "config.json"
    config = json.loads(path.read_text())
    del config["linux"]["seccomp"]["listenerMetadata"]
    path.write_text(json.dumps(config))
    assert try_connect(deployment.bystander.spawn(connector(deployment.lab))) == "ENOSYS"
    deployment.said_only("refused an exec", deployment.bystander.id)


def hand_over_without_pid(deployment, container_id):
    """What crun 1.8 sends for an exec, with the descriptor of a real filter."""
    metadata = deployment.supervisor.profile()["listenerMetadata"]
    state = {"fds": ["seccompFd"], "pid": 0, "metadata": metadata, "state": {"id": container_id}}
    code = """
import ctypes
lib = ctypes.CDLL("libseccomp.so.2")
lib.seccomp_init.restype = ctypes.c_void_p
ALLOW, NOTIFY = 0x7FFF0000, 0x7FC00000
ctx = ctypes.c_void_p(lib.seccomp_init(ALLOW))
lib.seccomp_rule_add(ctx, NOTIFY, lib.seccomp_syscall_resolve_name(b"listen"), 0)
lib.seccomp_load(ctx)
sock = socket.socket(socket.AF_UNIX)
sock.connect(sys.argv[1])
socket.send_fds(sock, [sys.argv[2].encode()], [lib.seccomp_notify_fd(ctx)])
"""
    deployment.lab.host.run(python(code, deployment.supervisor.socket, json.dumps(state)))


def test_exec_without_a_pid_into_an_unknown_container(deployment):
    hand_over_without_pid(deployment, deployment.bystander.id)
    hand_over_without_pid(deployment, "un\nknown")
    deployment.said_only("has no worker", r"container un\x0aknown")


def test_exec_without_a_pid_into_one_of_two_namesakes(deployment):
    lab, name = deployment.lab, deployment.bystander.id
    runc = ["runc", "--root", lab.runtime_dir / "runc"]
    namesake = lab.host.spawn([*runc, "run", "--bundle", lab.private / name, name])
    assert try_connect(namesake) == "connected"
    hand_over_without_pid(deployment, name)
    deployment.said_only("2 containers have this id")
    namesake.wait(check=True)


@each_runtime
def test_a_refused_container_does_not_hang_in_a_trapped_close(lab, runtime):
    supervisor = lab.supervisor()
    profile = supervisor.eight_call_profile()
    container = lab.container(runtime, ["echo", "ran"], profile, metadata="--bogus").wait()
    assert container.returncode != 0 and not container.stdout
    only_message(supervisor.process, "refused", "--bogus")


def test_supervisor_without_descriptors_pauses_and_recovers(deployment):
    with out_of_descriptors(deployment.lab, deployment.log.pid):
        deployment.connect()
        deployment.log.expect("cannot accept a hand-over: Too many open files")
        wait_for_sleep(deployment.log.pid)
    deployment.others_carry_on()


def change_metadata(container, _supervisor):
    """In the runtime's own copy, from which it takes an exec's profile."""
    for runtime, name in ("crun", "config.json"), ("runc", "state.json"):
        if (path := container.lab.runtime_dir / runtime / container.id / name).exists():
            path.write_text(path.read_text().replace("-p8080:80", "-p8081:80"))


def restart(container, supervisor):
    """The next supervisor finds no keeper."""
    supervisor.process.stop()
    (path,) = container.lab.runtime_dir.glob("b4ns/keeper-*")
    path.unlink()
    supervisor.process = container.lab.host.spawn([*supervisor.argv, "--ready-fd=1"]).expect("\1")


@pytest.mark.parametrize(
    ("runtime", "spoil", "message"),
    [
        ("crun", change_metadata, "profile differs"),
        ("runc", change_metadata, "profile differs"),
        ("crun", restart, "no worker for the container: restart the container"),
        ("runc", restart, "8080: address already in use"),
    ],
)
def test_a_refused_exec_does_not_hang_in_a_trapped_close(lab, runtime, spoil, message):
    supervisor = lab.supervisor()
    profile = supervisor.eight_call_profile()
    container = lab.container(runtime, connector(lab), profile, metadata="-p8080:80")
    assert container.exec(["echo", "ran"]).stdout == "ran\n"
    spoil(container, supervisor)
    refused = container.exec(["echo", "ran"], check=False)
    assert refused.returncode != 0 and not refused.stdout
    supervisor.process.expect(message)
    assert try_connect(container) == "connected"
