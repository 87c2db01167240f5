# SPDX-License-Identifier: MIT

import pytest

SETUPS = {
    "b4ns-run": {"name": "b4ns-run"},
    "crun": {"name": "crun"},
    "crun-eight": {"name": "crun-eight"},
}


@pytest.fixture(params=SETUPS)
def setup(request):
    """Keywords for lab.way."""
    return SETUPS[request.param]


@pytest.fixture(params=["single", "threaded"])
def threads(request):
    return request.param
