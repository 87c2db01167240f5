# SPDX-License-Identifier: MIT
"""Configuration files, settings for one container, SIGHUP and --verbose."""

import json
import os
import re
import signal
import socket

import pytest
from harness import CONFINED, wait_until
from observe import dial, dialler, only_message, port_is_free, python, worker_of

REMOTE = "192.0.2.2"
ALLOW, DENY = f"allow {REMOTE}:7000\n", f"deny {REMOTE}:7000\n"
ROUTE = "10.9.9.9:80"
RELOADED, KEPT, LATER = "reloaded the rules", "kept the old rules", "new containers only"
each_way = pytest.mark.parametrize("name", CONFINED)
each_runtime = pytest.mark.parametrize("runtime", ["crun", "runc"])


def log_of(way, process):
    return way.supervisor.process if way.supervisor else process


def start(way, **options):
    """A dialler, and the process that has its worker's log."""
    process = way.spawn(dialler(way.lab), **options).expect("started")
    return process, log_of(way, process)


def hang_up(pid, log, *outcomes):
    """Send SIGHUP, wait for one line for each outcome, and return those lines."""
    before = len(log.stderr)
    os.kill(pid, signal.SIGHUP)

    def lines():
        found = re.findall(rf".*(?:{RELOADED}|{KEPT}).*\n", log.stderr[before:])
        return found if len(found) >= len(outcomes) else None

    found = log.until(lines, "the reload")
    assert sorted(RELOADED if RELOADED in line else KEPT for line in found) == sorted(outcomes)
    return "".join(found)


def reload(way, log, outcome):
    """For a way with one container. A supervisor that fails does not ask its workers."""
    if not way.supervisor:
        return hang_up(worker_of(log), log, outcome)
    return hang_up(log.pid, log, *[outcome] * (2 if outcome == RELOADED else 1))


def listener(lab, path=None):
    """On a port of the remote machine, or at a path in the working directory."""
    sock = lab.host.socket(socket.AF_UNIX) if path else lab.remote.socket()
    sock.bind(str(lab.dir / path) if path else ("", 0))
    sock.listen(256)
    if path:
        (lab.dir / path).chmod(0o777)
    return sock


def visit(*endpoints):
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
        (f"# rules\n\n{ALLOW}deny nowhere\n", ["rules:4:", "nowhere"]),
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


@each_way
def test_reload_changes_the_rules_and_a_bad_file_does_not(lab, name):
    lab.write("rules", ALLOW)
    way = lab.way(name, ["--debug", "--config", "rules"])
    process, log = start(way)
    assert dial(process) == "connected"
    for text, outcome, result in [
        (DENY, RELOADED, "EACCES"),
        (f"{ALLOW}allow nowhere\n", KEPT, "EACCES"),
        (f"{ALLOW}outbound-addr 192.0.2.99\n", KEPT, "EACCES"),
        (ALLOW, RELOADED, "connected"),
    ]:
        lab.write("rules", text)
        said = reload(way, log, outcome)
        assert ("rules:2:" in said) == ("nowhere" in text)
        assert LATER not in said
        assert dial(process) == result


@each_way
def test_reload_drops_no_connection(lab, name):
    """One goes out to an address that becomes denied, and one came in by a published port."""
    copy = f"""
out = socket.create_connection(("{REMOTE}", int(sys.argv[1])))
server = socket.create_server(("", 80))
while True:
    client, _ = server.accept()
    while data := client.recv(65536):
        out.sendall(data)
"""
    sink = listener(lab)
    lab.write("rules", "publish 8080:80\n")
    way = lab.way(name, ["--debug", "--config", "rules"])
    process = way.serve(python(copy, sink.getsockname()[1]), 8080)
    log = log_of(way, process)
    with sink.accept()[0] as arriving, arriving.makefile("rb") as stream:
        arriving.settimeout(sink.gettimeout())
        for rule in "deny", "allow", "deny":
            source, data = lab.remote.socket(), os.urandom(1 << 16)
            source.connect((lab.host.ipv4, 8080))
            source.sendall(data)
            lab.write("rules", f"publish 8080:80\n{rule} {REMOTE}\n")
            reload(way, log, RELOADED)
            source.sendall(data)
            source.close()
            assert stream.read(2 * len(data)) == data * 2


@each_runtime
def test_new_container_gets_the_last_good_rules(lab, runtime):
    rules = lab.write("rules", ALLOW)
    way = lab.way(runtime, ["--config", "rules"])
    log = way.supervisor.process
    rules.write_text(DENY)
    hang_up(log.pid, log, RELOADED)
    rules.write_text(f"{ALLOW}what\n")
    hang_up(log.pid, log, KEPT)
    assert dial(start(way)[0]) == "EACCES"
    rules.unlink()
    assert "No such file" in hang_up(log.pid, log, KEPT)
    assert dial(start(way)[0]) == "EACCES"


def test_changed_ports_are_for_new_containers(lab):
    server = python("input(); s = socket.create_server(('', 80)); input()")
    rules = lab.write("rules", "-p 8080:80\n")
    way = lab.way("crun", ["--debug", "--config", rules])
    old, log = way.spawn(server), way.supervisor.process
    worker_of(log)
    lab.host.socket().bind(("", 8082))
    rules.write_text("-p 8082:80\n")
    assert "already in use" in reload(way, log, KEPT)
    rules.write_text("-p 8081:80\n")
    assert reload(way, log, RELOADED).count(LATER) == 2
    assert not port_is_free(lab, 8081)
    for container, port in (old, 8080), (way.spawn(server), 8081):
        container.send("\n")
        lab.host.listening(container, port)
    old.kill()
    wait_until(lambda: port_is_free(lab, 8080), "the old port to be let go")


@each_way
def test_reload_keeps_udp_ports_and_socket_files(lab, name):
    server = """
udp, tcp = socket.socket(type=socket.SOCK_DGRAM), socket.create_server(("", 80))
udp.bind(("", 53))
print("bound")
tcp.accept()[0].send(udp.recv(1))
"""
    lab.write("rules", f"publish 5353:53/udp\npublish unix:{lab.dir}/web.sock:80\n")
    way = lab.way(name, ["--debug", "--config", "rules"])
    process = way.spawn(python(server)).expect("bound\n")
    for _ in range(2):  # the second frees what the first has built
        assert LATER not in reload(way, log_of(way, process), RELOADED)
    lab.remote.socket(type=socket.SOCK_DGRAM).sendto(b"!", (lab.host.ipv4, 5353))
    client = lab.host.socket(socket.AF_UNIX)
    client.connect(str(lab.dir / "web.sock"))
    assert client.recv(1) == b"!"


def test_container_with_udp_takes_no_egress_rules(lab):
    lab.write("rules", "udp\n")
    way = lab.way("b4ns-run", ["--debug", "--config", "rules"])
    process, log = start(way)
    lab.write("rules", DENY)
    assert "UDP" in reload(way, log, KEPT)
    assert dial(process) == "connected"


def test_worker_reloads_without_its_supervisor(lab):
    lab.write("rules", ALLOW)
    process, log = start(lab.way("crun", ["--debug", "--config", "rules"]))
    assert dial(process) == "connected"
    log.stop()
    lab.write("rules", DENY)
    os.kill(worker_of(log), signal.SIGHUP)
    wait_until(lambda: RELOADED in log.stderr, "the reload")
    assert dial(process) == "EACCES"


def test_relative_socket_path_means_the_same_after_a_reload(lab):
    listener(lab, "db.sock")
    flags = ["--debug", f"--route={REMOTE}:7000=unix:db.sock", "--config", lab.write("rules", "")]
    way = lab.way("b4ns-run", [*flags, "--deny", REMOTE])
    process, log = start(way)
    reload(way, log, RELOADED)
    assert dial(process) == "connected"


def test_pipe_is_not_read_again_as_an_empty_file(lab):
    ours, theirs = os.pipe()
    os.fchmod(ours, 0o666)
    os.write(theirs, DENY.encode())
    os.close(theirs)
    log = lab.host.spawn(["b4ns-supervisor", "--debug", "--config=/dev/stdin"], stdin=ours)
    os.close(ours)
    assert "regular file" in hang_up(log.expect("listening").pid, log, KEPT)


def test_limit_on_messages_never_hides_the_outcome_of_a_reload(lab):
    lab.write("rules", DENY)
    way = lab.way("b4ns-run", ["--debug", "--config", "rules"])
    process, log = start(way)
    for _ in range(25):  # a worker logs 20 messages a minute
        assert dial(process) == "EACCES"
        reload(way, log, RELOADED)


@each_runtime
def test_each_container_has_its_own_file(lab, runtime):
    way = lab.way(runtime)
    files = [lab.write("first", ALLOW), lab.write("second", DENY)]
    (first, log), (second, _) = (start(way, metadata=f"--config {file}") for file in files)
    assert (dial(first), dial(second)) == ("connected", "EACCES")
    files[0].write_text(f"{DENY}route\n")
    files[1].write_text(ALLOW)
    said = hang_up(log.pid, log, KEPT, RELOADED)
    assert f"container {first.id}: {KEPT}: {files[0]}:2:" in said
    assert (dial(first), dial(second)) == ("connected", "connected")


@pytest.mark.parametrize(
    ("shared", "own", "result"),
    [
        (DENY, f"--allow {REMOTE}", "EACCES"),
        (ALLOW, f"--deny {REMOTE}", "connected"),
        ("allow 10.0.0.1", f"--allow {REMOTE}", "connected"),
        ("", f"--deny {REMOTE}", "EACCES"),
    ],
)
def test_supervisors_rules_come_first(lab, shared, own, result):
    way = lab.way("crun", ["--config", lab.write("rules", shared)])
    process, log = start(way, metadata=own)
    assert dial(process) == result
    reload(way, log, RELOADED)
    assert dial(process) == result


def test_reload_that_needs_another_trap_keeps_the_old_rules(lab):
    way = lab.way("crun", ["--config", lab.write("rules", DENY)])
    process, log = start(way)
    assert dial(process) == "EACCES"
    lab.write("rules", f"route {ROUTE}=unix:{lab.dir}/db.sock\n")
    hang_up(log.pid, log, RELOADED, KEPT)
    assert dial(process) == "EACCES"


@pytest.mark.parametrize(
    ("settings", "traps"),
    [
        ("", "core,names"),
        (f"allow={REMOTE}", "core,names"),
        ("publish=5353:53/udp", "core,names"),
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
        assert profile["listenerMetadata"].split()[0] == f"--traps={traps}"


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
    assert lab.container(runtime, visit(ROUTE), base).wait().stdout != "Success\n"
    only_message(supervisor.process.expect("refused"), "unix:", "--print-profile=BASE")

    lab.write("base.json", json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "listenerMetadata": own}))
    profile = json.loads(lab.host.run([*supervisor.argv, "--print-profile=base.json"]).stdout)
    assert lab.container(runtime, visit(ROUTE), profile).wait().stdout == "Success\n"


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
        process = way.run(visit(*endpoints))
        return process.stdout, log_of(way, process).stderr

    assert run([], used) == ("Success\n" * len(used), "")
    _, log = run(["--verbose"], used)
    seen = re.findall(r"connect to (\S+) goes to the host", log)
    assert seen == used
    lab.write("rules", "".join(f"allow {endpoint}\n" for endpoint in seen))
    results, log = run(["--config=rules"], [*used, unused])
    assert results == "Success\n" * len(used) + "Permission denied\n"
    assert re.fullmatch(rf"[\w-]+: warning: .*connect to {unused} is denied.*\n", log)


def test_verbose_shows_every_denial(lab):
    endpoints = [f"{REMOTE}:{port}" for port in range(1, 51)]
    log = lab.way("b4ns-run", ["-v", "--deny", REMOTE]).run(visit(*endpoints)).stderr
    assert set(re.findall(r"connect to (\S+) is denied", log)) == set(endpoints)


def test_verbose_for_one_container(lab):
    way = lab.way("crun")
    (loud, log), (quiet, _) = start(way, metadata="--verbose"), start(way)
    assert dial(quiet) == dial(loud) == "connected"
    only_message(log, f"container {loud.id}:", f"{REMOTE}:7000")


@pytest.mark.parametrize(
    ("name", "flags", "metadata", "relayed"),
    [
        ("b4ns-run", [], None, True),
        ("b4ns-run", ["--dns=false"], None, False),
        ("crun", [], None, True),
        ("crun", ["--dns=false"], None, False),
        ("crun", [], "--dns=false", False),
        ("crun", ["--dns=false"], "--dns", True),
    ],
    ids=str,
)
def test_dns_can_be_turned_off(lab, name, flags, metadata, relayed):
    """Nothing serves the resolver's port, so a relay answers SERVFAIL."""
    ask = f"""
sock = socket.socket(type=socket.SOCK_DGRAM)
try:
    sock.connect(("{REMOTE}", 53))
    sock.send(bytes.fromhex("0001 0100 0001 0000 0000 0000 00 0001 0001"))
    print(len(sock.recv(512)) > 0)
except OSError:
    print(False)
"""
    assert lab.way(name, flags, metadata=metadata).run(python(ask)).stdout == f"{relayed}\n"
