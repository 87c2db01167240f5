# SPDX-License-Identifier: MIT

import pytest


@pytest.fixture
def pod(bridge):
    return bridge.attach()
