# SPDX-License-Identifier: MIT
"""A build host: the last commit, an ordinary user, and no network but loopback."""

import re
import subprocess

import harness
import pytest

SLOW = 1200


class Builder:
    def __init__(self, lab):
        if not (harness.SOURCE / ".git").exists():
            pytest.skip("builds the last commit, and this is no git checkout")
        self.lab, self.source = lab, lab.dir / "b4ns"
        self.machine = harness.Machine(lab, "offline", None)
        self.machine.ip("link set lo up")

        ninja = lab.write("ninja", '#!/bin/sh\nexec ninja -j1 "$@"\n')
        ninja.chmod(0o755)
        self.env = {"NINJA": ninja, "LD_LIBRARY_PATH": None, "LANG": "C.UTF-8"}

        # The user may be unable to read the checkout.
        origin = lab.dir / "b4ns.git"
        clone = ["git", "clone", "--quiet", "--depth=1"]
        subprocess.run([*clone, "--bare", harness.SOURCE.as_uri(), origin], check=True)
        subprocess.run(["chown", "-R", f"{harness.UID}:{harness.GID}", origin], check=True)
        self.run(*clone, origin.as_uri(), cwd=lab.dir)

    def run(self, *argv, env=None, **options):
        """Return the output of a command, run at the top of the source unless cwd is given."""
        options = {"cwd": self.source, "timeout": SLOW, "check": False} | options
        process = self.machine.run(["nice", *argv], env=self.env | (env or {}), **options)
        assert process.returncode == 0, process.stdout[-6000:] + process.stderr[-6000:]
        return process.stdout

    def build(self, *options, env=None):
        """Build with warnings as errors, and return the prefix as installed under a DESTDIR."""
        destdir = self.lab.dir / "destdir"
        self.run("meson", "setup", "build", "--werror", "--prefix=/opt/b4ns", *options, env=env)
        self.run(self.env["NINJA"], "-C", "build", "-k0", "--quiet")
        self.run("meson", "install", "-C", "build", env={"DESTDIR": destdir})
        return destdir / "opt/b4ns"

    def unit_tests(self, *options):
        """The names of the tests that skipped. All others passed."""
        output = self.run("meson", "test", "-C", "build", "--print-errorlogs", "-t20", *options)
        assert re.search(r"^Ok: +[1-9]", output, re.M)
        return set(re.findall(r"(\w+) +SKIP ", output))


def elf_files(top):
    files = [path for path in top.rglob("*") if path.is_file() and not path.is_symlink()]
    found = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    assert {"b4ns-run", "b4ns-supervisor"} < {path.name for path in found}
    return found


def assert_switches(lab, launcher="b4ns-run"):
    """The main job: a program with no network of its own reaches a server, as the host."""
    server = lab.remote.socket()
    server.bind(("", 0))
    server.listen()
    greet = [harness.program("engines/greet"), lab.remote.ipv4, server.getsockname()[1]]
    lab.host.run([launcher, "--", *greet], env={"LD_LIBRARY_PATH": None})
    connection, (address, _) = server.accept()
    with connection:
        assert (connection.recv(16), address) == (b"hello", lab.host.ipv4)
