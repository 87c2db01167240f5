# SPDX-License-Identifier: MIT
"""Real rootless Podman on the lab's host, with storage of its own. engine.py has its methods.

    podman = lab.podman(runtime="crun")     also "runc", "b4ns-oci" or "b4ns-oci-runc"
    podman = lab.podman("runc", version="5.8")              or "b4ns-oci-runc"
    podman = lab.podman(None)               no --runtime: crun in 4.3, runc in 5.8, until
    podman.enable(), podman.disable()       b4nsctl enable podman, and its opposite
    podman.ctl("status")                    b4nsctl, in Podman's environment

Version 4.3 is Debian's, and its default network is slirp4netns. Version 5.8 is conda-forge's,
with that channel's runc, conmon, netavark and pasta, which is its default network. It has
no crun, and a test that asks for it is skipped if tests/run could not fetch it. Both have
--network=slirp4netns, --network=bridge and `podman network create`, with DNS.

A lab has room for one version, since Podman keeps its state in $XDG_RUNTIME_DIR.
"""

import shutil

from . import sandbox
from .engine import Engine

# The lab has no systemd, no cgroups to give away, and limits that it cannot raise.
_CONTAINERS_CONF = """
[containers]
default_ulimits = []
log_driver = "k8s-file"
[network]
network_backend = "netavark"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
"""
# Debian adds what conda-forge lacks: aardvark-dns, catatonit and a recent slirp4netns.
_VERSION_5_CONF = """
[network]
firewall_driver = "nftables"
network_config_dir = "{home}/networks"
[engine]
runtime = "runc"
conmon_path = ["{root}/bin/conmon"]
helper_binaries_dir = [
  "{own}", "{root}/lib/podman", "{root}/libexec/podman", "/usr/lib/podman", "/usr/libexec/podman"
]
[engine.runtimes]
runc = ["{own}/runc"]
b4ns-oci-runc = ["{own}/b4ns-oci-runc"]
"""


class Podman(Engine):
    def __init__(self, lab, runtime="crun", version="4.3"):
        super().__init__(lab, runtime)
        self.version = version
        self.env["STORAGE_DRIVER"] = "vfs"
        config = lab.mkdir(self.home / ".config/containers")
        (config / "containers.conf").write_text(_CONTAINERS_CONF)
        additions = lab.mkdir(config / "containers.conf.d")
        names = sandbox.staged("sysconfdir") / "containers/containers.conf.d/50-b4ns.conf"
        (additions / names.name).symlink_to(names)
        self._program = "podman" if version == "4.3" else self._set_up_version_5(additions)
        lab.cleanup.callback(self._remove_all)

    def ctl(self, *argv, program="b4nsctl", env=None, **options):
        return self.lab.host.run([program, *argv], env=self.env | (env or {}), **options)

    def enable(self, **options):
        return self.ctl("enable", "podman", **options)

    def disable(self, **options):
        return self.ctl("disable", "podman", **options)

    def _set_up_version_5(self, additions):
        root = sandbox.fetched(f"podman-{self.version}", "tests/run --slow and micromamba")
        # b4ns-oci prefers the runtime that lies beside it.
        prefix = shutil.copytree(sandbox.staged("prefix"), self.home / "prefix", symlinks=True)
        own = prefix / sandbox.option("bindir")
        for name in "podman", "pasta", "runc":
            (own / name).symlink_to(root / "bin" / name)
        self.env["PATH"] = f"{own}:{self.lab.env['PATH']}"
        text = _VERSION_5_CONF.format(root=root, own=own, home=self.home)
        (additions / "60-lab.conf").write_text(text)
        return own / "podman"

    def _command(self, argv):
        return [self._program, *(["--runtime", self.runtime] if self.runtime else []), *argv]

    def _load(self, layout):
        return self.run(["pull", "-q", f"oci:{layout.name}"], cwd=layout.parent).stdout.strip()

    def _remove_all(self):
        for kind in "pod", "container":
            self.run([kind, "rm", "--all", "--force", "--time=0"], check=False)
        self.run(["system", "migrate"], check=False)  # ends the user namespace's holder
