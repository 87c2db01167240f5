# SPDX-License-Identifier: MIT
"""Other compilers, C libraries and processors, each with warnings as errors."""

import json
import re
from pathlib import Path

import pytest
from builds import Builder, assert_switches, elf_files
from harness.cross import arm64_cross_file
from harness.elf import CORE_LIBRARIES, needed, readelf, symbols

pytestmark = [pytest.mark.slow, pytest.mark.uninstrumented("makes builds of its own")]

# The kernel's and the dependencies', and none of glibc's.
HEADERS = [
    "linux",
    "x86_64-linux-gnu/asm",
    "asm-generic",
    "seccomp.h",
    "seccomp-syscalls.h",
    "sys/capability.h",
    "libmnl",
    "cjson",
    "cmocka.h",
    "microhttpd.h",
]


def test_clang_with_a_distributions_flags_and_no_optional_feature(lab):
    builder = Builder(lab)
    env = {
        "CC": "clang",
        "CFLAGS": "-O2 -flto -fasynchronous-unwind-tables",
        "CPPFLAGS": "-D_FORTIFY_SOURCE=2",
        "LDFLAGS": "-Wl,--build-id=0xb4b4b4b4",
    }
    prefix = builder.build("--buildtype=plain", "--auto-features=disabled", env=env)

    for entry in json.loads((builder.source / "build/compile_commands.json").read_text()):
        words = entry["command"].split()
        assert {*env["CFLAGS"].split(), env["CPPFLAGS"]} <= set(words)
        assert [word for word in words if re.match("-O|-g|-fno-(asyn|plt)", word)] == ["-O2"]

    files = elf_files(prefix)
    assert all("Build ID: b4b4b4b4" in readelf("--notes", path) for path in files)
    assert set().union(*map(needed, files)) - {"libb4ns", "ld"} == CORE_LIBRARIES | {"libc"}

    (archive,) = prefix.rglob("libb4ns.a")
    names = symbols(archive)
    assert names and all(name.startswith("b4ns_") for name in names)
    assert_switches(lab, prefix / "bin/b4ns-run")


def test_musl(lab):
    """Debian has no musl builds of the dependencies, so musl's loader is given the glibc ones."""
    builder = Builder(lab)
    include, lib = lab.mkdir(lab.dir / "include"), lab.mkdir(lab.dir / "lib")
    for header in HEADERS:
        link = include / header.removeprefix("x86_64-linux-gnu/")
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(Path("/usr/include", header))
    for name in *CORE_LIBRARIES, "libcmocka":
        for path in Path("/usr/lib/x86_64-linux-gnu").glob(f"{name}.so.?"):
            (lib / path.name).symlink_to(path)
    (lib / "ld-linux-x86-64.so.2").symlink_to("/lib/ld-musl-x86_64.so.1")
    fortify = lib / "fortify.so"
    builder.run("musl-gcc", "-shared", "-fPIC", "-o", fortify, "tests/packaging/fortify.c")

    link = [f"-Wl,-rpath,{lib}", "-Wl,--allow-shlib-undefined"]
    link += [f"-Wl,--push-state,--no-as-needed,{fortify},--pop-state"]
    env = {"CC": "musl-gcc", "CPPFLAGS": f"-idirafter {include}", "LDFLAGS": " ".join(link)}
    prefix = builder.build("-Dtests=enabled", "-Ddaemon=enabled", env=env)

    for path in elf_files(prefix):
        assert "[libc.so]" in readelf("--dynamic", path)
        assert "GLIBC" not in readelf("--version-info", path)
    assert builder.unit_tests() == set()
    assert_switches(lab, prefix / "bin/b4ns-run")


def test_arm64(lab):
    builder = Builder(lab)
    prefix = builder.build(f"--cross-file={arm64_cross_file(lab)}", "-Dtests=enabled")

    assert all("AArch64" in readelf("--file-header", path) for path in elf_files(prefix))
    # qemu-user has no seccomp, like some build hosts, and reads most socket options as ints.
    assert builder.unit_tests() == {"filter", "switch", "handover", "fdtable", "sockopts"}
    log = (builder.source / "build/meson-logs/testlog.txt").read_text()
    assert "skipped: no seccomp listener can be made here" in log
