# SPDX-License-Identifier: MIT
"""Loads with a container at each end, on one node or on two.

A network is made once, and stays. Its supervisors and containers are new for each sample, and the
server's have the remote end's CPUs. Under b4ns, bench-load waits for its first shortcut, and then
fails if any connection's socket is still of the container's own network namespace.
"""

import contextlib
import functools
import ipaddress
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import harness
from peers.cluster import Etcd, table_path, table_size

from .commands import PORTS, load_argv, server_argv
from .contenders import (
    TIMEOUT,
    B4nsCrun,
    Native,
    NativeAgain,
    PlainBridge,
    Relay,
    Vxlan,
    forget_connections,
    on_cpus,
    printed_figure,
)

PUBLISH = f"--publish={PORTS[0]}-{PORTS[-1]}:{PORTS[0]}-{PORTS[-1]}"
UNUSED_SUBNET = ipaddress.ip_network("198.19.0.0/16")


class OneNode:
    """Two pods on one bridge."""

    def __init__(self, lab):
        first, second = self.bridges(lab)
        self.client, self.server = first.attach(2), second.attach(3)
        for pod in self.client, self.server:
            forget_connections(pod)
            forget_connections(pod.machine)

    def bridges(self, lab):
        return [lab.bridge(machine=lab.node())] * 2

    def flags(self, _node):
        return ["--handle-c2c-connections"]

    def reset(self):
        """Undoes what earlier samples left."""


class TwoNodes(OneNode):
    """A pod on each of two nodes, whose bridges have one subnet and no link between them."""

    def bridges(self, lab):
        return [lab.bridge(machine=lab.node()) for _ in range(2)]


class Overlay(TwoNodes):
    """The kernel's VXLAN, set up by the lab's root, joins the bridges."""

    def __init__(self, lab):
        super().__init__(lab)
        for pod in self.client, self.server:
            pod.ip("link set eth0 mtu 1450")  # leaves room for the outer headers

    def bridges(self, lab):
        bridges = super().bridges(lab)
        for near, far in bridges, bridges[::-1]:
            tunnel = f"vxlan id 1 remote {far.machine.ipv4} dstport 4789 dev eth0"
            near.machine.ip(f"link add vx0 type {tunnel}", f"link set vx0 netns {near.netns}")
            near.ip("link set vx0 master br0 up")
        return bridges


class Cluster(TwoNodes):
    """An etcd on a third node, which holds `entries` keys once the server's are among them."""

    def __init__(self, lab, entries):
        super().__init__(lab)
        # etcd's own defaults: the tests' quicker heartbeat would take CPU time from the loads.
        self.etcd = Etcd(lab).start("--heartbeat-interval=100", "--election-timeout=1000")
        self.others = entries - len(PORTS)
        keys = (f"{UNUSED_SUBNET[number]}:80" for number in range(self.others))
        self.etcd.put(dict.fromkeys(keys, f"{self.etcd.machine.ipv4}:80"))

    def flags(self, node):
        return self.etcd.flags(node)

    def reset(self):
        """An earlier server's keys may last until their lease ends."""
        for port in PORTS:
            self.etcd.delete(f"{self.server.ipv4}:{port}")
        for pod in self.client, self.server:
            table_path(pod.machine).unlink(missing_ok=True)


def await_entries(pod, count):
    """Until the pod's node knows exactly that many entries of other nodes."""
    what = f"a table of {count} remote entries"
    harness.wait_until(lambda: table_size(pod.machine) == count, what, TIMEOUT)


def small_cluster(lab):
    return Cluster(lab, 10)


def large_cluster(lab):
    return Cluster(lab, 10_000)


def on_host(_network, pod, argv, _flags):
    return pod.machine.spawn(argv)


def in_container(_network, pod, argv, _flags):
    return pod.lab.container("crun", argv, None, network=pod)


def under_b4ns(network, pod, argv, flags):
    return pod.lab.way("crun", [*network.flags(pod.machine), *flags], network=pod).spawn(argv)


# How the client and the server run.
ENDS = {
    Native: (on_host, on_host),
    NativeAgain: (on_host, on_host),
    B4nsCrun: (under_b4ns, under_b4ns),
    PlainBridge: (in_container, in_container),
    Vxlan: (in_container, in_container),
    Relay: (in_container, under_b4ns),
}


@functools.cache
def made_once(make, lab):
    return make(lab)


@dataclass(frozen=True)
class Pair:
    """A contender's two ends on a network."""

    contender: object
    network: OneNode

    def start_server(self):
        _, start = ENDS[type(self.contender)]
        argv = server_argv("0.0.0.0")
        with on_cpus(self.contender.remote_cpus):
            server = start(self.network, self.network.server, argv, [PUBLISH])
        return server.expect("\nready", TIMEOUT)

    def start_client(self, load, seconds):
        (start, _), pod = ENDS[type(self.contender)], self.network.server
        address = (pod.machine if start is on_host else pod).ipv4
        name = f"shortcut-{load}" if start is under_b4ns else load
        argv = load_argv(name, address, seconds)
        return start(self.network, self.network.client, argv, [])


def b4ns_has_ended():
    """Workers and their helpers outlive a sample for a moment, and keep its host ports."""
    for name in Path("/proc").glob("[0-9]*/comm"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if name.read_text().startswith("b4ns-"):
                return False
    return True


@dataclass(frozen=True)
class Networks:
    """What makes the network for each kind of contender that a load applies to."""

    makers: dict[type, Callable]

    def include(self, contender):
        return type(contender) in self.makers

    def pair(self, contender):
        harness.wait_until(b4ns_has_ended, "the end of the last sample's workers", TIMEOUT)
        return Pair(contender, made_once(self.makers[type(contender)], contender.lab))


ONE_NODE = Networks(dict.fromkeys([Native, NativeAgain, B4nsCrun, PlainBridge, Relay], OneNode))
TWO_NODES = Networks(
    dict.fromkeys([Native, NativeAgain, B4nsCrun], small_cluster) | {Vxlan: Overlay}
)
SMALL_CLUSTER = Networks({B4nsCrun: small_cluster})
LARGE_CLUSTER = Networks({B4nsCrun: large_cluster})


def stream(pair, seconds):
    if isinstance(pair.contender, B4nsCrun):
        pair.network.reset()
    pair.start_server()
    return printed_figure(pair.start_client("streams-1", seconds), seconds)


def connect(pair, seconds):
    cluster = pair.network
    cluster.reset()
    pair.start_server()
    await_entries(cluster.server, cluster.others)  # so that its node is at rest
    figure = printed_figure(pair.start_client("connect", seconds), seconds)
    await_entries(cluster.client, cluster.others + len(PORTS))
    return figure


def new_listener(pair, _seconds):
    """The client is already trying when the server starts, and knows nothing of it yet."""
    cluster = pair.network
    cluster.reset()
    client = pair.start_client("clock", 0).expect("connecting", TIMEOUT)
    await_entries(cluster.client, cluster.others)
    server = pair.start_server()
    return 1000 * (printed_figure(client) - printed_figure(server))
