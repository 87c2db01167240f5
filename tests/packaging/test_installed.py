# SPDX-License-Identifier: MIT
"""Installed for real, from the Debian packages and from a clone, on overlays that then vanish."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import harness
import pytest
from builds import SLOW, Builder, assert_switches, elf_files
from harness import sandbox
from harness.building import build
from harness.elf import readelf
from harness.observe import children
from peers.cluster import Etcd
from programs.resolving import NAME, STUB, start_resolver
from recovery.upgrading import WAYS, Running

pytestmark = [pytest.mark.slow, pytest.mark.uninstrumented("makes builds of its own")]


@contextlib.contextmanager
def scratch_system(lab):
    """Writes to the system go to the lab, and the build under test is no longer in /usr/local."""
    if os.stat("/usr").st_uid != 0:
        pytest.skip("only the real root can write to an overlay of /usr")
    with contextlib.ExitStack() as mounts:
        for top in "/usr", "/etc", "/var":
            upper, work = (lab.mkdir(lab.unique("layer")) for _ in range(2))
            os.chown(upper, 0, 0)
            layers = f"lowerdir={top},upperdir={upper},workdir={work}"
            subprocess.run(["mount", "-n", "-t", "overlay", "-o", layers, "lab", top], check=True)
            mounts.callback(subprocess.run, ["umount", "-n", "--lazy", top], check=True)
        mounts.enter_context(harness.hidden("/usr/local"))
        yield


def use_the_labs_files(names):
    """Of /etc, where the overlay has covered them."""
    for name in names:
        bind = ["mount", "-n", "--bind", sandbox.ROOT / "etc" / name, f"/etc/{name}"]
        subprocess.run(bind, check=True)


@pytest.fixture(scope="module")
def packages():
    """The directory where dpkg-buildpackage left its work, done on the tarball of meson dist."""
    with harness.Lab() as lab:
        builder = Builder(lab)
        builder.run("meson", "setup", "build")
        builder.run("meson", "dist", "-C", "build", "--no-tests")  # the package's build runs them
        (tarball,) = builder.source.glob("build/meson-dist/*.tar.xz")
        name = tarball.name.removesuffix(".tar.xz")
        builder.run("cp", tarball, lab.dir / f"{name.replace('-', '_')}.orig.tar.xz")
        builder.run("tar", "-xf", tarball, cwd=lab.dir)
        builder.source = lab.dir / name
        log = builder.run("dpkg-buildpackage", "--no-sign", "--jobs=1")
        lab.write("build.log", log)
        yield lab.dir


def dpkg_install(lab, packages):
    # A slim system may be configured to leave out the documents, and so the examples.
    options = ["--no-triggers", "--path-include=/usr/share/doc/*"]
    debs = [path for path in packages.glob("*.deb") if "dbgsym" not in path.name]
    lab.host.run(["dpkg", *options, "--install", *debs], root=True, timeout=SLOW)


def install_packages(builder, request):
    dpkg_install(builder.lab, request.getfixturevalue("packages"))
    return Path("/usr")


def install_clone(builder, _):
    readme = (builder.source / "README.md").read_text()
    (line,) = re.findall(r"^meson setup .*", readme, re.M)
    for command in line.split(" && "):
        builder.run("sh", "-c", command.removeprefix("sudo "), root=command.startswith("sudo "))
    return Path("/usr/local")


@pytest.fixture(scope="module", params=[install_packages, install_clone], ids=["deb", "clone"])
def prefix(request):
    with harness.Lab() as lab:
        builder = Builder(lab)
        with scratch_system(lab):
            assert not shutil.which("b4ns-run"), "b4ns is installed on this machine already"
            prefix = request.param(builder, request)
            shutil.rmtree(builder.source)
            use_the_labs_files(sandbox.ETC)  # only now, since dpkg needs the machine's accounts
            yield prefix


@pytest.fixture
def lab(lab):
    del lab.env["LD_LIBRARY_PATH"]
    return lab


def test_packages_pass_lintian(lab, packages):
    names = {path.name.partition("_")[0] for path in packages.glob("*.deb")}
    expected = {"b4ns", "b4ns-server", "libb4ns0", "libb4ns-dev"}
    assert {name.removesuffix("-dbgsym") for name in names} == expected
    lintian = ["nice", "lintian", "--jobs=1", "--fail-on=error,warning"]
    process = lab.host.run([*lintian, *packages.glob("*.changes")], timeout=SLOW, check=False)
    assert process.returncode == 0, process.stdout + process.stderr


def test_package_build_runs_the_unit_tests(packages):
    log = (packages / "build.log").read_text()
    assert re.search(r"^Ok: +[1-9]", log, re.M) and re.search(r"^Skipped: +0", log, re.M)


def test_packages_have_the_projects_version_and_debians_hardening(lab, packages):
    (source,) = packages.glob("b4ns-[0-9]*")
    assert list(packages.glob(source.name.replace("-", "_") + "-1_*.deb"))
    libraries = list(source.glob("debian/libb4ns0/*/*/*/*.0"))
    assert libraries
    helpers = list(source.glob("debian/b4ns-server/usr/libexec/b4ns/*"))
    assert helpers
    for path in elf_files(source / "debian/b4ns") + helpers + libraries:
        dynamic = readelf("--dynamic", path)
        assert "BIND_NOW" in dynamic and not re.search("RPATH|RUNPATH", dynamic), path


def deb(packages, name):
    (path,) = packages.glob(f"{name}_*.deb")
    return path


def names_in(relations):
    return set(re.findall(r"(?:^|[,|])\s*([\w.+-]+)", relations))


def dependencies(packages, name):
    """All that a package needs, directly or not. Those of other sources are installed here."""
    found, waiting = set(), [name]
    while waiting:
        name = waiting.pop()
        show = ["--show", "--showformat=${Pre-Depends},${Depends},"]
        if "b4ns" in name:
            query = ["dpkg-deb", *show, deb(packages, name)]
        else:  # fails for an alternative that is not installed
            query = ["dpkg-query", *show, name]
        new = names_in(subprocess.run(query, capture_output=True, text=True, check=False).stdout)
        waiting += new - found
        found |= new
    return found


def test_server_needs_neither_the_tools_nor_their_libraries(packages):
    def heavy(names):
        return {match[0] for name in names if (match := re.match("libcurl|libmicrohttpd", name))}

    server, tools = (dependencies(packages, name) for name in ("b4ns-server", "b4ns"))
    assert {name for name in server if "b4ns" in name} == {"libb4ns0"}  # so, no cycle either
    assert heavy(server) == set()
    assert heavy(tools) == {"libcurl", "libmicrohttpd"} and "b4ns-server" in tools


def test_runtime_needs_only_the_library_and_the_server(lab, packages):
    examples = harness.SOURCE / "examples"
    minimal, blocks = build(examples / "minimal.c"), build(examples / "blocks.c", "libseccomp")
    start_resolver(lab, STUB)
    lookup = [minimal, "8080:80", "getent", "ahostsv4", NAME]
    lab.mkdir(lab.dir / "debian")
    lab.write("debian/control", "Source: runtime\n\nPackage: runtime\nArchitecture: any\n")

    def install(name):
        lab.host.run(["dpkg", "--install", "--no-triggers", deb(packages, name)], root=True)

    def needs(program):
        found = lab.host.run(["dpkg-shlibdeps", "-O", program], root=True).stdout
        return {name for name in names_in(found.partition("=")[2]) if "b4ns" in name}

    with scratch_system(lab):
        install("libb4ns0")
        lab.host.run(["ldconfig"], root=True)
        assert needs(minimal) == {"libb4ns0", "b4ns-server"}
        assert needs(blocks) == {"libb4ns0"}
        assert "b4ns-server" in lab.host.run(lookup, check=False).stderr

        install("b4ns-server")
        for name in "resolv.conf", "nsswitch.conf":
            Path("/etc", name).unlink()
            shutil.copy(sandbox.ROOT / "etc" / name, "/etc")
        assert not shutil.which("b4nsctl")
        assert lab.host.run(lookup).stdout.split()[0] == lab.remote.ipv4


def test_server_takes_its_helpers_over_from_the_package_that_had_them(lab, packages):
    old = lab.dir / "old"
    for directory in "DEBIAN", "usr/libexec/b4ns":
        (old / directory).mkdir(parents=True)
    (old / "usr/libexec/b4ns/b4ns-dns").touch()
    (old / "DEBIAN/control").write_text("Package: b4ns\nVersion: 0.3.0\nArchitecture: all\n")
    lab.host.run(["dpkg-deb", "--build", old], root=True)
    new = [deb(packages, name) for name in ("libb4ns0", "b4ns-server", "b4ns")]
    install = ["dpkg", "--install", "--no-triggers", "--auto-deconfigure"]
    with scratch_system(lab):
        lab.host.run([*install, "old.deb"], root=True)
        lab.host.run([*install, *new], root=True)
        owner = lab.host.run(["dpkg", "--search", "/usr/libexec/b4ns/b4ns-dns"]).stdout
    assert owner.startswith("b4ns-server: ")


def test_autopkgtest_passes_with_the_packages_and_fails_without_the_server(lab, packages):
    (source,) = packages.glob("b4ns-[0-9]*")
    (description,) = packages.glob("*.dsc")
    assert "Format: 3.0 (quilt)\n" in description.read_text()
    assert "Testsuite: autopkgtest\n" in description.read_text()
    (name,) = re.findall(r"^Tests: (.*)", (source / "debian/tests/control").read_text(), re.M)
    options = {"cwd": source, "env": {"AUTOPKGTEST_TMP": lab.dir}, "timeout": SLOW}
    with scratch_system(lab):
        dpkg_install(lab, packages)
        with harness.hidden("/usr/libexec/b4ns"):
            assert lab.host.run([f"debian/tests/{name}"], check=False, **options).returncode != 0
        lab.host.run([f"debian/tests/{name}"], **options)


@pytest.mark.parametrize("name", WAYS)
def test_container_runs_through_an_upgrade(lab, packages, name):
    """dpkg replaces every file, also with the same version. recovery changes the protocols too."""
    with scratch_system(lab):
        dpkg_install(lab, packages)
        accounts = {"passwd", "group"}  # dpkg needs the machine's too
        use_the_labs_files(set(sandbox.ETC) - accounts)
        for path in (Path("/etc", file) for file in accounts):
            path.write_text(sandbox.ETC[path.name] + path.read_text())
        container = Running(lab, name)
        dpkg_install(lab, packages)
        assert os.readlink(f"/proc/{container.worker()}/exe").endswith(" (deleted)")
        container.check_replacements()
        container.restart_supervisor()
        container.check_exec()
        container.check_reload()
        container.check_replacements()
        assert container.starts_another()


def test_command_gets_a_host_socket(lab, prefix):
    assert_switches(lab, prefix / "bin/b4ns-run")


def test_memopen_is_found(lab, prefix):
    server = lab.remote.socket()
    server.bind(("", 80))
    server.listen()

    def greet():
        way = lab.way("crun", without=["process-vm"], uid=33)
        return way.run([harness.program("engines/greet"), lab.remote.ipv4, 80], check=False)

    assert greet().returncode == 0
    with harness.hidden(prefix / "libexec/b4ns"):
        assert greet().stdout == "EPERM"


def test_dns_is_found(lab, prefix):
    lab.resolv_conf("nameserver 127.0.0.53\n")
    resolver = lab.host.socket(type=socket.SOCK_DGRAM)
    resolver.bind(("127.0.0.53", 53))
    lab.way("crun").spawn(["getent", "hosts", "web.test"])
    assert b"\x03web\x04test" in resolver.recv(512)


def test_probe_and_etcd_are_found(lab, prefix):
    etcd, node = Etcd(lab).start(), lab.node()
    pod = lab.bridge(0, node).attach()
    way = lab.way("crun", [*etcd.flags(node), "--handle-c2c-connections", "-p8080:80"], network=pod)
    way.serve(["python3", "-m", "http.server", "80"], 8080)
    etcd.await_keys({f"{pod.ipv4}:80": f"{node.ipv4}:8080"})

    def running(pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return {Path(f"/proc/{pid}/exe").readlink()}.union(*map(running, children(pid)))
        return set()

    helpers = {prefix / "libexec/b4ns" / name for name in ("b4ns-probe", "b4ns-etcd")}
    supervisor = way.supervisor.process
    supervisor.until(lambda: helpers <= running(supervisor.pid), "the helpers")


def test_podman_finds_the_runtime_and_that_its_supervisor(lab, prefix):
    server = lab.remote.socket()
    server.bind(("", 80))
    server.listen()
    podman = lab.podman("b4ns-oci")
    (link,) = podman.home.glob(".config/containers/containers.conf.d/*")
    link.unlink()  # it leads to the build under test
    if prefix != Path("/usr"):  # as docs/engines.md says
        link.symlink_to(prefix / "etc/containers/containers.conf.d" / link.name)
    greet = [harness.program("engines/greet"), lab.remote.ipv4, 80]
    # Only b4ns can open a way out of this network.
    network = ["--network=none", f"--sysctl=net.b4ns=--allow {lab.remote.ipv4}"]
    podman.run(["run", "--rm", *network, *podman.image(), *greet], timeout=120)
    assert lab.cleanup.enter_context(server.accept()[0]).recv(16) == b"hello"
