# SPDX-License-Identifier: MIT
"""What one container does to its worker is nothing to the others, and ends with it."""

import pytest
from faults import stalls
from faults.crowd import Crowd, assert_returns_to, weigh

pytestmark = pytest.mark.usefixtures("room_for_a_crowd")

# A verb of crowd.c, its count, and the descriptors and KiB that it may cost.
ABUSES = [
    ("flood", 8, 160, 1024),
    ("park", 2000, 3300, 3000),
    ("fault", 1, 8, 64),
    ("linger", 1, 8, 64),
]


@pytest.mark.parametrize(
    ("verb", "count", "descriptors", "kib"), ABUSES, ids=[a[0] for a in ABUSES]
)
def test_others_work_on_and_the_worker_ends_with_its_container(lab, verb, count, descriptors, kib):
    with stalls.stuck_file(lab):
        way = lab.way("crun")
        victim = Crowd(way)
        victim.do("connect", 2)  # so that it has had an early socket
        alone = weigh()
        hostile = Crowd(way)
        hostile.do("connect", 2)
        both = weigh()

        stalls.abuse(hostile, verb, count)
        victim.do("connect", 500)
        newcomer = Crowd(way)
        newcomer.do("connect", 10)
        newcomer.process.wait(check=True)
        # The flood makes b4ns guess wrong, which starts a namespace helper.
        assert_returns_to(both, processes=verb == "flood", descriptors=descriptors, kib=kib)

        hostile.process.kill()
        assert_returns_to(alone, kib=64)
        victim.do("connect")


def test_page_of_an_unprivileged_userfaultfd_is_a_bad_address(lab):
    container = Crowd(lab.way("crun"))
    assert container.attempt("userfault") == (0, "EFAULT")
    container.do("connect")
