# SPDX-License-Identifier: MIT
"""Loads of names.c: rules by name, and a forward proxy that filters domains."""

import functools
import random
import string

from .applications import HTTP_PORT, Server
from .commands import GREET, load_argv
from .contenders import B4ns, Tinyproxy, printed_figure

NAME, PROXY_PORT = "packages.bench.example", 7210


def resolver_command(lab):
    lab.remote.sysctl("ipv4/ip_unprivileged_port_start", 53)
    alone = ["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/"]
    return ["dnsmasq", *alone, f"--host-record={NAME},{lab.remote.ipv4}"]


RESOLVER = Server(resolver_command, 53, "started")


@functools.cache
def other_rules(count):
    """Distinct names and wildcards, of both kinds. A third are in the domain of NAME."""
    rng, rules = random.Random(0), {}
    while len(rules) < count:
        label = "".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 12)))
        domain = rng.choice(["bench.example", "example", "test"])
        name = f"{rng.choice(['', 'www.', '*.'])}{label}.{domain}"
        rules[name + rng.choice(["", ":443", ":8000-8100"])] = rng.choice(
            ["allow", "allow", "deny"]
        )
    return "".join(f"{kind} {destination}\n" for destination, kind in rules.items())


def under_rules(load, count, allowed=NAME):
    """The last rule is the only one that lets the client through."""

    def measure(contender, seconds):
        lab, flags = contender.lab, []
        if count:
            rules = f"{other_rules(count - 1)}allow {allowed}:{GREET}\n"
            flags = ["--config", lab.write("names.conf", rules)]
        argv = load_argv(load, lab.remote.ipv4, seconds)
        return printed_figure(contender.start_with(flags, argv), seconds)

    return measure


def one_domain(load, allowed=NAME):
    """b4ns and the proxy each allow one name and port."""

    def measure(contender, seconds):
        lab = contender.lab
        argv = load_argv(load, lab.remote.ipv4, seconds)
        if isinstance(contender, B4ns):
            client = contender.start_with([f"--allow={allowed}:{HTTP_PORT}"], argv)
        elif isinstance(contender, Tinyproxy):
            contender.serve(PROXY_PORT, allowed, HTTP_PORT)
            client = lab.host.spawn(load_argv(f"proxied-{load}", lab.remote.ipv4, seconds))
        else:
            client = contender.start(argv)
        return printed_figure(client, seconds)

    return measure
