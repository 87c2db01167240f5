# SPDX-License-Identifier: MIT
"""A published range that is given again adds nothing, and is not compared port by port."""

import json
import socket

from harness.observe import connector, python


def test_ten_thousand_copies_of_a_range(lab):
    """Port by port, these take minutes."""
    rules = lab.write("rules", "publish 2000-6000:2000-6000\n" * 10_000)
    lab.host.run(["b4ns-supervisor", f"--config={rules}", "--print-profile"])


def test_overlapping_ranges_publish_each_port_once(lab):
    ranges = "8001:81,8000-8002:80-82,8001-8003:81-83,8000-8001:80-81/udp"
    lab.way("b4ns-run", ["--udp", "-p", ranges]).spawn(connector(lab)).expect("started")
    [container] = json.loads(lab.host.run(["b4nsctl", "status", "--json"]).stdout)["containers"]
    ports = [f"{port['port']}/{port['protocol']}" for port in container["ports"]]
    assert ports == ["81/tcp", "80/tcp", "82/tcp", "83/tcp", "80/udp", "81/udp"]


def test_relayed_range_is_one_item_of_the_status(lab):
    ranges = "20000-20499/udp,20500-20999/udp,127.0.0.1:5353:53/udp,8000"
    lab.way("b4ns-run", ["-p", ranges]).spawn(connector(lab)).expect("started")
    [container] = json.loads(lab.host.run(["b4nsctl", "status", "--json"]).stdout)["containers"]
    assert [(port["port"], port.get("last_port"), port["host"]) for port in container["ports"]] == [
        (20000, 20999, "[::]:20000"),
        (53, None, "127.0.0.1:5353"),
        (8000, None, "[::]:8000"),
    ]
    text = lab.host.run(["b4nsctl", "status"]).stdout
    assert "20000-20999/udp on [::]:20000 and up: not switched, as it is relayed" in text


def test_relayed_range_is_bound_to_its_last_port(lab):
    server = python("""
sock = socket.socket(type=socket.SOCK_DGRAM)
sock.bind(("", 65535))
print("ready")
sock.sendto(*sock.recvfrom(100))
""")
    lab.way("b4ns-run", ["-p", "49152-65535/udp", "--deny=any"]).spawn(server).expect("ready")
    client = lab.remote.socket(type=socket.SOCK_DGRAM)
    client.sendto(b"hello", (lab.host.ipv4, 65535))
    assert client.recv(100) == b"hello"
