# SPDX-License-Identifier: MIT
"""Podman copies an image's annotations, and crun takes a whole filter from one of them."""

import base64
import struct

import pytest
from engines.oci_checks import DENIED, connect_command, listen

pytestmark = pytest.mark.slow
ALLOW_ALL = base64.b64encode(struct.pack("HBBI", 0x06, 0, 0, 0x7FFF0000)).decode()


@pytest.mark.parametrize("name", ["control", "run.oci.seccomp_bpf_data"])
def test_an_image_cannot_bring_its_own_filter(lab, name):
    listen(lab.remote)
    podman = lab.podman("b4ns-oci-crun")
    options = ["--rm", "--sysctl", f"net.b4ns=--deny {lab.remote.ipv4}"]
    argv = ["run", *options, *podman.image({name: ALLOW_ALL}), *connect_command(lab.remote.ipv4)]
    process = podman.run(argv, check=False)
    if name == "control":
        assert process.stdout.strip() == DENIED
    else:
        assert process.returncode != 0 and not process.stdout
        assert name in process.stderr
