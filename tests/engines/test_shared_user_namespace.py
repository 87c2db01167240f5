# SPDX-License-Identifier: MIT
"""Rootless Podman puts b4ns-oci and its containers in one user namespace."""

import pytest
from harness.observe import python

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
