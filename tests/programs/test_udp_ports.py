# SPDX-License-Identifier: MIT
"""Only --udp hands out a UDP socket of the host, so a UDP port is refused without it."""

import pytest
from configured import KEPT, RELOADED, reload, start
from harness.observe import only_message

PORT = "--publish=5353:5353/udp"
REFUSAL = "cannot publish 5353/udp without --udp"
PROGRAMS = {
    "b4ns-run": lambda flags: ["b4ns-run", *flags, "true"],
    "profile": lambda flags: ["b4ns-supervisor", *flags, "--print-profile"],
    "supervisor": lambda flags: ["b4ns-supervisor", *flags, "--exit-fd=0"],
    "analyze": lambda flags: ["b4nsctl", "analyze", *flags[:1], "trace", *flags[1:]],
}


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(
    ("flags", "refused"),
    [
        ([PORT], True),
        (["--config=port"], True),
        (["--udp", PORT, "--udp=false"], True),
        (["--udp", PORT], False),
        ([PORT, "--udp"], False),
        (["--config=port", "--config=udp"], False),
        ([PORT, "--ignore-bind"], False),
    ],
    ids=str,
)
def test_port_needs_udp_in_any_order(lab, program, flags, refused):
    lab.write("port", PORT)
    lab.write("udp", "udp")
    if program == "analyze":
        lab.host.run(["b4nsctl", "trace", "-o", "trace", "true"])
    process = lab.host.run(PROGRAMS[program](flags), check=False)
    assert process.returncode == (2 if refused else 0)
    assert (REFUSAL in process.stderr) == refused


@pytest.mark.parametrize(("shared", "own"), [([], PORT), (["--udp", PORT], "--udp=false")])
def test_container_is_refused(lab, shared, own):
    way = lab.way("crun", shared)
    way.spawn(["cat"], metadata=own)
    way.supervisor.process.expect(REFUSAL)


def test_base_profile_is_refused(lab):
    lab.write("base", f'{{"defaultAction": "SCMP_ACT_ALLOW", "listenerMetadata": "{PORT}"}}')
    only_message(lab.host.run(["b4ns-supervisor", "--print-profile=base"], check=False), REFUSAL)


@pytest.mark.parametrize("name", ["b4ns-run", "crun"])
def test_reload_is_refused(lab, name):
    way = lab.way(name, ["--debug", "--config", lab.write("rules", f"udp\n{PORT}")])
    _, log = start(way)
    log.expect("serves")
    reload(way, log, RELOADED)
    lab.write("rules", PORT)
    assert REFUSAL in reload(way, log, KEPT)
