# SPDX-License-Identifier: MIT

import pytest


@pytest.fixture
def bridge(lab):
    return lab.bridge()


@pytest.fixture
def pod(bridge):
    return bridge.attach()
