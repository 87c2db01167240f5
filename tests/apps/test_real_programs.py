# SPDX-License-Identifier: MIT
"""Unmodified programs, as clients and as servers, under every engine."""

import json
import random
import re
import signal

import harness
import pytest
from harness import endpoint
from harness.elf import readelf
from harness.tiers import tiers

every_engine = pytest.mark.parametrize(
    "engine", tiers(["b4ns-run", "crun"], slow=["runc", *harness.EIGHT_CALL])
)
both_directions = pytest.mark.parametrize("direction", [[], ["--reverse"]], ids=["up", "down"])

MIB = 1 << 20
IPERF3_SERVER = ["iperf3", "--server", "--one-off", "--json"]
REDIS_SERVER = ["redis-server", "--save", "", "--protected-mode", "no"]


def check_iperf3(client, server, server_address, client_address, direction):
    command = ["iperf3", "--client", server_address, "--bytes", 64 * MIB, "--json", *direction]
    report = json.loads(client.run(command).stdout)
    # iperf3 does not count what is still in the buffers when the sender finishes.
    assert report["end"]["sum_received"]["bytes"] > 32 * MIB
    accepted = json.loads(server.wait(check=True).stdout)["start"]["accepted_connection"]
    assert accepted["host"].removeprefix("::ffff:") == client_address


@every_engine
@both_directions
def test_iperf3_client(lab, engine, version, direction):
    server = lab.remote.serve(IPERF3_SERVER, 5201)
    ends = lab.remote.address(version), lab.host.address(version)
    check_iperf3(lab.way(engine), server, *ends, direction)


@every_engine
@both_directions
def test_iperf3_server(lab, engine, version, direction):
    server = lab.way(engine, ["-p", "5201:5000"]).serve([*IPERF3_SERVER, "--port", 5000], 5201)
    ends = lab.host.address(version), lab.remote.address(version)
    check_iperf3(lab.remote, server, *ends, direction)


def nginx(lab, port, location, user=None):
    """The command for an nginx with two workers; /client tells who is asking."""
    name = f"nginx-{port}"
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    config = f"""
        daemon off; worker_processes 2; pid {lab.dir}/{name}.pid; user {user or "root"};
        events {{}}
        http {{
            access_log off; sendfile on; proxy_max_temp_file_size 0;
            {" ".join(f"{kind}_temp_path {lab.dir}/{name}.tmp;" for kind in kinds)}
            server {{
                listen {port}; listen [::]:{port};
                location = /client {{ return 200 $remote_addr; }}
                location / {{ {location}; }}
            }}
        }}"""
    return ["nginx", "-e", "stderr", "-c", lab.write(f"{name}.conf", config)]


def check_http(lab, client, server_endpoint, client_address):
    payload = random.randbytes(4 * MIB)
    (lab.dir / "payload").write_bytes(payload)
    curl = ["curl", "--silent", "--show-error", "--fail", "--globoff"]
    assert client.run([*curl, f"http://{server_endpoint}/client"]).stdout == client_address
    client.run([*curl, f"http://{server_endpoint}/payload", "--output", "copy"])
    assert (lab.dir / "copy").read_bytes() == payload


@every_engine
def test_curl(lab, engine, version):
    lab.remote.serve(nginx(lab, 8000, f"root {lab.dir}"), 8000)
    server = endpoint(lab.remote.address(version), 8000)
    check_http(lab, lab.way(engine), server, lab.host.address(version))


def published_nginx(lab, way, command, version, **options):
    """Start nginx on host port 8080 and check it from the remote machine."""
    server = way.serve(command, 8080, **options)
    server.until((lab.dir / "nginx-80.pid").exists, "both listeners")
    address = endpoint(lab.host.address(version), 8080)
    check_http(lab, lab.remote, address, lab.remote.address(version))
    server.stop()
    assert server.returncode == 0, server
    assert "[alert]" not in server.stderr


# As uid 0, nginx changes its workers' user and groups.
ROOT_CAPS = ["CAP_NET_BIND_SERVICE", "CAP_SETUID", "CAP_SETGID", "CAP_CHOWN"]


@every_engine
def test_nginx_sees_its_clients_address(lab, engine, version):
    way = lab.way(engine, ["-p", "8080:80"], caps=ROOT_CAPS)
    published_nginx(lab, way, nginx(lab, 80, f"root {lab.dir}"), version)


@every_engine
def test_nginx_proxies_to_an_upstream(lab, engine, version):
    """Its workers add a socket to epoll before they connect it, and are not root."""
    lab.remote.serve(nginx(lab, 8000, f"root {lab.dir}"), 8000)
    upstream = f"proxy_pass http://{endpoint(lab.remote.address(version), 8000)}"
    way = lab.way(engine, ["-p", "8080:80"], caps=ROOT_CAPS)
    published_nginx(lab, way, nginx(lab, 80, upstream, user="lab"), version)


REQUESTS = 1000


def start_load(lab, port):
    """Ask for /1 to /REQUESTS, 50 at a time, each on a new connection."""
    curl = ["curl", "-sSf", "--parallel", "--parallel-immediate", "-H", "Connection: close"]
    return lab.remote.spawn([*curl, f"http://{lab.host.ipv4}:{port}/[1-{REQUESTS}]"])


def generations(load):
    """Check that each request got its own "/GENERATION/NUMBER," and return the generations."""
    answers = re.findall(r"/(\w+)/(\d+),", load.wait(60, check=True).stdout)
    assert sorted(int(number) for _, number in answers) == list(range(1, REQUESTS + 1))
    return {generation for generation, _ in answers}


@pytest.mark.parametrize(
    "engine", tiers(slow=["b4ns-run", "crun", "runc-eight"], full=["runc", "crun-eight"])
)
def test_nginx_proxies_under_load_and_across_a_reload(lab, engine):
    lab.remote.serve(nginx(lab, 8000, "return 200 $uri,"), 8000)
    way = lab.way(engine, ["-p", "8080-8081:80-81"], caps=ROOT_CAPS)
    server = way.serve(nginx(lab, 80, f"proxy_pass http://{lab.remote.ipv4}:8000/old/"), 8080)
    held = lab.remote.socket()
    held.connect((lab.host.ipv4, 8080))
    held.sendall(b"GET /held HTTP/1.0\r\n")
    assert generations(start_load(lab, 8080)) == {"old"}

    config = lab.dir / "nginx-80.conf"
    text = config.read_text().replace("/old/", "/new/")
    config.write_text(text.replace("listen 80;", "listen 80; listen 81;"))
    load = start_load(lab, 8080)
    server.signal(signal.SIGHUP)
    assert generations(load) <= {"old", "new"}
    lab.host.listening(server, 8081)
    assert generations(start_load(lab, 8081)) == {"new"}

    held.sendall(b"\r\n")  # its worker has stayed for it
    assert held.makefile().read().endswith("/old/held,")
    assert "[alert]" not in server.stop().stderr


def check_redis(client, server_address, client_address):
    cli = ["redis-cli", "-h", server_address]
    load = ["redis-benchmark", "-h", server_address, "-c", 20, "-n", 500, "-k", 0, "incr", "n"]
    client.run(load)
    # Clients that have sent a request when the count is reached add a few more.
    assert 500 <= int(client.run([*cli, "get", "n"]).stdout) <= 520
    assert f" addr={endpoint(client_address, '')}" in client.run([*cli, "client", "info"]).stdout


@every_engine
def test_redis_client(lab, engine, version):
    lab.remote.spawn(REDIS_SERVER).expect("Ready to accept")
    check_redis(lab.way(engine), lab.remote.address(version), lab.host.address(version))


@every_engine
def test_redis_server(lab, engine, version):
    lab.way(engine, ["-p", "6379:7000"]).spawn([*REDIS_SERVER, "--port", 7000]).expect(
        "Ready to accept"
    )
    check_redis(lab.remote, lab.host.address(version), lab.remote.address(version))


@every_engine
def test_static_binary(lab, peer, engine, version):
    headers = readelf("--segments", peer.command()[0])
    assert "LOAD" in headers and "INTERP" not in headers
    assert peer.outcome(lab.way(engine), version=version) == "switched"


@pytest.mark.parametrize("engine", harness.CONFINED)
@pytest.mark.parametrize(
    "features",
    [
        ["buf-lock"],
        ["pidfd-thread"],
        ["sync-wake-up"],
        ["wait-killable"],
        ["buf-lock", "pidfd-thread", "sync-wake-up", "wait-killable"],
    ],
    ids=",".join,
)
def test_older_kernel(lab, engine, features):
    lab.remote.serve(nginx(lab, 8000, f"root {lab.dir}"), 8000)
    way = lab.way(engine, ["-p", "8080:80"], without=features, caps=ROOT_CAPS)
    published_nginx(lab, way, nginx(lab, 80, f"proxy_pass http://{lab.remote.ipv4}:8000"), 4)
