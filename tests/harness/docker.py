# SPDX-License-Identifier: MIT
"""Debian's Docker, rootless on the lab's host, with storage of its own. engine.py has its methods.

    docker = lab.docker(runtime="runc")             or "b4ns-oci-runc"; returns once it answers
    docker = lab.docker("b4ns-oci-runc", flags=["--deny=host"])     the supervisor's flags
    docker.supervisor                   the Process on b4ns's default socket, or None with runc
    docker.supervise(flags)             start one, in place of any other
    docker.inside(["iptables", ...])    run a command in RootlessKit's namespaces

Docker's own script starts it: RootlessKit with slirp4netns, no IPv6 to the outside and no way
to the host's loopback. A test that asks for it is skipped unless tests/run --slow has fetched it.
"""

import json
import shutil

from . import sandbox
from .engine import Engine

_START_SECONDS = 90


class Docker(Engine):
    def __init__(self, lab, runtime="runc", flags=()):
        super().__init__(lab, runtime)
        root = sandbox.fetched("docker", "tests/run --slow on Debian") / "usr"
        self._program, self._state = root / "bin/docker", lab.unique("rootlesskit")
        self.env |= {
            "PATH": f"{root}/bin:{root}/sbin:{lab.env['PATH']}",
            "DOCKER_HOST": f"unix://{lab.runtime_dir}/docker.sock",
            "DOCKERD_ROOTLESS_ROOTLESSKIT_FLAGS": f"--state-dir={lab.mkdir(self._state)}",
        }
        settings = {
            "storage-driver": "vfs",
            "runtimes": {"b4ns-oci-runc": {"path": f"{sandbox.installed('bindir')}/b4ns-oci-runc"}},
            "default-runtime": runtime,
        }
        (lab.mkdir(self.home / ".config/docker") / "daemon.json").write_text(json.dumps(settings))

        self.supervisor = None
        if runtime != "runc":
            self.supervise(flags)
        script = root / "share/docker.io/contrib/dockerd-rootless.sh"
        self.daemon = lab.host.spawn([script], env=self.env)
        self.daemon.expect("API listen on", _START_SECONDS)
        lab.cleanup.callback(self._stop)

    def supervise(self, flags=()):
        if self.supervisor:
            self.supervisor.stop()
        argv = ["b4ns-supervisor", "--ready-fd=3", *flags]
        ready = self.lab.write(self.lab.unique("ready").name, "")
        script = f'exec "$@" 3>{ready}'
        self.supervisor = self.lab.host.spawn(["sh", "-c", script, "sh", *argv], env=self.env)
        self.supervisor.until(ready.read_bytes, "the supervisor's start")

    def inside(self, argv, **options):
        pid = (self._state / "child_pid").read_text().strip()
        enter = ["nsenter", "--user", "--preserve-credentials", "--mount", "--net", "--target", pid]
        return self.lab.host.run([*enter, *argv], **options)

    def _command(self, argv):
        runtime = [f"--runtime={self.runtime}"] if argv[0] in ("run", "create") else []
        return [self._program, argv[0], *runtime, *argv[1:]]

    def _load(self, layout):
        archive = shutil.make_archive(layout, "tar", layout)
        return self.run(["load", "--quiet", "--input", archive]).stdout.split()[-1]

    def _stop(self):
        if containers := self.run(["ps", "--all", "--quiet"], check=False).stdout.split():
            self.run(["rm", "--force", *containers], check=False)
        self.daemon.stop()
