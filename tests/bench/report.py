# SPDX-License-Identifier: MIT
"""The samples as a JSON document, and that document as Markdown tables."""

from collections import Counter

from .contenders import CONTENDERS
from .loads import GROUPS, LOADS
from .targets import TARGETS, judge, summarize, summarize_ratio

REFERENCES = ["native", "yardstick"]
TARGET_HEADING = ["Load", "Target", "Contender", "Measured (95%)", "Verdict"]


def document(setup, results, products):
    """Adds summaries to `results`, and judges the contenders that `products` names."""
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
        if contender in products
    ]
    return {"setup": setup, "loads": loads, "targets": targets}


def number(value):
    return f"{value:.0f}" if value >= 100 else f"{value:.2f}" if value >= 2 else f"{value:.3f}"


def figure(summary, spread):
    if not summary:
        return ""
    text = number(summary["median"])
    if summary["count"] > 1 and summary[spread]:
        text += " ({} to {})".format(*map(number, summary[spread]))
    return text


def table(heading, rows):
    """Leaves out the columns that no row fills."""
    columns = [column for column in zip(heading, *rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    lines = list(zip(*columns, strict=True))
    lines.insert(1, ["-" * width for width in widths])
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


def target_row(target):
    reference = target["of_contender"] or target["of_load"]
    unit = f"times {reference}" if reference else LOADS[target["load"]].unit
    return [
        target["load"],
        f"at {'least' if target['at_least'] else 'most'} {target['limit']} {unit}",
        target["contender"],
        figure(target["measured"], "interval"),
        target["verdict"] + (", within noise" if target["within_noise"] else ""),
    ]


def setup_line(report):
    return "; ".join(f"{name}: {value}" for name, value in report["setup"].items())


def targets_section(targets):
    rows = [target_row(row) for row in targets]
    return ["## Targets", table(TARGET_HEADING, rows)] if rows else []


def markdown(report):
    parts = [setup_line(report)]
    for name, load in report["loads"].items():
        parts += [f"## {name}: {load['title']}", load_table(load)]
    return "\n\n".join(parts + targets_section(report["targets"]))


def compact_cell(cell):
    if not cell:
        return ""
    median = cell["summary"] and number(cell["summary"]["median"])
    if ratio := cell["ratios"].get("native"):
        median += f" ({ratio['median']:.2f})"
    return "; ".join(filter(None, [median, problems(cell)]))


def latest(reports):
    """The loads and targets. A load that is in several reports is taken from the last."""
    source = {name: report for report in reports for name in report["loads"]}
    targets = [row for r in reports for row in r["targets"] if source[row["load"]] is r]
    return {name: report["loads"][name] for name, report in source.items()}, targets


def group_table(group, loads):
    rows = [
        [
            f"{load['title']} ({load['unit']})",
            *(compact_cell(load["contenders"].get(name)) for name in CONTENDERS),
        ]
        for load in filter(None, map(loads.get, GROUPS[group]))
    ]
    return table(["Load", *CONTENDERS], rows)


def compact(reports):
    """A table for each group."""
    loads, targets = latest(reports)
    parts = [*dict.fromkeys(map(setup_line, reports))]
    parts.append("Medians, with the median ratio to native in brackets.")
    for group, names in GROUPS.items():
        if names.keys() & loads.keys():
            parts += [f"## {group}", group_table(group, loads)]
    return "\n\n".join(parts + targets_section(targets))
