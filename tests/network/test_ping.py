# SPDX-License-Identifier: MIT
"""ping(8) works through the interface, with a ping socket or a raw one."""

import shutil

import pytest
from network.relaying import (
    ANY,
    LOOPBACK,
    as_natively,
    far_server,
    guest_of,
    in_every_way,
    other_address,
    round_trip,
    way_of,
)

PING = ["./ping", "-n", "-i0.01", "-w15"]


@pytest.fixture(autouse=True)
def ping_without_capabilities(lab):
    """Debian's has CAP_NET_RAW, which a copy lacks."""
    shutil.copyfile(shutil.which("ping"), lab.dir / "ping")
    (lab.dir / "ping").chmod(0o755)


def replies(way, address, *flags, count=2):
    output = way.run([*PING, f"-c{count}", *flags, address]).stdout
    assert "DUP" not in output and "wrong data" not in output and "BAD" not in output
    lines = [line for line in output.splitlines() if f" bytes from {address}: " in line]
    assert len(lines) >= count
    return lines


def forbid_ping(lab):
    lab.host.sysctl("ipv4/ping_group_range", "1 0")


@in_every_way
def test_far_own_and_loopback_addresses_answer(lab, name, version):
    way = way_of(lab, name)
    for address in lab.remote.address(version), lab.host.address(version), LOOPBACK[version]:
        assert "icmp_seq=1 " in replies(way, address)[0]


def test_raw_socket_gets_replies(lab, version):
    way = way_of(lab, "crun", caps=["CAP_NET_RAW", "CAP_NET_ADMIN"])
    closed = "echo 1 0 >/proc/sys/net/ipv4/ping_group_range"
    ping = way.run(["sh", "-c", f"{closed} && ping -n -c1 -w15 {lab.remote.address(version)}"])
    assert " 1 received" in ping.stdout


@as_natively
def test_reply_has_the_size_and_hop_limit_that_the_peer_gave(lab, name, version):
    lab.remote.sysctl({4: "ipv4/ip_default_ttl", 6: "ipv6/conf/eth0/hop_limit"}[version], 33)
    for size in 0, 20000:
        reply = replies(lab.way(name), lab.remote.address(version), f"-s{size}", count=1)[0]
        assert reply.startswith(f"{size + 8} bytes") and "ttl=33" in reply


@as_natively
def test_each_socket_gets_its_own_replies(lab, name, version):
    kind, request = {4: ("AF_INET, SOCK_DGRAM, 1", 8), 6: ("AF_INET6, SOCK_DGRAM, 58", 128)}[
        version
    ]
    guest = guest_of(lab, name).do(f"both = [socket({kind}), socket({kind})]")
    for number in 0, 1:
        message = bytes([request, 0, 0, 0, 0, 0, 0, 1, number])
        guest.do(f"both[{number}].sendto({message}, {lab.remote.address(version), 0})")
    assert guest("[s.recv(64)[6:] for s in both]") == [b"\0\1\0", b"\0\1\1"]


@as_natively
@pytest.mark.parametrize("fate", ["drop", "reject with icmpx host-unreachable"])
def test_no_reply_is_made_up(lab, name, version, fate):
    echo = {4: "icmp", 6: "icmpv6"}[version]
    chain = f"chain c {{ type filter hook input priority 0; {echo} type echo-request {fate}; }}"
    lab.remote.nft(f"table inet t {{ {chain}; }}")
    address = lab.remote.address(version)
    limit = ["-w0", "-W0.2"] if fate == "drop" else []
    ping = lab.way(name).run([*PING, "-c1", *limit, address], check=False)
    assert " 0 received" in ping.stdout
    assert (f"From {address} " in ping.stdout) == (fate != "drop")


def answer_only(lab, version, match):
    """The remote machine drops the echo requests that do not match."""
    ip, echo = {4: ("ip", "icmp"), 6: ("ip6", "icmpv6")}[version]
    rules = f"{ip} {match} accept; {echo} type echo-request drop"
    lab.remote.nft(f"table inet t {{ chain c {{ type filter hook input priority 0; {rules}; }}; }}")


@pytest.mark.parametrize("chooser", ["ping", "--outbound-addr"])
@pytest.mark.parametrize("chosen", [0, 1])
def test_request_has_the_chosen_source(lab, version, chooser, chosen):
    """One of the two is not what the host's routes would choose."""
    source = [lab.host.address(version), other_address(lab.host, version)][chosen]
    answer_only(lab, version, f"saddr {source}")
    if chooser == "ping":
        replies(lab.way("b4ns-run"), lab.remote.address(version), "-I", source)
    else:
        replies(lab.way("b4ns-run", [chooser, source]), lab.remote.address(version))


def test_request_keeps_its_hop_limit_and_class(lab, version):
    fields = {4: "ttl 7 ip dscp 10", 6: "hoplimit 7 ip6 dscp 10"}[version]
    answer_only(lab, version, fields)
    replies(lab.way("b4ns-run"), lab.remote.address(version), "-t7", "-Q40")


def test_user_who_keeps_their_id_may_ping(lab):
    def keep_id(config):
        own, others = config["linux"]["gidMappings"]
        below = others | {"containerID": 0, "size": 1000}
        above = {"containerID": 1001, "hostID": others["hostID"] + 1000, "size": 1000}
        ids = [below, own | {"containerID": 1000}, above]
        config["linux"].update(uidMappings=ids, gidMappings=ids)

    for uid in 1000, 0, 2000:
        replies(way_of(lab, "crun", ["--allow", "any"], uid=uid, edit=keep_id), lab.remote.ipv4)


def test_host_that_forbids_ping_leaves_the_local_addresses(lab, version):
    forbid_ping(lab)
    assert lab.host.run([*PING, "-c1", LOOPBACK[version]], check=False).returncode == 2
    for address in lab.host.address(version), LOOPBACK[version]:
        replies(lab.way("b4ns-run"), address)


@pytest.mark.parametrize("forbids", [False, True], ids=["control", "forbids"])
def test_host_that_forbids_ping_gets_one_warning(lab, version, forbids):
    if forbids:
        forbid_ping(lab)
    command = [*PING, "-c1", lab.remote.address(version)]
    guest = guest_of(lab).do("import subprocess")
    for _ in range(2):
        assert guest(f"subprocess.run({command}, capture_output=True).returncode") == int(forbids)
    round_trip(guest.do(f"s = udp('{ANY[version]}')"), far_server(lab, version))
    assert guest.process.stderr.count("ping_group_range") == int(forbids)
