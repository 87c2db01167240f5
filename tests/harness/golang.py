# SPDX-License-Identifier: MIT
"""Static programs from Debian's Go, built offline with a cache in the build directory."""

import functools
import subprocess
from pathlib import Path

from harness import sandbox

GOROOT = Path("/usr/lib/go")


@functools.cache
def build(source, arch="", command=("build",)):
    """The path of the program made from a file or a standard package."""
    output = sandbox.PROGRAMS / f"go-{Path(source).stem}{arch}"
    env = {"GOCACHE": sandbox.BUILD / "go-cache", "GOPROXY": "off", "CGO_ENABLED": "0"}
    argv = [GOROOT / "bin/go", *command, "-o", output, source]
    subprocess.run(argv, env=env | {"GOARCH": arch}, cwd=sandbox.ROOT, check=True)
    return str(output)
