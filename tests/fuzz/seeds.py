# SPDX-License-Identifier: MIT
"""The inputs that each fuzz target starts from."""

import base64
import json
import socket
import struct
from ipaddress import ip_address

import harness

FLAGS = [
    "publish 3000,49152-65535/udp\ninterface\npublish-loopback\nallow any:53/udp,::/0/tcp\n",
    "publish 8080:80,[::1]:8000-8003:9000-9003/udp\nignore auto,10.0.0.0/8\nudp true\n",
    "publish unix:/run/web.sock:80,127.0.0.1:53:53\nignore-bind f\noutbound-addr 192.0.2.1\n",
    "deny x.a.test:22/tcp\nallow '*.A.test.:80,443'\nallow https://a.test/\n",
    "deny host:22,[2001:db8::/32]:1-1023\nallow 192.0.2.0/24:443,::ffff:10.0.0.0/104\n",
    "route 10.96.0.1:80=127.0.0.1:8080,[::1]:80,unix:/run/db.sock\ndeny 0.0.0.0/0\n",
]


def endpoint(ip, port):
    return struct.pack("16sH", ip_address(ip if ":" in ip else f"::ffff:{ip}").packed, port)


def ipv6(ip):
    return struct.pack("H", socket.AF_INET6) + b"\0P" + bytes(4) + ip_address(ip).packed + bytes(4)


def rule(action, *names, **condition):
    args = [{"index": 0, **condition}] if condition else []
    return {"names": names, "action": f"SCMP_ACT_{action}", "args": args}


def pair(key, value):
    texts = {"key": f"bypass4netns/multinode/{key}", "value": value}
    encoded = {name: base64.b64encode(text.encode()).decode() for name, text in texts.items()}
    return encoded | {"lease": "9", "mod_revision": "6"}


def probe():
    """An IPv4 packet with a probe to 10.4.0.2 from 0.0.0.0, which is how a socket pair looks."""
    header = b"\x45" + bytes(15) + ip_address("10.4.0.2").packed
    options = bytes.fromhex("020404c4 fe0cb4b5") + b"a token!"
    segment = struct.pack("!HHIIBBHHH", 4000, 80, 1, 0, 0x90, 0x02, 512, 0, 0) + options
    total = sum(struct.unpack("!20H", header[16:] + segment)) + socket.IPPROTO_TCP + len(segment)
    return header + segment[:16] + struct.pack("!H", -total % 0xFFFF) + segment[18:]


def tun_packets():
    """UDP and an echo request in both families, and an IPv6 datagram in two fragments."""
    udp, echo = struct.pack("!4H", 4000, 53, 16, 0) + b"a query!", bytes(3) + b"\0\1\0\1"

    def v4(protocol, payload):
        header = struct.pack("!BBH4xBB2x", 0x45, 0, 20 + len(payload), 64, protocol)
        return header + bytes([192, 0, 2, 1, 192, 0, 2, 2]) + payload

    def v6(protocol, payload):
        header = struct.pack("!IHBB", 6 << 28, len(payload), protocol, 64)
        return header + ip_address("fd00::1").packed + ip_address("fd00::2").packed + payload

    def fragment(offset_and_flag, part):
        return v6(44, struct.pack("!BxHI", 17, offset_and_flag, 7) + part)

    lists = [[v4(17, udp)], [v4(1, b"\x08" + echo)], [v6(17, udp)], [v6(58, b"\x80" + echo)]]
    lists.append([fragment(1, udp[:8]), fragment(8, udp[8:])])
    return [b"".join(bytes([len(packet)]) + packet for packet in packets) for packets in lists]


QUERY = struct.pack("!6H", 0x1234, 0x100, 1, 0, 0, 0) + b"\x03www\x04test\0\0\1\0\1"
ALLOWED_QUESTION = b"\x03www\x07Allowed\x04test\0\0\1\0\1"
OPT = bytes.fromhex("00 0029 04d0 00000000 0000")
ALLOWED_QUERY = struct.pack("!6H", 1, 0x100, 1, 0, 0, 1) + ALLOWED_QUESTION + OPT
CNAME_AND_A = "c00c 0005 0001 00000000 0004 0178c018 c02e 0001 0001 00000000 0004 c0000202"
ALLOWED_ANSWER = (
    struct.pack("!6H", 1, 0x8180, 1, 2, 0, 0) + ALLOWED_QUESTION + bytes.fromhex(CNAME_AND_A)
)
STATUS_HEAD = struct.pack("IIIiiIq", 1, 3, 1, 40, 41, 7, 1000) + bytes(128)

_SEEDS = {
    "address": [
        "192.0.2.1:80",
        " [2001:db8::1] : 443",
        "[::ffff:10.0.0.0/104]",
        struct.pack("H", socket.AF_INET) + b"\0P\x7f\0\0\1" + bytes(8),
        *map(ipv6, ["::1", "::ffff:192.0.2.1", "fe80::1"]),
    ],
    "announcement": [
        [
            {"local": {"ip": ip, "port": 80}, "host": {"ip": host, "port": 8080}}
            | {"mac": "2:0:0:0:0:1"}
            for ip, host in [("10.4.0.2", "0.0.0.0"), ("fd00::2", "::1")]
        ]
    ],
    "config": [*FLAGS, "\ufeff# a comment\r\n--ignore = 10.0.0.0/8 # why\n\n-p81:81\nudp\n"],
    "datagrams": tun_packets(),
    "dns": [ALLOWED_QUERY, ALLOWED_ANSWER, QUERY],
    "etcd": [
        "\n".join(
            json.dumps({"header": {"revision": "5"}} | reply)
            for reply in [
                {"kvs": [pair("10.4.0.2:80", "192.0.2.7:8080")], "more": True},
                {"kvs": [pair("10.4.0.3:80", "127.0.0.1:22")]},
                {"created": True, "events": [{"kv": pair("10.4.0.4:80", "192.0.2.8:80")}]},
                {"events": [{"type": "DELETE", "kv": pair("10.4.0.2:80", "")}]},
                last,
            ]
        )
        for last in [{"canceled": True, "cancel_reason": "why"}, {"compact_revision": "4"}]
    ],
    "flags": FLAGS,
    "handover": [
        {"fds": ["seccompFd"], "pid": 7, "metadata": metadata, "state": {"id": 'a"}', "pid": 8}}
        for metadata in ["--traps=core,names -p 80:80", None]
    ],
    "metadata": [
        *(" ".join(f"--{line.replace(' ', '=')}" for line in f.splitlines()) for f in FLAGS),
        "--traps=core,unix -v --dns=false -p 80:80 -p=unix:/a:81 --",
        "--route 10.96.0.1:80=unix:/a,unix:b",
        "--route 10.96.0.1:80=unix:/a,\vunix:b",
    ],
    "packet": [probe(), probe()[20:]],
    "peers": [
        b"b4ns peers 1\n\0\0\0"
        + b"".join(
            endpoint(ip, 80) + endpoint("192.0.2.7", 8080) + bytes(12)
            for ip in ["10.4.0.3", "fd00::2", "10.4.0.2"]
        )
    ],
    "procfs": [
        "pos:\t0\nflags:\t02004002\nmnt_id:\t15\nino:\t1057\n"
        + "tfd:  5 events:  19 data:  7f00aa  pos:0 ino:3e8 sdev:8\n" * 2,
        "\nUid:\t0\t0\t0\t0\nGroups:\t4 24 1000 \n",
        "\nTgid:\t1\n",
    ],
    "profile": [
        {
            "defaultAction": "SCMP_ACT_ERRNO",
            "defaultErrnoRet": 38,
            "listenerMetadata": "--traps=core -v",
            "syscalls": [
                rule("ALLOW", "read", "connect", "bind", "socketcall"),
                rule("ALLOW", "clone", op="SCMP_CMP_MASKED_EQ", value=0x7E020000, valueTwo=0),
                {"name": "listen", "action": "SCMP_ACT_LOG", "includes": {"caps": ["CAP_KILL"]}},
            ],
        },
        {
            "defaultAction": "SCMP_ACT_ALLOW",
            "syscalls": [
                rule("ERRNO", "sendmsg", "mount") | {"errnoRet": 1},
                rule("KILL", "socket", op="SCMP_CMP_MASKED_EQ", value=255, valueTwo=40),
                rule("LOG", "accept", op="SCMP_CMP_NE", value=3),
                rule("ERRNO", "accept", op="SCMP_CMP_EQ", value=3),
            ],
        },
        '{"defaultAction":"SCMP_ACT_ERRNO","syscalls":[],'
        '"syscalls":[{"names":["connect"],"action":"SCMP_ACT_ALLOW"}]}',
    ],
    "relay": [QUERY + b"\n" + QUERY + b"an answer", b"short\n" + QUERY],
    "resolvers": [
        "# a comment\nsearch test\nnameserver 127.0.0.53\nNameServer\t::ffff:192.0.2.2 ; why\n",
        "nameserver fe80::1%eth0\nnameserver ::\nnameserver 0\nnameserver ::1",
    ],
    "spec": [
        {
            "id": "abc-1",
            "socketPath": "/run/a.sock",
            "PIDFILEPATH": None,
            "portMapping": [
                {"protos": ["tcp", "tcp4"], "parentIP": ip, "parentPort": 8080, "childPort": 80}
                for ip in ["0.0.0.0", ""]
            ],
            "ignoreSubnets": ["auto", "10.0.0.0/8"],
            "ignoreBind": False,
        }
    ],
    "status": [
        STATUS_HEAD + endpoint("::", 8080) + struct.pack("HH", 80, 6) + b"/a\0id\0\0sh\0-c\0",
        STATUS_HEAD[:-1] + b"\1" + endpoint("::", 80) + bytes(4) + b"\0id\0\0/bundle\0note\0",
    ],
    "toml": [
        "# why\n[engine]\nruntime = 'crun' # so\n'a'.b = [\n \"\\u00e9\\t\", {append=true},\n]\n",
        '[[a.b]]\nc = {d = 1979-05-27 07:32:00, e = -1.5}\nf = """\nx\\\n y""""\n',
    ],
    "trace": [(harness.SOURCE / "tests/programs/version-1.trace").read_bytes()],
}


def encode(seed):
    if isinstance(seed, bytes):
        return seed
    return (seed if isinstance(seed, str) else json.dumps(seed, separators=",:")).encode()


SEEDS = {target: list(map(encode, seeds)) for target, seeds in _SEEDS.items()}
