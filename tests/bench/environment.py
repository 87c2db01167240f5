# SPDX-License-Identifier: MIT
"""Describes the machine, the build and the peers' versions, to be quoted with the figures."""

import datetime
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import harness

from .contenders import ENGINE_OF, PODMAN_FILES

VERSIONED = ["bypass4netns", "pasta", "system-pasta", "slirp4netns", "tinyproxy"]


def cpu_model():
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else os.uname().machine


def first_line_of(*argv):
    env = {"XDG_RUNTIME_DIR": "/run"} | os.environ  # bypass4netns needs it even for --version
    result = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)
    return result.stdout.partition("\n")[0]


def version_of(program):
    if version := re.search(r"\b\d[\w.~+-]+", first_line_of(program, "--version")):
        return version[0]
    # Built by `go install`, bypass4netns has its version only in Go's build information.
    if version := re.search(rb"\nmod\t\S+\tv(\S+)", Path(program).read_bytes()):
        return version[1].decode()
    # Debian 12's pasta does not know its own version.
    if shutil.which("dpkg-query") and (owner := first_line_of("dpkg-query", "--search", program)):
        package = owner.partition(":")[0]
        return first_line_of("dpkg-query", "--show", "--showformat=${Version}", package)
    return "of unknown version"


def podman_versions():
    """From the names of conda's records: NAME-VERSION-BUILD.json."""
    records = (PODMAN_FILES / "conda-meta").glob("*.json")
    versions = dict(record.name.rsplit("-", 2)[:2] for record in records)
    return "Podman {podman} had runc {runc} and pasta {passt}.".format_map(versions)


def describe(programs):
    virtual = re.search(r"\bhypervisor\b", Path("/proc/cpuinfo").read_text())
    kind = "a virtual machine" if virtual else "a machine"
    kernel = os.uname().release.partition("-")[0]
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    peers = [f"{name} {version_of(programs[name])}" for name in VERSIONED if name in programs]
    text = (
        f"Measured on {datetime.date.today()}, on {kind} with {os.cpu_count()} CPUs "
        f"({cpu_model()}), Linux {kernel} and {system}. "
        f"b4ns was built at `-O{harness.sandbox.option('optimization')}`."
    )
    if programs.keys() & {*ENGINE_OF, *ENGINE_OF.values()}:
        text += f" {podman_versions()}"
    return f"{text} The peers were {', '.join(peers)}." if peers else text
