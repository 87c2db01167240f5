# SPDX-License-Identifier: MIT
"""A real etcd on a node of its own, and b4ns-etcd as seen from outside.

etcd = Etcd(lab).start()            .url, .keys(), .put({...}), .call(), .ctl()
Etcd.cluster(lab, 3)                several members, started
etcd.flags(node)                    for a supervisor on that node
Mirror(node, etcd.url)              b4ns-etcd run by hand
table(node)                         what that node's workers look up
Announcer(node, {...})              a worker's lock and announcement, without a container

Keys are given without their prefix.
"""

import base64
import fcntl
import http.client
import ipaddress
import itertools
import json
import os
import struct

import harness

PREFIX = "bypass4netns/multinode/"
PORT = 2379


def encode(text):
    return base64.b64encode(text.encode("latin-1")).decode()


def decode(text):
    return base64.b64decode(text).decode("latin-1")


ALL_KEYS = {"key": encode(PREFIX), "range_end": encode(PREFIX[:-1] + "0")}


class Etcd:
    def __init__(self, lab, machine=None):
        self.lab, self.machine = lab, machine or lab.node()
        self.address = f"{self.machine.ipv4}:{PORT}"
        self.url = f"http://{self.address}"
        self.peer_url = f"http://{self.machine.ipv4}:2380"
        self.members = [self]
        self.data = lab.unique("etcd").name

    @classmethod
    def cluster(cls, lab, size):
        members = [cls(lab) for _ in range(size)]
        for member in members:
            member.members = members
            member.spawn()
        return [member.await_leader() for member in members]

    def spawn(self, *flags, urls=None):
        """The tests' own calls go to loopback, whatever the urls for b4ns-etcd are."""
        urls = ",".join([*([self.url] if urls is None else urls), f"http://127.0.0.1:{PORT + 2}"])
        members = ",".join(f"{m.machine.name}={m.peer_url}" for m in self.members)
        alone = ["--heartbeat-interval=10", "--election-timeout=100"] * (len(self.members) == 1)
        self.process = self.machine.spawn(
            [
                "etcd",
                f"--name={self.machine.name}",
                f"--data-dir={self.data}",
                f"--listen-client-urls={urls}",
                f"--advertise-client-urls={urls}",
                f"--listen-peer-urls={self.peer_url}",
                f"--initial-advertise-peer-urls={self.peer_url}",
                f"--initial-cluster={members}",
                *alone,
                *flags,
            ]
        )

    def await_leader(self):
        self.process.expect(f"client requests on 127.0.0.1:{PORT + 2}")
        return self

    def start(self, *flags, **options):
        self.spawn(*flags, **options)
        return self.await_leader()

    def flags(self, node):
        return [
            "--multinode",
            f"--multinode-etcd-address={self.url}",
            f"--multinode-host-address={node.ipv4}",
        ]

    def call(self, method, **request):
        connection = http.client.HTTPConnection("127.0.0.1", PORT + 2, timeout=20)
        with self.machine.entered():
            connection.request("POST", f"/v3/{method}", json.dumps(request))
        response = connection.getresponse()
        reply = json.load(response)
        connection.close()
        assert response.status == 200, reply
        return reply

    def ctl(self, *words):
        """etcdctl, which is etcd's Go client, as in bypass4netns."""
        return self.machine.run(["etcdctl", f"--endpoints=127.0.0.1:{PORT + 2}", *words]).stdout

    def put(self, entries, lease=0):
        puts = (
            {"request_put": {"key": encode(PREFIX + key), "value": encode(value), "lease": lease}}
            for key, value in entries.items()
        )
        while batch := list(itertools.islice(puts, 128)):
            self.call("kv/txn", success=batch)

    def delete(self, key):
        self.call("kv/deleterange", key=encode(PREFIX + key))

    def records(self):
        pairs = self.call("kv/range", **ALL_KEYS).get("kvs", [])
        return {decode(pair["key"]).removeprefix(PREFIX): pair for pair in pairs}

    def keys(self):
        return {key: decode(pair.get("value", "")) for key, pair in self.records().items()}

    def revision(self):
        return self.call("kv/range", key=encode("none"))["header"]["revision"]

    def await_keys(self, expected, **options):
        harness.wait_until(lambda: self.keys() == expected, f"the keys {expected}", **options)


def program():
    return harness.installed("libexecdir") / "b4ns/b4ns-etcd"


def table_path(node):
    return node.runtime_dir / "b4ns/remote"


_HEADER_SIZE = 16
_PEER = struct.Struct("=12x4sH12x4sH12x")


def table(node):
    """None before the first is written."""
    if not table_path(node).exists():
        return None
    peers = _PEER.iter_unpack(table_path(node).read_bytes()[_HEADER_SIZE:])
    ip = ipaddress.IPv4Address
    return {f"{ip(a)}:{port}": f"{ip(b)}:{host_port}" for a, port, b, host_port in peers}


def table_size(node):
    path = table_path(node)
    return path.exists() and (path.stat().st_size - _HEADER_SIZE) // _PEER.size


class Mirror:
    def __init__(self, node, endpoints, *flags, under=(), **options):
        self.node = node
        argv = [program(), "--endpoints", endpoints, "--host-address", node.ipv4, *flags]
        self.process = node.spawn([*under, *argv], **options)

    def await_table(self, expected, **options):
        what = f"the table {str(expected)[:200]}"
        self.process.until(lambda: table(self.node) == expected, what, **options)
        return self

    def warnings(self):
        return [line for line in self.process.stderr.splitlines() if "warning:" in line]


class Announcer:
    """entries is {"CONTAINER_IP:PORT": "HOST_IP:PORT"}."""

    _tokens = itertools.count(1)

    def __init__(self, node, entries):
        directory = node.runtime_dir
        for name in "b4ns", "neighbours":
            directory /= name
            directory.mkdir(0o700, exist_ok=True)
            os.chown(directory, harness.UID, harness.GID)
        self.stem = directory / f"{next(self._tokens):016x}"
        self.lock = node.lab.cleanup.enter_context(self.stem.with_suffix(".lock").open("w"))
        os.fchmod(self.lock.fileno(), 0o644)
        fcntl.lockf(self.lock, fcntl.LOCK_EX)
        self.announce(entries)

    def announce(self, entries):
        def split(text):
            ip, _, port = text.rpartition(":")
            return {"ip": ip, "port": int(port)}

        listed = [
            {"local": split(local), "host": split(host), "mac": "2:0:0:0:0:1"}
            for local, host in entries.items()
        ]
        draft = self.stem.with_suffix(".json.new")
        draft.write_text(json.dumps(listed))
        draft.chmod(0o644)
        draft.rename(self.stem.with_suffix(".json"))

    def die(self):
        """As if killed: the files stay."""
        self.lock.close()
