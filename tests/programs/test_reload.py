# SPDX-License-Identifier: MIT
"""SIGHUP: which rules change, for whom, and what stays as it was."""

import os
import signal
import socket

import pytest
from configured import (
    ALLOW,
    DENY,
    KEPT,
    LATER,
    RELOADED,
    REMOTE,
    ROUTE,
    hang_up,
    listener,
    log_of,
    reload,
    start,
)
from harness import wait_until
from harness.observe import (
    connector,
    each_runtime,
    each_way,
    port_is_free,
    python,
    try_connect,
    worker_of,
)


@each_way
def test_reload_changes_the_rules_and_a_bad_file_does_not(lab, name):
    lab.write("rules", ALLOW)
    way = lab.way(name, ["--debug", "--config", "rules"])
    process, log = start(way)
    assert try_connect(process) == "connected"
    for text, outcome, result in [
        (DENY, RELOADED, "EACCES"),
        (f"{ALLOW}allow no where\n", KEPT, "EACCES"),
        (f"{ALLOW}outbound-addr 192.0.2.99\n", KEPT, "EACCES"),
        (ALLOW, RELOADED, "connected"),
    ]:
        lab.write("rules", text)
        said = reload(way, log, outcome)
        assert ("rules:2:" in said) == ("no where" in text)
        assert LATER not in said
        assert try_connect(process) == result


@each_way
def test_reload_drops_no_connection(lab, name):
    """One goes out to an address that becomes denied, and one came in by a published port."""
    copy = f"""
out = socket.create_connection(("{REMOTE}", int(sys.argv[1])))
server = socket.create_server(("", 80))
while True:
    client, _ = server.accept()
    while data := client.recv(65536):
        out.sendall(data)
"""
    sink = listener(lab)
    lab.write("rules", "publish 8080:80\n")
    way = lab.way(name, ["--debug", "--config", "rules"])
    process = way.serve(python(copy, sink.getsockname()[1]), 8080)
    log = log_of(way, process)
    with sink.accept()[0] as arriving, arriving.makefile("rb") as stream:
        arriving.settimeout(sink.gettimeout())
        for rule in "deny", "allow", "deny":
            source, data = lab.remote.socket(), os.urandom(1 << 16)
            source.connect((lab.host.ipv4, 8080))
            source.sendall(data)
            lab.write("rules", f"publish 8080:80\n{rule} {REMOTE}\n")
            reload(way, log, RELOADED)
            source.sendall(data)
            source.close()
            assert stream.read(2 * len(data)) == data * 2


@each_runtime
def test_new_container_gets_the_last_good_rules(lab, runtime):
    rules = lab.write("rules", ALLOW)
    way = lab.way(runtime, ["--config", "rules"])
    log = way.supervisor.process
    rules.write_text(DENY)
    hang_up(log.pid, log, RELOADED)
    rules.write_text(f"{ALLOW}what\n")
    hang_up(log.pid, log, KEPT)
    assert try_connect(start(way)[0]) == "EACCES"
    rules.unlink()
    assert "No such file" in hang_up(log.pid, log, KEPT)
    assert try_connect(start(way)[0]) == "EACCES"


def test_changed_ports_are_for_new_containers(lab):
    server = python("input(); s = socket.create_server(('', 80)); input()")
    rules = lab.write("rules", "-p 8080:80\n")
    way = lab.way("crun", ["--debug", "--config", rules])
    old, log = way.spawn(server), way.supervisor.process
    worker_of(log)
    lab.host.socket().bind(("", 8082))
    rules.write_text("-p 8082:80\n")
    assert "already in use" in reload(way, log, KEPT)
    rules.write_text("-p 8081:80\n")
    assert reload(way, log, RELOADED).count(LATER) == 2
    assert not port_is_free(lab, 8081)
    for container, port in (old, 8080), (way.spawn(server), 8081):
        container.send("\n")
        lab.host.listening(container, port)
    old.kill()
    wait_until(lambda: port_is_free(lab, 8080), "the old port to be let go")


@each_way
def test_reload_keeps_udp_ports_and_socket_files(lab, name):
    server = """
udp, tcp = socket.socket(type=socket.SOCK_DGRAM), socket.create_server(("", 80))
udp.bind(("", 53))
print("bound")
tcp.accept()[0].send(udp.recv(1))
"""
    lab.write("rules", f"udp\npublish 5353:53/udp\npublish unix:{lab.dir}/web.sock:80\n")
    way = lab.way(name, ["--debug", "--config", "rules"])
    process = way.spawn(python(server)).expect("bound\n")
    for _ in range(2):  # the second frees what the first has built
        assert LATER not in reload(way, log_of(way, process), RELOADED)
    lab.remote.socket(type=socket.SOCK_DGRAM).sendto(b"!", (lab.host.ipv4, 5353))
    client = lab.host.socket(socket.AF_UNIX)
    client.connect(str(lab.dir / "web.sock"))
    assert client.recv(1) == b"!"


def test_container_with_udp_takes_no_egress_rules(lab):
    lab.write("rules", "udp\n")
    way = lab.way("b4ns-run", ["--debug", "--config", "rules"])
    process, log = start(way)
    lab.write("rules", DENY)
    assert "UDP" in reload(way, log, KEPT)
    assert try_connect(process) == "connected"


def test_worker_reloads_without_its_supervisor(lab):
    lab.write("rules", ALLOW)
    process, log = start(lab.way("crun", ["--debug", "--config", "rules"]))
    assert try_connect(process) == "connected"
    log.stop()
    lab.write("rules", DENY)
    os.kill(worker_of(log), signal.SIGHUP)
    wait_until(lambda: RELOADED in log.stderr, "the reload")
    assert try_connect(process) == "EACCES"


def test_relative_socket_path_means_the_same_after_a_reload(lab):
    listener(lab, "db.sock")
    flags = ["--debug", f"--route={REMOTE}:7000=unix:db.sock", "--config", lab.write("rules", "")]
    way = lab.way("b4ns-run", [*flags, "--deny", REMOTE])
    process, log = start(way)
    reload(way, log, RELOADED)
    assert try_connect(process) == "connected"


def test_pipe_is_not_read_again_as_an_empty_file(lab):
    ours, theirs = os.pipe()
    os.fchmod(ours, 0o666)
    os.write(theirs, DENY.encode())
    os.close(theirs)
    log = lab.host.spawn(["b4ns-supervisor", "--debug", "--config=/dev/stdin"], stdin=ours)
    os.close(ours)
    assert "regular file" in hang_up(log.expect("listening").pid, log, KEPT)


@pytest.mark.parametrize("number", range(3, 10))
def test_descriptors_name_is_not_read_again_as_another_file(lab, number):
    """In a worker, one of these numbers is an empty file of its own."""
    lab.write("rules", DENY)
    script = f'exec b4ns-run --debug --config=/dev/fd/{number} "$@" {number}<rules'
    process = lab.host.spawn(["sh", "-c", script, "sh", *connector(lab)])
    hang_up(worker_of(process), process, KEPT)
    assert try_connect(process) == "EACCES"


def test_limit_on_messages_never_hides_the_outcome_of_a_reload(lab):
    lab.write("rules", DENY)
    way = lab.way("b4ns-run", ["--debug", "--config", "rules"])
    process, log = start(way)
    for _ in range(25):  # a worker logs 20 messages a minute
        assert try_connect(process) == "EACCES"
        reload(way, log, RELOADED)


def test_reload_that_needs_another_trap_keeps_the_old_rules(lab):
    way = lab.way("crun", ["--config", lab.write("rules", DENY)])
    process, log = start(way)
    assert try_connect(process) == "EACCES"
    lab.write("rules", f"route {ROUTE}=unix:{lab.dir}/db.sock\n")
    hang_up(log.pid, log, RELOADED, KEPT)
    assert try_connect(process) == "EACCES"
