# SPDX-License-Identifier: MIT

import sys

import harness
import pytest

sys.path.append(str(harness.SOURCE / "tests/sockets"))  # in a lab, stage.py is beside the cases


@pytest.fixture(params=["b4ns-run", "crun", pytest.param("runc", marks=pytest.mark.full)])
def engine(request):
    return request.param
