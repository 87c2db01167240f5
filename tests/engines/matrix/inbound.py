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
from comparison import ROUNDS, matches
from world import SECOND_HOST, SECOND_HOST_6

FIRST_PORT = 7000
LOOPBACK = ["127.0.0.1", "::1"]

# The address, and IPV6_V6ONLY. A number stands for the container's own address of that family.
BINDS = {
    "wildcard": ("0.0.0.0", False),
    "dual-stack": ("::", False),
    "ipv6-only": ("::", True),
    "loopback": ("127.0.0.1", False),
    "loopback6": ("::1", False),
    "own": (4, False),
    "own6": (6, False),
    "none": (None, False),
}
# Where these have a host socket, the server may see their real address, and must see the first's.
_OUTSIDE = "* remote* ? tcp, * host-address* ? tcp, * *-via-host* ? tcp"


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
        for port, (bind, (address, ipv6_only)) in enumerate(BINDS.items(), FIRST_PORT):
            if address := by_family.get(address) if address in (4, 6) else address:
                self.bind_errors[bind] = server.call("describe", address, port, ipv6_only)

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
        return sorted(shown)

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
        return "only one is reached"
    if not ours.reached(name):
        return None

    if plain.switched(name):
        return "the plain runtime has a host socket"
    if matches(name, switched) and not ours.switched(name):
        return "it should have a host socket"
    if ours.switched(name) and (not switched or matches(name, "* udp, * neighbour ? *")):
        return "it should stay on the engine's network"

    if plain.seen(name, "local") != ours.seen(name, "local"):
        return "the local addresses differ"
    if ours.switched(name) and matches(name, _OUTSIDE) and ours.is_real(name):
        return None
    if matches(name, switched) and matches(name, "* remote* ? tcp"):
        return "the server should see the client's real address"
    if plain.seen(name, "peer") != ours.seen(name, "peer"):
        return "the peer addresses differ"
    if matches(name, "* neighbour ? *") and not ours.is_real(name):
        return "the neighbour's own connection should arrive"
    return None


def compare(sites, reaches, switched=""):
    """Assert that both servers are reached by the same clients, and see the same addresses.

    reaches     what must arrive under the plain runtime: the case's own control
    switched    what must have a host socket if it arrives; if empty, nothing may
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

    lines = [
        f"{name}: {faults[name]}\n    plain: {plain.story(name)}\n    b4ns: {ours.story(name)}"
        for name in names
    ]
    if (theirs := plain.listeners()) != (own := ours.listeners()):
        lines.append(f"the listeners inside differ\n    plain: {theirs}\n    b4ns: {own}")
    assert not lines, "\n".join(["", *lines])
    assert f"0.0.0.0 {FIRST_PORT}" in own and f"tcp {FIRST_PORT}" in own
    assert not switched or any(ours.switched(name) for name in ours if matches(name, switched))
