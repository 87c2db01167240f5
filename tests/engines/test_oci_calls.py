# SPDX-License-Identifier: MIT
"""b4ns-oci with the calls of containerd's runc shim: on the host, and under RootlessKit."""

import json
import os
import shutil
import signal

import harness
import pytest
from harness import wait_until
from harness.observe import port_is_free
from oci_checks import (
    DENIED,
    IDLE,
    PORT,
    SERVER,
    assert_nothing_left,
    connect_command,
    listen,
    processes,
    seen_as,
    status,
)
from tasks import Task

SHIMS = ["b4ns-oci-crun", "b4ns-oci-runc"]
both = pytest.mark.parametrize("shim", SHIMS)


@pytest.fixture
def task(lab):
    listen(lab.remote)
    return lambda *args: Task(lab, lab.host.engine, *args)


@pytest.fixture
def docker(lab):
    """Tasks in the namespaces that rootless Docker has."""
    listen(lab.remote)
    state = lab.runtime_dir / "rootlesskit"
    words = ["rootlesskit", f"--state-dir={state}", "--net=slirp4netns", "--copy-up=/etc"]
    lab.host.spawn([*words, "sh", "-c", "echo inside; exec cat"]).expect("inside")
    pid = (state / "child_pid").read_text()
    engine = ["nsenter", "--user", "--mount", "--net", "--preserve-credentials", "--target", pid]
    return lambda *args: Task(lab, engine, *args)


def host_supervisor(lab, *flags):
    process = lab.host.spawn(["b4ns-supervisor", "--ready-fd=1", *flags])
    return process.expect("\1")


@pytest.mark.slow
@both
def test_under_rootlesskit_the_next_supervisor_takes_an_exec(lab, docker, shim):
    supervisor = host_supervisor(lab)
    web = docker(shim, SERVER, "-p 8080:80 --allow any")
    output = web.start()
    wait_until(lambda: "listening" in output.stdout, "the server")
    supervisor.stop()
    host_supervisor(lab)
    assert web.exec(connect_command(lab.remote.ipv4)) == lab.host.ipv4
    assert seen_as(lab, 8080) == lab.remote.ipv4


@pytest.mark.slow
def test_reservation_ends_with_its_supervisor(lab, docker):
    """crun hands over only at the start."""
    supervisor = host_supervisor(lab)
    docker("b4ns-oci-crun", IDLE, "-p 8080:80").create()
    assert not port_is_free(lab, 8080)
    supervisor.stop()
    wait_until(lambda: port_is_free(lab, 8080), "the port")


@pytest.mark.slow
@both
def test_under_rootlesskit_the_hosts_supervisor_serves(lab, docker, shim):
    supervisor = host_supervisor(lab, "--deny=192.0.2.2:1")
    web = docker(shim, SERVER, "-p 8080:80 --deny 192.0.2.2:2 --allow any")
    output = web.create()
    assert "address already in use" in docker(shim, IDLE, "-p 8080:80").refusal()
    supervisor.signal(signal.SIGHUP)  # a reserved worker outlasts a reload
    web.call("start", web.id)
    wait_until(lambda: "listening" in output.stdout, "the server")
    assert seen_as(lab, 8080) == lab.remote.ipv4
    answers = [web.exec(connect_command(lab.remote.ipv4, port)) for port in (PORT, 1, 2)]
    assert answers == [lab.host.ipv4, DENIED, DENIED]
    assert json.loads(web.call("state", web.id).stdout)["status"] == "running"
    web.call("kill", web.id, "9")
    web.delete()
    assert_nothing_left(lab, processes_before=1, files_before=1)


@pytest.mark.slow
def test_under_rootlesskit_a_missing_supervisor_fails_create(lab, docker):
    assert "no supervisor on the host listens" in docker(SHIMS[1], IDLE).refusal()
    assert_nothing_left(lab)


@pytest.mark.slow
@both
def test_under_rootlesskit_a_failed_create_frees_the_ports(lab, docker, shim):
    host_supervisor(lab)
    assert "no-such-program" in docker(shim, ["no-such-program"], "-p 8080:80").refusal()
    assert_nothing_left(lab, processes_before=1, files_before=1)
    lab.host.socket().bind(("", 8080))


@both
def test_a_failed_create_leaves_nothing(lab, task, shim):
    broken = task(shim, ["no-such-program"], "-p 8080:80")
    (broken.bundle / "init.pid").write_text(str(os.getpid()))  # from an earlier run
    assert "no-such-program" in broken.refusal()
    assert_nothing_left(lab)


@both
def test_run_twice_changes_only_the_profile_and_the_flags(lab, task, shim):
    job = task(shim, connect_command(lab.remote.ipv4), f" --deny\t{lab.remote.ipv4}\r\n")
    exact = '{"big": 18446744073709551615, "odd": [1.10, "\\u0000 \\"}", {}]}'
    text = job.file.read_text().replace('"namespaces"', f'"later": {exact}, "namespaces"')
    job.file.write_text(text.replace('"root"', f'"unknown": {exact}, "root"'))
    before, edits = json.loads(job.file.read_text()), []
    for _ in range(2):
        assert job.call("run", f"--bundle={job.bundle}", job.id).stdout.strip() == DENIED
        assert job.file.read_text().count(exact) == 2
        after = json.loads(job.file.read_text())
        edits.append(after["linux"].pop("seccomp") | {"listenerPath": None})
        after["linux"]["sysctl"]["net.b4ns"] = after.pop("b4ns")["flags"]
        assert after == before
    assert edits[0] == edits[1]
    assert_nothing_left(lab)


@both
def test_a_detached_run_needs_no_pid_file(lab, task, shim):
    job = task(shim, IDLE, "--allow any")
    job.call("run", "-d", "-b", job.bundle, job.id)
    assert job.exec(connect_command(lab.remote.ipv4)) == lab.host.ipv4
    job.delete()
    assert_nothing_left(lab)
    assert not list(job.bundle.glob("*.pid"))


def test_a_container_on_the_hosts_network_is_untouched(lab, task):
    job = task(SHIMS[0], IDLE)
    job.config["linux"]["namespaces"].remove({"type": "network"})
    text = json.dumps(job.config, indent=3)
    job.file.write_text(text)
    job.start()
    assert wait_until(lambda: status(lab), "its entry")[0]["reason"] == "it uses the host's network"
    assert job.file.read_text() == text
    job.delete()
    assert_nothing_left(lab)


def test_defaults_come_first_and_are_read_again(lab, task):
    defaults = lab.mkdir(lab.mkdir(lab.dir / ".config") / "b4ns") / "oci.conf"
    defaults.write_text(f"deny {lab.remote.ipv4}\n")
    job = task(SHIMS[0], IDLE, f"--allow {lab.remote.ipv4}")
    job.start()
    assert job.exec(connect_command(lab.remote.ipv4)) == DENIED
    defaults.write_text("# no rules\n")
    os.kill(status(lab)[0]["worker"], signal.SIGHUP)
    wait_until(lambda: "reloaded" in (job.bundle / "b4ns.log").read_text(), "the reload")
    assert job.exec(connect_command(lab.remote.ipv4)) == lab.host.ipv4


OTHER_LISTENER = {"defaultAction": "SCMP_ACT_ALLOW", "listenerPath": "/run/other.sock"}
WITH_FLAGS = {"defaultAction": "SCMP_ACT_ALLOW", "listenerMetadata": "--deny host"}


@pytest.mark.parametrize(
    ("linux", "message"),
    [
        ({"sysctl": {"net.b4ns": "-p 80:eighty"}}, "in net.b4ns: "),
        ({"sysctl": {"net.b4ns": '8080:80"'}}, "'8080:80\"' is not a flag"),
        ({"sysctl": {"net.b4ns": "--config rules"}}, "give an absolute path"),
        ({"sysctl": {"net.b4ns": "--deny host " * 400}}, "at most 4095 bytes"),
        ({"sysctl": {"net.b4ns": 1}}, "must be a string"),
        ({"seccomp": OTHER_LISTENER}, "has another listenerPath"),
        ({"seccomp": WITH_FLAGS}, "give them in net.b4ns"),
        (None, "is not the JSON configuration"),
    ],
    ids=["value", "operand", "relative", "long", "number", "listener", "metadata", "cut-short"],
)
def test_bad_input_is_named_and_the_bundle_kept(lab, task, linux, message):
    job = task(SHIMS[0], IDLE)
    text = json.dumps(job.config | {"linux": job.config["linux"] | (linux or {})})
    job.file.write_text(text := text if linux else text[:-1])
    assert message in job.refusal()
    assert job.file.read_text() == text
    assert_nothing_left(lab)


@pytest.mark.parametrize(
    ("shim", "runtime"), [("b4ns-oci", "crun"), (SHIMS[0], "crun"), (SHIMS[1], "runc")]
)
@pytest.mark.parametrize("command", ["features", "state missing"])
def test_other_commands_are_the_runtimes_own(lab, shim, runtime, command):
    def outcome(program):
        process = lab.host.run([program, *command.split()], env={"PATH": None}, check=False)
        return process.returncode, process.stdout, process.stderr.split("Z")[-1]

    assert outcome(harness.installed("bindir") / shim) == outcome(shutil.which(runtime))
    assert not processes()
