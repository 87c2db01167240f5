# SPDX-License-Identifier: MIT
"""What b4ns-etcd may do."""

import harness
import pytest
from harness.observe import status
from peers.cluster import Mirror

with_allowlists = pytest.mark.uninstrumented("these builds have no allowlists")
AS_ROOT = ["unshare", "--map-root-user"]


def confinement(pid):
    """Whether it has capabilities, whether no_new_privs, and its allowlists."""
    fields = status(pid)
    return (
        int(fields["CapPrm"], 16) != 0,
        fields["NoNewPrivs"] == "1",
        int(fields["Seccomp_filters"]) - int(status("self")["Seccomp_filters"]),
    )


@with_allowlists
def test_it_is_confined_even_as_root(etcd, node):
    mirror = Mirror(node, etcd.url, under=AS_ROOT).await_table({})
    assert confinement(mirror.process.pid) == (False, True, 1)
    control = node.spawn([*AS_ROOT, "sh", "-c", "echo ready; read _"]).expect("ready")
    assert confinement(control.pid) == (True, False, 0)


@with_allowlists
def test_it_cannot_run_a_program(etcd, node):
    env = {"LD_PRELOAD": harness.program("peers/unlisted.so")}
    mirror = Mirror(node, etcd.url, env=env).await_table({})
    assert mirror.process.stop().stdout == "execve: unlisted\n"
    control = Mirror(node, etcd.url, "--check", env=env)
    assert control.process.wait(check=True).stdout == "execve: allowed\n"


@pytest.mark.parametrize("name", ["etcd.lock", "remote.new"])
def test_link_in_the_runtime_directory_is_not_followed(lab, etcd, node, name):
    link, target = lab.mkdir(node.runtime_dir / "b4ns", 0o700) / name, lab.write("target", "")
    link.symlink_to(target)
    Mirror(node, etcd.url).process.expect("symbolic links").kill()
    assert target.read_bytes() == b""
    link.unlink()
    link.hardlink_to(target)  # the control: the name is one that it writes to
    Mirror(node, etcd.url).process.until(target.read_bytes, "a write")
