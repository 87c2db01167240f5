# SPDX-License-Identifier: MIT
"""b4nsctl analyze, against what b4ns-run really does, and on real programs."""

import socket

import pytest
from tracing import TRACE, analyze, calls, having, python

# Prints whether s is in another network namespace than a new socket, and the outcome.
FRAME = """
def reached(*address):
    s.connect(address); return "connected"
def in_child(act):
    r, w = os.pipe()
    if not os.fork():
        os.read(r, 1); os._exit(libc.send(s.fileno(), b"x", 1, MSG_NOSIGNAL) == 1)
    act(); os.write(w, b"x"); return os.wait()[1]
s = socket({})
try:
    outcome = [{}][-1]
except OSError as error:
    outcome = error.errno
cookies = [x.getsockopt(SOL_SOCKET, 71, 8) for x in (s, socket(AF_UNIX))]
print(cookies[0] != cookies[1], outcome)
"""

OUT = "reached(REMOTE, 80)"
ROUTE = "s.setsockopt(IPPROTO_IP, IP_OPTIONS, bytes([1] * 4))"
FAILED_ATTACH_BPF = "libc.setsockopt(s.fileno(), SOL_SOCKET, 50, b'\\xff' * 4, 4)"
OWN = "(l := create_server(('{}', {}))), reached('127.0.0.1', l.getsockname()[1])"
OWN_DUAL_STACK = (
    "(l := create_server(('', 8000), family=AF_INET6, dualstack_ipv6=True)), "
    "reached('127.0.0.1', 8000)"
)
OWN_NAME = "(l := socket(AF_UNIX)).bind(''), l.listen(), s.connect(l.getsockname())"
NO_TIME_WAIT = "s.setsockopt(SOL_SOCKET, SO_LINGER, bytes([1] + [0] * 7))"
PUBLISH = ["-p", "8080:8000"]
ROUTED = ["--route", "127.0.0.1:5000=127.0.0.1:5000"]
UDP = "AF_INET, SOCK_DGRAM"
OWN_UDP = (
    f"(l := socket({UDP})).bind(to := ('127.0.0.1', 6000)), {{}}, l.settimeout(1), len(l.recv(1))"
)
OWN_UDP_ON_ANY_PORT = (
    f"(l := socket({UDP})).bind(('', 0)), s.connect(('127.0.0.1', l.getsockname()[1])), "
    "s.send(b'x'), l.settimeout(1), len(l.recv(1))"
)

# socket's arguments, what is done, the flags, and the difference that must be named.
CASES = {
    "outside": ("", OUT, [], None),
    "outside-ipv6": ("AF_INET6", "reached('2001:db8::2', 80)", [], None),
    "outside-mapped": ("AF_INET6", "reached('::ffff:' + REMOTE, 80)", [], None),
    "ignored": ("", OUT, ["--ignore", "192.0.2.0/24"], "kept-inside"),
    "carried-option": ("", f"s.setsockopt(IPPROTO_IP, IP_TOS, 16), {OUT}", [], None),
    "uncarried-option": ("", f"{ROUTE}, {OUT}", [], "option"),
    "unreadable-option-that-failed": ("", f"{FAILED_ATTACH_BPF}, {OUT}", [], "option"),
    "uncarried-at-bind": ("", f"{ROUTE}, s.bind(('', 8000))", PUBLISH, "option"),
    "option-after-switch": ("", f"{OUT}, {ROUTE}", [], "option-refused"),
    "fastopen": ("", "s.sendto(b'x', MSG_FASTOPEN, (REMOTE, 80))", [], "fastopen"),
    "mptcp": ("AF_INET, SOCK_STREAM, 262", f"{OUT}, s.getsockopt(1, SO_PROTOCOL)", [], "mptcp"),
    "host-loopback": ("", "reached('127.0.0.1', 5000)", [], "host-service"),
    "host-abstract": ("AF_UNIX", "s.connect('\\0host')", [], "host-service"),
    "own-abstract": ("AF_UNIX", OWN_NAME, [], None),
    "own-loopback": ("", OWN.format("127.0.0.1", 0), [], None),
    "own-published": ("", OWN.format("", 8000), PUBLISH, None),
    "own-published-for-ipv6-alone": ("", OWN_DUAL_STACK, ["-p", "[::1]:8080:8000"], None),
    "own-published-twice": ("", OWN.format("", 8000), [*PUBLISH, "-p", "8081:8000"], None),
    "published": ("", "s.bind(('', 8000)), s.listen()", PUBLISH, None),
    "ignore-bind": ("", "s.bind(('', 8000))", [*PUBLISH, "--ignore-bind"], None),
    "host-address": ("", "s.bind(('192.0.2.1', 0))", [], None),
    "source-port": ("", f"{NO_TIME_WAIT}, s.bind(('', 7000)), {OUT}", [], None),
    "fork-before": ("", f"in_child(lambda: {OUT})", [], "stale-copy"),
    "fork-after": ("", f"{OUT}, in_child(lambda: 0)", [], None),
    "denied": ("", OUT, ["--deny", "192.0.2.0/24"], "denied"),
    "allowed": ("", OUT, ["--allow", "192.0.2.2:80"], None),
    "not-allowed": ("", OUT, ["--allow", "192.0.2.2:443"], "denied"),
    "routed-loopback": ("", "reached('127.0.0.1', 5000)", ROUTED, None),
    "udp-route-probe": (UDP, OUT, [], None),
    "udp-connected": (UDP, OUT, ["--udp"], None),
    "udp-unconnected": (UDP, "s.sendto(b'x', (REMOTE, 123))", ["--udp"], None),
    "udp-ignored": (
        UDP,
        f"{OUT}, s.send(b'x'), s.recv(1)",
        ["--udp", "--ignore", "192.0.2.0/24"],
        "kept-inside",
    ),
    "udp-ignored-with-a-route": (
        UDP,
        f"{OUT}, s.send(b'x'), s.recv(1)",
        ["--udp", "--ignore", "192.0.2.0/24", "--route", "192.0.2.2:80=192.0.2.2:80"],
        "kept-inside",
    ),
    "udp-to-a-host-socket": (UDP, OWN_UDP_ON_ANY_PORT, ["--udp"], "udp-loopback"),
    "udp-connected-inside": (UDP, OWN_UDP.format("s.connect(to), s.send(b'x')"), ["--udp"], None),
    "udp-to-loopback": (UDP, OWN_UDP.format("s.sendto(b'x', to)"), ["--udp"], "udp-loopback"),
    "udp-bound-inside": (UDP, "s.bind(('127.0.0.1', 8000))", ["--udp"], None),
    "udp-published": (UDP, "s.bind(('', 8000))", ["--udp", "-p", "8080:8000/udp"], None),
    "tcp-on-a-udp-port": ("", "s.bind(('', 8000))", ["--udp", "-p", "8080:8000/udp"], None),
}


@pytest.fixture
def remote(lab):
    """A listener on port 80 of the remote machine."""
    server = lab.remote.socket(socket.AF_INET6)
    server.bind(("::", 80))
    server.listen(128)
    return server


@pytest.mark.parametrize("name", CASES)
@pytest.mark.usefixtures("remote")
def test_verdict_is_what_b4ns_run_does(lab, name):
    arguments, action, flags, difference = CASES[name]
    for family, address in (socket.AF_INET, ("127.0.0.1", 5000)), (socket.AF_UNIX, "\0host"):
        service = lab.host.socket(family)
        service.bind(address)
        service.listen()
    command = python(FRAME.format(arguments, action))

    switched, outcome = lab.way("b4ns-run", flags).run(command).stdout.split()
    _, native = lab.host.run([*TRACE, *command]).stdout.split()
    # Only s, and the socket that it is compared with, are asked for their namespace.
    sequence, *_ = (s for s in analyze(lab, *flags)["sequences"] if asked_namespace(s))
    assert sequence["switched"] == (switched == "True")
    assert list(sequence["differences"]) == ([difference] if difference else [])
    assert (outcome != native) == bool(difference)


def asked_namespace(sequence):
    return any(call.startswith("getsockopt(") for call in calls(sequence)) and (
        {"bind", "connect", "sendto"} & set(calls(sequence))
    )


@pytest.mark.parametrize(
    ("script", "difference"),
    [
        ("socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', 8125))", "host-service"),
        ("s = socket(); s.setblocking(False); s.connect_ex(('127.0.0.53', 53))", "dns"),
        ("socket(AF_INET, SOCK_RAW, 253).sendto(b'x', (REMOTE, 0))", "not-tcp"),
        ("s = socket(); s.bind(('', 700)); s.connect((REMOTE, 80))", "low-source-port"),
        (
            "s = socket(); a, b = socketpair(); send_fds(a, [b'x'], [s.fileno()])\n"
            "s.connect((REMOTE, 80))\n"
            "os.wait() if os.fork() else os.write(recv_fds(b, 1, 1)[1][0], b'x')",
            "stale-copy",
        ),
    ],
)
@pytest.mark.usefixtures("remote")
def test_names_the_difference(lab, script, difference):
    lab.host.run([*TRACE, *python(script)], root=True)  # for raw sockets and low ports
    assert [name for s in analyze(lab)["sequences"] for name in s["differences"]] == [difference]


def test_names_an_address_that_this_host_lacks(lab):
    lab.host.ip("addr add 198.51.100.1 dev eth0")
    lab.host.run([*TRACE, *python("socket().bind(('198.51.100.1', 0))")])
    lab.host.ip("addr del 198.51.100.1/32 dev eth0")
    (sequence,) = analyze(lab)["sequences"]
    assert list(sequence["differences"]) == ["bound-address"]


NTP = f"socket({UDP}).sendto(b'x', (REMOTE, 123))"
QUERY = f"socket({UDP}).sendmsg([b'x'], [], 0, (REMOTE, 53))"
PING = f"socket({UDP}, IPPROTO_ICMP).sendto(bytes([8] + [0] * 7), (REMOTE, 1))"


@pytest.mark.parametrize(
    ("script", "differences"),
    [
        (
            NTP,
            {
                "--deny=any/tcp": [],
                "--deny=any:123/udp": ["denied"],
                "--ignore=192.0.2.0/24": ["kept-inside"],
                "--interface=false": ["not-tcp"],
            },
        ),
        (QUERY, {"--interface": [], "--deny=any": ["dns"], "--interface=false": ["dns"]}),
        (
            PING,
            {"--deny=any:1": [], "--allow=any/udp": ["denied"], "--interface=false": ["not-tcp"]},
        ),
        (
            f"socket({UDP}).bind(('', 5000))",
            {"-p5000/udp": [], "-p5000": ["unpublished"], "--interface=false": ["not-tcp"]},
        ),
    ],
    ids=["udp", "dns", "ping", "server"],
)
def test_names_what_is_not_relayed(lab, script, differences):
    lab.host.run([*TRACE, *python(script)])
    for flag, wanted in differences.items():
        (sequence,) = analyze(lab, flag)["sequences"]
        assert list(sequence["differences"]) == wanted, flag


@pytest.mark.parametrize(
    ("script", "flag"),
    [
        ("create_server(('', 8000))", "8000:8000"),
        (f"socket({UDP}).bind(('', 53000))", "53000:53000/udp"),
    ],
)
def test_suggests_the_port_to_publish_unless_binds_are_ignored(lab, script, flag):
    lab.host.run([*TRACE, *python(script)])
    advice = ["--udp"] * flag.endswith("/udp") + ["-p", flag]
    (before,), (after,) = (analyze(lab, *flags)["sequences"] for flags in ([], advice))
    assert (before["switched"], before["publish"]) == (False, flag)
    assert (after["switched"], after["differences"]) == (True, {})
    (ignored,) = analyze(lab, "--config", lab.write("conf", "ignore-bind\n"))["sequences"]
    assert "publish" not in ignored


@pytest.mark.usefixtures("remote")
def test_threads_give_one_sequence(lab):
    script = """
def connect():
    with socket() as s:
        s.connect((REMOTE, 80))
        for _ in range(1 + s.fileno()): s.send(b"x")
for _ in range(32): threading.Thread(target=connect).start()"""
    lab.host.run([*TRACE, *python(script)])
    (sequence,) = analyze(lab)["sequences"]
    assert (sequence["count"], calls(sequence)) == (32, ["socket", "connect", "sendto", "close"])


NGINX = """
daemon off; worker_processes 2; pid nginx.pid; events {}
http {
    access_log off; client_body_temp_path t; proxy_temp_path t;
    fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server { listen 8000; return 200 hello; }
}"""
SERVERS = {
    "nginx": (
        ["nginx", "-e", "stderr", "-p", ".", "-c", "nginx.conf"],
        ["curl", "--silent", "http://192.0.2.1:8000/"],
        "hello",
    ),
    "redis": (
        ["redis-server", "--bind", "0.0.0.0", "--port", 8000, "--protected-mode", "no"],
        ["redis-cli", "-h", "192.0.2.1", "-p", 8000, "ping"],
        "PONG\n",
    ),
}


@pytest.mark.parametrize("name", SERVERS)
def test_real_server_and_client(lab, name):
    command, client, answer = SERVERS[name]
    lab.write("nginx.conf", NGINX)
    server = lab.host.serve(["b4nsctl", "trace", "-o", "server", *command], 8000)
    for _ in range(3):
        assert lab.remote.run([*TRACE, *client]).stdout == answer
    assert server.stop().returncode == 0
    (connected,) = having(analyze(lab), "connect")
    assert (connected["switched"], connected["differences"]) == (True, {})
    assert connected["addresses"] == ["192.0.2.1:8000"]

    (lab.dir / "server").replace(lab.dir / "trace")
    (listener,) = having(analyze(lab), "listen")
    assert (listener["switched"], listener["publish"]) == (False, "8000:8000")
    report = analyze(lab, "-p", listener["publish"])
    assert sum(s["count"] for s in report["sequences"] if s["switched"]) == 1 + 3
    assert [s for s in report["sequences"] if s["differences"]] == []
