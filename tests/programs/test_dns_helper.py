# SPDX-License-Identifier: MIT
"""b4ns-dns is killed, stopped or stuck."""

import shutil

import pytest
from conformance.datagrams import Guest
from harness import installed, wait_until
from harness.building import script_as_helper
from harness.observe import PYTHON, connector, try_connect
from resolving import STUB, resolves, start_resolver

# The first few that start fail, and the others become the real helper.
FAKE_HELPER = """#!{python} -S
import os, signal, sys
with open("{starts}", "a") as starts:
    starts.write(".")
if os.path.getsize("{starts}") <= {count}:
    {failure}
os.execv("{real}", sys.argv)
"""
KILLED, STOPPED = (f"os.kill(os.getpid(), signal.{name})" for name in ["SIGKILL", "SIGSTOP"])


def way_with(lab, failure, count):
    """A supervisor that is moved finds its helpers beside itself."""
    moved, starts = lab.mkdir(lab.dir / "bin"), lab.dir / "starts"
    shutil.copy(installed("bindir") / "b4ns-supervisor", moved)
    shutil.copy(installed("libexecdir") / "b4ns/b4ns-relay", moved)
    real = installed("libexecdir") / "b4ns/b4ns-dns"
    text = FAKE_HELPER.format(python=PYTHON, starts=starts, count=count, failure=failure, real=real)
    script_as_helper(lab, moved / "b4ns-dns", text)
    lab.env["PATH"] = f"{moved}:{lab.env['PATH']}"
    start_resolver(lab, STUB)
    return lab.way("crun"), starts


@pytest.mark.parametrize("failure", [KILLED, STOPPED], ids=["killed", "stopped"])
@pytest.mark.parametrize("count", [1, 3])
def test_helper_is_replaced(lab, failure, count):
    way, starts = way_with(lab, failure, count)
    guest = Guest(way.spawn)
    wait_until(lambda: resolves(guest), "a lookup")
    assert starts.read_text() == "." * (count + 1)


def test_tcp_does_not_wait_for_a_stuck_helper(lab):
    """The helper goes on only after the connect, and is still the first."""
    fifo = lab.dir / "fifo"
    lab.host.run(["mkfifo", fifo])
    way, starts = way_with(lab, f"open('{fifo}').read()", 1)
    process = way.spawn(connector(lab))
    assert try_connect(process) == "connected"
    lab.host.run(["sh", "-c", f": > {fifo}"], timeout=5)
    wait_until(lambda: f"{STUB}:53" in process.exec(["ss", "-Hlnu"]).stdout, "the relay")
    assert starts.read_text() == "."
