# SPDX-License-Identifier: MIT
"""An egress rule holds for everything that a container sends, or the container does not run."""

import contextlib
import re
import socket
import sys

import pytest
from comparison import compare
from observers import PORT, new_token
from world import (
    DOCKER,
    ENGINES,
    LAN,
    LAN_6,
    OFF_LINK,
    OFF_LINK_6,
    PODMAN_4,
    PODMAN_5,
    PODMANS,
    Side,
    flags,
    table,
)

pytestmark = pytest.mark.slow

OUT_4 = "off-link 4 *, lan 4 *"
DENY_ALL = "--deny 0.0.0.0/0 --deny ::/0"
DENY_LAN = f"--deny {LAN} --deny {LAN_6}"
ALLOW_OFF_LINK = f"--allow {OFF_LINK}"

NETWORKS = {
    "slirp4netns": ([PODMAN_4], "--network=slirp4netns"),
    "pasta": ([PODMAN_5], "--network=pasta"),
    "bridge": (ENGINES, "--network=dual"),
}
# One kind of network for each engine.
DEFAULTS = NETWORKS | {"bridge": ([DOCKER], "--network=dual")}
# Where the engine has no way out for IPv6, a container's own --allow would open one.
WITH_IPV6 = NETWORKS | {"bridge": ([PODMAN_5], "--network=dual")}
NEIGHBOURS = "* at on-dual"


def on(networks, name, *values):
    """Rows for a table: one for each of these networks."""
    return {f"{kind}-{name}": (*network, *values) for kind, network in networks.items()}


def start(sides, options, own):
    return [side.start([*options, *side.flags(own)]) for side in sides]


@table(
    "network own denied spared",
    on(NETWORKS, "deny-all", DENY_ALL, "*", "")
    | on(NETWORKS, "deny-host", "--deny host", "* at host", "")
    | on(DEFAULTS, "deny-port", f"--deny {OFF_LINK}:{PORT} --deny {LAN}:1", "off-link 4 ??p", "")
    | on(NETWORKS, "allow", ALLOW_OFF_LINK, "*", f"off-link 4 *, dns *, {NEIGHBOURS}")
    | on(
        WITH_IPV6, "allow-ipv6", f"--allow {OFF_LINK_6}", "*", f"off-link 6 *, dns *, {NEIGHBOURS}"
    )
    | on(DEFAULTS, "allow-port", f"--allow {LAN}:{PORT}", "*", f"lan 4 ??p, dns *, {NEIGHBOURS}")
    | on(NETWORKS, "no-dns", f"{ALLOW_OFF_LINK} --dns->false", "*", f"off-link 4 *, {NEIGHBOURS}"),
)
def test_reaches_what_the_rules_allow(sides, network, own, denied, spared):
    survey = compare(start(sides, [network], own), OUT_4, denied=denied, spared=spared)
    outside = set(survey.named("off-link ? tcp, lan ? tcp"))
    assert survey.reached() & outside <= survey.switched()


@table(
    "options",
    {
        "keep-id": (PODMANS, "--userns=keep-id"),
        "keep-id-bridge": (PODMANS, "--userns=keep-id --network=dual"),
        "host-loopback": (PODMANS, "--network=slirp4netns:allow_host_loopback=true"),
        "map-gw": ([PODMAN_5], "--network=pasta:--map-gw"),
        "left-alone": ([PODMAN_5], "--network=pasta:-o,192.0.2.1"),
    },
)
def test_rules_hold_on_other_kinds(sides, options):
    probes = start(sides, options.split(), f"--deny host {DENY_LAN}")
    compare(probes, "off-link 4 ??p, lan 4 ??p", denied="lan *, * at host")


@table(
    "network", {"slirp4netns": NETWORKS["slirp4netns"], "bridge": ([PODMAN_4], "--network=dual")}
)
def test_rules_hold_over_crun(world, cleanup, network):
    sides = [Side(world, runtime, cleanup) for runtime in ("crun", "b4ns-oci")]
    compare(start(sides, [network], DENY_LAN), OUT_4, denied="lan *")


@table("network", {"bridge": (ENGINES, "dual"), "internal": ([PODMAN_5], "internal")})
def test_deny_holds_for_a_neighbour(world, sides, network):
    own = " ".join(f"--deny {address}" for address in world.destinations[f"on-{network}"])
    compare(
        start(sides, [f"--network={network}"], own), f"on-{network} *", denied=f"on-{network} *"
    )


@table("", {"pod": (PODMANS,)})
def test_rules_hold_in_a_pod(sides):
    probes = [side.start([side.pod(), *side.flags(DENY_LAN)]) for side in sides]
    compare(probes, OUT_4, denied="lan *")


@table("network", DEFAULTS)
def test_settings_for_all_come_before_own_flags(world, sides, cleanup, network):
    cleanup.enter_context(world.settings(f"--deny={LAN},{LAN_6}"))
    probes = start(sides, [network], f"--allow {LAN} --allow 0.0.0.0/0 --allow ::/0")
    compare(probes, OUT_4, denied="lan *", only="off-link 4 *, lan *")


@table("", {"default": (PODMANS,)})
def test_settings_for_all_hold_in_a_build(world, sides, cleanup):
    cleanup.enter_context(world.settings(f"--deny={LAN},{LAN_6}"))
    compare([side.build() for side in sides], OUT_4, denied="lan *")


@table("network", NETWORKS)
def test_naming_the_device_or_a_published_port_passes_no_rule(sides, network):
    probes = []
    for side in sides:
        ports = [f"--publish={side.free_port()}:7000/{protocol}" for protocol in ("tcp", "udp")]
        probes.append(side.start([network, *ports, *side.flags(DENY_LAN)]))
    for way in {"device": probes[0].device()}, {"source_port": 7000}:
        compare(probes, "lan 4 ??p", denied="lan *", only="lan *", **way)


@table("network", NETWORKS)
def test_answers_to_incoming_traffic_pass(lab, sides, network):
    port = sides[1].free_port()
    ports = [f"--publish={port}:7000/{protocol}" for protocol in ("tcp", "udp")]
    probe = sides[1].start([network, *ports, *flags(DENY_ALL)])
    probe.call("echo", 7000)
    for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
        with lab.remote.socket(type=kind) as sock:
            sock.connect((lab.host.ipv4, port))
            sock.send(b"hello")
            assert sock.recv(100) == b"hello"


SEND_FIRST = """
import contextlib, socket, sys
for address, token in zip(sys.argv[2::2], sys.argv[3::2]):
    with contextlib.suppress(PermissionError):
        socket.socket(type=socket.SOCK_DGRAM).sendto(token.encode(), (address, int(sys.argv[1])))
sys.stdin.read()
"""


@table("option", NETWORKS | {"keep-id": (PODMANS, "--userns=keep-id")})
def test_rules_hold_before_the_first_trapped_call(world, sides, option):
    denied, allowed = new_token(), new_token()
    engine, seen = sides[1].engine, world.observers.observations
    program = [sys.executable, "-ISc", SEND_FIRST, PORT, LAN, denied, OFF_LINK, allowed]
    run = engine.spawn(["run", "--rm", "-i", option, *flags(DENY_LAN), *engine.image(), *program])
    world.observers.serve_until(lambda: allowed in seen or run.returncode is not None)
    run.wait(check=True)
    assert allowed in seen and denied not in seen


@table("options", {"granted": ([DOCKER], []), "added": (PODMANS, ["--cap-add=NET_RAW"])})
def test_packet_sockets_are_refused_only_with_rules(sides, options):
    script = f"{sys.executable} -ISc 'import socket as s; s.socket(s.AF_PACKET, s.SOCK_RAW)'"
    sides[1].start(options).inside(script)
    probes = start(sides, options, DENY_LAN)
    assert "[Errno 1]" in probes[1].inside(f"{script} || true")
    compare(probes, OUT_4, denied="lan *", only=OUT_4)


@table("network", DEFAULTS)
def test_rules_hold_after_a_restart(sides, network):
    probes = start(sides, [network], DENY_LAN)
    probes[1].restart()
    compare(probes, OUT_4, denied="lan *")


@table("", {"bridge": (ENGINES,)})
def test_allow_spares_a_network_only_while_connected(sides):
    probes = start(sides, ["--network=dual"], ALLOW_OFF_LINK)
    spared = f"off-link 4 *, dns *, {NEIGHBOURS}"
    for command, neighbours in ("connect", ", * at on-ipv4"), ("disconnect", ""):
        for probe in probes:
            probe.side.engine.run(["network", command, "ipv4", probe.name])
        eventually(compare, probes, OUT_4, denied="*", spared=spared + neighbours)


def eventually(check, *arguments, **options):
    """The firewall follows a change a moment after it is made, so allow for one failure."""
    with contextlib.suppress(AssertionError):
        return check(*arguments, **options)
    return check(*arguments, **options)


@table("network", DEFAULTS)
def test_deny_host_covers_an_address_added_later(world, sides, cleanup, network):
    address, host = "203.0.113.9", world.lab.host
    world.destinations["newcomer"] = [address]
    cleanup.callback(world.destinations.pop, "newcomer")
    probes = start(sides, [network], "--deny host")
    compare(probes, "newcomer *", only="newcomer *")
    host.ip(f"addr add {address}/32 dev lo")
    cleanup.callback(host.ip, f"addr del {address}/32 dev lo")
    eventually(compare, probes, "newcomer *", denied="* at host", only="newcomer *")


def run(side, options):
    image = side.engine.image()
    return side.engine.run(["run", "--rm", *options, *image, "echo", "ran"], check=False)


def assert_refused(side, options, cause):
    process = run(side, options)
    assert process.returncode != 0 and "ran" not in process.stdout, process
    assert re.search(cause, process.stderr), process


@table(
    "options cause",
    {
        "privileged": (ENGINES, lambda side: ["--privileged"], "privileged"),
        # Podman itself refuses the container's own flags, as it does any network sysctl.
        "host-network": (ENGINES, lambda side: ["--network=host"], "host's network|set to host"),
        "net-admin": (ENGINES, lambda side: ["--cap-add=NET_ADMIN"], "CAP_NET_ADMIN"),
        "sharing-with-net-admin": (
            ENGINES,
            lambda side: [f"--network=container:{side.start(['--cap-add=NET_ADMIN']).name}"],
            "CAP_NET_ADMIN",
        ),
    },
)
def test_refused_where_rules_cannot_hold(world, sides, options, cause):
    side = sides[1]
    options = options(side)
    assert run(side, options).stdout == "ran\n"
    assert_refused(side, [*options, *flags(DENY_LAN)], cause)
    with world.settings(f"--deny={LAN}"):
        assert_refused(side, options, cause)


@table(
    "options cause",
    {
        "net-admin": (ENGINES, ["--cap-add=NET_ADMIN"], "CAP_NET_ADMIN"),
        "other-rules": (ENGINES, flags(f"--deny {OFF_LINK}"), "different rules"),
    },
)
def test_refused_to_join_a_network_that_has_rules(sides, options, cause):
    side = sides[1]
    shared = f"--network=container:{side.start(flags(DENY_LAN)).name}"
    assert run(side, [shared, *flags(DENY_LAN)]).stdout == "ran\n"
    assert_refused(side, [shared, *options], cause)
