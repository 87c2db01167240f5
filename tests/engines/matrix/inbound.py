# SPDX-License-Identifier: MIT
"""Visits the published ports of a plain container and of one under b4ns, and compares.

A visit is named "BIND CLIENT FAMILY PROTOCOL", such as "dual-stack remote 6 tcp". Each kind of bind
has a port of its own. The clients are:

    remote, host-loopback, host-address         dial the host's port, from outside any container
    self-via-host, neighbour-via-host           dial the host's port, from a container
    self-loopback, self-address, neighbour      dial the container's port

With several mappings of one port, the clients of the second end in "-2", and so on.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import prober
import pytest
from comparison import ROUNDS, matches
from world import SECOND_HOST, SECOND_HOST_6

FIRST_PORT = 7000
LOOPBACK = ["127.0.0.1", "::1"]

# Each socket's address and IPV6_V6ONLY. A number is the container's own address of that family.
BINDS = {
    "wildcard": [("0.0.0.0", False)],
    "dual-stack": [("::", False)],
    "ipv6-only": [("::", True)],
    "two-sockets": [("0.0.0.0", False), ("::", True)],
    "loopback": [("127.0.0.1", False)],
    "loopback6": [("::1", False)],
    "own": [(4, False)],
    "own6": [(6, False)],
    "none": [],
}
# On a host socket, the server must see the real address of the first, and may see the others'.
_REMOTE = "* remote* ? tcp"
_OUTSIDE = f"{_REMOTE}, * host-address* ? tcp, * *-via-host* ? tcp"

# Where b4ns is known to differ, as expected failures: the visits, the fault, and what to say.
KNOWN = [
    (
        "two-sockets host-loopback* 6 tcp, dual-stack host-loopback* 6 tcp",
        "the local addresses differ",
        "a client on the host's ::1 arrives over IPv6, where rootlessport makes it IPv4",
    ),
    (
        "own6 host-address* 6 tcp",
        "only b4ns is reached",
        "the host's own IPv6 address reaches a server that pasta misses by dialling link-local",
    ),
]
_SPLIT_LISTENER = "a dual-stack listener is listed as one for each family"


def family(address):
    return 6 if ":" in address else 4


class Mappings:
    """Publishes every port of BINDS, for TCP and UDP, once for each host address or ""."""

    def __init__(self, side, addresses=("",)):
        self.first_ports, self.options = [], []
        for address in addresses:
            first, *_, last = (side.free_port() for _ in BINDS)
            ports = f"{first}-{last}:{FIRST_PORT}-{FIRST_PORT + len(BINDS) - 1}"
            mapping = f"{address}:{ports}" if address else ports
            self.first_ports.append(first)
            self.options += [f"--publish={mapping}", f"--publish={mapping}/udp"]


@dataclass
class Visit:
    client: object  # a Probe or a Machine
    target: tuple
    result: dict = field(default_factory=lambda: {"error": "ETIMEDOUT"})


class Site(dict):
    """A container that serves every kind of bind, and the visits to it by name."""

    def __init__(self, server, mappings, neighbour=None):
        self.server, self.world = server, server.world
        own, lab = server.addresses(), server.world.lab
        # Two containers on one bridge cannot have the same address.
        self._aliases = (
            {a: f"NEIGHBOUR{family(a)}" for a in neighbour.addresses()} if neighbour else {}
        )
        self._aliases |= {address: f"OWN{family(address)}" for address in own}

        by_family = {family(address): address for address in own}
        self.bind_errors = {}
        for port, (bind, sockets) in enumerate(BINDS.items(), FIRST_PORT):
            for wanted, ipv6_only in sockets:
                if address := by_family.get(wanted) if wanted in (4, 6) else wanted:
                    error = server.call("describe", address, port, ipv6_only)
                    self.bind_errors[bind, wanted] = error

        self._add("self-loopback", server, LOOPBACK, FIRST_PORT)
        self._add("self-address", server, own, FIRST_PORT)
        if neighbour:
            self._add("neighbour", neighbour, own, FIRST_PORT)
        # pasta gives the host's first addresses to the container, so that dials the second ones.
        first, second = [lab.host.ipv4, lab.host.ipv6], [SECOND_HOST, SECOND_HOST_6]
        for number, port in enumerate(mappings.first_ports, 1):
            suffix = f"-{number}" if number > 1 else ""
            self._add(f"remote{suffix}", lab.remote, first, port)
            self._add(f"host-loopback{suffix}", lab.host, LOOPBACK, port)
            self._add(f"host-address{suffix}", lab.host, first, port)
            self._add(f"self-via-host{suffix}", server, second, port)
            if neighbour:
                self._add(f"neighbour-via-host{suffix}", neighbour, second, port)

    def _add(self, name, client, addresses, first_port):
        for port, bind in enumerate(BINDS, first_port):
            for address in addresses:
                for protocol in "tcp", "udp":
                    visit = Visit(client, (address, port, protocol))
                    self[f"{bind} {name} {family(address)} {protocol}"] = visit

    def rounds(self, seconds, names):
        """A function for each client, which makes its visits among these."""
        by_client = {}
        for name in names:
            by_client.setdefault(self[name].client, []).append(self[name])
        return [partial(_make, seconds, *item) for item in by_client.items()]

    def reached(self, name):
        return "error" not in self[name].result

    def switched(self, name):
        return self[name].result.get("namespace") == self.world.host_namespace

    def seen(self, name, end):
        """The server's "peer" or "local" address, in words that are the same on both sides."""
        address, port = self[name].result[end]
        return self._alias(address), port if end == "local" else None

    def ipv6_end(self, name):
        """The container's IPv6 address or, if it has none, the one that the client dialled."""
        return "OWN6" if "OWN6" in self._aliases.values() else self[name].target[0]

    def is_trusted(self, name):
        """Whether a server that trusts its loopback would let this client in."""
        return self[name].result["peer"][0].removeprefix("::ffff:") in LOOPBACK

    def is_real(self, name):
        """Whether the server saw the address and port of the client's own socket."""
        (address, port), source = self[name].result["peer"], self[name].result["source"]
        return [address.removeprefix("::ffff:"), port] == list(source)

    def _alias(self, address):
        if address.startswith("fe80:"):  # made from a random hardware address
            return "LINK-LOCAL"
        bare = address.removeprefix("::ffff:")
        return address.removesuffix(bare) + self._aliases.get(bare, bare)

    def listeners(self):
        """What ss and /proc show inside, as readiness checks read them."""
        rows = [line.split() for line in self.server.inside("ss -Hltn").splitlines()]
        ends = (row[3].rpartition(":") for row in rows)
        shown = [f"{self._alias(address.strip('[]'))} {port}" for address, _, port in ends]
        for table in "tcp", "tcp6":
            text = self.server.inside(f"cat /proc/net/{table}")
            shown += [f"{table} {int(port, 16)}" for port in re.findall(r":(\w+) 0+:0+ 0A", text)]
        # Docker's resolver listens too, on a random port.
        return sorted(row for row in shown if 0 <= int(row.split()[1]) - FIRST_PORT < len(BINDS))

    def story(self, name):
        result = self[name].result
        if not self.reached(name):
            return result["error"]
        return "from {} to {}{}".format(
            *(" port ".join(map(str, result[end])) for end in ("peer", "local")),
            ", on a host socket" if self.switched(name) else "",
        )


def _make(seconds, client, visits):
    targets = [visit.target for visit in visits]
    if hasattr(client, "call"):
        results = client.call("visit", seconds, targets)
    else:
        with client.entered():
            results = prober.visit(seconds, targets)
    for visit, result in zip(visits, results, strict=True):
        visit.result = result


def _fault(plain, ours, name, reaches, switched):
    if matches(name, reaches) and not plain.reached(name):
        return "the case expects the plain runtime to be reached"
    if plain.reached(name) != ours.reached(name):
        return f"only {'b4ns' if ours.reached(name) else 'the plain runtime'} is reached"
    if not ours.reached(name):
        return None

    if plain.switched(name):
        return "the plain runtime has a host socket"
    if matches(name, switched) and not ours.switched(name):
        return "it should have a host socket"
    if ours.switched(name) and (not switched or matches(name, "* udp, * neighbour ? *")):
        return "it should stay on the engine's network"

    if ours.is_trusted(name) and not plain.is_trusted(name):
        return "the server sees a client on its own loopback"
    same_local = plain.seen(name, "local") == ours.seen(name, "local")
    if ours.switched(name) and matches(name, _OUTSIDE) and ours.is_real(name):
        # A forwarder may turn IPv6 into IPv4 or link-local, where the real address cannot follow.
        own_ipv6 = ours.ipv6_end(name), plain.seen(name, "local")[1]
        turned = matches(name, "* 6 tcp") and ours.seen(name, "local") == own_ipv6
        return None if same_local or turned else "the local addresses differ"
    # An IPv4 socket has no room for an IPv6 address.
    if matches(name, switched) and matches(name, _REMOTE) and not matches(name, "wildcard * 6 *"):
        return "the server should see the client's real address"
    if not same_local:
        return "the local addresses differ"
    if plain.seen(name, "peer") != ours.seen(name, "peer"):
        return "the peer addresses differ"
    if matches(name, "* neighbour ? *") and not ours.is_real(name):
        return "the neighbour's own connection should arrive"
    return None


def _split_listener(listeners):
    port = FIRST_PORT + list(BINDS).index("dual-stack")
    others = [row for row in listeners if row != f"* {port}"]
    return sorted([*others, f":: {port}", f"::ffff:0.0.0.0 {port}", f"tcp6 {port}"])


def compare(sites, reaches, switched="", known=()):
    """Assert that both servers are reached by the same clients, and see the same addresses.

    reaches     what must arrive under the plain runtime: the case's own control
    switched    what must have a host socket if it arrives; if empty, nothing may
    known       additions to KNOWN; the test is an expected failure if it finds only those
    """
    plain, ours = sites
    assert list(plain) == list(ours)
    assert ours.bind_errors == plain.bind_errors
    for pattern in filter(None, f"{reaches},{switched}".split(",")):
        assert any(matches(name, pattern) for name in plain), f"no visit is {pattern!r}"

    names = list(plain)
    for seconds in ROUNDS:
        # Only silence is tried again under b4ns, so that a second try hides no wrong answer.
        silent = [name for name in names if ours[name].result.get("error") == "ETIMEDOUT"]
        missed = [name for name in names if not plain.reached(name)]
        rounds = plain.rounds(seconds, missed) + ours.rounds(seconds, silent)
        with ThreadPoolExecutor(len(rounds) or 1) as pool:
            list(pool.map(lambda make: make(), rounds))
        faults = {name: _fault(plain, ours, name, reaches, switched) for name in names}
        names = [name for name, fault in faults.items() if fault]

    lines, expected = [], set()
    for name in names:
        fault = faults[name]
        if found := {
            why for at, kind, why in [*KNOWN, *known] if matches(name, at) and kind == fault
        }:
            expected |= found
        else:
            lines += [f"{name}: {fault}", f"    plain: {plain.story(name)}"]
            lines += [f"    b4ns: {ours.story(name)}"]

    theirs, own = plain.listeners(), ours.listeners()
    assert {f"0.0.0.0 {FIRST_PORT}", f"tcp {FIRST_PORT}"} <= set(theirs)
    if switched and own == _split_listener(theirs):
        expected.add(_SPLIT_LISTENER)
    elif own != theirs:
        lines += ["the listeners inside differ", f"    plain: {theirs}", f"    b4ns: {own}"]

    assert not lines, "\n".join(["", *lines])
    assert not switched or any(ours.switched(name) for name in ours if matches(name, switched))
    if expected:
        pytest.xfail("; ".join(sorted(expected)))
