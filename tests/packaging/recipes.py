# SPDX-License-Identifier: MIT
"""The commands of docs/engines.md, and a systemd user manager to run them under."""

import os
import re
import subprocess
from pathlib import Path

import harness
import pytest

# In a cgroup namespace, so that the manager sees only the cgroup that it was given.
MANAGER = f"""
mount -n -t tmpfs lab /sys/fs/cgroup
mount -n -t cgroup2 lab /sys/fs/cgroup
exec setpriv --reuid={harness.UID} --regid={harness.GID} --clear-groups /lib/systemd/systemd --user
"""


def blocks(heading, name="engines.md"):
    """The shell blocks under a heading."""
    text = (harness.SOURCE / "docs" / name).read_text()
    section = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)


def shell(script):
    return ["bash", "-e", "-o", "pipefail", "-c", script]


def page(lab, port=8080):
    """What the server on a port of the host says, once it is there."""
    lab.host.wait_for_port(port)
    return lab.host.run(["curl", "-fsS", f"http://localhost:{port}/"]).stdout


def start_manager(lab):
    """Start `systemd --user` on the lab's host, and return a function that runs systemctl."""
    mount = lab.mkdir(lab.unique("cgroups"))
    cgroup = mount / f"b4ns-{lab.private.name}"
    lab.host.run(["unshare", "--cgroup", "mount", "-nt", "cgroup2", "lab", mount], root=True)
    lab.cleanup.callback(subprocess.run, ["umount", "-nl", mount], check=True)
    if not os.access(mount, os.W_OK):
        pytest.skip("systemd --user needs a cgroup, and this user cannot make one")
    cgroup.mkdir()
    lab.cleanup.callback(_remove, cgroup)
    for path in cgroup, *cgroup.iterdir():
        os.chown(path, harness.UID, harness.GID)
    Path("/run/systemd/system").mkdir(parents=True)  # how it knows that systemd booted
    lab.cleanup.callback(os.removedirs, "/run/systemd/system")

    # The machine's own user units, such as its sound server, stay out of it.
    config = lab.dir / ".config/systemd/user"
    lab.host.run(["mkdir", "-p", config])
    (config / "lab.target").write_text("[Unit]\nDefaultDependencies=no\n")
    (config / "default.target").symlink_to("lab.target")
    (config / "basic.target").symlink_to("lab.target")
    enter = f'echo $$ >{cgroup}/cgroup.procs; exec unshare --cgroup --mount sh -ec "$0"'
    manager = lab.host.spawn(["sh", "-ec", enter, MANAGER], root=True)

    def systemctl(*words, **options):
        return lab.host.run(["systemctl", "--user", *words], **options).stdout.strip()

    manager.until(lambda: systemctl("is-system-running", check=False) == "running", "systemd")
    return systemctl


def _remove(cgroup):
    (cgroup / "cgroup.kill").write_text("1")
    events = cgroup / "cgroup.events"
    harness.wait_until(lambda: "populated 0" in events.read_text(), "the cgroup to empty")
    for directory, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(directory)
