# SPDX-License-Identifier: MIT
"""--handle-c2c-connections: where a connection to a neighbour goes, and where it never does."""

import contextlib
import fcntl
import os
import signal
import socket

import pytest
from harness import Machine, wait_until
from harness.observe import descriptors, keeper_of, kill_for_good, status, wait_for_end
from peer_container import C2C, PORT, SETTLE, PeerContainer, frozen, peer_files

UNPROBED = (C2C, "--tracer=false")
slow = pytest.mark.slow


def pair(bridge, flags=(C2C,), way="crun", **options):
    """A server, and a client that has a shortcut to it."""
    server = PeerContainer(bridge.attach(), flags, 8080, way, serves="server", **options)
    client = PeerContainer(bridge.attach(), flags, way=way, **options)
    client.await_path("host", server.pod.ipv4)
    return server, client


@pytest.mark.parametrize(
    "way", ["crun", *(pytest.param(w, marks=slow) for w in ["runc", "crun-eight", "runc-eight"])]
)
def test_shortcut_is_a_host_socket_that_shows_the_programs_destination(lab, bridge, way):
    server, client = pair(bridge, way=way)
    for version in 4, 6:
        address = server.pod.address(version)
        client.await_path("host", address)
        result = client.connect_to(address)
        assert (result["server"], result["path"]) == ("server", "host")
        assert result["peer"] == [address, PORT]
        assert result["seen_as"] == lab.host.address(version)


@slow
def test_containers_of_a_subordinate_user_take_shortcuts(bridge):
    server, client = pair(bridge, uid=33, caps=["CAP_NET_BIND_SERVICE"])
    assert client.reaches(server.pod.ipv4) == ("server", "host")


@slow
def test_only_who_asks_takes_shortcuts(bridge):
    plain = PeerContainer(bridge.attach(), [])
    server, _ = pair(bridge)
    assert plain.reaches(server.pod.ipv4) == ("server", "pod")
    assert not plain.probes()


@slow
def test_unpublished_port_takes_the_container_network(bridge):
    server, client = pair(bridge)
    server.call("listen", "private", 81)
    assert client.reaches(server.pod.ipv4, 81) == ("private", "pod")


@slow
def test_ordinary_path_works_until_there_is_an_answer(bridge):
    client = PeerContainer(bridge.attach())
    with frozen(client.probe):
        server = PeerContainer(bridge.attach(), host_port=8080, serves="server")
        assert client.reaches(server.pod.ipv4) == ("server", "pod")
    client.await_path("host", server.pod.ipv4)


@slow
@pytest.mark.parametrize("flags", [(C2C,), UNPROBED], ids=["probed", "unprobed"])
@pytest.mark.parametrize("uses_b4ns", [True, False], ids=["b4ns", "plain"])
def test_two_networks_with_one_subnet_are_not_confused(lab, bridge, flags, uses_b4ns):
    twin, twins_client = pair(lab.bridge(), flags)
    real = PeerContainer(bridge.attach(), flags if uses_b4ns else None, 8081, serves="real")
    client = PeerContainer(bridge.attach(), flags)
    assert (real.pod.ipv4, client.pod.ipv4) == (twin.pod.ipv4, twins_client.pod.ipv4)
    # Once the last to start is known, the twin has been considered too.
    last = PeerContainer(bridge.attach(), flags, 8082, serves="last")
    for version in 4, 6:
        address = real.pod.address(version)
        client.await_path("host", last.pod.address(version))
        twins_client.await_path("host", address)
        if uses_b4ns:
            client.await_path("host", address)
        assert client.reaches(address) == ("real", "host" if uses_b4ns else "pod")
        assert twins_client.reaches(address) == ("server", "host")
        assert twins_client.reaches(last.pod.address(version), timeout=0.1)[1] == "pod"


@pytest.mark.parametrize("end", [pytest.param("exit", marks=slow), "kill"])
def test_dead_containers_entry_does_not_lead_to_the_next_holder_of_its_port(lab, bridge, end):
    server = PeerContainer(bridge.attach(), host_port=8080, serves="server")
    (lock,) = (path for path in peer_files(lab) if path.suffix == ".lock")
    client, address = PeerContainer(bridge.attach()), server.pod.ipv4
    client.await_path("host", address)

    with frozen(client.probe), frozen(server.probe):  # the entry stays, and so do the files
        assert client.reaches(address) == ("server", "host")
        keeper = keeper_of(server.worker)
        if end == "kill":
            kill_for_good(server.worker)
        server.container.wait()
        wait_for_end(keeper)
        assert lock.exists() == (end == "kill")

        holder = lab.host.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("", 8080))
        holder.listen()
        assert client.reaches(address) == ("ECONNREFUSED", "pod")

        # The control: were its lock still held, the entry would lead there.
        with lock.open("w") as held:
            fcntl.lockf(held, fcntl.LOCK_EX)
            assert client.connect_to(address, timeout=0.1)["path"] == "host"
            holder.accept()[0].close()


@contextlib.contextmanager
def firewall(machine, family, hook, rule):
    chain = f"chain c {{ type filter hook {hook} priority 0; {rule}; }}"
    machine.nft(f"table {family} test {{ {chain}; }}")
    yield
    machine.nft(f"delete table {family} test")


RULES = {
    "bridge": ("bridge", "forward", "drop", "ETIMEDOUT"),
    "server": ("inet", "input", "reject with tcp reset", "ECONNREFUSED"),
    "client": ("inet", "output", "drop", "ETIMEDOUT"),
}


@pytest.mark.parametrize(
    "where", ["bridge", pytest.param("server", marks=slow), pytest.param("client", marks=slow)]
)
def test_firewall_rule_takes_effect_and_so_does_its_removal(bridge, where):
    server, client = pair(bridge)
    addresses = server.pod.ipv4, server.pod.ipv6
    client.await_path("host", server.pod.ipv6)
    machine = {"bridge": bridge, "server": server.pod, "client": client.pod}[where]
    family, hook, verdict, error = RULES[where]
    with firewall(machine, family, hook, f"tcp dport {PORT} {verdict}"):
        for address in addresses:
            client.await_path("pod", address, timeout=SETTLE)
            timeout = 0.2 if error == "ETIMEDOUT" else 10
            assert client.reaches(address, timeout=timeout) == (error, "pod")
    for address in addresses:
        client.await_path("host", address, timeout=SETTLE)
        assert client.reaches(address) == ("server", "host")


@slow
@pytest.mark.parametrize(
    ("rule", "outcome"),
    [
        (
            "filter hook input priority 0; ct state established accept; tcp dport 80 drop",
            "ETIMEDOUT",
        ),
        ("nat hook prerouting priority 0; tcp dport 80 redirect to :81", "other"),
    ],
    ids=["stateful", "redirect"],
)
def test_rule_that_follows_connections_keeps_its_meaning(bridge, rule, outcome):
    server, client = pair(bridge)
    server.call("listen", "other", 81)
    server.pod.nft(f"table inet test {{ chain c {{ type {rule}; }}; }}")
    client.await_path("pod", server.pod.ipv4, timeout=SETTLE)
    timeout = 0.2 if outcome == "ETIMEDOUT" else 10
    assert client.reaches(server.pod.ipv4, timeout=timeout) == (outcome, "pod")


@slow
def test_probe_that_cannot_write_a_table_withdraws_the_old_one(bridge):
    server, client = pair(bridge)
    probe = client.probe
    taken = set(descriptors(probe))
    free = min(set(range(len(taken) + 1)) - taken)
    bridge.lab.host.run(["prlimit", f"--pid={probe}", f"--nofile={free}:{free}"])
    with firewall(bridge, "bridge", "forward", f"tcp dport {PORT} drop"):
        client.await_path("pod", server.pod.ipv4, timeout=SETTLE)
    assert client.probe == probe


@slow
def test_shortcuts_follow_addresses_and_routes(bridge):
    server, client = pair(bridge)
    added = f"{bridge.prefixes[0]}77"
    server.pod.ip(f"addr add {added}/24 dev eth0")
    client.await_path("host", added)
    assert client.reaches(added) == ("server", "host")
    client.pod.ip(f"route add {added} via {bridge.ipv4}")  # a dead end
    client.await_path("pod", added, timeout=SETTLE)


@slow
@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_container_with_namespaces_of_its_own_that_is_plugged_in_later(lab, bridge, runtime):
    server = PeerContainer(bridge.attach(), host_port=8080, serves="server")
    way = lab.way(runtime, [C2C, "--debug"], uid=33)
    pid = way.spawn(["cat"]).init_pid()
    bridge.plug(Machine(lab, "own", 9, bridge.prefixes, pid))
    way.supervisor.process.expect(f"found a shortcut to {server.pod.ipv4}")


@slow
def test_each_of_many_ports_gets_its_shortcut(bridge):
    count = 300  # more than the link to the probe holds
    server = PeerContainer(
        bridge.attach(), [C2C, f"-p21000-{21000 + count - 1}:1000-{1000 + count - 1}"]
    )
    client = PeerContainer(bridge.attach())
    with frozen(server.probe):
        for port in range(1000, 1000 + count):
            server.ask("listen", str(port), port, "0.0.0.0")
        server.answer()
    for port in 1000, 1000 + count - 1:
        client.await_path("host", server.pod.ipv4, port)
        assert client.reaches(server.pod.ipv4, port) == (str(port), "host")


@slow
def test_probe_is_in_the_containers_network_without_capabilities(bridge):
    _, client = pair(bridge)
    assert os.path.samefile(f"/proc/{client.probe}/ns/net", client.pod.netns)
    assert int(status(client.probe)["CapPrm"], 16) == 0


@slow
def test_rule_against_one_source_spares_the_others_and_binds_only_with_probes(bridge):
    server = PeerContainer(bridge.attach(), host_port=8080, serves="server")
    barred, address = bridge.attach(), server.pod.ipv4
    with firewall(bridge, "bridge", "forward", f"ip saddr {barred.ipv4} tcp dport {PORT} drop"):
        probed, unprobed = PeerContainer(barred), PeerContainer(barred, UNPROBED)
        PeerContainer(bridge.attach()).await_path("host", address)
        probed.await_path("host", server.pod.ipv6)
        assert probed.reaches(address, timeout=0.2) == ("ETIMEDOUT", "pod")
        unprobed.await_path("host", address)
        assert unprobed.reaches(address) == ("server", "host")


@slow
def test_application_sees_the_real_connections_and_no_probe(bridge):
    server = PeerContainer(bridge.attach(), host_port=8080, serves="server")
    client, address, results = PeerContainer(bridge.attach()), server.pod.ipv4, []

    def has_shortcut():
        results.append(client.connect_to(address))
        return results[-1]["path"] == "host"

    wait_until(has_shortcut, "a shortcut")  # so there has been a probe
    assert server.call("accepted") == [result["seen_as"] for result in results]


@slow
def test_dead_probe_takes_its_shortcuts_along_and_is_replaced(bridge):
    server, client = pair(bridge)
    address, first = server.pod.ipv4, client.probe
    with frozen(server.probe), firewall(bridge, "bridge", "forward", "drop"):
        os.kill(first, signal.SIGKILL)
        client.way.supervisor.process.expect(f"b4ns-probe {first} has ended")
        assert client.reaches(address, timeout=0.1)[1] == "pod"
    client.await_path("host", address)

    # The successor is told of the listener, and announces it.
    first = server.probe
    os.kill(first, signal.SIGKILL)
    wait_for_end(first)
    server.call("close")
    server.call("listen", "again", PORT)
    PeerContainer(bridge.attach()).await_path("host", address)
    assert client.reaches(address)[0] == "again"


@pytest.mark.parametrize("end", ["exit", pytest.param("kill", marks=slow)])
def test_nothing_is_left_behind(lab, bridge, end):
    peers = pair(bridge)
    processes = [pid for r in peers for pid in (keeper_of(r.worker), r.worker, r.probe)]
    assert peer_files(lab) and all(map(status, processes))
    for peer in peers:
        if end == "kill":
            kill_for_good(peer.worker)
        peer.container.wait()
    for pid in processes:
        wait_for_end(pid)
    assert peer_files(lab) == []
    assert lab.host.listeners() == peers[0].pod.listeners() == set()


@pytest.mark.parametrize("flags", [None, [C2C]], ids=["inner-listener", "shortcut"])
def test_neighbours_reach_a_container_whose_worker_was_replaced(lab, bridge, flags):
    server = PeerContainer(bridge.attach(), host_port=8080, serves="server")
    client, path = PeerContainer(bridge.attach(), flags), "host" if flags else "pod"
    client.await_path(path, server.pod.ipv4)
    before, old = set(peer_files(lab)), server.probe
    os.kill(server.worker, signal.SIGKILL)
    wait_for_end(old)
    wait_until(lambda: any(f.suffix == ".json" for f in set(peer_files(lab)) - before), "its news")
    client.await_path(path, server.pod.ipv4)
    assert client.reaches(server.pod.ipv4) == ("server", path)
