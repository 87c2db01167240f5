# SPDX-License-Identifier: MIT
"""A name server in a thread of the test, which gives whatever records the test sets."""

import contextlib
import select
import socket
import struct
import threading
from ipaddress import ip_address

A, CNAME, PTR, TXT, AAAA, ANY = 1, 5, 12, 16, 28, 255
NOERROR, SERVFAIL, NXDOMAIN, REFUSED = 0, 2, 3, 5


def wire(name):
    """A list of labels may have dots within them."""
    labels = name.split(".") if isinstance(name, str) else name
    return b"".join(bytes([len(label)]) + label.encode() for label in labels) + b"\0"


def record(owner, value, ttl=0):
    """A, AAAA or CNAME, as the value has it."""
    try:
        data = ip_address(value).packed
        kind = A if len(data) == 4 else AAAA
    except ValueError:
        data, kind = wire(value), CNAME
    return wire(owner) + struct.pack("!HHIH", kind, 1, ttl, len(data)) + data


def query(name, kind=A, additional=()):
    header = struct.pack("!6H", 7, 0x100, 1, 0, 0, len(additional))
    return header + wire(name) + struct.pack("!HH", kind, 1) + b"".join(additional)


def response(name, answers, additional=(), kind=A, rcode=NOERROR):
    header = struct.pack("!6H", 7, 0x8180 | rcode, 1, len(answers), 0, len(additional))
    return header + query(name, kind)[12:] + b"".join([*answers, *additional])


def question_of(message):
    labels, at = [], 12
    while length := message[at]:
        labels.append(message[at + 1 : at + 1 + length].decode())
        at += 1 + length
    return ".".join(labels), int.from_bytes(message[at + 1 : at + 3])


class Zone:
    """zone.set(name, VALUE...), or zone.replies[name] = a whole response.

    zone.default may be a function from any other name to a response. zone.queries has each
    message that has arrived, and zone.asked its name.
    """

    def __init__(self, lab, machine, address):
        self.replies, self.queries, self.asked, self.default = {}, [], [], None
        self.udp = machine.socket(type=socket.SOCK_DGRAM)
        self.tcp = machine.socket()
        for sock in self.udp, self.tcp:
            sock.bind((address, 53))
        self.tcp.listen()
        self.stop, stopper = socket.socketpair()
        thread = threading.Thread(target=self._serve)
        thread.start()
        lab.cleanup.callback(thread.join)
        lab.cleanup.callback(stopper.close)

    def set(self, name, *values):
        self.replies[name] = response(name, [record(name, value) for value in values])

    def _reply(self, message):
        name, kind = question_of(message)
        self.queries.append(message)
        self.asked.append(name.lower())
        reply = self.replies.get(name.lower()) or (self.default and self.default(name))
        reply = reply or response(name, [], rcode=NXDOMAIN)
        end = 12 + len(wire(question_of(reply)[0]))
        return message[:2] + reply[2:end] + kind.to_bytes(2) + reply[end + 2 :]

    def _serve_stream(self, client):
        with contextlib.suppress(OSError):
            if size := int.from_bytes(client.recv(2, socket.MSG_WAITALL)):
                reply = self._reply(client.recv(size, socket.MSG_WAITALL))
                client.sendall(len(reply).to_bytes(2) + reply)
                return True
        return False

    def _serve(self):
        with self.stop, contextlib.ExitStack() as stack:
            sockets = [self.stop, self.udp, self.tcp]
            while (ready := select.select(sockets, [], [])[0][0]) is not self.stop:
                if ready is self.udp:
                    message, client = ready.recvfrom(4096)
                    ready.sendto(self._reply(message), client)
                elif ready is self.tcp:
                    sockets.append(stack.enter_context(ready.accept()[0]))
                elif not self._serve_stream(ready):
                    sockets.remove(ready)
