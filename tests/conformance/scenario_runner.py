# SPDX-License-Identifier: MIT
"""scenario_runner.py SETTING: runs the cases, and prints a JSON line with the notes of each."""

import json
import os
import resource
import subprocess
import sys
import traceback

import scenario_lib
import scenarios_arguments  # noqa: F401
import scenarios_clients  # noqa: F401
import scenarios_epoll  # noqa: F401
import scenarios_servers  # noqa: F401
import scenarios_signals  # noqa: F401
import scenarios_tasks  # noqa: F401

AT_ONCE = 24  # most of a case's time is spent asleep


def own_addresses():
    links = json.loads(subprocess.check_output(["ip", "-json", "address"]))
    found = [a for link in links for a in link["addr_info"] if a["scope"] == "global"]
    return [next(a["local"] for a in found if a["family"] == f) for f in ("inet", "inet6")]


def run_case(name, case, setting):
    t = (scenario_lib.ForgetfulContext if setting["forgetful"] else scenario_lib.ScenarioContext)(
        case, setting
    )
    try:
        case.function(t, *case.arguments)
    except Exception:
        t.see("exception", traceback.format_exc(limit=-3))
    os.write(1, f"{json.dumps([name, t.notes])}\n".encode())


def main():
    setting = json.loads(sys.argv[1])
    setting |= {"any": ["0.0.0.0", "::"], "loopback": ["127.0.0.1", "::1"], "own": own_addresses()}
    if setting["local"]:
        setting["remote"] = setting["loopback"]
    setting["nowhere"] = ["198.51.100.1", "2001:db8:1::1"]
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    chosen = [
        name
        for name, case in scenario_lib.CASES.items()
        if case.scenario in setting["scenarios"] and case.kind in setting["kinds"]
    ]
    running = set()
    while chosen or running:
        if not chosen or len(running) == AT_ONCE:
            running.discard(os.wait()[0])  # as a container's first process, it gets orphans too
            continue
        name = chosen.pop()
        if (pid := os.fork()) == 0:
            run_case(name, scenario_lib.CASES[name], setting)
            os._exit(0)
        running.add(pid)


if __name__ == "__main__":
    main()
