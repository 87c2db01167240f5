# SPDX-License-Identifier: MIT
"""Without --udp, b4ns-relay serves the published UDP ports."""

import time

import pytest
from conformance.datagrams import arrivals, udp
from harness import endpoint, wait_until
from harness.observe import only_message
from network.relaying import (
    ANY,
    LOOPBACK,
    PROHIBITED,
    far_server,
    guest_of,
    in_every_way,
    other_address,
    round_trip,
    serve_udp,
    served,
    settle,
    tftp_get,
    tftpd,
    way_of,
    where,
)

SAME, MOVED = "--publish=5000:5000/udp", "--publish=6000:5000/udp"
with_rules = pytest.mark.parametrize(
    "rules", [[], ["--deny=any"], ["--allow=203.0.113.9:443/tcp"]], ids=["open", "deny", "allow"]
)


def serving(lab, version, flags, name="b4ns-run", host=None):
    return guest_of(lab, name, flags).do(f"s = udp('{host or ANY[version]}', 5000)")


def is_refused(client, address):
    client.connect(address)
    client.send(b"x")
    with pytest.raises(ConnectionRefusedError):
        client.recv(1)
    return True


@in_every_way
def test_server_sees_the_clients_address(lab, name, version):
    guest, client = serving(lab, version, ["-p", "5000/udp"], name), far_server(lab, version)
    assert served(guest, client, (lab.host.address(version), 5000)) == where(client)


@with_rules
def test_answers_pass_whatever_the_rules(lab, version, rules):
    guest, client = serving(lab, version, [MOVED, *rules]), far_server(lab, version)
    assert served(guest, client, (lab.host.address(version), 6000)) == where(client)


@with_rules
def test_server_can_answer_from_a_new_port(lab, version, rules):
    guest, client = serving(lab, version, [MOVED, *rules]), far_server(lab, version)
    served(guest, client, (lab.host.address(version), 6000))
    guest.do(f"new = udp('{ANY[version]}'); new.connect({where(client)})")
    assert round_trip(guest, client, "new")[1] != 6000


@pytest.mark.slow
@with_rules
def test_tftp_server(lab, version, rules):
    command, file = tftpd(lab, 69)
    caps = ["CAP_NET_BIND_SERVICE", "CAP_SETUID", "CAP_SETGID"]
    way = way_of(lab, "crun", ["--publish=6900:69/udp", *rules], caps=caps, edit=show(command[2]))
    server = way.spawn(command)
    server.until(lambda: server.exec(["ss", "-Hlnu", f"-{version}", "sport = 69"]).stdout, "a bind")
    serve_udp(lab.host, server, 6900)
    assert tftp_get(lab.remote, lab.host.address(version), 6900, file) == file.read_text()


def show(program):
    """An `edit` that lets a container see an unpacked program and its libraries."""
    usr = str(program.parents[1])
    mount = {"destination": usr, "type": "bind", "source": usr, "options": ["rbind"]}
    return lambda config: config["mounts"].append(mount)


@pytest.mark.parametrize("flag", [SAME, MOVED], ids=["same", "moved"])
def test_server_receives_what_the_container_sends_to_it(lab, version, flag):
    guest = serving(lab, version, [flag]).do(f"c = udp('{ANY[version]}', 4000)")
    for host in LOOPBACK[version], lab.host.address(version):
        assert guest(f"c.sendto(b'in', {host, 5000}); received(s)") == (b"in", (host, 4000))
        assert guest(f"s.sendto(b'back', {host, 4000}); received(c)") == (b"back", (host, 5000))


@with_rules
def test_client_on_the_host_is_served(lab, version, rules):
    """One on loopback must not pass for a program of the container's own loopback."""
    guest, own = serving(lab, version, [MOVED, *rules]), lab.host.address(version)
    for host in LOOPBACK[version], own:
        client = udp(lab.host, host)
        assert served(guest, client, (host, 6000)) == (own, where(client)[1])


def test_answer_comes_from_the_address_that_was_asked(lab, version):
    second = other_address(lab.host, version)
    guest = serving(lab, version, [MOVED])
    for host in second, lab.host.address(version):
        served(guest, far_server(lab, version), (host, 6000))


@pytest.mark.parametrize("chosen", ["loopback", "own"])
def test_port_is_only_on_the_chosen_host_address(lab, version, chosen):
    hosts = {"loopback": LOOPBACK[version], "own": lab.host.address(version)}
    host, [other] = hosts.pop(chosen), hosts.values()
    guest = serving(lab, version, [f"--publish={endpoint(host, 6000)}:5000/udp"])
    served(guest, udp(lab.host, host), (host, 6000))
    assert is_refused(udp(lab.host, other), (other, 6000))


def test_busy_port_is_an_error_at_start(lab, version):
    way = lab.way("b4ns-run", [MOVED])
    with udp(lab.host, lab.host.address(version), 6000):
        process = way.run(["echo", "started"], check=False)
    assert process.returncode != 0 and process.stdout == ""
    only_message(process, "6000", "in use")
    assert way.run(["echo", "started"]).stdout == "started\n"


def test_range_as_turn_servers_publish(lab):
    guest = guest_of(lab, flags=["-p", "49152-65535/udp"])
    for version in 4, 6:
        client = far_server(lab, version)
        for port in 49152, 57000, 65535:
            guest.do(f"s = udp('{ANY[version]}', {port})")
            served(guest, client, (lab.host.address(version), port))
            guest.do("s.close()")
        settle(guest, client)


def test_bound_socket_sends_from_the_published_port(lab, version):
    guest = serving(lab, version, [MOVED])
    assert round_trip(guest, far_server(lab, version)) == (lab.host.address(version), 6000)


def test_server_on_loopback_is_not_published(lab, version):
    guest = serving(lab, version, [MOVED], host=LOOPBACK[version])
    far_server(lab, version).sendto(b"question", (lab.host.address(version), 6000))
    settle(guest, far_server(lab, version))
    assert guest("s.sendto(b'end', s.getsockname()); s.recv(64)") == b"end"


@pytest.mark.parametrize(("version", "host"), [(4, "127.0.0.1"), (4, "0.0.0.0"), (6, "::")])
def test_publish_loopback_serves_it_and_the_others(lab, version, host):
    guest = serving(lab, version, [MOVED, "--publish-loopback"], host=host)
    client = far_server(lab, version)
    assert served(guest, client, (lab.host.address(version), 6000)) == where(client)
    served(guest, udp(lab.host, LOOPBACK[version]), (LOOPBACK[version], 6000))
    assert guest.process.stderr == ""


def test_one_port_on_several_of_the_hosts(lab, version):
    guest, client = serving(lab, version, [SAME, MOVED]), far_server(lab, version)
    for port in 5000, 6000, 5000:
        assert served(guest, client, (lab.host.address(version), port)) == where(client)
    refused = lab.way("b4ns-run", [SAME, MOVED, "--udp"]).run(["true"], check=False)
    assert "has only one port" in refused.stderr


def test_right_to_answer_ends_with_the_client(lab, version):
    guest, client = serving(lab, version, [SAME, "--deny=any"]), udp(lab.host, LOOPBACK[version])
    address = where(client)
    seen = served(guest, client, (LOOPBACK[version], 5000))  # the control
    client.close()
    assert guest(f"s.connect({seen}); s.send(b'x'); received(s)") == "ECONNREFUSED"
    successor = udp(lab.host, *address)
    assert guest("s.send(b'x'); received(s)") == PROHIBITED[version]
    assert arrivals(lab.host, successor) == []


@pytest.mark.full
def test_container_cannot_prolong_its_right_to_answer_a_client_on_the_host(lab):
    """The remote client is the control. This takes three minutes."""
    guest, local = serving(lab, 4, [SAME, "--deny=any"]), udp(lab.host, "127.0.0.1")
    clients = {local: "127.0.0.1", (far := far_server(lab, 4)): lab.host.ipv4}
    seen = [served(guest, client, (host, 5000)) for client, host in clients.items()]

    def is_cut_off():
        guest.do(f"[s.sendto(b'x', to) for to in {seen}]")
        assert far.recv(1) == b"x"
        time.sleep(1)
        return not arrivals(lab.host, local)

    assert not is_cut_off()
    wait_until(is_cut_off, "the flow's end", timeout=240)
    assert is_cut_off()
