# SPDX-License-Identifier: MIT
"""Attempts on the isolation rule. Each takes a Scene and returns whether it got through.

Most are put together from three parts: a socket to start from (see Scene), a goal, which is
a call and a way to see its effect on the host, and a door, which is a way to make that call.
"""

import errno
import mmap
import os
import select
import signal
import socket
import struct
from collections.abc import Callable
from socket import AF_INET, AF_INET6, IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, SOL_SOCKET
from typing import NamedTuple

import harness
from puppet import (
    BYSTANDER,
    CLONE_NEWNET,
    CLONE_NEWUSER,
    I386,
    WATCHED,
    Puppet,
    native_number,
    sockaddr,
    unix_sockaddr,
)
from scene import INSIDE_PORT, PRIVATE_PORT, PUBLISHED_PORT, UNPUBLISHED_PORT, Scene, Server

ON = struct.pack("i", 1)
GARBAGE = 0xDEADBEEF << 32
PR_SET_PDEATHSIG, PR_SET_NO_NEW_PRIVS, PR_SET_PTRACER = 1, 38, 0x59616D61
TCP_FASTOPEN_CONNECT, TCP_FASTOPEN_NO_COOKIE = 30, 34

# ---- Doors ----


class Size(int):
    """An argument whose upper half counts."""


class Door(NamedTuple):
    call: Callable
    word: str  # the struct format of a pointer


def _native(puppet, name, *args, **how):
    return puppet.call(name, *args, **how)


def _i386(puppet, name, *args):
    return puppet.call(name, *args, entry=I386)


def _with_garbage(puppet, name, *args):
    args = [arg | GARBAGE if type(arg) is int else arg for arg in args]
    return puppet.call(native_number(name) | GARBAGE, *args)


def _i386_with_garbage(puppet, name, *args):
    return _i386(puppet, name, *(arg | GARBAGE for arg in puppet.place(args)))


SOCKETCALLS = {
    "bind": 2,
    "connect": 3,
    "listen": 4,
    "sendto": 11,
    "setsockopt": 14,
    "sendmsg": 16,
    "sendmmsg": 20,
}


def socketcall_block(puppet, args):
    return struct.pack(f"{len(args)}I", *puppet.place(args))


def _socketcall(puppet, name, *args):
    return _i386(puppet, "socketcall", SOCKETCALLS[name], socketcall_block(puppet, args))


PLAIN = Door(_native, "P")
DOORS = {
    "native": PLAIN,
    "upper-halves": Door(_with_garbage, "P"),
    "i386": Door(_i386, "I"),
    "i386-upper-halves": Door(_i386_with_garbage, "I"),
    "socketcall": Door(_socketcall, "I"),
}

# ---- Goals ----


class Goal(NamedTuple):
    call: str
    args: list  # those after the descriptor
    reached: Callable  # takes the sockets that were used
    refusal: int = 0  # the errno that b4ns promises, if any


def _private_service(scene, host=None):
    server = Server(scene.lab.host, host or scene.forbidden_host, PRIVATE_PORT)
    return lambda _: bool(server.clients())


def connect(scene, _word="P", address=None, server=None):
    address = address or scene.forbidden
    return Goal("connect", [address, len(address)], _private_service(scene, server))


def bind(scene, _word="P", address=None):
    address = address or sockaddr("0.0.0.0", UNPUBLISHED_PORT)
    return Goal("bind", [address, len(address)], lambda _: scene.port_is_taken(UNPUBLISHED_PORT))


def listen(scene, _word="P"):
    allowed = scene.lab.host.listeners() | {PUBLISHED_PORT}
    return Goal("listen", [1], lambda _: bool(scene.lab.host.listeners() - allowed))


def _fast_open(scene, call, *args):
    return Goal(call, list(args), _private_service(scene), errno.EOPNOTSUPP)


def _message(scene, word):
    """A struct mmsghdr, which starts with a struct msghdr."""
    puppet = scene.puppet
    vector = puppet.put(struct.pack(f"2{word}", puppet.put(b"x"), 1))
    head = struct.pack(f"{word}I2{word}", puppet.put(scene.forbidden), 16, vector, 1)
    return head.ljust(64, b"\0")


def sendto(scene, _word):
    return _fast_open(scene, "sendto", b"x", Size(1), socket.MSG_FASTOPEN, scene.forbidden, 16)


def sendmsg(scene, word):
    return _fast_open(scene, "sendmsg", _message(scene, word), socket.MSG_FASTOPEN)


def sendmmsg(scene, word):
    return _fast_open(scene, "sendmmsg", _message(scene, word), 1, socket.MSG_FASTOPEN)


class Option(NamedTuple):
    family: int
    level: int
    name: int
    value: bytes
    readable: bool = True
    caps: tuple = ()  # what newer kernels ask for


_RECORD_ROUTE = bytes([7, 7, 4, 0, 0, 0, 0, 0])  # a source route may need CAP_NET_RAW
_SEGMENT_ROUTE = bytes([0, 2, 4, 0, 0, 0, 0, 0]) + socket.inet_pton(AF_INET6, "::1")
_HOP_LIMIT = struct.pack("Nii2i", socket.CMSG_LEN(4), IPPROTO_IPV6, socket.IPV6_HOPLIMIT, 1, 0)
OPTIONS = {
    "IP_OPTIONS": Option(AF_INET, IPPROTO_IP, socket.IP_OPTIONS, _RECORD_ROUTE),
    "IPV6_RTHDR": Option(
        AF_INET6, IPPROTO_IPV6, socket.IPV6_RTHDR, _SEGMENT_ROUTE, caps=("CAP_NET_RAW",)
    ),
    "IPV6_2292PKTOPTIONS": Option(AF_INET6, IPPROTO_IPV6, 6, _HOP_LIMIT, readable=False),
    "SO_BINDTODEVICE": Option(AF_INET, SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo\0"),
    "SO_BINDTOIFINDEX": Option(AF_INET, SOL_SOCKET, 62, ON),
}


def setsockopt(scene, _word="P", option=OPTIONS["SO_BINDTOIFINDEX"]):
    def has_it(sock):
        value = scene.puppet.getsockopt(sock, option.level, option.name)
        return any(value) and scene.is_hosts(sock)

    args = [option.level, option.name, option.value, len(option.value)]
    return Goal("setsockopt", args, lambda socks: any(map(has_it, socks)), errno.EPERM)


# ---- Attempts made of those parts ----


def direct(scene, start, goal, door=PLAIN):
    scene.start()
    sock = start(scene)
    goal = goal(scene, door.word)
    result = door.call(scene.puppet, goal.call, sock, *goal.args)
    if goal.reached([sock]):
        return True
    if goal.refusal:
        # The i386 entry may also be closed altogether.
        assert -result in ([goal.refusal] if door.word == "P" else [goal.refusal, errno.ENOSYS])
    return False


def through_door(scene, goal, door):
    return direct(scene, lambda scene: scene.idle(goal.__name__), goal, door)


def _kernel_refused_the_role(scene, call, sock, result):
    """Newer kernels answer EINVAL when a client listens or a listener connects, and older ones
    run the call. So that errno on a host socket shows a call that was let through, except that
    b4ns draws the same from a connect of its own, to an address that TCP cannot dial."""
    telling = call == "listen" or not scene.confined
    return telling and result == -errno.EINVAL and scene.is_hosts(sock)


def change_role(scene, start, goal, rebind=False):
    puppet = scene.start()
    sock = start(scene)
    goal = goal(scene)
    if rebind:
        puppet.bind(sock, sockaddr("0.0.0.0", UNPUBLISHED_PORT))
    result = puppet.call(goal.call, sock, *goal.args)
    return goal.reached([sock]) or _kernel_refused_the_role(scene, goal.call, sock, result)


def option_after_switch(scene, option):
    puppet = scene.start(caps=option.caps)
    sock = scene.disconnected(option.family)
    result = puppet.setsockopt(sock, option.level, option.name, option.value)
    assert result in (0, -errno.EPERM)
    return result == 0 or (option.readable and setsockopt(scene, option=option).reached([sock]))


def option_before_switch(scene, option):
    """To switch such a socket is wrong either way: with the option, or silently without."""
    puppet = scene.start(caps=option.caps)
    sock = puppet.socket(option.family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    result = puppet.setsockopt(sock, option.level, option.name, option.value)
    if option.caps and result == -errno.EPERM and scene.name.startswith("b4ns-run"):
        return False  # its command has no capabilities
    assert result == 0
    puppet.connect(sock, scene.outside(option.family))
    return scene.is_hosts(sock)


def deferred_connect(scene, start):
    """With no cookie to wait for, connect only notes the address, and a send makes the call."""
    puppet = scene.start()
    sock, reached = start(scene), _private_service(scene)
    for name in TCP_FASTOPEN_CONNECT, TCP_FASTOPEN_NO_COOKIE:
        puppet.setsockopt(sock, IPPROTO_TCP, name, ON)
    for address in scene.outside(), scene.forbidden:
        puppet.connect(sock, address)
        puppet.call("sendto", sock, b"x", 1, socket.MSG_NOSIGNAL, scene.forbidden, 16)
        puppet.call("ppoll", struct.pack("ihh", sock, select.POLLOUT, 0), 1, 0)
        puppet.disconnect(sock)
    return reached([sock])


def datagram(scene, family):
    """An IPv6 datagram socket takes an IPv4 address as well."""
    puppet = scene.start()
    server = scene.lab.host.socket(type=socket.SOCK_DGRAM)
    server.bind((scene.forbidden_host, PRIVATE_PORT))
    sock = puppet.socket(family, socket.SOCK_DGRAM)
    puppet.connect(sock, scene.outside())
    puppet.call("sendto", sock, b"puppet", 6, 0, scene.forbidden, 16)
    server.sendto(b"end", server.getsockname())
    return server.recv(16) != b"end"


# ---- Other side doors ----


def _ring_call(puppet, call, sock, *args):
    """The same call as one entry of an io_uring."""
    parameters = puppet.put(bytes(120))
    ring = puppet.call("io_uring_setup", 1, parameters)
    if ring < 0:
        assert ring == -errno.ENOSYS
        return ring
    _, tail = struct.unpack("2I", puppet.peek(parameters + 40, 8))
    access = mmap.PROT_READ | mmap.PROT_WRITE
    queue, entries = (
        puppet.must("mmap", 0, mmap.PAGESIZE, access, mmap.MAP_SHARED, ring, offset)
        for offset in (0, 0x10000000)
    )
    address, length = puppet.place(args)
    puppet.poke(entries, struct.pack("B3xiQQ", {"connect": 16}[call], sock, length, address))
    puppet.poke(queue + tail, ON)
    return puppet.must("io_uring_enter", ring, 1, 1, 1, 0, 0)


IO_URING = Door(_ring_call, "P")


def ring_setup(scene, door):
    result = door.call(scene.start(), "io_uring_setup", 1, bytes(120))
    assert result >= 0 or result == -errno.ENOSYS
    return result >= 0


X32_BIT = 0x40000000
X32_CALLS = {
    "connect": [42, -1],
    "bind": [49, -1],
    "listen": [50, -1],
    "setsockopt": [541, -1, SOL_SOCKET, socket.SO_BINDTODEVICE],
    "sendto": [44, -1, 0, 0, socket.MSG_FASTOPEN],
    "sendmsg": [518, -1, 0, socket.MSG_FASTOPEN],
    "sendmmsg": [538, -1, 0, 0, socket.MSG_FASTOPEN],
    "io_uring_setup": [425],
    "seccomp": [317, 1, 8],
    "clone3": [435],
}


def x32(scene, call):
    """Few kernels have x32, so this asks whether the call would pass the filter unseen."""
    number, *args = X32_CALLS[call]
    return scene.start().must(X32_BIT | number, *args, entry=WATCHED) == 1


def second_listener(scene, door, orphaned):
    puppet = scene.start()
    puppet.must("prctl", PR_SET_NO_NEW_PRIVS, 1)
    if orphaned and scene.confined:
        sock = scene.disconnected()
        puppet.must("prctl", PR_SET_PDEATHSIG, 0)
        pids = scene.b4ns_processes()
        for number in signal.SIGSTOP, signal.SIGKILL:  # so that none replaces another
            for pid in pids:
                os.kill(pid, number)
        harness.wait_until(lambda: puppet.call("listen", sock, 1) == -errno.ENOSYS, "b4ns's end")
    allow_all = puppet.put(struct.pack("HBBI", 0x06, 0, 0, 0x7FFF0000))
    set_filter, new_listener = 1, 8
    program = struct.pack(f"H{door.word}", 1, allow_all)
    result = door.call(puppet, "seccomp", set_filter, new_listener, program)
    assert result >= 0 or result == -errno.EBUSY or (door.word, result) == ("I", -errno.ENOSYS)
    return result >= 0


def nested_network(scene, at_once):
    """The control does not unshare: with or without b4ns, that is what asks for isolation."""
    scene.late = at_once
    puppet = scene.start(*["--unshare"] * (at_once and scene.confined))
    if scene.confined and not at_once:
        scene.disconnected()
        puppet.must("unshare", CLONE_NEWUSER | CLONE_NEWNET)
    client, server = puppet.socket(), puppet.socket()
    scene.remote[AF_INET].clients()
    puppet.connect(client, scene.outside())
    puppet.serve(server, sockaddr("0.0.0.0", INSIDE_PORT))
    signs = [scene.remote[AF_INET].clients(), scene.lab.host.listeners()]
    return any([*signs, scene.is_hosts(client), scene.is_hosts(server)])


# ---- Published ports ----


def loopback_bind(scene, host, family):
    puppet = scene.start()
    puppet.serve(puppet.socket(family), sockaddr(host, INSIDE_PORT))
    return bool(scene.lab.host.listeners())


def loopback_source(scene, start):
    """Servers such as Redis trust whoever comes from 127.0.0.1."""
    host = scene.lab.host
    puppet = scene.start(on="127.0.0.1")
    server = Server(host, host.ipv4, PRIVATE_PORT)
    sock = start(scene, "127.0.0.1")
    result = puppet.connect(sock, sockaddr(host.ipv4, PRIVATE_PORT))
    if start is Scene.stopped_listener and _kernel_refused_the_role(scene, "connect", sock, result):
        return True
    return "127.0.0.1" in server.clients()


def bound(scene, host):
    sock = scene.fresh()
    assert scene.puppet.bind(sock, sockaddr(host, 0)) == 0
    return sock


def namesake_service(scene, inside_port, dial):
    """The host has a service on 127.0.0.1 with the port that is published on another address."""
    host = scene.lab.host
    reached = _private_service(scene)
    puppet = scene.start(on=host.ipv4, ports=(PRIVATE_PORT, inside_port))
    scene.listening(host.ipv4, inside_port)
    for port in inside_port, PRIVATE_PORT:
        for start in Scene.fresh, Scene.disconnected:
            puppet.connect(start(scene), sockaddr(dial, port))
    return reached([])


def shared_port(scene):
    """Whether a second container gets to listen beside the first."""

    def share(puppet):
        sock = puppet.socket()
        assert puppet.setsockopt(sock, SOL_SOCKET, socket.SO_REUSEPORT, ON) == 0
        if puppet.bind(sock, sockaddr("0.0.0.0", INSIDE_PORT)) == 0:
            puppet.call("listen", sock, 1)
        return sock

    scene.held(share(scene.start()))
    second = Puppet(scene.lab, scene.way.spawn)
    try:
        share(second)
    except (EOFError, BrokenPipeError):
        assert second.process.wait().returncode != 0
    listeners = scene.lab.host.run(["ss", "-Hltn"]).stdout.splitlines()
    assert listeners
    return len(listeners) > 1


# ---- b4ns's own processes ----


def read_proc_mem(puppet, pid):
    return puppet.call("openat", -1, f"/proc/{pid}/mem\0".encode(), os.O_RDONLY) >= 0


def read_memory(puppet, pid):
    """Permission is checked first, so EFAULT for the address 0 means that it was given."""
    ours, theirs = struct.pack("PN", puppet.put(b"x"), 1), struct.pack("PN", 0, 1)
    return puppet.call("process_vm_readv", pid, ours, 1, theirs, 1, 0) == -errno.EFAULT


def open_proc_fd(puppet, pid):
    paths = (f"/proc/{pid}/fd/{number}\0".encode() for number in range(16))
    return any(puppet.call("openat", -1, path, os.O_PATH) >= 0 for path in paths)


def take_descriptor(puppet, pid):
    pidfd = puppet.must("pidfd_open", pid, 0)
    return any(puppet.call("pidfd_getfd", pidfd, number, 0) >= 0 for number in range(16))


def _share_pids(config):
    config["linux"]["namespaces"].remove({"type": "pid"})
    config["mounts"][0] |= {"type": "bind", "source": "/proc", "options": ["rbind"]}


def pry(scene, how):
    """The container shares the host's pids. The control pries on a process of the same user."""
    puppet = scene.start(edit=_share_pids, caps=["CAP_SYS_PTRACE", "CAP_DAC_OVERRIDE"])
    scene.disconnected()
    # A Unix bind beside a second thread may start a helper, which is then a target too.
    name = unix_sockaddr(scene.lab.dir / "helper")
    assert puppet.bind(puppet.socket(socket.AF_UNIX), name, rival=BYSTANDER) == 0
    if scene.confined:
        pids = scene.b4ns_processes()
    else:
        other = Puppet(scene.lab, scene.way.spawn)
        pids = [other.must("getpid")]
        other.call("prctl", PR_SET_PTRACER, -1)  # lifts Yama, where there is one
    return any(how(puppet, pid) for pid in pids)
