# SPDX-License-Identifier: MIT
"""What the tests of b4ns-relay share. The native way gives the expected results."""

import shutil
from pathlib import Path

import pytest
from conformance.datagrams import Guest, udp
from harness import sandbox, wait_until
from harness.observe import children, status
from harness.tiers import tiers
from network import inside
from network.inside import received

ANY = {4: "0.0.0.0", 6: "::"}
LOOPBACK = {4: "127.0.0.1", 6: "::1"}
PROHIBITED = {4: "EHOSTUNREACH", 6: "EACCES"}  # Linux's errors for that ICMP message

as_natively = pytest.mark.parametrize("name", ["native", "b4ns-run"])
in_every_way = pytest.mark.parametrize("name", tiers(["native", "b4ns-run", "crun"], slow=["runc"]))


def way_of(lab, name, flags=(), **options):
    """A way in which b4ns is the only network."""
    asks = ["--interface"] if name in ("crun", "runc") else []
    return lab.way(name, [*asks, *flags], **options)


def guest_of(lab, name="b4ns-run", flags=(), **options):
    shutil.copy(inside.__file__, lab.dir)
    guest = Guest(way_of(lab, name, flags, **options).spawn)
    return guest.do("from inside import *; from socket import socket")


def where(sock):
    return sock.getsockname()[:2]


def far_server(lab, version, port=0):
    return udp(lab.remote, lab.remote.address(version), port)


def other_address(machine, version, number=3):
    """Give the machine one more address."""
    address = f"{machine.prefixes[version == 6]}{number}"
    machine.ip(f"addr add {address}/{'24' if version == 4 else '64 nodad'} dev eth0")
    return address


def round_trip(guest, server, sock="s"):
    """The guest's socket asks, and gets the server's answer. Returns whom the server saw."""
    guest.do(f"{sock}.sendto(b'question', {where(server)})")
    data, client = received(server)
    assert data == b"question"
    server.sendto(b"answer", client)
    assert guest(f"received({sock})") == (b"answer", where(server))
    return client


def served(guest, client, address, sock="s"):
    """The guest's socket gets the client's question, and answers. Returns whom it saw."""
    client.sendto(b"question", address)
    data, seen = guest(f"received({sock})")
    assert data == b"question"
    guest.do(f"{sock}.sendto(b'answer', {seen})")
    assert received(client) == (b"answer", address)
    return seen


def settle(guest, server):
    """The relay has dealt with all that the guest sent before, since it keeps the order."""
    round_trip(guest.do(f"marker = udp('{where(server)[0]}')"), server, "marker")


def udp_ports(machine):
    """The ports that are bound there."""
    with machine.entered():
        tables = [Path("/proc/thread-self/net", t).read_text() for t in ("udp", "udp6")]
    return {int(row.split()[1].split(":")[1], 16) for t in tables for row in t.splitlines()[1:]}


def serve_udp(machine, process, port):
    process.until(lambda: port in udp_ports(machine), f"a socket on UDP port {port}")
    return process


def child_of(parent, name="b4ns", other_than=None):
    """Wait for one whose name starts so."""

    def found():
        pids = (pid for pid in children(parent) if status(pid).get("Name", "").startswith(name))
        return next((pid for pid in pids if pid != other_than), None)

    return wait_until(found, f"a child of process {parent}")


def unpacked(path, *args):
    """The command for a program that tests/run has unpacked."""
    root = sandbox.fetched("udp", "tests/run --slow on Debian") / "usr"
    libraries = ":".join(map(str, root.glob("lib/*-linux-*")))
    return ["env", f"LD_LIBRARY_PATH={libraries}", root / path, *args]


def tftpd(lab, port):
    """The command for a server of the working directory, and a file there of many blocks."""
    file = lab.write("served", "".join(f"{number}\n" for number in range(2000)))
    return unpacked("sbin/in.tftpd", "--foreground", f"--address=:{port}", "--user=root"), file


def tftp_get(runner, host, port, file):
    runner.run(unpacked("bin/tftp", "-m", "binary", host, port, "-c", "get", file, "fetched"))
    return (runner.lab.dir / "fetched").read_text()
