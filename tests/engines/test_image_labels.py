# SPDX-License-Identifier: MIT
"""With --seccomp-policy=image, Podman takes the base profile from an image's label."""

import json

import pytest
from engines.oci_checks import PORT, connect_command, listen

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("by_image", [False, True], ids=["control", "image"])
def test_an_images_profile_gives_no_flags(lab, by_image):
    listen(lab.host, "127.0.0.1")
    service, target = f"{lab.remote.ipv4}:{PORT}", f"127.0.0.1:{PORT}"
    flags = f"--route {service}={target}"
    profile = json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "listenerMetadata": flags})
    podman = lab.podman("b4ns-oci")
    image = podman.image(Labels={"io.containers.seccomp.profile": profile})
    own = f"--sysctl=net.b4ns=--route {service}->{target}"
    option = "--seccomp-policy=image" if by_image else own
    process = podman.run(
        ["run", "--rm", option, *image, *connect_command(lab.remote.ipv4)], check=False
    )
    if by_image:
        assert process.returncode != 0 and not process.stdout
        assert "flags in its listenerMetadata" in process.stderr
    else:
        assert process.stdout.strip() == "127.0.0.1"
