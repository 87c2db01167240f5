# SPDX-License-Identifier: MIT
"""What b4ns's own processes may do, and what they leave within others' reach.

That a container cannot trace them is in isolation/test_guards.py.
"""

import contextlib
import json
import os
import shutil
import signal
import socket
import stat

import pytest
from engines.tasks import Task
from harness import CONFINED, UID, installed, sandbox, wait_until
from harness.building import script_as_helper
from harness.observe import PYTHON, child_named, keeper_of, python, status, worker_of

with_allowlists = pytest.mark.uninstrumented("these builds have no allowlists")
DAC_OVERRIDE, NET_BIND_SERVICE, NET_ADMIN, SYS_PTRACE = (1 << bit for bit in (1, 10, 12, 19))
OWN_FILTERS = int(status("self")["Seccomp_filters"])

# Beside a second thread, a Unix bind is a namespace helper's.
BUSY = """
import threading
threading.Thread(target=signal.pause, daemon=True).start()
listener = socket.create_server(("", 80))
socket.socket(socket.AF_UNIX).bind("/tmp/a name as long as an address")
input("ready")
"""


def confinement(pid):
    """Effective capabilities, no_new_privs, allowlists, and whether its uid may trace it."""
    fields = status(pid)
    return (
        int(fields["CapEff"], 16),
        fields["NoNewPrivs"] == "1",
        int(fields["Seccomp_filters"]) - OWN_FILTERS,
        os.stat(f"/proc/{pid}/mem").st_uid == UID,
    )


@with_allowlists
def test_each_lasting_process_is_confined(lab):
    way = lab.way("crun", ["--debug", "--handle-c2c-connections"], network=lab.bridge().attach())
    way.spawn(python(BUSY), metadata="-p8080:80").expect("ready")
    worker = worker_of(way.supervisor.process)
    probe, nshelper = (child_named(worker, f"b4ns-{name}") for name in ("probe", "deputy"))
    wait_until(lambda: list(lab.runtime_dir.glob("b4ns/neighbours/*.json")), "the probe's entry")

    assert confinement(way.supervisor.process.pid)[1:] == (False, 0, True)  # the control
    assert confinement(keeper_of(worker)) == confinement(worker) == (0, True, 1, False)
    for pid, capabilities in (probe, 0), (nshelper, NET_BIND_SERVICE):  # the latter, its caller's
        assert confinement(pid)[:3] == (capabilities, True, 2)
    assert int(status(probe)["CapPrm"], 16) == 0


def helper(name):
    return installed("libexecdir") / "b4ns" / name


@with_allowlists
@pytest.mark.parametrize(
    ("name", "capabilities"),
    [
        ("b4ns-memopen", DAC_OVERRIDE | SYS_PTRACE),
        ("b4ns-dns", DAC_OVERRIDE | NET_BIND_SERVICE | NET_ADMIN),
    ],
)
def test_brief_helper_is_confined_when_it_answers(lab, name, capabilities):
    """It is held there by a full socket."""
    inside = lab.way("b4ns-run", ["--dns=false"]).spawn(python("input('ready')")).expect("ready")
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs, open(f"/proc/{inside.pid}/ns/net") as network:
        socket.send_fds(ours, [b"."], [network.fileno()])
        with contextlib.suppress(BlockingIOError):
            while theirs.send(b".", socket.MSG_DONTWAIT):
                pass
        process = lab.host.spawn([helper(name), inside.pid], stdin=theirs, stdout=theirs)
        process.until(
            lambda: confinement(process.pid)[:3] == (capabilities, True, 1), "confinement"
        )
        assert int(status(process.pid)["CapPrm"], 16) == capabilities


UNLISTED = f"""#!{PYTHON} -S
import errno, os
try:
    os.getpriority(os.PRIO_PROCESS, 0)
    print("unlisted call: allowed")
except OSError as error:
    print("unlisted call:", errno.errorcode[error.errno])
"""


@with_allowlists
def test_what_a_worker_starts_cannot_make_an_unlisted_call(lab):
    """A supervisor that is moved finds its helpers beside itself."""
    moved = lab.mkdir(lab.dir / "bin")
    shutil.copy(installed("bindir") / "b4ns-supervisor", moved)
    fake_helper = script_as_helper(lab, moved / "b4ns-dns", UNLISTED)
    assert "allowed" in lab.host.run([fake_helper]).stdout
    lab.env["PATH"] = f"{moved}:{lab.env['PATH']}"
    way = lab.way("crun")
    way.run(python("socket.socket().connect_ex(('127.0.0.1', 1))"))
    way.supervisor.process.expect("unlisted call: ENOSYS")


LIST_DESCRIPTORS = ["sh", "-c", "ls /proc/$$/fd; :"]


@pytest.mark.parametrize("way", CONFINED)
def test_container_has_no_descriptor_of_ours(lab, way):
    way = lab.way(way, ["-p8080:80", "--config", lab.write("rules", "")])
    assert way.run(LIST_DESCRIPTORS).stdout.split() == ["0", "1", "2"]
    assert "7" in way.run(["sh", "-c", 'exec "$@" 7<&0', "sh", *LIST_DESCRIPTORS]).stdout.split()
    if way.supervisor:
        assert way.spawn(["cat"]).exec(LIST_DESCRIPTORS).stdout.split() == ["0", "1", "2"]


def open_to_others(lab):
    files = [lab.runtime_dir / "b4ns", *lab.runtime_dir.glob("b4ns/**/*")]
    return {path.name: bool(stat.S_IMODE(path.lstat().st_mode) & 0o077) for path in files}


def unmasked():
    os.umask(0)


@with_allowlists
@pytest.mark.slow
def test_b4ns_oci_leaves_nothing_within_reach(lab):
    podman = lab.podman("b4ns-oci")
    argv = ["run", "--rm", "-i", *podman.image(), "sh", "-c", "ls /proc/$$/fd; echo ready; cat"]
    process = podman.spawn(argv, preexec_fn=unmasked).expect("ready")
    assert process.stdout.split() == ["0", "1", "2", "ready"]
    files = open_to_others(lab)
    assert any(name.startswith("oci-") for name in files) and not any(files.values())

    def watchers():
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return [confinement(pid)[:3] for pid in pids if status(pid).get("Name") == "b4ns-oci"]

    wait_until(lambda: watchers() == [(0, True, 1)], "a confined watcher")


@pytest.mark.slow
def test_the_watcher_can_kill_a_refused_container_of_another_uid(lab):
    """A moved b4ns-oci finds this crun beside itself, which hands over under a wrong id."""
    tree = lab.dir / "tree"
    shutil.copytree(sandbox.staged("bindir").parent, tree, symlinks=True)
    crun = tree / "bin/crun"
    crun.write_text(
        '#!/bin/bash\n[ "$1" = features ] || set -- "${@:1:$#-1}" other\n'
        f'exec {shutil.which("crun")} "$@"\n'
    )
    crun.chmod(0o755)
    job = Task(lab, lab.host.engine, tree / "bin/b4ns-oci-crun", ["sleep", "5"])
    job.config["process"]["user"] = {"uid": 1, "gid": 1}
    job.file.write_text(json.dumps(job.config))
    process = job.call("run", f"--bundle={job.bundle}", job.id, check=False)
    assert process.returncode == 128 + signal.SIGKILL, process.stderr
    assert "that of container 'other'" in (job.bundle / "b4ns.log").read_text()


def test_runtime_files_are_private_whatever_the_umask(lab):
    argv = ["b4ns-supervisor", "--debug", "--handle-c2c-connections"]
    lab.host.spawn(["b4ns-run", *python("input('ready')")], preexec_fn=unmasked).expect("ready")
    lab.host.spawn(argv, preexec_fn=unmasked).expect("listening")
    profile = json.loads(lab.host.run([*argv, "--print-profile"]).stdout)
    lab.container(
        "crun", python(BUSY), profile, metadata="-p8080:80", network=lab.bridge().attach()
    )
    wait_until(lambda: list(lab.runtime_dir.glob("b4ns/neighbours/*.json")), "the probe's entry")
    files = open_to_others(lab)
    assert {name.partition(".")[2] for name in files} >= {"sock", "lock", "json"}
    assert not any(files.values())
    lab.host.run(["touch", lab.runtime_dir / "b4ns/control"], preexec_fn=unmasked)
    assert open_to_others(lab)["control"]


SUPERVISOR = ["b4ns-supervisor", "--handle-c2c-connections", "--exit-fd=0"]
RUN = ["b4ns-run", "true"]


@pytest.mark.parametrize(
    ("argv", "name"),
    [
        (SUPERVISOR, "b4ns"),
        (SUPERVISOR, "b4ns/neighbours"),
        (SUPERVISOR, "b4ns/supervisor.sock"),
        (RUN, "b4ns"),
        (RUN, "b4ns/status"),
    ],
)
def test_link_in_the_runtime_directory_is_not_followed(lab, argv, name):
    path, elsewhere = lab.runtime_dir / name, lab.mkdir(lab.dir / "elsewhere", 0o700)
    if not path.parent.exists():
        lab.mkdir(path.parent, 0o700)
    path.symlink_to(elsewhere / "socket" if path.suffix else elsewhere)
    os.utime(elsewhere, (0, 0))
    process = lab.host.run(argv, check=False)
    assert elsewhere.stat().st_mtime == 0 and path.is_symlink()
    if argv == SUPERVISOR:  # b4ns-run does without its status entry
        assert process.returncode == 1 and name in process.stderr
    path.unlink()
    os.utime(path.parent, (0, 0))
    lab.host.run(argv)
    assert path.parent.stat().st_mtime != 0  # without the link, the name is used
