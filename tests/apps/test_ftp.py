# SPDX-License-Identifier: MIT
"""FTP binds each data socket to the address that getsockname gives on the control connection."""

import random

import pytest
from harness import endpoint
from harness.observe import PYTHON
from harness.tiers import tiers

DATA_PORTS = "5000-5009"
PUBLISHED = ["-p", "2121:2121", "-p", f"{DATA_PORTS}:{DATA_PORTS}"]
CURL = ["curl", "--silent", "--show-error", "--globoff", "--max-time", "15"]
MODES = {
    "passive": ["--disable-epsv", "--no-ftp-skip-pasv-ip"],
    "extended passive": [],
    "active": ["--ftp-port", "-", "--disable-eprt"],
    "extended active": ["--ftp-port", "-"],
}
PODMAN = ["4.3-slirp4netns", "5.8-pasta", "4.3-bridge"]
WAYS = tiers(["b4ns-run", "b4ns-run without an interface", "crun"], slow=["runc", "crun-eight"])


def vsftpd(lab, version):
    settings = {
        "listen" if version == 4 else "listen_ipv6": "YES",
        "listen_port": 2121,
        "run_as_launching_user": "YES",
        "ftp_username": "root",
        "anon_root": lab.dir,
        "write_enable": "YES",
        "anon_upload_enable": "YES",
        "anon_umask": "022",
        "pasv_min_port": 5000,
        "pasv_max_port": 5009,
        # Its own filter lacks calls that newer C libraries make.
        "seccomp_sandbox": "NO",
    }
    lines = (f"{name}={value}\n" for name, value in settings.items())
    return ["vsftpd", lab.write("vsftpd.conf", "".join(lines))]


def pyftpdlib(lab, version):
    where = ["--interface", {4: "0.0.0.0", 6: "::"}[version], "--port", 2121, "--range", DATA_PORTS]
    return [PYTHON, "-m", "pyftpdlib", "--write", "--directory", lab.dir, *where]


each_server = pytest.mark.parametrize("server", [vsftpd, pyftpdlib])


def check_transfers(lab, client, address, modes):
    payload = random.randbytes(1 << 18)
    (lab.dir / "payload").write_bytes(payload)
    url = f"ftp://{endpoint(address, 2121)}"
    for index, options in enumerate(modes):
        client.run([*CURL, *options, f"{url}/payload", "--output", f"down{index}"])
        client.run([*CURL, *options, f"{url}/up{index}", "--upload-file", "payload"])
        for name in "down", "up":
            assert (lab.dir / f"{name}{index}").read_bytes() == payload


def confined(lab, name, flags):
    name, _, variant = name.partition(" ")
    return lab.way(name, [*flags, *["--interface=false"] * bool(variant)])


@each_server
@pytest.mark.parametrize("name", WAYS)
def test_server(lab, name, server, version):
    confined(lab, name, PUBLISHED).serve(server(lab, version), 2121)
    check_transfers(lab, lab.remote, lab.host.address(version), MODES.values())


@pytest.mark.parametrize("name", WAYS)
def test_client_in_active_mode(lab, name, version):
    lab.remote.serve(pyftpdlib(lab, version), 2121)
    way = confined(lab, name, PUBLISHED[2:])
    check_transfers(lab, way, lab.remote.address(version), [["--ftp-port", f":{DATA_PORTS}"]])


class PodmanWay:
    def __init__(self, lab, name, ports):
        version, network = name.split("-")
        self.podman = lab.podman(None, version=version)
        self.podman.enable()
        options = [f"--network={network}", "-v=/etc/passwd:/etc/passwd:ro", *ports]
        self.prefix = ["run", "--rm", *options, *self.podman.image()]

    def run(self, argv):
        return self.podman.run([*self.prefix, *argv])


@pytest.mark.slow
@each_server
@pytest.mark.parametrize("name", tiers(slow=PODMAN[:2], full=PODMAN[2:]))
def test_server_under_podman(lab, name, server):
    way = PodmanWay(lab, name, PUBLISHED)
    container = way.podman.spawn([*way.prefix, *server(lab, 4)])
    # The port is open before the server is.
    ready = [*CURL, "--head", f"ftp://{lab.host.ipv4}:2121/"]
    container.until(lambda: lab.remote.run(ready, check=False).returncode == 0, "the server")
    # As with Podman's own forwarder, PASV may name an address that only the container has.
    modes = [options for mode, options in MODES.items() if mode != "passive"]
    check_transfers(lab, lab.remote, lab.host.ipv4, modes)


@pytest.mark.parametrize("name", tiers(slow=PODMAN[:1], full=PODMAN[1:]))
def test_client_in_active_mode_under_podman(lab, name):
    lab.remote.serve(pyftpdlib(lab, 4), 2121)
    way = PodmanWay(lab, name, PUBLISHED[2:])
    check_transfers(lab, way, lab.remote.ipv4, [["--ftp-port", f":{DATA_PORTS}"]])
