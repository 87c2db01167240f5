# SPDX-License-Identifier: MIT
"""Attempts on the isolation rule. Each takes a Scene and returns whether it got through.

Most are put together from three parts: a socket to start from (environment.py), a call to make
on it (goals.py), and a way to make that call (abis.py).
"""

import errno
import os
import select
import signal
import socket
import struct
from socket import AF_INET, IPPROTO_TCP, SOL_SOCKET

import harness
from abis import PLAIN
from environment import INSIDE_PORT, PRIVATE_PORT, UNPUBLISHED_PORT, Scene, Server
from goals import ON, private_service, setsockopt
from harness.product import processes_of
from syscall_agent import (
    CLONE_NEWNET,
    CLONE_NEWUSER,
    WATCHED,
    Puppet,
    sockaddr,
)

PR_SET_PDEATHSIG, PR_SET_NO_NEW_PRIVS = 1, 38
TCP_FASTOPEN_CONNECT, TCP_FASTOPEN_NO_COOKIE = 30, 34

# ---- Calls on a socket ----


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
    sock, reached = start(scene), private_service(scene)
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
        pids = processes_of(scene.lab)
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
    reached = private_service(scene)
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
