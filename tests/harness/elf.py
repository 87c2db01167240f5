# SPDX-License-Identifier: MIT
"""What binutils say of a built file."""

import re
import subprocess

CORE_LIBRARIES = {"libseccomp", "libcap", "libmnl", "libcjson"}


def readelf(option, path):
    return subprocess.check_output(["readelf", "--wide", option, path], text=True)


def needed(path):
    """The libraries that it names, without their suffixes."""
    return set(re.findall(r"\(NEEDED\).*\[(\w+)", readelf("--dynamic", path)))


def symbols(*arguments):
    """The global symbols that a library defines, without the version nodes."""
    argv = ["nm", "--defined-only", "--extern-only", *arguments]
    rows = map(str.split, subprocess.check_output(argv, text=True).splitlines())
    return {row[2] for row in rows if len(row) == 3 and row[1] != "A"}
