# SPDX-License-Identifier: MIT
"""Container networks, and more machines to put them on.

    bridge = lab.bridge(subnet=0, machine=lab.host)
    pod = bridge.attach()               a network namespace with eth0 on the bridge
    lab.way("crun", flags, network=pod)                     each spawn joins the pod
    lab.container("crun", argv, seccomp, network=pod)       with seccomp None: no b4ns

A bridge is br0, 198.18.SUBNET.1/24 and 2001:db8:b:SUBNET::1/64, in a namespace of its own
that leads nowhere. Bridges may have the same subnet. Pods count from .2, or take
attach(number), and have their addresses and a default route before anything runs in them.
As under Podman, a machine's pods and their containers share one user namespace of the
unprivileged user's. Any number of containers may join one pod.

    node = lab.node()                   one more machine, with its own .runtime_dir
    lab.supervisor(flags, machine=node), lab.way(name, flags, machine=node)

Nodes are 198.51.100.N/24 and 2001:db8:1::N/64 from N = 1, on eth0. They share one LAN,
which lab.host and lab.remote are not on, and have no default route. A way or container
with a network runs on that network's machine.

Bridges, pods and nodes are all Machines (see machine.py): pod.ipv4, pod.serve() for a plain
process, pod.socket(), pod.listeners(), pod.nft("table inet t { ... }"), and so on.
"""

import itertools

from .machine import Machine


class Switch(Machine):
    """A namespace with br0, which has an address only if `number` is given."""

    def __init__(self, lab, prefixes, number=None):
        super().__init__(lab, lab.unique("switch").name, number, prefixes)
        self.ip("link add br0 type bridge mcast_snooping 0")
        self.bring_up("br0")

    def plug(self, machine):
        port = self.lab.unique("port").name
        self.ip(
            f"link add {port} type veth peer name eth0 netns {machine.netns}",
            f"link set {port} master br0 up",
        )
        machine.bring_up("eth0")
        for end, link in (machine, "eth0"), (self, port), (self, "br0"):
            end.await_carrier(link)
        return machine


class Lan(Switch):
    def __init__(self, lab):
        super().__init__(lab, ("198.51.100.", "2001:db8:1::"))
        self._numbers = itertools.count(1)

    def node(self):
        number = next(self._numbers)
        node = Machine(self.lab, f"node{number}", number, self.prefixes)
        node.runtime_dir = self.lab.mkdir(self.lab.unique("run"), 0o700)
        return self.plug(node)


class Bridge(Switch):
    def __init__(self, lab, subnet=0, machine=None):
        super().__init__(lab, (f"198.18.{subnet}.", f"2001:db8:b:{subnet}::"), 1)
        self.machine = machine or lab.host
        self._numbers = itertools.count(2)

    def attach(self, number=None):
        script = "echo made; exec cat"
        holder = self.machine.spawn([*self.machine.engine, "unshare", "--net", "sh", "-c", script])
        name, number = self.lab.unique("pod").name, number or next(self._numbers)
        pod = Machine(self.lab, name, number, self.prefixes, holder.expect("made").pid)
        pod.machine = self.machine
        self.plug(pod).ip(*(f"route add default via {self.address(v)}" for v in (4, 6)))
        return pod
