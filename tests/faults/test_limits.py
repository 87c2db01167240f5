# SPDX-License-Identifier: MIT
"""The list of limits in b4ns(7), and each limit that no other test reaches."""

import re
from collections import Counter

import pytest
from conformance.test_32_bit import build_c
from faults.crowd import PUBLISH, Crowd, assert_returns_to, weigh
from harness import SOURCE, wait_until
from harness.observe import python

pytestmark = pytest.mark.usefixtures("room_for_a_crowd")

DEFINITION = re.compile(r"^#define (\w+_MAX|MAX_\w+) (.*?)(?:\s*/\*.*)?$", re.MULTILINE)
ROW = re.compile(r"^\t([\d,]+)( [KM]iB)? \((\w+)\)\. Past it: ", re.MULTILINE)

# Sizes of buffers that fit whatever can come, and bounds that follow from a stated one.
NO_QUOTAS = {
    "announcement.c FILE_MAX",
    "netlink.c DISCARD_MAX",
    "nshelper.h NSHELPER_DATA_MAX",
    "fdpass.h FDPASS_MAX",
    "identity.h IDENTITY_STATUS_MAX",
    "option_table.h OPTION_TABLE_MAX",
    "relay.h RELAY_SOCKETS_MAX",
    "settings_file.c COPY_MAX",
    "sockopts.c VALUE_MAX",
}


def stated():
    """(constant, value) for each entry of the list."""
    scale = {"": 1, " KiB": 1 << 10, " MiB": 1 << 20}
    rows = ROW.findall((SOURCE / "man/b4ns.7.scd").read_text())
    return [(name, int(number.replace(",", "")) * scale[unit]) for number, unit, name in rows]


def limit(name):
    return dict(stated())[name]


def test_page_has_every_limit_of_the_source():
    defined = [
        (name, text)
        for path in SOURCE.glob("src/**/*.[ch]")
        for name, text in DEFINITION.findall(path.read_text())
        if f"{path.name} {name}" not in NO_QUOTAS
    ]
    assert Counter(name for name, _ in stated()) == Counter(name for name, _ in defined)
    for name, text in defined:
        if name != "NSHELPER_FDS_MAX":  # no plain number, but its test reaches it exactly
            assert eval(text.replace("UL", ""), {}) == limit(name), name


def assert_logged(way, number, what):
    lines = way.supervisor.process.stderr.splitlines()
    assert f"limit of {number} {what}" in lines[0]
    assert len(lines) <= 21  # the last says that the rest are dropped


@pytest.mark.slow
@pytest.mark.parametrize(
    ("verb", "name", "each", "what"),
    [
        ("record", "SOCKETS_MAX", 1, "recorded sockets"),
        ("publish", "BINDINGS_MAX", 1, "sockets on published ports"),
        ("keys", "ALL_WRITE_ONLY_MAX", 256, "keys"),
    ],
)
def test_tables_fill_and_empty(lab, verb, name, each, what):
    container, fits = Crowd(lab.way("crun", [PUBLISH])), limit(name) // each
    assert container.attempt(verb, fits + 1) == (fits, "ENOBUFS")
    for _ in range(30):
        assert container.attempt(verb) == (0, "ENOBUFS")
    assert_logged(container.way, limit(name), what)
    container.do("connect")
    container.attempt("release")
    wait_until(lambda: container.attempt(verb) == (1, "OK"), "room in the table")


@pytest.mark.slow
def test_waiting_calls_fill_and_empty(lab):
    """The calls are spread over execs, since the kernel walks each filter's list at every call."""
    container = Crowd(lab.way("crun"))
    execs = [Crowd(container.process) for _ in range(32)]
    for process in execs:
        process.do("park", limit("PENDING_CALLS_MAX") // len(execs))
    assert container.attempt("wait") == (0, "ENOBUFS")
    assert_logged(container.way, limit("PENDING_CALLS_MAX"), "waiting calls")
    execs[-1].do("unpark")
    container.do("connect", 10)


def run(way, code):
    """What the code prints. `tried` gives the name of a call's errno."""
    prelude = f"""
import errno, resource, select, subprocess, threading
from socket import *
resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
def tried(call, *args):
    try: call(*args)
    except OSError as error: return errno.errorcode[error.errno]
    return "OK"
def try_connect(sock=None):
    return tried((sock or socket()).connect, ("{way.lab.remote.ipv4}", 7100))
"""
    return way.spawn(python(prelude + code))


def printed(way, code):
    return run(way, code).wait(60, check=True).stdout.split()


def test_addresses(lab):
    code = f"""
def ip(*lines): subprocess.run(["ip", "-b", "-"], input="\\n".join(lines), text=True, check=True)
count = {limit("ADDRESSES_MAX")} - 2  # lo has two
ip(*(f"addr add 198.19.{{n >> 8}}.{{n & 255}}/32 dev lo" for n in range(count)))
print(try_connect())
ip("addr add 198.19.99.1/32 dev lo"); print(try_connect())
ip("addr del 198.19.99.1/32 dev lo"); print(try_connect())
"""
    way = lab.way("crun", ["--dns=false"], caps=["CAP_NET_ADMIN"])
    assert printed(way, code) == ["OK", "ENOBUFS", "OK"]
    assert_logged(way, limit("ADDRESSES_MAX"), "addresses")


def test_keys_of_one_socket(lab):
    code = f"""
def set_mtu(sock): return tried(sock.setsockopt, IPPROTO_IPV6, 24, 1400)
sock = socket(AF_INET6)
print(*{{set_mtu(sock) for _ in range({limit("WRITE_ONLY_MAX")})}})
print(set_mtu(sock), set_mtu(socket(AF_INET6)))
"""
    assert printed(lab.way("crun"), code) == ["OK", "ENOBUFS", "OK"]


def test_unknown_options(lab):
    code = f"""
for count in {limit("UNKNOWN_MAX")}, {limit("UNKNOWN_MAX")} + 1, 0:
    sock = socket()
    for name in range(count): tried(sock.setsockopt, IPPROTO_TCP, 200 + name, 1)
    print(try_connect(sock))
"""
    way = lab.way("crun")
    assert printed(way, code) == ["OK", "ENETUNREACH", "OK"]
    assert "options that b4ns does not know" in way.supervisor.process.stderr


THREADS = """
for _ in range(2 * N):
    threading.Thread(target=lambda: (said.put(try_connect()), signal.pause()), daemon=True).start()
    assert said.get() == "OK"
"""
# The last set has the new socket: the old one, if it were still there, would be hung up.
EPOLL_SETS = """
sock, sets = socket(), [select.epoll() for _ in range(20 * N)]
for each in sets: each.register(sock)
assert try_connect(sock) == "OK"
assert sets[-1].poll(5)[0][1] & (select.EPOLLOUT | select.EPOLLHUP) == select.EPOLLOUT
"""


@pytest.mark.parametrize(
    ("name", "code", "descriptors"),
    [("THREADS_MAX", THREADS, 160), ("OPEN_SETS_MAX", EPOLL_SETS, 8)],
    ids=["threads", "epoll-sets"],
)
def test_caches_stop_growing(lab, name, code, descriptors):
    start = f"import queue; said, N = queue.Queue(), {limit(name)}; print(try_connect()); input()\n"
    process = run(lab.way("crun"), f"{start}{code}\nprint('done'); input()").expect("OK")
    before = weigh()
    process.send("\n")
    process.expect("done", 60)
    assert_returns_to(before, descriptors=limit(name) + descriptors, kib=1024)


@pytest.mark.slow
def test_control_data_of_a_32_bit_send(lab):
    size, count = limit("CONTROL_MAX"), limit("NSHELPER_FDS_MAX")
    argv = [build_c(SOURCE / "tests/faults/control.c"), size + 4, 1, size, count, size, count - 1]
    assert lab.way("native").run(argv).stdout.split() == ["OK"] * 3
    assert lab.way("crun").run(argv).stdout.split() == ["ENOBUFS", "ETOOMANYREFS", "OK"]


def test_resolv_conf_is_read_up_to_its_limit(lab):
    last = "\nnameserver 127.0.0.2\n"
    lab.resolv_conf(last.rjust(limit("FILE_MAX"), "#") + "nameserver 127.0.0.3\n")
    listening = lab.way("b4ns-run").run(["ss", "-Hlnu"]).stdout
    assert re.findall(r"(\S+):53", listening) == ["127.0.0.2"]


@pytest.mark.parametrize(
    ("name", "settings", "complaint"),
    [
        (
            "POLICY_IGNORE_MAX",
            lambda count: "".join(f"ignore 2001:db8:f::{n:x}/128\n" for n in range(count)),
            "4096",
        ),
        ("VALUE_MAX", lambda size: f"ignore auto,{'auto':>{size - 5}}\n", "256 KiB"),
    ],
    ids=["subnets", "value"],
)
def test_settings_reach_their_limits(lab, name, settings, complaint):
    def start(count):
        flags = ["--config", lab.write("limit.conf", settings(count))]
        return lab.way("b4ns-run", flags).run(["true"], check=False)

    assert start(limit(name)).returncode == 0
    refused = start(limit(name) + 1)
    assert refused.returncode != 0 and complaint in refused.stderr


def test_long_message_is_cut(lab):
    (line,) = lab.way("b4ns-run").run(["x" * 5000], check=False).stderr.splitlines()
    assert len(line) == limit("MESSAGE_MAX") - 1 and line.endswith("...")
