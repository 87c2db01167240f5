# SPDX-License-Identifier: MIT
"""A test names its `engine`. The tests of one file share that engine's World."""

import contextlib
import functools

import harness
import pytest
from world import Side, World


@pytest.fixture(scope="module")
def worlds():
    with contextlib.ExitStack() as labs:
        yield functools.cache(lambda name: World(labs.enter_context(harness.Lab()), name))


@pytest.fixture
def world(worlds, engine):
    return worlds(engine)


@pytest.fixture
def lab(world):
    world.lab.processes.clear()  # a failure shows only this test's
    return world.lab


@pytest.fixture
def cleanup(lab):
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def sides(world, cleanup):
    """The plain runtime, and b4ns over the same."""
    return [Side(world, runtime, cleanup) for runtime in ("runc", "b4ns-oci-runc")]
