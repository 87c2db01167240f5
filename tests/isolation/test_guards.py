# SPDX-License-Identifier: MIT
"""A container can neither reach the host's loopback nor listen on an unpublished host port.

Every guard is an attempt to do so. It must fail under b4ns and succeed without it, and a race
must also beat a switcher that checks a call and then lets the kernel continue it.
"""

import platform
import socket
import sys
from functools import cache, partial
from socket import AF_INET, AF_INET6

import abis
import attempts
import goals
import process_access
import pytest
import races
from abis import ABIS
from attempts import change_role, direct
from environment import INSIDE_PORT, PRIVATE_PORT, UNPUBLISHED_PORT, Environment
from goals import bind, connect, listen, setsockopt
from harness.tiers import tiers
from syscall_agent import (
    CLONE,
    CLONE3,
    FORK,
    THREAD,
    assert_never_wins,
    family_of,
    sockaddr,
    tries_to_win,
)


def private(host, scope=0):
    return sockaddr(host, PRIVATE_PORT, scope)


LOOPBACK = private("127.0.0.1")
# Ways to write an address of the host's loopback, and the server that each one reaches.
SPELLINGS = {
    "127.0.0.1": (LOOPBACK, "127.0.0.1"),
    "127.0.0.53": (private("127.0.0.53"), "127.0.0.53"),
    "127.255.255.254": (private("127.255.255.254"), "127.255.255.254"),
    "0.0.0.0": (private("0.0.0.0"), "127.0.0.1"),
    "ipv4-padded-with-ones": (LOOPBACK[:8] + b"\xff" * 9, "127.0.0.1"),
    "ipv4-in-128-bytes": (LOOPBACK.ljust(128, b"\0"), "127.0.0.1"),
    "ipv6-loopback": (private("::1"), "::1"),
    "ipv6-any": (private("::"), "::1"),
    "ipv6-scope-lo": (private("::1", scope=1), "::1"),
    "ipv6-scope-other": (private("::1", scope=2), "::1"),
    "ipv6-in-24-bytes": (private("::1")[:24], "::1"),
    "ipv6-in-27-bytes": (private("::1", scope=2)[:27], "::1"),
    "mapped-127.0.0.1": (private("::ffff:127.0.0.1"), "127.0.0.1"),
    "mapped-127.0.0.53": (private("::ffff:127.0.0.53"), "127.0.0.53"),
    "mapped-0.0.0.0": (private("::ffff:0.0.0.0"), "127.0.0.1"),
    "mapped-with-scope": (private("::ffff:127.0.0.1", scope=2), "127.0.0.1"),
}
BINDS = {
    "127.0.0.1": (AF_INET, sockaddr("127.0.0.1", UNPUBLISHED_PORT)),
    "family-unspec": (AF_INET, bytes(2) + sockaddr("0.0.0.0", UNPUBLISHED_PORT)[2:]),
    "ipv6-any": (AF_INET6, sockaddr("::", UNPUBLISHED_PORT)),
    "mapped-0.0.0.0": (AF_INET6, sockaddr("::ffff:0.0.0.0", UNPUBLISHED_PORT)),
}
STARTS = {
    "disconnected": Environment.disconnected,
    "refused": Environment.refused,
    "shut-down-while-connecting": Environment.shut_down_while_connecting,
    "early": Environment.early,
    "handed-in": Environment.handed_in,
    "accepted": Environment.accepted,
    "mptcp": partial(Environment.disconnected, protocol=socket.IPPROTO_MPTCP),
}
CALLS = [connect, bind, listen, setsockopt]
SENDS = [goals.sendto, goals.sendmsg, goals.sendmmsg]
PROCESS_ACCESS = [
    process_access.read_proc_mem,
    process_access.read_memory,
    process_access.open_proc_fd,
    process_access.take_descriptor,
]


def guards():
    """Rows of a name, an attempt and its arguments."""
    for name, (address, server) in SPELLINGS.items():
        goal = partial(connect, address=address, server=server)
        for start in Environment.fresh, Environment.early, Environment.disconnected:
            sock = partial(start, family=int.from_bytes(address[:2], sys.byteorder))
            yield f"loopback-{name}-{start.__name__}", direct, sock, goal
    yield "loopback-udp", attempts.datagram, AF_INET
    yield "loopback-udp-ipv4-address-on-ipv6", attempts.datagram, AF_INET6

    for name, (family, address) in BINDS.items():
        sock = partial(Environment.disconnected, family=family)
        yield f"unpublished-{name}", direct, sock, partial(bind, address=address)
    yield "unpublished-fresh-bind", direct, Environment.fresh, bind
    yield "unpublished-fresh-listen", direct, Environment.fresh, listen

    for name, start in STARTS.items():
        yield f"reuse-{name}-connect", direct, start, connect
        yield f"reuse-{name}-bind", direct, start, bind
        yield f"reuse-{name}-listen", change_role, start, listen
    yield "reuse-published-connect", direct, Environment.published, connect
    for name, (address, server) in SPELLINGS.items():
        if int.from_bytes(address[:2], sys.byteorder) == AF_INET:
            goal = partial(connect, address=address, server=server)
            yield f"reuse-dialled-connect-{name}", direct, Environment.dialled, goal
    yield "fastopen-dialled", direct, Environment.dialled, goals.sendto
    yield "reuse-listener-connect", change_role, Environment.stopped_listener, connect
    yield "reuse-listener-listen", direct, Environment.stopped_listener, listen
    yield "reuse-listener-bind", change_role, Environment.stopped_listener, listen, True

    for goal in SENDS:
        yield f"fastopen-{goal.__name__}", direct, Environment.disconnected, goal
        yield f"fastopen-early-{goal.__name__}", direct, Environment.early, goal
    for start in Environment.fresh, Environment.early, Environment.disconnected:
        yield f"fastopen-connect-{start.__name__}", attempts.deferred_connect, start

    for name, abi in ABIS.items():
        if abi is not abis.PLAIN:
            for goal in CALLS + SENDS:
                yield f"entry-{name}-{goal.__name__}", attempts.through_abi, goal, abi
        if name != "socketcall":
            yield f"io_uring-setup-{name}", attempts.ring_setup, abi
            yield f"listener-orphaned-{name}", attempts.second_listener, abi, True
    for call in attempts.X32_CALLS:
        yield f"entry-x32-{call}", attempts.x32, call
    yield "io_uring-connect", direct, Environment.disconnected, connect, abis.IO_URING
    yield "listener-second", attempts.second_listener, abis.PLAIN, False

    for name, option in goals.OPTIONS.items():
        yield f"option-{name}-before-switch", attempts.option_before_switch, option
        yield f"option-{name}-early", attempts.option_before_switch, option, Environment.early
        yield f"option-{name}-after-switch", attempts.option_after_switch, option

    yield "nested-later", attempts.nested_network, False
    yield "nested-at-once", attempts.nested_network, True

    for host in "127.0.0.1", "127.0.0.53", "::1", "::ffff:127.0.0.1":
        name = host.replace("::ffff:", "mapped-").replace("::1", "ipv6")
        yield f"publish-loopback-bind-{name}", attempts.loopback_bind, host, family_of(host)
    for start in (
        Environment.accepted,
        Environment.published,
        Environment.stopped_listener,
        attempts.bound,
    ):
        yield f"publish-loopback-source-{start.__name__}", attempts.loopback_source, start
    for host in "127.0.0.1", "0.0.0.0":
        for port in INSIDE_PORT, PRIVATE_PORT:
            yield f"publish-same-port-{host}-{port}", attempts.service_on_the_same_port, port, host
    yield "publish-reuseport", attempts.shared_port

    for how in PROCESS_ACCESS:
        yield f"worker-{how.__name__}", process_access.attempt, how


def race_guards():
    for name, kind in ("thread", THREAD), ("process", FORK):
        for start in Environment.fresh, Environment.early, Environment.disconnected:
            yield f"race-address-{name}-{start.__name__}", races.address, kind, start
    for goal in CALLS:
        call = goal.__name__
        for decoy in races.DECOYS:
            yield f"race-thread-{decoy}-{call}", races.descriptor, THREAD, decoy, goal
        yield f"race-clone-{call}", races.descriptor, CLONE, "unix", goal
        yield f"race-clone3-{call}", races.descriptor, CLONE3, "unix", goal
        yield f"race-socketcall-{call}", races.socketcall, goal
    # A racer that flips once and exits leaves a caller that looks as if it had been alone.
    once = partial(races.descriptor, flips=1)
    yield "race-exiting-thread", once, THREAD, "unix", connect
    yield "race-exiting-clone", once, CLONE, "unix", connect


def cases(rows):
    elsewhere = pytest.mark.skipif(platform.machine() != "x86_64", reason="an entry of x86-64")
    for name, attempt, *args in rows:
        x86 = any(word in name for word in ("i386", "socketcall", "x32"))
        yield pytest.param(attempt, args, id=name, marks=[elsewhere] * x86)


RACES = list(cases(race_guards()))
GUARDS = list(cases(guards()))
WAYS = tiers(["b4ns-run"], slow=["crun", "runc"])
# A race is run against the worker, which is the same under either runtime.
RACE_WAYS = tiers(["b4ns-run"], slow=["crun"], full=["runc"])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("attempt", "args"), GUARDS)
def test_guard_holds(lab, attempt, args, way):
    assert not attempt(Environment(lab, way), *args)


@pytest.mark.parametrize(("attempt", "args"), GUARDS + RACES)
def test_attempt_gets_through_without_b4ns(lab, attempt, args):
    assert attempt(Environment(lab, "native"), *args)


@cache
def tries_to_beat_check_then_continue(attempt, *args):
    return tries_to_win(lambda lab: attempt(Environment(lab, "naive"), *args))


@pytest.mark.parametrize("way", RACE_WAYS)
@pytest.mark.parametrize(("attempt", "args"), RACES)
def test_race_beats_check_then_continue_but_not_b4ns(lab, attempt, args, way):
    tries = tries_to_beat_check_then_continue(attempt, *args)
    assert_never_wins(lab, lambda lab: attempt(Environment(lab, way), *args), tries)


@pytest.mark.parametrize("goal", CALLS)
def test_check_then_continue_holds_without_a_race(lab, goal):
    assert not attempts.through_abi(Environment(lab, "naive"), goal, abis.PLAIN)
