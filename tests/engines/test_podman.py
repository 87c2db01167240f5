# SPDX-License-Identifier: MIT
"""b4ns-oci under real rootless Podman."""

import json
import socket
from pathlib import Path

import pytest
from harness import sandbox, wait_until
from oci_checks import (
    DENIED,
    IDLE,
    PORT,
    SERVER,
    assert_nothing_left,
    connect_command,
    listen,
    seen_as,
    status,
)

pytestmark = pytest.mark.slow
both = pytest.mark.parametrize("podman", ["b4ns-oci", "b4ns-oci-runc"], indirect=True)
SLIRP_ADDRESS = "10.0.2.100"


@pytest.fixture
def podman(lab, request):
    listen(lab.remote)
    return lab.podman(getattr(request, "param", "b4ns-oci"))


def flags(text):
    return ["--sysctl", f"net.b4ns={text}"]


def output(podman, options, argv, image=None):
    return podman.run(["run", "--rm", *options, *(image or podman.image()), *argv]).stdout.strip()


def refusal(podman, options):
    process = podman.run(["run", "--rm", *options, *podman.image(), "echo", "ran"], check=False)
    assert process.returncode != 0 and "ran" not in process.stdout
    assert_nothing_left(podman.lab)
    return process.stderr


def detach(podman, options, argv):
    return podman.run(["run", "-d", *options, *podman.image(), *argv]).stdout.strip()


def bundle_file(podman, container, name):
    bundle = podman.run(["inspect", "--format", "{{.StaticDir}}", container]).stdout.strip()
    return Path(bundle, name).read_text()


def await_server(podman, container, starts=1):
    def listening():
        return podman.run(["logs", container]).stdout.count("listening") == starts

    wait_until(listening, "the server")


@both
@pytest.mark.parametrize(
    "options",
    ["", "--user=1234", "--userns=keep-id", "--security-opt=seccomp=unconfined", "--tty"],
)
def test_run_is_accelerated(lab, podman, options):
    assert output(podman, options.split(), connect_command(lab.remote.ipv4)) == lab.host.ipv4
    assert_nothing_left(lab)


@pytest.mark.parametrize("podman", ["crun"], indirect=True)
def test_without_the_shim_it_is_slow_and_flags_fail(lab, podman):
    assert output(podman, [], connect_command(lab.remote.ipv4)) == SLIRP_ADDRESS
    assert "net/b4ns" in refusal(podman, flags("--deny host"))


@both
def test_the_engines_profile_still_denies(lab, podman):
    rules = [{"names": ["listen", "uname"], "action": "SCMP_ACT_ERRNO"}]
    profile = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules}
    own = [f"--security-opt=seccomp={lab.write('own.json', json.dumps(profile))}"]
    script = "uname; python3 -Sc 'import socket; socket.socket().listen()' && echo listened; true"
    assert output(podman, [], ["sh", "-c", script]) == "Linux\nlistened"
    assert output(podman, own, ["sh", "-c", script]) == ""


@both
def test_life_cycle(lab, podman):
    options = ["-p=8081:80", "--user=1234", "--cap-add=NET_BIND_SERVICE"]
    web = detach(podman, [*options, *flags("-p 8080:80 --deny 192.0.2.2:1")], SERVER)
    chosen = "runc" if podman.runtime.endswith("runc") else "crun"
    podman.runtime = "crun"  # from here, Podman must remember
    for starts, command in enumerate(["restart", "stop"], 1):
        await_server(podman, web, starts)
        assert (lab.runtime_dir / chosen / web).is_dir()
        assert seen_as(lab, 8080) == lab.remote.ipv4
        assert seen_as(lab, 8081) not in ("", lab.remote.ipv4)  # the engine's forwarder
        for port, expected in (PORT, lab.host.ipv4), (1, DENIED):
            inside = podman.run(["exec", web, *connect_command(lab.remote.ipv4, port)])
            assert inside.stdout.strip() == expected
        assert [entry["id"] for entry in status(lab)] == [web]
        podman.run([command, web])
    assert_nothing_left(lab)
    podman.run(["start", web])
    await_server(podman, web, 3)
    podman.run(["rm", "--force", "--time=0", web])
    assert_nothing_left(lab)


@both
def test_a_container_that_never_starts_holds_its_port_until_removed(lab, podman):
    web = podman.run(["create", *flags("-p 8080:80"), *podman.image(), *SERVER]).stdout.strip()
    podman.run(["init", web])
    with pytest.raises(OSError, match="in use"):
        lab.host.socket().bind(("", 8080))
    podman.run(["rm", "--force", "--time=0", web])
    assert_nothing_left(lab)
    lab.host.socket().bind(("", 8080))


@both
@pytest.mark.parametrize("options", ["", "--userns=keep-id"])
def test_a_clash_with_the_engines_forwarder_fails(podman, options):
    message = refusal(podman, [*options.split(), "-p=8080:80", *flags("-p 8080:80")])
    assert "8080" in message and "address already in use" in message


def test_a_udp_port_that_the_forwarder_takes_later_fails_the_bind(podman):
    options = ["--userns=keep-id", "-p=8080:8080/udp", *flags("--udp -p 8080:8080/udp")]
    bind = "from socket import *; socket(type=SOCK_DGRAM).bind(('', 8080))"
    process = podman.run(["run", *options, *podman.image(), "python3", "-Sc", bind], check=False)
    assert "Address already in use" in process.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (flags(f"-p {PORT}:80"), f"cannot publish 0.0.0.0:{PORT}: address already in use"),
        (flags("--alow host"), "in net.b4ns: unknown flag '--alow'"),
        (["--privileged", *flags("--deny host")], "as it is privileged"),
        (["--network=host", *flags("--deny host")], "net.b4ns"),
    ],
    ids=["port-in-use", "typo", "privileged", "host-network"],
)
def test_flags_that_cannot_apply_fail(lab, podman, options, message):
    listen(lab.host)
    assert message in refusal(podman, options)


def test_container_that_may_trace_needs_its_own_user_namespace_for_rules(lab, podman):
    tracer = "--cap-add=SYS_PTRACE"
    assert "--userns" in refusal(podman, [tracer, *flags("--deny host")])
    (lab.mkdir(podman.home / ".config/b4ns") / "oci.conf").write_text("deny host\n")
    assert "--userns" in refusal(podman, [tracer])
    assert (
        output(podman, [tracer, "--userns=keep-id"], connect_command(lab.remote.ipv4))
        == lab.host.ipv4
    )


@pytest.mark.parametrize(
    ("options", "wrapper"),
    [
        ("", "unshare --user"),
        ("--cap-add=NET_ADMIN --network=none", ""),
        ("--cap-add=NET_ADMIN --network=none --userns=keep-id", ""),
    ],
)
def test_a_capability_that_cannot_remove_the_firewall_refuses_no_rules(
    lab, podman, options, wrapper
):
    options = [*options.split(), *flags(f"--allow {lab.remote.ipv4}")]
    assert (
        output(podman, options, [*wrapper.split(), *connect_command(lab.remote.ipv4)])
        == lab.host.ipv4
    )


def test_an_exec_that_could_remove_the_firewall_is_refused(podman):
    for own, refused in ("--deny host", True), ("-v", False):
        container = detach(podman, [*flags(own), "--userns=keep-id"], IDLE)
        process = podman.run(["exec", "--privileged", container, "true"], check=False)
        assert (process.returncode != 0) == ("CAP_NET_ADMIN" in process.stderr) == refused


@pytest.mark.parametrize(
    ("option", "reason"),
    [("--network=none", "its engine gave it no network"), ("--cap-add=NET_ADMIN", "CAP_NET_ADMIN")],
)
def test_status_says_why_an_idle_container_is_not_switched(lab, podman, option, reason):
    detach(podman, [option], IDLE)
    wait_until(lambda: any(reason in e.get("left_alone", "") for e in status(lab)), "the reason")
    assert "  outside   not switched, as " in lab.host.run(["b4nsctl", "status"]).stdout


def test_flags_that_need_more_traps_get_them(lab, podman):
    server = lab.host.socket(socket.AF_UNIX)
    server.bind(str(path := lab.runtime_dir / "db.sock"))
    path.chmod(0o666)
    server.listen()
    options = flags(f"-v --udp --route 198.51.100.1:5432->unix:{path}")
    podman.run(
        ["run", "--name=app", *options, *podman.image(), *connect_command("198.51.100.1", 5432)]
    )
    server.accept()[0].close()
    assert "198.51.100.1:5432" in bundle_file(podman, "app", "b4ns.log")


def test_an_image_cannot_set_flags(lab, podman):
    listen(lab.host, "127.0.0.1")
    route = f"--route 198.51.100.1:80->127.0.0.1:{PORT}"
    annotations = {
        "net.b4ns": route,
        "b4ns": json.dumps({"flags": route}),
        "sysctl": f"net.b4ns={route}",
    }
    image = podman.image(
        annotations | {"io.podman.annotations.privileged": "TRUE"},
        Labels=annotations,
        Env=[f"{name}={value}" for name, value in annotations.items()],
        Volumes={"/net.b4ns": {}},
        Sysctls={"net.b4ns": route},
    )
    defaults = lab.mkdir(podman.home / ".config/b4ns") / "oci.conf"
    defaults.write_text("deny 198.51.100.1\n")
    assert (
        podman.run(
            ["run", "--name=tries", *image, *connect_command("198.51.100.1", 80)]
        ).stdout.strip()
        == DENIED
    )
    assert (
        json.loads(bundle_file(podman, "tries", "config.json"))["annotations"]["net.b4ns"] == route
    )
    assert output(podman, flags(route), connect_command("198.51.100.1", 80), image) == "127.0.0.1"


@both
def test_names_resolve_without_a_network_once_its_flags_allow_something(lab, podman):
    dnsmasq = ["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--user=root"]
    lab.remote.serve([*dnsmasq, f"--host-record=far.test,{lab.remote.ipv4}"], 53, root=True)
    for own, outcome in [
        ("-v", "gaierror"),
        ("--allow any", lab.host.ipv4),
        ("--allow any --dns->false", "gaierror"),
    ]:
        assert (
            output(podman, ["--network=none", *flags(own)], connect_command("far.test")) == outcome
        )
    assert_nothing_left(lab)


@both
def test_pod(lab, podman):
    podman.run(["pod", "create", "--name=shop"])
    web = detach(podman, ["--pod=shop", *flags("-p 8080:80")], SERVER)
    await_server(podman, web)
    assert seen_as(lab, 8080) == lab.remote.ipv4
    assert output(podman, ["--pod=shop"], connect_command("127.0.0.1", 80)) == "127.0.0.1"
    assert output(podman, ["--pod=shop"], connect_command(lab.remote.ipv4)) == lab.host.ipv4
    podman.run(["pod", "rm", "--force", "shop"])
    assert_nothing_left(lab)


@both
@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ("--network=host", "it uses the host's network"),
        ("--pod=plain", "it uses the host's network"),
        ("--privileged", "it is privileged"),
        ("--cap-add=SYS_PTRACE", "it has CAP_SYS_PTRACE in b4ns's user namespace"),
    ],
)
def test_exempt_containers_pass_through(lab, podman, option, reason):
    if "pod" in option:
        podman.run(["pod", "create", "--name=plain", "--network=host"])
    container = detach(podman, [option], IDLE)
    entry = wait_until(lambda: [e for e in status(lab) if e["id"] == container], "its entry")
    assert entry[0]["reason"] == reason
    assert "SCMP_ACT_NOTIFY" not in bundle_file(podman, container, "config.json")
    podman.run(["pod", "rm", "--all", "--force", "--time=0"])
    podman.run(["rm", "--all", "--force", "--time=0"])
    assert_nothing_left(lab)


@pytest.mark.parametrize(
    "podman", ["b4ns-oci", pytest.param("b4ns-oci-crun", marks=pytest.mark.full)], indirect=True
)
def test_cgroups_can_be_disabled_over_crun(lab, podman):
    disabled = ["--cgroups=disabled"]
    assert output(podman, disabled, connect_command(lab.remote.ipv4)) == lab.host.ipv4
    podman.runtime = "crun"
    assert output(podman, disabled, connect_command(lab.remote.ipv4)) == SLIRP_ADDRESS
    podman.runtime = "b4ns-oci-runc"
    assert "not compatible with NoCgroups" in refusal(podman, disabled)


_FAMILIES = """
import errno, socket
audit = socket.AF_NETLINK, socket.SOCK_RAW, 9
for arguments in (socket.AF_VSOCK,), audit, (socket.AF_NETLINK, socket.SOCK_RAW), (socket.AF_UNIX,):
    try:
        socket.socket(*arguments)
        print("made")
    except OSError as error:
        print(errno.errorcode[error.errno])
"""


@pytest.mark.parametrize(
    ("options", "audit"),
    [
        (flags("--udp"), "EINVAL"),
        pytest.param([], "EINVAL", marks=pytest.mark.full),
        pytest.param(flags("--deny host"), "EINVAL", marks=pytest.mark.full),
        pytest.param(["--cap-add=AUDIT_WRITE", *flags("--udp")], "made", marks=pytest.mark.full),
    ],
    ids=["udp", "plain", "rules", "audit"],
)
def test_the_built_in_profile_of_podman_5_merges(lab, options, audit):
    listen(lab.remote)
    podman = lab.podman("b4ns-oci-runc", version="5.8")
    settings = podman.home / ".config/containers/containers.conf.d/70-profile.conf"
    settings.write_text('[containers]\nseccomp_profile = ""\n')
    script = ["sh", "-c", '"$@" && python3 -Sc "$0"', _FAMILIES, *connect_command(lab.remote.ipv4)]
    with sandbox.hidden("/usr/share/containers"):  # and its seccomp.json
        argv = ["--log-level=debug", "run", "--rm", *options, *podman.image(), *script]
        process = podman.run(argv)
    assert "Loading default seccomp profile" in process.stderr
    assert process.stdout.split() == [lab.host.ipv4, "EPERM", audit, "made", "made"]
