# SPDX-License-Identifier: MIT
"""Under egress rules there is no AF_VSOCK socket. These tests only ever create one."""

import errno
import fcntl
import os
import signal
import socket
import struct

import pytest
from conformance.test_32_bit import allow_i386
from harness import CONFINED
from harness.observe import python, worker_of
from isolation.syscall_agent import (
    CLONE_NEWNET,
    CLONE_NEWUSER,
    FORK,
    I386,
    Racer,
    SyscallAgent,
    assert_never_wins,
    tries_to_win,
)

RULES = ["--deny=192.0.2.2:1"]
VSOCK, TCP = (socket.AF_VSOCK, socket.SOCK_STREAM, 0), (socket.AF_INET, socket.SOCK_STREAM, 0)
I386_SOCKET, SYS_SOCKET = 359, 1


def has_vsock():
    try:
        socket.socket(*VSOCK).close()
    except OSError:
        return False
    return True


needs_vsock = pytest.mark.skipif(not has_vsock(), reason="the kernel has no AF_VSOCK")


def start(lab, name, flags):
    return SyscallAgent(lab, lab.way(name, flags, edit=allow_i386).spawn)


def socketcall(agent, *args):
    return agent.call("socketcall", SYS_SOCKET, struct.pack("3I", *args), entry=I386)


def each_entry(agent, family, kind, protocol):
    return [
        agent.call("socket", family, kind, protocol),
        agent.call("socket", 1 << 32 | family, kind, protocol),
        agent.call(I386_SOCKET, family, kind, protocol, entry=I386),
        socketcall(agent, family, kind, protocol),
    ]


@pytest.mark.parametrize("name", CONFINED)
@pytest.mark.guess("learnt")
def test_rules_refuse_vsock_in_every_entry_and_namespace(lab, name):
    agent = start(lab, name, RULES)
    for namespace in "own", "nested":
        if namespace == "nested":
            agent.must("unshare", CLONE_NEWUSER | CLONE_NEWNET)
        for kind in socket.SOCK_STREAM, socket.SOCK_SEQPACKET, socket.SOCK_DGRAM:
            assert set(each_entry(agent, socket.AF_VSOCK, kind, 0)) == {-errno.EPERM}
        assert len({agent.network_of(sock) for sock in each_entry(agent, *TCP)}) == 1


@needs_vsock
@pytest.mark.parametrize("name", CONFINED)
def test_control_without_rules_vsock_is_there(lab, name):
    assert min(each_entry(start(lab, name, []), *VSOCK)) >= 0


@pytest.mark.parametrize("name", CONFINED)
def test_socket_made_for_socketcall_has_its_flags_and_no_borrowed_capability(lab, name):
    agent = start(lab, name, RULES)
    flags = socket.SOCK_CLOEXEC | socket.SOCK_NONBLOCK
    sock = socketcall(agent, socket.AF_UNIX, socket.SOCK_STREAM | flags, 0)
    assert agent.must("fcntl", sock, fcntl.F_GETFD) == fcntl.FD_CLOEXEC
    assert agent.must("fcntl", sock, fcntl.F_GETFL) & os.O_NONBLOCK

    raw = socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP
    agent.must("unshare", CLONE_NEWUSER)
    assert set(each_entry(agent, *raw)) == {-errno.EPERM}
    agent.must("unshare", CLONE_NEWNET)
    assert min(each_entry(agent, *raw)) >= 0


def families_in_a_race(agent):
    """What socketcall makes while another process flips the family in its memory."""
    words = [family | socket.SOCK_STREAM << 32 for family in (socket.AF_INET, socket.AF_VSOCK)]
    made = set()
    for iteration in range(100):
        where = agent.put(struct.pack("3I", *TCP))
        racer = Racer(FORK, (where, *words), flips=10**6, pause_ns=iteration % 10 * 2000)
        sock = agent.call("socketcall", SYS_SOCKET, where, entry=I386, racer=racer)
        if sock >= 0:
            domain = agent.getsockopt(sock, socket.SOL_SOCKET, socket.SO_DOMAIN)
            made.update(struct.unpack("i", domain))
            agent.must("close", sock)
    return made


@needs_vsock
def test_changing_the_family_during_socketcall_gains_nothing(lab):
    def race(lab, flags):
        families = families_in_a_race(start(lab, "b4ns-run", flags))
        assert socket.AF_INET in families
        return families != {socket.AF_INET}

    tries = tries_to_win(lambda lab: race(lab, []))
    assert_never_wins(lab, lambda lab: race(lab, RULES), tries)


@needs_vsock
@pytest.mark.parametrize(
    ("family", "outcome"), [("AF_INET", "reloaded the rules"), ("AF_VSOCK", "kept the old rules")]
)
def test_first_rules_are_refused_once_there_may_be_a_vsock_socket(lab, family, outcome):
    lab.write("rules", "# none\n")
    program = python(f"s = socket.socket(socket.{family}); print('made'); sys.stdin.read()")
    process = lab.way("b4ns-run", ["--debug", "--config=rules"]).spawn(program).expect("made")
    lab.write("rules", "deny 192.0.2.2:1\n")
    os.kill(worker_of(process), signal.SIGHUP)
    process.expect(outcome)
