# SPDX-License-Identifier: MIT
"""Plain -p under real Podman: b4ns-ports passes the forwarder's TCP ports to the server."""

import contextlib
import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

import pytest
from harness import sandbox, wait_until
from harness.process import product_processes
from harness.tiers import tiers
from oci_checks import assert_nothing_left, status

# Tells each client where it seems to come from, on TCP ports 80 and 81 and UDP port 53.
# It fails when the file "fail" appears.
_SERVE = """
import os, select, signal, socket
signal.signal(signal.SIGTERM, lambda *_: exit())
tcp = [socket.create_server(("", port)) for port in (80, 81)]
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", 53))
print("listening", flush=True)
while not os.path.exists("fail"):
    for sock in select.select([udp, *tcp], [], [], 0.05)[0]:
        if sock is udp:
            udp.sendto(*udp.recvfrom(100))
            continue
        client, (address, _) = sock.accept()
        client.send(f"{address} {client.getsockname()[1]}".encode())
        client.close()
os.unlink("fail")
exit(1)
"""
SERVER = [sys.executable, "-Sc", _SERVE]
SLIRP, OLD_BRIDGE, PASTA, BRIDGE = "4.3-slirp4netns", "4.3-bridge", "5.8-pasta", "5.8-bridge"
WEB = ["-p", "8080:80"]
FORWARDERS = "pasta", "rootlessport"


def networks(slow=(), full=()):
    return pytest.mark.parametrize("site", tiers(slow=slow, full=full), indirect=True)


class Site:
    """A Podman with b4ns enabled, and one container of it, named web."""

    def __init__(self, lab, name):
        version, self.network = name.split("-")
        self.lab, self.podman = lab, lab.podman(None, version=version)
        self.podman.enable()

    def command(self, *options, network=True):
        network = [f"--network={self.network}"] if network else []
        return ["run", "-d", "--name=web", *network, *options, *self.podman.image(), *SERVER]

    def start(self, *options, **keywords):
        self.podman.run(self.command(*options, **keywords))
        self.await_server()

    def await_server(self, starts=1):
        def listening():
            return self.podman.run(["logs", "web"]).stdout.count("listening") == starts

        wait_until(listening, "the server")

    def ask(self, port=8080, machine=None, address=None):
        """The client's address and the server's port, as the server sees them."""
        with (machine or self.lab.remote).socket() as sock:
            sock.connect((address or self.lab.host.ipv4, port))
            return tuple(sock.recv(100).decode().split())

    def holders(self, port=8080):
        """The names of the processes that listen on a port of the host."""
        table = self.lab.host.run(["ss", "-Hltnp", f"sport = {port}"], root=True).stdout
        pids = {part.split(",")[0] for part in table.split("pid=")[1:]}
        return {command_name(pid) for pid in pids}

    def assert_taken(self, port=8080, inner=80):
        assert self.ask(port) == (self.lab.remote.ipv4, str(inner))
        assert Path(sys.executable).name in self.holders(port)
        assert self.holders(port).isdisjoint(FORWARDERS)

    def assert_forwarded(self, reason=None):
        assert self.ask()[1] == "80"
        (holder,) = self.holders()
        assert holder in FORWARDERS
        if reason:
            notes = [entry.get("forwarder_note", "") for entry in status(self.lab)]
            assert notes and all(reason in note for note in notes)

    def assert_udp_works(self):
        with self.lab.remote.socket(type=socket.SOCK_DGRAM) as sock:
            sock.sendto(b"echo", (self.lab.host.ipv4, 5353))
            assert sock.recv(100) == b"echo"

    def remove(self):
        self.podman.run(["rm", "--force", "--time=0", "web"])
        self.assert_clean()

    def assert_clean(self):
        assert_nothing_left(self.lab)
        wait_until(lambda: not self.lab.host.listeners(), "the host's ports to close")
        wait_until(lambda: not running("rootlessport"), "rootlessport to exit")
        assert not [d for d in self.lab.runtime_dir.rglob("rootlessport*") if d.is_dir()]


@pytest.fixture
def site(lab, request):
    return Site(lab, request.param)


def command_name(pid):
    return Path(Path(f"/proc/{pid}/cmdline").read_text().split("\0")[0]).name


def running(name):
    pids = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if command_name(entry.name) == name:
                pids.append(int(entry.name))
    return pids


def kill_and_wait(pid):
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: pid not in product_processes(), "its end")


@networks(slow=[SLIRP, PASTA, BRIDGE], full=[OLD_BRIDGE])
def test_tcp_ports_get_host_sockets_and_udp_stays(site):
    lab = site.lab
    site.start("-p", "8080-8081:80-81", "-p", "127.0.0.1:9090:80", "-p", "5353:53/udp")
    site.assert_taken(8080, 80)
    site.assert_taken(8081, 81)
    assert site.ask(9090, lab.host, "127.0.0.1")[1] == "80"
    with pytest.raises(ConnectionRefusedError):
        site.ask(9090)
    site.assert_udp_works()
    assert "UDP" in status(lab)[0]["forwarder_note"]
    assert set(site.podman.run(["port", "web"]).stdout.splitlines()) == {
        "80/tcp -> 0.0.0.0:8080",
        "81/tcp -> 0.0.0.0:8081",
        "80/tcp -> 127.0.0.1:9090",
        "53/udp -> 0.0.0.0:5353",
    }
    site.remove()


@networks(slow=[SLIRP, PASTA], full=[OLD_BRIDGE, BRIDGE])
@pytest.mark.parametrize("userns", tiers(slow=["keep-id"], full=["auto:size=2000"]))
def test_ports_are_taken_at_start_under_an_own_user_namespace(site, userns):
    site.start(*WEB, f"--userns={userns}", "--user=0")
    site.assert_taken()
    site.podman.run(["exec", "web", sys.executable, "-Sc", "import socket; socket.socket()"])
    for pid in product_processes():
        if command_name(pid) != "b4ns-ports":
            assert "NoNewPrivs:\t1" in Path(f"/proc/{pid}/status").read_text()
    site.podman.run(["restart", "web"])
    site.await_server(2)
    site.assert_taken()
    site.remove()


@networks(full=[SLIRP, PASTA])
def test_own_user_namespace_without_ports_and_without_start(site):
    site.start("--userns=keep-id", "--user=0")
    assert len(status(site.lab)) == 1 and not running("b4ns-ports")
    site.remove()
    site.podman.run(["create", "--name=web", *WEB, "--userns=keep-id", *site.podman.image(), "id"])
    site.podman.run(["init", "web"])
    assert site.holders() <= set(FORWARDERS) and running("b4ns-ports")
    site.remove()


@networks(slow=[OLD_BRIDGE, PASTA], full=[SLIRP, BRIDGE])
def test_ports_last_through_restarts_and_crashes(site):
    site.start(*WEB, "-p", "5353:53/udp", "--restart=on-failure")
    site.podman.run(["restart", "web"])
    site.await_server(2)
    site.assert_taken()

    site.lab.write("fail", "")
    site.await_server(3)
    site.assert_taken()

    kill_and_wait(status(site.lab)[0]["worker"])
    site.assert_taken()

    (helper,) = running("b4ns-ports")
    kill_and_wait(helper)
    site.assert_taken()
    site.assert_udp_works()
    site.remove()


@networks(slow=[SLIRP], full=[PASTA, BRIDGE])
def test_another_runtime_keeps_its_forwarder_even_if_b4ns_ports_dies(site):
    site.podman.runtime = "runc"
    site.start(*WEB)
    site.assert_forwarded()
    (helper,) = running("b4ns-ports")
    kill_and_wait(helper)
    site.assert_forwarded()
    site.podman.run(["rm", "--force", "--time=0", "web"])
    wait_until(lambda: not site.lab.host.listeners(), "the forwarder to exit")


@networks(slow=[PASTA], full=[OLD_BRIDGE, BRIDGE])
def test_a_pods_ports_stay_with_the_forwarder(site):
    site.podman.run(["pod", "create", f"--network={site.network}", *WEB, "pod"])
    site.start("--pod=pod", network=False)
    site.assert_forwarded("pod")
    site.podman.run(["pod", "rm", "--force", "--time=0", "pod"])
    site.assert_clean()


@networks(slow=[PASTA])
@pytest.mark.parametrize("option", tiers(slow=["--host-lo-to-ns-lo"], full=["--pid,own.pid"]))
def test_an_unknown_option_leaves_the_ports_with_pasta(site, option):
    site.start(*WEB, f"--network=pasta:{option}", network=False)
    site.assert_forwarded(option.split(",")[0])
    site.remove()


@networks(full=[SLIRP, PASTA])
@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ("--cap-add=NET_ADMIN", "CAP_NET_ADMIN"),
        ("--sysctl=net.b4ns=--ignore-bind", "--ignore-bind"),
        ("--privileged", None),
    ],
)
def test_some_containers_take_no_ports(site, option, reason):
    site.start(*WEB, option)
    site.assert_forwarded(reason)
    site.remove()


@networks(full=[SLIRP, PASTA])
def test_ports_that_are_refused_at_start_stay_with_the_forwarder(site):
    site.start(*WEB, "--userns=keep-id", "--user=0", "--sysctl=net.b4ns=--ignore-bind")
    site.assert_forwarded("--ignore-bind")
    site.remove()


@networks(slow=[PASTA])
@pytest.mark.parametrize("options", tiers(slow=[()], full=[("--userns=keep-id", "--user=0")]))
def test_ports_that_the_server_cannot_bind_go_back_to_the_forwarder(site, options):
    """pasta is content with one family, and the server is not."""
    sock = site.lab.host.socket(socket.AF_INET6)
    sock.bind(("::1", 8080))
    site.start(*WEB, *options)
    site.assert_forwarded("address already in use")
    sock.close()
    site.remove()


@networks(slow=[PASTA], full=[SLIRP])
@pytest.mark.parametrize("flags", tiers(slow=[""], full=["--ignore-bind"]))
def test_no_firewall_joins_a_network_whose_clients_it_would_miss(site, flags):
    """rootlessport's clients come from inside, so a firewall never saw them."""
    site.start(*WEB, *([f"--sysctl=net.b4ns={flags}"] if flags else []))
    join = ["run", "--rm", "--network=container:web"]
    command = [*site.podman.image(), "true"]
    site.podman.run([*join, *command])
    for option in "--cap-add=NET_ADMIN", "--privileged":
        sidecar = site.podman.run([*join, option, *command], check=False)
        refused = site.network == "pasta" and not flags
        assert (bool(sidecar.returncode), "ignore-bind" in sidecar.stderr) == (refused, refused)
    site.remove()


@networks(slow=[SLIRP])
def test_more_ports_than_a_worker_has_descriptors_for_stay_with_the_forwarder(site):
    command = site.command("-p", "8080-8179:80-179")
    site.podman.ctl("--nofile=1024", "podman", *command, program="prlimit")
    site.await_server()
    site.assert_forwarded("ulimit -n")
    site.remove()


@networks(slow=[OLD_BRIDGE], full=[SLIRP, PASTA, BRIDGE])
def test_own_flags_have_accept_trapped_only_on_a_bridge(site):
    site.start("--sysctl=net.b4ns=-p 8080:80")
    bundle = site.podman.run(["inspect", "--format={{.StaticDir}}", "web"]).stdout.strip()
    rules = json.loads(Path(bundle, "config.json").read_text())["linux"]["seccomp"]["syscalls"]
    trapped = {name for r in rules if r["action"] == "SCMP_ACT_NOTIFY" for name in r["names"]}
    assert ("accept4" in trapped) == (site.network == "bridge")
    site.assert_taken()


@networks(slow=[PASTA], full=[SLIRP])
def test_a_port_in_use_gives_podmans_own_error(site):
    sock = site.lab.host.socket(socket.AF_INET6)
    sock.bind(("::", 8080))
    sock.listen()
    enabled = site.podman.run(site.command("--rm", *WEB), check=False)
    assert_nothing_left(site.lab)
    site.podman.disable()
    plain = site.podman.run(site.command("--rm", *WEB), check=False)
    assert "already in use" in plain.stderr
    assert (enabled.returncode, enabled.stderr) == (plain.returncode, plain.stderr)


@networks(full=[OLD_BRIDGE, BRIDGE])
def test_a_container_on_a_bridge_can_join_another_network(site):
    site.start(*WEB)
    site.podman.run(["network", "create", "second"])
    assert "port" not in site.podman.run(["network", "connect", "second", "web"]).stderr
    site.assert_taken()
    site.remove()


# The tests below take the offer in place of b4ns-oci, under a runtime that does not.


class Taker:
    """Speaks src/engine/port_offer.h."""

    HEAD, ANSWER = 8 + 4096 + 256, 4 + 512

    def __init__(self, lab):
        (path,) = (lab.runtime_dir / "b4ns").glob("ports-*.sock")
        self.sock = lab.host.socket(socket.AF_UNIX)
        self.sock.connect(str(path))
        self.stream = self.sock.makefile("rb")
        length = int.from_bytes(self.stream.read(self.HEAD)[4:8], sys.byteorder)
        self.values = self.stream.read(length).decode().split("\0")[:-1]

    def request(self, letter):
        self.sock.send(letter)
        assert self.stream.read(self.ANSWER)[:4] == bytes(4)

    def close(self):
        self.stream.close()
        self.sock.close()


@networks(slow=[PASTA, OLD_BRIDGE], full=[BRIDGE])
def test_the_forwarder_gets_its_ports_back_unless_a_taker_confirms(site):
    lab, release, confirm, refuse = site.lab, b"r", b"c", b"x"
    site.podman.runtime = "runc"
    site.start(*WEB)

    leaver = Taker(lab)
    assert leaver.values == ["8080:80" if site.network == "pasta" else "8080:80/any"]
    leaver.request(release)
    assert not lab.host.listeners()
    leaver.close()

    holder = Taker(lab)
    site.assert_forwarded()
    holder.request(release)
    holder.request(confirm)
    assert not lab.host.listeners()
    assert Taker(lab).values == []
    holder.close()

    # As the second create in a network that a restart policy has kept.
    second = Taker(lab)
    assert second.values == leaver.values and not lab.host.listeners()
    second.request(refuse)
    site.assert_forwarded()

    holder = Taker(lab)
    holder.request(release)
    holder.request(confirm)
    holder.close()
    Taker(lab).close()
    lab.host.wait_for_port(8080)
    site.assert_forwarded()
    site.remove()


@pytest.fixture
def helpers(lab):
    """Links as b4nsctl enable podman makes them, to scripts that show how they were run."""
    links, real = lab.mkdir(lab.dir / "helpers"), lab.mkdir(lab.dir / "real")
    for name in FORWARDERS:
        script = lab.write(name, '#!/bin/sh\necho "$0" "$@"; cat; exit 7\n')
        script.chmod(0o755)
        (real / name).symlink_to(script)
        (links / name).symlink_to(sandbox.installed("libexecdir") / "b4ns/b4ns-ports")
    return links


@pytest.mark.parametrize(
    ("name", "words", "text"),
    [
        ("pasta", ["--version"], ""),
        ("pasta", ["-t", "none", "--netns", "/proc/self/ns/net"], ""),
        ("pasta", ["-t", "8080-8080:80-80", "--netns", "/proc/self/ns/net"], ""),
        ("rootlessport", [], "not JSON"),
        ("rootlessport", [], '{"Mappings":[{"protocol":"tcp"}],"NetNSPath":"/proc/self/ns/net"}'),
    ],
)
def test_podman_sees_the_real_programs_output_and_status(lab, helpers, name, words, text):
    process = lab.host.run([helpers / name, *words], input=text, check=False)
    expected = " ".join([str(lab.dir / name), *words]) + "\n" + text
    assert (process.returncode, process.stdout, process.stderr) == (7, expected, "")
    assert_nothing_left(lab)


@pytest.mark.parametrize(("usage", "offer"), [("", []), ("--host-lo-to-ns-lo", ["8080:80"])])
def test_only_a_pasta_that_keeps_loopback_apart_makes_an_offer(lab, helpers, usage, offer):
    daemon = 'sleep 20 & echo $! | tee daemon.pid >"$2"'
    lab.write("pasta", f'#!/bin/sh\n[ "$1" = --help ] && exec echo {usage}\n{daemon}\n')
    lab.host.run([helpers / "pasta", "-t", "8080-8080:80-80", "--netns", "/proc/self/ns/net"])
    taker = Taker(lab)
    assert taker.values == offer
    taker.close()
    os.kill(int((lab.dir / "daemon.pid").read_text()), signal.SIGTERM)
    assert_nothing_left(lab)


def test_the_forwarder_starts_once_an_old_server_has_let_go(lab, helpers):
    old = lab.host.socket()
    old.bind(("", 8080))
    words = ["-t", "8080-8080:80-80", "--netns", "/proc/self/ns/net"]
    lab.write("pasta", "#!/bin/sh\ntouch started; exit 1\n")
    process = lab.host.spawn([helpers / "pasta", *words])
    wait_until(lambda: list(lab.runtime_dir.glob("b4ns/ports-*.sock")), "b4ns-ports")
    time.sleep(0.1)
    assert not (lab.dir / "started").exists()
    old.close()
    assert process.wait().returncode == 1 and (lab.dir / "started").exists()


@pytest.mark.parametrize("target", ["missing", "itself"])
def test_a_broken_link_says_how_to_mend_it(lab, helpers, target):
    link = lab.dir / "real/pasta"
    link.unlink()
    link.symlink_to(helpers / "pasta" if target == "itself" else lab.dir / "missing")
    process = lab.host.run([helpers / "pasta", "--version"], check=False)
    assert process.returncode == 1 and "b4nsctl enable podman" in process.stderr
