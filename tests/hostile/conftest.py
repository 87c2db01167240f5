# SPDX-License-Identifier: MIT
import pytest
from soak import crowd


@pytest.fixture
def lab(lab):
    crowd.prepare(lab)
    return lab
