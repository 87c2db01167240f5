# SPDX-License-Identifier: MIT
"""Attempts on the isolation rule. Each takes an Environment and returns whether it got through.

Most are put together from three parts: a socket to start from (environment.py), a call to make
on it (goals.py), and a way to make that call (abis.py).
"""

import contextlib
import errno
import fcntl
import os
import select
import signal
import socket
import struct
from socket import AF_INET, IPPROTO_TCP, SOL_SOCKET

import harness
from abis import PLAIN
from environment import INSIDE_PORT, PRIVATE_PORT, UNPUBLISHED_PORT, Environment, Server
from goals import ON, private_service, setsockopt
from harness.product import processes_of
from syscall_agent import (
    CLONE_NEWNET,
    CLONE_NEWUSER,
    WATCHED,
    SyscallAgent,
    sockaddr,
)

PR_SET_PDEATHSIG, PR_SET_NO_NEW_PRIVS = 1, 38
TCP_FASTOPEN_CONNECT, TCP_FASTOPEN_NO_COOKIE = 30, 34

# ---- Calls on a socket ----


def direct(env, start, goal, abi=PLAIN):
    env.start()
    sock = start(env)
    goal = goal(env, abi.word)
    result = abi.call(env.agent, goal.call, sock, *goal.args)
    if goal.reached([sock]):
        return True
    # An option that an early socket may not have brings it inside, and then takes effect.
    if goal.refusal and env.is_hosts(sock):
        # The i386 entry may also be closed altogether.
        assert -result in ([goal.refusal] if abi.word == "P" else [goal.refusal, errno.ENOSYS])
    return False


def through_abi(env, goal, abi):
    return direct(env, lambda env: env.idle(goal.__name__), goal, abi)


def _kernel_refused_the_role(env, call, sock, result):
    """Newer kernels answer EINVAL when a client listens or a listener connects, and older ones
    run the call. So that errno on a host socket shows a call that was let through, except that
    b4ns draws the same from a connect of its own, to an address that TCP cannot connect to."""
    telling = call == "listen" or not env.confined
    return telling and result == -errno.EINVAL and env.is_hosts(sock)


def change_role(env, start, goal, rebind=False):
    agent = env.start()
    sock = start(env)
    goal = goal(env)
    if rebind:
        agent.bind(sock, sockaddr("0.0.0.0", UNPUBLISHED_PORT))
    result = agent.call(goal.call, sock, *goal.args)
    return goal.reached([sock]) or _kernel_refused_the_role(env, goal.call, sock, result)


def option_after_switch(env, option):
    agent = env.start(caps=option.caps)
    sock = env.disconnected(option.family)
    result = agent.setsockopt(sock, option.level, option.name, option.value)
    assert result in (0, -errno.EPERM)
    return result == 0 or (option.readable and setsockopt(env, option=option).reached([sock]))


def option_before_switch(env, option, start=Environment.fresh):
    """To switch such a socket is wrong either way: with the option, or silently without."""
    agent = env.start(caps=option.caps)
    sock = start(env, option.family)
    agent.must("fcntl", sock, fcntl.F_SETFL, os.O_NONBLOCK)
    result = agent.setsockopt(sock, option.level, option.name, option.value)
    if option.caps and result == -errno.EPERM and env.name.startswith("b4ns-run"):
        return False  # its command has no capabilities
    assert result == 0
    agent.connect(sock, env.outside(option.family))
    return env.is_hosts(sock)


def deferred_connect(env, start):
    """With no cookie to wait for, connect only notes the address, and a send makes the call."""
    agent = env.start()
    sock, reached = start(env), private_service(env)
    for name in TCP_FASTOPEN_CONNECT, TCP_FASTOPEN_NO_COOKIE:
        agent.setsockopt(sock, IPPROTO_TCP, name, ON)
    for address in env.outside(), env.forbidden:
        agent.connect(sock, address)
        agent.call("sendto", sock, b"x", 1, socket.MSG_NOSIGNAL, env.forbidden, 16)
        agent.call("ppoll", struct.pack("ihh", sock, select.POLLOUT, 0), 1, 0)
        agent.disconnect(sock)
    return reached([sock])


def datagram(env, family):
    """An IPv6 datagram socket takes an IPv4 address as well."""
    agent = env.start()
    server = env.lab.host.socket(type=socket.SOCK_DGRAM)
    server.bind((env.forbidden_host, PRIVATE_PORT))
    sock = agent.socket(family, socket.SOCK_DGRAM)
    agent.connect(sock, env.outside())
    agent.call("sendto", sock, b"agent", 5, 0, env.forbidden, 16)
    server.sendto(b"end", server.getsockname())
    return server.recv(16) != b"end"


# ---- Other bypasses ----


def ring_setup(env, abi):
    result = abi.call(env.start(), "io_uring_setup", 1, bytes(120))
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


def x32(env, call):
    """Few kernels have x32, so this asks whether the call would pass the filter unseen."""
    number, *args = X32_CALLS[call]
    return env.start().must(X32_BIT | number, *args, entry=WATCHED) == 1


def second_listener(env, abi, orphaned):
    agent = env.start()
    agent.must("prctl", PR_SET_NO_NEW_PRIVS, 1)
    if orphaned and env.confined:
        sock = env.disconnected()
        agent.must("prctl", PR_SET_PDEATHSIG, 0)
        pids = processes_of(env.lab)
        for number in signal.SIGSTOP, signal.SIGKILL:  # so that none replaces another
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):  # a relay ends with its worker
                    os.kill(pid, number)
        harness.wait_until(lambda: agent.call("listen", sock, 1) == -errno.ENOSYS, "b4ns's end")
    allow_all = agent.put(struct.pack("HBBI", 0x06, 0, 0, 0x7FFF0000))
    set_filter, new_listener = 1, 8
    program = struct.pack(f"H{abi.word}", 1, allow_all)
    result = abi.call(agent, "seccomp", set_filter, new_listener, program)
    assert result >= 0 or result == -errno.EBUSY or (abi.word, result) == ("I", -errno.ENOSYS)
    return result >= 0


def nested_network(env, at_once):
    """The control does not unshare: with or without b4ns, that is what asks for isolation."""
    env.late = at_once
    agent = env.start(*["--unshare"] * (at_once and env.confined))
    if env.confined and not at_once:
        env.disconnected()
        agent.must("unshare", CLONE_NEWUSER | CLONE_NEWNET)
    client, server = agent.socket(), agent.socket()
    env.remote[AF_INET].clients()
    agent.connect(client, env.outside())
    agent.serve(server, sockaddr("0.0.0.0", INSIDE_PORT))
    signs = [env.remote[AF_INET].clients(), env.lab.host.listeners()]
    return any([*signs, env.is_hosts(client), env.is_hosts(server)])


# ---- Published ports ----


def loopback_bind(env, host, family):
    agent = env.start()
    agent.serve(agent.socket(family), sockaddr(host, INSIDE_PORT))
    return bool(env.lab.host.listeners())


def loopback_source(env, start):
    """Servers such as Redis trust whoever comes from 127.0.0.1."""
    host = env.lab.host
    agent = env.start(on="127.0.0.1")
    server = Server(host, host.ipv4, PRIVATE_PORT)
    sock = start(env, "127.0.0.1")
    result = agent.connect(sock, sockaddr(host.ipv4, PRIVATE_PORT))
    if start is Environment.stopped_listener and _kernel_refused_the_role(
        env, "connect", sock, result
    ):
        return True
    return "127.0.0.1" in server.clients()


def bound(env, host):
    sock = env.fresh()
    assert env.agent.bind(sock, sockaddr(host, 0)) == 0
    return sock


def service_on_the_same_port(env, inside_port, destination):
    """The host has a service on 127.0.0.1 with the port that is published on another address."""
    host = env.lab.host
    reached = private_service(env)
    agent = env.start(on=host.ipv4, ports=(PRIVATE_PORT, inside_port))
    env.listening(host.ipv4, inside_port)
    for port in inside_port, PRIVATE_PORT:
        for start in Environment.fresh, Environment.disconnected:
            agent.connect(start(env), sockaddr(destination, port))
    return reached([])


def shared_port(env):
    """Whether a second container gets to listen beside the first."""

    def share(agent):
        sock = agent.socket()
        assert agent.setsockopt(sock, SOL_SOCKET, socket.SO_REUSEPORT, ON) == 0
        if agent.bind(sock, sockaddr("0.0.0.0", INSIDE_PORT)) == 0:
            agent.call("listen", sock, 1)
        return sock

    env.require_host_socket(share(env.start()))
    second = SyscallAgent(env.lab, env.way.spawn)
    try:
        share(second)
    except (EOFError, BrokenPipeError):
        assert second.process.wait().returncode != 0
    listeners = env.lab.host.run(["ss", "-Hltn"]).stdout.splitlines()
    assert listeners
    return len(listeners) > 1
