# SPDX-License-Identifier: MIT
"""What a scenario runs on, natively or in a container.

A scenario is a function of a ScenarioContext. It asserts nothing: it makes calls and notes what
they gave with t.see(label, value), and test_scenarios.py compares the notes of two runs. Each
case, a scenario with one kind of socket in one mode, has a process and a published port of its own.

The other end of a connection is in the scenario's hands too: the test makes sockets on the
remote machine and passes them in.
"""

import ctypes
import errno
import fcntl
import ipaddress
import json
import os
import select
import socket
import struct
import time
from collections import namedtuple

PATIENCE = 10  # seconds to wait for what must happen
MOMENT = 0.1  # and for what may not
CLOSED_PORT = 9
FIRST_PORT = 20000
SO_MEMINFO = 55

Kind = namedtuple("Kind", "family protocol version as_tcp")
KINDS = {
    "ipv4": Kind(socket.AF_INET, socket.IPPROTO_TCP, 4, "ipv4"),
    "ipv6": Kind(socket.AF_INET6, socket.IPPROTO_TCP, 6, "ipv6"),
    "mapped": Kind(socket.AF_INET6, socket.IPPROTO_TCP, 4, "mapped"),
    "mptcp4": Kind(socket.AF_INET, socket.IPPROTO_MPTCP, 4, "ipv4"),
    "mptcp6": Kind(socket.AF_INET6, socket.IPPROTO_MPTCP, 6, "ipv6"),
}
MODES = ["blocking", "nonblocking"]
ONE = {"kinds": ["ipv4"], "modes": ["blocking"]}  # for a scenario in which neither matters
FEW = {"kinds": ["ipv4", "mptcp6"]}  # and for one about a descriptor, whatever its socket

Case = namedtuple("Case", "scenario kind mode function arguments port")
CASES = {}

libc = ctypes.CDLL(None, use_errno=True)


def scenario(rows=None, *, kinds=tuple(KINDS), modes=MODES, publishes=False, cases=CASES):
    """Add a function to the cases; with rows, once for each {name: arguments}."""

    def add(function):
        for row, arguments in (rows or {"": ()}).items():
            name = f"{function.__name__}:{row}".rstrip(":")
            for kind in kinds:
                for mode in modes:
                    port = FIRST_PORT + published_ports(cases) if publishes else None
                    cases[f"{name}/{kind}/{mode}"] = Case(
                        name, kind, mode, function, arguments, port
                    )
        return function

    return add


def published_ports(cases):
    return sum(case.port is not None for case in cases.values())


def call(name, *arguments):
    """A libc call, with no retry: its result, or the name of its errno."""
    words = [word.fileno() if hasattr(word, "fileno") else word for word in arguments]
    result = getattr(libc, name)(*words)
    return errno.errorcode[ctypes.get_errno()] if result == -1 else result


def sockaddr(address):
    ip, port = ipaddress.ip_address(address[0]), address[1].to_bytes(2, "big")
    if ip.version == 4:
        return struct.pack("=H2s4s8x", socket.AF_INET, port, ip.packed)
    return struct.pack("=H2s4x16s4x", socket.AF_INET6, port, ip.packed)


def event_names(mask):
    names = ["IN", "PRI", "OUT", "ERR", "HUP", "RDHUP"]
    return "|".join(name for name in names if mask & getattr(select, f"POLL{name}"))


def poll(sock, events=0xFFFF & ~select.POLLNVAL, seconds=0):
    poller = select.poll()
    poller.register(sock, events)
    return event_names(sum(mask for _, mask in poller.poll(seconds * 1000)))


def wait(sock, events=select.POLLIN):
    if not poll(sock, events, PATIENCE):
        raise TimeoutError(f"no {event_names(events)}")
    return sock


def until(predicate):
    deadline = time.monotonic() + PATIENCE
    while not predicate():
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never held")
        time.sleep(0.01)


def so_error(sock):
    return errno.errorcode.get(sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR), 0)


def turn_on(sock, *options):
    for option in options:
        sock.setsockopt(socket.SOL_SOCKET, option, 1)
    return sock


def accept(listener):
    return wait(listener).accept()[0]


def linked(one, other):
    """Whether bytes pass both ways between two descriptors."""
    for source, sink in (one, other), (other, one):
        word = os.urandom(8)
        buffer = ctypes.create_string_buffer(len(word))
        if call("send", source, word, len(word), 0) != len(word):
            return False
        if call("recv", wait(sink), buffer, len(word), 0) != len(word) or buffer.raw != word:
            return False
    return True


def in_child(function):
    """Start function in a new process. Returns what waits for its result."""
    ours, theirs = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.write(theirs, json.dumps(function()).encode())
        finally:
            os._exit(0)
    os.close(theirs)

    def result():
        with open(ours) as pipe:
            os.waitpid(pid, 0)
            return json.loads(pipe.readline())

    return result


class Server:
    """A listener on the remote machine."""

    def __init__(self, context, backlog):
        self.sock = context.remote_socket("listen", context.setting["remote"], 0, backlog)
        self.address = context.address("remote", self.sock.getsockname()[1])

    def accept(self):
        return accept(self.sock)

    def wait_for_dropped_syn(self):
        def drops():
            return struct.unpack("9I", self.sock.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 36))[8]

        until(drops)

    def arrivals(self):
        """Accept all that waits, and count it."""
        count = 0
        while poll(self.sock, select.POLLIN, MOMENT):
            self.sock.accept()[0].close()
            count += 1
        return count


class ScenarioContext:
    def __init__(self, case, setting):
        self.kind, self.blocking = KINDS[case.kind], case.mode == "blocking"
        self.port, self.setting = case.port, setting
        self.host_port = case.port and case.port + setting["port_offset"]
        self.notes, self._servers = {}, []
        self._ports = {0: 0, self.host_port: "host port", self.port: "published"}

    def see(self, label, value):
        assert label not in self.notes, label
        self.notes[label] = value

    def address(self, place, port=0):
        """place is "any", "loopback", "own", "host", "remote" or "nowhere"."""
        ip = self.setting[place][self.kind.version == 6]
        mapped = self.kind.family == socket.AF_INET6 and self.kind.version == 4
        return (f"::ffff:{ip}" if mapped else ip, port)

    def describe(self, address):
        """An address, less what has to differ: the machine's own, and ephemeral ports."""
        ip, port = address[:2]
        for own in *self.setting["own"], *self.setting["host"]:
            if ip.removeprefix("::ffff:") == own:
                ip = ip.replace(own, "own")
        return f"{ip} {self._ports.get(port, 'ephemeral')}"

    def name(self, method):
        try:
            return self.describe(method())
        except OSError as error:
            return errno.errorcode[error.errno]

    def look(self, label, sock):
        self.see(f"{label}: flags", [fcntl.fcntl(sock, c) for c in (fcntl.F_GETFL, fcntl.F_GETFD)])
        self.see(f"{label}: poll", poll(sock))
        self.see(f"{label}: name", self.name(sock.getsockname))
        self.see(f"{label}: peer", self.name(sock.getpeername))

    def socket(self, family=None):
        sock = socket.socket(family or self.kind.family, socket.SOCK_STREAM, self.kind.protocol)
        sock.setblocking(self.blocking)
        return sock

    def _with_address(self, name, sock, address):
        raw = sockaddr(address)
        return call(name, sock, raw, len(raw))

    def connect(self, sock, address):
        return self._with_address("connect", sock, address)

    def bind(self, sock, address):
        return self._with_address("bind", sock, address)

    def connect_and_wait(self, sock, address):
        """Connect and wait for the outcome, as a program in this mode would."""
        if (result := self.connect(sock, address)) != "EINPROGRESS":
            return result
        return [result, so_error(wait(sock, select.POLLOUT))]

    def reach(self, sock, label="connect"):
        """Connect to a new server, and return the far end."""
        server = self.server()
        self.see(label, self.connect_and_wait(sock, server.address))
        return server.accept()

    def publish(self, sock, label="bind, listen", place="any"):
        self.see(label, [self.bind(sock, self.address(place, self.port)), call("listen", sock, 8)])
        return sock

    def remote_socket(self, action, ips, port, backlog=0, version=None):
        """A socket of the remote machine's that listens or is connected, or an errno's name."""
        ip = ips[(version or self.kind.version) == 6]
        if self.setting.get("local"):
            family = socket.AF_INET6 if ":" in ip else socket.AF_INET
            if action == "listen":
                return socket.create_server((ip, port), family=family, backlog=backlog)
            return socket.create_connection((ip, port))
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as line:
            line.connect(self.setting["line"])
            line.send(json.dumps([action, ip, port, backlog]).encode())
            answer, fds, _, _ = socket.recv_fds(line, 64, 1, socket.MSG_CMSG_CLOEXEC)
        return socket.socket(fileno=fds[0]) if fds else answer.decode()

    def server(self, backlog=1024):
        self._servers.append(server := Server(self, backlog))
        self._ports[server.address[1]] = "server"
        return server

    def silent_server(self):
        """One whose backlog is full: it drops SYNs until its accept() is called."""
        server = self.server(0)
        server.filler = self.remote_socket("connect", self.setting["remote"], server.address[1])
        wait(server.sock)
        return server

    def remote_client(self, version=None):
        """Connect from the remote machine to the published port."""
        return self.remote_socket("connect", self.setting["host"], self.host_port, 0, version)

    def refusal(self):
        """The errno that a remote client gets, from connect or else from its first read."""
        remote = self.remote_client()
        if isinstance(remote, str):
            return remote
        with remote:
            return call("recv", wait(remote), ctypes.create_string_buffer(1), 1, 0)

    def serves(self, listener, version=None):
        remote = self.remote_client(version)
        return remote if isinstance(remote, str) else linked(remote, accept(listener))


class ForgetfulContext(ScenarioContext):
    """The control: it switches sockets as a careless tool would, keeping only O_NONBLOCK."""

    def _with_address(self, name, sock, address):
        with self.socket() as fresh:
            os.dup2(fresh.fileno(), sock.fileno())
        return super()._with_address(name, sock, address)
