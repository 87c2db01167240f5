# SPDX-License-Identifier: MIT

import sys

import harness
import pytest

sys.path += [str(harness.SOURCE / "tests" / name) for name in ("isolation", "sockets", "suites")]


@pytest.fixture(params=["b4ns-run", "crun", pytest.param("runc", marks=pytest.mark.full)])
def engine(request):
    return request.param
