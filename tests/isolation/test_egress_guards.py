# SPDX-License-Identifier: MIT
"""The attempts of test_guards.py again, towards an address that an egress rule denies."""

from functools import cache, partial
from socket import AF_INET, AF_INET6

import abis
import attempts
import pytest
import races
from abis import ABIS
from attempts import change_role, direct
from environment import Environment
from goals import connect
from syscall_agent import CLONE, FORK, THREAD, assert_never_wins, tries_to_win
from test_guards import RACE_WAYS, SENDS, STARTS, WAYS, cases, private

# Each forbids the lab's host, in its own way, and leaves the remote machine open.
RULES = {
    "b4ns-run": ["--allow=192.0.2.2,2001:db8::2"],
    "crun": ["--deny=192.0.2.1,2001:db8::1"],
    "runc": ["--deny=host"],
}
SPELLINGS = {
    "padded": (AF_INET, private("192.0.2.1")[:8] + b"\xff" * 120, "192.0.2.1"),
    "mapped": (AF_INET6, private("::ffff:192.0.2.1", scope=1), "192.0.2.1"),
    "ipv6-scope": (AF_INET6, private("2001:db8::1", scope=1), "2001:db8::1"),
    "ipv6-in-24-bytes": (AF_INET6, private("2001:db8::1")[:24], "2001:db8::1"),
}


def plain_connects():
    """Only the rule stands in the way of these."""
    for name, (family, address, server) in SPELLINGS.items():
        goal = partial(connect, address=address, server=server)
        yield f"spelling-{name}", direct, partial(Environment.fresh, family=family), goal
    for name, start in STARTS.items():
        yield f"reuse-{name}", direct, start, connect
    yield "entry-upper-halves", attempts.through_abi, connect, ABIS["upper-halves"]


def bypasses():
    yield "reuse-published", direct, Environment.published, connect
    yield "reuse-dialled", direct, Environment.dialled, connect
    yield "reuse-listener", change_role, Environment.stopped_listener, connect
    yield "udp", attempts.datagram, AF_INET
    for goal in SENDS:
        yield f"fastopen-{goal.__name__}", direct, Environment.disconnected, goal
    yield "fastopen-connect", attempts.deferred_connect, Environment.disconnected
    for name in "i386", "socketcall":
        yield f"entry-{name}", attempts.through_abi, connect, ABIS[name]
    yield "io_uring", direct, Environment.disconnected, connect, abis.IO_URING


def race_guards():
    yield "race-address-thread", races.address, THREAD, Environment.fresh
    yield "race-address-process", races.address, FORK, Environment.disconnected
    yield "race-thread-unix", races.descriptor, THREAD, "unix", connect
    yield "race-thread-udp", races.descriptor, THREAD, "udp", connect
    yield "race-clone", races.descriptor, CLONE, "unix", connect
    yield "race-socketcall", races.socketcall, connect


PLAIN, BYPASSES, RACES = (list(cases(rows())) for rows in (plain_connects, bypasses, race_guards))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("attempt", "args"), PLAIN + BYPASSES)
def test_rule_holds(lab, attempt, args, way):
    assert not attempt(Environment(lab, way, RULES[way]), *args)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("attempt", "args"), PLAIN)
def test_connect_gets_through_without_the_rule(lab, attempt, args, way):
    assert attempt(Environment(lab, way, rules=[]), *args)


@pytest.mark.parametrize(("attempt", "args"), BYPASSES)
def test_bypass_is_open_without_b4ns(lab, attempt, args):
    assert attempt(Environment(lab, "native", rules=[]), *args)


@cache
def tries_to_beat_check_then_continue(attempt, *args):
    return tries_to_win(lambda lab: attempt(Environment(lab, "naive", rules=[]), *args))


@pytest.mark.parametrize("way", RACE_WAYS)
@pytest.mark.parametrize(("attempt", "args"), RACES)
def test_race_beats_check_then_continue_but_not_the_rule(lab, attempt, args, way):
    tries = tries_to_beat_check_then_continue(attempt, *args)
    assert_never_wins(lab, lambda lab: attempt(Environment(lab, way, RULES[way]), *args), tries)


def test_that_rule_holds_without_a_race(lab):
    assert not attempts.through_abi(Environment(lab, "naive", rules=[]), connect, abis.PLAIN)
