# SPDX-License-Identifier: MIT
"""The benchmark's output and arithmetic. No test here depends on a speed."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import harness
import pytest

from bench import applications, chart, neighbours, page, policy, report
from bench.commands import server_argv
from bench.contenders import CONTENDERS, B4nsCrun, B4nsRun, RootfulVeth, one_sample
from bench.loads import GROUPS, LOADS
from bench.rounds import rounds_for
from bench.targets import TARGETS, Target, judge


def bench(*arguments, check=True):
    """What tests/bench/run starts once it has installed and built."""
    command = [sys.executable, "-m", "bench", *arguments]
    options = {"capture_output": True, "text": True, "timeout": 120}
    result = subprocess.run(command, cwd=harness.SOURCE / "tests", check=False, **options)
    assert not (check and result.returncode), result.stderr
    return result


@pytest.mark.parametrize(
    "group", [pytest.param(g, marks=[] if g == "basic" else pytest.mark.full) for g in GROUPS]
)
def test_tiny_run_reports_every_load_and_target(tmp_path, group):
    output = tmp_path / "bench.json"
    contenders = "--contenders=native,b4ns-run,b4ns-crun,rootful-veth,"
    contenders += "loopback,socat,bridge,relay,vxlan"
    run = bench(
        f"--loads={group}", contenders, "--rounds=2", "--milliseconds=1", f"--json={output}"
    )
    saved, compact = json.loads(output.read_text()), bench("--tables", output).stdout

    assert list(saved["loads"]) == list(GROUPS[group])
    for name, load in saved["loads"].items():
        assert f"## {name}: " in run.stdout
        (row,) = (line for line in compact.splitlines() if f"| {load['title']} (" in line)
        for contender, cell in load["contenders"].items():
            assert cell["problems"] == []
            assert len(cell["samples"]) == min(2, LOADS[name].most_rounds or 2)
            assert cell["summary"]["median"] > 0
            assert f"| {report.number(cell['summary']['median'])} " in row
            if contender != "native" and "native" in load["contenders"]:
                assert cell["ratios"]["native"]["count"] == 2

    verdicts = {row["load"]: row["verdict"] for row in saved["targets"]}
    assert list(verdicts) == [target.load for target in TARGETS if target.load in GROUPS[group]]
    for name in verdicts.keys() & {"connect", "connect-go"}:
        assert verdicts.pop(name) == "not measured"  # there was no yardstick
    if group == "neighbours":
        assert [list(load["contenders"]) for load in saved["loads"].values()] == [
            ["native", "b4ns-crun", "bridge", "relay"],
            ["native", "b4ns-crun", "vxlan"],
            *[["b4ns-crun"]] * 3,
        ]
    assert set(verdicts.values()) <= {"holds", "missed"}


def test_targets_get_every_round_of_b4ns_and_native():
    for name in "native", *(name for name, entry in CONTENDERS.items() if entry.judged):
        assert {rounds_for(LOADS[t.load], name, 99) for t in TARGETS if t.of_contender} == {99}
    assert rounds_for(LOADS["close-client"], "pasta", 99) == 6


def saved_stream(**samples):
    cells = {
        name: {"samples": series, "problems": [{"kind": "stalled"}] * series.count(None)}
        for name, series in samples.items()
    }
    return report.document({}, {"stream": cells}, [])


def test_compact_table_takes_the_last_report_and_shows_problems():
    last = saved_stream(native=[10, 10], slirp4netns=[None, None], pasta=[5, None])
    row = report.compact([saved_stream(native=[77]), last]).splitlines()[-1]
    assert [cell.strip() for cell in row.split("|")[2:-1]] == [
        "10.00",
        "stalled in 2 of 2 rounds",
        "5.00 (0.50); stalled in 1 of 2 rounds",
    ]


@pytest.mark.parametrize("text", ["", "[]", '{"loads": {}}'])
def test_tables_refuses_other_files(tmp_path, text):
    (tmp_path / "other.json").write_text(text)
    result = bench("--tables", tmp_path / "other.json", check=False)
    assert result.returncode == 2
    assert "other.json' is not a file that --json wrote" in result.stderr


PAGE = """Prose.
<!-- table: targets -->
| Load | Target | Contender | Measured (95%) | Verdict |
|---|---|---|---|---|
| stream | a | b | c | kept |
| rules-10000 | a | b | c | old |
| one-node | a | b | c | kept |
<!-- end -->
<!-- table: basic -->
kept
<!-- end -->
<!-- table: policy -->
old
<!-- end -->
More  prose.
"""


def saved_policy(tmp_path, loads):
    results = {name: {"b4ns-run": {"samples": [123], "problems": []}} for name in loads}
    (tmp_path / "saved.json").write_text(json.dumps(report.document({}, results, ["b4ns-run"])))
    return "--tables", tmp_path / "saved.json", "--page", tmp_path / "page.md"


def test_page_gets_the_measured_tables_and_keeps_the_rest(tmp_path):
    (path := tmp_path / "page.md").write_text(PAGE)
    bench(*saved_policy(tmp_path, GROUPS["policy"]))
    text = path.read_text()
    rows = [line.split()[1] for line in page.find(text, "targets")[1].strip().splitlines()[2:]]
    assert rows == ["stream", *list(GROUPS["policy"])[1:], "one-node"]
    assert "| connect, with 10,000 egress rules (µs) | 123 |" in page.find(text, "policy")[1]
    assert (text.count("kept"), text.count(" old "), text.count("\nold")) == (3, 0, 0)
    assert text.startswith("Prose.\n") and text.endswith("\nMore  prose.\n")
    bench(*saved_policy(tmp_path, GROUPS["policy"]))
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("text", "loads", "complaint"),
    [
        (PAGE, ["rules-0"], "the table policy would lose rules-10000"),
        (PAGE, ["cpu"], "lacks the lines <!-- table: cpu -->"),
        (PAGE.replace("<!-- end -->", "", 1), GROUPS["policy"], "<!-- table: targets --> and"),
    ],
    ids=["part-of-a-group", "no-marker", "no-end"],
)
def test_page_is_untouched_after_a_refusal(tmp_path, text, loads, complaint):
    (tmp_path / "page.md").write_text(text)
    result = bench(*saved_policy(tmp_path, loads), check=False)
    assert (result.returncode, (tmp_path / "page.md").read_text()) == (2, text)
    assert complaint in result.stderr


def test_chart_draws_a_time_as_its_inverse_and_refuses_a_gap():
    cells = {name: {"ratios": {"native": {"median": 0.5}}} for name in chart.COLOURS}
    loads = {name: {"unit": LOADS[name].unit, "contenders": cells} for name in chart.ROWS}
    svg = ElementTree.fromstring(chart.draw([{"loads": loads, "targets": []}]))
    labels = [node.text for node in svg if node.text in ("0.50", "2.00")]
    assert labels[:8] == ["0.50"] * 4 + ["2.00"] * 4
    del cells["pasta"]
    with pytest.raises(ValueError, match="lack stream under pasta"):
        chart.draw([{"loads": loads, "targets": []}])


def test_performance_page_has_a_place_for_every_table():
    text = (harness.SOURCE / "docs/performance.md").read_text()
    assert all(page.find(text, name) for name in [*GROUPS, "targets"])


def test_only_the_last_of_the_rules_lets_the_client_through(lab):
    lab.remote.spawn(server_argv(lab.remote.ipv4)).expect("ready")
    contender = B4nsRun(lab, None, [])
    assert policy.connect_under(10_000)(contender, 0.001) > 0
    assert len(set((lab.dir / "rules.conf").read_text().splitlines())) == 10_000
    with pytest.raises(AssertionError, match="Permission denied"):
        policy.connect_under(10_000, port=1)(contender, 0.001)


def check_client(lab, client, port, complaint):
    arguments = lab, lab.host.spawn, (lab.remote.ipv4, port), 0.001
    if complaint:
        with pytest.raises(AssertionError, match=complaint):
            client(*arguments)
    else:
        assert client(*arguments) > 0


# What nginx does on every second connection, and the client's complaint.
HTTP_FAULTS = {
    "none": ("", None),
    "not-found": ("return 404;", "status errors"),
    "closed-unanswered": ("return 444;", "read errors"),
    "not-the-file": ("return 204;", "short answers"),
}


@pytest.mark.full
@pytest.mark.parametrize("fault", HTTP_FAULTS)
def test_failing_web_server_gets_no_figure(lab, fault):
    action, complaint = HTTP_FAULTS[fault]
    argv = applications.NGINX.command(lab)
    faulty = f"root .; if ($connection ~ [02468]$) {{ {action} }}"
    argv[-1].write_text(argv[-1].read_text().replace("root .;", faulty))
    lab.remote.serve(argv, applications.HTTP_PORT)
    check_client(lab, applications.wrk(keep_alive=False), applications.HTTP_PORT, complaint)


# A server without memory refuses every SET, so GET finds nothing.
@pytest.mark.parametrize(
    ("test", "memory", "complaint"),
    [("set", 0, None), ("set", 1, "OOM"), ("get", 0, None), ("get", 1, "keyspace_misses:1000")],
)
def test_failing_redis_gets_no_figure(lab, test, memory, complaint):
    argv = [*applications.REDIS.command(lab), "--maxmemory", memory]
    lab.remote.serve(argv, applications.REDIS_PORT)
    check_client(lab, applications.redis_benchmark(test), applications.REDIS_PORT, complaint)


@pytest.mark.full
def test_rootful_veth_is_unprivileged_behind_nat_that_ends_with_the_sample(lab):
    veth = RootfulVeth(lab, "nft", [])
    listener = lab.remote.socket()
    listener.bind(("", 7000))
    listener.listen()
    with one_sample(veth):
        script = f"id -u >/dev/tcp/{lab.remote.ipv4}/7000"
        veth.start(["bash", "-c", script]).wait(check=True)
        connection, (source, _) = listener.accept()
        with connection:
            assert (source, int(connection.recv(16))) == (lab.host.ipv4, harness.UID)
    assert lab.host.run(["nft", "list ruleset"], root=True).stdout == ""


@pytest.mark.full
@pytest.mark.parametrize("flags", [["--handle-c2c-connections"], []], ids=["shortcut", "relay"])
def test_stream_without_its_shortcut_gets_no_figure(lab, flags):
    network = neighbours.OneNode(lab)
    network.flags = lambda _node: flags
    pair = neighbours.Pair(B4nsCrun(lab, None, os.sched_getaffinity(0)), network)
    if flags:
        assert neighbours.stream(pair, 0.001) > 0
    else:
        with pytest.raises(AssertionError, match="no shortcut within"):
            neighbours.stream(pair, 0.001)


# Samples against a native figure of 10, with a limit of 1.2 times that.
VERDICTS = {
    "under-the-limit": ([11] * 6, "holds", False),
    "over-the-limit": ([13] * 6, "missed", False),
    "on-both-sides": ([11, 11, 11, 11, 13, 13], "holds", True),
    "one-outlier-in-many": ([11] * 19 + [90], "holds", False),
    "a-stall-among-good-rounds": ([11] * 5 + [None], "failed", False),
}


@pytest.mark.parametrize("case", VERDICTS)
def test_verdict(case):
    samples, verdict, within_noise = VERDICTS[case]
    cells = {
        "native": {"samples": [10] * len(samples)},
        "b4ns": {"samples": samples, "problems": [s for s in samples if s is None]},
    }
    row = judge(Target("load", 1.2, of_contender="native"), "b4ns", {"load": cells})
    assert (row["verdict"], row["within_noise"]) == (verdict, within_noise)
