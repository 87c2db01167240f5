# SPDX-License-Identifier: MIT
"""fault_player.py JSON: sweeps a case, or runs it with one fault, and prints each run."""

import errno
import json
import sys

from fault_cases import CASES
from fault_stage import DEPUTY, MODES, ONCE, ONWARDS, SHORTAGE, Run, prepare, sweep, trial

# The other modes would repeat these runs, or those of another case.
FEWER_MODES = {
    "epoll_with_threads": [ONCE],
    "profile": [ONCE],
    "merge": [ONCE, SHORTAGE],
    "install": [ONCE, SHORTAGE],
}


def main(name, servers, fault):
    case, flags = CASES[name]
    has_rules = any(flag.startswith("deny") for flag in flags)
    prepare(case, servers, has_rules)
    modes = FEWER_MODES.get(name, [ONWARDS, ONCE, SHORTAGE, DEPUTY])
    for run in [trial(case, Run(*fault), has_rules)] if fault else sweep(case, has_rules, modes):
        error = run.error and errno.errorcode[run.error.errno]
        print(json.dumps([MODES[run.mode], run.first, error, run.problems]), flush=True)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
