# SPDX-License-Identifier: MIT
"""b4ns-oci under RootlessKit's --detach-netns, where the engine has the host's network."""

import signal

import pytest
from harness import wait_until
from oci_checks import DENIED, IDLE, PORT, connect_command, listen
from tasks import Task


@pytest.fixture
def engine(lab):
    """Such an engine has a user namespace, and knows of RootlessKit from its environment."""
    listen(lab.remote)
    return [*lab.host.engine, "env", f"ROOTLESSKIT_STATE_DIR={lab.runtime_dir}/rootlesskit"]


@pytest.fixture
def settings(lab):
    path = lab.mkdir(lab.mkdir(lab.dir / ".config") / "b4ns") / "supervisor.conf"
    path.write_text(f"deny {lab.remote.ipv4}\n")
    return path


def started(lab, engine, flags=None):
    task = Task(lab, engine, "b4ns-oci-runc", IDLE, flags)
    task.start()
    return task


def test_supervisor_conf_applies_without_a_supervisor(lab, engine, settings):
    connect = connect_command(lab.remote.ipv4)
    assert started(lab, engine, "--allow any").exec(connect) == DENIED
    assert started(lab, lab.host.engine, "--allow any").exec(connect) == lab.host.ipv4


def test_a_container_on_the_hosts_network_does_not_escape_it(lab, engine, settings):
    task = Task(lab, engine, "b4ns-oci-runc", IDLE)
    task.file.write_text(task.file.read_text().replace('"network"', '"cgroup"'))
    assert "as it uses the host's network" in task.refusal()


def test_a_running_supervisor_serves_with_its_flags_and_reloads(lab, engine, settings):
    far = lab.remote.ipv4
    supervisor = lab.host.spawn(["b4ns-supervisor", "--ready-fd=1", f"--deny={far}:1"]).expect("\1")
    task = started(lab, engine, "--allow any")
    assert task.exec(connect_command(far, PORT)) == DENIED
    settings.write_text("# no rules\n")
    supervisor.signal(signal.SIGHUP)
    wait_until(lambda: task.exec(connect_command(far, PORT)) == lab.host.ipv4, "the reload")
    assert task.exec(connect_command(far, 1)) == DENIED
