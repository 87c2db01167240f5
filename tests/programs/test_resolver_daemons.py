# SPDX-License-Identifier: MIT
"""With --dns=false or rules by name, no daemon of the host looks up a name for the command."""

import errno
import os
import select
import shutil
import socket
import struct
from pathlib import Path

import pytest
from conformance.datagrams import Guest
from harness import sandbox, wait_until
from harness.observe import python
from isolation.syscall_agent import BYSTANDER, I386, THREAD, Racer, SyscallAgent, unix_sockaddr
from recovery.crash_target import CrashTarget, replace_worker
from resolving import NAME, allow_low_ports, start_resolver

CLOSED = ["--dns=false", "--deny=any"]
NSCD = "/run/nscd/socket"
SOCKETS = [
    NSCD,
    "/run/systemd/resolve/io.systemd.Resolve",
    "/run/dbus/system_bus_socket",
    "/run/avahi-daemon/socket",
    "/run/mdnsd",
    "/run/samba/winbindd/pipe",
    "/run/winbindd/pipe",
    "/run/nslcd/socket",
    "/var/lib/sss/pipes/nss",
]
# The control has the relay, and no guard.
with_control = pytest.mark.parametrize("guarded", [False, True], ids=["control", "guarded"])


def way_of(lab, guarded, **options):
    return lab.way("b4ns-run", CLOSED if guarded else ["--deny=any"], **options)


def make_directory(lab, path):
    """In the lab's own /run or /var/lib, for the length of the test."""
    path = Path(path)
    if path.is_relative_to("/var/lib"):
        lab.cleanup.enter_context(sandbox.hidden("/var/lib"))
    missing = [p for p in (path, *path.parents) if not p.exists()]
    path.mkdir(parents=True, exist_ok=True)
    if missing:
        lab.cleanup.callback(shutil.rmtree, missing[-1], ignore_errors=True)
    return path


def listen(lab, path):
    path = Path(path)
    make_directory(lab, path.parent)
    sock = lab.host.socket(socket.AF_UNIX)
    sock.bind(str(path))
    lab.cleanup.callback(path.unlink, missing_ok=True)
    path.chmod(0o666)
    sock.listen(1024)
    return sock


def was_reached(sock):
    return bool(select.select([sock], [], [], 0)[0])


def connect(guest, path):
    return guest(f"s = socket(AF_UNIX); s.connect({path!r})")


@with_control
@pytest.mark.parametrize("path", SOCKETS)
def test_socket_is_denied(lab, path, guarded):
    guest = Guest(way_of(lab, guarded).spawn).do("pass")
    daemon = listen(lab, path)
    assert connect(guest, path) == ("EACCES" if guarded else None)
    assert was_reached(daemon) != guarded


@with_control
def test_other_spellings(lab, guarded):
    guest = Guest(way_of(lab, guarded).spawn).do("pass")
    daemon = listen(lab, NSCD)
    (lab.dir / "s").symlink_to(NSCD)
    os.link(NSCD, lab.dir / "hard")
    guest.do(f"fd = os.open('{NSCD}', os.O_PATH); os.dup2(fd, 99)")
    spellings = ["/var/run/nscd/socket", "//run/nscd/../nscd/./socket", "s", "hard", "/dev/fd/99"]
    for path in [*spellings, f"/proc/self/root{NSCD}", NSCD.rjust(107, "/")]:
        assert connect(guest, path) == ("EACCES" if guarded else None), path
    assert connect(guest.do("os.chdir('/run/nscd')"), "socket") == ("EACCES" if guarded else None)
    assert was_reached(daemon) != guarded


@with_control
@pytest.mark.parametrize("how", ["threaded", "i386", "socketcall", "unterminated"])
def test_other_calls(lab, how, guarded):
    agent = SyscallAgent(lab, way_of(lab, guarded).spawn)
    sock = agent.socket(socket.AF_UNIX)
    daemon = listen(lab, NSCD)
    to = unix_sockaddr(NSCD.rjust(108, "/"))[:-1] if how == "unterminated" else unix_sockaddr(NSCD)
    args = sock, agent.put(to), len(to)
    if how == "socketcall":
        result = agent.call("socketcall", 3, struct.pack("3I", *args), entry=I386)
    else:
        options = {"threaded": {"racer": BYSTANDER}, "i386": {"entry": I386}}.get(how, {})
        result = agent.call("connect", *args, **options)
    assert (result, was_reached(daemon)) == ((-errno.EACCES, False) if guarded else (0, True))


@with_control
def test_path_that_changes_during_the_call(lab, guarded):
    agent = SyscallAgent(lab, way_of(lab, guarded).spawn)
    harmless, forbidden = unix_sockaddr("other"), unix_sockaddr("nscd_")
    where = agent.put(harmless)
    other, daemon = listen(lab, lab.dir / "other"), listen(lab, NSCD)
    (lab.dir / "nscd_").symlink_to(NSCD)
    words = struct.unpack("2Q", harmless + forbidden)
    for iteration in range(100):
        sock = agent.socket(socket.AF_UNIX)
        memory = where, *(words if iteration % 2 else reversed(words))
        racer = Racer(THREAD, memory, flips=10**5, pause_ns=iteration % 20 * 2000)
        agent.call("connect", sock, where, len(harmless), racer=racer)
        agent.must("close", sock)
    assert (was_reached(other), was_reached(daemon)) == (True, not guarded)


def test_successor_denies_too_and_the_log_says_why(lab):
    targets = []

    def spawn(argv):
        targets.append(CrashTarget(lab, "b4ns-run", argv, CLOSED))
        return targets[0].process

    guest = Guest(spawn).do("pass")
    listen(lab, NSCD)
    replace_worker(targets[0])
    assert connect(guest, NSCD) == "EACCES"
    targets[0].log.expect(f"connect to {NSCD} is denied")


OTHER_SOCKETS = """
import errno, pwd, grp, struct
def attempt(path, kind=socket.SOCK_STREAM):
    s = socket.socket(socket.AF_UNIX, kind)
    code = s.connect_ex(path)
    peer = not code and (s.getpeername(), s.getsockopt(1, socket.SO_PEERCRED, 12)[4:])
    print(path, errno.errorcode.get(code), peer)
own = socket.socket(socket.AF_UNIX)
own.bind("\\0own")
own.listen()
for path in "open", os.path.abspath("open"), "private", "file", "file/x", "gone", "loop", "\\0own":
    attempt(path)
print(struct.unpack("3i", own.accept()[0].getsockopt(1, socket.SO_PEERCRED, 12))[1:])
attempt("open", socket.SOCK_DGRAM)
print(socket.socket(socket.AF_NETLINK, socket.SOCK_RAW).connect_ex((0, 0)))
print(pwd.getpwnam("lab"), grp.getgrnam("lab"), socket.gethostbyname("localhost"))
"""


def test_other_sockets_and_lookups_in_files_work_as_before(lab):
    listen(lab, lab.dir / "open"), listen(lab, lab.dir / "private"), lab.write("file", "")
    (lab.dir / "private").chmod(0o600)
    (lab.dir / "loop").symlink_to("loop")
    before, after = (way_of(lab, g).run(python(OTHER_SOCKETS)).stdout for g in (False, True))
    assert "open None" in before
    assert after == before


@pytest.mark.slow
@with_control
def test_nested_bubblewrap(lab, guarded):
    """Its root has no /proc, and shows the sockets under other names."""
    bwrap = [unpacked() / "usr/bin/bwrap", "--unshare-all", "--ro-bind", "/usr", "/usr"]
    for name in "lib", "lib64":
        bwrap += ["--symlink", f"usr/{name}", f"/{name}"]
    bwrap += ["--bind", NSCD, "/nscd", "--bind", lab.dir / "other", "/other"]
    listen(lab, lab.dir / "other")
    listen(lab, NSCD)
    guest = Guest(lambda argv: way_of(lab, guarded).spawn([*bwrap, *argv]))
    assert connect(guest, "/other") is None
    assert connect(guest, "/nscd") == ("EACCES" if guarded else None)


def unpacked():
    return sandbox.fetched("resolvers", "tests/run --slow")


def start_nscd(lab):
    make_directory(lab, "/run/nscd")
    conf = lab.write("nscd.conf", "enable-cache hosts yes\npersistent hosts no\n")
    daemon = lab.host.spawn(["nscd", "--foreground", "--config-file", conf], root=True)
    daemon.until(Path(NSCD).exists, "its socket")
    return daemon, "/run/nscd", [], {}


def start_resolved(lab):
    """It takes its server from /etc/resolv.conf."""
    root, directory = unpacked(), make_directory(lab, "/run/systemd/resolve")
    os.chown(directory, sandbox.UID, sandbox.GID)
    libraries = next(root.glob("usr/lib/*-linux-gnu"))
    env = {"LD_LIBRARY_PATH": f"{libraries}:{libraries}/systemd"}
    # It insists on dropping capabilities, so it must have some.
    capable = ["unshare", "--map-current-user", "--keep-caps"]
    allow_low_ports(lab.host)
    daemon = lab.host.spawn([*capable, root / "lib/systemd/systemd-resolved"], env=env)
    daemon.until((directory / "io.systemd.Resolve").exists, "its socket")
    return daemon, directory, ["--service=resolve"], env


@pytest.mark.slow
@with_control
@pytest.mark.parametrize("start_daemon", [start_nscd, start_resolved])
def test_real_daemon_that_starts_later_and_restarts(lab, start_daemon, guarded):
    server = start_resolver(lab, lab.remote.ipv4, "--log-queries")
    # The control's relay is out of reach from there, so a query can only be the daemon's.
    unrelayed = ["unshare", "--net", "--map-current-user"]
    spawn = way_of(lab, guarded).spawn
    guest = Guest(lambda argv: spawn([*unrelayed, *argv])).do("import subprocess")
    for iteration in "first", "second":
        daemon, directory, options, env = start_daemon(lab)
        name = f"{iteration}.{NAME}"
        argv = ["/usr/bin/getent", *options, "ahosts", name]
        guest.do(f"subprocess.run({argv}, env={env})")
        # The daemon works, and by now the server has logged any earlier query.
        lab.host.run([*argv[:-1], f"host-{iteration}.test"], env=env, check=False)
        wait_until(
            lambda iteration=iteration: f"host-{iteration}.test" in server.stderr,
            "the host's query",
        )
        assert (name in server.stderr) != guarded
        daemon.stop()
        shutil.rmtree(directory)


@pytest.mark.slow
@with_control
@pytest.mark.parametrize("start_daemon", [start_nscd, start_resolved])
def test_rules_by_name_hold_and_work_beside_a_real_daemon(lab, start_daemon, guarded):
    server = start_resolver(lab, lab.remote.ipv4, "--log-queries")
    _, _, options, env = start_daemon(lab)
    options = ["--service=resolve [!UNAVAIL=return] dns"] * len(options)
    way = lab.way("b4ns-run", [f"--allow={NAME if guarded else lab.remote.ipv4}"])
    found = way.run(["getent", *options, "ahosts", "secret.test", NAME], env=env, check=False)
    assert lab.remote.ipv4 in found.stdout
    wait_until(lambda: NAME in server.stderr, "the allowed query")
    assert ("secret.test" in server.stderr) != guarded
