# SPDX-License-Identifier: MIT
"""A lookup in a container ends as the same lookup does with glibc on the host."""

import socket
from pathlib import Path

import pytest
from conformance.datagrams import Guest
from harness import wait_until
from harness.observe import PYTHON
from resolving import NAME, QUERY, STUB, allow_low_ports, naming, own_etc

SERVER = Path(__file__).with_name("name_server.py").read_text()
FIRST, SECOND = "203.0.113.1", "203.0.113.2"  # what two servers answer
REMOTE, REMOTE_6, HOST = "192.0.2.2", "2001:db8::2", "192.0.2.1"


def serve(lab, address, answer, udp="answers", tcp="answers"):
    machine = lab.host if address.startswith(("127.", "::1", HOST)) else lab.remote
    argv = [PYTHON, "-S", lab.write("name_server.py", SERVER), address, answer, udp, tcp]
    allow_low_ports(machine).spawn(argv).expect("started")


def use(lab, *addresses, options="timeout:5"):
    lab.resolv_conf("".join(f"nameserver {a}\n" for a in addresses) + f"options {options}\n")


def start(lab, kind, flags=()):
    """The first two read the host's own file. The others have a copy of it, or none."""
    if kind in ("native", "b4ns-run", "crun"):
        return Guest(lab.way(kind, flags).spawn)
    text = Path("/etc/resolv.conf").read_text()
    make = {
        "copy": lambda path: path.write_text(text),
        "no file": lambda _: None,
        "its own": naming("198.51.100.9"),
    }[kind]
    return Guest(lab.way("crun", flags).spawn, edit=own_etc(lab, make))


def lookup(guest):
    """The address, or the resolver's error."""
    return guest(f"gethostbyname('{NAME}')")


def on_host(lab):
    return lookup(start(lab, "native"))


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        *((kind, []) for kind in ["b4ns-run", "crun", "copy", "no file"]),
        ("b4ns-run", ["--allow", "198.51.100.1:443"]),
        ("copy", ["--udp"]),
    ],
    ids=str,
)
def test_running_container_follows_the_hosts_file(lab, kind, flags):
    """Every server stays up, and the last list only puts another in front."""
    lists = [[REMOTE], [STUB], [REMOTE_6], ["::1"], [HOST, REMOTE]]
    for number, addresses in enumerate(lists):
        serve(lab, addresses[0], f"203.0.113.{number}", "truncates" if number % 2 else "answers")
    use(lab, *lists[0])
    guest, native = start(lab, kind, flags), start(lab, "native")
    for number, addresses in enumerate(lists):
        use(lab, *addresses, options="timeout:1 attempts:1")
        assert lookup(guest) == lookup(native) == f"203.0.113.{number}"


def test_change_is_followed_with_no_trapped_call(lab):
    guest = start(lab, "b4ns-run").do("s = udp()")
    serve(lab, STUB, FIRST)
    use(lab, STUB)
    listening = Path(f"/proc/{guest.process.pid}/net/udp")
    wait_until(lambda: "3500007F:0035" in listening.read_text(), "the relay's new socket")
    assert guest(f"s.sendto({QUERY}, ('{STUB}', 53)); inet_ntoa(s.recv(512)[-4:])") == FIRST


def test_resolver_that_binds_and_never_connects_follows_at_once(lab):
    """As musl's does."""
    guest = start(lab, "crun").do("udp(port=0)")
    serve(lab, STUB, FIRST)
    use(lab, STUB)
    guest.do(f"s = udp(port=0); s.sendto({QUERY}, ('{STUB}', 53))")
    assert guest("inet_ntoa(s.recv(512)[-4:])") == FIRST


def test_second_container_of_a_pod_follows_too(lab):
    serve(lab, REMOTE, FIRST, "truncates")
    serve(lab, HOST, SECOND, "truncates")
    pod = lab.bridge().attach()
    pod.ip("link del eth0")
    way = lab.way("crun", ["--allow", "198.51.100.1:443"], network=pod)
    guests = [Guest(way.spawn) for _ in range(2)]
    assert [lookup(guest) for guest in guests] == [FIRST, FIRST]
    use(lab, HOST)
    assert lookup(guests[1]) == on_host(lab) == SECOND


def test_former_server_is_not_reached_and_its_sockets_are_bounded(lab):
    """A program that has read the file once keeps resolving, through the present server."""
    serve(lab, STUB, FIRST)
    serve(lab, "127.0.0.54", SECOND)
    use(lab, STUB)
    guest = start(lab, "b4ns-run", ["--debug"])
    ask = f"__import__('os').popen('dig +short +tries=1 @{STUB} {NAME}').read()"
    assert guest(ask) == f"{FIRST}\n"
    use(lab, "127.0.0.54")
    assert guest(ask) == f"{SECOND}\n"

    sockets = Path(f"/proc/{guest.process.pid}/net/udp")
    for number in range(7):
        use(lab, "127.0.0.54", f"127.1.{number}.1", f"127.1.{number}.2")
        assert lookup(guest) == SECOND
        guest.process.expect(f"relaying DNS at 127.1.{number}.2")
    wait_until(lambda: sockets.read_text().count(":0035 ") == 12, "the oldest sockets to close")


@pytest.mark.parametrize("udp", ["answers", "truncates"])
@pytest.mark.parametrize("kind", ["b4ns-run", "crun", "no file"])
@pytest.mark.parametrize("address", ["fe80::53%eth0", "fe80::53%{index}", "169.254.7.7"])
def test_link_local_server(lab, address, kind, udp):
    lab.host.ip("addr add fe80::1/64 dev eth0 nodad", "addr add 169.254.7.1/24 dev eth0")
    lab.remote.ip("addr add fe80::53/64 dev eth0 nodad", "addr add 169.254.7.7/24 dev eth0")
    serve(lab, address.replace("{index}", "eth0"), FIRST, udp)
    with lab.host.entered():
        use(lab, address.format(index=socket.if_nametoindex("eth0")))
    assert lookup(start(lab, kind)) == on_host(lab) == FIRST


@pytest.mark.parametrize("kind", ["b4ns-run", "crun", "its own"])
@pytest.mark.parametrize("address", [REMOTE, REMOTE_6, HOST])
def test_answer_that_needs_tcp_under_an_allow_list(lab, address, kind):
    serve(lab, address, FIRST, "truncates")
    use(lab, address)
    guest = start(lab, kind, ["--allow", "198.51.100.1:443"])
    assert lookup(guest) == on_host(lab) == FIRST
    for other in (address, 54), ("192.0.2.3", 53):
        assert guest(f"create_connection({other})") == "EACCES"


@pytest.mark.parametrize("kind", ["b4ns-run", "crun"])
def test_without_the_relay_the_rules_cover_tcp_to_the_server(lab, kind):
    serve(lab, REMOTE, FIRST)
    guest = start(lab, kind, ["--allow", "198.51.100.1:443", "--dns=false"])
    assert guest(f"create_connection(('{REMOTE}', 53))") == "EACCES"


@pytest.mark.parametrize("kind", ["b4ns-run", "no file"])
@pytest.mark.parametrize(
    ("udp", "tcp", "expected"),
    [
        ("answers", "answers", FIRST),
        *((rcode, rcode, SECOND) for rcode in ["REFUSED", "SERVFAIL", "NOTIMP"]),
        ("lame", "closed", SECOND),
        ("closed", "closed", SECOND),
        ("truncates", "closed", SECOND),
        ("truncates", "hangs up", SECOND),
    ],
)
def test_next_server(lab, kind, udp, tcp, expected):
    """The third needs TCP. With no file, a container knows only the first one's address."""
    serve(lab, "127.0.0.1", FIRST, udp, tcp)
    serve(lab, REMOTE, SECOND, "truncates")
    use(lab, "127.0.0.1", "127.0.0.54", REMOTE)
    assert lookup(start(lab, kind)) == on_host(lab) == expected


def test_tcp_goes_to_the_next_server_if_one_does_not_answer_the_syn(lab):
    serve(lab, STUB, SECOND)
    lab.remote.nft("table inet t { chain c { type filter hook input priority 0; policy drop; }; }")
    use(lab, REMOTE, STUB)
    edit = own_etc(lab, lambda path: path.write_text("options use-vc\n"))
    assert lookup(Guest(lab.way("crun").spawn, edit=edit)) == SECOND


@pytest.mark.parametrize("kind", ["b4ns-run", "no file"])
def test_lookup_fails_if_every_server_refuses(lab, kind):
    for address in STUB, REMOTE:
        serve(lab, address, FIRST, "REFUSED")
    use(lab, STUB, REMOTE)
    assert lookup(start(lab, kind)) == on_host(lab) == "Temporary failure in name resolution"


@pytest.mark.parametrize("kind", ["b4ns-run", "no file"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("nameserver\t {0} # stub\n", FIRST),
        (" nameserver {0}\n", SECOND),
        ("\tnameserver {0}\n" * 3 + "nameserver 127.0.0.1\n", SECOND),
        ("NameServer {0}\n", SECOND),
        ("nameserver {0};stub\n", SECOND),
        ("nameserver {0}\r\n", SECOND),
    ],
    ids=["plain", "indented", "three indented", "capitals", "comment", "CRLF"],
)
def test_lines_that_glibc_skips(lab, kind, text, expected):
    serve(lab, STUB, FIRST)
    serve(lab, "127.0.0.1", SECOND)
    lab.resolv_conf(text.format(STUB))
    assert lookup(start(lab, kind)) == on_host(lab) == expected
