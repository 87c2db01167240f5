# SPDX-License-Identifier: MIT
"""A shortcut to a neighbour leaves by the host, so egress rules apply to its destination."""

import pytest
from harness import wait_until
from peer_container import C2C, PORT, PeerContainer


@pytest.mark.parametrize(
    ("rule", "unpublished"), [("--deny={denied}", "EACCES"), ("--allow={allowed}:80", "private")]
)
def test_only_an_allowed_neighbour_gets_a_shortcut(bridge, rule, unpublished):
    denied, allowed = (
        PeerContainer(bridge.attach(), host_port=port, serves="server") for port in (8080, 8081)
    )
    flag = rule.format(denied=denied.pod.ipv4, allowed=allowed.pod.ipv4)
    client = PeerContainer(bridge.attach(), [C2C, flag])

    client.await_path("host", allowed.pod.ipv4)
    assert client.reaches(allowed.pod.ipv4) == ("server", "host")

    def refused():
        server, path = client.reaches(denied.pod.ipv4)
        assert path == "pod"
        return server == "EACCES"

    wait_until(refused, "the denial of the shortcut")

    # What has no shortcut stays on the container's network, which an --allow spares.
    denied.call("listen", "private", PORT + 1)
    assert client.reaches(denied.pod.ipv4, PORT + 1) == (unpublished, "pod")
