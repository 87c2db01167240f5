# SPDX-License-Identifier: MIT
"""What the DNS relay must not do for a program."""

import struct

import pytest
from conformance.datagrams import Guest, udp

STUB = "127.0.0.53"
QUERY = b"\x12\x34\x01\x00" + bytes(8)
RESPONSE = b"\x12\x34\x81\x82" + bytes(8)


def relayed(lab, **options):
    """The host's resolver, and a guest with a socket that is connected to its relay."""
    lab.resolv_conf(f"nameserver {STUB}\n")
    guest = Guest(lab.way("crun", **options).spawn)
    return udp(lab.host, STUB, 53), guest.do(f"s = udp(); s.connect(('{STUB}', 53))")


def test_response_is_not_relayed(lab):
    """Or the relay's own SERVFAIL, sent to its own address, would go round for ever."""
    stub, guest = relayed(lab)
    guest.do(f"s.send({RESPONSE}); s.send({QUERY})")
    assert stub.recv(64) == QUERY


@pytest.mark.parametrize("asks", [False, True], ids=["control", "asks"])
def test_user_who_cannot_bind_port_53_cannot_close_the_relay(lab, asks):
    stub, guest = relayed(lab, uid=1000)
    assert guest(f"udp('{STUB}', 53)") == "EACCES"
    if asks:
        guest.do("pod = socket(AF_UNIX, SOCK_SEQPACKET); pod.connect('\\0b4ns-dns')")
        guest(f"pod.send({struct.pack('16xH2xii', 53, 2, 1)}); pod.recv(1)")
    guest(f"s.send({QUERY})")
    assert stub.recv(64) == QUERY
