# SPDX-License-Identifier: MIT
"""On a network of the container's own, egress rules hold for what no trapped call shows."""

import errno
import os
import platform
import random
import shutil
import signal
import socket
import struct
from pathlib import Path

import pytest
from harness import installed, wait_until
from harness.observe import each_runtime, keeper_of, kill_for_good, python, worker_of
from isolation.syscall_agent import I386, SyscallAgent
from sender import OUTSIDE, PORT, SENDER, heard, listener, send, tables, udp

AF_XDP, SOCK_PACKET = 44, 10


@each_runtime
@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("kind", ["udp", "device"])
@pytest.mark.parametrize("denied", [True, False], ids=["denied", "control"])
def test_the_first_datagram_is_under_the_rules(lab, bridge, pod, runtime, version, kind, denied):
    sock = listener(bridge)
    rule = f"--deny=[{OUTSIDE[version]}]:{PORT if denied else PORT + 1}"
    container = lab.way(runtime, [rule], network=pod).spawn(SENDER)
    assert send(container, (kind, OUTSIDE[version], PORT)) == ["EPERM" if denied else "sent"]
    assert heard(sock) != denied


@pytest.mark.parametrize("seed", range(6))
def test_the_firewall_agrees_with_the_policy(lab, bridge, pod, seed):
    """A connect is judged by the library and a datagram by nftables, under random rules."""
    chance = random.Random(seed)
    addresses = [*OUTSIDE.values(), "203.0.113.8", "2001:db8:f::1:7", pod.ipv4, pod.ipv6]
    addresses += [bridge.ipv4, bridge.ipv6, lab.host.ipv4, lab.host.ipv6, "10.0.2.2", "10.0.2.3"]
    ports = [53, 79, 80, 81, 65535]

    def rule():
        address = chance.choice(addresses)
        bits = chance.choice([0, 32, 63, 111, 128] if ":" in address else [0, 9, 24, 29, 32])
        where = chance.choice([*[f"[{address}]/{bits}"] * 6, "host", "any"])
        suffix = chance.choice(["", ":53", ":80", ":80-81", ":1-79", ":81-65535"])
        return f"--{chance.choice(['allow', 'deny'][seed % 3 == 0 :])}={where}{suffix}"

    flags = [*(rule() for _ in range(3)), f"--dns={seed % 2 == 0}"]
    own = " ".join(rule() for _ in range(4))
    container = lab.way("crun", flags, network=pod).spawn(SENDER, metadata=own)
    targets = [(address, port) for address in addresses for port in ports]
    connects, datagrams = (
        send(container, *((kind, *target) for target in targets)) for kind in ("tcp", "udp")
    )
    denied = {t for t, outcome in zip(targets, connects, strict=True) if outcome == "EACCES"}
    dropped = {t for t, outcome in zip(targets, datagrams, strict=True) if outcome == "EPERM"}
    assert denied == dropped, (flags, own)
    assert 0 < len(denied) < len(targets)


@pytest.mark.parametrize(
    ("rule", "outcomes"),
    [
        ("--deny=any/udp", ["sent", "EPERM"]),
        (f"--deny=any:{PORT}/TCP", ["EACCES", "sent"]),
        ("--allow=any/tcp", ["sent", "EPERM"]),
        (f"--allow=any:{PORT}/udp", ["EACCES", "sent"]),
    ],
)
def test_a_rule_for_one_protocol_does_not_match_the_other(lab, pod, rule, outcomes):
    container = lab.way("crun", [rule], network=pod).spawn(SENDER)
    for address in OUTSIDE.values():
        assert send(container, ("tcp", address, PORT), ("udp", address, PORT)) == outcomes


def test_the_largest_policy_fits(lab, pod):
    rules = (f"deny 10.{n >> 8}.{n & 255}.1:80\n" for n in range(65536))
    config = lab.write("rules", "".join(rules))
    container = lab.way("crun", ["--config", config], network=pod).spawn(SENDER)
    requests = [("udp", address, 80) for address in ("10.0.0.1", "10.255.255.1", "10.255.255.2")]
    assert send(container, *requests) == ["EPERM", "EPERM", "sent"]


def test_a_denied_client_gets_its_answers(lab, bridge, pod):
    echo = """
sock = socket.socket(type=socket.SOCK_DGRAM)
sock.bind(("", 80))
print("ready")
data, client = sock.recvfrom(100)
sock.sendto(data, client)
sock.sendto(data, (client[0], client[1] + 1))
"""
    server = lab.way("crun", ["--deny=any"], network=pod).spawn(python(echo)).expect("ready")
    client = bridge.socket(type=socket.SOCK_DGRAM)
    client.sendto(b"hello", (pod.ipv4, 80))
    assert client.recv(100) == b"hello"
    assert "PermissionError" in server.wait().stderr


def test_a_reload_adds_changes_and_removes_the_firewall(lab, pod):
    config = lab.write("rules", "# none\n")
    way = lab.way("crun", ["--config", config], network=pod)
    container = way.spawn(SENDER)
    assert (udp(container), tables(pod)) == ("sent", [])
    steps = [(f"deny {OUTSIDE[4]}", "EPERM", 1), ("deny host", "sent", 1), ("# none", "sent", 0)]
    for count, (rules, outcome, table_count) in enumerate(steps, 1):
        config.write_text(rules)
        log = way.supervisor.process
        log.signal(signal.SIGHUP)
        log.until(lambda n=count, log=log: log.stderr.count("reloaded") == 2 * n, "the reload")
        assert (udp(container), len(tables(pod))) == (outcome, table_count)


TALKS = python(f"""
server = socket.create_server(("", 80))
flow = socket.socket(type=socket.SOCK_DGRAM)
flow.sendto(b"hello", ("{OUTSIDE[4]}", {PORT}))
flow.recv(100)
client = server.accept()[0]
input("ready")
client.sendall(b"still open")
flow.sendto(b"hello", ("{OUTSIDE[4]}", {PORT}))
""")


@pytest.mark.parametrize("before", ["# none", "deny host"])
def test_a_reload_ends_a_udp_flow_and_keeps_a_connection(lab, bridge, pod, before):
    config = lab.write("rules", before)
    way, sock = lab.way("crun", ["--config", config], network=pod), listener(bridge)
    container = way.spawn(TALKS)
    answer = bridge.socket(type=socket.SOCK_DGRAM)
    peer = sock.recvfrom(100)[1]
    sock.close()
    answer.bind((OUTSIDE[4], PORT))
    answer.sendto(b"hello", (pod.ipv4, peer[1]))
    client = bridge.socket()
    client.connect((pod.ipv4, 80))
    container.expect("ready")
    config.write_text("deny any")
    log = way.supervisor.process
    log.signal(signal.SIGHUP)
    log.until(lambda: log.stderr.count("reloaded") == 2, "the reload")
    container.send("\n")
    assert client.recv(100) == b"still open"
    assert "PermissionError" in container.wait().stderr


def test_a_default_allow_does_not_cancel_an_own_deny(lab, pod):
    way = lab.way("crun", ["--allow=any"], network=pod)
    container = way.spawn(SENDER, metadata=f"--deny={OUTSIDE[4]}:{PORT}")
    requests = [(kind, OUTSIDE[4], port) for port in (PORT, 1) for kind in ("tcp", "udp")]
    assert send(container, *requests) == ["EACCES", "EPERM", "sent", "sent"]


def test_the_helper_is_kept_through_an_upgrade(lab, pod):
    moved = lab.mkdir(lab.dir / "bin")
    helper = Path(shutil.copy(installed("libexecdir") / "b4ns/b4ns-network", moved))
    shutil.copy(installed("bindir") / "b4ns-supervisor", moved)
    lab.env["PATH"] = f"{moved}:{lab.env['PATH']}"
    container = lab.way("crun", ["--deny=host"], network=pod).spawn(SENDER)
    assert udp(container) == "sent"
    Path(shutil.copy("/bin/false", moved)).rename(helper)
    lab.host.ip(f"addr add {OUTSIDE[4]} dev eth0")
    assert udp(container) == "EPERM"
    lab.host.ip(f"addr del {OUTSIDE[4]}/32 dev eth0")
    wait_until(lambda: udp(container) == "sent", "the firewall's update")


def test_a_new_address_of_the_host_is_denied(lab, pod):
    container = lab.way("crun", ["--deny=host"], network=pod).spawn(SENDER)
    assert udp(container) == "sent"
    lab.host.ip(f"addr add {OUTSIDE[4]} dev eth0")
    assert udp(container) == "EPERM"


def test_a_flushed_firewall_is_put_up_again(lab, pod):
    container = lab.way("crun", ["--deny=any"], network=pod).spawn(SENDER)
    assert udp(container) == "EPERM"
    pod.nft("flush ruleset")
    wait_until(lambda: tables(pod), "the table")
    assert udp(container) == "EPERM"


KEEPS_A_SOCKET = python(f"""
sock = socket.socket(type=socket.SOCK_DGRAM)
while input("ready "):
    try:
        print(sock.sendto(b"hello", ("{OUTSIDE[4]}", {PORT})))
    except OSError as error:
        print(error.strerror)
""")


def test_the_firewall_outlives_a_worker_and_its_keeper(lab, pod):
    way = lab.way("crun", ["--debug", "--deny=any"], network=pod)
    container = way.spawn(KEEPS_A_SOCKET).expect("ready")
    first = worker_of(way.supervisor.process)
    keeper, before = keeper_of(first), tables(pod)
    os.kill(first, signal.SIGKILL)
    log = way.supervisor.process
    log.until(lambda: log.stderr.count(f"its keeper is {keeper}") == 2, "another worker")
    kill_for_good(int(log.stderr.rsplit(" serves", 1)[0].split()[-1]))
    container.send("go\n")
    container.expect("Operation not permitted")
    assert tables(pod) == before != []


def test_the_firewall_leaves_with_its_container(lab, pod):
    container = lab.way("crun", ["--deny=any"], network=pod).spawn(SENDER)
    assert (udp(container), len(tables(pod))) == ("EPERM", 1)
    container.wait()
    wait_until(lambda: not tables(pod), "the table to go")
    assert udp(lab.way("crun", network=pod).spawn(SENDER)) == "sent"


def _native(agent, *args):
    return agent.call("socket", *args)


def _socketcall(agent, *args):
    return agent.call("socketcall", 1, struct.pack("3I", *args), entry=I386)


@pytest.mark.parametrize("make", [_native, _socketcall][: 1 + (platform.machine() == "x86_64")])
@pytest.mark.parametrize("rules", [["--deny=host"], []], ids=["rules", "control"])
def test_cap_net_raw_gets_no_socket_below_the_firewall(lab, pod, make, rules):
    agent = SyscallAgent(lab, lab.way("crun", rules, network=pod, caps=["CAP_NET_RAW"]).spawn)
    for kind in (socket.AF_PACKET, socket.SOCK_RAW), (socket.AF_INET, SOCK_PACKET):
        result = make(agent, *kind, 0)
        assert result == -errno.EPERM if rules else result >= 0
    # Not every kernel has AF_XDP.
    assert (make(agent, AF_XDP, socket.SOCK_RAW, 0) == -errno.EPERM) == bool(rules)

    raw = make(agent, socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)
    host = struct.pack("H2x4s8x", socket.AF_INET, socket.inet_aton(lab.host.ipv4))
    sent = agent.call("sendto", raw, bytes(8), 8, 0, host, len(host))
    assert sent == (-errno.EPERM if rules else 8)


def test_a_reload_adds_no_rules_beside_a_packet_socket(lab, pod):
    config = lab.write("rules", "# none\n")
    way = lab.way("crun", ["--config", config], network=pod, caps=["CAP_NET_RAW"])
    way.spawn(
        python("s = socket.socket(socket.AF_PACKET, socket.SOCK_RAW); input('ready')")
    ).expect("ready")
    config.write_text("deny host\n")
    way.supervisor.process.signal(signal.SIGHUP)
    way.supervisor.process.expect("kept the old rules: the egress rules would not hold")
