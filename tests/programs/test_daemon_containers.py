# SPDX-License-Identifier: MIT
"""Containers started as nerdctl starts them: a POST, then runc with the eight-call profile."""

import socket
from pathlib import Path

import harness
import pytest
from harness.observe import port_is_free
from nerdctl import OTHER_ID, Daemon, mapping

SERVER = ["iperf3", "--server", "--port", 80]  # one dual-stack socket
LOOPBACK_4, LOOPBACK_6, HOST_4, HOST_6 = EVERY = ["127.0.0.1", "::1", "192.0.2.1", "2001:db8::1"]


def client(address, port):
    return ["iperf3", "--client", address, "--port", port, "--bytes", "1M"]


def reachable(lab, address):
    sock = lab.host.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    return sock.connect_ex((address, 8080)) == 0


def test_life_of_a_container(lab, daemon):
    lab.remote.serve(["iperf3", "--server"], 5201)
    spec = daemon.spec(mapping())
    descriptors = Path(f"/proc/{daemon.process.pid}/fd")
    before = len(list(descriptors.iterdir()))
    for _ in "start", "restart":
        pid = daemon.start(spec)["pid"]
        container = lab.host.listening(daemon.container(spec, [*SERVER, "--one-off"]), 8080)
        (worker,) = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        container.exec(client(lab.remote.ipv4, 5201))
        lab.remote.run(client(lab.host.ipv4, 8080))
        container.wait(check=True)
        assert daemon.delete() == (200, None)
        assert daemon.state() == ([], [], [])
        harness.wait_until(lambda w=worker: not Path("/proc", w).exists(), "the worker's end")
    assert 8080 not in lab.host.listeners()
    harness.wait_until(lambda: len(list(descriptors.iterdir())) == before, "descriptors to close")
    assert "can bypass b4ns" in Path(spec["logFilePath"]).read_text()
    assert "can bypass b4ns" in daemon.process.stderr


def test_stopped_container_frees_its_port_and_starts_again(lab, daemon):
    """nerdctl's stop sends no DELETE, and its start posts the same spec."""
    spec = daemon.spec(mapping())
    for _ in "start", "restart":
        daemon.start(spec)
        assert not port_is_free(lab, 8080)
        listen = "import socket; l = socket.create_server(('', 80)); input()"
        container = lab.host.listening(daemon.container(spec, ["python3", "-c", listen]), 8080)
        daemon.start(spec)
        container.wait()
        harness.wait_until(lambda: port_is_free(lab, 8080), "a free port")

    daemon.start(daemon.spec(mapping(), id=OTHER_ID))
    status, error = daemon.post(spec)
    assert status == 400 and "address already in use" in error["message"]
    assert daemon.delete() == (200, None)


@pytest.mark.parametrize(
    ("mappings", "expected"),
    [
        ([("", ["tcp"])], EVERY),
        ([("", None)], EVERY),
        ([("0.0.0.0", ["tcp"])], [LOOPBACK_4, HOST_4]),
        ([("127.0.0.1", ["TCP"])], [LOOPBACK_4]),
        ([("::1", ["tcp"])], [LOOPBACK_6]),
        ([("", ["tcp4"])], [LOOPBACK_4, HOST_4]),
        ([("", ["tcp6"])], [LOOPBACK_6, HOST_6]),
        ([("0.0.0.0", ["tcp"]), ("::", ["tcp"])], EVERY),
    ],
    ids=str,
)
def test_port_is_published_only_where_asked(lab, daemon, mappings, expected):
    spec = daemon.spec(*(mapping(*row) for row in mappings))
    daemon.start(spec)
    listen = "import socket as s; l = s.create_server(('', 80), family=10, dualstack_ipv6=True)"
    container = daemon.container(spec, ["python3", "-c", f"{listen}; input()"])
    lab.host.listening(container, 8080)
    assert [address for address in EVERY if reachable(lab, address)] == expected


def test_ignore_bind_leaves_ports_to_the_forwarder(lab, daemon):
    forwarder = lab.host.socket()
    forwarder.bind(("", 8080))
    forwarder.listen()
    status, error = daemon.post(daemon.spec(mapping()))
    assert status == 400 and "0.0.0.0:8080: address already in use" in error["message"]
    spec = daemon.spec(mapping(), mapping(protos=["udp"]), ignoreBind=True)
    daemon.start(spec)
    container = daemon.container(spec, [*SERVER, "--forceflush"]).expect("listening on 80")
    container.exec(client("127.0.0.1", 80))


@pytest.mark.parametrize(("subnet", "switched"), [("192.0.2.0/24", False), ("10.0.0.0/8", True)])
def test_ignored_subnet_stays_inside(lab, daemon, subnet, switched):
    lab.remote.serve(["iperf3", "--server"], 5201)
    spec = daemon.spec()
    spec["ignoreSubnets"].append(subnet)
    daemon.start(spec)
    container = daemon.container(spec, client(lab.remote.ipv4, 5201)).wait()
    assert (container.returncode == 0) == switched
    assert ("unreachable" in container.stderr) != switched


@pytest.mark.slow
@pytest.mark.parametrize("shortcuts", [True, False])
def test_neighbours_reach_each_other(lab, shortcuts):
    daemon, bridge = Daemon(lab, f"--handle-c2c-connections={shortcuts}"), lab.bridge()
    serving, calling = daemon.spec(mapping()), daemon.spec(id=OTHER_ID)
    pods = bridge.attach(), bridge.attach()
    daemon.start(serving)
    daemon.start(calling)
    lab.host.listening(daemon.container(serving, SERVER, network=pods[0]), 8080)
    pods[0].wait_for_port(80)
    caller = daemon.container(calling, ["cat"], network=pods[1])

    def source():
        """iperf3 prints what getsockname says, which this profile does not trap."""
        run = caller.exec(client(pods[0].ipv4, 80), check=False)
        return run.returncode == 0 and run.stdout.partition(" local ")[2].split()[0]

    expected = lab.host.ipv4 if shortcuts else pods[1].ipv4
    harness.wait_until(lambda: source() == expected, f"a connection from {expected}")
