# SPDX-License-Identifier: MIT
"""b4ns-run under its AppArmor profile. These load policy, so test_apparmor.py runs them in a guest.

Debian's kernels lack Ubuntu's restriction. There, a program without a profile lands in one that
denies capabilities as soon as it makes a user namespace. Here, b4ns-run starts in such a one.
"""

import contextlib
import socket
import subprocess
from pathlib import Path

import harness
import pytest
from harness.observe import connector, python, relay_of, try_connect, worker_of
from profiles import parser, profile, restricted
from programs.test_ctl_check import check

PARSER = [*parser(Path("/share/apparmor-4")), "--skip-cache"]
WITHOUT_CAPABILITIES = """
abi <abi/4.0>,
profile stand-in {program} flags=(attach_disconnected) {{
  /{{,**}} rwlkmix, network, ptrace, signal, unix, userns, mount,
}}
"""


@contextlib.contextmanager
def loaded(path):
    subprocess.run([*PARSER, "--add", path], check=True)
    yield
    subprocess.run([*PARSER, "--remove", path], check=True)


def label(pid):
    return Path(f"/proc/{pid}/attr/apparmor/current").read_text().strip()


def test_restriction_stops_it_and_the_profile_is_the_remedy(lab):
    program = harness.installed("bindir") / "b4ns-run"
    with loaded(lab.write("stand-in", WITHOUT_CAPABILITIES.format(program=program))):
        process = lab.host.run(["b4ns-run", "true"], check=False)
        assert process.returncode == 125
        assert "cannot create user and network namespaces" in process.stderr
    with loaded(profile()), restricted():
        assert check(lab)["user namespaces"] == ("ok", "")


def test_server_and_helpers_do_their_work(lab):
    echo = lab.remote.socket(type=socket.SOCK_DGRAM)
    echo.bind(("", 7001))
    send = f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'hi', ('{lab.remote.ipv4}', 7001))"
    with loaded(profile()):
        process = lab.way("b4ns-run", ["--debug"]).spawn(connector(lab))
        assert try_connect(process) == "connected"
        assert label(process.pid) == "b4ns-command//&b4ns-run (enforce)"
        assert label(relay_of(worker_of(process))) == "b4ns-run (enforce)"
        process.wait(check=True)

        process = lab.way("b4ns-run").spawn(python(f"{send}\ninput()"))
        assert echo.recv(2) == b"hi"
        assert process.stderr == ""


@pytest.mark.parametrize("through", [[], ["env"]], ids=["itself", "its-child"])
def test_command_gets_no_namespace(lab, through):
    argv = ["b4ns-run", *through, "unshare", "--map-root-user", "--net", "ip", "link", "set"]
    argv += ["lo", "up"]
    lab.host.run(argv)
    with loaded(profile()):
        process = lab.host.run(argv, check=False)
    assert process.returncode == 1
    assert process.stderr.startswith("unshare: ")


def test_even_roots_command_can_use_no_capability(lab):
    argv = ["b4ns-run", "ip", "link", "add", "one", "type", "veth"]
    lab.host.run(argv, root=True, env={"XDG_RUNTIME_DIR": None})
    with loaded(profile()):
        process = lab.host.run(argv, root=True, env={"XDG_RUNTIME_DIR": None}, check=False)
    assert "RTNETLINK answers: Operation not permitted" in process.stderr
