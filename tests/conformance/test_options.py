# SPDX-License-Identifier: MIT
"""Each socket option is carried, refused or without effect, as b4ns-sockopts(7) says."""

import ctypes
import functools
import json
import re
import socket
import struct
import subprocess
from pathlib import Path

import harness
import pytest

SOCK, IP, IPV6, TCP = socket.SOL_SOCKET, socket.IPPROTO_IP, socket.IPPROTO_IPV6, socket.IPPROTO_TCP
LEVELS = {"SO": [SOCK], "IP": [IP], "IPV6": [IPV6], "TCP": [TCP], "MCAST": [IP, IPV6]}
FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}
HEADERS = ["asm/socket.h", "linux/in.h", "linux/in6.h", "linux/tcp.h"]
NOT_OPTIONS = re.compile(
    r"_(PMTUDISC|DEFAULT|FL|PRIORITY|TLV|PREFER_SRC|MSS|FLAG)_|_MAXKEYLEN|CLUDE$|_REPAIR_O[NF]"
)
CARRIED, INERT = "CARRIED", "NOTHING TO CARRY"
ACCEPTED_AND_IGNORED = {"SO_BSDCOMPAT", "SO_CNX_ADVICE", "SO_BUSY_POLL_BUDGET", "TCP_THIN_DUPACK"}
CAPABILITIES = ["CAP_NET_ADMIN", "CAP_NET_RAW"]
SERVER, PUBLISHED = 7000, 8000
PATIENCE = 10


def ints(*numbers):
    return struct.pack(f"{len(numbers)}i", *numbers)


def storage(host):
    """A struct sockaddr_storage."""
    family, gap = (socket.AF_INET6, 6) if ":" in host else (socket.AF_INET, 2)
    return struct.pack(f"H{gap}x{126 - gap}s", family, socket.inet_pton(family, host))


def md5_key(host, key=b"secret"):
    return storage(host) + struct.pack("2xH4x80s", len(key), key)


def group(*hosts):
    """A struct group_req or group_source_req, for the loopback interface."""
    return struct.pack("I0P", 1) + b"".join(map(storage, hosts))


INTEGERS = [ints(n) for n in (1, 0, 2, 5, 32, 1400, 40000, 100000)]
JOINS = [group("239.1.1.1"), group("ff05::5")]
SOURCE_JOINS = [group("232.1.1.1", "192.0.2.9"), group("ff35::5", "2001:db8::9")]
# For the options that take no integer, or where a small one would show little.
VALUES = {
    r"SO_(SND|RCV)BUF|TCP_WINDOW_CLAMP": [ints(50000)],
    r"SO_LINGER|SO_TXTIME": [ints(1, 1)],
    r"SO_(SND|RCV)TIMEO_.*": [struct.pack("2q", 30, 0)],
    r"SO_PRIORITY": [ints(7), ints(3)],
    r"SO_BINDTODEVICE": [b"lo\0"],
    r"IP_OPTIONS": [b"\1\1\1\0"],
    r"IP(V6)?_UNICAST_IF": [struct.pack("!I", 1)],
    r"IP_LOCAL_PORT_RANGE": [ints(32000 << 16 | 31000)],
    r"IP_ADD_MEMBERSHIP": [bytes([239, 1, 1, 1, 127, 0, 0, 1])],
    r"IP_ADD_SOURCE_MEMBERSHIP": [bytes([232, 1, 1, 1, 127, 0, 0, 1, 192, 0, 2, 9])],
    r"IPV6_(ADD_MEMBERSHIP|JOIN_ANYCAST)": [storage("ff05::5")[8:24] + ints(1)],
    r"IPV6_(HOP|DST|RTHDRDST)OPTS": [bytes([0, 0, 1, 4, 0, 0, 0, 0])],
    r"IPV6_RTHDR": [bytes([0, 2, 4, 0, 0, 0, 0, 0]) + storage("2001:db8::2")[8:24]],
    r"IPV6_PKTINFO": [bytes(16) + ints(1)],
    r"MCAST_JOIN_GROUP": JOINS,
    r"MCAST_JOIN_SOURCE_GROUP": SOURCE_JOINS,
    r"TCP_CONGESTION": [b"reno"],
    r"TCP_FASTOPEN_KEY": [bytes(range(16))],
    r"TCP_MD5SIG(_EXT)?": [md5_key("192.0.2.9"), md5_key("2001:db8::9")],
}


def values_for(name):
    return next((v for pattern, v in VALUES.items() if re.fullmatch(pattern, name)), INTEGERS)


@functools.cache
def options():
    """{(level, number): name} from the headers, and for newer ones from b4ns's table."""
    source = "".join(f"#include <{header}>\n" for header in HEADERS)
    macros = subprocess.check_output(["cc", "-E", "-dM", "-"], input=source, text=True)
    macros += (harness.SOURCE / "src/libb4ns/sockopts/option_table.c").read_text()
    found = re.findall(rf"^#define (({'|'.join(LEVELS)})_\w+) (\d+)$", macros, re.MULTILINE)
    return {
        (level, int(number)): name
        for name, prefix, number in found
        for level in LEVELS[prefix]
        if not NOT_OPTIONS.search(name)
    }


def option(name):
    return next(key for key, value in options().items() if value == name)


@functools.cache
def documented():
    """{name: CARRIED, INERT or the reason for its refusal}"""
    page = (harness.SOURCE / "man/b4ns-sockopts.7.scd").read_text()
    treatments = {}
    for section in page.split("\n# "):
        title = section.partition("\n")[0]
        for names in re.findall(r"^[- ] (.*)", section, re.MULTILINE):
            treatments |= dict.fromkeys(re.findall(r"\w+", names), title)
        for reason, names in re.findall(r"^(\w.*)\n((?:\t.*\n)+)", section, re.MULTILINE):
            treatments |= dict.fromkeys(re.findall(r"\w+", names), reason)
    return treatments


def probe(lab, way, version, call, cases):
    """Run cases of option_probe.py, given as (option, values, overrides)."""
    for script in "sequence_runner.py", "option_probe.py":
        path = lab.write(script, Path(__file__).with_name(script).read_text())
    target = {
        "connect": (lab.remote.address(version), SERVER),
        "bind": ({4: "0.0.0.0", 6: "::"}[version], PUBLISHED),
    }
    common = {"family": FAMILIES[version], "call": call, "address": target[call]}
    job = [
        common
        | {"option": o, "values": [v.hex() for v in vs], "wait": PATIENCE, "reads": []}
        | more
        for o, vs, more in cases
    ]
    return json.loads(way.run(["python3", "-S", path, lab.write("job", json.dumps(job))]).stdout)


def confined(lab, name="crun", **keywords):
    return lab.way(name, ["-p", f"{PUBLISHED + 1}:{PUBLISHED}"], **keywords)


def serve(lab, version):
    server = lab.remote.socket(FAMILIES[version])
    server.bind((lab.remote.address(version), SERVER))
    server.listen(1024)
    return server


@pytest.mark.uninstrumented("Python cannot load a sanitized library")
def test_library_and_manual_classify_every_option_alike():
    library = ctypes.CDLL(next(harness.installed("libdir").glob("libb4ns.so.*")))
    library.b4ns_sockopts_name.restype = ctypes.c_char_p
    why = ctypes.c_char_p()
    assert set(documented()) == set(options().values())
    for key, name in options().items():
        library.b4ns_sockopts_classify(*key, ctypes.byref(why))
        treatment = documented()[name]
        assert why.value == (None if treatment in (CARRIED, INERT) else treatment.encode()), name
        assert library.b4ns_sockopts_name(*key) == (None if treatment == INERT else name.encode())


def fault(name, call, native, seen, log):
    """What is wrong with the option's treatment, if anything."""
    treatment, took = documented()[name], seen["error"] is None
    if treatment == INERT and took and (seen["changed"] or name not in ACCEPTED_AND_IGNORED):
        return "it can be set"
    if treatment == CARRIED and took and not seen["changed"] and not re.search("MD5|6_MTU$", name):
        return "no value in this test changes it"

    needs_capability = took and (native["error"] or native["value"] != seen["value"])
    if not seen["switched"]:
        if treatment == INERT or (treatment == CARRIED and not needs_capability):
            return "it stops the switch"
        if call == "bind" and seen["result"] != "ENOTSUP":
            return "the bind does not fail"
        reason = "" if treatment == CARRIED else treatment
        return None if f"{name} cannot be carried over: {reason}" in log else "the log lacks it"
    if treatment not in (CARRIED, INERT):
        return "it is dropped" if took else None
    if (seen["result"], seen["connected"]) != (native["result"], native["connected"]):
        return "the call ends differently"
    if treatment == INERT or (name, call) == ("SO_INCOMING_CPU", "connect"):  # each packet sets it
        return None
    expected = [seen["before"]] if needs_capability else native["after"]
    return None if seen["after"] == expected else "it reads differently"


@pytest.mark.parametrize(
    "caps", [pytest.param([], marks=pytest.mark.slow), CAPABILITIES], ids=["plain", "capable"]
)
@pytest.mark.parametrize("call", ["connect", "bind"])
@pytest.mark.parametrize("version", [pytest.param(4, marks=pytest.mark.slow), 6])
def test_no_option_is_dropped(lab, version, call, caps):
    serve(lab, version)
    names = {key: name for key, name in options().items() if version == 6 or key[0] != IPV6}
    cases = [
        (key, values_for(name), {} if documented()[name] in (CARRIED, INERT) else {"wait": 0})
        for key, name in names.items()
    ]
    way = confined(lab, caps=caps)
    runs = [probe(lab, each, version, call, cases) for each in (lab.way("native"), way)]
    # A container's warnings are limited, so each of these containers earns only a few.
    stopped = [case for case, seen in zip(cases, runs[1], strict=True) if not seen["switched"]]
    for start in range(0, len(stopped), 8):
        probe(lab, way, version, call, stopped[start : start + 8])
    log = way.supervisor.process.stderr
    faults = [
        f"{name}: {problem}\n  natively {native}\n  under b4ns {seen}"
        for name, native, seen in zip(names.values(), *runs, strict=True)
        if (problem := fault(name, call, native, seen, log))
        or (problem := not caps and native["error"] != seen["error"] and "setting it differs")
    ]
    assert not faults, "\n".join(faults)
    assert sum(seen["changed"] and seen["switched"] for seen in runs[1]) > 50


@pytest.mark.guess("outside")
@pytest.mark.parametrize("caps", [[], CAPABILITIES], ids=["plain", "capable"])
@pytest.mark.parametrize("call", ["connect", "bind"])
@pytest.mark.parametrize("version", [pytest.param(4, marks=pytest.mark.slow), 6])
def test_no_option_is_dropped_on_the_way_inside(lab, version, call, caps):
    names = {key: name for key, name in options().items() if version == 6 or key[0] != IPV6}
    inside = {"address": ({4: "127.0.0.1", 6: "::1"}[version], 5000), "wait": 0}
    cases = [(key, values_for(name), inside) for key, name in names.items()]
    expected, found = (
        probe(lab, lab.way("crun", [f"--early-sockets={on}"], caps=caps), version, call, cases)
        for on in (False, True)
    )
    assert all(seen["early"] and not seen["switched"] for seen in found)
    for name, plain, early in zip(names.values(), expected, found, strict=True):
        varies = documented()[name] == INERT or name == "SO_INCOMING_CPU"
        fields = ["error", "result"] if varies else ["error", "result", "before", "after"]
        assert [early[f] for f in fields] == [plain[f] for f in fields], name


@pytest.mark.parametrize("version", FAMILIES)
def test_option_of_a_newer_kernel_is_not_dropped(lab, version):
    # Netfilter's numbers lie between these; they act on the namespace and not on the socket.
    ranges = {SOCK: range(256), TCP: range(256), IP: range(64), IPV6: [*range(64), *range(70, 200)]}
    keys = [(level, n) for level in ranges for n in ranges[level] if (level, n) not in options()]
    way = confined(lab, caps=CAPABILITIES)
    runs = probe(lab, way, version, "bind", [(key, INTEGERS[:3], {}) for key in keys])
    for (level, number), seen in zip(keys, runs, strict=True):
        assert seen["switched"] == (seen["error"] is not None), (level, number, seen)
        assert (
            seen["switched"] or f"option {number} of level {level}" in way.supervisor.process.stderr
        )


@pytest.mark.parametrize("name", ["TCP_MD5SIG", "TCP_MD5SIG_EXT"])
@pytest.mark.parametrize("version", FAMILIES)
def test_md5_key_signs_the_handshake(lab, version, name):
    serve(lab, version).setsockopt(*option(name), md5_key(lab.host.address(version)))
    peer = lab.remote.address(version)
    cases = [
        (option(name), [md5_key(peer)], {}),
        (option(name), [md5_key(peer, b"wrong")], {"wait": 0.2}),
    ]
    runs = probe(lab, confined(lab), version, "connect", cases)
    assert [(seen["switched"], seen["connected"]) for seen in runs] == [(True, True), (True, False)]


@pytest.mark.parametrize("version", FAMILIES)
def test_md5_key_guards_a_published_listener(lab, version):
    key = md5_key(lab.remote.address(version))
    script = f"""
import socket, sys
server = socket.socket({FAMILIES[version]:d})
server.setsockopt(*{option("TCP_MD5SIG")}, {key})
server.bind(("", {PUBLISHED}))
server.listen()
sys.stdin.read()
"""
    confined(lab).serve(["python3", "-c", script], PUBLISHED + 1)
    keyed, unkeyed = (lab.remote.socket(FAMILIES[version]) for _ in range(2))
    keyed.setsockopt(*option("TCP_MD5SIG"), md5_key(lab.host.address(version)))
    keyed.connect((lab.host.address(version), PUBLISHED + 1))
    unkeyed.settimeout(0.2)
    with pytest.raises(TimeoutError):
        unkeyed.connect((lab.host.address(version), PUBLISHED + 1))


def test_md5_key_follows_a_route_past_a_refusal(lab):
    serve(lab, 4).setsockopt(*option("TCP_MD5SIG"), md5_key(lab.host.ipv4))
    peer = lab.remote.ipv4
    script = f"""
import socket
sock = socket.socket()
sock.setsockopt(*{option("TCP_MD5SIG")}, {md5_key(peer)})
print(sock.connect_ex(("10.96.0.1", 80)))
"""
    # The first target is reached from loopback, so the second needs another socket.
    route = f"--route=10.96.0.1:80=127.0.0.1:{SERVER},{peer}:{SERVER}"
    assert lab.way("b4ns-run", [route]).run(["python3", "-c", script]).stdout == "0\n"


# The option, its value, and the locks that SO_BUF_LOCK then shows. A lock ends autotuning.
BUFFER_CASES = [
    ("TCP_NODELAY", ints(1), 0),
    ("SO_RCVLOWAT", ints(500000), 0),
    ("SO_SNDBUF", b"\1", 0),
    ("SO_RCVBUF", b"\1", 0),
    ("SO_RCVBUFFORCE", ints(50000), 0),
    ("SO_SNDBUF", ints(50000), 1),
    ("SO_RCVBUF", ints(50000), 2),
]


@pytest.mark.parametrize("without", [[], ["buf-lock"]], ids=["buf-lock", "without-buf-lock"])
@pytest.mark.parametrize("call", ["connect", "bind"])
def test_autotuning_ends_only_when_a_size_was_set(lab, call, without):
    serve(lab, 4)
    reads = {"reads": [(SOCK, 72)]}  # SO_BUF_LOCK
    cases = [(option(name), [value], reads) for name, value, _ in BUFFER_CASES]
    runs = probe(lab, confined(lab, without=without), 4, call, cases)
    expected = [(True, ints(locks).hex()) for *_, locks in BUFFER_CASES]
    assert [(seen["switched"], seen["after"][1]) for seen in runs] == expected


def test_published_listener_changes_keys_past_the_limit_of_a_record(lab):
    """Only the last key is for the client's address."""
    script = f"""
import socket
server = socket.create_server(("", {PUBLISHED}))
for key in [{md5_key(lab.host.ipv4)}] * 300 + [{md5_key(lab.remote.ipv4)}]:
    server.setsockopt(*{option("TCP_MD5SIG")}, key)
print("keyed", flush=True)
server.accept()[0].send(b"!")
"""
    confined(lab, "b4ns-run").spawn(["python3", "-c", script]).expect("keyed")
    client = lab.remote.socket()
    client.setsockopt(*option("TCP_MD5SIG"), md5_key(lab.host.ipv4))
    client.connect((lab.host.ipv4, PUBLISHED + 1))
    assert client.recv(1) == b"!"
