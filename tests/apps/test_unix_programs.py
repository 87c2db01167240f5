# SPDX-License-Identifier: MIT
"""Unmodified TCP programs over a Unix socket: between two containers, and with the host."""

import contextlib
import hashlib
import os
import random
import shutil
import signal
from pathlib import Path

import harness
import pytest
from harness import golang
from harness.product import processes_of
from policy.unix_sockets import PORT, SERVICE_IP, private_path, publish, route

DIGEST = harness.SOURCE / "tests/apps/digest"
REDIS = ["redis-server", "--save", ""]
REDIS_CLI = ["redis-cli", "-h", SERVICE_IP, "-p", PORT]
CURL = ["curl", "--silent", "--show-error", "--fail"]
DNS_RELAY = 53


@pytest.fixture
def payload(lab):
    data = random.randbytes(1 << 20)
    (lab.dir / "payload").write_bytes(data)
    return data


def tcp_ports():
    """Those of every TCP socket with a port, TIME_WAIT included, wherever a process runs."""
    ports = set()
    for table in Path("/proc").glob("[0-9]*/net/tcp*"):
        with contextlib.suppress(OSError):  # the process has ended
            rows = table.read_text().splitlines()[1:]
            ports |= {int(row.split()[1].split(":")[1], 16) for row in rows}
    return ports - {DNS_RELAY}


def test_control_shows_a_tcp_port(lab):
    lab.way("b4ns-run").spawn([*REDIS, "--port", PORT]).expect("Ready to accept")
    assert tcp_ports() == {PORT}


def test_redis_with_b4ns_stopped(lab, engine):
    path = private_path(lab)
    server = lab.way(engine, publish(path)).spawn([*REDIS, "--port", PORT, "--bind", "0.0.0.0"])
    server.expect("Ready to accept")
    client = lab.way(engine, route(path)).spawn(REDIS_CLI)
    client.send("client info\n")
    client.expect(f"laddr=127.0.0.1:{PORT}").expect(" addr=127.0.0.1:")
    assert not tcp_ports()

    # The bytes pass through no process of b4ns: they flow while all of those are stopped.
    pids = processes_of(lab)
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        client.send("set colour teal\nget colour\n")
        client.expect("teal")
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
    assert lab.host.run(["redis-cli", "-s", path, "get", "colour"]).stdout == "teal\n"


def test_redis_of_the_host(lab, engine):
    path = private_path(lab)
    lab.host.spawn([*REDIS, "--port", 0, "--unixsocket", path]).expect("ready to accept")
    benchmark = ["redis-benchmark", *REDIS_CLI[1:], "-c", 20, "-n", 1000, "-t", "incr"]
    way = lab.way(engine, route(path))
    way.run(benchmark)
    assert way.run([*REDIS_CLI, "get", "counter:__rand_int__"]).stdout == "1000\n"
    assert not tcp_ports()


def nginx(lab, name, listen, location):
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    config = f"""
        daemon off; worker_processes 2; pid {lab.dir}/{name}.pid; user root; events {{}}
        http {{
            access_log off; sendfile on; tcp_nopush on; proxy_max_temp_file_size 0;
            {" ".join(f"{kind}_temp_path {lab.dir}/{name}.tmp;" for kind in kinds)}
            server {{
                listen {listen};
                location = /ends {{ return 200 "$remote_addr $server_addr:$server_port"; }}
                location / {{ {location}; }}
            }}
        }}"""
    return ["nginx", "-e", "stderr", "-c", lab.write(f"{name}.conf", config)]


def start_nginx(lab, way, name, *arguments):
    """It writes the pid file once it listens."""
    process = way.spawn(nginx(lab, name, *arguments))
    process.until((lab.dir / f"{name}.pid").exists, "nginx")
    return process


def test_curl_through_nginx_to_an_nginx_of_the_host(lab, engine, payload):
    front, back = private_path(lab), private_path(lab)
    start_nginx(lab, lab.host, "back", f"unix:{back}", f"root {lab.dir}")
    listen = f"{PORT} deferred so_keepalive=30:5:3"
    url = f"http://{SERVICE_IP}:{PORT}"
    way = lab.way(engine, publish(front) + route(back))
    proxy = start_nginx(lab, way, "front", listen, f"proxy_pass {url}")

    for client, options in (
        (lab.way(engine, route(front)), []),
        (lab.host, ["--unix-socket", front]),
    ):
        ends = client.run(
            [*CURL, *options, f"{url}/ends", f"{url}/payload", "-o", "-", "-o", "copy"]
        )
        assert ends.stdout == f"127.0.0.1 127.0.0.1:{PORT}"
        assert (lab.dir / "copy").read_bytes() == payload
        (lab.dir / "copy").unlink()
    assert not tcp_ports()
    assert proxy.stop().returncode == 0
    assert not [level for level in ("[alert]", "[crit]", "[error]") if level in proxy.stderr]


def python(source):
    return lambda lab: ["python3", shutil.copy(source, lab.dir)]


def go(_):
    return [golang.build(DIGEST / "digest.go")]


ASYNCIO = python(DIGEST / "digest.py")


@pytest.mark.parametrize(
    ("server", "client", "ports"),
    [
        pytest.param(
            python(Path(__file__).with_name("digest_blocking.py")), ASYNCIO, set(), id="blocking"
        ),
        # It binds once for each family, and the second stays inside.
        pytest.param(ASYNCIO, ASYNCIO, {PORT}, id="asyncio"),
        pytest.param(go, go, set(), id="go", marks=pytest.mark.slow),
    ],
)
def test_digest_service(lab, engine, payload, server, client, ports):
    path = private_path(lab)
    lab.way(engine, publish(path)).spawn([*server(lab), "serve", PORT]).expect("listening")
    answers = lab.way(engine, route(path)).run([*client(lab), "ask", SERVICE_IP, PORT, 4, 10])
    digest = hashlib.sha256(payload).hexdigest()
    assert answers.stdout in [f"{peer} {digest}\n" * 40 for peer in ("127.0.0.1", "::1")]
    assert (tcp_ports(), lab.host.listeners()) == (ports, set())
