# SPDX-License-Identifier: MIT
"""The REST interface."""

import json
import os
import signal
from pathlib import Path

import pytest
from nerdctl import ID, OTHER_ID, answer, arguments, mapping

MIB = 1024 * 1024
NOTHING = [], [], []


def test_post_list_delete(daemon):
    spec = daemon.spec(mapping())
    started = daemon.start(spec)
    assert started == {"id": ID, "pid": int(Path(spec["pidFilePath"]).read_text()), "spec": spec}
    assert Path(spec["socketPath"]).is_socket()
    assert daemon.listed() == [started]
    assert daemon.delete() == (200, None)
    assert daemon.state() == NOTHING


def test_delete_of_an_unknown_id_succeeds_and_changes_nothing(daemon):
    """After an error, nerdctl would leave the container's address and name taken."""
    daemon.start(daemon.spec())
    before = daemon.state()
    for id in OTHER_ID, f"{ID}%00":
        assert daemon.delete(id) == (200, None)
    assert daemon.state() == before


def test_repeated_post(daemon):
    first = daemon.start(daemon.spec(mapping()))
    assert daemon.start(daemon.spec(mapping())) == first
    second = daemon.start(daemon.spec(mapping(), mapping(host_port=8081, port=81)))
    assert daemon.state()[:2] == ([second], [second["pid"]]) != ([first], [first["pid"]])
    assert Path(second["spec"]["socketPath"]).is_socket()


def test_container_port_can_have_two_host_ports(daemon):
    spec = daemon.spec(mapping(), mapping(host_port=8081))
    assert daemon.start(spec)["spec"] == spec


def test_spec_is_read_as_go_reads_it(daemon):
    spec = daemon.spec(portMapping=None, logFilePath="")
    sloppy = {name.upper(): value for name, value in spec.items() if value} | {"new": 1}
    text = json.dumps(sloppy | {"ignoreBind": None}, indent=1).replace("\n", "\r\n")
    assert daemon.start(text)["spec"] == spec


BAD_SPECS = [
    ("", "not valid JSON"),
    ('{"id": "a"', "not valid JSON"),
    ('{"id": "a"} {}', "not valid JSON"),
    ("[" * 100_000, "not valid JSON"),
    ("[]", "JSON object"),
    ('{"id": "a"}\0', "NUL"),
    ('{"id": "a", "ID": "b"}', "id is given twice"),
    *(({"id": id}, "id must be") for id in ["", 5, "a/b", "..", "a b", "a" * 129]),
    ({"logFilePath": "/a\0b"}, "NUL"),
    ({"socketPath": "--debug"}, "socketPath must be an absolute path"),
    ({"ignoreBind": "yes"}, "ignoreBind must be true or false"),
    ({"ignoreSubnets": "auto"}, "ignoreSubnets must be a list"),
    ({"ignoreSubnets": ["auto"] * 4097}, "up to 4096"),
    ({"portMapping": [5]}, "portMapping must be a list"),
    *(
        ({"portMapping": [mapping(host_port=port)]}, "parentPort must be a number")
        for port in [-1, 65536, 80.5, "80", 2**32 + 8080]
    ),
    ({"portMapping": [mapping("127.0.0.1:9:9,0.0.0.0")]}, "is not an IP address"),
    ({"portMapping": [mapping("::1", ["tcp4"])]}, "not of the family"),
    ({"portMapping": [mapping(), mapping(protos=["tcp5"])]}, "8080/tcp5: b4nsd publishes only TCP"),
    ({"portMapping": [mapping(), mapping(protos=["udp"])]}, "bypass4netns-ignore-bind=true"),
    ({"portMapping": [mapping(protos=["tcp", "UDP4"])]}, "--udp"),
    ({"portMapping": [mapping(protos=["tcp", "sctp"])]}, "ignore-bind=true"),
    # The rest are the supervisor's own messages.
    ({"portMapping": [mapping(port=0)]}, "a port is a number from 1 to 65535"),
    ({"portMapping": [mapping(host_port=80)]}, "ip_unprivileged_port_start=80"),
    ({"portMapping": [mapping("192.0.2.99")]}, "the host has no such address"),
    ({"portMapping": [mapping(), mapping(port=81)]}, "the host port is already published"),
    ({"ignoreSubnets": ["--publish=9000:80"]}, "--ignore '--publish=9000:80'"),
    ({"ignoreSubnets": ["auto -p 9000:80"]}, "a subnet such as"),
    ({"ignoreSubnets": ["\x01\n"]}, "a subnet such as"),
    ({"socketPath": "/missing/a.sock"}, "cannot listen on /missing/a.sock"),
    ({"pidFilePath": "/missing/a.pid"}, "cannot write the pid file"),
]


def test_bad_spec_changes_nothing(daemon):
    daemon.start(daemon.spec(id=OTHER_ID))
    before = daemon.state()
    for bad, message in BAD_SPECS:
        status, error = daemon.post(bad if isinstance(bad, str) else daemon.spec() | bad)
        assert status == 400 and message in error["message"], (str(bad)[:100], error)
        assert daemon.state() == before
    daemon.start(daemon.spec(mapping()))


def test_bad_request_changes_nothing(daemon):
    spec = daemon.spec(mapping())
    daemon.start(spec)
    before = daemon.state()
    for method, path, body, expected, message in [
        ("POST", "/v1/bypass", spec | {"id": "b", "portMapping": []}, 400, "another process"),
        ("POST", "/v1/bypass", daemon.spec(mapping(), id="b"), 400, "address already in use"),
        ("DELETE", f"/v1/bypass/{ID}/b", None, 404, "no such route"),
        ("DELETE", "/v1/bypass/", None, 404, "no such route"),
        ("GET", "/v2/bypass", None, 404, "no such route"),
        ("DELETE", "/v1/bypass", None, 405, "GET and POST"),
        ("PUT", "/v1/bypass", daemon.spec(id="b"), 405, "GET and POST"),
        ("GET", f"/v1/bypass/{ID}", None, 405, "DELETE"),
    ]:
        status, error = daemon.ask(method, path, body)
        assert status == expected and message in error["message"], (method, path, error)
        assert daemon.state() == before


@pytest.mark.parametrize("options", [[], ["-H", "Transfer-Encoding: chunked"]], ids=str)
def test_body_has_a_limit(daemon, options):
    text = json.dumps(daemon.spec())
    status, error = daemon.ask("POST", body=text.ljust(MIB + 1), options=options)
    assert status == 413 and "1 MiB" in error["message"]
    assert daemon.state() == NOTHING
    assert daemon.ask("POST", body=text.ljust(MIB), options=options)[0] == 201


@pytest.mark.parametrize(("announced", "sent"), [(4 * MIB, 4 * MIB), (2**40, 0)])
def test_large_body_is_answered_if_sent_unasked_or_never(daemon, announced, sent):
    sock = daemon.connect()
    head = f"POST /v1/bypass HTTP/1.1\r\nHost: a\r\nContent-Length: {announced}\r\n\r\n"
    sock.sendall(head.encode() + bytes(sent))
    assert sock.recv(4096).startswith(b"HTTP/1.1 413")


def test_text_stays_one_argument(lab, daemon):
    log = lab.dir / "a --ignore-bind; $(touch b) '\n"
    words = arguments(daemon.start(daemon.spec(logFilePath=str(log)))["pid"])
    assert f"--log-file={log}" in words and "--ignore-bind" not in words
    assert list(lab.dir.iterdir()) == [log]


def begin_slow_start(lab, daemon):
    """A supervisor cannot open a FIFO as its log until someone reads it."""
    fifo = lab.dir / "fifo"
    lab.host.run(["mkfifo", fifo])
    curl = daemon.begin("POST", body=daemon.spec(logFilePath=str(fifo)))
    daemon.process.until(daemon.children, "the supervisor")
    return curl, fifo


def test_slow_requests_hold_up_no_other(lab, daemon):
    slow, fifo = begin_slow_start(lab, daemon)
    unfinished = daemon.connect()
    unfinished.sendall(b"POST /v1/bypass HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{")

    other = daemon.start(daemon.spec(id=OTHER_ID))
    assert daemon.listed() == [other]
    assert "still starting" in daemon.post(daemon.spec())[1]["message"]
    assert "still starting" in daemon.delete()[1]["message"]
    assert slow.returncode is None
    with fifo.open():
        assert answer(slow)[0] == 201


def test_stop_during_a_request(lab, daemon):
    slow, _ = begin_slow_start(lab, daemon)
    (pid,) = daemon.children()
    assert daemon.process.stop().returncode == 0
    assert "\n201\n" not in slow.wait().stdout
    assert not Path(f"/proc/{pid}").exists()


@pytest.mark.slow
def test_stuck_supervisors_are_killed(lab, daemon):
    starting, _ = begin_slow_start(lab, daemon)
    os.kill(daemon.start(daemon.spec(id=OTHER_ID))["pid"], signal.SIGSTOP)
    assert daemon.delete(OTHER_ID) == (200, None)
    assert answer(starting) == (400, {"message": "the supervisor was not ready within 10 seconds"})
    assert daemon.state() == NOTHING


@pytest.mark.parametrize("post_again", [False, True])
def test_dead_supervisor_is_noticed(daemon, post_again):
    spec = daemon.spec(mapping())
    os.kill(daemon.start(spec)["pid"], signal.SIGKILL)
    daemon.process.expect(f"{ID}: the supervisor was killed by signal 9")
    assert daemon.state() == NOTHING
    if post_again:
        assert [daemon.start(spec)] == daemon.listed()
    assert [daemon.delete()[0], daemon.delete()[0]] == [200, 200]
