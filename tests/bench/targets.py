# SPDX-License-Identifier: MIT
"""What b4ns is held to, and the statistics that say whether it does."""

import math
import statistics
from dataclasses import dataclass, replace

from .contenders import ENGINE_OF


@dataclass(frozen=True)
class Target:
    """A limit on a load's figure, or on its ratio to another contender or another load."""

    load: str
    limit: float
    at_least: bool = False
    of_contender: str | None = None
    of_load: str | None = None
    of_late: bool = False  # the same contender without early sockets
    plus_trap: bool = False  # with of_late: that figure, and one round trip to the worker
    of_engine: bool = False  # the same Podman command without b4ns
    only: str | None = None  # the one contender that it is for
    or_of_pasta: float | None = None  # this share of pasta's median is the limit, if it is more

    def met_by(self, value):
        return value >= self.limit if self.at_least else value <= self.limit


# Early sockets add one round trip to this load, and nothing else.
TRAP_LOAD = "tcp-socket"

TARGETS = [
    Target("podman-stream", 0.97, at_least=True, of_contender="native"),
    *(
        Target(f"podman-{load}", 0.95, at_least=True, of_contender="native")
        for load in ("get", "keep-alive", "pgbench")
    ),
    Target("podman-close", 0.9, at_least=True, of_contender="native", only="b4ns-pasta"),
    Target("podman-close", 0.75, at_least=True, of_contender="native", only="b4ns-bridge"),
    *(
        Target(f"podman-{load}", 1, at_least=True, of_engine=True)
        for load in ("stream", "get", "keep-alive", "pgbench", "close")
    ),
    Target("podman-start-up", 1.15, of_engine=True),
    Target("stream", 0.97, at_least=True, of_contender="native"),
    Target("round-trip", 1.05, of_contender="native"),
    Target("file", 1.05, of_contender="native"),
    Target("connect", 1.1, of_contender="early"),
    Target("start-up", 15, or_of_pasta=0.25),
    Target("memory", 2048),
    Target("size", 512),
    Target("connect-go", 1.1, of_contender="early"),
    *(
        Target(f"{load}-{end}", 0.97, at_least=True, of_contender="native")
        for load in ("get", "set", "keep-alive")
        for end in ("server", "client")
    ),
    Target("close-server", 0.95, at_least=True, of_contender="native"),
    Target("close-client", 0.8, at_least=True, of_contender="native"),
    Target("close-client", 0.91, at_least=True, of_contender="early"),  # 1.1 times the time
    Target("unix-socket", 1.05, of_late=True),
    Target("inside", 1, of_late=True, plus_trap=True),
    Target("alternating", 1.25, of_late=True),
    Target("accepting", 1.05, of_late=True),
    *(
        Target(f"{load}-10000", 1.5, of_load=f"{load}-100")
        for load in ("plain", "registered", "duplicated", "new-set", "forked")
    ),
    Target("proxy-outside", 1, of_contender="pasta"),
    Target("rules-10000", 1.1, of_load="rules-0"),
    Target("names-10000", 1.05, of_load="names-0"),
    Target("lookup-10000", 1.2, of_load="lookup-0"),
    Target("unix-stream", 0.95, at_least=True, of_contender="native"),
    Target("unix-round-trips", 0.95, at_least=True, of_contender="native"),
    Target("udp-outbound", 0.95, at_least=True, of_contender="native"),
    Target("udp-published", 0.95, at_least=True, of_contender="native"),
    *(
        Target(f"{way}-{size}", 1, at_least=True, of_contender="pasta")
        for way in ("outbound", "published")
        for size in (64, 1400)
    ),
    Target("udp-round-trip", 1, of_contender="pasta"),
    # A connect costs 1.3 times native anyway, and the relay is a third process on its CPU.
    Target("connect-in-flood", 2, of_contender="native"),
    Target("one-node", 0.95, at_least=True, of_contender="native"),
    Target("two-nodes", 0.95, at_least=True, of_contender="native"),
    Target("entries-10000", 1.1, of_load="entries-10"),
    Target("new-listener", 1000),
]


def median_interval(values):
    """The 95% confidence interval of the median, or None for fewer than six values.

    Each value falls below the true median with probability one half, whatever the distribution,
    so the binomial tail says how many may be left out at each end.
    """
    ordered, count = sorted(values), len(values)
    interval, tail = None, 0
    for rank in range(count // 2):
        tail += math.comb(count, rank)
        if tail / 2**count > 0.025:
            break
        interval = [ordered[rank], ordered[-1 - rank]]
    return interval


def summarize(samples):
    """The median and spread of a series, where None is a round without a figure."""
    values = [sample for sample in samples if sample is not None]
    if not values:
        return None
    median = statistics.median(values)
    quartiles = statistics.quantiles(values, method="inclusive") if values[1:] else [median]
    return {
        "count": len(values),
        "median": median,
        "quartiles": [quartiles[0], quartiles[-1]],
        "interval": median_interval(values),
    }


def summarize_ratio(samples, reference):
    """Divides round by round, so that a slow spell of the machine cancels out."""
    pairs = zip(samples, reference, strict=False)
    return summarize([a / b for a, b in pairs if a is not None and b])


def reference_samples(target: Target, contender: str, results: dict) -> list[float | None]:
    """What the target's load is divided by in each round."""

    def samples(load: str, name: str) -> list[float | None]:
        return results.get(load, {}).get(name, {"samples": []})["samples"]

    if target.of_engine:
        return samples(target.load, ENGINE_OF[contender])
    if not target.of_late:
        return samples(target.of_load or target.load, target.of_contender or contender)
    late = f"{contender}-late"
    if not target.plus_trap:
        return samples(target.load, late)
    series = samples(target.load, late), samples(TRAP_LOAD, contender), samples(TRAP_LOAD, late)
    return [
        None if None in (base, trapped, untrapped) else base + trapped - untrapped
        for base, trapped, untrapped in zip(*series, strict=False)
    ]


def with_limit_of_this_run(target: Target, results: dict) -> Target:
    cell = target.or_of_pasta and results[target.load].get("pasta")
    if not (pasta := cell and summarize(cell["samples"])):
        return target
    return replace(target, limit=max(target.limit, target.or_of_pasta * pasta["median"]))


def judge(target, contender, results):
    """One row of the verdict table. `results[load][contender]` has samples and problems."""
    own = results[target.load][contender]
    if target.of_contender or target.of_load or target.of_late or target.of_engine:
        summary = summarize_ratio(own["samples"], reference_samples(target, contender, results))
    else:
        summary = summarize(own["samples"])

    met_by = with_limit_of_this_run(target, results).met_by
    if own["problems"]:
        verdict = "failed"
    elif not summary:
        verdict = "not measured"
    else:
        verdict = "holds" if met_by(summary["median"]) else "missed"
    ends = summary and summary["interval"]
    return {
        **vars(target),
        "contender": contender,
        "measured": summary,
        "verdict": verdict,
        "within_noise": bool(ends) and met_by(ends[0]) != met_by(ends[1]),
    }
