# SPDX-License-Identifier: MIT
"""What a reload and a route's next target must keep."""

import errno
import os
import signal
import socket
import struct

import pytest
from harness.observe import worker_of
from policy.tcp_client import Client
from recovery.symlink_swap import SymlinkSwap

SERVICE, LIVE, DEAD = "203.0.113.10:80", "192.0.2.2:7000", "192.0.2.2:9"


@pytest.mark.parametrize("linked", [False, True], ids=["control", "linked"])
def test_reload_follows_no_later_link(lab, linked):
    swap = SymlinkSwap(lab, hidden=linked)
    config = lab.write("app.conf", f"route {SERVICE}=unix:{swap.shared}/socket\n")
    client = Client(lab, ["--debug", f"--config={config}"])
    sock = client.socket_for(SERVICE)  # by its answer, the file has been read
    if linked:
        swap.replace_with_link()
        assert client.connect_to(SERVICE) == "ECONNREFUSED"
    os.kill(worker_of(client.process), signal.SIGHUP)
    client.process.expect("kept the old rules: a symbolic link" if linked else "reloaded the rules")
    assert client.begin(sock, SERVICE) == (-errno.ECONNREFUSED if linked else 0)
    assert swap.was_reached() != linked


@pytest.mark.parametrize("targets", [LIVE, f"{DEAD},{LIVE}"], ids=["control", "second"])
def test_next_target_gets_the_segment_size(lab, targets):
    client = Client(lab, [f"--route={SERVICE}={targets}", f"--outbound-addr={lab.host.ipv4}"])
    sock = client.watch(lab.remote, LIVE).socket_for(SERVICE)
    size = client.put(struct.pack("i", 600))
    client.must("setsockopt", sock, socket.IPPROTO_TCP, socket.TCP_MAXSEG, size, 4)
    assert client.connect_to(SERVICE, sock=sock) == LIVE
    assert client.accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) <= 600
