# SPDX-License-Identifier: MIT
"""A worker's successor enforces what the worker did."""

import os
import signal

import pytest
from harness.observe import dial, dialler, python
from recovery.symlink_swap import Plot
from recovery.test_crashes import Victim, ask

SERVICE = "203.0.113.10"

DIAL_SERVICE = f"""
for line in sys.stdin:
    print(socket.socket().connect_ex(("{SERVICE}", 80)))
"""


def reload(victim, path, text):
    worker = victim.worker  # by now the file has been read
    path.write_text(text)
    os.kill(worker, signal.SIGHUP)
    victim.log.expect("reloaded")


@pytest.mark.parametrize("gone", [False, True], ids=["control", "gone"])
def test_successor_needs_no_address_that_a_reload_gave_up(lab, gone):
    lab.host.ip("address add 192.0.2.77/24 dev eth0")
    rules = lab.write("rules", "outbound-addr 192.0.2.77\n")
    victim = Victim(lab, "b4ns-run", dialler(lab), ["--config", rules])
    reload(victim, rules, "# no rules\n")
    if gone:
        lab.host.ip("address del 192.0.2.77/24 dev eth0")
    assert dial(victim.process) == "connected"
    victim.kill()
    victim.log.expect("died")
    assert dial(victim.process) == "connected"


@pytest.mark.parametrize("linked", [False, True], ids=["control", "linked"])
def test_successor_follows_no_link_to_a_route_that_was_taken_away(lab, linked):
    plot = Plot(lab, hidden=linked)
    rules = lab.write("rules", f"route {SERVICE}:80=unix:{plot.private}/socket\n")
    victim = Victim(lab, "b4ns-run", python(DIAL_SERVICE), ["--config", rules])
    reload(victim, rules, f"route {SERVICE}:80=unix:{plot.shared}/socket\n")
    if linked:
        plot.plant_link()
        assert ask(victim.process, "") != 0
    victim.kill()
    victim.log.expect("died")
    ask(victim.process, "")
    assert plot.was_reached() != linked
