# SPDX-License-Identifier: MIT
"""--events and --log-file, what a denial says, and the denials in b4nsctl status."""

import json
import os
import pty
import re
import signal
import socket

import harness
import pytest
from harness import GID, UID, wait_until
from harness.observe import connector, only_message, status, try_connect, wait_for_end, worker_of
from recording import PORT, REMOTE, await_events, events, listen, parse, script, serve_names

DENY = f"--deny={REMOTE}"
HOSTILE = b'a"\\\n\x1b[2J\xff\xc3\xa9$(x)'


def run(lab, flags, code, **options):
    return lab.way("b4ns-run", flags).run(script(code), **options)


def picked(event, *members):
    return tuple(event.get(member) for member in members)


def test_every_kind_of_decision_is_an_event(lab):
    serve_names(lab)
    flags = [
        "--events=events",
        "--allow=web.test:7000",
        "-p8080:80",
        "--route=10.9.9.9:1=192.0.2.2:7000",
    ]
    code = f"""
print(os.getpid())
socket.create_server(("", 80)); socket.create_server(("", 81))
dial("web.test", 7000, socket.AF_INET); dial("web.test", 25, socket.AF_INET)
dial("10.9.9.9", 1); dial("127.0.0.1", 2)
ask(b"other", b"test")
send("{REMOTE}", 7000); send("{REMOTE}", 25)
ping = socket.socket(type=socket.SOCK_DGRAM, proto=socket.IPPROTO_ICMP)
ping.sendto(bytes([8] + [0] * 7), ("{REMOTE}", 0))
"""
    pid = int(run(lab, flags, code).stdout)
    found = events(lab)
    members = "event", "verdict", "protocol", "address", "port", "name", "target"
    assert sorted((picked(event, *members) for event in found), key=str) == sorted(
        [
            ("bind", "allowed", "tcp", "0.0.0.0", 80, None, "0.0.0.0:8080"),
            ("bind", "kept", "tcp", "0.0.0.0", 81, None, None),
            ("connect", "allowed", "tcp", REMOTE, 7000, "web.test", None),
            ("connect", "denied", "tcp", REMOTE, 25, "web.test", None),
            ("connect", "allowed", "tcp", "10.9.9.9", 1, None, f"{REMOTE}:7000"),
            ("connect", "kept", "tcp", "127.0.0.1", 2, None, None),
            ("lookup", "denied", None, None, None, "other.test", None),
            ("flow", "allowed", "udp", REMOTE, 7000, "web.test", None),
            ("flow", "denied", "udp", REMOTE, 25, "web.test", None),
            ("flow", "denied", "icmp", REMOTE, None, "web.test", None),
        ],
        key=str,
    )
    for event in found:
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", event["time"])
        assert event["reason"]
        if event["event"] != "flow":
            assert picked(event, "program", "pid") == ("python3", pid)


def test_no_denial_is_lost_and_runs_append(lab):
    """The log is the control: it has a rate limit. The command ends right after its last packet."""
    code = f"""
for port in range(100, 300):
    dial("{REMOTE}", port)
for port in range(100, 300):
    send("{REMOTE}", port)
os._exit(0)
"""
    for runs in 1, 2:
        process = run(lab, ["--events", "events", DENY], code)
        assert process.stderr.count("is denied") < 40
        for protocol in "tcp", "udp":
            ports = [e["port"] for e in events(lab) if e["protocol"] == protocol]
            assert ports == [*range(100, 300)] * runs


def test_events_are_complete_though_a_daemon_stays(lab):
    code = f"""
if os.fork():
    send("{REMOTE}", 1)
    os._exit(0)
input(); dial("{REMOTE}", 2)
"""
    process = lab.way("b4ns-run", ["--events=events", DENY]).spawn(script(code))
    assert process.popen.wait(30) == 0
    assert [event["port"] for event in events(lab)] == [1]
    process.send("\n")
    assert [event["port"] for event in await_events(lab, 2)] == [1, 2]


def test_events_outlast_a_worker(lab):
    process = lab.way("b4ns-run", ["--events=events", "--debug", DENY]).spawn(connector(lab))
    worker = worker_of(process)
    assert try_connect(process) == "EACCES"
    os.kill(worker, signal.SIGKILL)
    wait_for_end(worker)
    assert try_connect(process) == "EACCES"
    assert status_of(lab)["denials"][0]["count"] == 2
    process.wait(check=True)
    assert [event["verdict"] for event in events(lab)] == ["denied"] * 2
    assert "2 times" in process.stderr


@pytest.mark.parametrize("kind", ["fifo", "pipe", "terminal", "socket"])
def test_reader_that_stalls_stalls_no_connect_and_loses_nothing(lab, kind):
    count = 3000  # several times what any of these holds
    path, options = "fifo", {}
    if kind == "fifo":
        os.mkfifo(lab.dir / path)
        os.chown(lab.dir / path, UID, GID)
        reading = os.open(lab.dir / path, os.O_RDONLY | os.O_NONBLOCK)
        os.set_blocking(reading, True)
    else:
        makers = {
            "pipe": os.pipe,
            "terminal": pty.openpty,
            "socket": lambda: [end.detach() for end in socket.socketpair()],
        }
        reading, writing = makers[kind]()
        path, options = f"/dev/fd/{writing}", {"pass_fds": [writing]}
    code = f"for port in range({count}): dial('127.0.0.1', 1 + port)"
    process = run(lab, ["--events", path], code, **options)
    only_message(process, "the reader of --events has stalled")
    if options:
        os.close(writing)
    with open(reading) as file:
        ports = [json.loads(file.readline())["port"] for _ in range(count)]
    assert ports == [*range(1, count + 1)]


@pytest.mark.slow
def test_events_past_the_spool_are_counted(lab):
    count = 280_000  # of about 255 bytes, with this name
    reading, writing = os.pipe()
    code = f"""
rename(bytes([1] * 15))
sock = socket.socket()
for _ in range({count}): sock.connect_ex(("{REMOTE}", 1))
"""
    flags = [f"--events=/dev/fd/{writing}", DENY]
    process = run(lab, flags, code, pass_fds=[writing], timeout=300)
    os.close(writing)
    with open(reading) as file:
        *lines, last = file
    assert "--events is incomplete: its reader is 64 MiB behind" in process.stderr
    assert 63 << 20 < sum(map(len, lines)) < 65 << 20
    assert json.loads(last) == {"event": "lost", "count": count - len(lines)}


def test_recorder_is_confined(lab):
    """An ordinary user has every capability in a user namespace, as under rootless Podman."""
    argv = [
        "unshare",
        "--map-root-user",
        "b4ns-run",
        "--events=events",
        *script("print('up'); input()"),
    ]
    process = lab.host.spawn(argv).expect("up")
    everyone = [status(pid) for pid in os.listdir("/proc") if pid.isdigit()]
    (recorder,) = (fields for fields in everyone if fields.get("Name") == "b4ns-recorder")
    parent = status(process.pid)
    assert int(recorder["CapPrm"], 16) == 0 < int(parent["CapPrm"], 16)
    if not harness.instrumented():
        assert int(recorder["Seccomp_filters"]) == int(parent["Seccomp_filters"]) + 1


def test_reader_that_leaves_harms_nobody(lab):
    reading, writing = os.pipe()
    os.close(reading)
    code = "print(dial('127.0.0.1'), dial('127.0.0.1'))"
    process = run(lab, [f"--events=/dev/fd/{writing}"], code, pass_fds=[writing])
    os.close(writing)
    assert process.stdout == "ECONNREFUSED ECONNREFUSED\n"
    only_message(process, "--events is incomplete: Broken pipe")


def test_fifo_waits_for_its_reader(lab):
    os.mkfifo(lab.dir / "fifo")
    os.chown(lab.dir / "fifo", UID, GID)
    process = lab.way("b4ns-run", ["--events=fifo"]).spawn(script("dial('127.0.0.1')"))
    assert [event["port"] for event in events(lab, "fifo")] == [PORT]
    process.wait(check=True)


def test_standard_output_is_shared_with_the_command(lab):
    output = run(lab, ["--events=/dev/stdout"], "print('{}'); dial('127.0.0.1')").stdout
    assert [event.get("port") for event in parse(output)] == [None, PORT]


FILE_FLAGS = ["--events", "--learn", "--log-file"]


@pytest.mark.parametrize("flag", FILE_FLAGS)
@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("missing/file", "No such file"),
        ("/etc/passwd", "Permission denied|Read-only"),
        (".", "Is a directory"),
        ("link", "symbolic link"),
        ("/dev/fd/99", "Bad file descriptor"),
        ("/dev/fd/4", "Bad file descriptor"),
    ],
)
def test_path_that_cannot_be_written_is_an_error_at_start(lab, flag, path, cause):
    (lab.dir / "link").symlink_to(lab.write("victim", "mine"))
    process = lab.way("b4ns-run", [flag, path]).run(["echo", "ran"], check=False)
    assert (process.returncode, process.stdout) == (125, "")
    only_message(process, f"{flag}: cannot write {path}: ")
    assert re.search(cause, process.stderr)
    assert (lab.dir / "victim").read_text() == "mine"


@pytest.mark.parametrize("flag", FILE_FLAGS)
@pytest.mark.parametrize("swapped", ["file", "directory"])
def test_link_that_the_command_plants_is_not_followed(lab, flag, swapped):
    lab.mkdir(lab.dir / "out"), lab.mkdir(lab.dir / "other")
    victim = lab.write("other/file", "")
    swaps = {
        "file": "os.symlink('../other/file', 'out/new'); os.rename('out/new', 'out/file')",
        "directory": "os.rename('out', 'moved'); os.symlink('other', 'out')",
    }
    # The control is the command's own write by that path, which does arrive.
    code = f"{swaps[swapped]}; open('out/file', 'a').write('followed')\n"
    code += f"dial('{REMOTE}', 1); dial('{REMOTE}', 2)"
    run(lab, [flag, "out/file", f"{DENY}:1"], code)
    assert victim.read_text() == "followed"


def test_log_file_has_the_log_and_the_summary(lab):
    process = run(lab, ["--log-file=log", DENY], f"os.chdir('/'); dial('{REMOTE}')")
    lines = (lab.dir / "log").read_text().splitlines()
    assert [line.split(" ", 1)[1] for line in lines] == process.stderr.splitlines()
    assert "is denied" in lines[0] and "--allow" in lines[-1]


def test_denials_name_the_program_and_the_name(lab):
    serve_names(lab)
    code = """
rename(b"fetch")
print(os.getpid())
dial("web.test", 25, socket.AF_INET)
resolves("other.test")
unconnected = send("web.test", 26)
input()
"""
    process = lab.way("b4ns-run", ["--allow=web.test:7000"]).spawn(script(code))
    process.expect(":26 is denied")
    who, why = f"fetch[{int(process.stdout)}]", "is denied (no --allow matches)"
    assert f"{who}: connect to {REMOTE}:25 {why}, looked up as web.test\n" in process.stderr
    assert f"{who}: the lookup of other.test {why}\n" in process.stderr
    assert f"{who}: UDP to {REMOTE}:26 {why}, looked up as web.test\n" in process.stderr


def status_of(lab):
    return json.loads(lab.host.run(["b4nsctl", "status", "--json"]).stdout)["containers"][0]


def test_status_shows_the_latest_denials(lab):
    serve_names(lab)
    code = """
print("started"); input()
for port in [*range(1, 21), 15, 15]:
    dial("web.test", port, socket.AF_INET)
print("denied"); input()
"""
    process = lab.way("b4ns-run", ["--allow=web.test:7000"]).spawn(script(code)).expect("started")
    assert status_of(lab)["denials"] == []
    process.send("\n")
    process.until(lambda: "denied" in process.stdout, "the denials")
    denials = [picked(denial, "destination", "count") for denial in status_of(lab)["denials"]]
    assert denials == [(f"{REMOTE}:15", 3)] + [
        (f"{REMOTE}:{port}", 1) for port in range(20, 10, -1) if port != 15
    ]
    line = f"python3: tcp to {REMOTE}:15, looked up as web.test (no --allow matches), 3 times\n"
    assert line in lab.host.run(["b4nsctl", "status"]).stdout
    process.send("\n")
    process.wait(check=True)
    wait_until(lambda: not os.listdir(lab.runtime_dir / "b4ns/status"), "no status file")


def test_text_of_the_container_stays_text(lab):
    serve_names(lab)
    code = f"""
rename({HOSTILE})
dial("{REMOTE}")
ask({HOSTILE}, b"test")
input()
"""
    process = lab.way("b4ns-run", ["--events=events", "--allow=web.test:1"]).spawn(script(code))
    program = HOSTILE.decode(errors="replace")
    assert [event["program"] for event in await_events(lab, 2)] == [program] * 2
    assert [denial["program"] for denial in status_of(lab)["denials"]] == [program] * 2
    shown = lab.host.run(["b4nsctl", "status"]).stdout
    assert shown.count("\n  denied ") == 2
    process.send("\n")
    lines = process.wait(check=True).stderr.splitlines()
    assert len(lines) == 4
    for line in lines + shown.splitlines():
        assert line.isascii() and line.isprintable()
    assert re.fullmatch(r"[\w ,.:/-]+", lines[-1])


def test_supervisor_records_all_its_containers(lab):
    listen(lab)
    way = lab.way("crun", [f"--events={lab.dir}/events"])
    ids = [way.run(script(f"dial('{REMOTE}')")).id for _ in range(2)]
    assert [event["container"] for event in await_events(lab, 2)] == ids


@pytest.mark.parametrize("flag", ["--events", "--learn"])
def test_metadata_of_a_profile_writes_no_file(lab, flag):
    """The control is that the metadata's other flag holds."""
    way = lab.way("crun")
    seccomp = way.supervisor.profile()
    seccomp["listenerMetadata"] = (
        f"{seccomp.get('listenerMetadata', '')} {DENY} {flag} {lab.dir}/file"
    )
    container = lab.container("crun", script(f"print(dial('{REMOTE}'))"), seccomp)
    assert container.wait(check=True).stdout == "EACCES\n"
    way.supervisor.process.expect("ignoring --events and --learn")
    assert not (lab.dir / "file").exists()
