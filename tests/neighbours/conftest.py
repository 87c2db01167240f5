# SPDX-License-Identifier: MIT

import pytest


@pytest.fixture
def bridge(lab):
    return lab.bridge()
