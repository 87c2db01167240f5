# SPDX-License-Identifier: MIT
"""The trace reader. version-1.trace stands for the files that users keep: never change it."""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest

FIXTURE = (Path(__file__).parent / "version-1.trace").read_bytes()
LINES = FIXTURE.splitlines(keepends=True)


def read(data, *flags):
    command = ["b4nsctl", "analyze", "-", *flags]
    return subprocess.run(command, input=data, capture_output=True, timeout=180, check=False)


def with_line_3(line):
    return b"".join([*LINES[:2], line, b"\n", *LINES[2:]])


def call(**members):
    return json.dumps(json.loads(LINES[1]) | members).encode()


def test_version_1_opens():
    report = json.loads(read(FIXTURE, "--json", "-p", "8080:80").stdout)
    assert (report["sockets"], report["truncated"]) == (4, False)
    assert list(report["notes"]) == ["io_uring"]
    keys = "protocol", "switched", "addresses"
    assert [[*map(s.get, keys), *s["differences"]] for s in report["sequences"]] == [
        ["TCPv6", True, ["[::]:80"]],
        ["TCPv6", True, []],
        ["TCP", True, ["192.0.2.2:443"], "stale-copy"],
        ["UNIX-STREAM", False, [], "host-service"],
    ]


def test_text_report():
    text = read(FIXTURE).stdout.decode()
    assert text.startswith("1 x TCPv6: not switched (not published)\n")
    assert "  configuration  setsockopt(IPV6_V6ONLY)\n" in text
    assert "  connection     bind listen\n" in text
    assert "  ! -p 80:80 would switch it\n" in text
    assert text.endswith("sockets: 4, switched: 1, with differences: 3\n")


SAME = {
    "crlf": FIXTURE.replace(b"\n", b"\r\n"),
    "bom": b"\xef\xbb\xbf" + FIXTURE,
    "blank-lines": b"\n" + FIXTURE.replace(b"\n", b"\n \t\r\n"),
    "no-last-newline": FIXTURE.rstrip(),
    "spaces": FIXTURE.replace(b',"', b' , "'),
    "later-members": FIXTURE.replace(b"}", b',"later":[{}]}'),
    "later-event": with_line_3(b'{"event":"later"}'),
    "longest-line": with_line_3(b'{"event":"later"}'.ljust(4096)),
    "deepest-line": with_line_3(b'{"event":"later","a":' + b"[" * 999 + b"]" * 999 + b"}"),
}


@pytest.mark.parametrize("name", SAME)
def test_form_makes_no_difference(name):
    result = read(SAME[name])
    assert (result.stdout, result.stderr) == (read(FIXTURE).stdout, b"")


REFUSED = {
    "empty": (b"\n", "is empty"),
    "no-header": (b"".join(LINES[1:]), ":1: not the header"),
    "newer": (FIXTURE.replace(b'"version":1', b'"version":2'), "version 2, and this"),
    "no-version": (FIXTURE.replace(b',"version":1', b""), ":1: the header has no valid version"),
    "utf-16": (FIXTURE.decode().encode("utf-16"), ":1: the line has a NUL"),
    "two-traces": (FIXTURE * 2, f":{len(LINES) + 1}: the line follows the end"),
    "cut-in-the-middle": (with_line_3(LINES[1][:20]), ":3: the line is not a JSON object"),
    "too-long": (with_line_3(call().ljust(4097)), ":3: the line is longer than 4096"),
    "too-deep": (with_line_3(b'{"a":' + b"[" * 1000 + b"]" * 1000 + b"}"), "nests past 1000"),
    "missing": (with_line_3(b'{"call":"read"}'), ":3: socket is missing"),
    "class": (with_line_3(call(**{"class": "other"})), ":3: class is"),
    "range": (with_line_3(call(port=65536)), ":3: port is not"),
    "fraction": (with_line_3(call(pid=1.5)), ":3: pid is not"),
    "address": (with_line_3(call(address="example.org")), ":3: address is not"),
    "escape": (with_line_3(call(call="\x1b[2J")), ":3: call is not"),
    "c1-control": (with_line_3(call(protocol="\x9b2J")), ":3: protocol is not"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_damage_is_named(name):
    data, message = REFUSED[name]
    result = read(data)
    assert (result.returncode, result.stdout) == (1, b"")
    assert message in result.stderr.decode()


@pytest.mark.slow
def test_too_many_sockets_are_refused():
    assert b":1000002: more than 1000000 sockets" in read(LINES[0] + LINES[1] * 1000001).stderr


def test_cut_anywhere_gives_the_whole_lines_and_a_warning():
    for cut in random.Random(1).sample(range(len(LINES[0]), len(FIXTURE) - 1), 30):
        result = read(FIXTURE[:cut], "--json")
        assert result.stdout == read(FIXTURE[: FIXTURE.rindex(b"}", 0, cut) + 1], "--json").stdout
        assert json.loads(result.stdout)["truncated"] and b"is truncated" in result.stderr


def mutant(rng):
    """The fixture with members swapped about, lines repeated, and sometimes a byte changed."""
    originals = [json.loads(line) for line in LINES[1:-1]]
    members = [member for line in originals for member in line.items()]
    odd = [None, -1, 2**31, 1e300, "", "%n", "\x1b]0;", "x" * 300, [], "::ffff:0.0.0.0"]
    lines = [line | dict(rng.sample(members, 2)) for line in rng.choices(originals, k=40)]
    if rng.random() < 0.3:
        rng.choice(lines)[rng.choice(members)[0]] = rng.choice(odd)
    data = bytearray(LINES[0] + "\n".join(map(json.dumps, lines)).encode())
    if rng.random() < 0.3:
        data[rng.randrange(len(data))] = rng.randrange(256)
    return bytes(data)


def test_any_input_gives_a_consistent_report_or_a_line_number():
    statuses = set()
    for seed in range(200):
        result = read(mutant(random.Random(seed)), "--json", "-p", "80:80")
        statuses.add(result.returncode)
        assert re.fullmatch(rb"[ -~\t\n]*", result.stdout + result.stderr), seed
        if result.returncode == 0:
            report = json.loads(result.stdout)
            assert sum(s["count"] for s in report["sequences"]) == report["sockets"], seed
        else:
            assert re.fullmatch(rb"b4nsctl: -:\d+: .*\n", result.stderr), seed
    assert statuses == {0, 1}
