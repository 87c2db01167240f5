# SPDX-License-Identifier: MIT
"""The samples as a JSON document, and that document as Markdown tables."""

import textwrap
from collections import Counter

from .contenders import CONTENDERS
from .loads import GROUP_TITLES, GROUPS, LOADS
from .targets import TARGETS, judge, summarize, summarize_ratio

REFERENCES = ["native", "minimal", "early"]
TARGET_HEADING = ["Load", "Target", "Contender", "Measured (95%)", "Verdict"]


def document(setup, results):
    """Adds summaries to the samples in `results`, and holds b4ns to its targets."""
    loads = {}
    for name, cells in results.items():
        contenders = {}
        for contender, cell in cells.items():
            ratios = {
                other: summarize_ratio(cell["samples"], cells[other]["samples"])
                for other in REFERENCES
                if other in cells and other != contender
            }
            contenders[contender] = {"summary": summarize(cell["samples"]), "ratios": ratios} | cell
        load = LOADS[name]
        loads[name] = {"title": load.title, "unit": load.unit, "contenders": contenders}
    targets = [
        judge(target, contender, results)
        for target in TARGETS
        for contender in results.get(target.load, ())
        if CONTENDERS[contender].judged and target.only in (None, contender)
    ]
    return {"setup": setup, "loads": loads, "targets": targets}


class Results:
    """Several documents as one. A load that is in several is taken from the last."""

    def __init__(self, documents):
        source = {name: doc for doc in documents for name in doc["loads"]}
        self.setups = [doc["setup"] for doc in documents]
        self.loads = {name: doc["loads"][name] for name, doc in source.items()}
        self.targets = [
            target
            for doc in documents
            for target in doc["targets"]
            if source[target["load"]] is doc
        ]

    def has(self, load, contender):
        cell = self.loads[load]["contenders"].get(contender)
        return bool(cell and cell["summary"])

    def cell(self, load, contender):
        if not self.has(load, contender):
            raise ValueError(f"there is no figure for {load} under {contender}")
        return self.loads[load]["contenders"][contender]

    def median(self, load, contender):
        return self.cell(load, contender)["summary"]["median"]

    def speed(self, load, contender):
        """Relative to native. A time counts as its inverse, so that higher is always faster."""
        ratio = self.cell(load, contender)["ratios"].get("native")
        if not ratio:
            raise ValueError(f"there is no figure for {load} under native")
        if self.loads[load]["unit"] in ("µs", "ms"):
            return 1 / ratio["median"]
        return ratio["median"]


def number(value):
    if value >= 100:
        return f"{value:,.0f}"
    return f"{value:.2f}" if value >= 2 else f"{value:.3f}"


def figure(summary, spread):
    if not summary:
        return ""
    text = number(summary["median"])
    if summary["count"] > 1 and summary[spread]:
        text += " ({} to {})".format(*map(number, summary[spread]))
    return text


def table(heading, rows, padded=True):
    """Leaves out the columns that no row fills. Unpadded, one new figure changes one line."""
    columns = [column for column in zip(heading, *rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) if padded else 0 for column in columns]
    lines = list(zip(*columns, strict=True))
    lines.insert(1, ["-" * max(width, 3) for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def problems(cell):
    kinds = Counter(problem["kind"] for problem in cell["problems"])
    rounds = len(cell["samples"])
    return ", ".join(f"{kind} in {count} of {rounds} rounds" for kind, count in kinds.items())


def load_table(load):
    heading = ["Contender", f"{load['unit']} (quartiles)"]
    heading += [f"Ratio to {other} (95%)" for other in REFERENCES] + ["Problems"]
    rows = [
        [
            name,
            figure(cell["summary"], "quartiles"),
            *(figure(cell["ratios"].get(other), "interval") for other in REFERENCES),
            problems(cell),
        ]
        for name, cell in load["contenders"].items()
    ]
    return table(heading, rows)


def limit_text(target):
    reference = target["of_contender"] or target["of_load"]
    if target["of_late"]:
        reference = "the cost without early sockets"
    if target.get("of_engine"):
        reference = "Podman without b4ns"
    if target["plus_trap"]:
        reference = f"the sum of a round trip and {reference}"
    unit = f"times {reference}" if reference else LOADS[target["load"]].unit
    if share := target.get("or_of_pasta"):
        unit += f", or {share} times pasta"
    return f"at {'least' if target['at_least'] else 'most'} {target['limit']} {unit}"


def targets_section(targets, padded=True):
    rows = [
        [
            target["load"],
            limit_text(target),
            target["contender"],
            figure(target["measured"], "interval"),
            target["verdict"] + (", within noise" if target["within_noise"] else ""),
        ]
        for target in targets
    ]
    return ["## Targets", table(TARGET_HEADING, rows, padded)] if rows else []


def setup_text(setup):
    flags = f"`--milliseconds={setup['milliseconds']} --placement={setup['placement']}`"
    return textwrap.fill(
        f"{setup['environment']} The run had {flags}.", 100, break_on_hyphens=False
    )


def markdown(document):
    """A table for each load, with quartiles and confidence intervals."""
    parts = [setup_text(document["setup"])]
    for name, load in document["loads"].items():
        parts += [f"## {name}: {load['title']}", load_table(load)]
    return "\n\n".join(parts + targets_section(document["targets"]))


def compact_cell(cell):
    if not cell:
        return ""
    median = cell["summary"] and number(cell["summary"]["median"])
    if ratio := cell["ratios"].get("native"):
        median += f" ({ratio['median']:.2f})"
    return "; ".join(filter(None, [median, problems(cell)]))


def compact_row(name, load):
    cells = load["contenders"]
    rounds = max(len(cell["samples"]) for cell in cells.values())
    return [
        f"`{name}`: {load['title']} ({load['unit']})",
        str(rounds),
        *(compact_cell(cells.get(contender)) for contender in CONTENDERS),
    ]


def compact(results, padded=True):
    """A table for each group of loads."""
    parts = list(dict.fromkeys(map(setup_text, results.setups)))
    parts.append("The figures are medians, with the median ratio to native in brackets.")
    for group, names in GROUPS.items():
        rows = [compact_row(name, results.loads[name]) for name in names if name in results.loads]
        if rows:
            heading = ["Load", "Rounds", *CONTENDERS]
            parts += [f"## {GROUP_TITLES[group]}", table(heading, rows, padded)]
    return "\n\n".join(parts + targets_section(results.targets, padded))
