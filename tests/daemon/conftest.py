# SPDX-License-Identifier: MIT

import pytest
from nerdctl import Daemon


@pytest.fixture
def daemon(lab):
    return Daemon(lab)
