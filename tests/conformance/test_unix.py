# SPDX-License-Identifier: MIT
"""Unix sockets behave as without b4ns: the cases of unix_cases.py, with the kernel as judge."""

import json
import shutil
from pathlib import Path

import pytest

ROOT_CAPS = ["CAP_SETUID", "CAP_SETGID", "CAP_CHOWN", "CAP_FOWNER", "CAP_DAC_OVERRIDE"]

NSHELPER_DIFFERS = {
    "peer-pids": "SO_PEERCRED shows the pid of the process that made the call",
    "connect-twice": "a repeated connect cannot be told from one that a signal restarted",
    **{
        f"reported-{name}": "the namespace helper has to spell /proc/self as /proc/PID"
        for name in ["proc-self-fd", "proc-self-cwd", "proc-thread-self-fd", "dev-fd"]
    },
}


def command(lab, threads, group):
    script = shutil.copy(Path(__file__).with_name("unix_cases.py"), lab.dir)
    return ["/usr/bin/python3", script, threads, group]


def observe(lab, setup, argv, **options):
    """What the cases see natively, which for a container is with no filter, and under b4ns."""
    if setup["name"] == "b4ns-run":
        native = lab.host.run(argv)
    else:
        native = lab.container("crun", argv, None, **options).wait(check=True)
    return json.loads(native.stdout), json.loads(lab.way(**setup, **options).run(argv).stdout)


def assert_same(native, ours):
    # A bare errno would mean that a case did not get as far as what it is about.
    assert not {name: seen for name, seen in native.items() if isinstance(seen, str)}
    assert not {n: (native[n], ours[n]) for n in native if ours[n] != native[n]}


def test_names_permissions_and_peers(lab, setup, threads):
    native, ours = observe(lab, setup, command(lab, threads, "plain"), uid=33)

    # A namespace helper makes a call that another task could change, and bypass4netns's profile
    # hides whether there is such a task.
    if threads == "threaded" or setup["name"] == "crun-eight":
        assert ours["peer-pids"] != native["peer-pids"], "no namespace helper made a call"
        for case in NSHELPER_DIFFERS:
            del native[case]
    assert_same(native, ours)


@pytest.mark.parametrize("name", ["crun", "crun-eight"])
def test_other_users(lab, name, threads):
    argv = command(lab, threads, "users")
    native, ours = observe(
        lab, {"name": name}, argv, caps=[*ROOT_CAPS, "CAP_SYS_CHROOT"], nested=True
    )

    assert native["stranger"][0][0] == "EACCES"
    assert_same(native, ours)


def test_calls_start_no_process(lab, setup, threads):
    last_pid = Path("/proc/sys/kernel/ns_last_pid")  # counts those of inner namespaces too
    before_start = int(last_pid.read_text())
    process = lab.way(**setup).spawn(command(lab, threads, "many")).expect("warm")
    before_calls = int(last_pid.read_text())

    process.send("\n")
    process.expect("done")

    assert before_start < before_calls == int(last_pid.read_text())
    process.send("\n")
    assert json.loads(process.wait(check=True).stdout) == {"calls": None}
