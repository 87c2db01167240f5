# SPDX-License-Identifier: MIT
"""What the other tests assume of the lab."""

import errno

import pytest

import harness


def test_commands_run_unprivileged(lab):
    status = lab.host.run(["cat", "/proc/self/status"]).stdout
    assert f"Uid:\t{harness.UID}\t{harness.UID}\t" in status
    assert "CapPrm:\t0000000000000000" in status


@pytest.mark.parametrize("runtime", ["crun", "runc"])
@pytest.mark.parametrize("uid", [0, 33])
def test_container_has_no_network_of_its_own(lab, runtime, uid):
    container = lab.container(runtime, ["cat"], None, uid=uid)
    assert container.exec(["id", "-u"]).stdout == f"{uid}\n"
    assert container.exec(["ip", "route", "show", "default"]).stdout == ""


@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_bridge_carries_traffic_until_its_firewall_says_no(lab, runtime):
    bridge = lab.bridge()
    ours, theirs = bridge.attach(), bridge.attach()
    theirs.serve(["python3", "-m", "http.server", "--bind", "::", "8000"], 8000)
    container = lab.container(runtime, ["cat"], None, network=ours)
    assert ours.ipv4 in container.exec(["ip", "address"]).stdout
    urls = [f"http://{harness.endpoint(theirs.address(v), 8000)}" for v in (4, 6)]
    container.exec(["curl", "-fs", "--fail-early", *urls])
    bridge.nft("table bridge t { chain c { type filter hook forward priority 0; policy drop; }; }")
    assert container.exec(["curl", "-m", "0.2", urls[0]], check=False).returncode == 28


def test_nodes_share_a_lan_and_no_runtime_directory(lab):
    first, second = lab.node(), lab.node()
    second.serve(["python3", "-m", "http.server", "8000"], 8000)
    way = lab.way("crun", ["-p", "8080:80"], network=lab.bridge(machine=first).attach())
    way.run(["curl", "-fs", f"http://{second.ipv4}:8000"])
    way.serve(["python3", "-m", "http.server", "80"], 8080)
    second.run(["curl", "-fs", f"http://{first.ipv4}:8080"])
    directories = {m.run(["printenv", "XDG_RUNTIME_DIR"]).stdout for m in (first, second, lab.host)}
    assert len(directories) == 3


# x86-64 and the generic table agree on the numbers from 424 up.
PROBES = {
    "buf-lock": ("socket.socket().getsockopt(socket.SOL_SOCKET, 72)", errno.ENOPROTOOPT),
    "netns-cookie": ("socket.socket().getsockopt(socket.SOL_SOCKET, 71, 8)", errno.ENOPROTOOPT),
    "pidfd-thread": ("os.pidfd_open(os.getpid(), os.O_EXCL)", errno.EINVAL),
    "pidfd-getfd": ("c.syscall(438, -1, 0, 0)", errno.ENOSYS),
    "landlock": ("c.syscall(444, None, 0, 1)", errno.ENOSYS),
    "process-vm": ("c.process_vm_readv(0, None, 0, None, 0, 0)", errno.ENOSYS),
    "sync-wake-up": ("c.ioctl(-1, 0x40082104, 1)", errno.EINVAL),
}


@pytest.mark.parametrize("feature", PROBES)
def test_without_hides_a_feature(lab, feature):
    call, error = PROBES[feature]
    script = f"""
import ctypes, os, socket
c = ctypes.CDLL(None, use_errno=True)
try:
    print(ctypes.get_errno() if {call} == -1 else 0)
except OSError as error:
    print(error.errno)
"""
    without = [harness.program("harness/without"), feature, "--"]
    assert int(lab.host.run([*without, "python3", "-c", script]).stdout) == error


def test_the_user_can_open_a_tun_device_unless_it_is_hidden(lab):
    opening = ["sh", "-c", ": <>/dev/net/tun"]
    with harness.without_tun():
        assert lab.host.run(opening, check=False).returncode != 0
    lab.host.run(opening)


def test_the_user_can_ping_from_the_host(lab):
    opening = "import socket; socket.socket(type=socket.SOCK_DGRAM, proto=socket.IPPROTO_ICMP)"
    lab.host.run(["python3", "-c", opening])
