# SPDX-License-Identifier: MIT
"""What `meson install` gives."""

import pytest
from harness import staged
from harness.building import functions
from harness.elf import CORE_LIBRARIES, needed, symbols

PROGRAMS = [
    ("bindir", "b4ns-run"),
    ("bindir", "b4nsctl"),
    ("bindir", "b4ns-supervisor"),
    ("libexecdir", "b4ns/b4ns-memopen"),
    ("libexecdir", "b4ns/b4ns-probe"),
    ("libexecdir", "b4ns/b4ns-relay"),
]

USER = """
#include <b4ns.h>
int main(void)
{
	struct b4ns_policy *policy;
	if (b4ns_policy_new(&policy) < 0)
		return 1;
	b4ns_policy_free(policy);
	return 0;
}
"""


@pytest.mark.parametrize(("option", "name"), PROGRAMS)
def test_program_has_a_version_and_a_man_page(lab, option, name):
    program = staged(option) / name
    assert lab.host.run([program, "--version"]).stdout.startswith(f"{program.name} version ")
    (page,) = staged("mandir").glob(f"man[18]/{program.name}.[18]")
    assert ".SH NAME" in page.read_text()


@pytest.mark.uninstrumented("the budget is for a plain build at -O2")
def test_library_and_supervisor_fit_512_kib(lab):
    total = 0
    for path in staged("libdir") / "libb4ns.so", staged("bindir") / "b4ns-supervisor":
        lab.host.run(["strip", "-o", "stripped", path])
        total += (lab.dir / "stripped").stat().st_size
    assert total <= 512 * 1024


def test_shared_library_exports_the_header_with_versions():
    exported = symbols("--dynamic", staged("libdir") / "libb4ns.so")
    assert {symbol.partition("@@")[0] for symbol in exported} == functions()
    assert all("@@" in symbol for symbol in exported)


def test_static_library_keeps_to_its_prefix():
    names = symbols(staged("libdir") / "libb4ns.a")
    assert names and {name for name in names if not name.startswith("b4ns_")} == set()


@pytest.mark.uninstrumented("the instruments need libraries of their own")
@pytest.mark.parametrize(("option", "name"), [("libdir", "libb4ns.so"), *PROGRAMS])
def test_core_links_only_four_libraries(option, name):
    assert needed(staged(option) / name) - CORE_LIBRARIES - {"libb4ns", "ld"} == {"libc"}


@pytest.mark.uninstrumented("an instrumented library does not link into a plain program")
@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
def test_pkg_config_builds_a_program(lab, static):
    env = {"PKG_CONFIG_PATH": staged("libdir") / "pkgconfig"}
    query = ["pkg-config", "--cflags", "--libs", *["--static"] * static, "b4ns"]
    flags = lab.host.run(query, env=env).stdout
    if static:  # all of it, to show that b4ns.pc names every dependency
        flags = flags.replace("-lb4ns", "-Wl,--whole-archive -l:libb4ns.a -Wl,--no-whole-archive")
    source = lab.write("user.c", USER)
    lab.host.run(["cc", "-std=c11", "-Wall", "-Wpedantic", "-Werror", source, *flags.split()])
    lab.host.run(["./a.out"])
    assert ("libb4ns" in needed(lab.dir / "a.out")) != static
