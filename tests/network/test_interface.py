# SPDX-License-Identifier: MIT
"""The interface: what programs see of it, how it follows the host, and who may share it."""

import json
import os
import re
import shutil
import signal
import socket

import harness
import pytest
from harness import SOURCE, wait_until
from harness.building import build
from harness.observe import PYTHON, keeper_of, only_message, python, worker_of

PORT = 7000
MDNSD = "/run/mdnsd"
ENTER = ["enter", "0x400"]  # B4NS_NO_NEW_PRIVS
with_and_without_dns = pytest.mark.parametrize("flags", [[], ["--dns=false"]], ids=["dns", "none"])

# Evaluates each line of its input, and prints the result or the errno's name.
AGENT = python(f"""
import errno, fcntl, json, struct, subprocess
def family(ip):
    return socket.AF_INET6 if ":" in ip else socket.AF_INET
def run(line):
    return subprocess.run(line.split(), capture_output=True, text=True).stdout
def send(ip, port={PORT}):
    with socket.socket(family(ip), socket.SOCK_DGRAM) as sock:
        return sock.sendto(b"hello", (ip, port))
def connect(ip):
    return bool(socket.create_connection((ip, {PORT}), 10))
def attach(name):
    with open("/dev/net/tun", "rb") as tun:
        fcntl.ioctl(tun, 0x400454CA, struct.pack("16sH22x", name.encode(), 0x1001))
    return "attached"
print("started")
for line in sys.stdin:
    tag, _, expression = line.partition(" ")
    try:
        result = eval(expression)
    except OSError as error:
        result = errno.errorcode.get(error.errno, str(error))
    print(tag, json.dumps(result))
""")


def ask(agent, expression):
    tag = os.urandom(4).hex()
    agent.send(f"{tag} {expression}\n")
    return json.loads(agent.until(lambda: re.search(rf"{tag} (.*)\n", agent.stdout), expression)[1])


def start(lab, *flags, way="b4ns-run", **options):
    return lab.way(way, flags, **options).spawn(AGENT).expect("started")


def addresses(agent):
    return ask(agent, "run('hostname -I')").split()


def links(agent):
    return ask(agent, "[name for _, name in socket.if_nameindex()]")


def gateway(agent, version):
    routes = json.loads(ask(agent, f"run('ip -j -{version} route show default')"))
    return [route.get("gateway") for route in routes]


def as_natively(lab, argv, flags=()):
    """Returns the output, which is the same in both ways."""
    native = lab.way("native").run(argv).stdout
    assert lab.way("b4ns-run", flags).run(argv).stdout == native
    return native


def receiver(lab, version=4, machine=None, ip=None):
    family = socket.AF_INET if version == 4 else socket.AF_INET6
    sock = (machine or lab.remote).socket(family, socket.SOCK_DGRAM)
    sock.bind((ip or lab.remote.address(version), PORT))
    return sock


def assert_relays(agent, server):
    """Sends until a datagram arrives, as one may be lost while a relay is replaced."""

    def arrives():
        ask(agent, f"send({server.getsockname()[0]!r})")
        try:
            return server.recv(9) == b"hello"
        except TimeoutError:
            return False

    drain(server)
    server.settimeout(0.2)
    wait_until(arrives, "a datagram")


def drain(server):
    server.settimeout(0)
    with pytest.raises(BlockingIOError):
        while True:
            server.recv(9)


def entries(lab):
    return json.loads(lab.host.run(["b4nsctl", "status", "--json"]).stdout)["containers"]


def state(lab):
    (entry,) = entries(lab)
    return entry["interface"], entry.get("no_interface")


def add_link(lab, name, *ips, up=True):
    lab.host.ip(
        f"link add {name} type veth peer name {name}p",
        *(f"addr add {ip} dev {name}{' nodad' if ':' in ip else ''}" for ip in ips),
        *([f"link set {name} up"] if up else []),
    )


# ---- What programs see ----


@with_and_without_dns
def test_hostname_lists_the_hosts_addresses(lab, flags):
    add_link(lab, "more", "198.51.100.7/25", "2001:db8:7::7/64")
    add_link(lab, "idle", "198.51.100.200/25", up=False)
    lab.host.ip("addr add 198.18.0.1/32 dev lo")
    listed = as_natively(lab, ["hostname", "-I"], flags).split()
    assert listed == [lab.host.ipv4, "198.51.100.7", lab.host.ipv6, "2001:db8:7::7"]


ADDRCONFIG = python("""
for ip in "203.0.113.9", "2001:db8:9::9":
    try:
        print(socket.getaddrinfo(ip, 80, flags=socket.AI_ADDRCONFIG)[0][4][0])
    except socket.gaierror:
        print("none")
""")


@with_and_without_dns
@pytest.mark.parametrize("lacks", [None, 4, 6])
def test_addrconfig_finds_the_hosts_families(lab, flags, lacks):
    if lacks:
        lab.host.ip(f"addr flush dev eth0 to {'0.0.0.0/0' if lacks == 4 else '::/0'}")
    found = as_natively(lab, ADDRCONFIG, flags).split()
    assert [answer == "none" for answer in found] == [lacks == 4, lacks == 6]


# As Chromium's AddressTrackerLinux decides: by the flags and the name of each link of a dump.
ONLINE = python("""
import struct
RTM_NEWLINK, RTM_GETLINK, DUMP, IFLA_IFNAME = 16, 18, 0x301, 3
UP, LOOPBACK, RUNNING, LOWER_UP = 1, 8, 0x40, 0x10000
sock = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)
sock.send(struct.pack("IHHII16x", 32, RTM_GETLINK, DUMP, 1, 0))
online, data = False, sock.recv(65536)
while (header := struct.unpack_from("IH10x4xiI", data.ljust(32)))[1] == RTM_NEWLINK:
    length, _, index, flags = header
    if flags & (UP | LOOPBACK | RUNNING | LOWER_UP) == UP | RUNNING | LOWER_UP:
        online |= not socket.if_indextoname(index).startswith("tun")
    data = data[length:] or sock.recv(65536)
print("online" if online else "offline")
""")


def rename_uplink(lab, name):
    lab.host.ip("link set eth0 down", "addr flush dev eth0", f"link set eth0 name {name}")
    lab.host.bring_up(name)
    lab.host.await_carrier(name)
    lab.host.ip(*(f"route add default via {lab.remote.address(v)}" for v in (4, 6)))


@with_and_without_dns
def test_chromiums_check_finds_the_machine_online(lab, flags):
    assert as_natively(lab, ONLINE, flags) == "online\n"
    assert lab.way("b4ns-run", [*flags, "--interface=false"]).run(ONLINE).stdout == "offline\n"


@pytest.mark.parametrize(("uplink", "name"), [("wlp3s0", "wlp3s0"), ("tun0", "eth0")])
def test_it_is_named_as_the_link_with_the_default_route(lab, uplink, name):
    add_link(lab, "more", "198.51.100.7/24")
    rename_uplink(lab, uplink)
    assert links(start(lab)) == ["lo", name]


@pytest.mark.slow
def test_node_sees_the_hosts_interface(lab):
    code = "console.log(os.networkInterfaces().eth0.map(a => [a.cidr, a.internal]).join(' '))"
    assert f"{lab.host.ipv4}/24,false {lab.host.ipv6}/64,false" in as_natively(
        lab, ["node", "-e", code]
    )


JAVA = """
import java.net.*;
public class Links {
    public static void main(String[] words) throws Exception {
        var link = NetworkInterface.getByInetAddress(InetAddress.getByName(words[0]));
        System.out.println(link.getName() + " " + link.isUp() + " " + link.isLoopback());
        link.getInterfaceAddresses().stream()
            .map(a -> a.getAddress().getHostAddress() + "/" + a.getNetworkPrefixLength())
            .sorted().forEach(System.out::println);
    }
}
"""


@pytest.mark.slow
def test_java_sees_the_hosts_interface(lab):
    seen = as_natively(lab, ["java", lab.write("Links.java", JAVA), lab.host.ipv4])
    assert seen.startswith(f"eth0 true false\n{lab.host.ipv4}/24\n")


@with_and_without_dns
def test_default_route_leads_to_the_relay(lab, version, flags):
    agent = start(lab, *flags)
    assert gateway(agent, version) == [lab.remote.address(version)]
    assert_relays(agent, receiver(lab, version))
    assert state(lab) == ("own", None)
    assert "  interface its own\n" in lab.host.run(["b4nsctl", "status"]).stdout


def test_family_without_a_default_route_keeps_its_other_routes(lab, version):
    far, subnet, unrouted = {
        4: ("198.51.100.9", "198.51.100.0/24", "198.18.0.9"),
        6: ("2001:db8:9::9", "2001:db8:9::/48", "2001:db8:a::9"),
    }[version]
    via = f"via {lab.remote.address(version)}"
    lab.host.ip(f"route del default {via}", f"route add {subnet} {via}")
    lab.remote.ip(f"addr add {far} dev eth0{' nodad' if version == 6 else ''}")
    agent = start(lab)
    assert gateway(agent, version) == [] and gateway(agent, 10 - version)
    assert ask(agent, f"send({unrouted!r})") == "ENETUNREACH"
    assert_relays(agent, receiver(lab, version))
    assert_relays(agent, receiver(lab, version, ip=far))


@pytest.mark.parametrize("kind", ["blackhole", "unreachable"])
def test_null_routes_for_bogons_do_not_hide_the_default_route(lab, kind):
    lab.host.ip(*(f"route add {kind} {bogon}" for bogon in ("203.0.113.0/24", "3fff::/20")))
    agent = start(lab)
    for version in 4, 6:
        assert gateway(agent, version) == [lab.remote.address(version)]


def test_address_on_the_default_route_is_among_too_many(lab):
    lab.host.ip(*(f"addr add 198.18.0.{n}/32 dev eth0" for n in range(1, 200)))
    lab.host.ip(f"route replace default via {lab.remote.ipv4} src 198.18.0.199")
    copied = addresses(start(lab))
    assert len(copied) == 128 and {"198.18.0.199", lab.host.ipv6} <= set(copied)


def test_tcp_that_stays_inside_fails_at_once(lab, version):
    far = lab.remote.address(version)
    assert ask(start(lab, "--ignore", far), f"connect({far!r})") == "ENETUNREACH"


def test_tcp_works_on_a_link_that_the_container_makes(lab):
    script = """ip link add own type veth peer name far && ip addr add 198.18.0.1/24 dev own &&
        ip link set own up && ip route get 198.18.0.2 ipproto tcp"""
    way = lab.way("crun", ["--interface"], caps=["CAP_NET_ADMIN"])
    result = way.run(python(f"socket.socket(type=socket.SOCK_DGRAM); os.system({script!r})"))
    assert "dev own" in result.stdout


def test_ping_needs_no_capability(lab, version):
    for ip in {4: "127.0.0.1", 6: "::1"}[version], lab.remote.address(version):
        lab.way("b4ns-run").run(["ping", "-c1", "-w15", ip])


def test_strict_reverse_path_filter_is_not_inherited(lab):
    """A new namespace copies it from the machine's first, so here a runtime sets it."""
    strict = 'open("/proc/sys/net/ipv4/conf/all/rp_filter", "w").write("1"); print("made"); input()'
    holder = lab.host.spawn(["unshare", "-rn", PYTHON, "-uc", strict]).expect("made")
    agent = embedded(lab, "setns", holder.pid).expect("started")
    assert ask(agent, "open('/proc/sys/net/ipv4/conf/all/rp_filter').read()") == "0\n"


def test_minimal_example_has_it(lab):
    runtime = [build(SOURCE / "examples/minimal.c"), "8080:80"]
    agent = lab.host.spawn([*runtime, *AGENT]).expect("started")
    assert addresses(agent) == [lab.host.ipv4, lab.host.ipv6]
    assert_relays(agent, receiver(lab))


# ---- Following the host ----


def assert_follows(lab, agent, version):
    old = addresses(agent)
    new, bits = {4: ("198.51.100.7", 24), 6: ("2001:db8:7::7", 64)}[version]
    add_link(lab, "more", f"{new}/{bits}")
    wait_until(lambda: new in addresses(agent), "the new address")
    # The relay must know it too, or it would not look for a socket on the host.
    assert_relays(agent, receiver(lab, version, lab.host, new))
    lab.host.ip("link set more down")
    wait_until(lambda: addresses(agent) == old, "the address to go")
    assert new not in ask(agent, f"run('ip -{version} route show table all')")


@with_and_without_dns
def test_addresses_follow_the_host(lab, version, flags):
    assert_follows(lab, start(lab, *flags), version)


def test_default_route_follows_the_host(lab, version):
    agent = start(lab)
    other = lab.remote.address(version)[:-1] + "9"
    lab.host.ip(f"route replace default via {other}")
    wait_until(lambda: gateway(agent, version) == [other], "the new gateway")
    lab.host.ip(f"route del default via {other}")
    wait_until(lambda: gateway(agent, version) == [], "the route to go")


def test_host_that_starts_offline_comes_online(lab):
    lab.host.ip("link set eth0 down", "addr flush dev eth0")
    agent = start(lab)
    assert addresses(agent) == [] and links(agent) == ["lo", "eth0"]
    rename_uplink(lab, "wlan0")
    wait_until(lambda: gateway(agent, 4) and gateway(agent, 6), "the routes")
    for version in 4, 6:
        assert_relays(agent, receiver(lab, version))


def test_last_of_many_changes_counts(lab):
    agent = start(lab)
    steps = (f"addr {verb} 198.18.0.{n}/32 dev eth0" for n in range(250) for verb in ("add", "del"))
    lab.host.ip(*steps, "addr add 198.18.1.1/32 dev eth0")
    expected = [lab.host.ipv4, "198.18.1.1", lab.host.ipv6]
    wait_until(lambda: addresses(agent) == expected, "the last address alone")
    assert agent.stderr == ""


@with_and_without_dns
def test_reload_reaches_the_relay(lab, flags):
    rules = lab.write("rules", "# none\n")
    agent = start(lab, "--debug", "--config", rules, *flags)
    server, other = receiver(lab), receiver(lab, 6)
    assert_relays(agent, server)
    rules.write_text(f"deny {lab.remote.ipv4}\n")
    os.kill(worker_of(agent), signal.SIGHUP)
    agent.expect("reloaded")
    drain(server)
    ask(agent, f"send({lab.remote.ipv4!r})")
    assert_relays(agent, other)  # which the relay reads later
    with pytest.raises(BlockingIOError):
        server.recv(9)


@pytest.mark.parametrize("way", ["b4ns-run", "crun"])
def test_replacement_worker_has_it(lab, way):
    agent = start(lab, "--interface", way=way)
    server = receiver(lab)
    assert_relays(agent, server)
    (before,) = entries(lab)
    os.kill(before["worker"], signal.SIGKILL)
    wait_until(lambda: entries(lab)[0].get("worker") not in (None, before["worker"]), "another")
    assert_relays(agent, server)
    assert_follows(lab, agent, 4)
    assert state(lab) == ("own", None)


def test_container_cannot_attach_even_when_b4ns_is_gone(lab):
    agent = start(lab, "--debug")
    worker = worker_of(agent)
    for pid in keeper_of(worker), worker:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not harness.product_processes(), "the end of b4ns")
    assert ask(agent, "attach('eth0')") == "EPERM"
    # The control: a device of the container's own user.
    add = ["nsenter", f"--net=/proc/{agent.pid}/ns/net", "ip", "tuntap", "add", "free", "mode"]
    lab.host.run([*add, "tun", "user", harness.UID], root=True)
    assert ask(agent, "attach('free')") == "attached"


# ---- Without one ----


@pytest.fixture(params=["no tun", "turned off"])
def lacking(request):
    """The flags, and the reason that the status gives."""
    if request.param == "turned off":
        yield ["--interface=false"], "it has --interface=false"
        return
    with harness.without_tun():
        yield [], "/dev/net/tun cannot be opened"


def test_without_one_tcp_works_and_udp_fails_at_once(lab, lacking, version):
    flags, reason = lacking
    far = lab.remote.address(version)
    listener = lab.remote.socket(socket.AF_INET6)
    listener.bind(("::", PORT))
    listener.listen()
    agent = start(lab, *flags)
    assert links(agent) == ["lo"]
    assert ask(agent, f"connect({far!r})") is True
    assert ask(agent, f"send({far!r})") == "ENETUNREACH"
    assert state(lab) == ("none", reason)
    assert agent.stderr == ""
    assert "none" not in as_natively(lab, ADDRCONFIG, flags)


def test_without_tun_a_udp_port_is_refused(lab):
    with harness.without_tun():
        refused = lab.way("b4ns-run", ["-p", "5353:53/udp"]).run(["echo", "ran"], check=False)
        lab.way("b4ns-run", ["-p", "5353:53/udp", "--udp"]).run(["true"])
    assert (refused.returncode, refused.stdout) == (125, "")
    only_message(refused, "5353/udp", "/dev/net/tun")


def test_without_tun_asking_for_one_gets_a_warning(lab):
    with harness.without_tun():
        only_message(lab.way("b4ns-run", ["--interface"]).run(["true"]), "warning", "/dev/net/tun")


def test_namespace_with_a_network_gets_none(lab, bridge):
    agent = start(lab, "--interface", way="crun", network=bridge.attach())
    ask(agent, f"send({bridge.ipv4!r})")
    assert links(agent) == ["lo", "eth0"] and addresses(agent)[0] == "198.18.0.2"
    assert state(lab) == ("none", "it has a network")


# ---- Containers of a runtime that share a namespace ----


def embedded(lab, *namespace, settings=(), options=()):
    steps = [word for setting in settings for word in ("set", *setting)]
    steps += [word for option in options for word in ("option", option)]
    steps += ["start", lab.unique("id").name, *namespace, *ENTER, "python", AGENT[2]]
    return lab.host.spawn([harness.program("engines/runtime"), *steps])


def first_and_joiner(lab, first=(), joiner=()):
    owner = embedded(lab, "unshare", "user,net", settings=first).expect("started")
    return owner, embedded(lab, "setns", owner.pid, settings=joiner)


def test_joiner_shares_it_and_takes_it_over(lab):
    owner, joiner = first_and_joiner(lab)
    server = receiver(lab)
    assert_relays(joiner.expect("started"), server)
    assert sorted(entry["interface"] for entry in entries(lab)) == ["own", "shared"]
    owner.wait(check=True)
    wait_until(lambda: [entry["interface"] for entry in entries(lab)] == ["own"], "the take-over")
    assert_relays(joiner, server)
    assert_follows(lab, joiner, 4)


def test_joiner_with_other_rules_is_refused(lab):
    rules = [("deny", lab.remote.ipv4)]
    _, joiner = first_and_joiner(lab, joiner=rules)
    assert joiner.wait().returncode == 125 and "egress rules" in joiner.stderr
    _, joiner = first_and_joiner(lab, [("interface", "false")], rules)
    assert links(joiner.expect("started")) == ["lo"]


@pytest.mark.parametrize(("dns", "result"), [("true", None), ("false", "EACCES")])
def test_joiner_without_dns_is_denied_the_resolver_daemons(lab, dns, result):
    lab.host.socket(socket.AF_UNIX, socket.SOCK_DGRAM).bind(MDNSD)
    lab.cleanup.callback(os.unlink, MDNSD)
    os.chmod(MDNSD, 0o666)
    owner = embedded(lab, "unshare", "user,net").expect("started")
    joiner = embedded(lab, "setns", owner.pid, options=[f"--dns={dns}"]).expect("started")
    connect = f"socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).connect({MDNSD!r})"
    assert ask(joiner, connect) == result


def test_joiner_cannot_publish_a_udp_port(lab):
    _, joiner = first_and_joiner(lab, joiner=[("publish", "5353:53/udp")])
    assert joiner.wait().returncode == 125
    assert "5353/udp" in joiner.stderr and "another container" in joiner.stderr


# ---- Under Podman ----


@pytest.fixture
def podman(lab):
    return lab.podman("b4ns-oci")


def options(flags, network="none"):
    return [
        "run",
        "--rm",
        "-i",
        f"--network={network}",
        *([f"--sysctl=net.b4ns={flags}"] * bool(flags)),
    ]


def contained(podman, flags, *more, network="none"):
    return podman.spawn([*options(flags, network), *more, *podman.image(), *AGENT])


@pytest.mark.slow
def test_podman_without_a_network_gets_it_before_its_first_instruction(lab, podman):
    listed = podman.run([*options("--interface"), *podman.image(), "cat", "/proc/net/dev"])
    assert "eth0" in listed.stdout
    agent = contained(podman, "--interface --allow any").expect("started")
    assert addresses(agent) == [lab.host.ipv4, lab.host.ipv6]
    for version in 4, 6:
        assert_relays(agent, receiver(lab, version))
    listener = lab.remote.socket()
    listener.bind(("", PORT))
    listener.listen()
    assert ask(agent, f"connect({lab.remote.ipv4!r})") is True
    ping = shutil.copyfile(shutil.which("ping"), lab.dir / "ping")  # without its file capability
    ping.chmod(0o755)
    assert "1 received" in ask(agent, f"run('{ping} -c1 -w15 {lab.remote.ipv4}')")
    assert_follows(lab, agent, 4)


@pytest.mark.slow
def test_settings_for_all_containers_add_none(lab, podman):
    lab.mkdir(podman.home / ".config/b4ns")
    (podman.home / ".config/b4ns/oci.conf").write_text("interface\nallow any\n")
    agent = contained(podman, "").expect("started")
    assert ask(agent, f"send({lab.remote.ipv4!r})") == "ENETUNREACH"
    assert links(agent) == ["lo"]
    assert state(lab) == ("none", "its own flags do not give --interface")


@pytest.mark.slow
def test_podman_refuses_a_udp_port_that_no_interface_serves(lab, podman):
    refused = contained(podman, "-p 5353:53/udp").wait()
    assert refused.returncode != 0 and "5353/udp" in refused.stderr
    refused = contained(podman, "-p 5353:53/udp --interface", network="slirp4netns").wait()
    assert refused.returncode != 0 and "5353/udp" in refused.stderr

    agent = contained(podman, "-p 5353:53/udp --interface").expect("started")
    ask(agent, "(server := socket.socket(type=socket.SOCK_DGRAM)).bind(('', 53))")
    lab.remote.socket(type=socket.SOCK_DGRAM).sendto(b"x", (lab.host.ipv4, 5353))
    assert ask(agent, "server.recvfrom(9)[1][0]") == lab.remote.ipv4


@pytest.mark.slow
def test_rules_hold_for_a_container_that_joins(lab, podman):
    rules = f"--deny {lab.remote.ipv4} --allow any"
    contained(podman, f"--interface {rules}", "--name=first").expect("started")
    joins = {"network": "container:first"}
    other = contained(podman, f"--deny {lab.remote.ipv6} --allow any", **joins).wait()
    assert other.returncode != 0 and "different rules" in other.stderr
    admin = contained(podman, rules, "--cap-add=NET_ADMIN", **joins).wait()
    assert admin.returncode != 0 and "CAP_NET_ADMIN" in admin.stderr

    same = contained(podman, rules, "--cap-add=NET_RAW", **joins).expect("started")
    assert ask(same, "socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)") == "EPERM"
    assert ask(same, f"send({lab.remote.ipv4!r})") == "EPERM"
    assert_relays(same, receiver(lab, 6))


@pytest.mark.slow
def test_rules_that_a_pods_member_adds_hold(lab, podman):
    podman.run(["pod", "create", "--name=shop", "--network=none", "--sysctl=net.b4ns=--interface"])
    rules = f"--sysctl=net.b4ns=--deny {lab.remote.ipv4} --allow any"
    member = podman.spawn(["run", "--rm", "-i", "--pod=shop", rules, *podman.image(), *AGENT])
    assert ask(member.expect("started"), f"send({lab.remote.ipv4!r})") == "EPERM"
    assert ask(member, f"send({lab.remote.ipv6!r})") == len("hello")


@pytest.mark.slow
def test_net_admin_and_net_raw_do_not_pass_the_relays_rules(lab, podman):
    flags = f"--interface --deny {lab.remote.ipv4} --allow any"
    agent = contained(podman, flags, "--cap-add=NET_ADMIN,NET_RAW").expect("started")
    denied, allowed = receiver(lab), receiver(lab, 6)
    ask(agent, "run('nft flush ruleset')")
    assert ask(agent, f"send({lab.remote.ipv4!r})") == len("hello")
    assert_relays(agent, allowed)  # which the relay reads later
    denied.settimeout(0)
    with pytest.raises(BlockingIOError):
        denied.recv(9)
