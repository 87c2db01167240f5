# SPDX-License-Identifier: MIT
"""--events and --learn in the sysctl of b4ns-oci."""

import json

import pytest
from harness import wait_until
from oci_checks import PORT, connect_command, listen
from tasks import Task
from test_oci_calls import docker, host_supervisor  # noqa: F401


@pytest.fixture(params=["server", pytest.param("supervisor", marks=pytest.mark.slow)])
def make(request, lab):
    if request.param == "server":
        listen(lab.remote)
        return lambda *args: Task(lab, lab.host.engine, "b4ns-oci-crun", *args)
    host_supervisor(lab)
    return lambda *args: request.getfixturevalue("docker")("b4ns-oci-crun", *args)


def test_files_are_written(lab, make):
    events, rules = lab.dir / "events", lab.dir / "rules"
    task = make(connect_command(lab.remote.ipv4), f"--allow any --events {events} --learn {rules}")
    task.start()
    wait_until(lambda: rules.exists() and events.read_text().endswith("\n"), "the files")
    assert f"\nallow {lab.remote.ipv4}:{PORT}/tcp\n" in rules.read_text()
    assert json.loads(events.read_text())["container"] == task.id


def test_path_must_be_absolute_and_without_a_link(lab, make):
    """The container could have planted the link before a restart."""
    (lab.dir / "link").symlink_to(lab.mkdir(lab.dir / "real"))
    assert "absolute path" in make(["true"], "--events events").refusal()
    assert "symbolic link" in make(["true"], f"--events {lab.dir}/link/events").refusal()
    make(["true"], f"--events {lab.dir}/real/events").create()
    assert (lab.dir / "real/events").exists()
