# SPDX-License-Identifier: MIT
import pytest
from peers.cluster import Etcd


@pytest.fixture
def etcd(lab):
    return Etcd(lab).start()


@pytest.fixture
def node(lab):
    return lab.node()
