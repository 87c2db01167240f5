# SPDX-License-Identifier: MIT
"""Loads whose figure is a ratio of two times, where 1 means no cost.

Either a call at full size is compared with one at a tenth of that size, or a connect beside a
hostile container is compared with one beside a container that runs a busy loop.
"""

import contextlib
import functools
import statistics

from faults import crowd, stalls
from faults.crowd import KEEP_PORTS, SIZES, Crowd

from .commands import GREET, SERVICE
from .contenders import on_cpus

FULL_SECONDS = 0.03


def scaled(count, seconds):
    """A shorter sample shrinks every count, by the square so that a smoke test is quick."""
    share = min(1, seconds / FULL_SECONDS)
    return max(1, round(count * share**2))


def cost(container, verb, count):
    return statistics.median(container.do(verb, count) for _ in range(9))


silence = functools.cache(crowd.silence)


def growth(size, seconds, grow, sample):
    """grow(count) adds that many, and sample() times a call."""
    full = max(2, scaled(size, seconds))
    tenth = max(1, full // 10)
    grow(tenth)
    small = sample()
    grow(full - tenth)
    return sample() / small


def containers(contender, seconds):
    way = contender.lab.way("crun")
    first, others = Crowd(way), []

    def grow(count):
        for _ in range(count):
            others.append(Crowd(way))
            others[-1].do("connect")

    sample = functools.partial(cost, first, "connect", scaled(500, seconds))
    ratio = growth(SIZES["containers"], seconds, grow, sample)
    for container in others:
        container.process.wait()
    return ratio


def open_connections(contender, seconds):
    """They are routed, so that the worker has a record of each. So are the connects timed."""
    lab = contender.lab
    with on_cpus(contender.remote_cpus):
        crowd.holder(lab.remote, lab.remote.ipv4, SIZES["keep"])
    routes = [f"--route={SERVICE}:{p}={lab.remote.ipv4}:{p}" for p in (GREET, *KEEP_PORTS)]
    container = Crowd(lab.way("crun", routes), SERVICE)
    sample = functools.partial(cost, container, "connect", scaled(500, seconds))
    return growth(SIZES["keep"], seconds, functools.partial(container.do, "keep"), sample)


def after_many(verb, batch):
    def measure(contender, seconds):
        silence(contender.lab)
        container = Crowd(contender.lab.way("crun"))
        sample = functools.partial(cost, container, verb, scaled(batch, seconds))
        return growth(SIZES[verb], seconds, functools.partial(container.do, verb), sample)

    return measure


# A title, the measure, and the rounds where three would take too long.
SIZED = {
    "containers": ("connect among 200 containers", containers),
    "open": ("connect with 50,000 routed connections open", open_connections),
    "connects": ("connect after a million connects", after_many("connect", 500), 1),
    "processes": ("a short process after 20,000 others", after_many("fork", 40)),
}

# By the verb of crowd.c: a title, and the count.
HOSTILE = {
    "flood": ("a flood of calls", 1),
    "park": ("2,000 waiting connects", 2000),
    "fault": ("a page that never comes in", 1),
    "linger": ("a lingering close", 1),
}


def beside(verb):
    def connect_time(victim, verb, count, seconds):
        neighbour = Crowd(victim.way)
        neighbour.do("connect")
        stalls.abuse(neighbour, verb, count)
        microseconds = victim.do("connect", scaled(5000, seconds))
        neighbour.process.kill()
        return microseconds

    def measure(contender, seconds):
        lab = contender.lab
        silence(lab)
        with stalls.stuck_file(lab) if verb == "fault" else contextlib.nullcontext():
            victim = Crowd(lab.way("crun"))
            hog = connect_time(victim, "spin", 1, seconds)
            return connect_time(victim, verb, scaled(HOSTILE[verb][1], seconds), seconds) / hog

    return measure
