# SPDX-License-Identifier: MIT
"""A worker's successor has the same rules, whatever has become of what they name."""

import os
import re
import shutil
import signal
import socket

import pytest
from harness import CONFINED, wait_until
from harness.observe import connector, python, try_connect
from peers.peer_container import frozen
from recovery.crash_target import CrashTarget, replace_worker

each_way = pytest.mark.parametrize("way", CONFINED)


@each_way
@pytest.mark.parametrize("later", ["", "nonsense\n", None], ids=["changed", "broken", "removed"])
def test_successor_has_the_rules_of_the_last_reload(lab, way, later):
    rules = lab.write("rules", "")
    target = CrashTarget(lab, way, connector(lab), ["--config", rules])
    assert try_connect(target.process) == "connected"
    rules.write_text(f"deny {lab.remote.ipv4}\n")
    assert try_connect(replace_worker(target)) == "connected"
    os.kill(target.worker, signal.SIGHUP)
    target.log.expect("reloaded")
    if later is None:
        rules.unlink()
    else:
        rules.write_text(later)
    if later != "":
        os.kill(target.worker, signal.SIGHUP)
        assert re.search(f"kept the old rules: .*{rules}", target.log.expect("kept the old").stderr)
    assert try_connect(replace_worker(target)) == "EACCES"


def test_reload_that_a_dead_worker_missed_is_made_by_its_successor(lab):
    rules = lab.write("rules", "")
    target = CrashTarget(lab, "crun", connector(lab), ["--config", rules])
    os.kill(target.worker, signal.SIGSTOP)
    rules.write_text(f"deny {lab.remote.ipv4}\n")
    target.log.signal(signal.SIGHUP)
    target.log.expect("reloaded")
    replace_worker(target)
    wait_until(lambda: target.log.stderr.count("reloaded") > 1, "the worker's reload")
    assert try_connect(target.process) == "EACCES"


# Whoever opens the file waits until this ends.
LEASE = """
import fcntl
signal.signal(signal.SIGIO, lambda *_: print("opened"))
fcntl.fcntl(os.open(sys.argv[1], os.O_RDONLY), fcntl.F_SETLEASE, fcntl.F_WRLCK)
print("leased")
sys.stdin.read()
"""


def test_reload_that_a_worker_died_in_is_made_by_its_successor(lab):
    rules = lab.write("rules", "")
    target = CrashTarget(lab, "b4ns-run", connector(lab), ["--config", rules])
    assert try_connect(target.process) == "connected"
    rules.write_text(f"deny {lab.remote.ipv4}\n")
    lease = lab.host.spawn(python(LEASE, rules)).expect("leased")
    os.kill(target.worker, signal.SIGHUP)
    lease.expect("opened")
    with frozen(target.worker):
        lease.wait(check=True)
        replace_worker(target)
    assert try_connect(target.process) == "EACCES"


def reload(target, rules, text):
    worker = target.worker
    rules.write_text(text)
    os.kill(worker, signal.SIGHUP)


@pytest.mark.parametrize("reloaded", [False, True], ids=["from the start", "from a reload"])
def test_outbound_address_that_has_gone_fails_only_its_calls(lab, reloaded):
    address, text = "192.0.2.9/24 dev eth0", "outbound-addr 192.0.2.9\n"
    lab.host.ip(f"addr add {address}")
    rules = lab.write("rules", "" if reloaded else text)
    target = CrashTarget(lab, "crun", connector(lab), ["--config", rules])
    if reloaded:
        reload(target, rules, text)
        target.log.expect("reloaded")
    assert try_connect(target.process) == "connected"
    lab.host.ip(f"addr del {address}")
    assert try_connect(target.process) == try_connect(replace_worker(target)) == "EADDRNOTAVAIL"
    reload(target, rules, text)
    target.log.expect("kept the old rules: cannot use outbound-addr")
    lab.host.ip(f"addr add {address}")
    assert try_connect(target.process) == "connected"


def unix_server(lab, name):
    directory = lab.mkdir(lab.dir / name)
    sock = lab.host.socket(socket.AF_UNIX)
    sock.bind(str(directory / "db.sock"))
    (directory / "db.sock").chmod(0o777)
    sock.listen()
    return directory


# For each line, how a connect to the route went, and one to the remote machine.
BOTH = """
import errno
for line in sys.stdin:
    codes = [socket.socket().connect_ex(to) for to in [("10.9.9.9", 80), ("192.0.2.2", 7000)]]
    print(line.strip(), "_".join(errno.errorcode.get(code, "connected") for code in codes))
"""


@pytest.mark.parametrize("change", ["removed", "a link", "the working directory"])
def test_socket_directory_that_has_gone_fails_only_its_calls(lab, change):
    connector(lab)
    directory, other, rules = unix_server(lab, "db"), unix_server(lab, "other"), lab.dir / "rules"
    flags = ["--config", lab.write("rules", ""), "--route=10.9.9.8:80=unix:/absent"]
    text = f"route 10.9.9.9:80=unix:{directory}/db.sock"
    if change == "the working directory":
        flags, text = [*flags, "--route=10.9.9.9:80=unix:db.sock"], ""
    target = CrashTarget(lab, "b4ns-run", python(BOTH), flags, cwd=directory)
    reload(target, rules, text)
    target.log.expect("reloaded")
    assert try_connect(target.process) == "connected_connected"
    shutil.rmtree(directory)
    if change == "a link":
        directory.symlink_to(other)
    assert (
        try_connect(target.process)
        == try_connect(replace_worker(target))
        == "ECONNREFUSED_connected"
    )
