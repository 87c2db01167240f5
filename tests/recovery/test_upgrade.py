# SPDX-License-Identifier: MIT
"""Running containers after an upgrade, and after a restart of their supervisor."""

import shutil
import signal
from pathlib import Path

import pytest
from harness import installed, sandbox, staged, wait_until
from harness.observe import connector, each_runtime, kill_for_good, try_connect, worker_of
from recovery.upgrading import WAYS, Running


@pytest.fixture
def helpers(lab):
    """Their directory, in a copy of the installation that the lab uses from now on."""
    prefix = shutil.copytree(staged("prefix"), lab.dir / "prefix", symlinks=True)
    lab.env["PATH"] = f"{prefix / sandbox.option('bindir')}:{lab.env['PATH']}"
    lab.env["LD_LIBRARY_PATH"] = str(prefix / installed("libdir").relative_to(installed("prefix")))
    return prefix / sandbox.option("libexecdir") / "b4ns"


@pytest.mark.parametrize("name", WAYS)
def test_container_keeps_the_helpers_of_its_own_release(lab, helpers, name):
    """Those of the next release understand nothing that this one says."""
    container = Running(lab, name)
    for helper in "b4ns-dns", "b4ns-network", "b4ns-probe", "b4ns-relay":
        Path(shutil.copy("/bin/false", helpers)).rename(helpers / helper)
    container.check_replacements()
    container.check_exec()
    container.check_reload()
    if container.supervisor:
        assert container.starts_another()
    container.restart_supervisor()
    assert not container.starts_another()


@each_runtime
def test_each_later_supervisor_adopts_the_container(lab, runtime):
    container = Running(lab, runtime)
    for _ in range(2):
        container.restart_supervisor()
        container.check_exec()
        container.check_reload()
    container.check_replacements()
    assert container.starts_another()
    container.process.wait(check=True)
    wait_until(lambda: not list(lab.runtime_dir.glob("b4ns/keeper-*")), "the sockets' removal")


def start(lab, *flags):
    way = lab.way("crun", ["--debug", *flags])
    process = way.spawn(connector(lab))
    assert try_connect(process) == "connected"
    return way, process, worker_of(way.supervisor.process)


def test_supervisor_on_another_socket_adopts_nothing(lab):
    rules = lab.write("rules", "allow any\n")
    way, process, _ = start(lab, f"--config={rules}")
    way.supervisor.process.kill()
    other = lab.supervisor([f"--config={rules}"]).process
    rules.write_text("deny any\n")
    other.signal(signal.SIGHUP)
    other.expect("reloaded the rules").stop()
    assert try_connect(process) == "connected"

    lab.host.spawn(way.supervisor.argv).expect("listening").signal(signal.SIGHUP)
    wait_until(lambda: try_connect(process) == "EACCES", "the reload")


def test_supervisor_starts_although_an_adopted_container_has_its_port(lab):
    way, process, worker = start(lab, "-p8080:80")
    way.supervisor.process.stop()
    elsewhere = lab.host.run(["b4ns-supervisor", "-p8080:80"], check=False)
    assert elsewhere.returncode == 1 and "already in use" in elsewhere.stderr

    lab.host.spawn(way.supervisor.argv).expect("listening").expect("no new container can start")
    assert process.exec(connector(lab), input="exec\n").stdout == "started\nexec connected\n"
    process.wait(check=True)
    wait_until(lambda: not list(lab.runtime_dir.glob("b4ns/keeper-*")), f"the end of {worker}")
    for new in [way.spawn(connector(lab)) for _ in range(2)]:
        assert try_connect(new) == "connected"


def test_supervisor_removes_the_socket_of_a_killed_keeper(lab):
    way, _, worker = start(lab)
    kill_for_good(worker)
    way.supervisor.process.stop()
    (path,) = lab.runtime_dir.glob("b4ns/keeper-*")
    assert "warning" not in lab.host.spawn(way.supervisor.argv).expect("listening").stderr
    assert not path.exists()
