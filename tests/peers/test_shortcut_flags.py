# SPDX-License-Identifier: MIT
"""The supervisor's flags for neighbours and other nodes."""

import json
import os
import shutil
import signal

import harness
import pytest
from harness import wait_until
from harness.observe import only_message, status, wait_for_end
from peer_container import C2C, PeerContainer, helpers_of

# Nothing listens there.
MULTINODE = [
    "--multinode",
    "--multinode-etcd-address=http://127.0.0.1:2379",
    "--multinode-host-address=192.0.2.1",
]


@pytest.mark.parametrize(
    ("flags", "trapped"),
    [
        ([], False),
        ([C2C], True),
        ([f"{C2C}=true", "--tracer=true", "--com-socket", "/nowhere"], True),
        ([f"{C2C}=False", "--tracer=0", "--multinode=f", "--ready-fd=-1", "--exit-fd", -1], False),
        (MULTINODE, True),
    ],
)
def test_profile_traps_getpeername_for_shortcuts(lab, flags, trapped):
    printed = lab.host.run(["b4ns-supervisor", "--ignore-bind", *flags, "--print-profile"])
    assert (
        any("getpeername" in r["names"] for r in json.loads(printed.stdout)["syscalls"]) == trapped
    )


@pytest.mark.parametrize("flags", [[], [C2C]], ids=["without", "with"])
def test_profile_without_getpeername_is_refused_for_shortcuts(lab, flags):
    supervisor = lab.supervisor(["--ignore-bind", C2C])
    argv = ["b4ns-supervisor", f"--socket={supervisor.socket}", "--ignore-bind", "--print-profile"]
    profile = json.loads(lab.host.run([*argv, *flags]).stdout)
    bind = ["python3", "-Sc", "import socket; socket.socket().bind(('', 0))"]
    assert (lab.container("crun", bind, profile).wait().returncode == 0) == bool(flags)
    assert ("lacks a trap" in supervisor.process.stderr) != bool(flags)


@pytest.mark.parametrize(
    ("flags", "env", "code", "message"),
    [
        (MULTINODE[:1], {}, 2, "needs --multinode-etcd-address"),
        (MULTINODE[:2], {}, 2, "needs --multinode-host-address"),
        ([C2C], {"XDG_RUNTIME_DIR": None}, 1, "set XDG_RUNTIME_DIR"),
    ],
)
def test_missing_setting_is_named(lab, flags, env, code, message):
    process = lab.host.run(["b4ns-supervisor", "--socket=s", *flags], env=env, check=False)
    assert process.returncode == code
    only_message(process, message)


@pytest.mark.parametrize("fault", ["symlink", "writable"])
def test_directory_that_others_could_write_is_refused(lab, fault):
    path = lab.mkdir(lab.runtime_dir / "b4ns", 0o700) / "neighbours"
    if fault == "symlink":
        path.symlink_to(lab.mkdir(lab.dir / "elsewhere", 0o700))
    else:
        lab.mkdir(path, 0o777)
    only_message(lab.host.run(["b4ns-supervisor", C2C], check=False), f"cannot use {path}")


@pytest.mark.parametrize(("flags", "missing"), [([C2C], "b4ns-probe"), (MULTINODE, "b4ns-etcd")])
def test_missing_program_is_an_error_at_the_start(lab, flags, missing):
    alone = shutil.copy(harness.installed("bindir") / "b4ns-supervisor", lab.dir)
    if missing != "b4ns-probe":
        shutil.copy(harness.installed("libexecdir") / "b4ns/b4ns-probe", lab.dir)
    process = lab.host.run([alone, "--socket=s", *flags], check=False)
    assert process.returncode == 1
    only_message(process, missing, "missing")
    assert not (lab.dir / "s").exists()


@pytest.mark.parametrize("job", ["--ready-fd=1", "--print-profile"])
def test_flags_that_the_mirror_rejects_are_bad_usage(lab, job):
    flags = [*MULTINODE, "--multinode-host-address=nonsense", job]
    process = lab.host.run(["b4ns-supervisor", *flags], check=False)
    assert process.returncode == 2
    assert process.stdout == ""
    assert "nonsense" in process.stderr


@pytest.mark.slow
def test_mirror_is_restarted_and_lasts_as_long_as_a_worker(lab, bridge):
    peer = PeerContainer(bridge.attach(), MULTINODE, 8080, serves="server")
    supervisor = peer.way.supervisor.process

    def mirrors():
        return helpers_of(supervisor.pid, "b4ns-etcd")

    (first,) = mirrors()
    os.kill(first, signal.SIGKILL)
    wait_for_end(first)
    (second,) = wait_until(mirrors, "another mirror")
    supervisor.stop()
    assert peer.reaches("127.0.0.1") == ("server", "host")
    assert status(second)
    peer.container.wait()
    wait_for_end(second)
