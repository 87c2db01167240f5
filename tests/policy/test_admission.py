# SPDX-License-Identifier: MIT
"""Where egress rules cannot hold, the container does not run, and the log names the cause."""

import base64
import json
import shutil
import struct

import pytest
from harness import installed
from harness.observe import connector, each_runtime, try_connect
from sender import OUTSIDE, SENDER, udp


def is_stopped(supervisor, container, cause):
    supervisor.process.expect(cause)
    return container.wait().returncode != 0 and "sent" not in container.stdout


def profile_without_the_socket_trap(supervisor):
    """As release 0.3.0 printed it."""
    profile = supervisor.profile()
    profile["listenerMetadata"] = profile["listenerMetadata"].replace(",socket", "")
    profile["syscalls"] = [rule for rule in profile["syscalls"] if rule["names"] != ["socket"]]
    return profile


@each_runtime
def test_an_older_profile_holds_rules_only_without_a_network(lab, pod, runtime):
    supervisor = lab.supervisor()
    profile = profile_without_the_socket_trap(supervisor)
    rule = f"--deny={lab.remote.ipv4}"
    assert try_connect(lab.container(runtime, connector(lab), profile, metadata=rule)) == "EACCES"
    assert try_connect(lab.container(runtime, connector(lab), profile, network=pod)) == "connected"
    container = lab.container(runtime, ["sleep", "600"], profile, metadata=rule, network=pod)
    assert is_stopped(supervisor, container, "make the profile again")


@each_runtime
def test_a_mistake_in_the_rules_stops_a_container_that_has_a_network(lab, pod, runtime):
    way = lab.way(runtime, network=pod)
    container = way.spawn(["sleep", "600"], metadata="--denny=any")
    assert is_stopped(way.supervisor, container, "unknown flag '--denny=any'")


@each_runtime
def test_a_foreign_profile_is_served_only_without_rules(lab, runtime):
    way = lab.way(f"{runtime}-eight")
    assert try_connect(way.spawn(connector(lab))) == "connected"
    assert try_connect(way.spawn(connector(lab), metadata="--allow=any")) == "connected"
    container = way.spawn(connector(lab), metadata="--deny=host")
    assert is_stopped(way.supervisor, container, "seccomp profile is not b4ns's")


@each_runtime
def test_rules_need_a_network_namespace(lab, runtime):
    def on_the_host(config):
        config["linux"]["namespaces"].remove({"type": "network"})

    way = lab.way(runtime, edit=on_the_host)
    assert try_connect(way.spawn(connector(lab))) == "connected"
    container = way.spawn(["sleep", "600"], metadata="--deny=host")
    assert is_stopped(way.supervisor, container, "no network namespace of its own")


@pytest.mark.parametrize("uid", [0, 1234])
def test_cap_net_admin_is_refused_rules_on_a_network(lab, pod, uid):
    way = lab.way("crun", [f"--deny={OUTSIDE[4]}"], caps=["CAP_NET_ADMIN"], uid=uid)
    assert (
        try_connect(way.spawn(connector(lab))) == "connected"
    )  # without a network, it can do no harm
    container = way.spawn(SENDER, network=pod)
    container.send(f'[["udp", "{OUTSIDE[4]}", 9]]\n')
    assert is_stopped(way.supervisor, container, "it has CAP_NET_ADMIN")


def test_an_exec_that_a_later_supervisor_refuses_spares_its_container(lab, pod):
    first = lab.supervisor()
    options = {"network": pod, "caps": ["CAP_NET_ADMIN"]}
    container = lab.container("runc", SENDER, first.profile(), **options)
    assert udp(container) == "sent"
    first.process.stop()
    # Otherwise the second would adopt the container, and leave it its rules.
    (keepers_socket,) = lab.runtime_dir.glob("b4ns/keeper-*")
    keepers_socket.unlink()
    second = lab.host.spawn([*first.argv, "--deny=any", "--ready-fd=1"]).expect("\1")
    assert "EACCES" in container.exec(SENDER, input=f'[["udp", "{OUTSIDE[4]}", 9]]\n').stdout
    second.expect("refused an exec")
    assert udp(container) == "sent"


def test_containers_that_share_a_network_have_the_same_rules(lab, pod):
    way = lab.way("crun", network=pod)
    first = way.spawn(SENDER, metadata="--deny=any")
    assert udp(first) == udp(way.spawn(SENDER, metadata="--deny=any")) == "EPERM"
    assert is_stopped(way.supervisor, way.spawn(["sleep", "600"]), "has different rules")
    assert udp(first) == "EPERM"


@pytest.mark.parametrize("rules", [["--deny=host"], []], ids=["rules", "control"])
def test_without_its_helper_nothing_is_switched_and_no_rule_is_passed(lab, pod, rules):
    """A supervisor that is moved finds its helpers beside itself."""
    moved = lab.mkdir(lab.dir / "bin")
    shutil.copy(installed("bindir") / "b4ns-supervisor", moved)
    lab.env["PATH"] = f"{moved}:{lab.env['PATH']}"
    way = lab.way("crun", rules, network=pod)
    container = way.spawn(SENDER)
    container.send(f'[["udp", "{OUTSIDE[4]}", 9]]\n')
    if rules:
        assert is_stopped(
            way.supervisor, container, "killed the container: cannot run b4ns-network"
        )
    else:
        way.supervisor.process.expect("its connections are not switched")
        container.expect("sent")


def test_an_image_cannot_be_rid_of_the_rules_by_bringing_a_filter(lab, pod):
    allow_all = base64.b64encode(struct.pack("HBBI", 0x06, 0, 0, 0x7FFF0000)).decode()
    way = lab.way("crun", ["--deny=any"], network=pod)
    container = way.spawn(["sleep", "600"], annotations={"run.oci.seccomp_bpf_data": allow_all})
    assert is_stopped(way.supervisor, container, "run.oci.seccomp_bpf_data")


def test_a_base_that_cannot_trap_socket_is_merged_only_without_rules(lab):
    above_netlink = {"index": 0, "value": 16, "op": "SCMP_CMP_GT"}
    rule = {"names": ["socket"], "action": "SCMP_ACT_ERRNO", "args": [above_netlink]}
    base = json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]})
    argv = ["b4ns-supervisor", f"--print-profile={lab.write('base.json', base)}"]
    assert json.loads(lab.host.run(argv).stdout)["listenerMetadata"] == "--traps=core,names,dup"
    assert "cannot merge" in lab.host.run([*argv, "--deny=host"], check=False).stderr
