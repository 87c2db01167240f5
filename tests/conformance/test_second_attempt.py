# SPDX-License-Identifier: MIT
"""After a connect has failed, the next one finds the socket as the program left it."""

import json

import pytest
from scenario_lib import CLOSED_PORT
from test_options import SERVER, ints, md5_key, option, serve

SCRIPT = """
import json, select, socket, sys
level, name, value, when, refuses, accepts = json.loads(sys.argv[1])
sock = socket.socket()
def set_if(now):
    if now == when:
        sock.setsockopt(level, name, bytes.fromhex(value))
set_if("first")
# The refusal of a signed SYN is not signed, and so is ignored: that connect times out.
sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 200)
assert sock.connect_ex(tuple(refuses))
sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 0)
set_if("between")
sock.settimeout(5)
sock.connect(tuple(accepts))
print(sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG))
"""


def connect_twice(lab, way, name, value, when):
    """The segment size of the second connection."""
    addresses = [(lab.remote.ipv4, port) for port in (CLOSED_PORT, SERVER)]
    job = json.dumps([*option(name), value.hex(), when, *addresses])
    runner = lab.way(way, ["--outbound-addr", lab.host.ipv4])
    return int(runner.run(["python3", "-c", SCRIPT, job]).stdout)


@pytest.mark.parametrize("when", ["first", "between"])
@pytest.mark.parametrize("way", ["native", "b4ns-run"])
def test_md5_key_signs_the_second_connect(lab, way, when):
    key = md5_key(lab.host.ipv4)
    serve(lab, 4).setsockopt(*option("TCP_MD5SIG"), key)
    assert connect_twice(lab, way, "TCP_MD5SIG", md5_key(lab.remote.ipv4), when)


# Whether one that was set first outlasts a refusal natively depends on the kernel.
@pytest.mark.parametrize(
    ("way", "when"), [("native", "between"), ("b4ns-run", "between"), ("b4ns-run", "first")]
)
def test_segment_size_holds_for_the_second_connect(lab, way, when):
    serve(lab, 4)
    assert connect_twice(lab, way, "TCP_MAXSEG", ints(700), when) <= 700
