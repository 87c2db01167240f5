# SPDX-License-Identifier: MIT
"""What the tests of the DNS relay share: name servers, and questions for them."""

import socket

NAME = "web.test"
STUB = "127.0.0.53"
LOOKUP = (
    f"[entry[4][0] for entry in getaddrinfo('{NAME}', 80, {{}}, SOCK_STREAM, 0, AI_ADDRCONFIG)]"
)
FOUND = ["192.0.2.2"]
QUERY = b"\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x03web\x04test\x00\x00\x01\x00\x01"


def start_resolver(lab, address, *flags):
    """dnsmasq, where the address is. It knows NAME as the remote machine, and asks nobody."""
    machine = lab.remote if address in (lab.remote.ipv4, lab.remote.ipv6) else lab.host
    lab.resolv_conf(f"nameserver {address}\n")
    argv = ["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"]
    argv += ["--bind-interfaces", f"--listen-address={address}", "--local=/test/"]
    argv += [f"--host-record={NAME},{lab.remote.ipv4},{lab.remote.ipv6}", *flags]
    return allow_low_ports(machine).spawn(argv).expect("started")


def allow_low_ports(machine):
    with machine.entered(), open("/proc/sys/net/ipv4/ip_unprivileged_port_start", "w") as file:
        file.write("0")
    return machine


def fake_stub(lab):
    lab.resolv_conf(f"nameserver {STUB}\n")
    stub = lab.host.socket(type=socket.SOCK_DGRAM)
    stub.bind((STUB, 53))
    return stub


def resolves(guest):
    return guest(LOOKUP.format("AF_INET")) == FOUND


def asks(guest, address):
    """The guest sends QUERY to an address, from its socket s."""
    return guest.do(f"s = udp('{address}'); s.connect(('{address}', 53)); s.send({QUERY})")


def own_etc(lab, make):
    """An `edit` that gives a container its own /etc, where make(path) may put a resolv.conf."""
    etc = lab.mkdir(lab.unique("etc"))
    (etc / "nsswitch.conf").write_text("hosts: dns\n")
    make(etc / "resolv.conf")

    def edit(config):
        next(m for m in config["mounts"] if m["destination"] == "/etc")["source"] = str(etc)

    return edit


def naming(*addresses):
    return lambda path: path.write_text("".join(f"nameserver {a}\n" for a in addresses))
