# SPDX-License-Identifier: MIT
"""Real rootless Podman on the lab's host, with storage of its own.

    podman = lab.podman(runtime="crun")     also "runc", "b4ns-oci" or "b4ns-oci-runc"
    podman.run(["ps"]), podman.spawn([...]) as on a machine, after `podman --runtime RUNTIME`
    podman.run(["run", *podman.image(), "curl", ...])
    podman.image(annotations={}, **config)  the words that stand for an image, its mounts first
    podman.env                              for a `podman` that a test starts by itself

An image is empty but for mounts of /usr, lab.dir and the test programs. config has members
of an OCI image configuration, such as Labels. Containers are removed when the lab closes.
"""

import hashlib
import io
import json
import tarfile

from . import sandbox
from .process import Runner

# The lab has no systemd, no cgroups to give away, and limits that it cannot raise.
_CONTAINERS_CONF = """
[containers]
default_ulimits = []
log_driver = "k8s-file"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
"""
_MEDIA = "application/vnd.oci.image."


def _layer():
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as tar:
        for name in "bin", "sbin", "lib", "lib64":
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            tar.addfile(link)
    return data.getvalue()


def _write_layout(directory, annotations, config):
    def blob(kind, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        (directory / "blobs/sha256" / digest).write_bytes(data)
        return {"mediaType": _MEDIA + kind, "digest": f"sha256:{digest}", "size": len(data)}

    (directory / "blobs/sha256").mkdir(parents=True)
    layer = blob("layer.v1.tar", _layer())
    rootfs = {"type": "layers", "diff_ids": [layer["digest"]]}
    manifest = {
        "schemaVersion": 2,
        "config": blob("config.v1+json", {"os": "linux", "config": config, "rootfs": rootfs}),
        "layers": [layer],
        "annotations": annotations,
    }
    index = {"schemaVersion": 2, "manifests": [blob("manifest.v1+json", manifest)]}
    (directory / "index.json").write_text(json.dumps(index))
    (directory / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')


class Podman(Runner):
    def __init__(self, lab, runtime="crun"):
        self.lab, self.runtime, self._images = lab, runtime, {}
        self.home = lab.mkdir(lab.unique("home"))
        self.env = {"HOME": self.home, "TMPDIR": self.home, "STORAGE_DRIVER": "vfs"}
        config = lab.mkdir(lab.mkdir(self.home / ".config") / "containers")
        (config / "containers.conf").write_text(_CONTAINERS_CONF)
        names = sandbox.staged("sysconfdir") / "containers/containers.conf.d/50-b4ns.conf"
        link = lab.mkdir(config / "containers.conf.d") / names.name
        link.symlink_to(names)
        lab.cleanup.callback(self._remove_all)

    def spawn(self, argv, *, env=None, **options):
        command = ["podman", "--runtime", self.runtime, *argv]
        return self.lab.host.spawn(command, env=self.env | (env or {}), **options)

    def image(self, annotations=None, **config):
        key = json.dumps([annotations, config])
        if key not in self._images:
            layout = self.lab.unique("image")
            _write_layout(layout, annotations or {}, config)
            pull = self.run(["pull", "-q", f"oci:{layout.name}"], cwd=layout.parent)
            self._images[key] = pull.stdout.strip()
        shared = ["/usr", sandbox.PROGRAMS, self.lab.dir]
        return [*(f"-v={d}:{d}" for d in shared), f"-w={self.lab.dir}", self._images[key]]

    def _remove_all(self):
        for kind in "pod", "container":
            self.run([kind, "rm", "--all", "--force", "--time=0"], check=False)
        self.run(["system", "migrate"], check=False)  # ends the user namespace's holder
