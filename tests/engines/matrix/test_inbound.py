# SPDX-License-Identifier: MIT
"""With b4ns enabled, a port of plain -p has the same clients, and its server sees the same ends.

Only a client from outside may show differently: with its real address.
"""

import prober
import pytest
from harness.process import TIMEOUT
from inbound import FIRST_PORT, Mappings, Site, compare
from world import DOCKER, ENGINES, NETWORKS, PODMAN_4, PODMAN_5, PODMANS, table

INSIDE = "wildcard self-address 4 *, dual-stack self-loopback 4 *, loopback self-loopback 4 *"
ON_HOST = f"{INSIDE}, wildcard host-loopback 4 tcp, dual-stack host-loopback 4 tcp"
FORWARDED = f"{ON_HOST}, wildcard remote 4 *, dual-stack remote 4 tcp, own remote 4 tcp"
PASTA = f"{FORWARDED}, dual-stack remote 6 tcp, ipv6-only remote 6 tcp"
ROOTLESSPORT = f"{FORWARDED}, wildcard remote 6 tcp"
NEIGHBOURS = "wildcard neighbour 4 *, dual-stack neighbour 4 *, own neighbour 4 *"
BRIDGE = f"{ROOTLESSPORT}, {NEIGHBOURS}"
DUAL_BRIDGE = f"{BRIDGE}, ipv6-only neighbour 6 *"

TAKEN = ", ".join(
    f"{bind} {client} ? tcp"
    for bind in ("wildcard", "dual-stack", "ipv6-only", "two-sockets")
    for client in ("remote*", "host-*")
)


@pytest.fixture
def both(world, sides, cleanup):
    """Calls a function with each side: before `b4nsctl enable podman`, and after it.

    No Podman command names a runtime, unless the test gives one. Docker's have to.
    """

    def call(function, runtime=None):
        plain, ours = sides
        if world.name == DOCKER:
            return [function(plain), function(ours)]
        plain.engine.runtime = ours.engine.runtime = runtime
        before = function(plain)
        cleanup.callback(world.engine.disable)
        world.engine.enable()
        return [before, function(ours)]

    return call


def neighbour(side, options):
    bridges = [option for option in options if option.removeprefix("--network=") in NETWORKS]
    return side.start(bridges) if bridges else None


def publishing(options, addresses=("",)):
    def site(side):
        mappings = Mappings(side, addresses)
        server = side.start([*options, *mappings.options])
        return Site(server, mappings, neighbour(side, options))

    return site


@pytest.mark.slow
@table(
    "options reaches",
    {
        "pasta": ([PODMAN_5], [], PASTA),
        "dual-stack": ([PODMAN_5], ["--network=dual"], DUAL_BRIDGE),
    },
)
def test_port_is_taken(both, options, reaches):
    compare(both(publishing(options)), reaches, TAKEN)


@pytest.mark.full
@table(
    "options reaches",
    {
        "slirp4netns": (PODMANS, "--network=slirp4netns", ROOTLESSPORT),
        "bridge": (PODMANS, "--network=bridge", BRIDGE),
        "dual-stack": ([PODMAN_4], "--network=dual", DUAL_BRIDGE),
        "internal": (PODMANS, "--network=internal", BRIDGE),
        "keep-id": (PODMANS, "--userns=keep-id", FORWARDED),
        "keep-id-bridge": (PODMANS, "--userns=keep-id --network=ipv4", BRIDGE),
        "auto": ([PODMAN_5], "--userns=auto", PASTA),
    },
)
def test_port_is_taken_on_other_networks(both, options, reaches):
    compare(both(publishing(options.split())), reaches, TAKEN)


NETWORK_KINDS = {
    "pasta": ([PODMAN_5], [], PASTA),
    "bridge": (PODMANS, ["--network=ipv4"], BRIDGE),
}


@pytest.mark.full
@table("options reaches", NETWORK_KINDS)
def test_two_host_ports_for_one(both, options, reaches):
    sites = both(publishing(options, ["", ""]))
    compare(sites, f"{reaches}, wildcard remote-2 4 *", TAKEN)


@pytest.mark.full
@table("options", {name: row[:2] for name, row in NETWORK_KINDS.items()})
def test_host_addresses(lab, both, options):
    sites = both(publishing(options, ["127.0.0.1", lab.host.ipv4, "0.0.0.0"]))
    compare(sites, f"{ON_HOST}, wildcard remote-2 4 *, wildcard remote-3 4 *", TAKEN)
    assert not sites[1].reached("wildcard remote 4 tcp")


@pytest.mark.full
@table("options reaches", NETWORK_KINDS)
def test_served_by_a_container_that_joined(both, options, reaches):
    def site(side):
        mappings = Mappings(side)
        owner = side.start([*options, *mappings.options])
        server = side.start([f"--network=container:{owner.name}"])
        return Site(server, mappings, neighbour(side, options))

    lost = (
        "* remote ? tcp, * host-address ? tcp, * self-via-host ? tcp",
        "the peer addresses differ",
        "a client shows with the container's address, where pasta keeps the real one",
    )
    link_local = (
        "* host-address 6 tcp",
        "the local addresses differ",
        "the host's own IPv6 address arrives as it is, where pasta makes it link-local",
    )
    compare(both(site), reaches, known=[] if options else [lost, link_local])


# Not on pasta: plain Podman can start the new one before the old one has released the ports.
@pytest.mark.full
@table("options reaches", {"bridge": NETWORK_KINDS["bridge"]})
def test_after_a_restart(both, options, reaches):
    def site(side):
        mappings = Mappings(side)
        server = side.start([*options, *mappings.options])
        server.restart()
        return Site(server, mappings, neighbour(side, options))

    compare(both(site), reaches, TAKEN)


@pytest.mark.full
@table("options reaches", NETWORK_KINDS)
def test_pod_stays_with_the_forwarder(both, options, reaches):
    def site(side):
        mappings = Mappings(side)
        server = side.start([side.pod([*options, *mappings.options])])
        return Site(server, mappings, neighbour(side, options))

    compare(both(site), reaches)


@pytest.mark.full
@table("options reaches", NETWORK_KINDS)
def test_another_runtime_stays_with_the_forwarder(both, options, reaches):
    compare(both(publishing(options), runtime="runc"), reaches)


@pytest.mark.full
@table("", {"bridge": ([DOCKER],)})
def test_docker_stays_with_the_forwarder(both):
    compare(both(publishing(["--network=ipv4"])), f"{FORWARDED}, {NEIGHBOURS}")


@pytest.mark.slow
@table("", {"bridge": (ENGINES,)})
def test_neighbour_of_a_port_in_b4ns_flags_arrives_from_its_own_address(lab, sides):
    side, network, port = sides[1], "--network=ipv4", sides[1].free_port()
    server = side.start([network, *side.flags(f"-p {port}:{FIRST_PORT}")])
    server.call("describe", "0.0.0.0", FIRST_PORT, False)
    (own,) = server.addresses()
    (inside,) = side.start([network]).call("visit", TIMEOUT, [(own, FIRST_PORT, "tcp")])
    with lab.remote.entered():
        (outside,) = prober.visit(TIMEOUT, [(lab.host.ipv4, port, "tcp")])

    assert outside["namespace"] == side.world.host_namespace != inside["namespace"]
    assert inside["peer"] == inside["source"]
