# SPDX-License-Identifier: MIT
"""Real applications, with the server or the client confined and the other on the remote machine.

The confined side has no link, so whatever arrives went through a socket of the host.
iperf3, nginx and redis, which run under every engine, are in test_real_programs.py.
"""

import applications as apps
import harness
import pytest

QUICK = [apps.Asyncio, apps.Git, apps.Memcached]
SLOW = [
    apps.Etcd,
    apps.Go,
    apps.Java,
    apps.MariaDB,
    apps.Node,
    apps.OpenSSH,
    apps.PostgreSQL,
    apps.RabbitMQ,
]

HOST_PORT = 20000
OWN_ADDRESS = "192.0.0.8"  # what b4ns gives loopback in a container without an interface

ENGINES = ["b4ns-run", "crun"]


def cases(engine_in_ci):
    """CI gives a slow application one engine as a server, and the other as a client."""
    for engine in ENGINES:
        slow = pytest.mark.slow if engine == engine_in_ci else pytest.mark.full
        for kind in QUICK + SLOW:
            name = f"{kind.__name__.lower()}-{engine}"
            yield pytest.param(kind, engine, id=name, marks=[] if kind in QUICK else slow)


@pytest.fixture
def app(kind, lab):
    return kind(lab)


@pytest.mark.parametrize("engine", ENGINES)
def test_confined_side_has_no_link(lab, engine):
    """But for b4ns's own interface, which carries no TCP."""
    links = lab.way(engine).run(["ip", "-brief", "link", "show", "up"]).stdout
    assert [line.split()[0] for line in links.splitlines() if "POINTOPOINT" not in line] == ["lo"]


@pytest.mark.parametrize(("kind", "engine"), list(cases("crun")))
def test_server_on_a_published_port(lab, engine, app):
    flags = ["-p", f"{HOST_PORT}:{app.port}"]
    own = lab.host.ipv4 if engine == "b4ns-run" else OWN_ADDRESS
    app.start(lab.way(engine, flags, uid=harness.UID, caps=app.caps), own)
    assert lab.host.listeners() == {HOST_PORT}
    assert app.use(lab.remote, lab.host.ipv4, HOST_PORT) == {lab.remote.ipv4}


@pytest.mark.parametrize(("kind", "engine"), list(cases("b4ns-run")))
def test_client_of_a_remote_server(lab, engine, app):
    app.start(lab.remote, lab.remote.ipv4)
    assert app.use(lab.way(engine, uid=harness.UID), lab.remote.ipv4, app.port) == {lab.host.ipv4}
