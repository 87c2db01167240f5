# SPDX-License-Identifier: MIT
"""Runs the cases of contexts.c."""

import subprocess

import pytest
from harness import BUILD, SOURCE, program, sandbox
from harness.building import pkg_config

CASES = [
    "contexts_work_in_threads",
    "rules_replace_the_old_ones",
    "refused_rules_change_nothing",
    "counters_keep_to_their_array",
    "failed_start_ends_both_sides",
    "successor_shares_common_ports_alone",
    "ports_are_listed_in_order",
    "policy_in_use_cannot_be_set",
    "policy_lasts_while_it_is_used",
    "journal_keeps_its_flags_and_policy",
    "only_a_notify_descriptor_is_served",
    "unsuitable_channel_confines_nothing",
]

# The library forks its helpers with a bare system call. Unless ThreadSanitizer is told, it takes a
# helper's copy of the memory for the original, and its own locks may be copied while they are held.
ANNOUNCE_FORKS = """
#include <sys/syscall.h>
void __sanitizer_syscall_pre_impl_fork(void), __sanitizer_syscall_post_impl_fork(long);
long __real_syscall(long, ...);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	int helper = number == SYS_clone && a == 0;
	if (helper)
		__sanitizer_syscall_pre_impl_fork();
	long result = __real_syscall(number, a, b, c, d, e, f);
	if (helper)
		__sanitizer_syscall_post_impl_fork(result);
	return result;
}
"""


@pytest.fixture
def remote(lab):
    for port in range(7000, 7004):
        server = lab.remote.socket()
        server.bind(("", port))
        server.listen(256)
    return lab.remote.ipv4


@pytest.mark.parametrize("case", CASES)
def test_case(lab, remote, case):
    lab.host.run([program("engines/contexts"), case, remote])


@pytest.mark.slow
def test_threads_do_not_race(lab, remote):
    binary = sandbox.PROGRAMS / "contexts-tsan"
    sources = [*SOURCE.glob("src/libb4ns/*/*.c"), *SOURCE.glob("src/base/*.c")]
    sources += BUILD.glob("src/libb4ns/*/nshelper_allowlist.c")  # which the build generates
    flags = [
        "-D_GNU_SOURCE",
        '-DB4NS_VERSION=""',
        '-DB4NS_HELPER_DIR=""',
        '-DB4NS_HELPERS_FROM_LIBDIR=""',
        "-Iinclude",
        "-Isrc",
        "-Isrc/libb4ns",
    ]
    sources += [lab.write("forks.c", ANNOUNCE_FORKS), "-Wl,--wrap=syscall"]
    libraries = pkg_config("libseccomp", "libmnl", "libcjson")
    compiler = ["gcc", "-g", "-fsanitize=thread", *flags, "-o", binary]
    argv = [*compiler, "tests/engines/contexts.c", *sources, *libraries]
    subprocess.run(argv, cwd=SOURCE, check=True)

    # ThreadSanitizer cannot place its shadow memory under the widest address randomisation.
    sanitized = ["setarch", "--addr-no-randomize", binary]
    assert lab.host.run([*sanitized, "contexts_work_in_threads", remote], timeout=120).stderr == ""
    control = lab.host.run([*sanitized, "threads_share_a_context", remote], check=False)
    assert "data race" in control.stderr and "b4ns_context_set_counters" in control.stderr
