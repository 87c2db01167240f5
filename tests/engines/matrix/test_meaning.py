# SPDX-License-Identifier: MIT
"""Under an engine, b4ns changes neither whether a connection is made nor where it ends."""

import pytest
from comparison import compare, expect, matches
from observers import PORT
from world import (
    DOCKER,
    ENGINES,
    LAN,
    OFF_LINK,
    OFF_LINK_6,
    PODMAN_4,
    PODMAN_5,
    PODMANS,
    SECOND_HOST,
    Side,
    flags,
    table,
)

pytestmark = pytest.mark.slow

OUT_4 = "off-link 4 *, lan 4 *"
OUT = f"{OUT_4}, off-link 6 tcp, off-link 6 udp, lan 6 tcp, lan 6 udp"
DNS = "dns 4 udp"
OUTSIDE = "off-link *, lan *, router *, host *, second-host *"
NET_ADMIN = ["--cap-add=NET_ADMIN", "--device=/dev/net/tun"]

TUNNEL = f"""
ip tuntap add vpn mode tun
ip link set vpn up
ip route add {OFF_LINK} dev vpn
ip route add {OFF_LINK_6} dev vpn || true"""
FIREWALL = f"""
nft 'add table inet own; add chain inet own out {{ type filter hook output priority 0; }}'
nft 'add rule inet own out ip daddr {OFF_LINK} drop'
nft 'add rule inet own out ip6 daddr {OFF_LINK_6} drop'"""
UNREACHABLE = f"ip route add unreachable {OFF_LINK}; ip route add unreachable {OFF_LINK_6}"
ROUTING_RULE = f"ip rule add to {OFF_LINK} prohibit; ip -6 rule add to {OFF_LINK_6} prohibit"
DIVERTED = {"reaches": "lan 4 *", "misses": "off-link *"}


def fast(survey):
    """All TCP that reached the outside was switched."""
    outside = {name for name in survey.reached() if matches(name, "off-link ? tcp, lan ? tcp")}
    assert outside, "nothing reached the outside"
    assert outside <= survey.switched(), f"not switched; reason: {survey.probe.left_alone()}"
    assert survey.probe.left_alone() is None


def alone(survey):
    """Nothing was switched, and the status says why."""
    assert not survey.switched()
    assert survey.probe.left_alone()


@table(
    "options reaches misses verdict",
    {
        "default": (PODMANS, "", f"{OUT}, {DNS}, host-by-name 4 tcp", "", fast),
        "default-bridge": ([DOCKER], "", f"{OUT_4}, {DNS}, on-bridge *", "off-link 6 *", fast),
        "host-gateway": (
            [DOCKER],
            "--add-host=host.containers.internal:host-gateway",
            "host-by-name 4 ping",
            "host-by-name *",
            fast,
        ),
        "keep-id": (PODMANS, "--userns=keep-id", "off-link ? tcp, off-link ? udp", "", fast),
        "keep-id-bridge": (PODMANS, "--userns=keep-id --network=ipv4", "on-ipv4 4 tcp", "", fast),
        "bridge": (PODMANS, "--network=bridge", f"{OUT_4}, on-bridge *", "off-link 6 *", fast),
        "ipv4": (ENGINES, "--network=ipv4", f"{OUT_4}, {DNS}, on-ipv4 *", "off-link 6 *", fast),
        "dual-stack": ([PODMAN_5], "--network=dual", f"{OUT}, {DNS}, on-dual *", "", fast),
        # The container has an IPv6 default route, but the namespace of the bridges has none.
        "ipv6-inside": ([PODMAN_4, DOCKER], "--network=dual", "on-dual *", "off-link 6 *", fast),
        "two-networks": (PODMANS, "--network=ipv4,dual", "on-ipv4 *, on-dual *", "", fast),
        "internal": (ENGINES, "--network=internal", "on-internal *", OUTSIDE, alone),
        "none": (ENGINES, "--network=none", "", "*", alone),
        "slirp4netns": ([PODMAN_5], "--network=slirp4netns", f"{OUT}, {DNS}", "", fast),
        "slirp4netns-without-ipv6": (
            PODMANS,
            "--network=slirp4netns:enable_ipv6=false",
            OUT_4,
            "off-link 6 *",
            fast,
        ),
        "slirp4netns-host-loopback": (
            PODMANS,
            "--network=slirp4netns:allow_host_loopback=true",
            f"{OUT}, slirp-host 4 tcp",
            "",
            fast,
        ),
        "slirp4netns-outbound-addr": (
            PODMANS,
            f"--network=slirp4netns:outbound_addr={SECOND_HOST}",
            "off-link 4 tcp",
            "",
            alone,
        ),
        "pasta-no-tcp": ([PODMAN_5], "--network=pasta:--no-tcp", "lan ? udp", "* tcp", alone),
        "pasta-ipv4": ([PODMAN_5], "--network=pasta:-4", OUT_4, "* 6 *", fast),
        "pasta-outbound": ([PODMAN_5], f"--network=pasta:-o,{SECOND_HOST}", OUT_4, "", alone),
        "pasta-map-gw": ([PODMAN_5], "--network=pasta:--map-gw", "router 4 tcp", "", fast),
        "net-admin": (ENGINES, "--cap-add=NET_ADMIN", OUT_4, "", alone),
    },
)
def test_network(sides, options, reaches, misses, verdict):
    verdict(compare([side.start(options.split()) for side in sides], reaches, misses))


@table(
    "options reaches misses verdict",
    {
        "default": ([PODMAN_4], [], OUT, "", fast),
        "ipv4": ([PODMAN_4], ["--network=ipv4"], OUT_4, "off-link 6 *", fast),
        "internal": ([PODMAN_4], ["--network=internal"], "on-internal *", OUTSIDE, alone),
        "none": ([PODMAN_4], ["--network=none"], "", "*", alone),
    },
)
def test_network_over_crun(world, cleanup, options, reaches, misses, verdict):
    probes = [Side(world, runtime, cleanup).start(options) for runtime in ("crun", "b4ns-oci")]
    verdict(compare(probes, reaches, misses))


@table(
    "options reaches misses verdict",
    {
        "default": (PODMANS, [], OUT, "", fast),
        "bridge": ([PODMAN_4], ["--network=ipv4"], f"{OUT_4}, on-ipv4 *", "off-link 6 *", fast),
        "internal": ([PODMAN_5], ["--network=internal"], "on-internal *", OUTSIDE, alone),
        "none": ([PODMAN_5], ["--network=none"], "", "*", alone),
    },
)
def test_pod(sides, options, reaches, misses, verdict):
    verdict(compare([side.start([side.pod(options)]) for side in sides], reaches, misses))


@table(
    "options step reaches misses",
    {
        "default": (PODMANS, [], "", OUT_4, ""),
        "none": (PODMANS, ["--network=none"], "", "", "*"),
        "step-with-none": ([PODMAN_5], [], "--network=none", "", "*"),
    },
)
def test_build(sides, options, step, reaches, misses):
    survey = compare([side.build(options, step) for side in sides], reaches, misses)
    assert ("off-link 4 tcp" in survey.switched()) == bool(reaches)


@table("", {"bridge": ([DOCKER],)})
def test_bridge_without_masquerading(world, sides):
    option = "--opt=com.docker.network.bridge.enable_ip_masquerade=false"
    world.engine.run(["network", "create", option, "unmasked"])
    probes = [side.start(["--network=unmasked"]) for side in sides]
    assert compare(probes, only=OUTSIDE)["off-link 4 tcp"].error


@table("", {"bridge": ([DOCKER],)})
def test_dockers_user_chain_drops_for_old_and_new_containers(world, sides, cleanup):
    running = [side.start() for side in sides]
    fast(compare(running, OUT_4, only=OUT_4))
    rule = ["DOCKER-USER", "--destination", OFF_LINK, "--jump", "DROP"]
    world.engine.inside(["iptables", "--insert", *rule])
    cleanup.callback(world.engine.inside, ["iptables", "--delete", *rule])
    compare(running, **DIVERTED)
    compare([side.start() for side in sides], **DIVERTED)


@table("script", {"tunnel": ([PODMAN_5, DOCKER], TUNNEL), "firewall": (PODMANS, FIREWALL)})
def test_container_diverts_its_own_traffic(sides, script):
    probes = [side.start(NET_ADMIN) for side in sides]
    compare(probes, OUT_4, only=OUT_4)
    for probe in probes:
        probe.inside(script)
    alone(compare(probes, **DIVERTED))


@table("script", {"tunnel": (PODMANS, TUNNEL), "firewall": ([PODMAN_5, DOCKER], FIREWALL)})
def test_app_joins_a_sidecar_that_diverts(sides, script):
    probes = []
    for side in sides:
        sidecar = side.start(NET_ADMIN)
        sidecar.inside(script)
        probes.append(side.start([f"--network=container:{sidecar.name}"]))
    alone(compare(probes, **DIVERTED))


@table(
    "script exits",
    {
        "tunnel": ([PODMAN_5, DOCKER], TUNNEL, False),
        "firewall": ([PODMAN_4], FIREWALL, False),
        "tunnel-and-exits": ([PODMAN_5], TUNNEL, True),
        "firewall-and-exits": (ENGINES, FIREWALL, True),
    },
)
def test_sidecar_joins_a_running_app_and_diverts(sides, script, exits):
    probes = [side.start() for side in sides]
    fast(compare(probes, OUT_4, only=OUT_4))
    for probe in probes:
        sidecar = probe.side.start([f"--network=container:{probe.name}", *NET_ADMIN])
        sidecar.inside(script)
        if exits:
            sidecar.hang_up()
            probe.side.engine.run(["wait", sidecar.name])
    survey = compare(probes, **DIVERTED)
    if script == FIREWALL or not exits:
        alone(survey)


@table("script", {"tunnel": ([PODMAN_4], TUNNEL), "firewall": ([PODMAN_5], FIREWALL)})
def test_sidecar_diverts_a_pod_and_exits_before_the_app_starts(sides, script):
    probes = []
    for side in sides:
        pod = side.pod()
        side.engine.run(["run", "--rm", pod, *NET_ADMIN, *side.engine.image(), "sh", "-ec", script])
        probes.append(side.start([pod]))
    compare(probes, **DIVERTED)


@table(
    "script",
    {
        "tunnel": ([PODMAN_4], TUNNEL),
        "unreachable": ([PODMAN_5, DOCKER], UNREACHABLE),
        "routing-rule": ([PODMAN_5], ROUTING_RULE),
        "firewall": ([PODMAN_5, DOCKER], FIREWALL),
    },
)
def test_diverted_from_outside_while_running(sides, script):
    probes = [side.start() for side in sides]
    fast(compare(probes, OUT_4, only="off-link *, lan *"))
    for probe in probes:
        probe.outside(script)
    survey = compare(probes, **DIVERTED)
    if script == FIREWALL:
        alone(survey)


def rewire(probes, command, network):
    for probe in probes:
        probe.side.engine.run(["network", command, network, probe.name])


@table("", {"internal": (ENGINES,)})
def test_connect_opens_and_disconnect_closes(sides):
    probes = [side.start(["--network=internal"]) for side in sides]
    alone(compare(probes, "on-internal *", OUTSIDE))
    rewire(probes, "connect", "ipv4")
    fast(compare(probes, f"{OUT_4}, on-ipv4 *, on-internal *"))
    rewire(probes, "disconnect", "ipv4")
    alone(compare(probes, "on-internal *", OUTSIDE))


@table("", {"bridge": (ENGINES,)})
def test_disconnect_closes_and_connect_opens(sides):
    probes = [side.start(["--network=ipv4"]) for side in sides]
    fast(compare(probes, OUT_4))
    rewire(probes, "disconnect", "ipv4")
    compare(probes, misses=OUTSIDE)
    rewire(probes, "connect", "internal")
    compare(probes, "on-internal *", OUTSIDE)
    rewire(probes, "connect", "dual")
    compare(probes, f"{OUT_4}, on-dual *")


@table("", {"bridge": (ENGINES,)})
def test_network_made_while_running_stays_the_engines(world, sides, cleanup):
    probes = [side.start(["--network=ipv4"]) for side in sides]
    world.destinations["on-later"] = ["10.70.9.2"]
    cleanup.callback(world.destinations.pop, "on-later")
    before = compare(probes, "on-later *", only="on-later *")
    world.add_network("later", ["--subnet=10.70.9.0/24"])
    assert world.destinations["on-later"] == [before["on-later 4 tcp"].observation.at]
    survey = compare(probes, OUT_4)
    fast(survey)
    assert "on-later 4 tcp" not in survey.switched()


@table(
    "options reaches misses verdict",
    {
        "default": (ENGINES, [], OUT_4, "", fast),
        "internal": ([PODMAN_5], ["--network=internal"], "on-internal *", OUTSIDE, alone),
    },
)
def test_restart(sides, options, reaches, misses, verdict):
    probes = [side.start(options) for side in sides]
    for probe in probes:
        probe.restart()
    verdict(compare(probes, reaches, misses))


CLOSED = {
    "none": (ENGINES, "--network=none"),
    "internal": ([PODMAN_5, DOCKER], "--network=internal"),
    "no-tcp": ([PODMAN_5], "--network=pasta:--no-tcp"),
}
SOME_TCP = "off-link ? tcp, lan ? tcp, second-host ? tcp"


@table("network", CLOSED)
@pytest.mark.parametrize(
    ("own", "reaches"),
    [(f"--allow {OFF_LINK}", "off-link 4 tcp"), ("--allow any", SOME_TCP)],
    ids=["one-address", "any"],
)
def test_own_allow_opens_a_closed_network(sides, network, own, reaches):
    probe = sides[1].start([network, *flags(own)])
    # On an internal network, names are the engine's to answer or not.
    names = "" if "internal" in network else f", {DNS}"
    expect(probe, reaches + names, only=SOME_TCP + names)


def connect_to_host(lab, port):
    with lab.remote.socket() as sock:
        sock.connect((lab.host.ipv4, port))
        sock.send(b"hello")
        return sock.recv(100)


@table("network", CLOSED)
def test_own_port_and_route_open_only_themselves(lab, sides, network):
    port = sides[1].free_port()
    own = f"-p {port}:7000 --route {OFF_LINK}:{PORT}->{LAN}:{PORT}"
    probe = sides[1].start([network, *flags(own)])
    survey = expect(probe, "off-link 4 tcp", only=SOME_TCP)
    assert survey["off-link 4 tcp"].observation.at == LAN
    probe.call("echo", 7000)
    assert connect_to_host(lab, port) == b"hello"


@table("network", CLOSED)
def test_settings_for_all_open_nothing(world, sides, cleanup, network):
    port = sides[1].free_port()
    route = f"--route={OFF_LINK}:{PORT}={LAN}:{PORT}"
    cleanup.enter_context(world.settings(f"--allow=0.0.0.0/0,::/0 --publish={port}:7000 {route}"))
    probes = [side.start([network]) for side in sides]
    assert not compare(probes, misses=SOME_TCP, only=f"{SOME_TCP}, {DNS}").switched()
    probes[1].call("echo", 7000)
    with pytest.raises(ConnectionRefusedError):
        connect_to_host(world.lab, port)


@table("", {"default": ([PODMAN_5, DOCKER],)})
def test_allow_any_switches_in_spite_of_net_admin(sides):
    probes = [side.start([*NET_ADMIN, *side.flags("--allow any")]) for side in sides]
    fast(compare(probes, OUT_4, only=OUT_4))
