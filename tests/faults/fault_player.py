# SPDX-License-Identifier: MIT
"""fault_player.py JSON: sweeps a case, or runs it with one fault, and prints each run."""

import errno
import json
import sys

import fault_cases  # noqa: F401
import fault_cases_i386  # noqa: F401
import fault_cases_runtime  # noqa: F401
from fault_parts import CASES
from fault_stage import MODES, Run, prepare, sweep, trial


def main(name, servers, fault):
    case, flags, modes, *_ = CASES[name]
    has_rules = any(flag.startswith("deny") for flag in flags)
    prepare(case, servers, has_rules)
    for run in [trial(case, Run(*fault), has_rules)] if fault else sweep(case, has_rules, modes):
        error = run.error and errno.errorcode[run.error.errno]
        print(json.dumps([MODES[run.mode], run.first, error, run.problems]), flush=True)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
