# SPDX-License-Identifier: MIT
"""What a dead worker leaves behind, and what its successor cannot find again."""

import socket

from harness.observe import python
from recovery.crash_target import CrashTarget, replace_worker
from recovery.test_crashes import ask

# A refused connect leaves an idle host socket. Each line reuses one, from a nested namespace.
RECONNECT = """
import ctypes, errno, json
CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
idle = [socket.socket() for _ in range(3)]
assert {sock.connect_ex((sys.argv[1], 9)) for sock in idle} == {errno.ECONNREFUSED}
assert ctypes.CDLL(None).unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0
for line in sys.stdin:
    code = idle.pop().connect_ex((line.strip(), 7000))
    print(json.dumps(errno.errorcode.get(code, "connected")))
"""


def test_own_subnet_is_not_reached_from_the_host_once_the_namespace_is_lost(lab):
    bridge = lab.bridge()
    pod, neighbour = bridge.attach(), bridge.attach()
    lab.remote.ip(f"address add {neighbour.ipv4}/32 dev eth0")
    namesake = lab.remote.socket()
    namesake.bind(("", 7000))
    namesake.listen()
    lab.host.socket().connect((neighbour.ipv4, 7000))  # the control: a host socket gets there
    target = CrashTarget(lab, "crun", python(RECONNECT, lab.remote.ipv4), network=pod)
    assert ask(target.process, lab.remote.ipv4) == "connected"
    assert ask(target.process, neighbour.ipv4) == "ECONNREFUSED"
    assert ask(replace_worker(target), neighbour.ipv4) == "EACCES"


def host_can_bind(lab, port):
    with lab.host.socket() as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            sock.bind(("", port))
        except OSError:
            return False
        return True


def test_successor_closes_a_reservation_that_was_left_open(lab):
    """Where listen is not trapped, a worker keeps it open from the bind on."""
    code = "with socket.socket() as sock: sock.bind(('', 80))\ninput('closed')"
    target = CrashTarget(lab, "crun-eight", python(code), ["-p8080:80"])
    target.process.expect("closed")
    assert host_can_bind(lab, 8080)  # the control
    replace_worker(target)
    assert not host_can_bind(lab, 8080)


def test_worker_that_fails_leaves_a_live_listeners_path(lab):
    path = lab.dir / "web.sock"
    code = "listener = socket.create_server(('', 80))\ninput('listening')"
    flags = ["--handle-c2c-connections", f"-punix:{path}:80"]
    target = CrashTarget(lab, "crun", python(code), flags)
    target.process.expect("listening")
    (lab.runtime_dir / "b4ns/neighbours").chmod(0o777)  # which a successor refuses
    target.kill()
    target.log.expect("cannot replace the worker")
    assert lab.host.socket(socket.AF_UNIX).connect_ex(str(path)) == 0
