# SPDX-License-Identifier: MIT
"""A UDP port needs the interface or --udp, so it is refused if the flags rule out both."""

import pytest
from configured import KEPT, RELOADED, reload, start
from harness.observe import only_message

PORT = "--publish=5353:5353/udp"
OFF = "--interface=false"
REFUSAL = "cannot publish 5353/udp with --interface=false"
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
        ([PORT], False),
        ([PORT, "--deny=any/udp"], False),
        ([OFF, PORT], True),
        (["--config=port", OFF], True),
        ([OFF, "--udp", PORT, "--udp=false"], True),
        ([OFF, "--udp", PORT], False),
        ([OFF, PORT, "--udp"], False),
        ([OFF, "--config=port", "--config=udp"], False),
        ([OFF, PORT, "--ignore-bind"], False),
    ],
    ids=str,
)
def test_port_needs_the_interface_or_udp_in_any_order(lab, program, flags, refused):
    lab.write("port", PORT)
    lab.write("udp", "udp")
    if program == "analyze":
        lab.host.run(["b4nsctl", "trace", "-o", "trace", "true"])
    process = lab.host.run(PROGRAMS[program](flags), check=False)
    assert process.returncode == (2 if refused else 0)
    assert (REFUSAL in process.stderr) == refused


@pytest.mark.parametrize(("shared", "own"), [([OFF], PORT), ([OFF, "--udp", PORT], "--udp=false")])
def test_container_is_refused(lab, shared, own):
    way = lab.way("crun", shared)
    way.spawn(["cat"], metadata=own)
    way.supervisor.process.expect(REFUSAL)


def test_base_profile_is_refused(lab):
    lab.write("base", f'{{"defaultAction": "SCMP_ACT_ALLOW", "listenerMetadata": "{OFF} {PORT}"}}')
    only_message(lab.host.run(["b4ns-supervisor", "--print-profile=base"], check=False), REFUSAL)


@pytest.mark.parametrize("name", ["b4ns-run", "crun"])
def test_reload_is_refused(lab, name):
    way = lab.way(name, ["--debug", OFF, "--config", lab.write("rules", f"udp\n{PORT}")])
    _, log = start(way)
    log.expect("serves")
    reload(way, log, RELOADED)
    lab.write("rules", PORT)
    assert REFUSAL in reload(way, log, KEPT)
