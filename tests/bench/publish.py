# SPDX-License-Identifier: MIT
"""Writes the figures into the documentation: the results file, the page, the README, the chart.

In a Markdown file, what stands between the lines `<!-- bench: NAME -->` and `<!-- end -->` is
replaced by the block of that name in BLOCKS. The prose outside must hold for any figures.
"""

import re
import textwrap
from collections import Counter

from . import chart, report
from .contenders import ENGINE_OF
from .loads import DEFAULT_LOADS, GROUPS, LOADS

RESULTS, CHART = "tests/bench/results.md", "docs/speed.svg"
PAGES = ["docs/performance.md", "README.md"]

OURS = ["b4ns-run", "b4ns-crun"]
PEERS = ["bypass4netns", "pasta", "slirp4netns"]
COMPARED_LOADS = [
    "stream",
    "round-trip",
    *GROUPS["udp"],
    "get-server",
    "keep-alive-server",
    "close-server",
    "close-client",
    "connect",
    "connect-go",
    "registered-10000",
    "proxy-outside",
    "file",
]
LONG_CONNECTION_LOADS = [
    f"{load}-{end}" for load in ("get", "set", "keep-alive") for end in ("server", "client")
]


def wrapped(text):
    indent = "  " if text.startswith("- ") else ""
    return textwrap.fill(text, 100, subsequent_indent=indent, break_on_hyphens=False)


def listed(words):
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def connect_times(results):
    ours, native = (results.median("connect", name) for name in ("b4ns-run", "native"))
    return f"{ours:.0f} µs, against {native:.0f} µs natively"


def memory(results, contender):
    return f"{results.median('memory', contender) / 1024:.1f} MiB"


def peers_memory(results):
    peers = [name for name in PEERS if results.has("memory", name)]
    if not peers:
        return ""
    return f" It is {listed([f'{memory(results, name)} under {name}' for name in peers])}."


def udp_speeds(results):
    loads = [name for name, load in GROUPS["udp"].items() if load.unit == "packets/s"]

    def rates(contender):
        return span([results.speed(load, contender) for load in loads])

    text = f"is relayed at {rates('b4ns-run')} times the native packet rate"
    if all(results.has(load, "pasta") for load in loads):
        text += f", against {rates('pasta')} under pasta"
    return text


def span(values):
    low, high = (f"{value:.2f}" for value in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"


def podman_speeds(results, loads):
    """The range of speeds with b4ns, on both networks, and then without."""
    ours = span([results.speed(load, name) for load in loads for name in ENGINE_OF])
    cases = [(load, name) for load in loads for name in ENGINE_OF.values()]
    theirs = [results.speed(*case) for case in cases if results.has(*case)]
    if not theirs:
        raise ValueError(f"there is no figure for {listed(loads)} under Podman without b4ns")
    return ours, span(theirs)


def target_ratios(results, load):
    ratios = [
        target["measured"]["median"]
        for target in results.targets
        if target["load"] == load and target["measured"]
    ]
    if not ratios:
        raise ValueError(f"there is no figure for {load}")
    return span(ratios)


def speeds_by_name(results):
    loads = "download", "requests"

    def speeds(contender):
        return listed([f"{results.speed(load, contender):.2f}" for load in loads])

    text = f"A download and short requests run at {speeds('b4ns-run')} times native speed"
    if all(results.has(load, "tinyproxy") for load in loads):
        text += f", against {speeds('tinyproxy')} through tinyproxy"
    return text


def headline(results):
    stream = podman_speeds(results, ["podman-stream"])
    servers = podman_speeds(results, ["podman-get", "podman-keep-alive", "podman-pgbench"])
    closing = podman_speeds(results, ["podman-close"])
    ports = (
        f"Through the same `podman run -p`, on pasta or a bridge, a TCP stream runs at {stream[0]} "
        f"times native speed with b4ns, and at {stream[1]} without. Redis, nginx and PostgreSQL "
        f"with open connections run at {servers[0]}, against {servers[1]}, and nginx without "
        f"keep-alive at {closing[0]}, against {closing[1]}. Starting a container takes "
        f"{target_ratios(results, 'podman-start-up')} times as long."
    )
    costs = (
        f"Under `b4ns-run`, a short outbound connection takes {connect_times(results)}, and a "
        f"client that connects for every request gets "
        f"{results.speed('close-client', 'b4ns-run'):.2f} of its native rate. "
        f"UDP {udp_speeds(results)}. "
        f"The memory for one container is {memory(results, 'b4ns-run')}.{peers_memory(results)}"
    )
    return f"{wrapped(ports)}\n\n{wrapped(costs)}"


def summary(results):
    rates = [results.speed(load, name) for load in LONG_CONNECTION_LOADS for name in OURS]
    points = [
        f"**Data.** A TCP stream runs at {results.speed('stream', 'b4ns-run'):.2f} times native "
        f"speed, and Redis and nginx with open connections at {min(rates):.2f} to "
        f"{max(rates):.2f}.",
        f"**Connects.** To connect, read a byte and close takes {connect_times(results)} and "
        f"{results.median('connect', 'early'):.0f} µs under a yardstick that only hands over host "
        "sockets.",
        f"**UDP** {udp_speeds(results)}. With `--udp` it runs at "
        f"{span([results.speed(f'udp-{way}', 'b4ns-run') for way in ('outbound', 'published')])}.",
        f"**Rules by name.** {speeds_by_name(results)}. With 10,000 rules, a connect takes "
        f"{target_ratios(results, 'names-10000')} times as long as with none, and a lookup "
        f"{target_ratios(results, 'lookup-10000')}.",
        f"**Memory** for one container is {memory(results, 'b4ns-run')}, or "
        f"{memory(results, 'b4ns-crun')} with the supervisor.{peers_memory(results)}",
        f"**Size.** The library and the supervisor are "
        f"{results.median('size', 'b4ns-crun'):.0f} KiB, stripped.",
        f"**Start-up.** `b4ns-run true` takes {results.median('start-up', 'b4ns-run'):.1f} ms.",
    ]
    return "\n".join(wrapped(f"- {point}") for point in points)


def speed_cell(results, load, contender):
    cell = results.loads[load]["contenders"].get(contender)
    if not cell:
        return ""
    if cell["problems"]:
        return cell["problems"][0]["kind"]
    return f"{results.speed(load, contender):.2f}"


def median_cell(results, load, contender):
    return f"{report.number(results.median(load, contender))} {LOADS[load].unit}"


def speed_row(results, load, contenders):
    speeds = (speed_cell(results, load, name) for name in contenders)
    return [LOADS[load].title, median_cell(results, load, "native"), *speeds]


def podman_comparison(results):
    *loads, start_up = GROUPS["podman"]
    rows = [speed_row(results, load, chart.CONTENDERS) for load in loads]
    times = (median_cell(results, start_up, name) for name in chart.CONTENDERS)
    rows.append([LOADS[start_up].title, "", *times])
    titles = (title for title, _ in chart.CONTENDERS.values())
    return report.table(["Load", "Native", *titles], rows, padded=False)


def comparison(results):
    rows = [speed_row(results, load, OURS + PEERS) for load in COMPARED_LOADS]
    return report.table(["Load", "Native", *OURS, *PEERS], rows, padded=False)


def clearly_missed(target):
    if target["verdict"] == "missed":
        return not target["within_noise"]
    return target["verdict"] != "holds"


def target_cell(target):
    if not target:
        return ""
    if target["verdict"] in ("holds", "missed"):
        return report.number(target["measured"]["median"])
    return target["verdict"]


def missed_targets(results):
    """A target counts as missed if any way of running b4ns misses it."""
    by_limit, ways = {}, [*OURS, *ENGINE_OF]
    for target in results.targets:
        key = target["load"], report.limit_text(target)
        by_limit.setdefault(key, {})[target["contender"]] = target
    limits_of = Counter(load for load, _ in by_limit)

    rows, narrowly = [], []
    for (load, limit), targets in by_limit.items():
        if any(map(clearly_missed, targets.values())):
            rows.append([LOADS[load].title, limit, *(target_cell(targets.get(n)) for n in ways)])
        elif any(target["verdict"] == "missed" for target in targets.values()):
            narrowly.append(f"`{load}`" if limits_of[load] == 1 else f"`{load}` ({limit})")

    text = f"b4ns meets {len(by_limit) - len(rows) - len(narrowly)} of its {len(by_limit)} targets."
    if narrowly:
        text += f" It misses {len(narrowly)} by less than the noise: {listed(narrowly)}."
    if not rows:
        return wrapped(text)
    table = report.table(["Load", "Target", *ways], rows, padded=False)
    return wrapped(f"{text} It clearly misses {len(rows)}:") + f"\n\n{table}"


def environment(results):
    return wrapped(" ".join(dict.fromkeys(setup["environment"] for setup in results.setups)))


BLOCKS = {
    "headline": headline,
    "summary": summary,
    "podman": podman_comparison,
    "comparison": comparison,
    "targets": missed_targets,
    "environment": environment,
}


def fill(text, results):
    def block(found):
        name, old = found.groups()
        if name not in BLOCKS:
            raise ValueError(f"<!-- bench: {name} --> is not one of {', '.join(BLOCKS)}")
        if old is None or "<!--" in old:
            raise ValueError(f"<!-- bench: {name} --> lacks its line <!-- end -->")
        return f"<!-- bench: {name} -->\n\n{BLOCKS[name](results)}\n\n<!-- end -->"

    markers = r"^<!-- bench: (\S+) -->$(?:(.*?)^<!-- end -->$)?"
    return re.sub(markers, block, text, flags=re.MULTILINE | re.DOTALL)


def results_file(results):
    origin = "`tests/bench/run --publish` writes this file. [README.md](README.md) has the method."
    return f"# Benchmark results\n\n{origin}\n\n{report.compact(results, padded=False)}\n"


def check_loads(loads):
    if missing := [name for name in DEFAULT_LOADS if name not in loads]:
        raise ValueError(f"the documentation also needs the loads {', '.join(missing)}")


def write(checkout, results):
    """Changes no file unless it can make them all."""
    check_loads(results.loads)
    files = {RESULTS: results_file(results), CHART: chart.draw(results)}
    for name in PAGES:
        files[name] = fill((checkout / name).read_text("utf-8"), results)
    for name, text in files.items():
        (checkout / name).write_text(text, "utf-8")
