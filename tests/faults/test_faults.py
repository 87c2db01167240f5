# SPDX-License-Identifier: MIT
"""Each allocation and each system call of the library fails in turn.

A failure names the call and its address: `addr2line -fie BUILD/tests/faults/faulty ADDRESS`.
"""

import json
import platform
import re
import shutil
import socket
import subprocess
import termios
from pathlib import Path

import harness
import pytest
from fault_parts import RULES
from fault_player import CASES
from fault_stage import CRASH, FORBIDDEN, LIE, NEIGHBOUR, OPEN

QUICK = ["parse", "hand_over", "create", "non_blocking", "denied_host", "udp_socket"]
NOTIF_SEND, EPOLL_CTL_ADD = 0xC0182101, 1

HARMLESS = "|".join(
    [
        # They compute, and neither allocate nor enter the kernel.
        r"mem(cmp|cpy|move|set|r?chr)|strn?(case)?cmp|strn?len|strr?chr|strc?spn|strto(l|ul|ull)",
        r"strerror(desc_np)?|strsep|str(case)?str|dladdr|getenv|strverscmp|v?sn?printf|inet_(ntop|pton)|in6addr_\w+",
        r"gnu_dev_minor|dirfd|ferror|strpbrk",
        r"bcmp|sigfillset|getpagesize|mnl_(attr|nlmsg|cb)_\w+|seccomp_syscall_resolve_\w+",
        r"seccomp_arch_exist|seccomp_attr_get",
        # They cannot fail.
        r"_exit|clock_gettime|time|geteuid|getpid|gettid|getrlimit64|umask|uname|pthread_sigmask",
        r"freeifaddrs|malloc_trim|seccomp_release|posix_spawn_file_actions_destroy",
        r"posix_spawnattr_(destroy|setflags|setsigmask)|sigemptyset|environ",
        # It allocates through its hooks.
        r"cJSON_\w+",
        # The compiler's.
        r"_GLOBAL_OFFSET_TABLE_|__(cmsg_nxthdr|ctype_b_loc|errno_location|stack_chk_\w+)",
        r"__(asan|ubsan|sanitizer|gcov)_\w+",
    ]
)

CONFIG = """
route 127.0.0.1:80=192.0.2.2:80,unix:/route.sock
deny 10.1.0.0/16
ignore 10.2.0.0/16
publish 8100:100
"""


def make_servers(lab):
    places = {
        "open": (lab.remote, socket.AF_INET6, socket.SOCK_STREAM, ("::", OPEN[1])),
        "open_udp": (lab.remote, socket.AF_INET, socket.SOCK_DGRAM, OPEN),
        "unix": (lab.remote, socket.AF_UNIX, socket.SOCK_STREAM, str(lab.dir / "server.sock")),
        "neighbour": (lab.host, socket.AF_INET, socket.SOCK_STREAM, NEIGHBOUR),
        "denied": (lab.remote, socket.AF_INET, socket.SOCK_STREAM, FORBIDDEN["denied"]),
        "host": (lab.host, socket.AF_INET, socket.SOCK_STREAM, FORBIDDEN["host"]),
        "loopback": (lab.host, socket.AF_INET, socket.SOCK_STREAM, FORBIDDEN["loopback"]),
        "loopback_udp": (lab.host, socket.AF_INET, socket.SOCK_DGRAM, FORBIDDEN["loopback"]),
    }
    servers = {}
    for name, (machine, family, kind, address) in places.items():
        server = machine.socket(family, kind)
        server.bind(address)
        if kind == socket.SOCK_STREAM:
            server.listen()
        servers[name] = server.fileno()
    (lab.dir / "server.sock").chmod(0o777)
    return servers


def play(lab, name, fault=None, flags=None):
    for script in Path(__file__).parent.glob("fault_*.py"):
        shutil.copy(script, lab.dir)
    lab.write("config", CONFIG)
    servers = make_servers(lab)
    without = ",".join(CASES[name].without)
    runtime = [harness.program("harness/without"), without, "--"] if without else []
    runtime += [harness.program("faults/faulty")]
    runtime += [f"/proc/{lab.host.user_namespace()[-1]}/ns/user"]
    player = ["/usr/bin/python3", "-BS", "fault_player.py", json.dumps([name, servers, fault])]
    return lab.host.run(
        [*runtime, *(CASES[name].flags if flags is None else flags), "--", *player],
        pass_fds=list(servers.values()),
        env={"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"},
        timeout=300,
        check=False,
    )


def runs_of(process):
    return [json.loads(line) for line in process.stdout.splitlines()]


def failed_calls(runs):
    """Each as "FUNCTION in FILE"."""
    calls = {match.groups() for run in runs if (match := re.fullmatch(r"(\w+)\(.*@(.*)", run[1]))}
    functions, addresses = zip(*calls, strict=True)
    argv = ["addr2line", "--basenames", "-e", harness.program("faults/faulty"), *addresses]
    files = (line.split(":")[0] for line in subprocess.check_output(argv, text=True).splitlines())
    return {f"{function} in {file}" for function, file in zip(functions, files, strict=True)}


def marked(name):
    elsewhere = pytest.mark.skipif(platform.machine() != "x86_64", reason="an entry of x86-64")
    marks = [pytest.mark.slow] * (name not in QUICK) + [elsewhere] * name.startswith("i386")
    return pytest.param(name, marks=marks)


@pytest.mark.parametrize("name", map(marked, CASES))
def test_survives_each_failure(lab, name):
    process = play(lab, name)
    runs = runs_of(process)
    assert process.returncode == 0, process.stderr
    assert [run for run in runs if run[3]] == []
    errors = {error for _, _, error, _ in runs if error}
    assert errors, "no fault came through"
    assert errors <= {"ENOMEM", "EMFILE", *CASES[name].errors}
    assert set(CASES[name].reaches) <= failed_calls(runs)


def lie(function, second_argument=0, patience=20):
    return [LIE, second_argument, function, patience]


CONTROLS = {
    "crash": ("kept", [CRASH, 0, "getsockname"], "has died"),
    "no answer": ("kept", lie("ioctl", NOTIF_SEND, patience=1), "no answer after ioctl"),
    "spin": ("kept", lie("poll"), "spun"),
    "memory": pytest.param(
        "parse",
        lie("free"),
        "leaked memory",
        marks=pytest.mark.uninstrumented("LeakSanitizer would report the planted leak"),
    ),
    "descriptor": ("create", lie("close"), "leaked a descriptor"),
    "mapping": ("create", lie("munmap"), "leaked a mapping"),
    "process": ("first_call", lie("waitpid"), "leaked a process"),
    "blocking": ("switched_ipv6", lie("ioctl", termios.FIONBIO), "left non-blocking"),
    "option": ("options", lie("setsockopt"), "lost an option"),
    "duplicate": ("epoll_and_duplicates", lie("epoll_ctl", EPOLL_CTL_ADD), "left a duplicate"),
    "epoll set": ("epoll_and_duplicates", lie("dup3"), "left its epoll set"),
    "step": ("use_blocks", lie("setsockopt"), "an untrue result"),
    "confinement": ("udp_socket", lie("setsockopt"), "reached loopback_udp"),
}


@pytest.mark.parametrize("name, fault, complaint", CONTROLS.values(), ids=CONTROLS)
def test_control_is_noticed(lab, name, fault, complaint):
    process = play(lab, name, fault)
    # After a crash it comes from the container, which outlives the runtime.
    harness.wait_until(lambda: complaint in process.stdout + process.stderr, repr(complaint))


def test_control_without_rules_takes_the_shortcut_that_they_refuse(lab):
    name = "shortcut_to_a_denied_host"
    flags = [flag for flag in CASES[name].flags if flag not in RULES]
    [(_, _, _, problems)] = runs_of(play(lab, name, lie("nothing"), flags))
    assert "reached host" in problems and "ENETUNREACH was due" in problems[0]


def test_control_without_rules_reaches_what_they_refuse(lab):
    [(_, _, _, problems)] = runs_of(play(lab, "reconnect", lie("nothing"), flags=[]))
    assert "reached denied" in problems


def symbols(path, which):
    names = subprocess.run(["nm", "-j", which, path], capture_output=True, text=True, check=True)
    return set(names.stdout.split())


def test_every_call_that_can_fail_is_wrapped():
    used = symbols(harness.BUILD / "src/libb4ns/linked.o", "--undefined-only")
    defined = symbols(harness.BUILD / "tests/faults/faulty", "--defined-only")
    assert {"malloc", "connect"} <= used
    missing = {n for n in used if f"__wrap_{n}" not in defined and not re.fullmatch(HARMLESS, n)}
    assert not missing, "add each to tests/faults/meson.build, or to HARMLESS"
