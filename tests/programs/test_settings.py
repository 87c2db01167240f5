# SPDX-License-Identifier: MIT
"""Configuration files, settings for one container, the traps that they need, and --verbose."""

import json
import re
import socket

import pytest
from configured import (
    ALLOW,
    DENY,
    KEPT,
    RELOADED,
    REMOTE,
    ROUTE,
    hang_up,
    listener,
    log_of,
    reload,
    start,
)
from harness.observe import (
    each_runtime,
    each_way,
    only_message,
    python,
    try_connect,
)


def connect_command(*endpoints):
    code = """
for host, port in (word.rsplit(":", 1) for word in sys.argv[1:]):
    with socket.socket(socket.AF_INET6 if "[" in host else socket.AF_INET) as sock:
        print(os.strerror(sock.connect_ex((host.strip("[]"), int(port)))))
"""
    return python(code, *endpoints)


@pytest.mark.parametrize("program", ["b4ns-run", "b4ns-supervisor"])
@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (f"# rules\n\n{ALLOW}deny no..where\n", ["rules:4:", "no..where"]),
        ("alow 10.0.0.1\n", ["rules:1:", "alow"]),
        (None, ["rules", "No such file"]),
    ],
)
def test_bad_file_at_the_start(lab, program, text, parts):
    if text:
        lab.write("rules", text)
    process = lab.host.run([program, "--config=rules"], check=False)
    assert process.returncode == 2
    only_message(process, *parts)


@each_runtime
def test_each_container_has_its_own_file(lab, runtime):
    way = lab.way(runtime)
    files = [lab.write("first", ALLOW), lab.write("second", DENY)]
    (first, log), (second, _) = (start(way, metadata=f"--config {file}") for file in files)
    assert (try_connect(first), try_connect(second)) == ("connected", "EACCES")
    files[0].write_text(f"{DENY}route\n")
    files[1].write_text(ALLOW)
    said = hang_up(log.pid, log, RELOADED, KEPT, RELOADED)
    assert f"container {first.id}: {KEPT}: {files[0]}:2:" in said
    assert (try_connect(first), try_connect(second)) == ("connected", "connected")


@pytest.mark.parametrize(
    ("shared", "own", "result"),
    [
        (DENY, f"--allow {REMOTE}", "EACCES"),
        (ALLOW, f"--deny {REMOTE}", "EACCES"),
        ("allow 10.0.0.1", f"--allow {REMOTE}", "connected"),
        ("", f"--deny {REMOTE}", "EACCES"),
    ],
)
def test_a_deny_of_the_supervisor_or_the_container_holds(lab, shared, own, result):
    way = lab.way("crun", ["--config", lab.write("rules", shared)])
    process, log = start(way, metadata=own)
    assert try_connect(process) == result
    reload(way, log, RELOADED)
    assert try_connect(process) == result


@pytest.mark.parametrize(
    ("settings", "traps"),
    [
        ("", "core,names"),
        (f"allow={REMOTE}", "core,names"),
        ("publish=5353:53/udp udp", "core,names,udp"),
        ("publish=1:1", "core,names"),
        ("ignore-bind", "core"),
        (f"ignore-bind route={ROUTE}={REMOTE}:80", "core,names"),
        (f"route={ROUTE}=unix:/tmp/db.sock", "core,names,unix"),
        ("publish=unix:/tmp/web.sock:80", "core,names,unix"),
        ("udp", "core,names,udp"),
    ],
)
def test_profile_traps_what_the_settings_need(lab, settings, traps):
    flags = [f"--{word}" for word in settings.split()]
    base = {"defaultAction": "SCMP_ACT_ALLOW", "listenerMetadata": "\t".join(flags)}
    for given in (
        [*flags, "--print-profile"],
        ["--config", lab.write("rules", "\n".join(settings.split())), "--print-profile"],
        [f"--print-profile={lab.write('base.json', json.dumps(base))}"],
    ):
        profile = json.loads(lab.host.run(["b4ns-supervisor", *given]).stdout)
        # A reload of supervisor.conf may bring egress rules, which need the last.
        assert profile["listenerMetadata"].split()[0] == f"--traps={traps},socket,dup,early"


def test_bad_flag_in_a_base_profile(lab):
    lab.write("base.json", '{"defaultAction": "SCMP_ACT_ALLOW", "listenerMetadata": "--alow"}')
    process = lab.host.run(["b4ns-supervisor", "--print-profile=base.json"], check=False)
    assert (process.returncode, process.stdout) == (1, "")
    only_message(process, "base.json", "listenerMetadata", "--alow")


@each_runtime
def test_following_the_advice_for_a_missing_trap(lab, runtime):
    listener(lab, "db.sock")
    supervisor, own = lab.supervisor(), f"--route {ROUTE}=unix:{lab.dir}/db.sock"
    base = supervisor.profile()
    base["listenerMetadata"] += f" {own}"
    assert lab.container(runtime, connect_command(ROUTE), base).wait().stdout != "Success\n"
    only_message(supervisor.process.expect("refused"), "unix:", "--print-profile=BASE")

    lab.write("base.json", json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "listenerMetadata": own}))
    profile = json.loads(lab.host.run([*supervisor.argv, "--print-profile=base.json"]).stdout)
    assert lab.container(runtime, connect_command(ROUTE), profile).wait().stdout == "Success\n"


def test_foreign_profile_cannot_serve_udp(lab):
    """Refused, it can neither close a file nor exit, so only the log can tell."""
    way = lab.way("crun-eight", ["--udp"])
    way.spawn(["true"])
    only_message(way.supervisor.process.expect("refused"), "lacks a trap that --udp needs")


@each_way
def test_one_verbose_run_gives_an_allow_list(lab, name):
    """There are more destinations than any limit on the rate of messages would let through."""
    ports = [listener(lab).getsockname()[1] for _ in range(41)]
    six = lab.remote.socket(socket.AF_INET6)
    six.bind(("", 7006))
    six.listen()
    unused, *used = [*(f"{REMOTE}:{port}" for port in ports), f"[{lab.remote.ipv6}]:7006"]

    def run(flags, endpoints):
        way = lab.way(name, flags)
        process = way.run(connect_command(*endpoints))
        return process.stdout, log_of(way, process).stderr

    assert run([], used) == ("Success\n" * len(used), "")
    _, log = run(["--verbose"], used)
    seen = re.findall(r"connect to (\S+) goes to the host", log)
    assert seen == used
    lab.write("rules", "".join(f"allow {endpoint}\n" for endpoint in seen))
    results, log = run(["--config=rules"], [*used, unused])
    assert results == "Success\n" * len(used) + "Permission denied\n"
    assert re.findall(r"warning: .*connect to (\S+) is denied", log) == [unused]


def test_verbose_shows_every_denial(lab):
    endpoints = [f"{REMOTE}:{port}" for port in range(1, 51)]
    log = lab.way("b4ns-run", ["-v", "--deny", REMOTE]).run(connect_command(*endpoints)).stderr
    assert set(re.findall(r"connect to (\S+) is denied", log)) == set(endpoints)


def test_verbose_for_one_container(lab):
    way = lab.way("crun")
    (loud, log), (quiet, _) = start(way, metadata="--verbose"), start(way)
    assert try_connect(quiet) == try_connect(loud) == "connected"
    only_message(log, f"container {loud.id}:", f"{REMOTE}:7000")
