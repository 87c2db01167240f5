# SPDX-License-Identifier: MIT
"""What release 0.3.0 wrote, or read, still means the same. Never change written-by-0.3.0.

Its trace is in programs/test_ctl_format.py, and etcd's keys are in peers/test_etcd_keys.py.
"""

import json
import shutil
import socket
from pathlib import Path

import pytest
from engines.tasks import Task
from harness.observe import connector, each_runtime, python, try_connect

STORED = Path(__file__).parent / "written-by-0.3.0"


def stored(name):
    return json.loads((STORED / name).read_text())


def connect(*address):
    return python(f"print(os.strerror(socket.socket().connect_ex({address})))")


@each_runtime
def test_profile(lab, runtime):
    """The container starts only if the word is found to name the traps that its flags need."""
    server = lab.host.socket(socket.AF_UNIX)
    server.bind(str(lab.dir / "db.sock"))
    (lab.dir / "db.sock").chmod(0o777)
    server.listen()
    supervisor = lab.supervisor(
        ["--udp", "-p8080:80", f"--route=10.0.0.1:80=unix:{lab.dir}/db.sock"]
    )
    profile = stored("profile.json") | {"listenerPath": str(supervisor.socket)}
    assert profile["listenerMetadata"] == "--traps=core,names,unix,udp"
    container = lab.container(runtime, connector(lab), profile)
    assert try_connect(container) == "connected"
    assert container.exec(connect("10.0.0.1", 80)).stdout == "Success\n"

    lab.container(runtime, ["cat"], profile | {"listenerMetadata": "--traps=core,names"})
    supervisor.process.expect("lacks")


@pytest.mark.parametrize("shim", ["b4ns-oci-crun", "b4ns-oci-runc"])
def test_bundle(lab, shim):
    """Its flags, and the engine's profile, which denies mkdir, are only in the member b4ns."""
    connector(lab)
    task = Task(lab, lab.host.engine, shim, ["sleep", "600"])
    config = stored("config.json")
    task.file.write_text(json.dumps(task.config | {"linux": config["linux"]}))
    assert "listener" in task.refusal()

    task.file.write_text(json.dumps(task.config | config))
    task.start()
    assert task.exec(connect("10.0.0.1", 7000)) == "Success"
    assert "not permitted" in task.exec(["sh", "-c", "mkdir /tmp/new 2>&1"])
    saved = json.loads(task.file.read_text())["b4ns"]
    assert saved | {"listenerPath": ""} == config["b4ns"] | {"listenerPath": ""}


def test_settings_file(lab):
    connector(lab)
    way = lab.way("b4ns-run", ["--config", shutil.copy(STORED / "settings.conf", lab.dir)])
    for address, result in [
        (("192.0.2.2", 7000), "Success"),
        (("192.0.2.2", 7001), "Permission denied"),
        (("192.0.2.1", 7000), "Permission denied"),
        (("10.0.0.1", 80), "Success"),
    ]:
        assert way.run(connect(*address)).stdout == f"{result}\n"
    way.serve(["python3", "-m", "http.server", "80"], 8080)
