# SPDX-License-Identifier: MIT
"""b4nsd, asked with curl, and the specs and containers that nerdctl makes."""

import json
import socket
from pathlib import Path
from types import SimpleNamespace

import harness

ID = "0123456789abcdef" * 4
OTHER_ID = "f" * 64


class Daemon:
    def __init__(self, lab, *flags, program="b4nsd", under=()):
        self.lab = lab
        self.socket = lab.runtime_dir / "bypass4netnsd.sock"
        self.files = lab.runtime_dir / "bypass4netns"
        if not self.files.exists():
            lab.mkdir(self.files)
        self.process = lab.host.spawn([*under, program, *flags]).expect("listening on")

    def spec(self, *mappings, id=ID, **changes):
        return {
            "id": id,
            "socketPath": f"{self.files}/{id[:15]}.sock",
            "pidFilePath": f"{self.files}/{id[:15]}.pid",
            "logFilePath": f"{self.lab.dir}/bypass4netns.log",
            "portMapping": list(mappings),
            "ignoreSubnets": ["127.0.0.0/8", "10.0.2.0/24", "auto"],
            "ignoreBind": False,
        } | changes

    def connect(self):
        sock = self.lab.host.socket(socket.AF_UNIX)
        sock.connect(str(self.socket))
        return sock

    def begin(self, method, path="/v1/bypass", body=None, options=()):
        """Start a request, whose body is text or a value for JSON. See answer()."""
        argv = ["curl", "-sS", "--unix-socket", self.socket, "-X", method, *options]
        if body is not None:
            file = self.lab.unique("body")
            file.write_text(body if isinstance(body, str) else json.dumps(body))
            argv += ["-H", "Content-Type: application/json", "--data-binary", f"@{file}"]
        trailer = r"\n%{http_code}\n%{content_type}"
        return self.lab.host.spawn([*argv, "-w", trailer, f"http://bypass4netnsd{path}"])

    def ask(self, *args, **options):
        return answer(self.begin(*args, **options))

    def post(self, spec):
        return self.ask("POST", body=spec)

    def delete(self, id=ID):
        return self.ask("DELETE", f"/v1/bypass/{id}")

    def start(self, spec):
        status, started = self.post(spec)
        assert status == 201, started
        return started

    def listed(self):
        status, listing = self.ask("GET")
        assert status == 200
        return listing

    def children(self):
        pid = self.process.pid
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]

    def state(self):
        return self.listed(), self.children(), sorted(self.files.iterdir())

    def container(self, spec, argv, **options):
        profile = harness.Supervisor.eight_call_profile(SimpleNamespace(socket=spec["socketPath"]))
        return self.lab.container("runc", argv, profile, **options)


def answer(curl):
    """The status, and the JSON body or None."""
    body, status, content_type = curl.wait(check=True).stdout.rsplit("\n", 2)
    assert content_type == ("application/json" if body else "")
    return int(status), json.loads(body) if body else None


def mapping(ip="0.0.0.0", protos=("tcp",), host_port=8080, port=80):
    return {
        "protos": protos and list(protos),
        "parentIP": ip,
        "parentPort": host_port,
        "childIP": "",
        "childPort": port,
    }


def arguments(pid):
    return Path(f"/proc/{pid}/cmdline").read_text().split("\0")[1:-1]
