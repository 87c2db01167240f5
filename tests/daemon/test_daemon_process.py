# SPDX-License-Identifier: MIT
"""The daemon's flags, socket, signals and names."""

import signal
import subprocess

import harness
import pytest
from nerdctl import Daemon, arguments

SHORTCUTS = "--handle-c2c-connections"
MULTINODE = [
    "--multinode=true",
    "--multinode-etcd-address=http://127.0.0.1:2379",
    "--multinode-host-address=192.0.2.1",
]


def test_socket_is_private(lab):
    path = lab.dir / "shared.sock"
    lab.host.spawn(["b4nsd", "--socket", path], umask=0).expect("listening on")
    curl = ["curl", "-sS", "--unix-socket", path, "http://b4nsd/v1/bypass"]
    stranger = {"user": 65534, "group": 65534, "check": False}
    assert lab.host.run(curl).stdout == "[]"
    assert lab.host.run(curl, **stranger).returncode == 7
    path.chmod(0o777)
    assert lab.host.run(curl, **stranger).stdout == "[]"


def test_live_socket_is_kept(lab, daemon):
    second = lab.host.run(["b4nsd"], check=False)
    assert second.returncode == 1 and "another process is listening" in second.stderr
    assert daemon.listed() == []


def test_successor_of_a_killed_daemon_starts_afresh(lab, daemon):
    spec = daemon.spec()
    daemon.start(spec)
    daemon.process.kill()
    harness.wait_until(lambda: not any(daemon.files.iterdir()), "the supervisor's end")
    assert daemon.socket.is_socket()
    Daemon(lab).start(spec)


def test_reload_and_stop(lab):
    pid_file, log = lab.dir / "pid", lab.dir / "log"
    daemon = Daemon(lab, "--pid-file", pid_file, f"--log-file={log}", "--com-socket=/unused")
    started = daemon.start(daemon.spec())
    daemon.process.signal(signal.SIGHUP)
    assert daemon.listed() == [started]
    assert pid_file.read_text() == str(daemon.process.pid) and "listening" in log.read_text()
    assert daemon.process.stop().returncode == 0
    assert not (pid_file.exists() or daemon.socket.exists() or any(daemon.files.iterdir()))


@pytest.mark.parametrize(
    ("flags", "passed"),
    [
        ([], []),
        (["--debug", "--multinode=false"], ["--debug"]),
        ([SHORTCUTS], [f"{SHORTCUTS}=true"]),
        ([SHORTCUTS, "--tracer"], [f"{SHORTCUTS}=true"]),
        ([SHORTCUTS, "--tracer=false"], [f"{SHORTCUTS}=true", "--tracer=false"]),
        (MULTINODE, MULTINODE),
    ],
)
def test_mode_flags_are_passed_on(lab, flags, passed):
    daemon = Daemon(lab, *flags)
    words = arguments(daemon.start(daemon.spec())["pid"])
    assert words[: words.index("--exit-fd=0")] == passed


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--b4nn-executable=/missing", 1, "cannot run /missing"),
        ("--multinode", 2, "--multinode-etcd-address"),
        (" ".join(MULTINODE).replace("192.0.2.1", "nowhere"), 2, "'nowhere'"),
        ("serve", 2, "unexpected argument"),
    ],
)
def test_bad_flag_is_refused_at_the_start(lab, flags, status, message):
    process = lab.host.run(["b4nsd", *flags.split()], check=False)
    assert process.returncode == status and message in process.stderr
    assert not any(lab.runtime_dir.iterdir())


def test_version_and_man_page(lab):
    assert lab.host.run(["b4nsd", "--version"]).stdout.startswith("b4nsd version ")
    assert ".SH NAME" in (harness.installed("mandir") / "man1/b4nsd.1").read_text()


@pytest.mark.full
def test_option_installs_the_names_of_bypass4netns(lab):
    build, prefix = lab.unique("build"), lab.unique("prefix")
    names = [prefix / "bin/bypass4netns", prefix / "bin/bypass4netnsd"]

    def install(*options):
        subprocess.run(["meson", "setup", *options, build, harness.SOURCE], check=True)
        subprocess.run(["meson", "install", "--quiet", "-C", build], check=True)

    install(f"--prefix={prefix}", "--buildtype=plain", "-Dtests=disabled", "-Dman=disabled")
    assert (prefix / "bin/b4nsd").exists() and not any(name.exists() for name in names)
    install("--reconfigure", "-Dbypass4netns_names=true")
    for name in names:
        assert " version " in lab.host.run([name, "--version"]).stdout
    profile = lab.host.run([names[0], "--print-profile"]).stdout
    assert f'"{lab.runtime_dir}/bypass4netns.sock"' in profile
    daemon = Daemon(lab, program=names[1])
    daemon.start(daemon.spec())
