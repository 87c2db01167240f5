# SPDX-License-Identifier: MIT
"""The installed man pages, against the header, the symbols and each program's --help."""

import fnmatch
import re
import subprocess

import pytest
from harness import SOURCE, staged
from harness.building import declarations, functions, header

FLAG = r"(?<![\w-])--[a-z][\w-]*"


def pages(pattern="*"):
    found = sorted(p for p in staged("mandir").glob(f"man{pattern}/*") if not p.is_symlink())
    assert found
    return found


def rendered(page):
    text = subprocess.check_output(["mandoc", "-T", "ascii", "-O", "width=999", page], text=True)
    return re.sub(r".\x08", "", text)


def section(text, title):
    """The body of a section, without its indent."""
    match = re.search(rf"^{title}\n((?:(?: .*)?\n)*)", text, flags=re.M)
    return re.sub(r"^ +", "", match[1], flags=re.M) if match else ""


def lint(*paths):
    result = subprocess.run(
        ["mandoc", "-T", "lint", *paths], check=False, capture_output=True, text=True
    )
    return result.returncode, result.stdout + result.stderr


def test_every_source_is_installed():
    assert {p.name for p in pages()} == {p.stem for p in SOURCE.glob("man/**/*.scd")}


def test_pages_pass_lint(tmp_path):
    assert lint(*pages()) == (0, "")
    control = tmp_path / "bad.3"
    control.write_text(pages("3")[0].read_text() + ".PP\n")
    assert "skipping paragraph macro" in lint(control)[1]


def test_mending_for_lint_keeps_every_word(tmp_path):
    for page in pages():
        (source,) = SOURCE.glob(f"man/**/{page.name}.scd")
        plain = tmp_path / page.name
        plain.write_bytes(subprocess.check_output(["scdoc"], input=source.read_bytes()))
        ours, theirs = (rendered(path).strip().splitlines()[1:-1] for path in (page, plain))
        assert " ".join(ours).split() == " ".join(theirs).split()


def test_header_symbols_and_pages_name_the_same_functions():
    script = (SOURCE / "src/libb4ns/libb4ns.sym").read_text()
    assert set(re.findall(r"\b(b4ns_\w+);", script)) == functions()
    assert {page.stem for page in staged("mandir").glob("man3/*")} == functions()


def test_prototypes_are_those_of_the_header():
    shown = {}
    for page in pages("3"):
        text = rendered(page)
        own = declarations(section(text, "SYNOPSIS"))
        shown |= own
        for name in functions() & set(own):
            assert (page.parent / f"{name}.3").resolve() == page
        assert section(text, "RETURN VALUE")
        returns_int = any(prototype.startswith("int ") for prototype in own.values())
        assert bool(section(text, "ERRORS")) == returns_int, page.name
    assert shown == declarations(header())


def test_constants_are_those_of_the_header():
    defined = set(re.findall(r"^#define (B4NS_\w+) ", header(), flags=re.M))
    assert set(re.findall(r"B4NS_\w+\b(?!\()", " ".join(map(rendered, pages("3"))))) == defined


def test_references_lead_to_pages():
    for page in pages():
        references = re.findall(r"\b(b4ns[\w-]*)\((\d)\)", rendered(page))
        assert references, page.name
        for name, number in references:
            assert (staged("mandir") / f"man{number}/{name}.{number}").exists(), page.name


def test_overview_names_every_library_page():
    overview = rendered(staged("mandir") / "man7/b4ns.7")
    assert [page.stem for page in pages("3") if f"{page.stem}(3)" not in overview] == []


@pytest.mark.parametrize("source", sorted(SOURCE.glob("man/*.1.scd")), ids=lambda path: path.stem)
def test_page_and_help_have_the_same_flags(lab, source):
    name = source.name.removesuffix(".1.scd")
    (program,) = (path for path in staged("prefix").rglob(name) if path.stat().st_mode & 0o100)
    text = lab.host.run([program, "--help"]).stdout
    for command in re.findall(r"^  (\w+)", text.partition("\nSubcommands:\n")[2], flags=re.M):
        if command != name:
            text += lab.host.run([program, command, "--help"]).stdout
    page = rendered(staged("mandir") / f"man1/{name}.1")
    policy = rendered(staged("mandir") / "man5/b4ns-policy.5") if "b4ns-policy(5)" in page else ""

    def listed(text):
        """The flags that begin a line of their own, as in a list of options."""
        return set(re.findall(rf"^ +(?:-\w, )?({FLAG})", text, flags=re.M))

    assert listed(text)
    patterns = re.findall(rf"{FLAG}\*?", page + policy)  # such as --multinode-*
    assert listed(text) == {flag for p in patterns for flag in fnmatch.filter(listed(text), p)}
    assert listed(page) - set(re.findall(FLAG, text)) == set()
