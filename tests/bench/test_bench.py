# SPDX-License-Identifier: MIT
"""The benchmark's output and arithmetic. No test here depends on a speed."""

import contextlib
import errno
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import harness
import pytest
from harness.process import product_processes

from bench import applications, chart, names, neighbours, policy, proxy, publish, report, udp
from bench.commands import SINK, server_argv
from bench.contenders import (
    CONTENDERS,
    ENGINE_OF,
    PODMAN_FILES,
    B4nsCrun,
    B4nsRun,
    Contender,
    EarlyYardstick,
    MinimalSwitcher,
    Native,
    RootfulVeth,
    Tinyproxy,
    one_sample,
)
from bench.loads import DEFAULT_LOADS, GROUPS, LOADS, OPTIONAL_GROUPS
from bench.rounds import round_numbers, rounds_for, start_remote_servers
from bench.targets import TARGETS, Target, judge

SETUP = {"environment": "Measured somewhere.", "milliseconds": 30, "placement": "split"}


def bench(*arguments, check=True, module="bench"):
    """What tests/bench/run starts once it has installed and built."""
    command = [sys.executable, "-m", module, *arguments]
    options = {"capture_output": True, "text": True, "timeout": 300}
    result = subprocess.run(command, cwd=harness.SOURCE / "tests", check=False, **options)
    assert not (check and result.returncode), result.stderr
    return result


@pytest.fixture
def checkout(tmp_path):
    """A copy of the files that --publish rewrites."""
    for name in publish.RESULTS, publish.CHART, *publish.PAGES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(harness.SOURCE / name, tmp_path / name)
    return tmp_path


def contents(checkout):
    names = publish.RESULTS, publish.CHART, *publish.PAGES
    return {name: (checkout / name).read_text() for name in names}


def tiny_run(output, loads, *arguments):
    """One round of the shortest samples, which must give a figure for every load and target."""
    contenders = "native,minimal,early,b4ns-run,b4ns-crun,b4ns-run-late,b4ns-crun-late,"
    contenders += "rootful-veth,loopback,socat,tinyproxy,bridge,relay,vxlan"
    if set(loads) & set(GROUPS["podman"]):
        harness.sandbox.fetched("podman-5.8", "tests/run --slow and micromamba")
        contenders += f",{','.join(chart.CONTENDERS)}"
    run = bench(
        f"--loads={','.join(loads)}",
        f"--contenders={contenders}",
        "--rounds=1",
        "--milliseconds=1",
        f"--json={output}",
        *arguments,
    )
    saved, compact = json.loads(output.read_text()), bench("--tables", output).stdout

    assert list(saved["loads"]) == loads
    for name, load in saved["loads"].items():
        assert f"## {name}: " in run.stdout
        (row,) = (line for line in compact.splitlines() if f"| `{name}`: " in line)
        for contender, cell in load["contenders"].items():
            assert cell["problems"] == []
            assert cell["summary"]["median"] > 0
            assert f"| {report.number(cell['summary']['median'])} " in row
            if contender != "native" and "native" in load["contenders"]:
                assert cell["ratios"]["native"]["count"] == 1

    judged = list(dict.fromkeys((row["load"], row["of_contender"]) for row in saved["targets"]))
    wanted = ((t.load, t.of_contender) for t in TARGETS if t.load in loads)
    assert judged == list(dict.fromkeys(wanted))
    for row in saved["targets"]:
        absent = row["of_contender"] == "pasta"
        assert row["verdict"] in (["not measured"] if absent else ["holds", "missed"])
    return {name: list(load["contenders"]) for name, load in saved["loads"].items()}


def test_tiny_run_of_the_basic_loads(tmp_path):
    contenders = tiny_run(tmp_path / "bench.json", list(GROUPS["basic"]))
    assert contenders["stream"] == ["native", "minimal", "b4ns-run", "b4ns-crun", "rootful-veth"]
    assert set(contenders["connect"]) == {*contenders["stream"], "early"}


def test_tiny_run_of_the_price_has_b4ns_with_and_without_early_sockets(tmp_path: Path) -> None:
    for contenders in tiny_run(tmp_path / "bench.json", list(GROUPS["price"])).values():
        assert contenders == ["b4ns-run", "b4ns-crun", "b4ns-run-late", "b4ns-crun-late"]


@pytest.mark.slow
def test_relayed_udp_is_judged_beside_the_pasta_of_podman(tmp_path):
    harness.sandbox.fetched("podman-5.8", "tests/run --slow and micromamba")
    loads = [name for name in GROUPS["udp"] if name != "connect-in-flood"]  # there, pasta stalls
    options = [
        f"--loads={','.join(loads)}",
        "--contenders=b4ns-run,pasta",
        "--rounds=1",
        "--milliseconds=1",
    ]
    bench(*options, f"--json={tmp_path}/bench.json")
    saved = json.loads((tmp_path / "bench.json").read_text())
    (record,) = PODMAN_FILES.glob("conda-meta/passt-*.json")
    assert f"pasta {json.loads(record.read_text())['version']}" in saved["setup"]["environment"]
    assert [row["load"] for row in saved["targets"] if row["measured"]] == loads


@pytest.mark.parametrize(
    ("load", "dropped", "complaint"),
    [
        ("datagrams-1400", "udp length 1408", "a datagram was lost"),
        ("connect-in-flood", "udp dport 7100 @th,64,8 0", "the flood did not arrive"),
    ],
)
def test_datagrams_that_do_not_arrive_give_no_figure(lab, load, dropped, complaint):
    lab.remote.spawn(server_argv(lab.remote.ipv4)).expect("ready")
    sample = functools.partial(udp.outbound(load), Native(lab, None, []), 0.001)
    assert sample() > 0
    lab.remote.nft(
        f"table ip lossy {{ chain in {{ type filter hook input priority 0; {dropped} drop; }}; }}"
    )
    with pytest.raises(AssertionError, match=complaint):
        sample()


@pytest.mark.slow
def test_tiny_run_of_the_default_loads_rewrites_the_documentation(checkout):
    before = contents(checkout)
    contenders = tiny_run(checkout / "bench.json", DEFAULT_LOADS, f"--publish={checkout}")
    assert [contenders[name] for name in GROUPS["neighbours"]] == [
        ["native", "b4ns-crun", "bridge", "relay"],
        ["native", "b4ns-crun", "vxlan"],
        *[["b4ns-crun"]] * 3,
    ]
    assert set(contenders["podman-stream"]) == {"native", *chart.CONTENDERS}
    assert set(contenders["podman-start-up"]) == set(chart.CONTENDERS)
    after = contents(checkout)
    for name in publish.RESULTS, publish.CHART, "docs/performance.md":
        assert after[name] != before[name]


@pytest.mark.full
def test_only_the_enabled_podman_has_b4ns_and_it_ends_with_the_sample(lab):
    for name in "b4ns-pasta", "podman-pasta", "b4ns-bridge", "podman-bridge":
        contender = CONTENDERS[name].kind(lab, None, [])
        with one_sample(contender):
            contender.start(server_argv("0.0.0.0"), SINK).expect("ready")
            owners = lab.host.run(["ss", "-Hltnp", f"sport = {SINK}"], root=True).stdout
            assert ("pasta" in owners or "rootlessport" in owners) == (name not in ENGINE_OF)
            assert bool(product_processes()) == (name in ENGINE_OF)
        assert not product_processes()


@pytest.mark.slow
def test_tiny_run_of_the_optional_loads(tmp_path):
    tiny_run(tmp_path / "bench.json", [name for group in OPTIONAL_GROUPS for name in GROUPS[group]])


@pytest.mark.parametrize("kind", [MinimalSwitcher, EarlyYardstick])
def test_yardstick_passes_on_results_and_the_exit_status(
    lab: harness.Lab, kind: type[Contender]
) -> None:
    listener = lab.remote.socket()
    listener.bind(("", 7000))
    listener.listen()
    script = f"""if True:
        import os, socket
        print(os.readlink("/proc/self/ns/net"))
        for port in 7000, 7001:
            print(socket.socket().connect_ex(("{lab.remote.ipv4}", port)))
        exit(3)"""
    process = kind(lab, None, []).start(["python3", "-c", script]).wait()
    namespace, *results = process.stdout.split()
    assert (results, process.returncode) == (["0", str(errno.ECONNREFUSED)], 3)
    assert namespace != lab.host.run(["readlink", "/proc/self/ns/net"]).stdout.strip()


def test_early_yardstick_gives_tcp_sockets_of_the_host_with_the_flags_asked_for(
    lab: harness.Lab,
) -> None:
    script = """if True:
        import ctypes, os
        from socket import *
        SO_NETNS_COOKIE = 71
        own = socket(AF_INET, SOCK_DGRAM).getsockopt(SOL_SOCKET, SO_NETNS_COOKIE, 8)
        for flags in 0, SOCK_NONBLOCK, SOCK_CLOEXEC:
            fd = ctypes.CDLL(None).socket(AF_INET, SOCK_STREAM | flags, 0)
            print(os.get_blocking(fd), os.get_inheritable(fd), end=" ")
            print(socket(fileno=fd).getsockopt(SOL_SOCKET, SO_NETNS_COOKIE, 8) == own)"""
    process = EarlyYardstick(lab, None, []).start(["python3", "-c", script]).wait(check=True)
    assert process.stdout == "True True False\nFalse True False\nTrue False False\n"


def test_builds_refuses_a_prefix_without_b4ns(tmp_path):
    result = bench(tmp_path, module="bench.builds", check=False)
    assert result.returncode == 2
    assert "lacks bin/b4ns-run" in result.stderr


def test_time_limit_ends_the_rounds_once_there_are_enough_for_an_interval():
    assert len(list(round_numbers(32, deadline=time.monotonic() - 1))) == 6
    assert len(list(round_numbers(32, deadline=time.monotonic() + 3600))) == 32


def test_every_round_of_a_target_has_its_reference() -> None:
    for target in TARGETS:
        own = rounds_for(LOADS[target.load], "b4ns-run", 99)
        reference = "b4ns-run-late" if target.of_late else target.of_contender or "b4ns-run"
        assert rounds_for(LOADS[target.of_load or target.load], reference, 99) == own
    assert rounds_for(LOADS["close-client"], "b4ns-crun", 99) == 99
    assert rounds_for(LOADS["close-client"], "pasta", 99) == 6


def cell_of(samples):
    return {"samples": samples, "problems": [{"kind": "stalled"}] * samples.count(None)}


def saved_stream(**samples):
    cells = {name: cell_of(series) for name, series in samples.items()}
    return report.document(SETUP, {"stream": cells})


def test_compact_table_takes_the_last_report_and_shows_problems():
    last = saved_stream(native=[10, 10], slirp4netns=[None, None], pasta=[5, None])
    row = report.compact(report.Results([saved_stream(native=[77]), last])).splitlines()[-1]
    assert [cell.strip() for cell in row.split("|")[2:-1]] == [
        "2",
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


def invented_results(loads=DEFAULT_LOADS, of="b4ns-run", **changes):
    """Every figure is 8, which meets every target, but for `changes` to one contender's samples."""
    contenders = [
        "native",
        "early",
        "b4ns-run",
        "b4ns-crun",
        "b4ns-run-late",
        "b4ns-crun-late",
        "pasta",
    ]
    results = {}
    for load in loads:
        present = ["native", *chart.CONTENDERS] if load in GROUPS["podman"] else contenders
        results[load] = {name: cell_of([8] * 6) for name in present}
    for load, samples in changes.items():
        results[load][of] = cell_of(samples)
    return report.document(SETUP, results)


def publish_saved(checkout, document, check=True):
    (checkout / "saved.json").write_text(json.dumps(document))
    return bench("--tables", checkout / "saved.json", "--publish", checkout, check=check)


def prose(text):
    return re.sub(r"<!-- bench: .*?<!-- end -->", "", text, flags=re.DOTALL)


def test_publish_rewrites_the_figures_and_keeps_the_prose(checkout):
    before = contents(checkout)
    publish_saved(checkout, invented_results(connect=[16] * 6))
    after = contents(checkout)

    page = " ".join(after["docs/performance.md"].split())
    assert "takes 16 µs, against 8 µs natively" in page
    assert "| socket, connect, read, close | 8.00 µs | 0.50 | 1.00 | 1.00 |" in page
    assert "| socket, connect, read, close | at most 1.1 times early | 2.00 | 1.000 |" in page
    assert "Measured somewhere." in page
    assert "| 6 | 8.00 | 8.00 (1.00) | 16.00 (2.00) |" in after[publish.RESULTS]
    for name in publish.PAGES:
        assert prose(after[name]) == prose(before[name])

    publish_saved(checkout, invented_results(connect=[16] * 6))
    assert contents(checkout) == after


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        ([8] * 6, "meets {all} of its {all} targets."),
        ([8, 9, 9, 9, 9, 9], "It misses 1 by less than the noise: `file`."),
        ([9] * 6, "| at most 1.05 times native | 1.125 | 1.000 |"),
        ([8] * 5 + [None], "| at most 1.05 times native | failed | 1.000 |"),
    ],
    ids=["met", "within-noise", "missed", "stalled"],
)
def test_page_names_every_missed_target(samples, words):
    text = publish.missed_targets(report.Results([invented_results(file=samples)]))
    assert words.format(all=len(TARGETS)) in text


@pytest.mark.parametrize(
    ("ours", "pastas", "verdict"),
    [(14, 8, "holds"), (16, 60, "missed"), (16, 68, "holds"), (16, None, "missed")],
)
def test_start_up_may_meet_either_of_its_limits(ours, pastas, verdict):
    cells = {"b4ns-run": cell_of([ours]), "pasta": cell_of([pastas])}
    (row,) = report.document(SETUP, {"start-up": cells})["targets"]
    assert row["verdict"] == verdict
    assert report.limit_text(row) == "at most 15 ms, or 0.25 times pasta"


def test_pages_compare_relayed_udp_with_pasta(checkout):
    publish_saved(checkout, invented_results(of="pasta", **{"published-1400": [16] * 6}))
    readme, page = (" ".join(contents(checkout)[name].split()) for name in sorted(publish.PAGES))
    for text in readme, page:
        assert "at 1.00 times the native packet rate, against 1.00 to 2.00 under pasta." in text
    assert "| UDP, 1,400 bytes each, to a published port | at least 1 times pasta | 0.500 |" in page


def test_summary_compares_rules_by_name_with_none_and_with_the_proxy():
    def summary(of, changes):
        results = report.Results([invented_results(of=of, **changes)])
        return " ".join(publish.summary(results).split())

    page = summary("tinyproxy", {"download": [2] * 6, "requests": [16] * 6})
    assert "at 1.00 and 1.00 times native speed, against 0.25 and 0.50 through tinyproxy." in page
    page = summary("b4ns-run", {"names-10000": [10] * 6, "lookup-10000": [12] * 6})
    assert "takes 1.00 to 1.25 times as long as with none, and a lookup 1.00 to 1.50." in page


def test_page_tells_two_targets_of_one_load_apart() -> None:
    document = invented_results(**{"close-client": [7] * 6})
    text = publish.missed_targets(report.Results([document]))
    assert f"meets {len(TARGETS) - 1} of its {len(TARGETS)} targets." in text
    assert "| at least 0.91 times early | 0.875 | 1.000 |" in text


@pytest.mark.parametrize(
    ("readme", "document", "complaint"),
    [
        ("", invented_results(["stream"]), "also needs the loads podman-stream"),
        ("", invented_results(memory=[None]), "no figure for memory under b4ns-run"),
        ("<!-- bench: other -->\n<!-- end -->\n", invented_results(), "is not one of headline"),
        ("<!-- bench: headline -->\nProse.\n", invented_results(), "lacks its line <!-- end -->"),
    ],
    ids=["missing-load", "missing-figure", "unknown-block", "no-end"],
)
def test_no_file_changes_after_a_refusal(checkout, readme, document, complaint):
    (checkout / "README.md").write_text(readme)
    before = contents(checkout)
    result = publish_saved(checkout, document, check=False)
    assert (result.returncode, contents(checkout)) == (2, before)
    assert complaint in result.stderr


def test_chart_headline_and_table_compare_podman_with_and_without_b4ns():
    changes = {"podman-stream": [None] * 2, "podman-get": [2] * 6, "podman-start-up": [4] * 6}
    results = report.Results([invented_results(of="podman-pasta", **changes)])

    labels = [node.text for node in ElementTree.fromstring(chart.draw(results)) if node.text]
    assert labels[labels.index("One TCP stream") + 1 :][:4] == ["1.00", "stalled", "1.00", "1.00"]
    assert labels[labels.index("Redis") + 1 :][:4] == ["1.00", "0.25", "1.00", "1.00"]

    headline = " ".join(publish.headline(results).split())
    assert "open connections run at 1.00, against 0.25 to 1.00," in headline
    assert "takes 1.00 to 2.00 times as long" in headline

    table = publish.podman_comparison(results)
    assert "| 8.00 Gbit/s | 1.00 | stalled | 1.00 | 1.00 |" in table
    assert "|  | 8.00 ms | 4.00 ms | 8.00 ms | 8.00 ms |" in table


@pytest.mark.parametrize(
    ("contender", "verdict"), [("b4ns-pasta", "missed"), ("b4ns-bridge", "holds")]
)
def test_each_of_podmans_networks_has_its_own_limit_and_reference(contender, verdict):
    def verdicts(of, samples):
        document = invented_results(["podman-close"], of, **{"podman-close": samples})
        return [row["verdict"] for row in document["targets"] if row["contender"] == contender]

    assert verdicts(contender, [6.5] * 6) == [verdict, "missed"]
    assert verdicts(ENGINE_OF[contender], [9] * 6) == ["holds", "missed"]


def test_only_the_last_of_the_rules_lets_the_client_through(lab):
    lab.remote.spawn(server_argv(lab.remote.ipv4)).expect("ready")
    contender = B4nsRun(lab, None, [])
    assert policy.connect_under(10_000)(contender, 0.001) > 0
    assert len(set((lab.dir / "rules.conf").read_text().splitlines())) == 10_000
    with pytest.raises(AssertionError, match="Permission denied"):
        policy.connect_under(10_000, port=1)(contender, 0.001)


@pytest.mark.parametrize("load", ["named-connect", "lookup"])
def test_only_the_last_of_the_names_lets_the_client_through(lab, load):
    start_remote_servers(lab, os.sched_getaffinity(0), ["lookup-0"])
    contender = B4nsRun(lab, None, [])
    assert names.under_rules(load, 10_000)(contender, 0.001) > 0
    assert len(set((lab.dir / "names.conf").read_text().splitlines())) == 10_000
    with pytest.raises(AssertionError, match="cannot look up"):
        names.under_rules(load, 10_000, "other.example")(contender, 0.001)


@pytest.mark.parametrize(
    ("kind", "complaint"), [(B4nsRun, "cannot look up"), (Tinyproxy, "403 Filtered")]
)
def test_b4ns_and_the_forward_proxy_both_filter_by_name(lab, kind, complaint):
    start_remote_servers(lab, os.sched_getaffinity(0), ["requests"])
    contender = kind(lab, "tinyproxy", [])
    with one_sample(contender):
        assert names.one_domain("requests")(contender, 0.001) > 0
    with pytest.raises(AssertionError, match=complaint):
        names.one_domain("requests", "other.example")(contender, 0.001)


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


@pytest.mark.slow
@pytest.mark.parametrize("fault", HTTP_FAULTS)
def test_failing_web_server_gets_no_figure(lab, fault):
    action, complaint = HTTP_FAULTS[fault]
    argv = applications.NGINX.command(lab)
    faulty = f"root .; if ($connection ~ [02468]$) {{ {action} }}"
    argv[-1].write_text(argv[-1].read_text().replace("root .;", faulty))
    lab.remote.serve(argv, applications.HTTP_PORT)
    check_client(lab, applications.wrk(keep_alive=False), applications.HTTP_PORT, complaint)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("upstreams", "complaint"),
    [(proxy.IN_TURN, None), ("server 127.0.0.1:1;", "status errors")],
    ids=["both-answer", "one-refuses"],
)
def test_proxy_with_a_failing_upstream_gets_no_figure(
    lab: harness.Lab, upstreams: str, complaint: str | None
) -> None:
    lab.remote.serve(applications.NGINX.command(lab), applications.HTTP_PORT)
    measure = proxy.request_time(upstreams, idle=100)
    with pytest.raises(AssertionError, match=complaint) if complaint else contextlib.nullcontext():
        assert measure(Native(lab, None, os.sched_getaffinity(0)), 0.001) > 0


def test_idle_clients_fail_if_the_server_has_dropped_them(lab: harness.Lab) -> None:
    server = lab.host.serve(proxy.proxy_command(lab, proxy.OUTSIDE_ONLY), proxy.PROXY_PORT)
    kept, dropped = (lab.host.spawn(proxy.idlers_command(100)).expect("idling") for _ in range(2))
    assert kept.wait().returncode == 0
    server.kill()
    assert dropped.wait().returncode == 1
    assert "the server dropped" in dropped.stderr


# A server without memory refuses every SET, so GET finds nothing.
@pytest.mark.parametrize(
    ("test", "memory", "complaint"),
    [("set", 0, None), ("set", 1, "OOM"), ("get", 0, None), ("get", 1, "keyspace_misses:1000")],
)
def test_failing_redis_gets_no_figure(lab, test, memory, complaint):
    argv = [*applications.REDIS.command(lab), "--maxmemory", memory]
    lab.remote.serve(argv, applications.REDIS_PORT)
    check_client(lab, applications.redis_benchmark(test), applications.REDIS_PORT, complaint)


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.parametrize(
    ("inside", "verdict"), [(44, "holds"), (46, "missed")], ids=["one-round-trip", "more"]
)
def test_connect_inside_may_cost_one_round_trip_more(inside: int, verdict: str) -> None:
    """The round trip is 7 less 2. A round that lacks any of the figures does not count."""
    results = {
        "inside": {"b4ns": cell_of([inside] * 2), "b4ns-late": cell_of([40, 40])},
        "tcp-socket": {"b4ns": cell_of([7, None]), "b4ns-late": cell_of([2, 2])},
    }
    (target,) = (target for target in TARGETS if target.load == "inside")
    row = judge(target, "b4ns", results)
    assert (row["verdict"], row["measured"]["count"]) == (verdict, 1)
    assert row["measured"]["median"] == inside / 45
