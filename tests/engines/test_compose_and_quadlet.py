# SPDX-License-Identifier: MIT
"""A compose file and a Quadlet that know nothing of b4ns, after `b4nsctl enable podman`."""

import json
import shlex
import socket
import sys
from ipaddress import ip_address

import pytest
from harness import sandbox, wait_until

POSTGRES = "/usr/lib/postgresql/15/bin"
PATIENCE = 120  # seconds; a database starts slowly on a busy machine
HOST_PORT = 15432

# As in PostgreSQL's usual image: loopback is trusted, and everyone else needs the password.
DATABASE = f"""
PATH={POSTGRES}:$PATH
initdb --no-sync --no-locale --auth=trust --username=shop --pwfile=password data
echo 'host all all all scram-sha-256' >>data/pg_hba.conf
exec postgres -D data -h '*' -k '' -F
"""
APPLICATION = f"""
export PATH={POSTGRES}:$PATH PGHOST=db PGUSER=shop PGDATABASE=postgres PGPASSWORD=$(cat password)
until pg_isready --quiet; do sleep 0.1; done
psql -Xc 'CREATE TABLE visits AS SELECT inet_client_addr() AS client'
touch visited
trap exit TERM
sleep infinity & wait
"""


def service(podman, script, **more):
    *mounts, directory, image = podman.image()
    return {
        "image": image,
        "command": ["sh", "-e", script],
        "user": str(sandbox.UID),
        "volumes": [*(m.removeprefix("-v=") for m in mounts), "/etc/passwd:/etc/passwd:ro"],
        "working_dir": directory.removeprefix("-w="),
    } | more


class Stack:
    def __init__(self, lab, podman):
        self.lab, self.podman = lab, podman
        root = sandbox.fetched("compose", "tests/run --slow on Debian") / "usr"
        self._program = root / "bin/podman-compose"
        self._env = podman.env | {"PYTHONPATH": root / "lib/python3/dist-packages"}
        lab.write("password", "sesame\n")
        lab.write("db.sh", DATABASE)
        lab.write("app.sh", APPLICATION)
        services = {
            "db": service(podman, "db.sh", ports=[f"{HOST_PORT}:5432"]),
            "app": service(podman, "app.sh", depends_on=["db"]),
        }
        lab.write("compose.yaml", json.dumps({"services": services}))

    def compose(self, *argv):
        command = [self._program, "--file=compose.yaml", "--project-name=shop", *argv]
        return self.lab.host.run(command, env=self._env, timeout=PATIENCE)

    def up(self):
        visited = self.lab.dir / "visited"
        started = self.compose("up", "--detach")
        # podman-compose succeeds even if Podman does not.
        assert len(self.podman.run(["ps", "--quiet"]).stdout.split()) == 2, started
        wait_until(visited.exists, "the application's query", PATIENCE)

    def address(self, name):
        (details,) = json.loads(self.podman.run(["inspect", f"shop_{name}_1"]).stdout)
        return details["NetworkSettings"]["Networks"]["shop_default"]["IPAddress"]


def psql(address, port, query="SELECT inet_client_addr()", password=""):
    server = f"host={address} port={port} user=shop dbname=postgres password='{password}'"
    return [f"{POSTGRES}/psql", "-XAtw", server, "-c", query]


@pytest.mark.parametrize(
    ("version", "enabled"),
    [
        pytest.param("5.8", True, marks=pytest.mark.slow),
        pytest.param("4.3", True, marks=pytest.mark.full),
        pytest.param("5.8", False, marks=pytest.mark.full),
    ],
    ids=["5.8", "4.3", "5.8-without-b4ns"],
)
def test_compose_stack_with_postgresql(lab, version, enabled):
    podman = lab.podman(None, version=version)
    if enabled:
        podman.enable()
    stack = Stack(lab, podman)
    stack.up()
    database = stack.address("db")

    def ask(machine, address, **query):
        return machine.run(psql(address, HOST_PORT, password="sesame", **query)).stdout.strip()

    assert ask(lab.host, "127.0.0.1", query="TABLE visits") == stack.address("app")
    assert ask(lab.remote, lab.host.ipv4) == (lab.remote.ipv4 if enabled else database)

    # Loopback is trusted inside the container, and the host's is not that loopback.
    assert podman.run(["exec", "shop_db_1", *psql("127.0.0.1", 5432)]).stdout == "127.0.0.1\n"
    assert ask(lab.host, "127.0.0.1") == database
    for loopback in "127.0.0.1", "::1":
        assert not ip_address(ask(lab.host, loopback)).is_loopback
        refused = lab.host.run(psql(loopback, HOST_PORT), check=False)
        assert refused.returncode and "no password supplied" in refused.stderr

    assert podman.run(["port", "shop_db_1"]).stdout == f"5432/tcp -> 0.0.0.0:{HOST_PORT}\n"
    stack.compose("down")
    wait_until(lambda: HOST_PORT not in lab.host.listeners(), "the port's release")


SERVER = """
import signal, socket
signal.signal(signal.SIGTERM, lambda *_: exit())
listener = socket.create_server(("", 80))
print("listening", flush=True)
with listener.accept()[0] as client:
    client.recv(1)
    namespace = client.getsockopt(socket.SOL_SOCKET, 71, 8).hex()
    client.send(f"{client.getpeername()[0]} {namespace}".encode())
    client.recv(1)
"""
SO_NETNS_COOKIE = 71


def generated_commands(lab, podman, units):
    """The Exec lines that Quadlet makes of these files, as {KEY: argv} for each service."""
    root = sandbox.fetched("podman-5.8", "tests/run --slow and micromamba")
    sources, output = lab.mkdir(lab.unique("quadlets")), lab.mkdir(lab.unique("services"))
    for name, text in units.items():
        (sources / name).write_text(text)
    # Quadlet has a path to Podman built in, which the lab's does not have.
    env = podman.env | {"QUADLET_UNIT_DIRS": sources, "PODMAN": "podman"}
    lab.host.run([root / "libexec/podman/quadlet", "-user", "-no-kmsg-log", output], env=env)

    def commands(path):
        text = path.read_text().replace("%t", str(lab.runtime_dir)).replace("%N", path.stem)
        lines = (line.split("=", 1) for line in text.splitlines() if line.startswith("Exec"))
        return {key: shlex.split(value.removeprefix("-")) for key, value in lines}

    return {path.stem: commands(path) for path in output.glob("*.service")}


@pytest.mark.parametrize(
    "network",
    [
        pytest.param("", marks=pytest.mark.slow, id="pasta"),
        pytest.param("Network=site.network", marks=pytest.mark.full, id="bridge"),
    ],
)
def test_quadlet(lab, network):
    podman = lab.podman(None, version="5.8")
    podman.enable()
    *mounts, _, image = podman.image()
    unit = [
        "[Container]",
        f"Image={image}",
        f"Exec={sys.executable} -IS {lab.write('server.py', SERVER)}",
        "PublishPort=8080:80",
        network,
        *(mount.replace("-v=", "Volume=") for mount in mounts),
    ]
    units = {"web.container": "\n".join(unit), "site.network": "[Network]"}
    services = generated_commands(lab, podman, units)
    if network:
        lab.host.run(services["site-network"]["ExecStart"], env=podman.env)

    # The socket stands for systemd, which waits for READY=1.
    systemd = lab.host.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    systemd.bind(str(notify := lab.runtime_dir / "notify"))
    notify.chmod(0o666)
    env = podman.env | {"NOTIFY_SOCKET": notify, "PODMAN_SYSTEMD_UNIT": "web.service"}
    start = services["web"]["ExecStart"]
    start.remove("--cgroups=split")  # the lab has no cgroup to give away
    lab.host.run(start, env=env)
    while b"READY=1" not in systemd.recv(4096):
        pass
    wait_until(lambda: podman.run(["logs", "systemd-web"]).stdout, "the server's start")

    client = lab.remote.socket()
    client.connect((lab.host.ipv4, 8080))
    client.send(b"?")
    host = lab.host.socket().getsockopt(socket.SOL_SOCKET, SO_NETNS_COOKIE, 8).hex()
    assert client.recv(100).decode().split() == [lab.remote.ipv4, host]

    lab.host.run(services["web"]["ExecStop"], env=env)
    wait_until(lambda: 8080 not in lab.host.listeners(), "the port's release")
