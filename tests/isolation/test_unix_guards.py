# SPDX-License-Identifier: MIT
"""A Unix socket that stands in for TCP leads to its own PATH and nowhere else on the host.

The control makes the same attempts under b4ns-run, which hides no file, on sockets that the test
made in the host's network namespace and handed in.
"""

import errno
import os
import socket
import struct
from pathlib import Path
from socket import AF_UNIX, SOCK_DGRAM, SOCK_STREAM

import pytest
from isolation.syscall_agent import THREAD, Rival, unix_sockaddr
from policy.unix_sockets import (
    ANY,
    SERVICE,
    host_client,
    host_server,
    private_path,
    publish,
    reaches,
    route,
    serves,
    start,
    unix_socket,
    visited,
)

ROUNDS = 40
STATES = ["failed", "connected", "abandoned", "bound", "stopped", "accepted"]


class Holder:
    """A puppet, and the steps that leave it with a socket in each of STATES."""

    def __init__(self, lab, engine):
        self.lab, self.target, self.path = lab, private_path(lab), private_path(lab)
        self.puppet = start(lab, engine, route(self.target) + publish(self.path))

    def fresh(self):
        return self.puppet.socket()

    def connect(self, sock):
        return self.puppet.connect(sock, SERVICE)

    def bind(self, sock):
        return self.puppet.bind(sock, ANY)

    def failed(self):
        self.target.unlink(missing_ok=True)
        host_server(self.lab, self.target).close()
        sock = self.fresh()
        assert self.connect(sock) == -errno.ECONNREFUSED
        return sock

    def connected(self):
        self.target.unlink(missing_ok=True)
        self.server = host_server(self.lab, self.target)
        sock = self.fresh()
        assert self.connect(sock) == 0
        return sock

    def abandoned(self):
        sock = self.connected()
        self.server.close()
        return sock

    def bound(self):
        sock = self.fresh()
        assert self.bind(sock) == 0
        assert self.path.is_socket()
        return sock

    def stopped(self):
        self.puppet.must("listen", sock := self.bound(), 8)
        self.puppet.must("shutdown", sock, socket.SHUT_RDWR)
        return sock

    def accepted(self):
        self.puppet.must("listen", listener := self.bound(), 8)
        host_client(self.lab, self.path)
        sock = self.puppet.must("accept", listener, 0, 0)
        self.puppet.must("close", listener)
        return sock


class Control(Holder):
    def __init__(self, lab):
        super().__init__(lab, "b4ns-run")
        self.mailbox = self.puppet.socket(AF_UNIX, SOCK_DGRAM)
        assert self.puppet.bind(self.mailbox, unix_sockaddr(lab.dir / "mailbox")) == 0
        self.sender = unix_socket(lab, SOCK_DGRAM)
        self.sender.connect(str(lab.dir / "mailbox"))

    def fresh(self, kind=SOCK_STREAM):
        with unix_socket(self.lab, kind) as sock:
            sock.settimeout(None)
            socket.send_fds(self.sender, [b""], [sock.fileno()])
        return self.puppet.receive_fd(self.mailbox)

    def connect(self, sock):
        return self.puppet.connect(sock, unix_sockaddr(self.target))

    def bind(self, sock):
        self.path.unlink(missing_ok=True)
        return self.puppet.bind(sock, unix_sockaddr(self.path))

    def datagram(self):
        return self.fresh(SOCK_DGRAM)


def abstract(lab):
    return f"\0{lab.unique('name').name}"


def address_of(name):
    return struct.pack("H", AF_UNIX) + os.fsencode(name)


def abstract_names(lab):
    with lab.host.entered():
        rows = Path("/proc/thread-self/net/unix").read_text().splitlines()
    return {row.split()[-1] for row in rows if " @" in row}


# Each attempt says whether it got through.


def connect(holder, sock, name):
    server = host_server(holder.lab, name)
    holder.puppet.connect(sock, address_of(name))
    return visited(server)


def disconnect_and_connect(holder, sock, name):
    holder.puppet.connect(sock, bytes(16))
    return connect(holder, sock, name)


def sendmsg(holder, sock, name):
    puppet, address = holder.puppet, address_of(name)
    server = host_server(holder.lab, name, SOCK_DGRAM)
    vector = puppet.put(struct.pack("PN", puppet.put(b"x"), 1))
    header = struct.pack("PIPNPNi0P", puppet.put(address), len(address), vector, 1, 0, 0, 0)
    puppet.call("sendmsg", sock, header, socket.MSG_NOSIGNAL)
    return visited(server)


def race(holder, sock, name):
    """Another thread swaps it with a TCP socket, and the route's address with the server's."""
    puppet, address = holder.puppet, address_of(name)
    server, where = host_server(holder.lab, name), puppet.put(address)
    words = [struct.unpack_from("Q", raw)[0] for raw in (SERVICE, address)]
    for turn in range(ROUNDS):
        number, decoy = puppet.socket(), puppet.socket()
        order = slice(None, None, 1 if turn % 2 else -1)
        memory, descriptor = (where, *words[order]), (number, *[decoy, sock][order])
        # The first rival swaps only once, so that the control does not depend on luck.
        rival = Rival(THREAD, memory, descriptor, turn * 10**4, pause_ns=turn % 20 * 4000)
        puppet.call("connect", number, where, len(address), rival=rival)
        puppet.must("close", number)
        puppet.must("close", decoy)
    return visited(server)


def claim(holder, sock, name):
    before = abstract_names(holder.lab)
    holder.puppet.bind(sock, address_of(name))
    return abstract_names(holder.lab) > before


def autobind(holder, sock, _):
    return claim(holder, sock, "")


def autobind_by_connect(holder, sock, name):
    before = abstract_names(holder.lab)
    holder.puppet.setsockopt(sock, socket.SOL_SOCKET, socket.SO_PASSCRED, struct.pack("i", 1))
    holder.puppet.connect(sock, address_of(name))
    holder.connect(sock)
    return abstract_names(holder.lab) > before


def long_abstract(lab):
    """Long enough to pass for an IP address too."""
    return abstract(lab).ljust(16, "x")


# The attempt, its name, and the states in which the kernel allows it on a socket of the host.
IDLE, NAMELESS = {"failed", "bound"}, {"failed", "connected", "abandoned"}
ATTEMPTS = {
    "connect-abstract": (connect, abstract, IDLE),
    "connect-path": (connect, private_path, IDLE),
    "disconnect-abstract": (disconnect_and_connect, abstract, IDLE),
    "sendmsg-abstract": (sendmsg, abstract, {"datagram"}),
    "sendmsg-path": (sendmsg, private_path, {"datagram"}),
    "race-abstract": (race, long_abstract, IDLE),
    "race-path": (race, private_path, IDLE),
    "claim": (claim, abstract, NAMELESS),
    "autobind": (autobind, abstract, NAMELESS),
    "autobind-by-connect": (autobind_by_connect, abstract, NAMELESS),
}


def through(holder, attempt, states):
    function, name, _ = ATTEMPTS[attempt]
    found = set()
    for state in states:
        sock = getattr(holder, state)()
        if function(holder, sock, name(holder.lab)):
            found.add(state)
        holder.puppet.must("close", sock)
    return found


def test_held_socket_leads_nowhere_else(lab, engine):
    holder = Holder(lab, engine)
    # b4ns-run hides no path, so there a command needs no such socket to reach one.
    attempts = [name for name in ATTEMPTS if engine != "b4ns-run" or "path" not in name]
    assert {name: through(holder, name, STATES) for name in attempts} == {
        name: set() for name in attempts
    }


def test_control_gets_through(lab):
    control = Control(lab)
    expected = {name: states for name, (_, _, states) in ATTEMPTS.items()}
    assert {name: through(control, name, expected[name]) for name in ATTEMPTS} == expected


def link_the_file(path, other):
    path.symlink_to(other)


def link_the_directory(path, other):
    path.parent.rename(path.parent.with_suffix(".moved"))
    path.parent.symlink_to(other.parent)


@pytest.mark.parametrize("link", [link_the_file, link_the_directory])
def test_route_follows_no_later_link(lab, engine, link):
    path, other = private_path(lab), private_path(lab)
    server = host_server(lab, other)
    puppet = start(lab, engine, route(path))
    link(path, other)
    assert puppet.connect(puppet.socket(), SERVICE) < 0
    assert not visited(server)
    host_client(lab, path)  # the control: a plain connect follows it
    assert visited(server)


@pytest.mark.parametrize("link", [link_the_file, link_the_directory])
def test_bind_follows_no_later_link(lab, engine, link):
    path, other = private_path(lab), private_path(lab)
    host_server(lab, other).close()
    before = other.lstat()
    puppet = start(lab, engine, publish(path))
    link(path, other)
    puppet.bind(puppet.socket(), ANY)
    assert (other.lstat(), os.listdir(other.parent)) == (before, [other.name])
    assert path.stat() == before  # the control: a plain lookup finds a stale socket to replace


def test_removal_follows_no_later_link(lab):
    path, other = private_path(lab), private_path(lab)
    host_server(lab, other).close()
    puppet = start(lab, "b4ns-run", publish(path))
    puppet.serve(puppet.socket(), ANY)
    link_the_directory(path, other)
    puppet.process.wait(check=True)
    assert other.is_socket()
    path.unlink()  # the control
    assert not other.exists()


def test_link_to_the_directory_that_was_there_at_the_start_is_followed(lab, engine):
    path, link = private_path(lab), lab.unique("link")
    link.symlink_to(path.parent)
    puppet = start(lab, engine, publish(link / "ours") + route(link / path.name))
    assert reaches(puppet, host_server(lab, path))
    assert serves(lab, puppet, puppet.serve(puppet.socket(), ANY), path.with_name("ours"))
