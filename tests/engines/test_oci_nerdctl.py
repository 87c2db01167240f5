# SPDX-License-Identifier: MIT
"""b4ns-oci with the seccomp profile that nerdctl writes for bypass4netns."""

import json
import socket
import sys
import threading
from types import SimpleNamespace

import harness
import pytest
from harness import wait_until
from oci_checks import DENIED, PORT, SERVER, connect_command, listen, seen_as
from programs.nerdctl import Daemon, mapping
from tasks import Task

# One of the ways to the host's loopback that nerdctl's profile leaves open.
FAST_OPEN = """
import errno, socket
try:
    socket.socket().sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", 1))
except OSError as error:
    print(errno.errorcode[error.errno])
"""


def task_of_nerdctl(lab, listener, flags):
    listen(lab.remote)
    task = Task(lab, lab.host.engine, "b4ns-oci-runc", SERVER, flags)
    profile = harness.Supervisor.eight_call_profile(SimpleNamespace(socket=listener))
    profile["syscalls"].append({"names": ["uname"], "action": "SCMP_ACT_ERRNO"})
    task.config["linux"]["seccomp"] = profile
    task.file.write_text(json.dumps(task.config))
    return task


def assert_confined(lab, task):
    assert task.exec([sys.executable, "-Sc", FAST_OPEN]) == "ENOTSUP"
    assert task.exec(["sh", "-c", "uname || echo denied"]) == "denied"
    assert task.exec(connect_command(lab.remote.ipv4, PORT)) == lab.host.ipv4
    assert task.exec(connect_command(lab.remote.ipv4, 1)) == DENIED


def test_b4nsd_keeps_the_ports_and_gets_the_full_profile(lab):
    daemon = Daemon(lab)
    spec = daemon.spec(mapping())
    task = task_of_nerdctl(lab, spec["socketPath"], f"--allow {lab.remote.ipv4}:{PORT}")
    daemon.start(spec)
    output = task.start()
    wait_until(lambda: "listening" in output.stdout, "the server")
    assert seen_as(lab, 8080) == lab.remote.ipv4
    assert_confined(lab, task)


def test_without_a_daemon_it_gets_a_worker_of_its_own(lab):
    listener = lab.runtime_dir / "bypass4netns/0123.sock"
    task = task_of_nerdctl(lab, listener, f"--allow {lab.remote.ipv4}:{PORT}")
    task.start()
    assert_confined(lab, task)


@pytest.mark.parametrize("answer", [b"HTTP/1.0 200 OK\r\n\r\n[]", b""], ids=["other", "silent"])
def test_another_daemon_is_refused(lab, answer):
    daemon = lab.host.socket(socket.AF_UNIX)
    daemon.bind(str(path := lab.runtime_dir / "bypass4netnsd.sock"))
    path.chmod(0o666)
    daemon.listen()

    def serve():
        with daemon.accept()[0] as client:
            client.recv(100)
            client.sendall(answer)

    threading.Thread(target=serve, daemon=True).start()
    task = task_of_nerdctl(lab, lab.runtime_dir / "bypass4netns/0123.sock", None)
    assert "start b4nsd in its place" in task.refusal()
