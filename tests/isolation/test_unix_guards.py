# SPDX-License-Identifier: MIT
"""An emulated TCP socket leads to its own PATH and nowhere else on the host.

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
from isolation.syscall_agent import THREAD, Racer, unix_sockaddr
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
    was_reached,
)

ROUNDS = 40
STATES = ["failed", "connected", "abandoned", "bound", "stopped", "accepted"]


class EmulatedSockets:
    """A syscall agent, and the steps that leave it with a socket in each of STATES."""

    def __init__(self, lab, engine):
        self.lab, self.target, self.path = lab, private_path(lab), private_path(lab)
        self.agent = start(lab, engine, route(self.target) + publish(self.path))

    def fresh(self):
        return self.agent.socket()

    def connect(self, sock):
        return self.agent.connect(sock, SERVICE)

    def bind(self, sock):
        return self.agent.bind(sock, ANY)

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
        self.agent.must("listen", sock := self.bound(), 8)
        self.agent.must("shutdown", sock, socket.SHUT_RDWR)
        return sock

    def accepted(self):
        self.agent.must("listen", listener := self.bound(), 8)
        host_client(self.lab, self.path)
        sock = self.agent.must("accept", listener, 0, 0)
        self.agent.must("close", listener)
        return sock


class Control(EmulatedSockets):
    def __init__(self, lab):
        super().__init__(lab, "b4ns-run")
        self.fd_channel = self.agent.socket(AF_UNIX, SOCK_DGRAM)
        assert self.agent.bind(self.fd_channel, unix_sockaddr(lab.dir / "fd_channel")) == 0
        self.sender = unix_socket(lab, SOCK_DGRAM)
        self.sender.connect(str(lab.dir / "fd_channel"))

    def fresh(self, kind=SOCK_STREAM):
        with unix_socket(self.lab, kind) as sock:
            sock.settimeout(None)
            socket.send_fds(self.sender, [b""], [sock.fileno()])
        return self.agent.receive_fd(self.fd_channel)

    def connect(self, sock):
        return self.agent.connect(sock, unix_sockaddr(self.target))

    def bind(self, sock):
        self.path.unlink(missing_ok=True)
        return self.agent.bind(sock, unix_sockaddr(self.path))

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


def connect(sockets, sock, name):
    server = host_server(sockets.lab, name)
    sockets.agent.connect(sock, address_of(name))
    return was_reached(server)


def disconnect_and_connect(sockets, sock, name):
    sockets.agent.connect(sock, bytes(16))
    return connect(sockets, sock, name)


def sendmsg(sockets, sock, name):
    agent, address = sockets.agent, address_of(name)
    server = host_server(sockets.lab, name, SOCK_DGRAM)
    vector = agent.put(struct.pack("PN", agent.put(b"x"), 1))
    header = struct.pack("PIPNPNi0P", agent.put(address), len(address), vector, 1, 0, 0, 0)
    agent.call("sendmsg", sock, header, socket.MSG_NOSIGNAL)
    return was_reached(server)


def race(sockets, sock, name):
    """Another thread swaps it with a TCP socket, and the route's address with the server's."""
    agent, address = sockets.agent, address_of(name)
    server, where = host_server(sockets.lab, name), agent.put(address)
    words = [struct.unpack_from("Q", raw)[0] for raw in (SERVICE, address)]
    for iteration in range(ROUNDS):
        number, decoy = agent.socket(), agent.socket()
        order = slice(None, None, 1 if iteration % 2 else -1)
        memory, descriptor = (where, *words[order]), (number, *[decoy, sock][order])
        # The first racer swaps only once, so that the control does not depend on luck.
        racer = Racer(THREAD, memory, descriptor, iteration * 10**4, pause_ns=iteration % 20 * 4000)
        agent.call("connect", number, where, len(address), racer=racer)
        agent.must("close", number)
        agent.must("close", decoy)
    return was_reached(server)


def claim(sockets, sock, name):
    before = abstract_names(sockets.lab)
    sockets.agent.bind(sock, address_of(name))
    return abstract_names(sockets.lab) > before


def autobind(sockets, sock, _):
    return claim(sockets, sock, "")


def autobind_by_connect(sockets, sock, name):
    before = abstract_names(sockets.lab)
    sockets.agent.setsockopt(sock, socket.SOL_SOCKET, socket.SO_PASSCRED, struct.pack("i", 1))
    sockets.agent.connect(sock, address_of(name))
    sockets.connect(sock)
    return abstract_names(sockets.lab) > before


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


def through(sockets, attempt, states):
    function, name, _ = ATTEMPTS[attempt]
    found = set()
    for state in states:
        sock = getattr(sockets, state)()
        if function(sockets, sock, name(sockets.lab)):
            found.add(state)
        sockets.agent.must("close", sock)
    return found


def test_emulated_tcp_socket_leads_nowhere_else(lab, engine):
    sockets = EmulatedSockets(lab, engine)
    # b4ns-run hides no path, so there a command needs no such socket to reach one.
    attempts = [name for name in ATTEMPTS if engine != "b4ns-run" or "path" not in name]
    assert {name: through(sockets, name, STATES) for name in attempts} == {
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
    agent = start(lab, engine, route(path))
    link(path, other)
    assert agent.connect(agent.socket(), SERVICE) == -errno.ECONNREFUSED
    assert not was_reached(server)
    host_client(lab, path)  # the control: a plain connect follows it
    assert was_reached(server)


@pytest.mark.parametrize("link", [link_the_file, link_the_directory])
def test_bind_follows_no_later_link(lab, engine, link):
    path, other = private_path(lab), private_path(lab)
    host_server(lab, other).close()
    before = other.lstat()
    agent = start(lab, engine, publish(path))
    link(path, other)
    agent.bind(agent.socket(), ANY)
    assert (other.lstat(), os.listdir(other.parent)) == (before, [other.name])
    assert path.stat() == before  # the control: a plain lookup finds a stale socket to replace


def test_removal_follows_no_later_link(lab):
    path, other = private_path(lab), private_path(lab)
    host_server(lab, other).close()
    agent = start(lab, "b4ns-run", publish(path))
    agent.serve(agent.socket(), ANY)
    link_the_directory(path, other)
    agent.process.wait(check=True)
    assert other.is_socket()
    path.unlink()  # the control
    assert not other.exists()


def test_link_to_the_directory_that_was_there_at_the_start_is_followed(lab, engine):
    path, link = private_path(lab), lab.unique("link")
    link.symlink_to(path.parent)
    agent = start(lab, engine, publish(link / "ours") + route(link / path.name))
    assert reaches(agent, host_server(lab, path))
    assert serves(lab, agent, agent.serve(agent.socket(), ANY), path.with_name("ours"))
