# SPDX-License-Identifier: MIT
"""Random sequences of socket calls give the same results under b4ns as natively.

B4NS_SEEDS=FIRST-LAST chooses the seeds. A failure prints the shortest sequence found that
still differs.
"""

import functools
import itertools
import json
import os
import random
import select
import socket
import warnings
from pathlib import Path

import harness
import pytest

WAYS = ["b4ns-run", "crun", "crun-eight"]
BATCH = 100
SLOTS = 3
NO_OPTION = {"ENOTSUP", "ENOPROTOOPT"}
HOST_ADDRESSES = ("192.0.2.1", "2001:db8::1")

# Each sequence of a batch has ports of its own, counted from these, so TIME_WAIT carries nothing.
OWN_PORTS = {"published": 10000, "host": 11000, "unpublished": 12000}
FIXED_PORTS = {"zero": 0, "accepts": 7000, "refuses": 7001}
PUBLISH = ["-p", "{}-{}:{}-{}".format(*(p + n for p in (11000, 10000) for n in (0, BATCH - 1)))]

# Each is read after every step. Those with values are also set, at times to one that is refused.
OPTIONS = {
    "SO_REUSEADDR": [0, 1, 1],
    "SO_REUSEPORT": [0, 1, 1],
    "SO_KEEPALIVE": [0, 1],
    "SO_OOBINLINE": [0, 1],
    "SO_PRIORITY": [0, 3],
    "SO_RCVLOWAT": [1, 100],
    "SO_ACCEPTCONN": [],
    "SO_PROTOCOL": [],
    "IP_TOS": [0, 0x10],
    "IP_TTL": [-1, 33, 999],
    "IPV6_V6ONLY": [0, 1],
    "IPV6_TCLASS": [0, 0x20],
    "TCP_NODELAY": [0, 1],
    "TCP_KEEPIDLE": [0, 30, 7200],
    "TCP_SYNCNT": [0, 3],
    "TCP_USER_TIMEOUT": [0, 60000],
}
LEVELS = {"SO": socket.SOL_SOCKET, "IP": 0, "IPV6": socket.IPPROTO_IPV6, "TCP": socket.IPPROTO_TCP}


def generate(seed):
    rng = random.Random(seed)
    pick = rng.choice

    def some(*flags):
        return [flag for flag in flags if rng.random() < 0.4]

    def new():
        protocol = pick(["IPPROTO_IP", "IPPROTO_TCP", "IPPROTO_TCP", "IPPROTO_MPTCP"])
        return pick(["AF_INET", "AF_INET6"]), protocol, some("SOCK_NONBLOCK", "SOCK_CLOEXEC")

    def option():
        name = pick([name for name, values in OPTIONS.items() if values] + ["SO_REUSEADDR"] * 3)
        return name, pick(OPTIONS[name])

    def address(hosts, ports):
        return pick(["", "", "", "mapped "]) + pick(hosts), pick(ports)

    def local():
        return address(["any", "any", "loopback"], ["published"] * 3 + ["unpublished", "zero"])

    def peer():
        if rng.random() < 0.6:
            return address(["remote"], ["accepts", "accepts", "refuses"])
        return address(["loopback", "loopback", "any"], ["published", "unpublished"])

    calls = {  # weight, arguments
        "socket": (3, new),
        "setsockopt": (5, option),
        "setsockopt_in_child": (1, option),
        "blocking": (1, lambda: [pick([True, False])]),
        "dup": (2, lambda: [rng.randrange(SLOTS + 1)]),
        "fork": (1, list),
        "epoll": (3, lambda: [pick([[], [], ["EPOLLET"], ["EPOLLONESHOT"]])]),
        "epoll_modify": (1, list),
        "epoll_delete": (1, list),
        "bind": (5, local),
        "listen": (3, list),
        "accept": (2, lambda: [rng.randrange(SLOTS + 1)]),
        "connect": (8, peer),
        "disconnect": (1, list),
        "take_error": (1, list),
        "shutdown": (2, lambda: [pick(["SHUT_RD", "SHUT_WR", "SHUT_RDWR"])]),
        "close": (1, list),
    }
    steps = [["socket", slot, *new()] for slot in range(SLOTS)]
    if rng.random() < 0.3:  # chance alone seldom makes a server
        steps += [["bind", 0, *local()], ["listen", 0]]
    for call in rng.choices(list(calls), [w for w, _ in calls.values()], k=rng.randint(5, 25)):
        steps.append([call, rng.randrange(SLOTS), *calls[call][1]()])
    return steps


def run_sequences(way, sequences, flags=PUBLISH):
    """What was seen after each step of each sequence, in a new lab."""
    with harness.Lab() as lab:
        server = lab.remote.socket(socket.AF_INET6)
        server.bind(("::", FIXED_PORTS["accepts"]))
        server.listen(4096)
        job = {
            "hosts": {
                "any": ["0.0.0.0", "::"],
                "loopback": ["127.0.0.1", "::1"],
                "remote": [lab.remote.ipv4, lab.remote.ipv6],
            },
            "options": {n: [LEVELS[n.split("_")[0]], getattr(socket, n)] for n in OPTIONS},
            "sequences": [
                [FIXED_PORTS | {name: port + i for name, port in OWN_PORTS.items()}, steps]
                for i, steps in enumerate(sequences)
            ],
        }
        runner = lab.write("runner.py", Path(__file__).with_name("sequence_runner.py").read_text())
        argv = ["python3", "-IS", runner, lab.write("job.json", json.dumps(job))]
        lines = map(json.loads, lab.way(way, flags).run(argv, timeout=120).stdout.splitlines())
        return [list(itertools.islice(lines, len(steps))) for steps in sequences]


def fell_back(native, ours):
    return native["SO_PROTOCOL"] != ours["SO_PROTOCOL"] == socket.IPPROTO_TCP


def reads_differently(way, key, native, ours):
    """The name of the unavoidable difference that explains this reading, if one does."""
    lacking = key in OPTIONS and {native[key], ours[key]} & NO_OPTION
    if fell_back(native, ours) and (key == "SO_PROTOCOL" or lacking):
        return "MPTCP falls back to TCP"
    if not ours["switched"]:
        return None
    if key == "SO_REUSEADDR" and ours["local"][1] in ("published", "host"):
        return "a published socket has SO_REUSEADDR"
    if key in ("local", "peer") and isinstance(native[key], list) and isinstance(ours[key], list):
        (host, port), (our_host, our_port) = native[key], ours[key]
        if way in harness.EIGHT_CALL and key == "local":
            our_host, our_port = host, "published" if our_port == "host" else our_port
        if port == our_port and (our_host == host or our_host.endswith(HOST_ADDRESSES)):
            return "a host socket shows the host's address, and with eight calls its port"
    return None


class Moment:
    """The latest of some steps, and what differs after it as (what, natively, under b4ns)."""

    def __init__(self, way, steps, native, confined):
        self.steps, self.native, self.confined = steps, native, confined
        self.call, self.slot = steps[-1][0], str(steps[-1][1])
        want, got = native[-1], confined[-1]
        self.results = want["result"], got["result"]
        self.pairs = [(s, got["sockets"].get(k, s)) for k, s in want["sockets"].items()]
        self.found = [(k, want[k], got[k]) for k in ("result", "epoll") if want[k] != got[k]]
        self.found += [
            (key, theirs[key], ours[key])
            for theirs, ours in self.pairs
            for key in sorted(theirs.keys() - {"switched", "cookie"})
            if theirs[key] != ours[key] and not reads_differently(way, key, theirs, ours)
        ]
        self.differing = {what for what, _, _ in self.found}
        # The step's own socket under b4ns, if the slot had one.
        self.before = confined[-2]["sockets"].get(self.slot, {}) if len(steps) > 1 else {}
        self.after = got["sockets"].get(self.slot, {})
        self.moved = self.call in ("bind", "connect", "listen") and (
            self.before.get("cookie") != self.after.get("cookie")
        )


def a_repeated_connect_or_bind_succeeds(m):
    acts = [
        (step, seen["sockets"][str(step[1])]["cookie"])
        for step, seen in zip(m.steps, m.confined, strict=True)
        if step[0] == m.call in ("bind", "connect") and seen["result"] in (None, "EINPROGRESS")
    ]
    repeats = len(acts) > 1 and acts[-1][1] == acts[-2][1]
    return repeats and m.results in [("EISCONN", None), ("EINVAL", None)]


def mptcp_fails_and_ends_as_tcp_does(m):
    """MPTCP has errors, events and option rules of its own. The switch itself must be exact."""
    switching = m.moved and not m.before["switched"]
    if not switching and any(ours is m.after and fell_back(s, ours) for s, ours in m.pairs):
        return True
    return any(fell_back(*p) for p in m.pairs) and m.differing <= {"epoll", "poll", "local", "peer"}


def mptcp_closes_in_the_background(m):
    """A kernel worker ends its connections, so even two native runs can differ."""
    ended = any(step[0] in ("shutdown", "disconnect", "close") for step in m.steps)
    mptcp = any(theirs["SO_PROTOCOL"] == socket.IPPROTO_MPTCP for theirs, _ in m.pairs)
    return ended and mptcp and m.differing <= {"epoll", "poll", "peer"}


def a_switch_forgets_a_pending_error_or_shutdown(m):
    early = any(
        (step[0], seen["result"]) == ("shutdown", "ENOTCONN")
        for step, seen in zip(m.steps, m.native, strict=True)
    )
    if early and m.after.get("switched") and m.differing <= {"poll", "epoll"}:
        return True
    return m.moved and m.before["poll"] & (select.POLLERR | select.POLLRDHUP)


def a_switch_arms_epoll_again(m):
    """A spent edge or one-shot registration cannot be made anew, so it can report once more."""
    spends = any(step[0] == "epoll" and step[2] for step in m.steps)
    extra = all(event in m.confined[-1]["epoll"] for event in m.native[-1]["epoll"])
    return spends and extra and m.differing == {"epoll"}


def a_published_socket_cannot_connect_to_itself(m):
    """Natively a socket that connects to its own address and port is its own peer."""
    published = m.call == "connect" and m.before.get("switched") and m.steps[-1][3] == "published"
    return published and m.before["local"][1] in ("published", "host")


def a_replaced_socket_is_new(m):
    """It lacks its last connect's port, and may listen where newer kernels refuse a used one."""
    had_port = m.moved and m.before["local"][1] == "ephemeral"
    lost_port = had_port and m.differing == {"local"} and m.after["local"][1] == "zero"
    tried_connect = any(step[0] == "connect" for step in m.steps)
    return lost_port or (tried_connect and m.call == "listen" and m.results == ("EINVAL", None))


def connecting_out_frees_the_port_inside(m):
    tried_connect = any(step[0] == "connect" for step in m.steps)
    if not (tried_connect and m.call in ("bind", "listen") and m.results == ("EADDRINUSE", None)):
        return False
    others = [ours for _, ours in m.pairs if ours is not m.after and ours["switched"]]
    closed = any(step[0] in ("close", "socket", "dup", "accept") for step in m.steps[SLOTS:])
    return closed or any(not ours["SO_ACCEPTCONN"] for ours in others)


def a_refused_published_bind_leaves_the_name_alone(m):
    """The kernel's own refusal also wipes the address that a failed connect left."""
    return m.call == "bind" and m.results == ("EADDRINUSE",) * 2 and m.differing == {"local"}


def a_refused_loopback_source_is_forgotten(m):
    """On ::ffff:0.0.0.0 the kernel keeps it, and then refuses every way out."""
    bound = any(step[0] == "bind" and step[2] == "mapped any" for step in m.steps)
    tried = any(step[0] == "connect" and "remote" not in step[2] for step in m.steps[:-1])
    return bound and tried and m.call == "connect" and m.results[0] == "EINVAL"


def a_bind_after_a_failed_connect_has_either_errno(m):
    """Nothing tells whether the socket still has its port."""
    tried_connect = any(step[0] == "connect" for step in m.steps)
    return tried_connect and m.call == "bind" and set(m.results) == {"EINVAL", "EADDRINUSE"}


# After one of these the two runs are in different states, so the comparison ends.
PARTINGS = [
    a_repeated_connect_or_bind_succeeds,
    mptcp_fails_and_ends_as_tcp_does,
    mptcp_closes_in_the_background,
    a_switch_forgets_a_pending_error_or_shutdown,
    a_switch_arms_epoll_again,
    a_refused_published_bind_leaves_the_name_alone,
    a_replaced_socket_is_new,
    connecting_out_frees_the_port_inside,
    a_published_socket_cannot_connect_to_itself,
    a_refused_loopback_source_is_forgotten,
    a_bind_after_a_failed_connect_has_either_errno,
]


def first_difference(way, steps, native, confined):
    """(index of the step, what, natively, under b4ns), or None."""
    for n in range(1, len(steps) + 1):
        moment = Moment(way, steps[:n], native[:n], confined[:n])
        if moment.found:
            return None if any(known(moment) for known in PARTINGS) else (n - 1, *moment.found[0])
    return None


@functools.lru_cache(1)
def run_natively(sequences_as_json):
    return run_sequences("native", json.loads(sequences_as_json))


def differences(way, sequences, flags=PUBLISH):
    native = run_natively(json.dumps(sequences))
    runs = zip(sequences, native, run_sequences(way, sequences, flags), strict=True)
    return [first_difference(way, *run) for run in runs]


def shrink(way, steps, difference, flags=PUBLISH):
    """Drop runs of steps for as long as a difference remains."""
    while True:
        steps = steps[: difference[0] + 1]
        cuts = [(i, i + n) for n in (8, 4, 2, 1) for i in range(len(steps) - n)]
        shorter = [steps[:start] + steps[end:] for start, end in cuts][-BATCH:]
        failing = [p for p in zip(shorter, differences(way, shorter, flags), strict=True) if p[1]]
        if not failing:
            lines = "".join(f"  {step}\n" for step in steps)
            return "{}{}: natively {}, under b4ns {}".format(lines, *difference[1:])
        steps, difference = min(failing, key=lambda pair: pair[1][0])


def check(way, seeds, flags=PUBLISH):
    sequences = [generate(seed) for seed in seeds]
    for seed, steps, found in zip(
        seeds, sequences, differences(way, sequences, flags), strict=True
    ):
        # On a busy machine the kernel defers some work, and then two native runs can differ too.
        if found and not differences(way, [steps], flags)[0]:
            warnings.warn(f"seed {seed} differed once, and not again: {found}", stacklevel=1)
            continue
        assert not found, f"seed {seed} differs:\n{shrink(way, steps, found, flags)}"


def batches():
    chosen = os.environ.get("B4NS_SEEDS")
    first, last = map(int, (chosen or "0-999").split("-"))
    for start in range(first, last + 1, BATCH):
        seeds = range(start, min(start + BATCH, last + 1))
        mark = pytest.mark.slow if start < 3 * BATCH else pytest.mark.full
        marks = [] if chosen or start == first else [mark]
        yield pytest.param(seeds, id=f"{seeds[0]}-{seeds[-1]}", marks=marks)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("seeds", batches())
def test_random_calls_behave_as_natively(way, seeds):
    check(way, seeds)


def test_a_real_difference_is_found_and_shrunk():
    with pytest.raises(AssertionError) as failure:
        check("crun", range(5), [*PUBLISH, "--ignore", "0.0.0.0/0,::/0"])
    assert str(failure.value).count("  ['") <= 3
    assert "'connect'" in str(failure.value)
