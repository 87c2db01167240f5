# SPDX-License-Identifier: MIT
"""An error that can reach a program which embeds the library names none of our programs' flags."""

import re

from harness import SOURCE

FILES = [
    *SOURCE.glob("src/libb4ns/*/*.[ch]"),
    *SOURCE.glob("src/base/*.c"),
    *SOURCE.glob("tools/network/*.c"),
    *(SOURCE / f"tools/server/{name}.c" for name in ("container", "only_network", "startup")),
    *SOURCE.glob("src/worker/*.c"),
    SOURCE / "src/engine/admission.c",
    SOURCE / "src/engine/engine.c",
]

NOT_ERRORS = {
    # The log quotes the rule that decided.
    "verdict.c": {
        "--allow",
        "--deny",
        "--ignore",
        "--ignore auto",
        "--publish",
        "--route",
        "no --allow matches",
    },
    "destination.c": {"--allow ", "--deny "},
    # A warning in the log too, for the user who gave the setting that it is about.
    "loopback_warning.c": {"0.0.0.0 or ::, or turn on the setting --publish-loopback"},
    # A word of listenerMetadata, a command line, and b4ns-network's help.
    "metadata.c": {"--traps="},
    "spawn.c": {"--id"},
    "main.c": {r"  b4ns-network --debug web <&3\n"},
}

TOKEN = re.compile(r"""/\*.*?\*/|'(?:\\.|[^'\\])+'|"((?:\\.|[^"\\])*)" """.strip(), re.DOTALL)


def strings_with_a_flag(code):
    return {text for text in TOKEN.findall(code) if re.search(r"--[a-z%]|--$", text)}


def test_search_finds_a_flag_in_a_string_alone():
    code = """/* "--udp" */ f('"', --n, "no --udp", "udp", "--%s: bad");"""
    assert strings_with_a_flag(code) == {"no --udp", "--%s: bad"}


def test_no_error_names_a_flag():
    found = {
        (path.name, text)
        for path in FILES
        for text in strings_with_a_flag(path.read_text()) - NOT_ERRORS.get(path.name, set())
    }
    assert found == set()
