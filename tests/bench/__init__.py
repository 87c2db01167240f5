# SPDX-License-Identifier: MIT
"""The benchmark: see `tests/bench/run --help`.

To add to it, add a row to GROUPS (loads.py), CONTENDERS (contenders.py) or TARGETS (targets.py).
"""
