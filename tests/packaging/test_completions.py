# SPDX-License-Identifier: MIT
"""The installed completions, typed at interactive shells in which Tab inserts every match."""

import re

import pytest
from harness import installed

pytestmark = pytest.mark.slow

SHELLS = {
    "bash --norc -i": """
        XDG_DATA_DIRS={datadir}; . /usr/share/bash-completion/bash_completion
        bind TAB:insert-completions""",
    "zsh -f -i": """
        fpath+={datadir}/zsh/site-functions; autoload compinit; compinit -uD; bindkey -e
        all() {{ _main_complete; compstate[insert]=all }}
        zle -C all complete-word all; bindkey '^I' all""",
}

# What is typed, and what its last word becomes.
CASES = {
    "b4ns-run --pub": "--publish --publish-loopback",
    "b4ns-run --ign": "--ignore --ignore-bind",
    "b4ns-run -p 8080:80 --ud": "--udp",
    "b4ns-run --config sam": "sample",
    "b4ns-run --config=sam": "--config=sample",
    "b4ns-run --allow sam": "sam",
    "b4ns-run -p sam": "sam",
    "b4ns-run -v b4ns-su": "b4ns-supervisor",
    "b4ns-run -p 8080:80 -- b4ns-su": "b4ns-supervisor",
    "b4ns-run --allow=192.0.2.1:80 -- b4nsctl stat": "status",
    "b4ns-supervisor --print-profile=sam": "--print-profile=sample",
    "b4ns-supervisor --socket sam": "sample",
    "b4nsctl enable p": "podman",
    "b4nsctl an": "analyze",
    "b4nsctl analyze --json sam": "sample",
    "b4nsctl trace -o sam": "sample",
    "b4nsctl trace -o out b4ns-su": "b4ns-supervisor",
    "b4nsctl nonsense --js": "--js",
}


def complete(lab, shell, lines):
    """For each line, the words that Tab puts in place of its last one."""
    keys = [*SHELLS[shell].format(datadir=installed("datadir")).splitlines()]
    keys += [f"{line}\t\x01echo \x05 >>completed" for line in lines]
    terminal = ["script", "--quiet", "--command", shell, "/dev/null"]
    process = lab.host.spawn(terminal, env={"TERM": "xterm"})
    process.send("\n".join([*keys, "exit\n"]))
    process.until(lambda: process.returncode is not None, "the shell's end")
    results = (lab.dir / "completed").read_text().splitlines()
    return {
        line: {word.rstrip("=") for word in result.split()[line.count(" ") :]}
        for line, result in zip(lines, results, strict=True)
    }


@pytest.mark.parametrize("shell", SHELLS)
def test_values_files_and_commands(lab, shell):
    lab.write("sample", "")
    assert complete(lab, shell, CASES) == {line: set(CASES[line].split()) for line in CASES}


@pytest.mark.parametrize("shell", SHELLS)
def test_every_flag_of_every_program(lab, shell):
    commands = [path.name for path in installed("bindir").glob("b4ns*")]
    expected = {}
    for command in commands:
        text = lab.host.run([*command.split(), "--help"]).stdout
        if "Subcommands:" in text:
            commands += [f"{command} {name}" for name in re.findall(r"^  (\w+)  ", text, re.M)]
        else:
            expected[f"{command} --"] = set(re.findall(r"^ {2,6}(?:-., )?(--[\w-]+)", text, re.M))
    assert "--json" in expected["b4nsctl status --"] and all(expected.values())
    assert complete(lab, shell, expected) == expected
