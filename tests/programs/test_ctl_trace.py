# SPDX-License-Identifier: MIT
"""b4nsctl trace: what it records, and what it leaves as it was."""

import signal

import pytest
from tracing import TRACE, analyze, python, records

# What happens to the TCP socket s, and its lines after the first. Python's own fcntl and
# ioctl calls are left out, and a capital letter marks another process.
SOCKET_HISTORIES = {
    "close": ("s.close()", "close"),
    "exit": ("", "exit"),
    "killed": ("os.kill(os.getpid(), 9)", "exit"),
    "thread": ("t = threading.Thread(target=s.listen); t.start(); t.join()", "listen exit"),
    "dup": ("n = libc.dup(s.fileno()); s.close(); libc.listen(n, 1)", "dup close listen exit"),
    "dup2-over-it": ("os.dup2(2, s.fileno()); s.close()", "dup2"),
    "close-range": ("libc.close_range(3, 99, 0)", "close_range"),
    "number-reused": ("s.close(); f = open('file', 'wb', 0); f.write(b'x')", "close"),
    "fork": ("os.wait() if os.fork() else s.listen()", "Fork Listen Exit exit"),
    "close-on-exec": ("os.execlp('true', 'true')", "execve"),
    "failed-exec": ("libc.execv(b'/', None); s.listen()", "listen exit"),
    "kept-on-exec": ("s.set_inheritable(True); os.execlp('true', 'true')", "exit"),
    "exec-in-thread": (
        "t = threading.Thread(target=os.execlp, args=['true'] * 2); t.start(); t.join()",
        "execve",
    ),
    "leader-exits-first": (
        """
def last():
    while "Z" not in open("/proc/self/stat").read().split(): pass
    s.listen(); os._exit(0)
threading.Thread(target=last).start(); libc.pthread_exit(0)""",
        "listen exit",
    ),
    "scm-rights": (
        """
a, b = socketpair(); send_fds(a, [b"x"], [s.fileno()]); s.close()
libc.listen(recv_fds(b, 1, 1)[1][0], 1)""",
        "pass close receive listen exit",
    ),
}


@pytest.mark.parametrize("name", SOCKET_HISTORIES)
def test_follows_a_socket(lab, name):
    script, expected = SOCKET_HISTORIES[name]
    lab.host.run([*TRACE, *python(f"s = socket()\n{script}\nos._exit(0)")], check=False)
    first, *rest = (r for r in records(lab) if r.get("protocol") == "TCP")
    assert (first["call"], {r["socket"] for r in rest}) == ("socket", {first["socket"]})
    seen = [r["call"] if r["pid"] == first["pid"] else r["call"].capitalize() for r in rest]
    assert [call for call in seen if call not in ("fcntl", "ioctl")] == expected.split()
    assert records(lab)[-1] == {"event": "end"}


def test_inherited_socket_is_recorded(lab):
    sock = lab.host.socket()
    lab.host.run([*TRACE, "true"], pass_fds=[sock.fileno()])
    assert [r.get("call") for r in records(lab)] == ["inherit", "exit", None]


def test_records_no_data_keys_or_arguments(lab):
    script = """
a, b = socketpair(); a.send(b"hunter2"); a.sendmsg([b"hunter2"]); b.recv(99)
socket().setsockopt(IPPROTO_TCP, 33, b"hunter2hunter2..")  # TCP_FASTOPEN_KEY"""
    lab.host.run([*TRACE, *python(script)])
    assert [r["result"] for r in records(lab) if r.get("class") == "communication"] == [7, 7, 14]
    assert [r.get("value") for r in records(lab) if r.get("length") == 16] == [None]
    text = (lab.dir / "trace").read_text()
    assert "hunter" not in text and b"hunter".hex() not in text


@pytest.mark.parametrize(
    ("script", "note"),
    [("libc.syscall(425, 0, 0)", "io_uring"), ("libc.prctl(4, 0); socket()", "unreadable")],
)
def test_says_what_it_cannot_see(lab, script, note):
    lab.host.run([*TRACE, *python(script)])
    assert list(analyze(lab)["notes"]) == [note]


def test_command_keeps_its_surroundings(lab):
    command = ["sh", "-c", "cat; ls /proc/self/fd; grep ^Sig[BI] /proc/self/status >&2; exit 7"]
    native, traced = (lab.host.run([*w, *command], input="in", check=False) for w in ([], TRACE))
    assert (traced.stdout, traced.stderr, traced.returncode) == (native.stdout, native.stderr, 7)


def test_lines_appear_at_once_and_signals_are_passed_on(lab):
    tracer = lab.host.spawn([*TRACE, *python("s = socket(); os.write(1, b'ready'); input()")])
    tracer.expect("ready")
    assert [r["call"] for r in records(lab)] == ["socket"]
    assert tracer.stop().returncode == -signal.SIGTERM
    assert records(lab)[-1] == {"event": "end"}


def test_job_control_stops_and_continues_a_process(lab):
    script = """
import select
r, w = os.pipe()
if not (child := os.fork()):
    os.kill(os.getpid(), 19); os.write(w, b"x"); os._exit(0)
print(os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]), select.select([r], [], [], 0.2)[0])
os.kill(child, 18); print(os.read(r, 1))"""
    assert lab.host.run([*TRACE, *python(script)]).stdout == "True []\nb'x'\n"


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "no subcommand"),
        (["tarce"], 2, "'tarce' is not a subcommand"),
        (["trace", "true"], 2, "needs -o FILE"),
        (["trace", "-p", "80:80", "true"], 2, "unknown flag '-p'"),
        (["trace", "-o", "trace"], 2, "no command"),
        (["trace", "-o", "no/trace", "echo", "ran"], 125, "cannot create no/trace"),
        (["trace", "-o", "/dev/full", "echo", "ran"], 125, "No space left"),
        (["trace", "-o", "trace", "/etc/passwd"], 126, "Permission denied"),
        (["trace", "-o", "trace", "absent"], 127, "cannot run 'absent'"),
        (["analyze"], 2, "one trace file"),
        (["analyze", "a", "b"], 2, "one trace file"),
        (["analyze", "absent"], 1, "cannot open absent"),
        (["analyze", "."], 1, "Is a directory"),
    ],
)
def test_failure_is_explained(lab, words, status, message):
    result = lab.host.run(["b4nsctl", *words], check=False)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr
