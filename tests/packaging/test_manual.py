# SPDX-License-Identifier: MIT
"""The links of the README and docs/, and the messages that the troubleshooting page quotes."""

import re

import pytest
from harness import SOURCE

PAGES = [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!https?://)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert broken_links(page) == []


def test_missing_file_and_missing_heading_are_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# It's `here`\n[a](#its-here) [b](gone.md) [c](page.md#gone)\n")
    assert broken_links(page) == ["gone.md", "page.md#gone"]


def test_readme_links_to_every_page():
    readme, *pages = PAGES
    assert [page.name for page in pages if f"(docs/{page.name})" not in prose(readme)] == []


def test_troubleshooting_quotes_messages_of_the_source():
    files = [*SOURCE.glob("src/**/*.[ch]"), *SOURCE.glob("tools/**/*.[ch]")]
    source = re.sub(r'"\s+"', "", "".join(path.read_text() for path in files))  # join literals
    quoted = re.findall(r'"([^"]+)"', prose(SOURCE / "docs/troubleshooting.md"))
    assert quoted
    assert [message for message in quoted if message not in source] == []
