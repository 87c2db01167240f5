# SPDX-License-Identifier: MIT
"""The flags with which the runtime loads a container's filter."""

import json
import shutil

import pytest
from harness import sandbox
from oci_checks import connect_command, listen
from tasks import Task

KILLABLE, LOG, SPEC_ALLOW, TSYNC = (
    f"SECCOMP_FILTER_FLAG_{name}" for name in ("WAIT_KILLABLE_RECV", "LOG", "SPEC_ALLOW", "TSYNC")
)


def shim_over_crun_that_says(lab, features):
    """A copy of b4ns-oci, which finds this crun beside itself."""
    tree = lab.dir / "tree"
    shutil.copytree(sandbox.staged("bindir").parent, tree, symlinks=True)
    crun = tree / "bin/crun"
    crun.write_text(
        f"#!/bin/sh\n[ $1 != features ] || exec echo '{features}'\n"
        f'exec {shutil.which("crun")} "$@"\n'
    )
    crun.chmod(0o755)
    return tree / "bin/b4ns-oci-crun"


def flags_of_a_run(lab, shim, flags):
    listen(lab.remote)
    job = Task(
        lab, lab.host.engine, shim, connect_command(lab.remote.ipv4), f"--allow {lab.remote.ipv4}"
    )
    job.config["linux"]["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW"}
    if flags is not None:
        job.config["linux"]["seccomp"]["flags"] = flags
    job.file.write_text(json.dumps(job.config))
    assert job.call("run", f"--bundle={job.bundle}", job.id).stdout.strip() == lab.host.ipv4
    return json.loads(job.file.read_text())["linux"]["seccomp"].get("flags")


def seccomp_features(**lists):
    return json.dumps({"linux": {"seccomp": lists}})


@pytest.mark.parametrize(
    ("features", "asked", "loaded"),
    [
        (seccomp_features(supportedFlags=[KILLABLE]), None, [SPEC_ALLOW, KILLABLE]),
        (seccomp_features(supportedFlags=[LOG, KILLABLE]), [LOG], [LOG, KILLABLE]),
        (seccomp_features(supportedFlags=[KILLABLE]), [KILLABLE], [KILLABLE]),
        (seccomp_features(knownFlags=[KILLABLE], supportedFlags=[LOG]), None, None),
        ("unknown command", None, None),
    ],
    ids=["supported", "beside another", "asked for", "only known", "no features"],
)
def test_waits_are_killable_if_the_runtime_supports_it(lab, features, asked, loaded):
    assert flags_of_a_run(lab, shim_over_crun_that_says(lab, features), asked) == loaded


def test_features_are_read_with_sigchld_ignored(lab):
    shim = shim_over_crun_that_says(lab, seccomp_features(supportedFlags=[KILLABLE]))
    wrapper = shim.with_name("ignores-sigchld")
    wrapper.write_text(f'#!/bin/sh\nexec env --ignore-signal=CHLD {shim} "$@"\n')
    wrapper.chmod(0o755)
    assert flags_of_a_run(lab, wrapper, [LOG]) == [LOG, KILLABLE]


@pytest.mark.parametrize("shim", ["b4ns-oci-crun", "b4ns-oci-runc"])
def test_a_profile_with_tsync_starts(lab, shim):
    assert TSYNC not in flags_of_a_run(lab, shim, [TSYNC])
