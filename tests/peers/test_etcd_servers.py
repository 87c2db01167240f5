# SPDX-License-Identifier: MIT
"""How b4ns-etcd reaches etcd, and what it does when it cannot."""

import signal
from pathlib import Path

import pytest
from harness import installed
from peers.cluster import PORT, Announcer, Etcd, Mirror, program, table

FIRST, SECOND = ({f"198.18.9.{n}:80": f"198.51.100.200:{n}"} for n in (1, 2))
OWN_KEY = "198.18.1.2:80"


def drop(machine, match):
    machine.nft(f"table ip t {{ chain c {{ type filter hook input priority 0; {match} drop; }}; }}")


URL, ADDRESS = "--endpoints=198.51.100.1", "--host-address=198.51.100.2"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([ADDRESS], "both required"),
        ([URL], "both required"),
        ([URL, "--host-address=127.0.0.1"], "'127.0.0.1' is not an IPv4 address at which"),
        ([URL, "--host-address=0.0.0.0"], "'0.0.0.0' is not"),
        ([URL, "--host-address=2001:db8::1"], "'2001:db8::1' is not"),
        ([ADDRESS, "--endpoints= , "], "no endpoint"),
        ([ADDRESS, "--endpoints=ftp://198.51.100.1"], "'ftp://198.51.100.1' is not"),
        ([ADDRESS, "--endpoints=198.51.100.1:99999"], "'198.51.100.1:99999' is not"),
        ([ADDRESS, "--endpoints=198.51.100.1/v3"], "'198.51.100.1/v3' is not"),
        ([ADDRESS, "--endpoints=unix://"], "'unix://' is not"),
        ([ADDRESS, "--endpoints=http://me:secret@198.51.100.1"], "no user name or password"),
        ([ADDRESS, "--endpoints=" + "198.51.100.1," * 17], "at most 16"),
        ([ADDRESS, URL, "--cert=file"], "go together"),
        ([ADDRESS, URL, "--cacert=missing"], "cannot read missing: No such file"),
        ([ADDRESS, "--endpoints=http://198.51.100.1", "--cacert=file"], "write https://"),
    ],
)
def test_bad_flags_are_refused(lab, flags, message):
    lab.write("file", "")
    result = lab.host.run([program(), *flags], check=False)
    assert result.returncode == 2 and message in result.stderr and "secret" not in result.stderr


def test_it_is_installed_with_its_man_page(lab):
    assert lab.host.run([program(), "--version"]).stdout.startswith("b4ns-etcd version ")
    assert ".SH NAME" in (installed("mandir") / "man1/b4ns-etcd.1").read_text()


def test_check_judges_the_flags_and_touches_nothing(lab):
    lab.host.run([program(), "--check", URL, ADDRESS])
    assert (
        lab.host.run([program(), "--check", URL, "--host-address=x"], check=False).returncode == 2
    )
    assert list(lab.runtime_dir.iterdir()) == []


def test_endpoint_spellings(lab, node):
    etcd = Etcd(lab)
    v4, v6 = etcd.machine.ipv4, f"[{etcd.machine.ipv6}]:{PORT}"
    etcd.start(urls=[etcd.url, f"http://{v6}", "unix://socket:0"]).put(FIRST)
    for spelling in [
        *[etcd.url, etcd.address, v4, v6, f" HTTP://{etcd.address}/ ,\r\n"],
        *["unix://socket:0", "unix:socket:0", f"unix://{lab.dir}/socket:0"],
    ]:
        assert Mirror(node, spelling).await_table(FIRST).process.stop().stderr == ""
        assert table(node) == {}


def test_proxy_in_the_environment_is_not_used(etcd, node):
    proxy = f"http://{etcd.machine.ipv4}:9"  # closed
    env = {"http_proxy": proxy, "ALL_PROXY": proxy}
    Mirror(node, etcd.url, env=env).await_table({})
    assert "port 9" in node.run(["curl", "-sS", etcd.url], env=env, check=False).stderr


def certify(lab, name, authority=None, subject=None):
    command = (
        f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /O={name}"
    )
    command += f" -keyout {name}.key -out {name}.pem"
    if authority:
        command += f" -CA {authority}.pem -CAkey {authority}.key -addext basicConstraints=CA:false"
    if subject:
        command += f" -addext subjectAltName={subject}"
    lab.host.run(command.split())


def test_tls_needs_the_right_certificate_on_both_sides(lab, node):
    etcd = Etcd(lab)
    etcd.machine.ip("addr add 198.51.100.99/24 dev eth0")
    for name, *details in [
        ["ca"],
        ["other"],
        ["server", "ca", f"IP:{etcd.machine.ipv4}"],
        ["client", "ca"],
        ["stranger", "other"],
    ]:
        certify(lab, name, *details)
    files = ["--cert-file=server.pem", "--key-file=server.key", "--trusted-ca-file=ca.pem"]
    urls = [f"https://{etcd.address}", f"https://198.51.100.99:{PORT}"]
    etcd.start(*files, "--client-cert-auth", urls=urls).put(FIRST)

    client = ["--cert=client.pem", "--key=client.key"]
    for url, flags in [
        (urls[0], ["--cacert=ca.pem"]),
        (urls[0], ["--cacert=ca.pem", "--cert=stranger.pem", "--key=stranger.key"]),
        (urls[0], ["--cacert=other.pem", *client]),
        (urls[0], client),
        (urls[1], ["--cacert=ca.pem", *client]),  # not the address in the certificate
    ]:
        process = Mirror(node, url, *flags).process.expect("cannot use etcd at")
        assert not table(node)
        process.kill()
    Announcer(node, {OWN_KEY: "0.0.0.0:1"})
    Mirror(node, etcd.address, "--cacert=ca.pem", *client).await_table(FIRST).process.stop()

    etcd.url = urls[0]
    flags = (flag.replace("--", "--multinode-etcd-") for flag in ["--cacert=ca.pem", *client])
    supervisor = lab.supervisor([*etcd.flags(node), *flags], machine=node)
    supervisor.process.until(lambda: table(node) == FIRST, "the table")
    etcd.await_keys(FIRST | {OWN_KEY: f"{node.ipv4}:1"})


def test_endpoint_is_found_by_name_and_its_certificate_has_that(lab, node):
    """The resolver, its thread and TLS all run under the allowlist."""
    etcd, name = Etcd(lab), "etcd.test"
    certify(lab, "ca")
    certify(lab, "server", "ca", f"DNS:{name}")
    files = ["--cert-file=server.pem", "--key-file=server.key"]
    etcd.start(*files, urls=[f"https://{etcd.address}"]).put(FIRST)
    dnsmasq = "dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/test/"
    with node.entered():
        Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("53")
    node.serve([*dnsmasq.split(), f"--host-record={name},{etcd.machine.ipv4}"], 53)
    lab.resolv_conf("nameserver 127.0.0.1\n")
    assert Mirror(node, name, "--cacert=ca.pem").await_table(FIRST).process.stop().stderr == ""


@pytest.mark.parametrize(
    "history", ["kept", "compacted", pytest.param("lost", marks=pytest.mark.slow)]
)
def test_table_outlasts_an_outage_and_catches_up(lab, etcd, node, history):
    etcd.put(FIRST)
    leaving = Announcer(node, {"198.18.1.9:80": "0.0.0.0:9"})
    mirror = Mirror(node, etcd.url, "--debug").await_table(FIRST)
    etcd.await_keys(FIRST | {"198.18.1.9:80": f"{node.ipv4}:9"})
    etcd.process.kill()
    mirror.process.expect("cannot use etcd at")
    leaving.die()
    Announcer(node, {OWN_KEY: "0.0.0.0:1"})

    if history == "lost":
        etcd.data = lab.unique("etcd").name
    etcd.start(urls=[])  # out of the mirror's reach
    etcd.delete(*FIRST)
    etcd.put(SECOND)
    if history == "compacted":
        etcd.put(SECOND)
        etcd.call("kv/compaction", revision=etcd.revision(), physical=True)
    etcd.process.stop()
    assert table(node) == FIRST

    etcd.start()
    mirror.await_table(SECOND)
    etcd.await_keys(SECOND | {OWN_KEY: f"{node.ipv4}:1"})
    assert (mirror.process.stderr.count("kv/range") > 1) == (history != "kept")


@pytest.mark.slow
def test_outage_is_logged_once(lab, node):
    etcd = Etcd(lab)
    mirror = Mirror(node, etcd.url, "--debug")
    mirror.process.until(lambda: mirror.process.stderr.count("lease/grant") > 2, "three attempts")
    etcd.start()
    mirror.await_table({}).process.expect(f"using etcd at {etcd.url}")
    assert len(mirror.warnings()) == 1


def test_cluster_that_refuses_a_lease_is_still_followed(etcd, node):
    etcd.put(FIRST | SECOND)
    member = etcd.call("maintenance/status")["leader"]
    etcd.call("maintenance/alarm", action="ACTIVATE", alarm="NOSPACE", memberID=member)
    Announcer(node, {OWN_KEY: "0.0.0.0:1"})
    mirror = Mirror(node, etcd.url).await_table(FIRST | SECOND)
    mirror.process.expect("database space exceeded")
    etcd.delete(*FIRST)
    mirror.await_table(SECOND)
    etcd.ctl("alarm", "disarm")
    etcd.await_keys(SECOND | {OWN_KEY: f"{node.ipv4}:1"})


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["killed", "silent", "cut-off"])
def test_next_endpoint_takes_over(lab, node, fault):
    members = Etcd.cluster(lab, 3)

    def leads(member):
        status = member.call("maintenance/status")
        return status["leader"] == status["header"]["member_id"]

    used, _, leader = members = sorted(members, key=leads)
    leader.put(FIRST)
    mirror = Mirror(node, ",".join(member.url for member in members)).await_table(FIRST)
    control = Mirror(lab.node(), used.url).await_table(FIRST)
    if fault == "cut-off":  # from its peers only
        drop(used.machine, f"ip saddr {{ {members[1].machine.ipv4}, {leader.machine.ipv4} }}")
    else:
        used.process.signal(signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
    leader.put(SECOND)
    mirror.await_table(FIRST | SECOND)
    Announcer(node, {OWN_KEY: "0.0.0.0:1"})
    leader.await_keys(FIRST | SECOND | {OWN_KEY: f"{node.ipv4}:1"})
    assert table(control.node) == FIRST


@pytest.mark.slow
def test_dead_node_expires_and_a_living_one_does_not(lab, etcd, node):
    dead = lab.node()
    Announcer(node, {OWN_KEY: "0.0.0.0:1"})
    mirror = Mirror(node, etcd.url)
    etcd.await_keys({OWN_KEY: f"{node.ipv4}:1"})
    living = etcd.records()
    Announcer(dead, {"198.18.2.2:80": "0.0.0.0:2"})
    Mirror(dead, etcd.url)
    mirror.await_table({"198.18.2.2:80": f"{dead.ipv4}:2"})
    drop(etcd.machine, f"ip saddr {dead.ipv4}")
    mirror.await_table({}, timeout=40)
    assert etcd.records() == living  # though its lease is the older one

    etcd.machine.nft("flush ruleset")
    mirror.await_table({"198.18.2.2:80": f"{dead.ipv4}:2"})
