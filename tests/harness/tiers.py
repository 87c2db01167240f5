# SPDX-License-Identifier: MIT
"""Which values of a parameter each run of the tests takes: see the markers in pyproject.toml."""

import pytest


def tiers(quick=(), slow=(), full=()):
    """Values for parametrize: for every run, for tests/run --slow, and only for --full."""
    return [
        *quick,
        *(pytest.param(value, marks=pytest.mark.slow) for value in slow),
        *(pytest.param(value, marks=pytest.mark.full) for value in full),
    ]
