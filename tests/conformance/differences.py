# SPDX-License-Identifier: MIT
"""Every way in which a scenario may differ from its native run, and then must.

The titles are those of "Differences" in docs/compatibility.md, which gives the reasons. No
scenario can show one that has no rows, so test_scenarios.py has a function that does.
"""

import os
import re
from select import EPOLLHUP, EPOLLOUT
from typing import Any, NamedTuple

_KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))

ALL = "(?!native).*"
EIGHT = ".*-eight"
TWICE = ".*-twice"
OURS = "(?!native|.*-eight).*"
BEFORE_6_9 = "crun-before-6.9.*" if _KERNEL >= (6, 9) else ALL
NO_INTERFACE = "(?!native|b4ns-run).*"
NOT_KILLABLE = "(?!native|b4ns-run|crun-killable).*"


class Row(NamedTuple):
    """Patterns for the scenario (or scenario/kind), the label and the run."""

    cases: str
    labels: str
    value: Any  # what b4ns gives, or a function of what the kernel gives
    runs: str = ALL
    always: bool = True  # or a race decides between that and the kernel's answer
    replaced: bool = False  # it needs a socket to be replaced, which an early one is not

    def covers(self, run, case, label):
        if self.replaced and run.endswith("-early") and "/mptcp" not in case:
            return False
        pairs = (self.labels, label), (f"({self.cases})/.*", case), (self.runs, run)
        return all(re.fullmatch(pattern, text) for pattern, text in pairs)

    def apply(self, native):
        return self.value(native) if callable(self.value) else self.value


def swap(old, new):
    return lambda name: name.replace(old, new)


def when_replaced(*rows):
    return [row._replace(replaced=True) for row in rows]


def own_address_is(case, labels, ipv4, ipv6, runs=ALL):
    return [
        Row(f"{case}/(ipv4|mptcp4|mapped)", labels, swap("own", ipv4), runs),
        Row(f"{case}/(ipv6|mptcp6)", labels, swap("own", ipv6), runs),
    ]


FILTERED = "calls_that_a_filter_cannot_judge"
UNSERVED = "leader_has_exited|thread_has_its_own_descriptors"

DIFFERENCES = {
    "Host address": [
        Row("what_the_socket_is", "its address is an interface's", False, NO_INTERFACE)
    ],
    "Own published port": own_address_is(
        "health_check_reaches_its_own_port:own",
        "client: name|accepted: (name|peer)",
        "127.0.0.1",
        "::1",
        "(?!native|.*-twice).*",
    ),
    "Low source port": [Row("source_port_is_low", "the peer sees it", False)],
    "Source port is free inside": [
        Row("source_port_reaches_the_peer", "another socket binds it", 0)
    ],
    "MPTCP": [Row("what_the_socket_is/mptcp.", "SO_PROTOCOL", 6)],
    "Rebinding": [
        Row("server_binds_again:plain", "SO_REUSEADDR", 1),
        Row("server_binds_again:plain", "with a connection closing", 0),
    ],
    "Closed listener": [
        Row("server_from_start_to_end:.*", "a client after close", "ECONNRESET", TWICE, False),
        Row("listener_is_shut_down_and_listens_again", "new client", "ECONNRESET", TWICE),
    ],
    "Repeated call": [
        Row("connect_when_connected", "same peer", 0),
        Row("bind_when_bound", "same address", 0),
        Row(
            "pending_connect_is_repeated:handler",
            "connect",
            ["EINPROGRESS", "EINPROGRESS"],
            "(?!native|b4ns-run).*" if _KERNEL >= (6, 18) else "(?!native|b4ns-run(-twice)?$).*",
            always=False,
        ),
    ],
    "Early signal": [],
    "Restart despite a timeout": [
        Row("signal_meets_.* SA_RESTART SO_SNDTIMEO", "connect", 0, NOT_KILLABLE, always=False)
    ],
    "Host's view before a connect": [],
    "Closed at once": [],
    "Unix socket through a helper": [],
    "Refused calls": [
        Row(FILTERED, "MSG_FASTOPEN", "ENOTSUP", OURS),  # which is EOPNOTSUPP
        Row(FILTERED, "io_uring_setup exists", False, OURS),
        Row(FILTERED, "clone3", "ENOSYS", OURS),
    ],
    "Threads before Linux 6.9": [
        Row("leader_has_exited", "connect", "ESRCH", BEFORE_6_9),
        Row("thread_has_its_own_descriptors", "connect", "EBADF", BEFORE_6_9),
        Row(UNSERVED, "connections", 0, BEFORE_6_9),
        Row("two_tables_.*", "result", "EBADF", BEFORE_6_9),
        Row("two_tables_have_their_own_epoll_sets", "events", [EPOLLOUT | EPOLLHUP], BEFORE_6_9),
    ],
    "Copy in another process": when_replaced(
        Row("another_process_connects:.*", "the first process's copy was connected", False)
    ),
    "Number reused during the switch": [],
    "Inode": when_replaced(Row("what_the_socket_is", "same inode", False)),
    "Signal number alone": when_replaced(Row("signal_number_alone_is_set", "F_GETSIG", 0)),
    "Received epoll set": when_replaced(
        Row("set_appears_between_connects:received", "events", [], OURS)
    ),
    "Moved epoll set": [],
    "Registration under a closed number": when_replaced(
        Row("epoll_watches_a_duplicate:(large|huge) closed", "events", [])
    ),
    "Spent one-shot registration": when_replaced(
        Row("oneshot_has_fired_before_connect", "hung up", ["HUP fedcba9876543210"])
    ),
    "Untrapped getsockname": [
        Row(
            "server_from_start_to_end:.*|health_check_reaches_its_own_port:.*",
            "(bound|listening|accepted): name",
            swap("published", "host port"),
            EIGHT,
        ),
        *own_address_is(
            "server_from_start_to_end:own", "(bound|listening): name", "0.0.0.0", "::", EIGHT
        ),
        Row(
            "published_port_is_a_source_port",
            "connected: name",
            swap("published", "host port"),
            EIGHT,
        ),
        Row("source_port_is_low", "getsockname shows it", False, EIGHT),
    ],
    "Untrapped listen": [
        Row("two_sockets_bind_before_either_listens", "bind", [0, "EADDRINUSE"], EIGHT),
        Row("two_sockets_bind_before_either_listens", "listen", [0, 0], EIGHT),
        Row("bind_when_bound", "same address, later", 0, EIGHT),
    ],
    "Untrapped fast open": [Row(FILTERED, "MSG_FASTOPEN", "ENETUNREACH", EIGHT)],
}

ROWS = [row for rows in DIFFERENCES.values() for row in rows]
