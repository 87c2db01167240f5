# SPDX-License-Identifier: MIT
"""A published port stays open inside the container's network."""

import os
import signal

import harness
import pytest
from harness import wait_until
from harness.observe import descriptors, wait_for_end
from peer_container import C2C, PORT, PeerContainer, frozen

slow = pytest.mark.slow


@pytest.fixture
def server(bridge):
    return PeerContainer(bridge.attach(), [], 8080, serves="server")


@pytest.fixture
def plain(bridge):
    return PeerContainer(bridge.attach(), None)


def test_neighbour_without_b4ns_is_relayed_and_not_from_loopback(lab, server, plain):
    assert 8080 in lab.host.listeners()
    assert not server.probes()  # until now, nobody needed one
    for version in 4, 6:
        result = plain.connect_to(server.pod.address(version))
        assert (result["server"], result["seen_as"]) == ("server", lab.host.address(version))
    assert len(server.probes()) == 1


@slow
@pytest.mark.parametrize("flags", [None, [], [C2C]], ids=["plain", "b4ns", "c2c"])
def test_sidecar_reaches_the_port_on_loopback(server, flags):
    sidecar = PeerContainer(server.pod, flags)
    for address in "127.0.0.1", "::1":
        result = sidecar.connect_to(address)
        assert (result["server"], result["seen_as"]) == ("server", address)


@slow
def test_port_bound_to_loopback_stays_closed_to_neighbours(bridge, plain):
    server = PeerContainer(bridge.attach(), [], 8080)
    server.call("listen", "server", PORT, "127.0.0.1")
    assert PeerContainer(server.pod, None).reaches("127.0.0.1") == ("server", "pod")
    assert plain.reaches(server.pod.ipv4) == ("ECONNREFUSED", "pod")


@slow
def test_port_published_on_loopback_is_open_to_neighbours(lab, bridge, plain):
    server = PeerContainer(bridge.attach(), [], "127.0.0.1:8080", serves="server")
    assert plain.connect_to(server.pod.ipv4)["seen_as"] == lab.host.ipv4


def test_relay_carries_much_in_both_directions_and_a_half_close(server, plain):
    for size in 0, 32 << 20:
        assert plain.call("transfer", server.pod.ipv4, PORT, size) == [True, "bye"]


@slow
def test_stalled_probe_holds_up_no_call_and_loses_no_neighbour(server, plain):
    count = 400  # more than the link to it holds
    plain.connect_to(server.pod.ipv4)
    before = len(descriptors(server.probe))
    with frozen(server.probe):
        plain.ask("connect_at_once", server.pod.ipv4, PORT, count)
        plain.container.expect("all connected")
        wait_until(lambda: len(server.call("accepted")) == 1 + count, "all connections")
        assert server.reaches("127.0.0.1") == ("server", "host")
    assert plain.answer() == ["server"] * count
    wait_until(lambda: len(descriptors(server.probe)) <= before, "the relays to be closed")


@slow
def test_neighbour_waits_for_the_successor_of_a_dead_probe(server, plain):
    for _ in range(2):
        assert plain.reaches(server.pod.ipv4) == ("server", "pod")
        probe = server.probe
        os.kill(probe, signal.SIGKILL)
        wait_for_end(probe)


@slow
def test_missing_probe_is_named_and_the_neighbour_reset(bridge, plain):
    with harness.hidden(harness.installed("libexecdir") / "b4ns"):
        server = PeerContainer(bridge.attach(), [], 8080, serves="server")
        assert plain.reaches(server.pod.ipv4) == ("ECONNRESET", "pod")
    server.way.supervisor.process.expect("cannot start b4ns-probe")
    assert plain.reaches(server.pod.ipv4) == ("server", "pod")


def test_closed_port_refuses_and_can_be_bound_again_at_once(server, plain):
    address = server.pod.ipv4
    for name in "second", "third":
        server.call("close")
        server.call("listen", name, PORT)
        assert plain.reaches(address) == (name, "pod")
    server.call("close")
    # The worker learns of the close when the next neighbour comes, who is reset.
    assert plain.reaches(address)[0] in ("ECONNRESET", "ECONNREFUSED")
    assert plain.reaches(address)[0] == "ECONNREFUSED"
    server.call("listen", "private", PORT, "127.0.0.1")
    assert PeerContainer(server.pod, None).reaches("127.0.0.1") == ("private", "pod")


@slow
def test_port_stays_open_while_one_reuseport_listener_does(bridge, plain):
    server = PeerContainer(bridge.attach(), [], 8080)
    for name in "first", "second":
        server.call("listen", name, PORT, reuse_port=True)
    assert set(plain.call("connect_at_once", server.pod.ipv4, PORT, 64)) == {"first", "second"}
    server.call("close")
    assert set(plain.call("connect_at_once", server.pod.ipv4, PORT, 8)) == {"second"}


@slow
@pytest.mark.parametrize("version", [4, 6])
def test_listener_of_one_family_opens_only_that_one(bridge, plain, version):
    server = PeerContainer(bridge.attach(), [], 8080)
    server.call("listen", "server", PORT, server.pod.address(version))
    answers = {v: plain.reaches(server.pod.address(v))[0] for v in (4, 6)}
    assert answers == {4: "ECONNREFUSED", 6: "ECONNREFUSED", version: "server"}


@slow
def test_redis_in_protected_mode_trusts_neither_shortcut_nor_relay(lab, bridge):
    pod, other = bridge.attach(), bridge.attach()
    redis = ["redis-server", "--protected-mode", "yes", "--save", ""]
    lab.way("crun", [C2C, "-p", "7000:6379"], network=pod).serve(redis, 7000)
    client = PeerContainer(other)

    def ping(runner, address):
        return runner.run(["redis-cli", "-h", address, "ping"], check=False).stdout

    for address in pod.ipv4, pod.ipv6:
        assert "protected mode" in ping(other, address)
    assert ping(pod, "127.0.0.1") == "PONG\n"  # the control: it does trust loopback

    log = client.way.supervisor.process
    for address in pod.ipv4, pod.ipv6:

        def by_shortcut(address=address):
            seen = len(log.stderr)
            answer = ping(client.container, address)
            return "a neighbour's published port" in log.stderr[seen:] and answer

        assert "protected mode" in wait_until(by_shortcut, "a shortcut")


NGINX = """
daemon off; user root; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off;
    client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp;
    uwsgi_temp_path /tmp; scgi_temp_path /tmp;
    server {{ listen {port}; listen [::]:{port}; return 200 {answer}; }}
}}
"""


@slow
def test_ports_inside_follow_an_nginx_reload(lab, bridge):
    pod, other = bridge.attach(), bridge.attach()
    config = lab.write("nginx.conf", NGINX.format(port=80, answer="first"))
    caps = ["CAP_NET_BIND_SERVICE", "CAP_SETUID", "CAP_SETGID"]
    way = lab.way("crun", ["-p", "8080-8081:80-81"], network=pod, caps=caps)
    nginx = way.serve(["nginx", "-e", "stderr", "-p", lab.dir, "-c", config], 8080)

    def answers(port):
        urls = (f"http://{harness.endpoint(pod.address(v), port)}" for v in (4, 6))
        return {other.run(["curl", "-s", url], check=False).stdout for url in urls}

    wait_until(lambda: answers(80) == {"first"}, "the first answer")
    for port, gone, answer in (80, 81, "second"), (81, 80, "third"), (80, 81, "fourth"):
        config.write_text(NGINX.format(port=port, answer=answer))
        nginx.signal(signal.SIGHUP)
        wait_until(lambda p=port, a=answer: answers(p) == {a}, f"the {answer} answer")
        wait_until(lambda g=gone: 8000 + g not in lab.host.listeners(), "the old port to close")
        assert answers(gone) == {""}
        assert pod.listeners() == {port}
    assert "[emerg]" not in nginx.stop().stderr
