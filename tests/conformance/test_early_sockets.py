# SPDX-License-Identifier: MIT
"""Who gets an early socket, and what it is like. test_scenarios.py has the differential tests."""

import errno
import json
import os
import signal
import socket
from pathlib import Path

import pytest
from early_scripts import PORT, command, run
from test_churn import start_with_worker

pytestmark = pytest.mark.guess("learnt")

TWICE = "report(outside(), outside())"


def test_the_guess_follows_the_latest_socket(lab, engine):
    script = "report(outside(), outside(), inside(), inside(), outside(), outside())"
    assert run(lab.way(engine), script) == [False, True, True, False, False, True]


def test_the_guess_learns_to_alternate(lab):
    script = "report(*[[outside(), inside()] for _ in range(20)][10:])"
    assert run(lab.way("b4ns-run"), script) == [[True, False]] * 10


MISSES = {
    "bind": "sock.bind(('', 0))",
    "a denied connect": "sock.connect_ex(('203.0.113.1', 80))",
    "listen": "sock.listen()",
    "an option that names an interface": "sock.setsockopt(1, socket.SO_BINDTODEVICE, b'lo')",
    "a value that the host refuses": "with contextlib.suppress(OSError): sock.setsockopt(1, 12, 7)",
    "an unknown option": "with contextlib.suppress(OSError): sock.setsockopt(6, 200, 1)",
}


@pytest.mark.parametrize("miss", MISSES)
def test_a_miss_brings_the_socket_inside(lab, miss):
    script = f"""
        import contextlib
        outside()
        sock = socket.socket()
        before = is_hosts(sock)
        {MISSES[miss]}
        report(before, is_hosts(sock), next_is_early())
    """
    assert run(lab.way("b4ns-run", ["--deny=203.0.113.1"]), script) == [True, False, False]


def test_a_common_option_leaves_it_the_hosts(lab):
    script = """
        outside()
        sock = socket.socket()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 50000)
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, 64)
        report(is_hosts(sock))
    """
    assert run(lab.way("b4ns-run"), script) == [True]


def test_only_tcp_sockets_are_early(lab):
    kinds = [(2, 1, 0), (10, 1, 6), (2, 1, socket.IPPROTO_MPTCP), (2, 2, 0), (1, 1, 0)]
    script = f"outside(); report(*(next_is_early(*kind) for kind in {kinds}))"
    assert run(lab.way("b4ns-run"), script) == [True, True, False, False, False]


def test_threads_share_the_guess_and_children_do_not(lab, engine):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        outside()
        report(in_child(next_is_early), ThreadPoolExecutor().submit(next_is_early).result())
    """
    assert run(lab.way(engine), script) == [False, True]


def test_a_nested_namespace_gets_none(lab, engine):
    script = """
        import ctypes
        outside()
        before = next_is_early()
        report(before, ctypes.CDLL(None).unshare(0x50000000), next_is_early())
    """
    assert run(lab.way(engine), script) == [True, 0, False]


@pytest.mark.parametrize("flag", ["--deny=any", "--ignore=192.0.2.0/24", "--early-sockets=false"])
def test_none_is_given_with(lab, engine, flag):
    assert run(lab.way(engine, [flag]), TWICE) == [False, False]


def test_the_own_published_port_earns_none(lab):
    script = """
        server = socket.create_server(("", 8000))
        client = socket.create_connection(("127.0.0.1", 8000))
        report(is_hosts(client), next_is_early())
    """
    assert run(lab.way("b4ns-run", ["-p", "8080:8000"]), script) == [True, False]


@pytest.mark.parametrize("rules", ["deny any", "early-sockets false"])
def test_a_reload_ends_them(lab, rules):
    config = lab.write("rules", "# none\n")
    script = """
        outside()
        report(next_is_early())
        input()
        report(next_is_early(), outside(), outside())
    """
    process, worker = start_with_worker(lab, "b4ns-run", command(lab, script), ["--config", config])
    process.expect("[true]")
    config.write_text(f"{rules}\n")
    os.kill(worker, signal.SIGHUP)
    process.expect("reloaded")
    process.send("\n")
    assert json.loads(process.wait(check=True).stdout.splitlines()[1]) == [False] * 3


def test_a_profile_without_the_trap_gives_none(lab):
    profile = lab.supervisor(["--early-sockets=false"]).profile()
    assert "early" not in profile["listenerMetadata"]
    profile["listenerPath"] = str(lab.supervisor().socket)
    container = lab.container("crun", command(lab, TWICE), profile)
    assert json.loads(container.wait(check=True).stdout) == [False, False]


def test_a_foreign_profile_gives_none(lab):
    """Its listen is not trapped, and would open a port of the host."""
    profile = lab.supervisor().eight_call_profile()
    tcp = [{"index": 0, "value": socket.AF_INET, "op": "SCMP_CMP_EQ"}]
    profile["syscalls"].append({"names": ["socket"], "action": "SCMP_ACT_NOTIFY", "args": tcp})
    script = """
        try:
            outside()
            report(next_is_early())
        except OSError:
            report(False)
    """
    container = lab.container("crun", command(lab, script), profile)
    assert json.loads(container.wait(check=True).stdout) == [False]


def test_a_route_and_a_source_address_apply(lab):
    lab.host.ip("addr add 192.0.2.77/24 dev eth0")
    flags = [f"--route=10.96.0.1:80={lab.remote.ipv4}:{PORT}", "--outbound-addr=192.0.2.77"]
    script = """
        outside()
        sock = socket.socket()
        early, inode = is_hosts(sock), os.fstat(sock.fileno()).st_ino
        sock.connect(("10.96.0.1", 80))
        same = inode == os.fstat(sock.fileno()).st_ino
        report(early, same, sock.getsockname()[0], *sock.getpeername())
    """
    assert run(lab.way("b4ns-run", flags), script) == [True, True, "192.0.2.77", "10.96.0.1", 80]


# sysctl: the option that it gives a default, and the host's value
SYSCTLS = {
    "ipv6/bindv6only": (socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1),
    "ipv4/tcp_keepalive_time": (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 300),
    "ipv4/tcp_keepalive_intvl": (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
    "ipv4/tcp_keepalive_probes": (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 2),
    "ipv4/tcp_syn_retries": (socket.IPPROTO_TCP, socket.TCP_SYNCNT, 2),
    "ipv4/tcp_fin_timeout": (socket.IPPROTO_TCP, socket.TCP_LINGER2, 7),
    "ipv4/ip_default_ttl": (socket.IPPROTO_IP, socket.IP_TTL, 33),
}


@pytest.mark.parametrize("start", ["early", "refused"])
@pytest.mark.parametrize("chosen", [False, True], ids=["untouched", "chosen"])
@pytest.mark.parametrize("sysctl", SYSCTLS)
def test_the_hosts_default_comes_inside_only_if_chosen(lab, sysctl, chosen, start):
    level, name, hosts = SYSCTLS[sysctl]
    with lab.host.entered():
        Path("/proc/sys/net", sysctl).write_text(str(hosts))
    script = f"""
        import contextlib
        default = socket.socket(socket.AF_INET6).getsockopt({level}, {name})
        if {start == "early"}:
            outside()
        sock = socket.socket(socket.AF_INET6)
        was_hosts = is_hosts(sock)
        if {chosen}:
            sock.setsockopt({level}, {name}, {hosts})
        elif {start == "early"}:
            with contextlib.suppress(OSError):
                sock.setsockopt({level}, {name}, b"")  # a failed attempt chooses nothing
        if {start == "refused"}:
            sock.connect_ex(("{lab.remote.ipv6}", 9))
            was_hosts = is_hosts(sock)
        sock.connect_ex(("::1", 9))
        report(default, was_hosts, is_hosts(sock), sock.getsockopt({level}, {name}))
    """
    default, *seen = run(lab.way("b4ns-run"), script)
    assert default != hosts
    assert seen == [True, False, hosts if chosen else default]


def closed_sockets_that_epoll_reports(way):
    script = """
        import select
        outside()
        epoll, early, stale = select.epoll(), 0, 0
        for _ in range(2000):
            sock = socket.socket()
            early += is_hosts(sock)
            epoll.register(sock)
            sock.close()
            stale += len(epoll.poll(0))
        socket.socket().listen()  # once this is answered, the worker has let go of them all
        report(early, stale, epoll.poll(0))
    """
    early, stale, afterwards = run(way, script)
    assert (early, afterwards) == (2000, [])
    return stale


def test_a_closed_socket_leaves_its_epoll_set(lab):
    assert closed_sockets_that_epoll_reports(lab.way("b4ns-run")) == 0


def closed_socket_lingers(lab):
    """Also the control of the test above."""
    return closed_sockets_that_epoll_reports(lab.way("crun")) > 0


def test_signals_fail_no_socket_and_leak_none(lab, engine):
    script = """
        import signal
        handled = []
        signal.signal(signal.SIGALRM, lambda *_: handled.append(1))
        signal.siginterrupt(signal.SIGALRM, False)
        outside()
        before = os.listdir("/proc/self/fd")
        signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
        early = sum(next_is_early() for _ in range(5000))
        signal.setitimer(signal.ITIMER_REAL, 0)
        report(early, os.listdir("/proc/self/fd") == before, len(handled) > 10)
    """
    assert run(lab.way(engine), script) == [5000, True, True]


def test_a_miss_needs_none_of_the_callers_groups(lab):
    """There are more than a namespace helper can adopt."""

    def add_groups(config):
        config["process"]["user"]["additionalGids"] = list(range(100, 700))

    script = """
        outside()
        sock = socket.socket()
        early = is_hosts(sock)
        sock.listen()
        report(early, is_hosts(sock), os.fstat(sock.fileno()).st_uid, len(os.getgroups()) >= 600)
    """
    assert run(lab.way("crun", uid=33, edit=add_groups), script) == [True, False, 33, True]


def test_a_full_table_gives_the_kernels_error(lab):
    script = """
        outside()
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        try:
            socket.socket()
        except OSError as error:
            report(error.errno)
    """
    assert run(lab.way("b4ns-run"), script) == [errno.EMFILE]


def early_socket_sees_the_hosts_interfaces(lab):
    script = """
        import fcntl
        def sees_eth0():
            try:
                return bool(fcntl.ioctl(socket.socket(), 0x8933, b"eth0".ljust(40, b"\\0")))
            except OSError:
                return False
        report(sees_eth0(), outside(), sees_eth0())
    """
    return run(lab.way("b4ns-run", ["--interface=false"]), script) == [False, False, True]
