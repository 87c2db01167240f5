# SPDX-License-Identifier: MIT
"""A TCP_MD5SIG key cannot be read back, so only the worker has it."""

import pytest
from conformance.test_options import md5_key, option
from harness.observe import python, try_connect
from recovery.crash_target import CrashTarget, replace_worker

CONNECT_WITH_KEY = """
import errno
sock = socket.socket()
sock.setsockopt(*{}, {})
print("keyed")
tag = input()
print(tag, errno.errorcode.get(sock.connect_ex((sys.argv[1], 7000)), "connected"))
"""


@pytest.mark.parametrize(("killed", "outcome"), [(False, "connected"), (True, "ENETUNREACH")])
def test_socket_whose_key_died_with_a_worker_stays_inside(lab, killed, outcome):
    server = lab.remote.socket()
    server.setsockopt(*option("TCP_MD5SIG"), md5_key(lab.host.ipv4))
    server.bind(("", 7000))
    server.listen()
    script = CONNECT_WITH_KEY.format(option("TCP_MD5SIG"), md5_key(lab.remote.ipv4))
    target = CrashTarget(lab, "b4ns-run", python(script, lab.remote.ipv4), ["--dns=false"])
    target.process.expect("keyed")
    assert try_connect(replace_worker(target) if killed else target.process) == outcome
    assert ("cannot be read back was lost" in target.log.stderr) == killed
