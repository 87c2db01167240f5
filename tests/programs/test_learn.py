# SPDX-License-Identifier: MIT
"""--learn: run once, read the file, enforce it."""

import os
import signal

import pytest
from harness import GID, UID
from harness.observe import connector, try_connect, wait_for_end, worker_of
from recording import REMOTE, REMOTE6, listen, rules, script, serve_names


def learn(lab, code, *flags):
    return lab.way("b4ns-run", ["--learn", "rules", *flags]).run(script(code))


def enforce(lab, code, *flags):
    return lab.way("b4ns-run", ["--config", "rules", *flags]).run(script(code))


def test_learnt_file_lets_the_same_run_succeed_and_no_more(lab):
    others = [f"--host-record={name}.test,192.0.2.{n}" for n, name in enumerate(["a", "b"], 50)]
    serve_names(lab, *others, "--txt-record=text.test,hello", "--cname=www.test,web.test")
    lab.remote.ip("address add 192.0.2.50/24 dev eth0", "address add 192.0.2.60/24 dev eth0")
    lab.host.sysctl("ipv4/ping_group_range", f"{GID} {GID}")
    code = """
import subprocess
def succeeds(*argv): return subprocess.run(argv, capture_output=True).returncode == 0
print(dial("www.test", 7000, socket.AF_INET6), dial("192.0.2.60"), dial("127.0.0.1"))
print(resolves("b.test"), resolves("missing.test"), succeeds("ping", "-nc1", "a.test"))
ask(b"text", b"test")
send("192.0.2.60", 123)
"""
    first = learn(lab, code)
    assert first.stdout == "connected connected ECONNREFUSED\nTrue False True\n"
    assert rules(lab) == [
        "allow 192.0.2.60:123/udp",
        "allow 192.0.2.60:7000/tcp",
        "allow www.test:7000/tcp",
        "allow b.test:9/tcp",
        "allow text.test:9/tcp",
        "deny a.test/tcp",
        "deny a.test/udp",
        "allow a.test",
    ]
    second = enforce(lab, code)
    assert second.stdout == first.stdout
    assert all("missing.test" in line for line in second.stderr.splitlines() if "denied" in line)
    more = """print(dial("www.test", 7000, socket.AF_INET), resolves("web.test"),
        dial("www.test", 1), dial("a.test"), dial("b.test"), dial("192.0.2.60", 123))"""
    assert enforce(lab, more).stdout == "connected False" + " EACCES" * 4 + "\n"


def test_file_is_whole_when_the_run_returns(lab):
    listen(lab)
    command = script(f"assert dial('{REMOTE}') == dial('{REMOTE6}') == 'connected'")
    twice = 'rm -f rules; b4ns-run --learn rules -- "$@"; b4ns-run --config rules -- "$@"'
    lab.host.run(["sh", "-ec", f"for i in 1 2 3 4 5; do {twice}; done", "sh", *command])
    assert rules(lab) == [f"allow {REMOTE}:7000/tcp", f"allow [{REMOTE6}]:7000/tcp"]


def test_every_name_of_an_address_is_allowed(lab):
    serve_names(lab, f"--host-record=twin.test,{REMOTE}")
    learn(lab, "resolves('twin.test'); dial('web.test', 7000, socket.AF_INET)")
    assert rules(lab) == ["allow twin.test:7000/tcp", "allow web.test:7000/tcp"]


def test_name_of_the_host_is_learnt_by_address(lab):
    """A rule by name would not open it."""
    serve_names(lab, f"--host-record=here.test,{lab.host.ipv4}")
    listener = lab.host.socket()
    listener.bind((lab.host.ipv4, 7000))
    listener.listen()
    code = "print(dial('here.test'), dial('web.test'))"
    assert learn(lab, code).stdout == enforce(lab, code).stdout == "connected connected\n"


@pytest.mark.parametrize(
    "labels", [[b"*", b"test"], [b"any"], [b"host"], [b"a\nallow any"], [b"10", b"0", b"0", b"1"]]
)
def test_name_that_would_mean_more_is_not_written(lab, labels):
    serve_names(lab, f"--address=/#/{REMOTE}", f"--address=/test/{REMOTE}")
    learn(lab, f"ask(*{labels}); dial('{REMOTE}')", "--events=events")
    assert '"name"' in (lab.dir / "events").read_text()
    assert rules(lab) == [f"allow {REMOTE}:7000/tcp"]


def test_run_that_reached_nothing_allows_nothing(lab):
    listen(lab)
    lab.write("rules", "allow any\n")
    code = f"print(dial('{REMOTE}'))"
    assert enforce(lab, code).stdout == "connected\n"
    learn(lab, f"dial('{REMOTE}'); dial('127.0.0.1')", f"--deny={REMOTE}")
    assert enforce(lab, code).stdout == "EACCES\n"


def test_routes_and_ports_are_left_to_their_flags(lab):
    listen(lab)
    flags = ["-p8080:80", f"--route=10.9.9.9:1={REMOTE}:7000"]
    code = "s = socket.create_server(('', 80)); print(dial('10.9.9.9', 1), dial('127.0.0.1', 80))"
    assert learn(lab, code, *flags).stdout == "connected connected\n"
    assert rules(lab) == ["deny any"]
    assert enforce(lab, code, *flags).stdout == "connected connected\n"


@pytest.mark.parametrize(
    ("words", "code"),
    [(["missing"], 127), (["-p8080:80", "true"], 125), (["--allow=:", "true"], 2), (["false"], 1)],
    ids=["command", "port", "usage", "control"],
)
def test_failed_start_leaves_the_file(lab, words, code):
    taken = lab.host.socket()
    taken.bind(("", 8080))
    lab.mkdir(lab.dir / "out")
    path = lab.write("out/rules", "allow 192.0.2.9\n")
    os.chown(path, UID, GID)
    path.chmod(0o640)
    assert lab.host.run(["b4ns-run", "--learn", path, *words], check=False).returncode == code
    assert rules(lab, path) == (["deny any"] if code == 1 else ["allow 192.0.2.9"])
    assert os.listdir(path.parent) == ["rules"] and path.stat().st_mode & 0o777 == 0o640


def test_rules_outlast_a_worker_and_a_killed_command(lab):
    process = lab.way("b4ns-run", ["--learn=rules", "--debug"]).spawn(connector(lab))
    worker = worker_of(process)
    assert try_connect(process) == "connected"
    os.kill(worker, signal.SIGKILL)
    wait_for_end(worker)
    (lab.dir / "rules").unlink(missing_ok=True)
    process.signal(signal.SIGTERM)
    assert process.popen.wait(30) == -signal.SIGTERM
    assert rules(lab) == [f"allow {REMOTE}:7000/tcp"]


def test_rules_can_go_to_standard_output(lab):
    output = lab.way("b4ns-run", ["--learn=/dev/stdout"]).run(script(f"dial('{REMOTE}')")).stdout
    assert output.splitlines()[1:] == [f"allow {REMOTE}:7000/tcp"]
