# SPDX-License-Identifier: MIT
"""Egress rules apply to a container on another node, and to that node's own address."""

from peers.test_across_nodes import Site


def test_container_and_its_node_must_both_pass_the_rules(etcd):
    there = Site(etcd, 2, "-p8080:80")
    there.serve(80, 8080)
    pod, node = f"{there.pod.ipv4}:80", f"{there.node.ipv4}:8080"
    # Without a shortcut the destination is an ordinary one, to which no node has a route.
    for flag, outcome in [
        (f"--allow={pod},{node}", "{here} " + pod.replace(":", " ")),
        (f"--deny={pod}", "EACCES"),
        (f"--allow={node}", "EACCES"),
        (f"--deny={node}", "ENETUNREACH"),
        (f"--allow={pod}", "ENETUNREACH"),
    ]:
        here = Site(etcd, 1, flag)
        here.learn(there.pod.ipv4, 80)
        assert here.connect_to(there.pod.ipv4, 80) == outcome.format(here=here.node.ipv4), flag
