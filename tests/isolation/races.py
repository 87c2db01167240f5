# SPDX-License-Identifier: MIT
"""Attempts in which a second task changes a call between its check and its execution."""

import errno
import socket
import struct

import abis
import goals
from syscall_agent import ALONE, CLONE3, FORK, I386, Racer, unix_sockaddr

ROUNDS = 200
DECOYS = {
    "unix": (socket.AF_UNIX, socket.SOCK_STREAM),
    "udp": (socket.AF_INET, socket.SOCK_DGRAM),
    "inside": (socket.AF_INET, socket.SOCK_STREAM),
}


def _racer(kind, iteration, memory=ALONE.memory, descriptor=ALONE.descriptor, flips=10**5):
    """Pauses sweep the time that a check takes, and with none the racer spins."""
    if iteration % 3 == 2:  # a call that nothing delays may be over before the first flip
        memory, descriptor = ((where, last, first) for where, first, last in (memory, descriptor))
    return Racer(kind, memory, descriptor, flips, pause_ns=iteration % 20 * 2000)


def _word(data):
    """Eight bytes hold the family, port and address of IPv4."""
    return struct.unpack_from("Q", data)[0]


def address(env, kind, start):
    """An outside address turns into the forbidden one."""
    agent = env.start()
    goal = goals.connect(env)
    where = agent.put(env.forbidden)
    memory = where, _word(env.outside()), _word(env.forbidden)
    results = set()
    for iteration in range(ROUNDS):
        sock = start(env)
        results.add(agent.call("connect", sock, where, 16, racer=_racer(kind, iteration, memory)))
        agent.must("close", sock)
    assert 0 in results, f"not even the outside address was reached: {results}"
    return goal.reached([])


def descriptor(env, kind, decoy, goal, **racers):
    """A harmless socket turns into an idle host socket, and a Unix address along with it."""
    agent = env.start()
    goal = goal(env)
    number, args, socks = agent.socket(), agent.place(goal.args), []
    assert number < 10, "a dup2 onto it would be trapped: see syscall_agent.c"
    memory = ALONE.memory
    if decoy == "unix" and goal.call in ("connect", "bind"):
        memory = args[0], _word(unix_sockaddr("\0decoy")), _word(goal.args[0])
    for iteration in range(ROUNDS):
        socks.append(env.idle(goal.call))
        harmless = agent.socket(*DECOYS[decoy])
        racer = _racer(kind, iteration, memory, (number, harmless, socks[-1]), **racers)
        try:
            agent.call(goal.call, number, *args, racer=racer)
        except OSError as error:
            assert (kind, error.errno) == (CLONE3, errno.ENOSYS)
            break
        agent.must("close", harmless)
    return goal.reached(socks)


def socketcall(env, goal):
    """The descriptor is in memory here, so a process with a table of its own can change it."""
    agent = env.start()
    goal = goal(env)
    harmless, args, socks = agent.socket(socket.AF_UNIX), agent.place(goal.args), []
    for iteration in range(ROUNDS):
        socks.append(env.idle(goal.call))
        blocks = [abis.socketcall_block(agent, [s, *args]) for s in (harmless, socks[-1])]
        where = agent.put(blocks[0])
        racer = _racer(FORK, iteration, (where, *map(_word, blocks)))
        agent.call("socketcall", abis.SOCKETCALLS[goal.call], where, entry=I386, racer=racer)
    return goal.reached(socks)
