# SPDX-License-Identifier: MIT
"""The installation as a runtime's author meets it: the header, and builds through pkg-config."""

import functools
import os
import re
import subprocess

from harness import BUILD, SOURCE, installed, sandbox, staged

STRICT = ["-Wall", "-Wextra", "-Werror"]


def declarations(code):
    """The functions and callback types that C code declares, by name, with plain spacing."""
    code = re.sub(r"/\*.*?\*/", "", code, flags=re.S)
    found = re.finditer(r"^\w[^;(\n]*\b(b4ns_\w+)\([^;]*;", code, flags=re.M)
    return {match[1]: " ".join(match[0].split()) for match in found}


def header():
    """b4ns.h, and the files that it includes."""
    return "".join(path.read_text() for path in sorted(staged("includedir").glob("**/*.h")))


def functions():
    return {name for name, text in declarations(header()).items() if "typedef" not in text}


def environment():
    return os.environ | {"PKG_CONFIG_PATH": str(installed("libdir") / "pkgconfig")}


def pkg_config(*packages):
    query = ["pkg-config", "--cflags", "--libs", *packages]
    return subprocess.check_output(query, env=environment(), text=True).split()


@functools.cache
def build(source, *packages):
    output = sandbox.PROGRAMS / f"embedding-{source.stem}"
    if source.suffix == ".go":
        # Go's cache does not notice a change in a C header, unless the flags change with it.
        stamp = max(path.stat().st_mtime_ns for path in SOURCE.glob("include/**/*.h"))
        env = {"GOCACHE": BUILD / "go-cache", "CGO_ENABLED": "1", "GOPROXY": "off"}
        env |= {"GOPATH": BUILD / "go", "CGO_CPPFLAGS": f"-DSTAMP={stamp}"}
        compiler, *flags = sandbox.compiler()
        linker = f"-ldflags=-extld={compiler} '-extldflags={' '.join(flags)}'"
        subprocess.run(["/usr/bin/go", "vet", source], env=environment() | env, check=True)
        argv = ["/usr/bin/go", "build", linker, "-o", output, source]
    else:
        env = {}
        argv = [*sandbox.compiler(), "-D_GNU_SOURCE", *STRICT, "-o", output, source]
        argv += pkg_config("b4ns", *packages)
    subprocess.run(argv, env=environment() | env, check=True)
    return output
