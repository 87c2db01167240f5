# SPDX-License-Identifier: MIT
"""Egress rules by name, and the attempts to get past them. Each guard has its control."""

import os
import signal
import socket

import pytest
from conformance.datagrams import Guest, arrivals, udp
from harness import CONFINED, sandbox, wait_until
from harness.observe import relay_of, wait_for_end, worker_of
from programs.configured import KEPT, RELOADED, hang_up
from zone import (
    AAAA,
    ANY,
    NOERROR,
    NXDOMAIN,
    PTR,
    REFUSED,
    SERVFAIL,
    TXT,
    Zone,
    query,
    record,
    response,
)

STUB = "127.0.0.53"
FAR, FAR6, OTHER, HOST = "192.0.2.2", "2001:db8::2", "192.0.2.3", "192.0.2.1"
PORT = 7000
OK, DENIED = None, "EACCES"

HELPERS = f"""
def dial(host, port={PORT}, family=0):
    create_connection(getaddrinfo(host, port, family)[0][4][:2], 20).close()

def ask(message, server='{STUB}', patience=20):
    with udp(server) as s:
        s.settimeout(patience)
        s.sendto(message, (server, 53))
        return s.recv(65535)[3] & 15

def ask_over_tcp(*messages, server='{STUB}', step=4096):
    data = b''.join(len(m).to_bytes(2) + m for m in messages)
    with create_connection((server, 53), 20) as s, s.makefile('rb') as file:
        s.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)
        for at in range(0, len(data), step):
            s.sendall(data[at : at + step])
        return sorted(file.read(int.from_bytes(file.read(2)))[3] & 15 for _ in messages)
"""


@pytest.fixture
def zone(lab):
    """The host's resolver, on its loopback. The remote machine has two addresses, and a server."""
    lab.resolv_conf(f"nameserver {STUB}\n")
    lab.remote.ip(f"address add {OTHER}/24 dev eth0")
    listen(lab.remote)
    zone = Zone(lab, lab.host, STUB)
    zone.set("a.test", FAR, FAR6)
    zone.set("b.test", OTHER)
    return zone


def listen(machine, port=PORT):
    sock = machine.socket(socket.AF_INET6)
    sock.bind(("::", port))
    sock.listen(128)
    return sock


def start(lab, *flags, way="b4ns-run", **options):
    return with_helpers(lab.way(way, flags, **options).spawn)


def with_helpers(spawn):
    return Guest(spawn).do(f"exec(bytes.fromhex('{HELPERS.encode().hex()}'))")


def dial(guest, host, *args):
    return guest(f"dial{(host, *args)}")


def ask(guest, message, how="ask", **options):
    """The response code. Hexadecimal keeps the guest's separator out of the line."""
    messages = message if isinstance(message, list) else [message]
    return guest(f"{how}(*map(bytes.fromhex, {[m.hex() for m in messages]}), **{options})")


def is_unknown(result):
    return result == "Name or service not known"


@pytest.mark.parametrize("way", CONFINED)
def test_name_opens_its_addresses_and_ports_once_it_is_looked_up(lab, zone, way):
    guest = start(lab, f"--allow=A.Test.:{PORT}", way=way)
    assert dial(guest, FAR) == DENIED
    for family in socket.AF_INET, socket.AF_INET6:
        assert dial(guest, "a.TEST", PORT, int(family)) is OK
    assert dial(guest, "a.test", PORT + 1) == DENIED
    assert dial(guest, OTHER) == DENIED
    assert is_unknown(dial(guest, "b.test"))
    assert set(zone.asked) == {"a.test"}


def test_rules_in_a_containers_own_settings(lab, zone):
    guest = start(lab, way="crun", metadata="--allow *.test --deny any")
    assert dial(guest, "b.test") is OK
    assert dial(guest, FAR) == DENIED


def test_relayed_udp(lab, zone):
    allowed, other = udp(lab.remote, FAR, PORT), udp(lab.remote, OTHER, PORT)
    guest = start(lab, f"--allow=a.test:{PORT}/udp").do("s = udp()")
    guest.do(f"s.sendto(b'early', ('{FAR}', {PORT})); s.sendto(b'no', ('{OTHER}', {PORT}))")
    # The relay reads its device in order, so it has seen those when it answers this.
    assert ask(guest, query("b.test"), server=OTHER) == NXDOMAIN
    guest.do(f"s.sendto(b'yes', ('a.test', {PORT}))")
    assert allowed.recv(9) == b"yes"
    assert arrivals(lab.remote, other) == []
    assert dial(guest, "a.test") == DENIED


def test_chain_of_cnames_in_any_order(lab, zone):
    chain = [record("z.cdn", OTHER), record("www.test", "Y.cdn"), record("y.cdn", "z.cdn")]
    zone.replies["www.test"] = response("www.test", chain)
    for flags, result in [([], OK), (["--deny=y.cdn"], DENIED)]:
        guest = start(lab, *flags, "--allow=www.test")
        assert ask(guest, query("www.test")) == NOERROR
        assert dial(guest, OTHER) == result


def test_old_and_new_answers_both_hold_although_their_ttl_is_0(lab, zone):
    guest = start(lab, "--allow=a.test")
    assert dial(guest, "a.test") is OK
    zone.set("a.test", OTHER)
    assert dial(guest, OTHER) == DENIED
    assert [dial(guest, host) for host in ("a.test", OTHER, FAR)] == [OK] * 3


@pytest.mark.parametrize("step", [1, 4096])
def test_lookups_over_tcp(lab, zone, step):
    filler = [record("a.test", f"2001:db8:1::{n:x}") for n in range(1800)]
    zone.replies["a.test"] = response("a.test", [*filler, record("a.test", FAR)])
    guest = start(lab, "--allow=a.test")
    questions = [query("b.test"), query("b.test"), query("a.test", AAAA)]
    assert ask(guest, questions, "ask_over_tcp", step=step) == [NOERROR, NXDOMAIN, NXDOMAIN]
    assert [dial(guest, FAR), dial(guest, OTHER)] == [OK, DENIED]
    assert zone.asked == ["a.test"]


def test_search_domains(lab, zone):
    lab.resolv_conf(f"nameserver {STUB}\nsearch corp.example test\noptions ndots:5\n")
    guest = start(lab, "--allow=a.test")
    assert [dial(guest, "a"), dial(guest, "a.test")] == [OK, OK]
    assert set(zone.asked) == {"a.test"}


@pytest.fixture
def set_hosts(lab):
    """Sets the lines that the host's /etc/hosts has beyond its usual ones."""
    hosts = sandbox.ROOT / "etc/hosts"
    lab.cleanup.callback(hosts.write_text, usual := hosts.read_text())
    return lambda lines: hosts.write_text(usual + lines)


def test_name_in_the_hosts_file(lab, zone, set_hosts):
    set_hosts(f"{OTHER}\tfull.lan  DB # a comment\r\n{FAR} web\n")
    guest = start(lab, "--debug", "--config", lab.write("rules", "allow db."))
    assert [dial(guest, "db"), dial(guest, "web")] == [OK, DENIED]
    set_hosts(f"{FAR} db\n")
    hang_up(worker_of(guest.process), guest.process, RELOADED)
    assert [dial(guest, "db"), dial(guest, OTHER)] == [OK, DENIED]
    assert zone.asked == []


def test_deny_by_name(lab, zone):
    guest = start(lab, "--deny=b.test", f"--deny=a.test:{PORT}")
    assert is_unknown(dial(guest, "b.test"))
    assert dial(guest, "a.test") == DENIED
    assert dial(guest, "a.test", PORT + 1) == "ECONNREFUSED"
    assert set(zone.asked) == {"a.test"}


with_control = pytest.mark.parametrize("guarded", [False, True], ids=["control", "guarded"])


@with_control
@pytest.mark.parametrize("name", ["looked-up.test", "listed.test"])
def test_deny_by_name_covers_a_link_local_address(lab, zone, set_hosts, name, guarded):
    link_local = "169.254.7.7"
    lab.remote.ip(f"address add {link_local}/32 dev eth0")
    zone.set("looked-up.test", link_local)
    set_hosts(f"{link_local} listed.test\n")
    server = udp(lab.remote, link_local, PORT)
    guest = start(lab, f"--deny={name if guarded else 'b.test'}:{PORT}")
    assert dial(guest, name) == (DENIED if guarded else OK)
    guest.do(f"udp().sendto(b'x', ('{name}', {PORT}))")
    # The relay reads its device in order, so it has seen that when it answers this.
    assert ask(guest, b"not a plain query", server=OTHER) == REFUSED
    assert arrivals(lab.remote, server) == [b"x"] * (not guarded)


@pytest.mark.parametrize("rule", ["allow", "deny"])
def test_reload_judges_open_flows_by_the_hosts_file(lab, zone, set_hosts, rule):
    """One that stays allowed keeps its host socket, so the server's datagram still gets in."""
    set_hosts(f"{FAR} db.test\n")
    server = udp(lab.remote, FAR, PORT)
    guest = start(lab, "--debug", "--config", lab.write("rules", "allow db.test"))
    guest.do(f"s = udp(); s.settimeout(20); s.sendto(b'first', ('db.test', {PORT}))")
    client = server.recvfrom(9)[1]
    lab.write("rules", f"{rule} db.test")
    hang_up(worker_of(guest.process), guest.process, RELOADED)
    if rule == "allow":
        server.sendto(b"in", client)
        assert guest("s.recv(9)") == b"in"
    guest.do(f"s.sendto(b'out', ('db.test', {PORT}))")
    assert ask(guest, b"not a plain query", server=OTHER) == REFUSED
    assert arrivals(lab.remote, server) == [b"out"] * (rule == "allow")


@with_control
def test_other_names_leave_by_no_type_transport_or_server(lab, zone, guarded):
    far = Zone(lab, lab.remote, FAR)
    guest = start(lab, f"--allow={FAR}", *["--allow=*.a.test"] * guarded)
    look_alikes = ["a.test", "xa.test", "x.a.test.evil", ["x.a", "test"], ["x", "a.test"]]
    questions = [query("secret.evil", kind) for kind in (AAAA, TXT, PTR, ANY)]
    for question in *questions, *map(query, look_alikes):
        for server, how in (STUB, "ask"), (STUB, "ask_over_tcp"), (FAR, "ask"):
            ask(guest, question, how, server=server)
    assert (len(zone.asked), len(far.asked)) == ((0, 0) if guarded else (18, 9))
    assert dial(guest, FAR, 53) == (DENIED if guarded else OK)
    assert ask(guest, query("x.a.test"), server=FAR) == NXDOMAIN
    assert far.asked[-1] == "x.a.test"


@with_control
def test_other_names_do_not_leave_for_a_server_that_has_sent_to_a_published_port(
    lab, zone, guarded
):
    """A server becomes such a client by answering late, once its flow has ended."""
    server = udp(lab.remote, FAR, 53)
    guest = start(lab, "--publish=5000/udp", f"--allow={FAR}", *["--allow=a.test"] * guarded)
    guest.do("s = udp('0.0.0.0', 5000)")
    server.sendto(query("b.test"), (HOST, 5000))
    guest.do("client = s.recvfrom(99)[1]")
    question, answer = query("secret.evil"), response("b.test", [record("b.test", OTHER)])
    for message in question, answer:
        guest.do(f"s.sendto(bytes.fromhex('{message.hex()}'), client)")
    assert list(iter(lambda: server.recv(99), answer)) == [question] * (not guarded)


@with_control
def test_other_name_cannot_ride_on_an_allowed_question(lab, zone, guarded):
    guest = start(lab, "--allow=a.test" if guarded else f"--allow={FAR}")
    plain = query("a.test")
    riders = [
        query("a.test", additional=[record("secret.evil", FAR)]),
        plain[:5] + b"\2" + plain[6:] + query("secret.evil")[12:],
        plain + b"\6secret",
        plain[:2] + b"\x28" + plain[3:],  # an update
    ]
    assert [ask(guest, rider) for rider in riders] == [REFUSED if guarded else NOERROR] * 4
    assert len(zone.asked) == (0 if guarded else 4)


def with_edns(name, options=b""):
    """With a size of 1232, and the flag that asks for DNSSEC records."""
    opt = bytes.fromhex("00 0029 04d0 00008000") + len(options).to_bytes(2) + options
    return query(name, additional=[opt])


@with_control
def test_allowed_question_leaves_without_its_edns_options(lab, zone, guarded):
    far = Zone(lab, lab.remote, FAR)
    guest = start(lab, f"--allow={FAR}", *["--allow=a.test"] * guarded)
    plain, laden = with_edns("a.test"), with_edns("a.test", b"\xfd\xe9\0\6secret")
    arriving = plain if guarded else laden

    assert [ask(guest, laden), ask(guest, plain)] == [NOERROR, NOERROR]
    stream = [laden, query("c.test"), laden, plain]
    assert ask(guest, stream, "ask_over_tcp") == [NOERROR] * 3 + [NXDOMAIN]
    arrived = [message for message in zone.queries if message != query("c.test")]
    assert arrived == [arriving, plain, arriving, arriving, plain]
    ask(guest, laden, server=FAR)
    assert far.queries == [arriving]


def test_forged_answers_open_nothing(lab, zone):
    """From inside, and from a server of the container's choice. The resolver's is the control."""
    Zone(lab, lab.remote, FAR).set("a.test", OTHER)
    forged = response("a.test", [record("a.test", OTHER)])
    guest = start(lab, f"--allow=a.test,{FAR}:53").do(f"forged = bytes.fromhex('{forged.hex()}')")
    for address in STUB, FAR, HOST:
        guest.do(f"udp().sendto(forged, ('{address}', 53))")
    assert ask(guest, forged, "ask_over_tcp") == [REFUSED]
    assert ask(guest, query("a.test"), server=FAR) == NOERROR
    guest.do("own = udp('127.0.0.1', 53); s = udp(); s.sendto(b'?', ('127.0.0.1', 53))")
    guest.do("own.sendto(forged, own.recvfrom(9)[1]); s.recv(99)")
    assert dial(guest, OTHER) == DENIED
    zone.replies["a.test"] = forged
    assert dial(guest, "a.test") is OK


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        (response("a.test", [record("a.test", OTHER)]), OK),
        (response("a.test", [record("a.test", FAR), record("b.test", OTHER)]), DENIED),
        (response("a.test", [record("x.test", "b.test"), record("b.test", OTHER)]), DENIED),
        (response("a.test", [record("a.test", FAR)], [record("a.test", OTHER)]), DENIED),
        (response("a.test", [record("a.test", OTHER)], rcode=NXDOMAIN), DENIED),
        (response("b.test", [record("b.test", OTHER)]), DENIED),
    ],
    ids=["control", "other owner", "other chain", "additional", "error", "other question"],
)
def test_unrelated_records_open_nothing(lab, zone, reply, result):
    zone.replies["a.test"] = reply
    guest = start(lab, "--allow=a.test,b.test")
    assert ask(guest, query("a.test")) in (NOERROR, NXDOMAIN)
    assert dial(guest, OTHER) == result


@pytest.mark.parametrize("way", ["b4ns-run", "crun"])
def test_name_opens_neither_loopback_nor_the_host_nor_a_link_local_address(lab, zone, way):
    """The controls: the host reaches each, and a rule for the host opens what it may."""
    on_loopback, link_local = "198.51.100.1", "169.254.7.7"
    lab.host.ip(f"address add {on_loopback}/32 dev lo")
    lab.remote.ip(f"address add {link_local}/32 dev eth0")
    listen(lab.host)
    servers = [udp(machine, "0.0.0.0", PORT) for machine in (lab.host, lab.remote)]
    hosts = [HOST, "2001:db8::1", on_loopback]
    addresses = ["127.0.0.1", "::1", "::ffff:127.0.0.1", "0.0.0.0", link_local, *hosts]
    zone.set("a.test", *addresses)
    for flags, reached in [(None, addresses), (["--allow=host"], hosts), ([], [])]:
        if flags is None:
            guest = start(lab, way="native")
        else:
            guest = start(lab, *flags, "--allow=a.test", way=way)
        assert ask(guest, query("a.test")) == NOERROR
        assert [address for address in addresses if dial(guest, address) is OK] == reached
    for address in "127.0.0.1", link_local, HOST, on_loopback:
        guest(f"udp().sendto(b'x', ('{address}', {PORT}))")
    ask(guest, query("b.test"), server=FAR)
    for machine, server in zip((lab.host, lab.remote), servers, strict=True):
        assert arrivals(machine, server) == []


def test_flood_of_names_is_bounded_and_spares_earlier_grants(lab, zone):
    def many(name):
        number = int(name.split(".")[0])
        return response(name, [record(name, f"2001:db8:{number + 1:x}::{n:x}") for n in range(500)])

    zone.default = many
    guest = start(lab, "--allow=*.test")
    assert dial(guest, "a.test") is OK
    codes = [ask(guest, query(f"{number}.test", AAAA)) for number in range(40)]
    assert (codes[:20], codes[-1]) == ([NOERROR] * 20, SERVFAIL)
    assert [dial(guest, FAR), dial(guest, "a.test")] == [OK, OK]
    assert "too many addresses" in guest.process.stderr


def test_grant_survives_crashes_and_a_reload_that_keeps_its_rule(lab, zone):
    guest = start(lab, "--debug", "--config", lab.write("rules", "allow a.test,b.test"))
    log = guest.process
    assert [dial(guest, "a.test"), dial(guest, "b.test")] == [OK, OK]
    worker = worker_of(log)
    lab.write("rules", "allow c.test,A.test")
    hang_up(worker, log, RELOADED)
    for victim in relay_of(worker), worker:
        os.kill(victim, signal.SIGKILL)
        wait_for_end(victim)
        assert [dial(guest, FAR), dial(guest, OTHER)] == [OK, DENIED]
        zone.asked.clear()
        # A query that arrives during the crash is lost.
        wait_until(lambda: ask(guest, query("a.test"), patience=1) == NOERROR, "a new relay")
        assert is_unknown(dial(guest, "b.test"))
        assert set(zone.asked) == {"a.test"}


def test_reload_brings_the_first_rule_by_name(lab, zone):
    guest = start(lab, "--debug", "--config", lab.write("rules", "# none yet"))
    assert dial(guest, "a.test") is OK
    lab.write("rules", "allow a.test")
    hang_up(worker_of(guest.process), guest.process, RELOADED)
    assert [dial(guest, FAR), dial(guest, OTHER)] == [OK, DENIED]
    assert is_unknown(dial(guest, "b.test"))


def test_names_need_the_dns_relay(lab, zone):
    refused = lab.way("b4ns-run", ["--dns=false", "--allow=a.test"]).run(
        ["echo", "ran"], check=False
    )
    assert refused.returncode != 0
    assert (refused.stdout, "DNS relay is turned off" in refused.stderr) == ("", True)
    guest = start(lab, "--debug", "--dns=false", "--config", lab.write("rules", f"allow {FAR}"))
    lab.write("rules", "allow a.test")
    assert "DNS relay is turned off" in hang_up(worker_of(guest.process), guest.process, KEPT)
    assert dial(guest, FAR) is OK


@pytest.fixture
def unplugged(bridge):
    """A namespace that gets a network when its link `late` comes up."""
    pod = bridge.attach()
    pod.ip("link set eth0 down", "address flush dev eth0", "link set eth0 name late")
    return pod


def plug_in(pod):
    pod.ip(f"address add {pod.ipv4}/24 dev late", "link set late up")


@pytest.mark.parametrize("is_plugged", [False, True], ids=["control", "plugged"])
def test_reload_brings_no_name_once_a_network_has_come(lab, zone, unplugged, is_plugged):
    flags = ["--debug", "--interface", f"--config={lab.write('rules', '# none yet')}"]
    way = lab.way("crun", flags, network=unplugged)
    assert dial(with_helpers(way.spawn), FAR) is OK
    if is_plugged:
        plug_in(unplugged)
    lab.write("rules", "allow a.test")
    log = way.supervisor.process
    lines = hang_up(log.pid, log, RELOADED, KEPT if is_plugged else RELOADED)
    assert ("lookups do not pass b4ns" in lines) == is_plugged


@pytest.mark.parametrize("group", [0, 0xB4], ids=["control", "marked"])
def test_link_that_passes_for_the_interface_hides_no_later_network(lab, zone, unplugged, group):
    """With CAP_NET_ADMIN, a container can make such a link."""
    unplugged.ip("tuntap add own mode tun", f"link set own group {group}")
    way = lab.way("crun", ["--allow=a.test"], network=unplugged)
    guest = with_helpers(way.spawn)
    assert dial(guest, FAR) == DENIED
    plug_in(unplugged)
    way.supervisor.process.expect("lookups do not pass b4ns")
    assert guest.process.wait().returncode != 0


def in_podman(podman, flags, *options):
    run = ["run", "--rm", "-i", f"--sysctl=net.b4ns={flags}", *options, *podman.image()]
    return lambda argv, **more: podman.spawn([*run, *argv], **more)


each_podman = pytest.mark.parametrize("version", ["4.3", "5.8"])


@pytest.mark.slow
@each_podman
def test_podman_without_a_network(lab, zone, version):
    podman = lab.podman("b4ns-oci-runc", version=version)
    guest = with_helpers(in_podman(podman, "--allow a.test", "--network=none", "--name=first"))
    assert dial(guest, "a.test") is OK
    assert is_unknown(dial(guest, "b.test"))
    assert dial(guest, OTHER) is not OK
    assert set(zone.asked) == {"a.test"}
    joiner = podman.run(
        ["run", "--network=container:first", *podman.image(), "echo", "ran"], check=False
    )
    assert (joiner.stdout, "cannot share its network" in joiner.stderr) == ("", True)


@pytest.mark.slow
@each_podman
@pytest.mark.parametrize("options", [[], ["--network=bridge"], ["--userns=keep-id"]], ids=str)
def test_podman_with_a_network_refuses_names_at_start(lab, version, options):
    podman = lab.podman("b4ns-oci-runc", version=version)
    process = in_podman(podman, "--allow a.test", *options)(["echo", "ran"]).wait()
    assert process.returncode != 0
    assert (process.stdout, "lookups do not pass b4ns" in process.stderr) == ("", True)
