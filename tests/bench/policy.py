# SPDX-License-Identifier: MIT
"""Loads for egress rules and routes to Unix sockets."""

import functools
import ipaddress
import random

from .commands import GREET, SERVICE, load_argv, server_argv
from .contenders import TIMEOUT, B4ns, LoopbackTcp, Native, Socat, printed_figure, spawn_on

# Where the rules that do not match come from, and their shortest prefixes.
OTHER_SUBNETS = [("10.0.0.0/8", 12), ("172.16.0.0/12", 16), ("2001:db8:f::/48", 48)]


@functools.cache
def other_rules(count):
    """Distinct rules of both kinds, with prefixes of many lengths, ports and port ranges."""
    rng, rules = random.Random(0), {}
    while len(rules) < count:
        text, shortest = rng.choice(OTHER_SUBNETS)
        space = ipaddress.ip_network(text)
        length = rng.randint(shortest, space.max_prefixlen)
        subnet = ipaddress.ip_network((space[rng.randrange(space.num_addresses)], length), False)
        port = rng.randint(1, 60_000)
        ports = rng.choice(["", f":{port}", f":{port}-{port + 100}"])
        rules[f"{subnet}{ports}"] = rng.choice(["allow", "allow", "deny"])
    return "".join(f"{kind} {destination}\n" for destination, kind in rules.items())


def connect_under(count, port=GREET):
    """The last rule is the only one that lets the client through, and only to that port."""

    def measure(contender, seconds):
        lab, flags = contender.lab, []
        if count:
            rules = f"{other_rules(count - 1)}allow {lab.remote.ipv4}:{port}\n"
            flags = ["--config", lab.write("rules.conf", rules)]
        argv = load_argv("connect", lab.remote.ipv4, seconds)
        return printed_figure(contender.start_with(flags, argv), seconds)

    return measure


def reaches_unix(contender):
    return isinstance(contender, Native | B4ns | LoopbackTcp | Socat)


def to_unix(name, port):
    """The server is on the host, with the remote end's CPUs. Only `native` connects to AF_UNIX."""

    def measure(contender, seconds):
        lab = contender.lab
        directory = lab.mkdir(lab.unique("sockets"))
        listens = "127.0.0.1" if isinstance(contender, LoopbackTcp) else directory
        spawn_on(lab.host, contender.remote_cpus, server_argv(listens)).expect("ready", TIMEOUT)
        if isinstance(contender, B4ns):
            route = f"--route={SERVICE}:{port}=unix:{directory}/{port}"
            client = contender.start_with([route], load_argv(name, SERVICE, seconds))
        elif isinstance(contender, Socat):
            contender.forward(port, f"{directory}/{port}")
            client = lab.host.spawn(load_argv(name, "127.0.0.1", seconds))
        else:
            client = lab.host.spawn(load_argv(name, listens, seconds))
        return printed_figure(client, seconds)

    return measure
