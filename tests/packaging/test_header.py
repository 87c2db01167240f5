# SPDX-License-Identifier: MIT
"""b4ns.h by itself, in the languages of its users."""

import json

import pytest
from harness import BUILD
from harness.building import STRICT, functions, pkg_config

COMPILERS = [
    ("gcc", "c", "c99"),
    ("g++", "c++", "c++11"),
    pytest.param("clang", "c", "c99", marks=pytest.mark.slow),
    pytest.param("clang++", "c++", "c++11", marks=pytest.mark.slow),
    pytest.param("clang++", "c++", "c++20", marks=pytest.mark.slow),
]


@pytest.mark.uninstrumented("an instrumented library does not link into a plain program")
@pytest.mark.parametrize(("compiler", "language", "standard"), COMPILERS)
def test_header_compiles_alone_and_every_function_links(lab, compiler, language, standard):
    uses = "".join(f"(void (*)(void)){name},\n" for name in sorted(functions()))
    source = lab.write(
        "user",
        f"#include <b4ns.h>\n#include <b4ns.h>\nvoid (*all[])(void) = {{ {uses} }};\n"
        "int main(void) { return b4ns_check_kernel(NULL); }\n",
    )
    dialect = ["-x", language, f"-std={standard}", "-pedantic"]
    lab.host.run([compiler, *dialect, *STRICT, source, *pkg_config("b4ns")])
    lab.host.run(["./a.out"])


def preprocess(lab, code):
    """The last line that the code gives, after the header."""
    source = lab.write("version.c", f"#include <b4ns.h>\n{code}\n")
    argv = ["cc", "-E", "-P", "-Wundef", *STRICT, source, *pkg_config("b4ns")]
    return lab.host.run(argv).stdout.strip().splitlines()[-1]


def meson_version():
    project = json.loads((BUILD / "meson-info/intro-projectinfo.json").read_text())
    return tuple(map(int, project["version"].split(".")))


def test_version_macros_are_the_projects_version(lab):
    numbers = preprocess(lab, "B4NS_VERSION_MAJOR B4NS_VERSION_MINOR B4NS_VERSION_PATCH")
    assert tuple(map(int, numbers.split())) == meson_version()


def test_version_at_least_works_in_a_condition(lab):
    ours = major, minor, patch = meson_version()
    newer = [(major, minor, patch + 1), (major, minor + 1, 0), (major + 1, 0, 0)]
    for version in [(0, 0, 0), (0, 1, 999), ours, *newer]:
        code = f"#if B4NS_VERSION_AT_LEAST{version}\nTrue\n#else\nFalse\n#endif"
        assert preprocess(lab, code) == str(ours >= version), version
