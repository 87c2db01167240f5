# SPDX-License-Identifier: MIT
"""pair_runner.py: runs each case, and prints a JSON line with its notes."""

import json
import os
import select
import signal
import traceback

import pair_accept  # noqa: F401
import pair_connections  # noqa: F401
import pair_options  # noqa: F401
import scenario_lib
from pair_lib import CASES, Pair

AT_ONCE = 8
SETTING = {
    "port_offset": 0,
    "own": [],
    "host": [],
    "any": ["0.0.0.0", "::"],
    "loopback": ["127.0.0.1", "::1"],
}


def run_case(name):
    def give_up(*_):
        t.notes["exception"] = "it hangs"
        report()

    def report():
        os.write(1, f"{json.dumps([name, t.notes])}\n".encode())
        os._exit(0)

    t = Pair(CASES[name], SETTING)
    # A watchdog thread would change how b4ns treats the process, and cases use the real timer.
    signal.signal(signal.SIGTERM, give_up)
    try:
        CASES[name].function(t, *CASES[name].arguments)
    except Exception:
        t.see("exception", traceback.format_exc(limit=-3))
    report()


def main():
    names, running = list(CASES), {}
    while names or running:
        if names and len(running) < AT_ONCE:
            name = names.pop()
            if (pid := os.fork()) == 0:
                run_case(name)
            running[os.pidfd_open(pid)] = pid
            continue
        ended, _, _ = select.select(list(running), [], [], 2 * scenario_lib.PATIENCE)
        for pidfd in ended:
            os.waitpid(running.pop(pidfd), 0)
            os.close(pidfd)
        for pid in [] if ended else running.values():
            os.kill(pid, signal.SIGTERM)


if __name__ == "__main__":
    main()
