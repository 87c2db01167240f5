# SPDX-License-Identifier: MIT
"""A worker's successor enforces what the worker did."""

import errno
import os
import signal

import pytest
from harness.observe import connector, python, try_connect
from recovery.symlink_swap import SymlinkSwap
from recovery.test_crashes import CrashTarget, ask

SERVICE = "203.0.113.10"

CONNECT_TO_SERVICE = f"""
for line in sys.stdin:
    print(socket.socket().connect_ex(("{SERVICE}", 80)))
"""


def reload(target, path, text):
    worker = target.worker  # by now the file has been read
    path.write_text(text)
    os.kill(worker, signal.SIGHUP)
    target.log.expect("reloaded")


@pytest.mark.parametrize("gone", [False, True], ids=["control", "gone"])
def test_successor_needs_no_address_that_a_reload_gave_up(lab, gone):
    lab.host.ip("address add 192.0.2.77/24 dev eth0")
    rules = lab.write("rules", "outbound-addr 192.0.2.77\n")
    target = CrashTarget(lab, "b4ns-run", connector(lab), ["--config", rules])
    reload(target, rules, "# no rules\n")
    if gone:
        lab.host.ip("address del 192.0.2.77/24 dev eth0")
    assert try_connect(target.process) == "connected"
    target.kill()
    target.log.expect("died")
    assert try_connect(target.process) == "connected"


@pytest.mark.parametrize("linked", [False, True], ids=["control", "linked"])
def test_successor_follows_no_link_to_a_route_that_was_taken_away(lab, linked):
    swap = SymlinkSwap(lab, hidden=linked)
    rules = lab.write("rules", f"route {SERVICE}:80=unix:{swap.private}/socket\n")
    target = CrashTarget(lab, "b4ns-run", python(CONNECT_TO_SERVICE), ["--config", rules])
    reload(target, rules, f"route {SERVICE}:80=unix:{swap.shared}/socket\n")
    if linked:
        swap.replace_with_link()
        assert ask(target.process, "") == errno.ECONNREFUSED
    target.kill()
    target.log.expect("died")
    assert ask(target.process, "") == (errno.ECONNREFUSED if linked else 0)
    assert swap.was_reached() != linked
