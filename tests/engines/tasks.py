# SPDX-License-Identifier: MIT
"""The calls that containerd's runc shim makes to a runtime."""

import json

import harness
from harness import wait_until
from harness.containers import make_bundle, make_config


class Task:
    """A container, as containerd drives it. `engine` is the words that enter its namespaces."""

    def __init__(self, lab, engine, shim, argv, flags=None):
        self.lab, self.config = lab, make_config(lab, argv, nested=True)
        spaces = ["mount", "pid", "network", "ipc", "uts"]
        self.config["linux"] = {"namespaces": [{"type": kind} for kind in spaces]}
        if flags is not None:
            self.config["linux"]["sysctl"] = {"net.b4ns": flags}
        self.bundle = make_bundle(lab, self.config)
        self.id, self.file = self.bundle.name, self.bundle / "config.json"
        self.log = self.bundle / "log.json"
        self.words = [*engine, "env", "-u", "PATH", harness.installed("bindir") / shim]
        self.words += ["--root", lab.runtime_dir / "moby", "--log", self.log]
        self.words += ["--log-format", "json"]
        lab.cleanup.callback(self.call, "delete", "--force", self.id, check=False)

    def call(self, *words, **options):
        return self.lab.host.run([*self.words, *words], **options)

    def create(self, **options):
        paths = ["--bundle", self.bundle, "--pid-file", self.bundle / "init.pid"]
        return self.call("create", *paths, self.id, **options)

    def start(self):
        output = self.create()
        self.call("start", self.id)
        return output

    def exec(self, argv):
        process = self.lab.unique("process")
        process.write_text(json.dumps(self.config["process"] | {"args": argv}))
        output = self.call("exec", "--process", process, "--detach", self.id)
        return wait_until(lambda: "\n" in output.stdout and output.stdout, "its output").strip()

    def delete(self):
        self.call("delete", "--force", self.id)

    def refusal(self):
        """What containerd would show for a failed create."""
        assert self.create(check=False).returncode != 0
        entries = map(json.loads, self.log.read_text().splitlines())
        return [entry["msg"] for entry in entries if entry["level"] == "error"][-1]
