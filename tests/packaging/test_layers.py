# SPDX-License-Identifier: MIT
"""The layers of the source: scripts/check-layers, and the calls that no include shows."""

import re
import shutil
import subprocess

import pytest
from harness import SOURCE

INCLUDE = '\n#include "{}"\n'


def check_copy(directory, file=None, addition=""):
    for name in ("src", "tools"):
        shutil.copytree(SOURCE / name, directory / name)
    shutil.copy(SOURCE / "meson.build", directory)
    if file:
        with (directory / file).open("a") as text:
            text.write(addition)
    script = SOURCE / "scripts/check-layers"
    return subprocess.run([script, directory], capture_output=True, text=True, check=False)


def test_check_passes_the_source(tmp_path):
    result = check_copy(tmp_path)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("file", "addition"),
    [
        ("src/libb4ns/request/call.c", INCLUDE.format("api/context.h")),
        ("src/base/sock.c", INCLUDE.format("cli/log.h")),
        ("src/supervisor/main.c", INCLUDE.format("request/call.h")),
        ("tools/oci/main.c", INCLUDE.format("../run/run.h")),
        ("tools/oci/main.c", INCLUDE.format("rlimits.h")),
        ("tools/oci/meson.build", "\nfiles('../run/main.c')\n"),
    ],
)
def test_check_names_a_file_that_reaches_up_or_across(tmp_path, file, addition):
    result = check_copy(tmp_path, file, addition)
    assert result.returncode == 1
    assert [line.split()[0] for line in result.stderr.splitlines()] == [file]


def test_no_layer_calls_a_public_function_of_a_higher_one():
    """Every layer may include b4ns.h, so the includes do not show these calls."""
    library = SOURCE / "src/libb4ns"
    layers = re.findall(r"^subdir\('(\w+)'\)", (library / "meson.build").read_text(), re.MULTILINE)
    folders = [SOURCE / "src/base", *(library / layer for layer in layers)]
    defined, used = {}, []
    for height, folder in enumerate(folders):
        for path in folder.glob("*.c"):
            code = re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)
            for name in re.findall(r"^\w[^(\n]*\b(b4ns_\w+)\(", code, re.MULTILINE):
                defined[name] = height
            used += [(path.name, name, height) for name in re.findall(r"\b(b4ns_\w+)\(", code)]
    assert defined["b4ns_context_new"] == len(folders) - 1
    assert [(file, name) for file, name, height in used if defined.get(name, 0) > height] == []
