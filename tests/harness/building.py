# SPDX-License-Identifier: MIT
"""The installation as a runtime's author meets it: the header, and builds through pkg-config."""

import functools
import os
import re
import shutil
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


def go_environment():
    # Go's cache does not notice a change in a C header, unless the flags change with it.
    stamp = max(path.stat().st_mtime_ns for path in SOURCE.glob("include/**/*.h"))
    env = {"GOCACHE": BUILD / "go-cache", "CGO_ENABLED": "1", "GOPROXY": "off"}
    return env | {"GOPATH": BUILD / "go", "CGO_CPPFLAGS": f"-DSTAMP={stamp}"}


@functools.cache
def build(source, *packages):
    output = sandbox.PROGRAMS / f"embedding-{source.stem}-{source.suffix[1:]}"
    if source.suffix == ".go":
        env = go_environment()
        compiler, *flags = sandbox.compiler()
        linker = f"-ldflags=-extld={compiler} '-extldflags={' '.join(flags)}'"
        subprocess.run(["/usr/bin/go", "vet", source], env=environment() | env, check=True)
        argv = ["/usr/bin/go", "build", linker, "-o", output, source]
    elif source.suffix == ".rs":
        env = {}
        compiler, *flags = sandbox.compiler()
        argv = ["/usr/bin/rustc", "-Dwarnings", f"-Clinker={compiler}", "-o", output, source]
        # clang links the sanitizers' runtime only with its default libraries.
        argv += ["-Cdefault-linker-libraries", *(f"-Clink-arg={flag}" for flag in flags)]
        argv += [flag for flag in pkg_config("b4ns") if flag.startswith(("-L", "-l"))]
    else:
        env = {}
        argv = [*sandbox.compiler(), "-D_GNU_SOURCE", *STRICT, "-o", output, source]
        argv += pkg_config("b4ns", *packages)
    subprocess.run(argv, env=environment() | env, check=True)
    return output


def script_as_helper(lab, path, text):
    """Puts a program at the path that runs the script. The lab can have one of these."""
    script = lab.write("script", text)
    script.chmod(0o755)
    lab.env["SCRIPT"] = str(script)
    return shutil.copy(build(SOURCE / "tests/harness/scripted.c"), path)
