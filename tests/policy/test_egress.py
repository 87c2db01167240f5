# SPDX-License-Identifier: MIT
"""--allow, --deny and --outbound-addr, under each engine and through the C API."""

import time

import harness
import pytest
from tcp_client import ENGINES, Client, listen, split

every_engine = pytest.mark.parametrize("engine", ENGINES)

REMOTE = WEB, MAIL, WEB6, MAIL6 = [
    f"{host}:{port}" for host in ("192.0.2.2", "[2001:db8::2]") for port in (80, 25)
]
HOST = OWN, OWN6 = ["192.0.2.1:80", "[2001:db8::1]:80"]

# The flags, and all that they leave open.
POLICIES = {
    "none": ([], REMOTE + HOST),
    "deny-address": (["--deny=192.0.2.2"], [WEB6, MAIL6, *HOST]),
    "deny-ipv6": (["--deny=::/0"], [WEB, MAIL, OWN]),
    "deny-host": (["--deny=host"], REMOTE),
    "deny-ports": (["--deny=0.0.0.0/0:1-79,[2001:db8::/32]:25"], [WEB, WEB6, *HOST]),
    "deny-udp": (["--deny=any/udp"], REMOTE + HOST),
    "allow-tcp": (["--allow=any:25/udp,192.0.2.0/24:80/tcp"], [WEB, OWN]),
    "allow-one": (["--allow=192.0.2.2:80"], [WEB]),
    "allow-host": (["--allow=host:80"], HOST),
    "deny-first": (["--deny=192.0.2.2:25", "--allow=192.0.2.0/24"], [WEB, OWN]),
    "allow-first": (["--allow=192.0.2.0/24", "--deny=192.0.2.2:25"], [WEB, MAIL, OWN]),
    "host-after-address": (
        ["--allow=192.0.2.1", "--deny=host", "--allow=::/0"],
        [OWN, WEB6, MAIL6],
    ),
}


def client_of(lab, flags, engine="b4ns-run"):
    return Client(lab, flags, engine).watch(lab.remote, *REMOTE).watch(lab.host, *HOST)


@every_engine
@pytest.mark.parametrize("policy", POLICIES)
def test_first_matching_rule_decides(lab, engine, policy):
    flags, reachable = POLICIES[policy]
    client = client_of(lab, flags, engine)
    for to in REMOTE + HOST:
        host, port = split(to)
        mapped = to if ":" in host else f"[::ffff:{host}]:{port}"
        outcomes = {
            client.connect_to(to),
            client.connect_to(to, blocking=False),
            client.connect_to(mapped),
        }
        assert outcomes == {to if to in reachable else "EACCES"}, to


@every_engine
def test_socket_can_connect_again_after_a_denial_and_is_judged_again(lab, engine):
    client = client_of(lab, [f"--allow={WEB}"], engine)
    assert client.connect_to(MAIL) == "EACCES"
    assert client.connect_to(WEB, sock=client.sock) == WEB
    client.disconnect(client.sock)
    assert client.connect_to(MAIL, sock=client.sock) == "EACCES"


@pytest.mark.parametrize(("rule", "denied"), [("host", True), ("192.0.2.1,2001:db8::1", False)])
@pytest.mark.parametrize(
    ("change", "to"),
    [
        ("address {} 198.51.100.7/32 dev eth0", "198.51.100.7:81"),
        ("address {} 2001:db8:7::7/128 dev lo", "[2001:db8:7::7]:81"),
        ("route {} local 198.51.100.0/24 dev lo", "198.51.100.9:81"),
        ("route {} local 2001:db8:7::/64 dev lo", "[2001:db8:7::9]:81"),
    ],
    ids=["address", "address6", "route", "route6"],
)
def test_host_is_whatever_is_delivered_locally_at_that_moment(lab, change, to, rule, denied):
    client = Client(lab, [f"--deny={rule}"]).watch(
        lab.host, "[::]:81" if "[" in to else "0.0.0.0:81"
    )
    lab.host.ip("route delete default", "route delete default via 2001:db8::2")
    assert client.connect_to(to) == "ENETUNREACH"
    lab.host.ip(change.format("add"))
    route = ["ip", "route", "get", split(to)[0]]  # an IPv6 address takes effect a little later
    harness.wait_until(lambda: "local" in lab.host.run(route, check=False).stdout, "its route")
    assert client.connect_to(to) == ("EACCES" if denied else to)
    lab.host.ip(change.format("delete"))
    assert client.connect_to(to) == "ENETUNREACH"


@pytest.mark.parametrize("rule", ["host", "127.0.0.0/8,::1", "0.0.0.0/0,::/0"])
def test_no_rule_opens_the_hosts_loopback(lab, rule):
    client = Client(lab, [f"--allow={rule}"]).watch(lab.host, "[::]:80")
    native = Client(lab, [], "native")  # the control
    native.listeners = client.listeners
    for to in "127.0.0.1:80", "0.0.0.0:80", "[::1]:80", "[::ffff:127.0.0.1]:80":
        assert client.connect_to(to) == "ECONNREFUSED"
        assert native.connect_to(to).endswith(":80")


def test_rules_do_not_cover_what_stays_inside_or_its_own_published_port(lab):
    program = """
import socket
for port in 80, 81:
    with socket.create_server(("", port)) as server, socket.socket() as sock:
        print(sock.connect_ex(("127.0.0.1", port)))
"""
    way = lab.way("crun", ["-p8080:80", "--deny=host,0.0.0.0/0"])
    assert way.run(["python3", "-Sc", program]).stdout.split() == ["0", "0"]


@every_engine
def test_denials_are_logged_with_their_rule_at_a_bounded_rate(lab, engine):
    start = time.monotonic()
    client = Client(lab, ["--deny=192.0.2.0/24:25"], engine)
    assert {client.connect_to(MAIL) for _ in range(300)} == {"EACCES"}
    lines = [line for line in client.logger.stderr.splitlines() if " is denied " in line]
    periods = 2 + (time.monotonic() - start) // 5
    assert 10 <= len(lines) <= 10 * periods
    assert f"connect to {MAIL} is denied (--deny 192.0.2.0/24:25)" in lines[0]


@every_engine
@pytest.mark.parametrize("chosen", [False, True], ids=["control", "chosen"])
def test_outbound_address_is_the_source(lab, engine, chosen):
    # Neither is what the kernel would choose: one is secondary, and one is deprecated.
    second = ["192.0.2.7", "2001:db8::7"]
    lab.host.ip(
        f"address add {second[0]}/24 dev eth0",
        f"address add {second[1]}/64 dev eth0 nodad preferred_lft 0",
    )
    ipv4, ipv6 = second if chosen else (lab.host.ipv4, lab.host.ipv6)
    flags = [f"--route=203.0.113.1:1={WEB6}", "--route=203.0.113.1:2=127.0.0.1:80"]
    flags += [f"--outbound-addr={address}" for address in second if chosen]
    client = client_of(lab, flags, engine).watch(lab.host, "127.0.0.1:80")
    for to, arrival, source in [
        (WEB, WEB, ipv4),
        (WEB6, WEB6, ipv6),
        ("[::ffff:192.0.2.2]:80", WEB, ipv4),
        ("203.0.113.1:1", WEB6, ipv6),
        ("203.0.113.1:2", "127.0.0.1:80", "127.0.0.1"),
    ]:
        assert (client.connect_to(to), client.source) == (arrival, source), to
        client.disconnect(client.sock)
        assert (client.connect_to(to, sock=client.sock), client.source) == (arrival, source), to


def test_outbound_address_that_the_host_lacks_is_refused_at_start(lab):
    run = lab.way("b4ns-run", ["--outbound-addr=192.0.2.7"]).run(["echo", "ran"], check=False)
    assert (run.returncode, run.stdout) == (125, "")
    assert "192.0.2.7" in run.stderr


def test_outbound_address_that_goes_away_is_not_replaced_by_another(lab):
    lab.host.ip("address add 192.0.2.7/24 dev eth0")
    client = client_of(lab, ["--outbound-addr=192.0.2.7"])
    assert client.connect_to(WEB) == WEB
    lab.host.ip("address delete 192.0.2.7/24 dev eth0")
    assert client.connect_to(WEB) == "EADDRNOTAVAIL"


def test_curl_says_why(lab):
    listen(lab.remote, WEB)
    run = lab.way("b4ns-run", [f"--deny={WEB}"]).run(["curl", "-sv", WEB], check=False)
    assert run.returncode == 7
    assert "Permission denied" in run.stderr


def test_allow_list_from_one_verbose_run_admits_that_and_no_more(lab):
    """A release's guide showed this command, so scripts may depend on the log's wording."""
    recipe = r"sed -n 's/.*connect to \([^ ]*\) goes to the host.*/allow \1/p' decisions >app.conf"
    first = client_of(lab, ["--verbose"])
    assert [first.connect_to(to) for to in (WEB, MAIL6, WEB)] == [WEB, MAIL6, WEB]
    lab.write("decisions", first.logger.stderr)
    lab.host.run(["sh", "-c", recipe])

    second = Client(lab, ["--config=app.conf"])
    second.listeners = first.listeners
    assert [second.connect_to(to) for to in REMOTE] == [WEB, "EACCES", "EACCES", MAIL6]
