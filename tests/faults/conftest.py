# SPDX-License-Identifier: MIT

import pytest
from faults import crowd


@pytest.fixture
def room_for_a_crowd(lab):
    crowd.prepare(lab)
