# SPDX-License-Identifier: MIT
"""b4ns-dns: which containers get a relay, and what their own resolv.conf can change."""

import os

import pytest
from conformance.datagrams import Guest, arrivals, udp
from harness import hidden, installed
from resolving import (
    LOOKUP,
    QUERY,
    STUB,
    asks,
    fake_stub,
    naming,
    own_etc,
    resolves,
    start_resolver,
)


def absent(_path):
    pass


@pytest.mark.parametrize(
    ("way", "options", "make"),
    [
        ("crun", {}, None),
        ("crun", {}, absent),
        ("runc", {}, absent),
        ("crun-eight", {}, None),
        ("crun", {"uid": 1000}, naming("198.51.100.9")),
        ("runc", {"uid": 1000}, naming("2001:db8:1::9")),
    ],
    ids=["the host's file", "none", "none, runc", "eight calls", "its own", "its own, runc"],
)
def test_containers_first_call_may_be_a_lookup(lab, way, options, make):
    start_resolver(lab, STUB)
    guest = Guest(lab.way(way, **options).spawn, edit=make and own_etc(lab, make))
    assert resolves(guest)
    assert guest(LOOKUP.format("AF_INET6")) == [lab.remote.ipv6]


@pytest.mark.parametrize("address", ["127.0.0.54", "::1", "192.0.2.1", "2001:db8::1"])
def test_containers_file_does_not_choose_the_destination(lab, address):
    stub, chosen = fake_stub(lab), udp(lab.host, address, 53)
    asks(Guest(lab.way("native").spawn), address)
    assert arrivals(lab.host, chosen) == [QUERY]

    guest = asks(Guest(lab.way("crun").spawn, edit=own_etc(lab, naming(address))), address)
    stub.sendto(*stub.recvfrom(512))
    assert guest("heard(s)") == (QUERY, address)
    assert arrivals(lab.host, chosen) == []


def link_to(target):
    return lambda path: path.symlink_to(target)


def through_link(path):
    naming("127.0.0.9")(path.with_name("real"))
    path.symlink_to("/etc/real")


def huge(path):
    naming("127.0.0.9")(path)
    os.truncate(path, 1 << 40)


@pytest.mark.parametrize(
    ("make", "relayed"),
    [
        (through_link, "127.0.0.9"),
        (huge, "127.0.0.9"),
        (os.mkfifo, "127.0.0.1"),
        (os.mkdir, "127.0.0.1"),
        (link_to("/dev/zero"), "127.0.0.1"),
        (link_to("/etc/resolv.conf"), "127.0.0.1"),
        (link_to("/proc/1/fd/0"), "127.0.0.1"),
        (link_to("../" * 20 + "run/lab/etc/resolv.conf"), "127.0.0.1"),
        (naming("\x1b[2J", "%s%n", "\0"), "127.0.0.1"),
    ],
    ids=["link", "huge", "FIFO", "directory", "device", "loop", "magic link", "escape", "garbage"],
)
def test_containers_odd_file(lab, make, relayed):
    lab.resolv_conf(f"nameserver {STUB}\n")
    way = lab.way("crun", edit=own_etc(lab, make))
    assert way.run(["ss", "-Hlnu"]).stdout.split()[3::5] == [f"{relayed}:53"]
    assert "warning" not in way.supervisor.process.stderr


@pytest.mark.parametrize("first", ["closed", "silent"])
def test_container_with_one_address_gets_to_the_hosts_next_resolver(lab, first):
    start_resolver(lab, STUB)
    lab.resolv_conf(f"nameserver 127.0.0.54\nnameserver {STUB}\n")
    if first == "silent":
        udp(lab.host, "127.0.0.54", 53)
    edit = own_etc(lab, lambda path: path.write_text("options timeout:1 attempts:5\n"))
    assert resolves(Guest(lab.way("crun").spawn, edit=edit))


@pytest.mark.parametrize("routes", [True, False], ids=["routes", "a bare link"])
def test_container_with_a_network_is_left_alone(lab, routes):
    lab.resolv_conf(f"nameserver {STUB}\nnameserver {lab.remote.ipv4}\n")
    pod, show = lab.bridge().attach(), ["sh", "-c", "ss -Hlnutx; ip rule; ip -br addr show lo"]
    if not routes:
        pod.ip("addr flush dev eth0")
    before = pod.run(show).stdout
    assert lab.way("crun", network=pod).run(show).stdout == before
    pod.ip("link del eth0")
    assert f"{STUB}:53" in lab.way("crun", network=pod).run(show).stdout


def test_container_runs_without_the_helper(lab):
    with hidden(installed("libexecdir") / "b4ns"):
        way = lab.way("crun")
        assert way.run(["ss", "-Hlnu"]).stdout == ""
    way.supervisor.process.expect("names may not resolve").expect("b4ns-dns")
