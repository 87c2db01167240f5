# SPDX-License-Identifier: MIT
"""Rewrites the tables of a Markdown page, and leaves its prose.

A table stands between `<!-- table: NAME -->` and `<!-- end -->`, each on a line of its own.
NAME is a group of loads, or `targets`.
"""

import re

from . import report
from .loads import GROUPS
from .targets import TARGETS


def tight(table):
    """Without padding, so that one new figure changes one line."""
    return re.sub(r"-{4,}", "---", re.sub(r" {2,}", " ", table))


def find(page, name):
    between = rf"^<!-- table: {name} -->$(.*?)^<!-- end -->$"
    found = re.search(between, page, re.MULTILINE | re.DOTALL)
    if not found or "<!--" in found[1]:
        raise ValueError(f"it lacks the lines <!-- table: {name} --> and <!-- end -->")
    return found


def replace(page, name, table):
    start, end = find(page, name).span(1)
    return f"{page[:start]}\n\n{tight(table)}\n\n{page[end:]}"


def kept_targets(page, measured):
    lines = find(page, "targets")[1].strip().splitlines()[2:]
    rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [row for row in rows if row and row[0] not in measured]


def rewrite(page, reports):
    """Groups that the reports lack keep their tables, and their rows among the targets."""
    loads, targets = report.latest(reports)
    for group, names in GROUPS.items():
        missing = [name for name in names if name not in loads]
        if not missing:
            page = replace(page, group, report.group_table(group, loads))
        elif len(missing) < len(names):
            raise ValueError(f"the table {group} would lose {', '.join(missing)}: measure it whole")
    order = {target.load: place for place, target in enumerate(TARGETS)}
    rows = kept_targets(page, loads) + [report.target_row(target) for target in targets]
    rows.sort(key=lambda row: order.get(row[0], len(order)))
    return replace(page, "targets", report.table(report.TARGET_HEADING, rows)) if rows else page
