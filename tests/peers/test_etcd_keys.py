# SPDX-License-Identifier: MIT
"""What b4ns-etcd writes to etcd, and what it makes of what it finds there."""

import os
import signal

import pytest
from harness import wait_until
from peers.cluster import ALL_KEYS, PREFIX, Announcer, Mirror, table, table_size

KEY, OTHER_KEY = "198.18.1.2:80", "198.18.1.3:80"
ELSEWHERE = "198.51.100.200:8080"
GOOD = {"198.18.9.9:80": ELSEWHERE}


def many(count):
    return {f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}:80": ELSEWHERE for n in range(count)}


def test_listeners_are_exported_as_bypass4netns_would(etcd, node):
    Announcer(
        node,
        {
            "198.18.1.2:1": "0.0.0.0:8001",
            "198.18.1.2:2": ":::8002",
            "198.18.1.2:3": "198.51.100.77:8003",
            "198.18.1.2:4": "127.0.0.1:8004",
            "198.18.1.2:5": "::1:8005",
            "198.18.1.2:6": "2001:db8:1::7:8006",
            "2001:db8:b::2:7": ":::8007",
            "203.0.113.2:8": "0.0.0.0:8008",
        },
    )
    etcd.put(GOOD)
    mirror = Mirror(node, etcd.url)
    etcd.await_keys(
        GOOD
        | {
            "198.18.1.2:1": f"{node.ipv4}:8001",
            "198.18.1.2:3": "198.51.100.77:8003",
        }
    )
    assert etcd.ctl("get", "--print-value-only", PREFIX + "198.18.1.2:1") == f"{node.ipv4}:8001\n"
    lease = etcd.records()["198.18.1.2:1"]["lease"]
    assert etcd.call("lease/timetolive", ID=lease)["grantedTTL"] == "15"

    # Neither its own keys nor another that names this node come back as remote.
    etcd.put({"198.18.8.8:80": f"{node.ipv4}:22", OTHER_KEY: ELSEWHERE})
    mirror.await_table(GOOD | {OTHER_KEY: ELSEWHERE})
    assert mirror.process.stderr == ""


@pytest.mark.parametrize("end", [Announcer.die, lambda a: a.announce({})], ids=["killed", "closed"])
def test_keys_go_with_their_listeners(etcd, node, end):
    Mirror(node, etcd.url).await_table({})
    ports = range(1, 301)  # more than one transaction holds
    Announcer(node, {OTHER_KEY: "0.0.0.0:8080"})
    announcer = Announcer(node, {f"198.18.1.2:{port}": f"0.0.0.0:{port}" for port in ports})
    staying = {OTHER_KEY: f"{node.ipv4}:8080"}
    etcd.await_keys(staying | {f"198.18.1.2:{port}": f"{node.ipv4}:{port}" for port in ports})
    end(announcer)
    etcd.await_keys(staying)


def test_key_that_another_node_took_is_left_to_it(etcd, node):
    mirror = Mirror(node, etcd.url)
    announcer = Announcer(node, {KEY: "0.0.0.0:1", OTHER_KEY: "0.0.0.0:2"})
    etcd.await_keys({KEY: f"{node.ipv4}:1", OTHER_KEY: f"{node.ipv4}:2"})
    etcd.put({KEY: ELSEWHERE})  # without asking, as bypass4netns does
    mirror.process.expect(f"another node claims {KEY}")
    taken = etcd.records()[KEY]
    etcd.put(GOOD)
    mirror.await_table(GOOD)  # while the address is in use here, it leads nowhere else
    announcer.announce({OTHER_KEY: "0.0.0.0:2"})
    mirror.await_table(GOOD | {KEY: ELSEWHERE})
    announcer.die()
    etcd.await_keys(GOOD | {KEY: ELSEWHERE})
    assert etcd.records()[KEY] == taken


def test_key_of_a_living_node_is_not_taken(lab, etcd, node):
    owner, racer = Announcer(node, {KEY: "0.0.0.0:1"}), lab.node()
    Mirror(node, etcd.url)
    etcd.await_keys({KEY: f"{node.ipv4}:1"})
    announcer = Announcer(racer, {OTHER_KEY: "0.0.0.0:3"})
    mirror = Mirror(racer, etcd.url).await_table({KEY: f"{node.ipv4}:1"})
    announcer.announce({KEY: "0.0.0.0:2", OTHER_KEY: "0.0.0.0:4"})
    mirror.process.expect(f"another node claims {KEY}")
    etcd.await_keys({KEY: f"{node.ipv4}:1", OTHER_KEY: f"{racer.ipv4}:4"})
    owner.die()
    etcd.await_keys({KEY: f"{racer.ipv4}:2", OTHER_KEY: f"{racer.ipv4}:4"})
    assert OTHER_KEY not in mirror.process.stderr


def test_address_that_two_containers_have_is_not_exported(etcd, node):
    first = Announcer(node, {KEY: "0.0.0.0:1"})
    Announcer(node, {KEY: "0.0.0.0:2", OTHER_KEY: "0.0.0.0:3"})
    Mirror(node, etcd.url).process.expect(f"not exporting {KEY}")
    etcd.await_keys({OTHER_KEY: f"{node.ipv4}:3"})
    first.die()
    etcd.await_keys({KEY: f"{node.ipv4}:2", OTHER_KEY: f"{node.ipv4}:3"})


@pytest.mark.parametrize("loss", ["key", pytest.param("lease", marks=pytest.mark.slow)])
def test_what_is_lost_is_restored(etcd, node, loss):
    Announcer(node, {KEY: "0.0.0.0:1"})
    Mirror(node, etcd.url)
    etcd.await_keys({KEY: f"{node.ipv4}:1"})
    lease = etcd.records()[KEY]["lease"]
    if loss == "key":
        etcd.delete(KEY)
    else:
        etcd.call("lease/revoke", ID=lease)
    etcd.await_keys({KEY: f"{node.ipv4}:1"})
    assert (etcd.records()[KEY]["lease"] == lease) == (loss == "key")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_waiting_instance_takes_over_without_a_gap(etcd, node, how):
    etcd.put(GOOD)
    Announcer(node, {KEY: "0.0.0.0:1"})
    doomed = Announcer(node, {OTHER_KEY: "0.0.0.0:2"})
    first = Mirror(node, etcd.url).await_table(GOOD)
    before = wait_until(lambda: etcd.records().get(KEY), "the key")
    second = Mirror(node, etcd.url, "--debug")
    second.process.expect("waiting to take over").signal(signal.SIGSTOP)
    first.process.signal(how)
    first.process.wait()
    assert table(node) == GOOD and "lease" not in second.process.stderr

    doomed.die()  # while nobody is at work
    second.process.signal(signal.SIGCONT)
    etcd.await_keys(GOOD | {KEY: f"{node.ipv4}:1"})
    after = etcd.records()[KEY]
    assert (after["create_revision"], after["lease"]) == (
        before["create_revision"],
        before["lease"],
    )


def test_last_instance_withdraws_the_dead_and_empties_the_table(etcd, node):
    etcd.put(GOOD)
    ours, theirs = reversed(os.pipe())
    mirror = Mirror(node, etcd.url, f"--exit-fd={theirs}", pass_fds=[theirs]).await_table(GOOD)
    os.close(theirs)
    announcer = Announcer(node, {KEY: "0.0.0.0:1"})
    etcd.await_keys(GOOD | {KEY: f"{node.ipv4}:1"})
    announcer.die()
    os.close(ours)
    mirror.process.wait(check=True)
    assert (etcd.keys(), table(node)) == (GOOD, {})


BAD_VALUES = [
    *["127.0.0.1:22", "127.255.0.9:22", "127.1:22", "2130706433:22", "0x7f.0.0.1:22"],
    *["0177.0.0.1:22", "localhost:22", "[::1]:22", "[::ffff:127.0.0.1]:22", "::ffff:7f00:1:22"],
    *["0.0.0.0:22", "0.1.2.3:22", "[::]:22", ":22", "224.0.0.1:22", "255.255.255.255:22"],
    *["169.254.7.7:80", "", "198.51.100.200", "198.51.100.200:", "198.51.100.200:0"],
    *["198.51.100.200:65558", "198.51.100.200:-1", "198.51.100.200:22:22", ELSEWHERE + "\0x"],
    *["\x1b[2J\nb4ns-etcd: forged %n%s\x9b\xff", "9" * 1_000_000],
]
BAD_KEYS = [
    *["", "x", "198.18.1.2", "198.18.1.2:0", "198.18.1.2:080", "198.18.1.2:65616", KEY + "\0"],
    *["127.0.0.1:80", "0.0.0.0:80", "224.0.0.1:80", "203.0.113.9:443", "[::1]:80"],
    *["\r\nb4ns-etcd: forged", "9" * 100_000],
]
BAD = [
    *((f"10.0.0.{n}:80", value) for n, value in enumerate(BAD_VALUES)),
    *((key, ELSEWHERE) for key in BAD_KEYS),
]


@pytest.mark.parametrize("part", range(3))  # the log takes 20 warnings a minute
@pytest.mark.parametrize("seen_by", ["range", "watch"])
def test_bad_entry_is_ignored_with_one_line(etcd, node, seen_by, part):
    bad = dict(BAD[part::3])
    if seen_by == "watch":  # and it displaces the good value that its key had
        before = {key: ELSEWHERE for key in bad if key.startswith("10.")}
        etcd.put(before)
        mirror = Mirror(node, etcd.url).await_table(before)
    etcd.put(bad | GOOD)
    if seen_by == "range":
        mirror = Mirror(node, etcd.url)
    lines = mirror.await_table(GOOD).process.stderr.splitlines()
    assert len(lines) == len(bad)
    for line in lines:
        assert line.startswith(f"b4ns-etcd: warning: ignoring '{PREFIX}")
        assert line.isascii() and line.isprintable() and len(line) < 300


@pytest.mark.slow
def test_huge_values_hide_no_other_key(etcd, node):
    for n in range(14):  # together, more than one reply may hold
        etcd.put({f"10.0.0.{n}:80": "x" * 1_000_000})
    etcd.put(GOOD)
    assert len(Mirror(node, etcd.url).await_table(GOOD).warnings()) == 14


def test_ten_thousand_entries_are_listed_in_pages_and_written_once(etcd, node):
    etcd.put(many(10_000))
    mirror = Mirror(node, etcd.url, "--debug").await_table(many(10_000))
    log = mirror.process.expect("wrote 10000").stderr
    assert (log.count("kv/range"), log.count("wrote")) == (3, 1)
    etcd.call("kv/deleterange", **ALL_KEYS)
    mirror.await_table({})


@pytest.mark.slow
def test_table_stops_at_its_bound_and_fills_again(etcd, node):
    etcd.put(many(100_000) | GOOD)
    Mirror(node, etcd.url).process.expect("more than 100000 entries", 60)
    wait_until(lambda: table_size(node) == 100_000, "a full table")
    deleted = int(etcd.ctl("del", "--prefix", PREFIX + "10.0.2"))
    wait_until(lambda: table_size(node) == 100_001 - deleted, "the entry that was left out", 60)
    assert GOOD.items() < table(node).items()
