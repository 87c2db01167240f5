# SPDX-License-Identifier: MIT
"""Loads of datagrams.c. b4ns relays them, unless `flags` has --udp."""

from .commands import GREET, load_argv, server_argv
from .contenders import TIMEOUT, B4ns, policy_flags, printed_figure


def start(contender, flags, argv, port=None):
    if isinstance(contender, B4ns):
        return contender.start_with([*flags, *policy_flags(port, "udp")], argv)
    return contender.start(argv, port, "udp")


def outbound(name, flags=()):
    def measure(contender, seconds):
        argv = load_argv(name, contender.lab.remote.ipv4, seconds)
        return printed_figure(start(contender, flags, argv), seconds)

    return measure


def published(name, flags=()):
    def measure(contender, seconds):
        start(contender, flags, server_argv("0.0.0.0"), GREET).expect("ready", TIMEOUT)
        argv = load_argv(name, contender.lab.host.ipv4, seconds)
        return printed_figure(contender.spawn_remote(argv), seconds)

    return measure
