# SPDX-License-Identifier: MIT
"""Rootless Podman puts b4ns-oci and its containers in one user namespace."""

import json

import pytest
from harness.observe import python
from oci_checks import IDLE

pytestmark = pytest.mark.slow

# Beside a second thread, a Unix connect is a namespace helper's. Its pid is 0 in here, but it has
# a pidfd.
ASK_PEER = """
import ctypes, threading
SO_PEERPIDFD, PIDFD_GETFD, NAME = 77, 438, "\\0a name as long as an address"
threading.Thread(target=signal.pause, daemon=True).start()
listener = socket.create_server(NAME, family=socket.AF_UNIX)
socket.socket(socket.AF_UNIX).connect(NAME)
sock = listener.accept()[0]
print("own" if sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED) else "outsider's")
try:
    pidfd = sock.getsockopt(socket.SOL_SOCKET, SO_PEERPIDFD)
except OSError:
    pidfd = -1
print("refused" if ctypes.CDLL(None).syscall(PIDFD_GETFD, pidfd, 0, 0) < 0 else "taken")
"""


def peers_descriptor(lab, runtime, *options):
    podman = lab.podman(runtime)
    return podman.run(["run", "--rm", *options, *podman.image(), *python(ASK_PEER)]).stdout.split()


def test_without_b4ns_a_peers_descriptor_can_be_taken(lab):
    assert peers_descriptor(lab, "crun") == ["own", "taken"]


BY_THE_CALLER, BY_THE_HELPER = ["own", "taken"], ["outsider's", "refused"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], BY_THE_HELPER),
        # It could trace a helper, so b4ns-oci leaves it to the plain runtime.
        (["--cap-add=SYS_PTRACE"], BY_THE_CALLER),
        (["--cap-add=SYS_PTRACE", "--userns=keep-id", "--user=0"], BY_THE_HELPER),
    ],
    ids=["plain", "tracer", "tracer-in-own-namespace"],
)
def test_container_takes_no_descriptor_from_a_namespace_helper(lab, options, expected):
    assert peers_descriptor(lab, "b4ns-oci", *options) == expected


def detach(podman, *options):
    return podman.run(["run", "-d", *options, *podman.image(), *IDLE]).stdout.strip()


@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_exec_that_could_take_a_helpers_descriptor_is_refused(lab, runtime):
    podman = lab.podman(f"b4ns-oci-{runtime}")
    container = detach(podman)
    ask = [container, *python(ASK_PEER)]
    assert podman.run(["exec", *ask]).stdout.split() == BY_THE_HELPER

    by_hand = ["exec", "--cap", "CAP_SYS_PTRACE", *ask]
    for words in ["exec", "--privileged", *ask], ["unshare", f"b4ns-oci-{runtime}", *by_hand]:
        refused = podman.run(words, check=False)
        assert refused.returncode != 0 and not refused.stdout
        assert "CAP_SYS_PTRACE" in refused.stderr and "--userns=keep-id" in refused.stderr

    # The control goes past b4ns-oci, with the process that Podman describes.
    process = {
        "args": python(ASK_PEER),
        "cwd": "/",
        "capabilities": {
            name: ["CAP_SYS_PTRACE"] for name in ("bounding", "effective", "permitted")
        },
    }
    unchecked = [runtime, "exec", "--process", lab.write("process", json.dumps(process)), container]
    assert podman.run(["unshare", *unchecked]).stdout.split() == ["outsider's", "taken"]


@pytest.mark.parametrize(
    ("option", "expected"),
    [("--userns=keep-id", BY_THE_HELPER), ("--cap-add=SYS_PTRACE", BY_THE_CALLER)],
    ids=["own-namespace", "without-b4ns"],
)
def test_privileged_exec_runs_where_it_can_take_nothing_of_b4nss(lab, option, expected):
    podman = lab.podman("b4ns-oci")
    words = ["exec", "--privileged", "--user=0", detach(podman, option), *python(ASK_PEER)]
    assert podman.run(words).stdout.split() == expected
