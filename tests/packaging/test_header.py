# SPDX-License-Identifier: MIT
"""b4ns.h by itself, in the languages of its users."""

import pytest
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
