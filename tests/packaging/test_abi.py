# SPDX-License-Identifier: MIT
"""The library against abi/libb4ns.abi, which describes the last release."""

import subprocess

import pytest
from harness import SOURCE, staged
from harness.building import declarations, functions, header

RELEASE = SOURCE / "abi/libb4ns.abi"
SYMBOLS = SOURCE / "src/libb4ns/libb4ns.sym"


def breaks(library, include, directory):
    """What abidiff objects to. New functions are no break."""
    now = directory / "now.abi"
    now.write_bytes(subprocess.check_output([SOURCE / "abi/dump", library, include]))
    assert "<class-decl name='b4ns_error'" in now.read_text(), "it has no debug information"
    argv = ["abidiff", "--no-added-syms", "--no-default-suppression", RELEASE, now]
    result = subprocess.run(argv, check=False, capture_output=True, text=True)
    return result.stdout + result.stderr if result.returncode else None


@pytest.mark.uninstrumented("the recorded ABI is that of a plain gcc build")
def test_library_keeps_the_abi_of_the_last_release(tmp_path):
    assert breaks(staged("libdir") / "libb4ns.so", SOURCE / "include", tmp_path) is None


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("", "", None),
        ("char message[512]", "char message[256]", "b4ns_error"),
        ("uint8_t ip[16];", "uint16_t first; uint8_t ip[16];", "b4ns_endpoint"),
        ("int wake_fd)", "int wake_fd, int timeout)", "b4ns_context_run"),
        ("\tb4ns_version;", "", "b4ns_version"),
        ("B4NS_0.1", "B4NS_1", "b4ns_version"),
    ],
    ids=["unchanged", "size", "layout", "parameter", "removal", "symbol version"],
)
def test_break_is_caught(tmp_path, old, new, named):
    """Builds a library of empty functions from an edited header and version script."""
    text = header().replace(old, new)
    (tmp_path / "b4ns").mkdir()
    for path in staged("includedir").glob("**/*.h"):
        copy = tmp_path / path.relative_to(staged("includedir"))
        copy.write_text(path.read_text().replace(old, new))
    (tmp_path / "map").write_text(SYMBOLS.read_text().replace(old, new))
    bodies = (declarations(text)[name].replace(";", " {}") for name in functions())
    includes = [f"#include <{name}.h>" for name in ("linux/seccomp", "sys/socket", "b4ns")]
    (tmp_path / "empty.c").write_text("\n".join([*includes, *bodies]))
    link = "-Wl,--version-script=map,-soname=libb4ns.so.0"
    argv = ["gcc", "-w", "-g", "-I.", "-shared", "-fPIC", link, "empty.c"]
    subprocess.run(argv, cwd=tmp_path, check=True)
    report = breaks(tmp_path / "a.out", tmp_path, tmp_path)
    assert named in report if named else report is None
