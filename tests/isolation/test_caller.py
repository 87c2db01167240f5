# SPDX-License-Identifier: MIT
"""A call that b4ns makes for a program has that program's rights, and no more.

Each test has its control beside it: the same call succeeds once the caller has the right.
"""

import errno
import os
import select
import socket
import struct

import harness
import pytest
from environment import CONFINED, PRIVATE_PORT, PUBLISHED_PORT, Environment, Server
from syscall_agent import BYSTANDER, CLONE_NEWUSER, sockaddr, unix_sockaddr
from test_guards import LOOPBACK

RUNTIMES = ["crun", "runc"]
SUBORDINATE = 33
# A container's root has the worker's own uid; any other user there does not.
USERS = [*((way, {}) for way in CONFINED), *((way, {"uid": SUBORDINATE}) for way in RUNTIMES)]
users = pytest.mark.parametrize(
    ("way", "user"), USERS, ids=[way + "-other-uid" * bool(user) for way, user in USERS]
)


def unix_server(lab, path, mode=0o666):
    server = lab.host.socket(socket.AF_UNIX)
    server.bind(str(path))
    server.listen()
    os.chown(path, harness.UID, harness.GID)
    path.chmod(mode)
    return server


def reaches(agent, path, server):
    agent.connect(agent.socket(socket.AF_UNIX), unix_sockaddr(path), racer=BYSTANDER)
    return bool(select.select([server], [], [], 0)[0])


def binds(agent, path):
    return agent.bind(agent.socket(socket.AF_UNIX), unix_sockaddr(path), racer=BYSTANDER)


def c_string(path):
    return os.fsencode(path) + b"\0"


@pytest.mark.parametrize("way", RUNTIMES)
@pytest.mark.parametrize("port", [80, 81], ids=["published", "unpublished"])
@pytest.mark.parametrize("caps", [[], ["CAP_NET_BIND_SERVICE"]], ids=["without", "with"])
def test_low_port_needs_the_callers_capability(lab, way, port, caps):
    agent = Environment(lab, way).start(ports=(PUBLISHED_PORT, 80), caps=caps)
    sock = agent.socket()
    assert agent.bind(sock, sockaddr("0.0.0.0", port)) == (0 if caps else -errno.EACCES)
    agent.must("listen", sock, 1)
    assert lab.host.listeners() == ({PUBLISHED_PORT} if caps and port == 80 else set())


@pytest.mark.parametrize("way", RUNTIMES)
@pytest.mark.parametrize("port", [80, 81], ids=["published", "unpublished"])
def test_capability_of_a_nested_user_namespace_opens_no_low_port(lab, way, port):
    agent = Environment(lab, way).start(ports=(PUBLISHED_PORT, 80))
    assert agent.bind(agent.socket(), sockaddr("0.0.0.0", 82)) == 0
    agent.must("unshare", CLONE_NEWUSER)
    assert agent.bind(agent.socket(), sockaddr("0.0.0.0", port)) == -errno.EACCES


@pytest.mark.parametrize("way", RUNTIMES)
def test_unix_calls_stay_in_the_containers_root(lab, way):
    hidden = lab.mkdir(lab.unique("hidden"), 0o777)
    agent = Environment(lab, way).start()
    for directory, visible in (hidden, False), (lab.dir, True):
        server = unix_server(lab, directory / "server")
        assert reaches(agent, directory / "server", server) == visible
        assert binds(agent, directory / "new") == (0 if visible else -errno.ENOENT)
        assert (directory / "new").exists() == visible


@pytest.mark.parametrize("way", CONFINED)
def test_unix_calls_follow_a_later_chroot(lab, way):
    jail = lab.mkdir(lab.dir / "jail")
    outer, inner = unix_server(lab, lab.dir / "server"), unix_server(lab, jail / "server")
    agent = Environment(lab, way).start()
    assert binds(agent, lab.dir / "before") == 0
    agent.must("unshare", CLONE_NEWUSER)
    agent.must("chroot", c_string(jail))
    agent.must("chdir", c_string("/"))
    assert not reaches(agent, lab.dir / "server", outer)
    assert not reaches(agent, "../server", outer)
    assert reaches(agent, "/server", inner)
    assert binds(agent, "/../after") == 0
    assert (jail / "after").exists()


@users
def test_unix_calls_use_the_callers_directory(lab, way, user):
    agent = Environment(lab, way).start(**user)
    for name in "first", "second":
        directory = lab.mkdir(lab.dir / name, 0o777)
        agent.must("chdir", c_string(directory))
        assert reaches(agent, "server", unix_server(lab, directory / "server"))
        assert binds(agent, "new") == 0
        assert (directory / "new").exists()


@users
def test_unix_calls_use_the_callers_credentials(lab, way, user):
    # Only the worker's uid, or else only its capabilities, would open these.
    closed = 0o700 if user else 0o500
    agent = Environment(lab, way).start(**user)
    for mode, allowed in (closed, False), (0o777, True):
        directory = lab.mkdir(lab.dir / f"{mode:o}", mode)
        path = lab.dir / f"server{mode:o}"
        server = unix_server(lab, path, mode)
        assert reaches(agent, path, server) == allowed
        assert binds(agent, directory / "new") == (0 if allowed else -errno.EACCES)

    with server.accept()[0] as connection:
        _, *ids = struct.unpack(
            "3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        )
    expected = harness.sandbox.SUBID_START + SUBORDINATE - 1 if user else harness.UID
    made = (directory / "new").stat()
    assert ids == [made.st_uid, made.st_gid] == [expected, expected]


@pytest.mark.parametrize(("count", "result"), [(512, 0), (513, -errno.EPERM)])
def test_groups_of_a_caller(lab, count, result):
    """Only the last group opens the socket. A lone caller needs no helper, and has no limit."""
    path = lab.dir / "server"
    unix_server(lab, path, 0o060)
    os.chown(path, 0, harness.sandbox.SUBID_START + count - 1)
    agent = Environment(lab, "crun").start(caps=["CAP_SETGID"], nested=True)

    def connect(**how):
        return agent.connect(agent.socket(socket.AF_UNIX), unix_sockaddr(path), **how)

    assert connect(racer=BYSTANDER) == -errno.EACCES
    agent.must("setgroups", count, struct.pack(f"{count}I", *range(1, count + 1)))
    assert (connect(racer=BYSTANDER), connect()) == (result, 0)


MALFORMED = {
    "ipv4-too-short": (socket.AF_INET, LOOPBACK[:15]),
    "ipv4-too-long": (socket.AF_INET, LOOPBACK.ljust(129, b"\0")),
    "ipv4-on-ipv6": (socket.AF_INET6, LOOPBACK.ljust(28, b"\0")),
    "ipv6-too-short": (socket.AF_INET6, sockaddr("::ffff:127.0.0.1", PRIVATE_PORT)[:23]),
    # Read as IPv4, its flow label is 127.0.0.1.
    "ipv6-on-ipv4": (
        socket.AF_INET,
        struct.pack("H", socket.AF_INET6) + LOOPBACK[2:8] + sockaddr("2001:db8::2", 0)[8:],
    ),
    "unix-on-ipv4": (socket.AF_INET, struct.pack("H", socket.AF_UNIX) + LOOPBACK[2:]),
}


@pytest.mark.parametrize("way", CONFINED)
def test_malformed_addresses_get_the_kernels_errno(lab, way):
    def results(env):
        agent = env.start()
        return {
            (name, start.__name__): agent.connect(start(family), address)
            for name, (family, address) in MALFORMED.items()
            for start in (env.fresh, env.disconnected)
        }

    with harness.Lab() as other:
        expected = results(Environment(other, "native"))
    server = Server(lab.host, "127.0.0.1", PRIVATE_PORT)
    assert results(Environment(lab, way)) == expected
    assert not server.clients()
