# SPDX-License-Identifier: MIT
"""The matrix's servers. Each attempt carries a token, and they note where it arrives.

They are sockets of the test's own, in the namespace of a machine or a container, and answer
only during serve_until().
"""

import contextlib
import re
import secrets
import selectors
import socket
import struct
import time
from functools import partial
from typing import NamedTuple

from harness.process import TIMEOUT

PORT, DNS_PORT = 8000, 53

_TOKEN = re.compile(rb"mark[0-9a-f]{12}")
_IP_PKTINFO = 8
_ECHO_REQUESTS = {socket.AF_INET: 8, socket.AF_INET6: 128}


class Observation(NamedTuple):
    observer: str
    at: str
    source: str


def new_token():
    return f"mark{secrets.token_hex(6)}"


def _answer(message, port, header=0):
    """The message itself, marked as a response if it is a DNS query."""
    if port != DNS_PORT:
        return message
    return message[: header + 2] + b"\x81\x80" + message[header + 4 :]


class Observers:
    def __init__(self, lab):
        self.observations = {}  # by token
        self._lab = lab
        self._selector = lab.cleanup.enter_context(selectors.DefaultSelector())

    def watch(self, name, machine, ports=(PORT,)):
        """Watch all of a machine's addresses for TCP, UDP and ping."""
        for family, icmp in (
            (socket.AF_INET, socket.IPPROTO_ICMP),
            (socket.AF_INET6, socket.IPPROTO_ICMPV6),
        ):
            self._watch(self._open(machine, family, socket.SOCK_RAW, icmp), self._ping, name)
            for port in ports:
                listener = self._open(machine, family, socket.SOCK_STREAM, port=port)
                listener.listen(128)
                self._watch(listener, self._accept, name)
                datagrams = self._open(machine, family, socket.SOCK_DGRAM, port=port)
                self._watch(datagrams, self._datagram, name)

    def serve_until(self, done):
        """Serve until done() holds and all that has arrived by then is noted."""
        deadline = time.monotonic() + TIMEOUT
        while time.monotonic() < deadline:
            finished = done()
            events = self._selector.select(0 if finished else 0.01)
            if finished and not events:
                return
            for key, _ in events:
                with contextlib.suppress(OSError):  # the client may have given up
                    key.data()
        raise TimeoutError("a survey did not end")

    def _open(self, machine, family, kind, protocol=0, port=None):
        with machine.entered():
            sock = self._lab.cleanup.enter_context(socket.socket(family, kind, protocol))
        if family == socket.AF_INET:
            sock.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
        else:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
        if port:
            if family == socket.AF_INET6:
                sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
            sock.setsockopt(socket.IPPROTO_IP, socket.IP_TRANSPARENT, 1)  # answer as any address
            sock.bind(("", port))
        return sock

    def _watch(self, sock, handler, *arguments):
        sock.setblocking(False)
        self._selector.register(sock, selectors.EVENT_READ, partial(handler, sock, *arguments))

    def _note(self, message, *observation):
        if token := _TOKEN.search(message):
            self.observations.setdefault(token[0].decode(), Observation(*observation))

    def _accept(self, listener, name):
        client, source = listener.accept()
        self._watch(client, self._stream, name, source[0])

    def _stream(self, client, name, source):
        self._selector.unregister(client)
        with client:
            message, (address, port, *_) = client.recv(4096), client.getsockname()
            self._note(message, name, address, source)
            client.send(_answer(message, port, header=2))

    @staticmethod
    def _receive(sock):
        """A packet, its source, its destination, and what sendmsg needs to answer from there."""
        message, [(level, kind, info)], _, source = sock.recvmsg(4096, 64)
        if sock.family == socket.AF_INET:
            address, info = info[8:], struct.pack("i4s4x", 0, info[8:])
        else:
            address, info = info[:16], info[:16] + bytes(4)
        return message, source, socket.inet_ntop(sock.family, address), [(level, kind, info)]

    def _datagram(self, sock, name):
        message, source, address, origin = self._receive(sock)
        self._note(message, name, address, source[0])
        sock.sendmsg([_answer(message, sock.getsockname()[1])], origin, 0, source)

    def _ping(self, sock, name):
        message, source, address, _ = self._receive(sock)
        header = (message[0] & 0xF) * 4 if sock.family == socket.AF_INET else 0
        if message[header] == _ECHO_REQUESTS[sock.family]:
            self._note(message, name, address, source[0])
