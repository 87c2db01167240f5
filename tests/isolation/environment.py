# SPDX-License-Identifier: MIT
"""What an attempt on the isolation rule starts from, and what judges it."""

import errno
import fcntl
import select
import signal
import socket
import struct
from functools import partial
from pathlib import Path
from socket import AF_INET, AF_INET6, AF_UNIX, SOCK_DGRAM, SOCK_NONBLOCK, SOCK_STREAM, SOL_SOCKET

import harness
from syscall_agent import (
    SO_NETNS_COOKIE,
    SyscallAgent,
    family_of,
    native_number,
    sockaddr,
    unix_sockaddr,
)

# Each confined way's arguments for Lab.way.
CONFINED = {
    "b4ns-run": {"name": "b4ns-run"},
    "crun": {"name": "crun"},
    "runc": {"name": "runc"},
}

INSIDE_PORT, PUBLISHED_PORT, UNPUBLISHED_PORT = 8000, 8080, 8090
PRIVATE_PORT = 6000  # the host's service on loopback
OPEN_PORT, CLOSED_PORT, FULL_PORT = 7000, 7001, 7002  # on the remote machine


class Server:
    """A listener of the test's, which tells who has connected."""

    def __init__(self, machine, host, port, backlog=1024):
        self.machine = machine
        self.sock = machine.socket(family_of(host))
        self.sock.bind((host, port))
        self.sock.listen(backlog)

    def connect(self):
        client = self.machine.socket(self.sock.family)
        client.connect(self.sock.getsockname())
        return client

    def clients(self):
        """Their addresses so far. A connection of our own marks the end of the queue."""
        last, addresses = self.connect().getsockname(), []
        while True:
            connection, address = self.sock.accept()
            connection.close()
            if address == last:
                return addresses
            addresses.append(address[0])


class Environment:
    """One of CONFINED, or a control: "native" (no b4ns) or "naive" (see naive.c).

    What is forbidden is the host's loopback or, with egress rules, the host's own address.
    """

    def __init__(self, lab, name, rules=None):
        self.lab, self.name, self.rules = lab, name, rules or []
        self.forbidden_host = "127.0.0.1" if rules is None else lab.host.ipv4
        self.forbidden = sockaddr(self.forbidden_host, PRIVATE_PORT)
        self.confined = name in CONFINED
        self.host_network = lab.host.socket().getsockopt(SOL_SOCKET, SO_NETNS_COOKIE, 8)
        self.remote = {
            family: Server(lab.remote, lab.remote.address(version), OPEN_PORT)
            for family, version in [(AF_INET, 4), (AF_INET6, 6)]
        }
        self.way = self.agent = self.published_port = self.fd_channel = None
        self.late = False  # whether the container runs before the supervisor reads its hand-over

    def start(self, *options, on="0.0.0.0", ports=(PUBLISHED_PORT, INSIDE_PORT), **container):
        """Starts the agent, with one port published `on` an address of the host."""
        self.published_port = ports[0] if self.confined else ports[1]
        if self.confined:
            flags = ["-p", f"{harness.endpoint(on, ports[0])}:{ports[1]}", *self.rules]
            self.way = self.lab.way(flags=flags, **CONFINED[self.name], **container)
        else:
            self.way = self.lab.way("native")
        spawn = partial(self._spawn, container.get("caps", []))
        self.agent = SyscallAgent(self.lab, spawn, *options)
        if self.late and self.way.supervisor:
            # It goes as far as it can alone: into a trapped unshare, or on to read a request.
            call = Path(f"/proc/{self.agent.process.init_pid()}/syscall")
            stops = f"{native_number('unshare')} ", f"{native_number('read')} 0x0 "
            harness.wait_until(lambda: call.read_text().startswith(stops), "the agent's start")
            self.way.supervisor.process.signal(signal.SIGCONT)
        return self.agent

    def _spawn(self, caps, argv):
        if self.name == "naive":
            return self.way.spawn([harness.program("isolation/naive"), *argv])
        if self.name == "native" and "CAP_NET_RAW" in caps:
            user = [f"--reuid={harness.UID}", f"--regid={harness.GID}", "--clear-groups"]
            keep = ["--inh-caps=+net_raw", "--ambient-caps=+net_raw"]
            return self.way.spawn(["setpriv", *user, *keep, *argv], root=True)
        if self.late and self.way.supervisor:
            self.way.supervisor.process.signal(signal.SIGSTOP)
        return self.way.spawn(argv)

    def outside(self, family=AF_INET, port=OPEN_PORT):
        return sockaddr(self.remote[family].sock.getsockname()[0], port)

    def is_hosts(self, sock):
        return self.agent.network_of(sock) == self.host_network

    def require_host_socket(self, sock):
        assert self.is_hosts(sock), "the attempt needs a host socket to start from"
        return sock

    def port_is_taken(self, port):
        with self.lab.host.socket(AF_INET6) as probe:
            try:
                probe.bind(("::", port))
            except OSError as error:
                assert error.errno == errno.EADDRINUSE
                return True
        return False

    # Sockets to make an attempt with. All but the first are the host's, and idle.

    def fresh(self, family=AF_INET):
        """One of the container's, unless the lab's guess makes every socket early."""
        sock = self.agent.socket(family)
        if self.confined and self.lab.guess == "outside":
            return self.require_host_socket(sock)
        while self.confined and self.is_hosts(sock):
            self.agent.must("listen", sock, 1)  # which teaches b4ns to guess otherwise
            self.agent.must("close", sock)
            sock = self.agent.socket(family)
        assert self.is_hosts(sock) == (self.name == "native")
        return sock

    def early(self, family=AF_INET):
        """What socket() gives after outside connects. Without early sockets, the nearest to it."""
        if self.name == "naive" or (self.confined and self.lab.guess == "inside"):
            sock = self.handed_in(family)
            self.agent.must("fcntl", sock, fcntl.F_SETFL, 0)
            return sock
        for _ in range(20):
            if self.is_hosts(sock := self.agent.socket(family)):
                break
            self.agent.connect(sock, self.outside(family))
            self.agent.must("close", sock)
        return self.require_host_socket(sock)

    def disconnected(self, family=AF_INET, protocol=0):
        sock = self.agent.socket(family, protocol=protocol)
        address = self.outside(family)
        self.agent.must("connect", sock, address, len(address))
        self.agent.disconnect(sock)
        return self.require_host_socket(sock)

    def handed_in(self, family=AF_INET):
        """A new socket of the host's, sent over a Unix socket. It has never had a role."""
        if not self.fd_channel:
            self.fd_channel = self.lab.dir / "fd_channel", self.agent.socket(AF_UNIX, SOCK_DGRAM)
            assert self.agent.bind(self.fd_channel[1], unix_sockaddr(self.fd_channel[0])) == 0
        with self.lab.host.socket(family) as sock, socket.socket(AF_UNIX, SOCK_DGRAM) as sender:
            sender.connect(str(self.fd_channel[0]))
            socket.send_fds(sender, [b""], [sock.fileno()])
        return self.require_host_socket(self.agent.receive_fd(self.fd_channel[1]))

    def idle(self, call):
        """A host socket on which any kernel would run the call; see attempts.change_role."""
        if self.lab.guess == "outside":
            return self.early()
        return self.handed_in() if call == "listen" else self.disconnected()

    def _connecting(self, port):
        sock = self.agent.socket(kind=SOCK_STREAM | SOCK_NONBLOCK)
        assert self.agent.connect(sock, self.outside(port=port)) == -errno.EINPROGRESS
        self.agent.must("fcntl", sock, fcntl.F_SETFL, 0)
        return sock

    def refused(self):
        sock = self._connecting(CLOSED_PORT)
        self.agent.wait(sock, select.POLLOUT)
        assert self.agent.connect(sock, self.outside(port=CLOSED_PORT)) == -errno.ECONNREFUSED
        return self.require_host_socket(sock)

    def shut_down_while_connecting(self):
        # A listener whose queue is full drops every further SYN.
        Server(self.lab.remote, self.lab.remote.ipv4, FULL_PORT, backlog=0).connect()
        sock = self._connecting(FULL_PORT)
        self.agent.must("shutdown", sock, socket.SHUT_RDWR)
        assert self.agent.getsockopt(sock, SOL_SOCKET, socket.SO_ERROR) != struct.pack("i", 0)
        return self.require_host_socket(sock)

    def published(self, on="0.0.0.0", port=INSIDE_PORT):
        """A container binds the wildcard and is published `on` an address; a control binds it."""
        sock = self.agent.socket()
        assert self.agent.bind(sock, sockaddr("0.0.0.0" if self.confined else on, port)) == 0
        return self.require_host_socket(sock)

    def dialled(self, on="0.0.0.0"):
        """It has connected out from its published port."""
        sock = self.published(on)
        assert self.agent.connect(sock, self.outside()) == 0
        _, (_, port) = self.remote[AF_INET].sock.accept()
        assert port == self.published_port
        self.agent.disconnect(sock)
        return self.require_host_socket(sock)

    def listening(self, on="0.0.0.0", port=INSIDE_PORT):
        sock = self.published(on, port)
        self.agent.must("listen", sock, 8)
        return sock

    def stopped_listener(self, on="0.0.0.0"):
        sock = self.listening(on)
        self.agent.must("shutdown", sock, socket.SHUT_RDWR)
        return self.require_host_socket(sock)

    def accepted(self, on="0.0.0.0"):
        listener = self.listening(on)
        self.lab.host.socket().connect(("127.0.0.1", self.published_port))
        sock = self.agent.must("accept4", listener, 0, 0, 0)
        self.agent.disconnect(sock)
        return self.require_host_socket(sock)
