# SPDX-License-Identifier: MIT
"""b4ns-run's closing summary, and the parent that stays to print it."""

import os
import pty
import shlex
import signal

import pytest
from harness import wait_until
from harness.observe import children, python, status, wait_for_end
from recording import REMOTE, REMOTE6, script, serve_names
from test_run import close_standard, ignore_children, unusual_state

RULES = ["--deny=192.0.2.99"]


def summary(process):
    """The lines after the heading."""
    return process.stderr.partition("what was refused")[2].splitlines()[1:]


def flags_in(process):
    return [word for line in summary(process) for word in shlex.split(line.split(": ", 2)[2])]


def test_flags_of_the_summary_allow_what_was_refused(lab):
    serve_names(lab, f"--host-record=other.test,{lab.remote.ipv4}")
    code = f"""
print(dial("{REMOTE6}"), dial("{REMOTE6}"), dial("web.test", 7000, socket.AF_INET),
      resolves("other.test"))
send("{REMOTE}", 123); send("224.0.0.251", 5353)
"""
    flags = ["--allow=web.test:1"]
    refused = lab.way("b4ns-run", flags).run(script(code))
    assert refused.stdout == "EACCES EACCES EACCES False\n"
    assert summary(refused)[:3] == [
        f"b4ns-run:   connect by python3, 2 times: --allow '[{REMOTE6}]:7000/tcp'",
        "b4ns-run:   connect by python3: --allow web.test:7000/tcp",
        "b4ns-run:   lookup by python3: --allow other.test",
    ]
    assert flags_in(refused)[6:] == ["--allow", "web.test:123/udp"]
    allowed = lab.way("b4ns-run", flags + flags_in(refused)).run(script(code))
    assert (allowed.stdout, allowed.stderr) == ("connected connected connected True\n", "")


def test_search_domains_and_reverse_lookups_are_left_out(lab):
    serve_names(lab)
    lab.resolv_conf("nameserver 127.0.0.53\nsearch corp.test lan.\noptions ndots:5\n")
    code = f"""
assert resolves("web.test") and not resolves("other.test") and not resolves("db.corp.test.")
socket.getnameinfo(("{REMOTE}", 0), 0)
"""
    process = lab.way("b4ns-run", ["--allow=web.test", "--events=events"]).run(script(code))
    for name in "web.test.lan", "other.test.corp.test", "in-addr.arpa":
        assert name in (lab.dir / "events").read_text()
    assert flags_in(process) == ["--allow", "other.test", "--allow", "db.corp.test"]


def test_summary_is_short(lab):
    code = f"for port in range(1, 400): dial('{REMOTE}', port)"
    *lines, last = summary(lab.way("b4ns-run", [f"--deny={REMOTE}"]).run(script(code)))
    assert len(lines) == 10 and "ahead of the --deny" in lines[0]
    assert "and more" in last


@pytest.mark.parametrize("wanted", [True, False])
def test_without_a_summary_the_command_is_the_same_process(lab, wanted):
    way = lab.way("b4ns-run", [f"--deny={REMOTE}", f"--summary={wanted}"])
    process = way.run(script(f"dial('{REMOTE}'); print(os.getpid())"))
    assert (int(process.stdout) != process.pid) == bool(summary(process)) == wanted


@pytest.mark.parametrize("prepare", [unusual_state, ignore_children, close_standard])
def test_state_reaches_the_command(lab, prepare):
    for command in (
        ["grep", "-E", "^(Umask|Uid|Gid|Sig[PBIC]|ShdPnd|CapEff)", "/proc/self/status"],
        ["ls", "/proc/self/fd"],
    ):
        ways = lab.way("native"), lab.way("b4ns-run", RULES)
        native, ours = (way.run(command, preexec_fn=prepare) for way in ways)
        assert (ours.stdout, ours.stderr) == (native.stdout, "")


@pytest.mark.parametrize(("text", "code"), [("exit 42", 42), ("kill $$", -15), ("kill -9 $$", -9)])
def test_exit_status(lab, text, code):
    process = lab.way("b4ns-run", RULES).run(["sh", "-c", text], check=False)
    assert (process.returncode, process.stderr) == (code, "")


def test_signals_reach_the_command(lab):
    numbers = [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGRTMIN]
    code = f"""
numbers = {[int(number) for number in numbers]}
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print("started")
while True: print("got", int(signal.sigwait(numbers)), ".")
"""
    process = lab.way("b4ns-run", RULES).spawn(python(code)).expect("started")
    for number in numbers:
        process.signal(number)
        process.expect(f"got {int(number)} .")
    (command,) = children(process.pid)
    process.signal(signal.SIGKILL)
    wait_for_end(command)


def test_terminal_interrupts_once_and_stops_the_job(lab):
    code = """
wanted = [signal.SIGINT, signal.SIGUSR1]
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("started", os.getppid())
while (number := signal.sigwait(wanted)) == signal.SIGINT: print("caught")
"""
    job = shlex.join(["b4ns-run", *RULES, *python(code)])
    master, slave = pty.openpty()
    with open(master, "wb", buffering=0) as keyboard, open(slave) as terminal:
        text = f"{job}\necho stopped $?; read line; fg >/dev/null; echo ended $?"
        shell = lab.host.spawn(["setsid", "-wc", "sh", "-mc", text], stdin=terminal)
        parent = int(
            shell.until(lambda: shell.stdout.endswith("\n") and shell.stdout, "it").split()[1]
        )
        keyboard.write(b"\x03")
        shell.expect("caught")
        keyboard.write(b"\x1a")
        shell.expect(f"stopped {128 + signal.SIGTSTP}")
        keyboard.write(b"\n")
        wait_until(lambda: not status(parent)["State"].startswith("T"), "the job to go on")
        # The parent takes the lower number first, so a second SIGINT would have come before this.
        os.kill(parent, signal.SIGUSR1)
        assert shell.expect("ended 0").stdout.count("caught") == 1


def test_socket_activation_names_the_command(lab):
    check = "[ $LISTEN_PID = $$ ]"
    lab.host.run(["sh", "-c", f"LISTEN_PID=$$ exec b4ns-run {RULES[0]} sh -c '{check}'"])
