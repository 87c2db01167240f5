# SPDX-License-Identifier: MIT
"""Containers on several nodes, with one etcd and no overlay: no node has a route to any pod."""

import json
import os
import signal

import harness
import pytest
from apps.applications import PostgreSQL
from harness import observe
from peers.cluster import PREFIX, table

# Tells each client where it came from.
SERVER = """
import socket, sys
listener = socket.create_server(("", int(sys.argv[1])))
while True:
    with (client := listener.accept())[0] as connection:
        connection.sendall(client[1][0].encode())
"""
CLIENT = """
import errno, socket, sys
try:
    connection = socket.create_connection((sys.argv[1], sys.argv[2]), 10)
    print(connection.recv(99).decode(), *connection.getpeername())
except OSError as error:
    print(errno.errorcode.get(error.errno, error))
"""


class Site:
    """A node with a container network of its own, a pod on that, and a supervisor."""

    def __init__(self, etcd, subnet, *flags, runtime="crun", uid=0):
        lab = etcd.lab
        self.node = lab.node()
        self.bridge = lab.bridge(subnet, self.node)
        self.pod = self.bridge.attach()
        flags = [*etcd.flags(self.node), *flags]
        self.way = lab.way(runtime, flags, network=self.pod, uid=uid)

    def serve(self, port, host_port):
        return self.way.serve(["python3", "-c", SERVER, port], host_port)

    def connect_to(self, address, port):
        return self.way.run(["python3", "-c", CLIENT, address, port]).stdout.strip()

    def learn(self, address, port, known=True):
        def holds():
            return (f"{address}:{port}" in (table(self.node) or {})) == known

        self.way.supervisor.process.until(holds, f"news of {address}:{port}")

    def kill_child(self, mirror):
        """The supervisor's b4ns-etcd, or its only keeper and the worker of that."""
        children = observe.children(self.way.supervisor.process.pid)
        (child,) = (c for c in children if (observe.status(c)["Name"] == "b4ns-etcd") == mirror)
        if mirror:
            os.kill(child, signal.SIGKILL)
        else:
            observe.kill_for_good(*observe.children(child))

    def reaches(self, address, port):
        self.learn(address, port)
        return self.connect_to(address, port) == f"{self.node.ipv4} {address} {port}"


@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_listener_is_reached_by_container_address_while_it_lives(etcd, runtime):
    here, there = Site(etcd, 1, runtime=runtime), Site(etcd, 2, "-p8080:80", runtime=runtime)
    assert here.connect_to(there.pod.ipv4, 80) == "ENETUNREACH"
    server = there.serve(80, 8080)
    assert here.reaches(there.pod.ipv4, 80)
    assert etcd.keys() == {f"{there.pod.ipv4}:80": f"{there.node.ipv4}:8080"}
    server.kill()
    here.learn(there.pod.ipv4, 80, known=False)
    assert here.connect_to(there.pod.ipv4, 80) == "ENETUNREACH"


def test_running_container_learns_of_a_new_listener(etcd):
    here, there = Site(etcd, 1), Site(etcd, 2, "-p8080:80")
    client = here.way.spawn(["cat"])
    command = ["python3", "-c", CLIENT, there.pod.ipv4, 80]
    assert client.exec(command).stdout == "ENETUNREACH\n"
    there.serve(80, 8080)
    client.until(lambda: here.node.ipv4 in client.exec(command).stdout, "a connection")


def test_killed_worker_loses_its_keys(etcd):
    site = Site(etcd, 1, "-p8080:80")
    site.serve(80, 8080)
    etcd.await_keys({f"{site.pod.ipv4}:80": f"{site.node.ipv4}:8080"})
    site.kill_child(mirror=False)
    etcd.await_keys({})


def test_killed_mirror_is_replaced_and_keeps_its_keys(etcd):
    site = Site(etcd, 1, "-p8080:80", "-p8081:81")
    site.serve(80, 8080)
    before = harness.wait_until(etcd.records, "the key")
    site.kill_child(mirror=True)
    site.serve(81, 8081)
    etcd.await_keys({f"{site.pod.ipv4}:{n}": f"{site.node.ipv4}:80{n}" for n in (80, 81)})
    key = f"{site.pod.ipv4}:80"
    assert etcd.records()[key]["create_revision"] == before[key]["create_revision"]


def test_port_on_loopback_is_not_exported(etcd):
    site = Site(etcd, 1, "-p127.0.0.1:8080:80", "-p8081:81")
    site.serve(80, 8080)
    site.serve(81, 8081)
    etcd.await_keys({f"{site.pod.ipv4}:81": f"{site.node.ipv4}:8081"})


@pytest.mark.parametrize("host", ["", "[::]:"])
def test_dual_stack_listener_is_exported_if_it_holds_the_ipv4_port(etcd, host):
    site = Site(etcd, 1, f"-p{host}8080:80", "-p8081:81")
    site.way.serve(["python3", "-m", "http.server", "--bind", "::", "80"], 8080)
    site.serve(81, 8081)
    ports = [81] if host else [80, 81]
    etcd.await_keys({f"{site.pod.ipv4}:{n}": f"{site.node.ipv4}:80{n}" for n in ports})


def test_key_from_bypass4netns_is_followed_unless_it_names_loopback(lab, etcd):
    here, theirs = Site(etcd, 1), lab.node()
    for machine in here.node, theirs:
        machine.serve(["python3", "-c", SERVER, 8080], 8080)
    for address, host in ("198.18.2.2", "127.0.0.1"), ("198.18.2.3", theirs.ipv4):
        lease = etcd.ctl("lease", "grant", "15").split()[1]
        etcd.ctl("put", f"--lease={lease}", f"{PREFIX}{address}:80", f"{host}:8080")
    assert here.reaches("198.18.2.3", 80)
    assert here.connect_to("198.18.2.2", 80) == "ENETUNREACH"
    here.way.supervisor.process.expect("'127.0.0.1:8080': the value is a loopback")


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["down", "silent"])
def test_known_peers_and_local_traffic_outlast_etcd(etcd, fault):
    here, there = Site(etcd, 1, "-p8081:81"), Site(etcd, 2, "-p8080:80")
    there.serve(80, 8080)
    here.learn(there.pod.ipv4, 80)
    etcd.process.signal(fault)
    assert here.reaches(there.pod.ipv4, 80)
    assert here.connect_to(there.pod.ipv4, 81) == "ENETUNREACH"
    here.serve(81, 8081)
    assert here.connect_to(here.pod.ipv4, 81).endswith(f" {here.pod.ipv4} 81")
    if fault == signal.SIGKILL:
        etcd.start()
    else:
        etcd.process.signal(signal.SIGCONT)
    assert there.reaches(here.pod.ipv4, 81)


def test_only_the_hosts_firewalls_apply(etcd):
    here, there = Site(etcd, 1), Site(etcd, 2, "-p8080:80")
    there.serve(80, 8080)
    rule = "table ip t {{ chain {0} {{ type filter hook {0} priority 0; {1}; }}; }}".format
    for network in here.pod, here.bridge, there.bridge, there.pod:
        for hook in "input", "forward", "output":
            network.nft(rule(hook, "policy drop"))
    assert here.reaches(there.pod.ipv4, 80)
    for host, hook in (here.node, "output"), (there.node, "input"):
        host.nft(rule(hook, "tcp dport 8080 reject with tcp reset"))
        assert here.connect_to(there.pod.ipv4, 80) == "ECONNREFUSED"
        host.nft("flush ruleset")


@pytest.mark.slow
def test_three_nodes_run_iperf3_redis_and_postgresql(lab, etcd):
    ports = [5201, 6379, 5432]
    sites = [
        Site(etcd, n, f"-p{port + 20000}:{port}", uid=harness.UID)
        for n, port in enumerate(ports, 1)
    ]
    iperf3, redis, database = sites
    postgresql = PostgreSQL(lab)
    iperf3.way.serve(["iperf3", "-s"], 25201)
    redis.way.serve(["redis-server", "--protected-mode", "no", "--save", ""], 26379)
    postgresql.start(database.way, database.pod.ipv4)
    for server, port in zip(sites, ports, strict=True):
        for client in set(sites) - {server}:
            client.learn(server.pod.ipv4, port)

    report = json.loads(redis.way.run(["iperf3", "-c", iperf3.pod.ipv4, "-n", "64M", "-J"]).stdout)
    assert report["start"]["connected"][0]["remote_host"] == iperf3.pod.ipv4
    assert report["end"]["sum_sent"]["bytes"] >= 64 << 20

    database.way.run(["redis-benchmark", "-h", redis.pod.ipv4, "-t", "incr", "-n", "2000", "-q"])
    count = iperf3.way.run(["redis-cli", "-h", redis.pod.ipv4, "get", "counter:__rand_int__"])
    assert count.stdout == "2000\n"

    assert postgresql.use(iperf3.way, database.pod.ipv4, 5432) == {iperf3.node.ipv4}
