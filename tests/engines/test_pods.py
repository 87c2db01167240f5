# SPDX-License-Identifier: MIT
"""A pod's net.b4ns, under real rootless Podman."""

import json

import pytest
from harness import wait_until
from oci_checks import DENIED, PORT, SERVER, assert_nothing_left, connect_command, listen, seen_as

pytestmark = pytest.mark.slow
INFRA_ANNOTATION = "io.kubernetes.cri-o.SandboxID"
OTHER = "192.0.2.3"
ROUTED = "198.51.100.1"
ROUTE = f"--route {ROUTED}:80->127.0.0.1:{PORT}"


@pytest.fixture
def podman(lab, request):
    listen(lab.remote)
    listen(lab.host, "127.0.0.1")
    version = getattr(request, "param", "4.3")
    return lab.podman("b4ns-oci" if version == "4.3" else "b4ns-oci-runc", version=version)


def create_pod(podman, flags, *options, name="shop"):
    podman.run(["pod", "create", f"--name={name}", f"--sysctl=net.b4ns={flags}", *options])


def run(podman, options, argv, image=None):
    return podman.run(["run", "--rm", *options, *(image or podman.image()), *argv], check=False)


def infra_of(podman, pod):
    return podman.run(["pod", "inspect", "--format={{.InfraContainerID}}", pod]).stdout.strip()


@pytest.mark.parametrize(
    "podman", ["4.3", pytest.param("5.8", marks=pytest.mark.full)], indirect=True
)
def test_members_get_the_pods_flags_and_ports(lab, podman):
    create_pod(podman, f"-p 8080:80 --deny {lab.remote.ipv4}:1")
    web = podman.run(["run", "-d", "--pod=shop", "--stop-timeout=0", *podman.image(), *SERVER])
    web = web.stdout.strip()
    for starts in 1, 2:
        if starts == 2:
            podman.run(["pod", "restart", "shop"])
        wait_until(
            lambda n=starts: podman.run(["logs", web]).stdout.count("listening") == n, "the server"
        )
        assert seen_as(lab, 8080)
        denied = podman.run(["exec", web, *connect_command(lab.remote.ipv4, 1)])
        assert denied.stdout.strip() == DENIED
    second = run(podman, ["--pod=shop"], connect_command(lab.remote.ipv4))
    assert second.stdout.strip() == lab.host.ipv4
    podman.run(["pod", "rm", "--force", "--time=0", "shop"])
    assert_nothing_left(lab)


@pytest.mark.parametrize(
    "options", [[], pytest.param(["--userns=keep-id"], marks=pytest.mark.full)]
)
def test_the_pods_rules_hold_for_a_member_under_another_runtime(lab, podman, options):
    lab.remote.ip(f"address add {OTHER}/24 dev eth0")
    create_pod(podman, f"--deny {lab.remote.ipv4}", *options)
    podman.run(["pod", "start", "shop"])
    podman.runtime = "crun"
    results = [
        run(podman, ["--pod=shop"], connect_command(far)).stdout.strip()
        for far in (OTHER, lab.remote.ipv4)
    ]
    assert [result.startswith("10.") for result in results] == [True, False], results


@pytest.mark.full
def test_the_pods_rules_come_between_the_defaults_and_a_members_own(lab, podman):
    far = lab.remote.ipv4
    (lab.mkdir(podman.home / ".config/b4ns") / "oci.conf").write_text(f"deny {far}:1\n")
    create_pod(podman, f"--allow {far}:1 --deny {far}:2")
    for port, expected in (1, DENIED), (2, DENIED), (PORT, lab.host.ipv4):
        own = ["--pod=shop", f"--sysctl=net.b4ns=--allow {far}"]
        assert run(podman, own, connect_command(far, port)).stdout.strip() == expected


@pytest.mark.full
@pytest.mark.parametrize("podman", ["5.8"], indirect=True)
def test_kube_play(lab, podman):
    """Podman 4.3 ignores a manifest's sysctls."""
    sysctl = {"name": "net.b4ns", "value": ROUTE}
    # Podman reads a manifest and writes it again, which a text with several lines does not survive.
    *python, script, host, port = connect_command(ROUTED, 80)
    app = {
        "name": "app",
        "image": podman.image()[-1],
        "imagePullPolicy": "Never",
        "command": [*python, f"exec({script!r})", host, port],
        "volumeMounts": [{"name": "usr", "mountPath": "/usr"}],
    }
    spec = {
        "securityContext": {"sysctls": [sysctl]},
        "restartPolicy": "Never",
        "containers": [app],
        "volumes": [{"name": "usr", "hostPath": {"path": "/usr"}}],
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "shop"}, "spec": spec}
    podman.run(["kube", "play", lab.write("pod.yaml", json.dumps(pod))])
    assert wait_until(lambda: podman.run(["logs", "shop-app"]).stdout, "it") == "127.0.0.1\n"


def test_a_container_that_would_escape_the_pods_rules_is_refused(podman):
    create_pod(podman, "--deny host")
    assert run(podman, ["--pod=shop"], ["echo", "ran"]).stdout == "ran\n"
    for options, message in [
        (["--pod=shop", "--privileged"], "as it is privileged"),
        (["--pod=shop", "--cap-add=NET_ADMIN"], "CAP_NET_ADMIN"),
        (["--pod=shop", "--network=slirp4netns"], "does not share the pod's network"),
        (["--pod=shop", "--network=host"], "does not share the pod's network"),
        ([f"--network=container:{infra_of(podman, 'shop')}"], "pod"),
    ]:
        process = run(podman, options, ["echo", "ran"])
        assert message in process.stderr and not process.stdout


@pytest.mark.full
def test_an_image_cannot_choose_its_pod(lab, podman):
    create_pod(podman, ROUTE, name="open")
    create_pod(podman, f"--deny {ROUTED}", name="closed")
    podman.run(["pod", "start", "open"])
    image = podman.image({INFRA_ANNOTATION: infra_of(podman, "open")})
    argv = connect_command(ROUTED, 80)
    assert run(podman, ["--pod=open"], argv, image).stdout.strip() == "127.0.0.1"
    assert run(podman, ["--pod=closed"], argv, image).stdout.strip() == DENIED
    assert "does not share the pod's network" in run(podman, [], argv, image).stderr


@pytest.mark.full
def test_ports_that_a_pod_cannot_publish_are_refused(lab, podman):
    file = lab.write("pod.conf", "publish 8080:80\n")
    for flags, message, *options in [
        ("--udp -p8080:80/udp", "only TCP ports"),
        (f"--publish->unix:{lab.runtime_dir}/web.sock:80", "only TCP ports"),
        (f"--config {file}", "give them with -p"),
        ("-p 8080:80", "a pod with no network", "--network=none"),
    ]:
        create_pod(podman, flags, *options)
        assert message in podman.run(["pod", "start", "shop"], check=False).stderr
        podman.run(["pod", "rm", "--force", "shop"])
    assert_nothing_left(lab)
