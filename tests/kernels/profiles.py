# SPDX-License-Identifier: MIT
"""b4ns-run's AppArmor profile, a parser for it, and the sysctl of the kernels that need it."""

import contextlib
from pathlib import Path

import harness


def profile():
    return harness.installed("datadir") / "apparmor/extra-profiles/b4ns-run"


def parser(tree):
    """The words that run AppArmor 4's parser, unpacked in `tree` with a C library of its own."""
    libraries = tree / "usr/lib/x86_64-linux-gnu"
    loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    options = ["--config-file=/dev/null", f"--base={tree}/etc/apparmor.d"]
    return [*loader, tree / "usr/sbin/apparmor_parser", *options]


@contextlib.contextmanager
def restricted(value=1):
    """Only the sysctl's file, in place of all its neighbours."""
    with harness.hidden("/proc/sys/kernel"):
        Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").write_text(f"{value}\n")
        yield
