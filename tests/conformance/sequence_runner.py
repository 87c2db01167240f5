# SPDX-License-Identifier: MIT
"""sequence_runner.py FILE: make the calls that test_random.py wrote there, and report each.

A step is [call, slot, arguments...]; one on an empty slot does nothing. After each step comes
a line of JSON: its result, and all that can be seen of every socket without changing it.
"""

import ctypes
import errno
import fcntl
import json
import os
import select
import signal
import socket
import sys
import time
import traceback

SO_COOKIE, SO_NETNS_COOKIE = 57, 71
# TCP_SYN_SENT, TCP_FIN_WAIT1, TCP_LAST_ACK and TCP_CLOSING. The answer, which for a FIN comes
# from a timer, raises an event: it must not fall to whichever step is running by then.
AWAITING_ANSWER = {2, 4, 9, 11}
PATIENCE = 15
EVENTS = select.POLLIN | select.POLLOUT | select.POLLPRI | select.POLLRDHUP
libc = ctypes.CDLL(None, use_errno=True)


def attempt(function, *args):
    try:
        return function(*args)
    except OSError as error:
        return errno.errorcode[error.errno]


def netns(sock):
    return sock.getsockopt(socket.SOL_SOCKET, SO_NETNS_COOKIE, 8)


def poll(sock):
    poller = select.poll()
    poller.register(sock, EVENTS)
    return sum(events for _, events in poller.poll(0))


class Runner:
    def __init__(self, job, ports):
        self.hosts, self.options, self.ports = job["hosts"], job["options"], ports
        self.slots = {}
        self.set = None
        with socket.socket(socket.AF_UNIX) as sock:
            self.home = netns(sock)

    def address(self, sock, host, port):
        ipv4, ipv6 = self.hosts[host.removeprefix("mapped ")]
        if sock.family == socket.AF_INET6:
            return f"::ffff:{ipv4}" if host.startswith("mapped ") else ipv6, self.ports[port]
        return ipv4, self.ports[port]

    def put(self, slot, sock):
        if slot in self.slots:
            self.slots[slot].close()
        self.slots[slot] = sock

    def socket(self, slot, family, protocol, flags):
        kind = socket.SOCK_STREAM | sum(getattr(socket, flag) for flag in flags)
        family, protocol = getattr(socket, family), getattr(socket, protocol)
        number = libc.socket(family, kind, protocol)
        self.put(slot, socket.socket(family, socket.SOCK_STREAM, 0, number))

    def setsockopt(self, slot, name, value):
        self.slots[slot].setsockopt(*self.options[name], value)

    def blocking(self, slot, blocks):
        os.set_blocking(self.slots[slot].fileno(), blocks)

    def dup(self, slot, to):
        sock = self.slots[slot]
        if to in self.slots:
            number = os.dup2(sock.fileno(), self.slots.pop(to).detach())
        else:
            number = os.dup(sock.fileno())
        self.slots[to] = socket.socket(sock.family, socket.SOCK_STREAM, 0, number)

    def fork(self, _):
        """The child carries on, once the parent has let go of everything."""
        closed, closing = os.pipe()
        if os.fork():
            os.closerange(3, closing)
            os.closerange(closing + 1, 64)
            os.close(closing)
            os._exit(os.wait()[1] != 0)
        signal.alarm(PATIENCE)
        os.close(closing)
        os.read(closed, 1)
        os.close(closed)

    def setsockopt_in_child(self, *args):
        if os.fork() == 0:
            os._exit(attempt(self.setsockopt, *args) is not None)
        return os.wait()[1]

    def epoll(self, slot, flags):
        self.set = self.set or select.epoll()
        self.set.register(self.slots[slot], EVENTS | sum(getattr(select, f) for f in flags))

    def epoll_modify(self, slot):
        return self.set and self.set.modify(self.slots[slot], EVENTS)

    def epoll_delete(self, slot):
        return self.set and self.set.unregister(self.slots[slot])

    def bind(self, slot, *address):
        self.slots[slot].bind(self.address(self.slots[slot], *address))

    def listen(self, slot):
        self.slots[slot].listen(64)

    def accept(self, slot, to):
        if not poll(self.slots[slot]) & select.POLLIN:
            return "nothing waits"
        return self.put(to, self.slots[slot].accept()[0])

    def connect(self, slot, host, port):
        sock = self.slots[slot]
        if host == "remote" and sock.getsockname()[0] == "::1":
            return "left out: the kernel sends this SYN, and nobody can answer it"
        return sock.connect(self.address(sock, host, port))

    def disconnect(self, slot):
        return libc.connect(self.slots[slot].fileno(), bytes(16), 16) and ctypes.get_errno()

    def take_error(self, slot):
        return self.slots[slot].getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)

    def shutdown(self, slot, how):
        self.slots[slot].shutdown(getattr(socket, how))

    def close(self, slot):
        self.slots.pop(slot).close()

    def name(self, get):
        host, port = get()[:2]
        return [host, next((k for k, v in self.ports.items() if v == port), "ephemeral")]

    def look(self, sock):
        return {
            "switched": netns(sock) != self.home,
            "cookie": sock.getsockopt(socket.SOL_SOCKET, SO_COOKIE, 8).hex(),
            "status flags": fcntl.fcntl(sock, fcntl.F_GETFL),
            "descriptor flags": fcntl.fcntl(sock, fcntl.F_GETFD),
            "poll": poll(sock),
            "local": attempt(self.name, sock.getsockname),
            "peer": attempt(self.name, sock.getpeername),
        } | {name: attempt(sock.getsockopt, *option) for name, option in self.options.items()}

    def run_step(self, call, slot, *args):
        result = "empty slot"
        if call == "socket" or slot in self.slots:
            result = attempt(getattr(self, call), slot, *args)
        for sock in self.slots.values():
            while sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] in AWAITING_ANSWER:
                time.sleep(0.001)
        return {
            "result": result,
            "epoll": sorted(self.set.poll(0)) if self.set else [],
            "sockets": {slot: self.look(sock) for slot, sock in self.slots.items()},
        }


def main():
    with open(sys.argv[1]) as file:
        job = json.load(file)
    for ports, steps in job["sequences"]:
        if os.fork() == 0:
            signal.alarm(PATIENCE)
            try:
                runner = Runner(job, ports)
                for step in steps:
                    print(json.dumps(runner.run_step(*step)), flush=True)
            except Exception:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        if os.wait()[1]:
            sys.exit(f"cannot run {steps}")


if __name__ == "__main__":
    main()
