# SPDX-License-Identifier: MIT
"""What the lab's container engines, in podman.py and docker.py, have in common.

    engine.run(["ps"]), engine.spawn([...])     as on a machine, after the engine's command
    engine.run(["run", *engine.image(), "curl", ...])
    engine.image(annotations={}, **config)  the words that stand for an image, its mounts first
    engine.runtime                          that of the next container; a test may change it
    engine.home                             its $HOME, which has .config
    engine.env                              for an engine's command that a test starts by itself

An image is empty but for mounts of /usr, lab.dir and the test programs. config has members
of an OCI image configuration, such as Labels. Containers are removed when the lab closes.
"""

import hashlib
import io
import json
import platform
import shutil
import tarfile

from . import sandbox
from .process import Runner

_MEDIA = "application/vnd.oci.image."
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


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
    system = {"os": "linux", "architecture": _ARCHITECTURES.get(platform.machine())}
    config = blob("config.v1+json", system | {"config": config, "rootfs": rootfs})
    manifest = {
        "schemaVersion": 2,
        "config": config,
        "layers": [layer],
        "annotations": annotations,
    }
    index = {"schemaVersion": 2, "manifests": [blob("manifest.v1+json", manifest)]}
    (directory / "index.json").write_text(json.dumps(index))
    (directory / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    # With this file too, an archive of the directory is what `docker load` takes.
    paths = ["blobs/" + part["digest"].replace(":", "/") for part in (config, layer)]
    (directory / "manifest.json").write_text(
        json.dumps([{"Config": paths[0], "Layers": paths[1:]}])
    )


class Engine(Runner):
    """A subclass has _command(argv), and _load(layout), which returns the image's id."""

    def __init__(self, lab, runtime):
        self.lab, self.runtime, self._images = lab, runtime, {}
        self.home = lab.mkdir(sandbox.ENGINES / f"{lab.private.name}-{lab.unique('home').name}")
        lab.cleanup.callback(shutil.rmtree, self.home, ignore_errors=True)
        lab.mkdir(self.home / ".config")
        self.env = {"HOME": self.home, "TMPDIR": self.home}

    def spawn(self, argv, *, env=None, **options):
        return self.lab.host.spawn(self._command(argv), env=self.env | (env or {}), **options)

    def image(self, annotations=None, **config):
        key = json.dumps([annotations, config])
        if key not in self._images:
            layout = self.lab.unique("image")
            _write_layout(layout, annotations or {}, config)
            self._images[key] = self._load(layout)
        shared = ["/usr", sandbox.PROGRAMS, self.lab.dir]
        return [*(f"-v={d}:{d}" for d in shared), f"-w={self.lab.dir}", self._images[key]]
