# SPDX-License-Identifier: MIT
"""The daemon's flags, socket, signals and names."""

import os
import signal
import subprocess

import harness
import pytest
from harness.observe import descriptors, status
from nerdctl import Daemon, answer, arguments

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


NET_BIND_SERVICE, SYS_MODULE = 1 << 10, 1 << 16


@pytest.mark.parametrize(
    ("mapping", "kept"),
    [
        (["--map-root-user"], NET_BIND_SERVICE),
        (["--map-current-user", "--keep-caps"], NET_BIND_SERVICE | SYS_MODULE),
    ],
    ids=["root", "ambient"],
)
def test_root_keeps_only_what_workers_need_and_a_user_what_was_granted(lab, mapping, kept):
    daemon = Daemon(lab, under=["unshare", *mapping])
    for pid in daemon.process.pid, daemon.start(daemon.spec())["pid"]:
        assert int(status(pid)["CapPrm"], 16) & (NET_BIND_SERVICE | SYS_MODULE) == kept
        assert int(status(pid)["CapEff"], 16) & NET_BIND_SERVICE
        assert (status(pid)["NoNewPrivs"] == "1") == (kept == NET_BIND_SERVICE)


def test_its_own_user_cannot_trace_it(lab, daemon):
    def traceable(pid):
        return os.stat(f"/proc/{pid}/mem").st_uid == harness.UID

    assert not traceable(daemon.process.pid)
    assert traceable(lab.host.spawn(["cat"]).pid)


def await_sleep(process):
    """One that spins never sleeps."""
    process.until(lambda: status(process.pid)["State"].startswith("S"), "its sleep")


@pytest.mark.uninstrumented("a sanitizer needs descriptors of its own")
def test_request_waits_for_a_descriptor_and_nothing_spins(lab, daemon):
    def limit(count):
        lab.host.run(["prlimit", f"--pid={daemon.process.pid}", f"--nofile={count}:"])

    await_sleep(daemon.process)
    limit(min(set(range(64)) - set(descriptors(daemon.process.pid))))
    daemon.connect()
    await_sleep(daemon.process)
    curl = daemon.begin("GET")
    daemon.process.expect("Too many open files")
    limit(64)
    assert answer(curl) == (200, [])
    assert daemon.process.stderr.count("cannot accept") == 1


def test_connection_past_the_limit_waits_for_its_turn(daemon):
    def sockets():
        return sum(link.startswith("socket:") for link in descriptors(daemon.process.pid).values())

    before = sockets()
    first, *_, last = (daemon.connect() for _ in range(256 + 1))
    last.sendall(b"GET /v1/bypass HTTP/1.1\r\nHost: a\r\n\r\n")
    daemon.process.until(lambda: sockets() >= before + 256, "256 connections")
    await_sleep(daemon.process)
    assert sockets() == before + 256
    first.close()
    assert last.recv(4096).startswith(b"HTTP/1.1 200")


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
    assert words[: words.index("--exit-fd=0")] == ["--default-config=false", *passed]


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ("--b4nn-executable=/missing", 1, "cannot run /missing"),
        ("--multinode", 2, "--multinode-etcd-address"),
        (" ".join(MULTINODE).replace("192.0.2.1", "nowhere"), 2, "'nowhere'"),
        ("serve", 2, "unexpected argument"),
    ],
)
def test_bad_flag_is_refused_at_the_start(lab, flags, code, message):
    process = lab.host.run(["b4nsd", *flags.split()], check=False)
    assert process.returncode == code and message in process.stderr
    assert not any(lab.runtime_dir.iterdir())


def test_version_and_man_page(lab):
    assert lab.host.run(["b4nsd", "--version"]).stdout.startswith("b4nsd version ")
    assert ".SH NAME" in (harness.installed("mandir") / "man1/b4nsd.1").read_text()


@pytest.mark.slow
def test_option_installs_the_names_of_bypass4netns(lab):
    build, prefix = lab.unique("build"), lab.unique("prefix")
    names = [prefix / "bin/bypass4netns", prefix / "bin/bypass4netnsd"]
    lab.env["LD_LIBRARY_PATH"] = str(prefix / "lib")

    def install(*options):
        subprocess.run(["meson", "setup", *options, build, harness.SOURCE], check=True)
        subprocess.run(["meson", "install", "--quiet", "-C", build], check=True)

    places = f"--prefix={prefix}", "--libdir=lib"
    install(*places, "--buildtype=plain", "-Dtests=disabled", "-Dman=disabled")
    assert (prefix / "bin/b4nsd").exists() and not any(name.exists() for name in names)
    install("--reconfigure", "-Dbypass4netns_names=true")
    for name in names:
        assert " version " in lab.host.run([name, "--version"]).stdout
    profile = lab.host.run([names[0], "--print-profile"]).stdout
    assert f'"{lab.runtime_dir}/bypass4netns.sock"' in profile
    daemon = Daemon(lab, program=names[1])
    daemon.start(daemon.spec())
