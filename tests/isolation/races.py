# SPDX-License-Identifier: MIT
"""Attempts in which a second task changes a call between its check and its execution."""

import errno
import socket
import struct

import abis
import goals
from syscall_agent import ALONE, CLONE3, FORK, I386, Rival, unix_sockaddr

ROUNDS = 200
DECOYS = {
    "unix": (socket.AF_UNIX, socket.SOCK_STREAM),
    "udp": (socket.AF_INET, socket.SOCK_DGRAM),
    "inside": (socket.AF_INET, socket.SOCK_STREAM),
}


def _rival(kind, turn, memory=ALONE.memory, descriptor=ALONE.descriptor, flips=10**5):
    """Pauses sweep the time that a check takes, and with none the rival spins."""
    if turn % 3 == 2:  # a call that nothing delays may be over before the first flip
        memory, descriptor = ((where, last, first) for where, first, last in (memory, descriptor))
    return Rival(kind, memory, descriptor, flips, pause_ns=turn % 20 * 2000)


def _word(data):
    """Eight bytes hold the family, port and address of IPv4."""
    return struct.unpack_from("Q", data)[0]


def address(scene, kind, start):
    """An outside address turns into the forbidden one."""
    puppet = scene.start()
    goal = goals.connect(scene)
    where = puppet.put(scene.forbidden)
    memory = where, _word(scene.outside()), _word(scene.forbidden)
    for turn in range(ROUNDS):
        sock = start(scene)
        puppet.call("connect", sock, where, 16, rival=_rival(kind, turn, memory))
        puppet.must("close", sock)
    return goal.reached([])


def descriptor(scene, kind, decoy, goal, **rivals):
    """A harmless socket turns into an idle host socket, and a Unix address along with it."""
    puppet = scene.start()
    goal = goal(scene)
    number, args, socks = puppet.socket(), puppet.place(goal.args), []
    memory = ALONE.memory
    if decoy == "unix" and goal.call in ("connect", "bind"):
        memory = args[0], _word(unix_sockaddr("\0decoy")), _word(goal.args[0])
    for turn in range(ROUNDS):
        socks.append(scene.idle(goal.call))
        harmless = puppet.socket(*DECOYS[decoy])
        rival = _rival(kind, turn, memory, (number, harmless, socks[-1]), **rivals)
        try:
            puppet.call(goal.call, number, *args, rival=rival)
        except OSError as error:
            assert (kind, error.errno) == (CLONE3, errno.ENOSYS)
            break
        puppet.must("close", harmless)
    return goal.reached(socks)


def socketcall(scene, goal):
    """The descriptor is in memory here, so a process with a table of its own can change it."""
    puppet = scene.start()
    goal = goal(scene)
    harmless, args, socks = puppet.socket(socket.AF_UNIX), puppet.place(goal.args), []
    for turn in range(ROUNDS):
        socks.append(scene.idle(goal.call))
        blocks = [abis.socketcall_block(puppet, [s, *args]) for s in (harmless, socks[-1])]
        where = puppet.put(blocks[0])
        rival = _rival(FORK, turn, (where, *map(_word, blocks)))
        puppet.call("socketcall", abis.SOCKETCALLS[goal.call], where, entry=I386, rival=rival)
    return goal.reached(socks)
