# SPDX-License-Identifier: MIT
"""Cases of the calls that a container makes."""

import errno
import fcntl
import os
import select
import signal
import socket
import struct
import threading
from socket import AF_INET, AF_INET6, AF_UNIX, IPPROTO_IP, IPPROTO_TCP, SOCK_DGRAM, SOL_SOCKET

from fault_parts import (
    RULES,
    SERVICE,
    UNIX,
    UNIX_SERVICE,
    assert_talks,
    case,
    disconnected,
    entered,
    expect,
    listening,
    try_connect,
)
from fault_stage import CLOSED, FORBIDDEN, ONCE, OPEN, SILENT, faults, is_hosts, keep, new, outside

UDP = ["udp", "publish=192.0.2.1:8053:5353/udp"]
IP_MTU_DISCOVER, SYN_SENT = 10, b"\2"


@case(*RULES)
def first_call():
    try_connect(new(), OPEN, outside["open"])


@case()
def switched_ipv6():
    try_connect(entered(AF_INET6), ("2001:db8::2", OPEN[1]), outside["open"])


@case(*RULES)
def non_blocking():
    sock = entered()
    sock.setblocking(False)
    with faults():
        expect(errno.EINPROGRESS, sock.connect, OPEN)
    assert not os.get_blocking(sock.fileno()), "left blocking"
    sock.setblocking(True)
    assert_talks(sock, outside["open"])


@case("outbound-addr=192.0.2.1")
def bound():
    sock = entered()
    with faults():
        sock.bind(("", 0))
        sock.connect(OPEN)
    assert_talks(sock, outside["open"])


@case("ignore=192.0.2.0/24")
def kept():
    sock = entered()
    with faults():
        expect(errno.ENETUNREACH, sock.connect, OPEN)
    assert not is_hosts(sock)


@case(*RULES)
def denied(server="denied"):
    socks = entered(), disconnected()
    with faults():
        for sock in socks:
            expect(errno.EACCES, sock.connect, FORBIDDEN[server])


@case(*RULES)
def denied_host():
    denied("host")


@case(*RULES)
def loopback():
    server = listening()
    try_connect(new(), FORBIDDEN["loopback"], server)


@case(*RULES)
def reconnect():
    try_connect(disconnected(), OPEN, outside["open"])


@case(*RULES)
def reconnect_loopback():
    server, sock = listening(), disconnected()
    sock.setsockopt(IPPROTO_TCP, socket.TCP_SYNCNT, 3)
    try_connect(sock, FORBIDDEN["loopback"], server)
    assert sock.getsockopt(IPPROTO_TCP, socket.TCP_SYNCNT) == 3, "lost an option"


@case(*RULES)
def host_socket_listens():
    sock = disconnected()
    with faults():
        sock.listen()
    assert not is_hosts(sock), "listens on the host"


@case("publish=8080:8000")
def publish():
    server = entered()
    with faults():
        server.setsockopt(SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server.bind(("", 8000))
        server.listen()
    client = new()
    client.connect(("192.0.2.1", 8080))
    assert_talks(client, server)


@case(
    "forward=8080:8000,8081:8000",
    modes=[ONCE],
    errors=["ECONNRESET", "EAGAIN"],
    reaches=["connect in waiting.c", "accept4 in waiting.c"],
)
def connection_handed_over():
    server, client = entered(), new()
    server.setsockopt(SOL_SOCKET, socket.SO_REUSEADDR, 1)
    server.bind(("", 8000))
    server.setblocking(False)
    with faults():
        server.listen()
        client.connect(("127.0.0.1", 8000))
        select.select([server, client], [], [], 5)
        sock = keep(server.accept()[0])
    client.send(b"x")
    assert sock.recv(1) == b"x"


@case("publish=8080:8000")
def own_published_port():
    server = listening(address=("", 8000))
    try_connect(new(), ("127.0.0.1", 8000), server)


@case(f"route={SERVICE[0]}:80=192.0.2.2:{CLOSED[1]},192.0.2.2:{OPEN[1]}")
def route_with_a_skip():
    sock = entered()
    with faults():
        sock.connect(SERVICE)
        peer = sock.getpeername()
    assert peer == SERVICE, "told the wrong name"
    assert_talks(sock, outside["open"])


@case(*UNIX)
def unix_route():
    sock = entered()
    with faults():
        sock.setsockopt(IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.connect(UNIX_SERVICE)
        sock.setsockopt(IPPROTO_TCP, socket.TCP_SYNCNT, 3)
        values = [sock.getsockopt(IPPROTO_TCP, n) for n in (socket.TCP_NODELAY, socket.TCP_SYNCNT)]
    assert values == [1, 3], "lost an option"
    assert_talks(sock, outside["unix"])


@case(*UNIX)
def unix_accept():
    server, client = entered(), new(AF_UNIX)
    with faults():
        server.bind(("", 8000))
        server.listen()
        client.connect("port.sock")
        sock, peer = server.accept()
        keep(sock)
    assert peer[:1] == ("127.0.0.1",), "told the wrong name"
    client.send(b"x")
    assert sock.recv(1) == b"x"


def assert_datagram_arrives(sock, server):
    assert select.select([server], [], [], 5)[0], "no datagram came"
    assert server.recv(1) == b"x"
    assert os.get_blocking(sock.fileno()), "left non-blocking"


@case(*UDP)
def udp_socket():
    entered()
    with faults():
        sock = new(AF_INET, SOCK_DGRAM)
    assert is_hosts(sock), "left inside"
    sock.sendto(b"x", OPEN)
    assert_datagram_arrives(sock, outside["open_udp"])


@case(*UDP)
def udp_connects():
    sock = entered(AF_INET, SOCK_DGRAM)
    sock.setsockopt(IPPROTO_IP, socket.IP_MULTICAST_TTL, 7)
    with faults():
        sock.connect(FORBIDDEN["loopback"])
        sock.connect(OPEN)
    assert sock.getsockopt(IPPROTO_IP, socket.IP_MULTICAST_TTL) == 7, "lost an option"
    sock.send(b"x")
    assert_datagram_arrives(sock, outside["open_udp"])


@case(*UDP)
def udp_publish():
    server = entered(AF_INET, SOCK_DGRAM)
    with faults():
        server.bind(("", 5353))
    outside["open_udp"].sendto(b"x", ("192.0.2.1", 8053))
    assert_datagram_arrives(server, server)


@case()
def options():
    sock = entered()
    wanted = [
        (IPPROTO_TCP, socket.TCP_NODELAY, 1),
        (IPPROTO_TCP, socket.TCP_SYNCNT, 3),
        (IPPROTO_IP, IP_MTU_DISCOVER, 0),
        (SOL_SOCKET, socket.SO_KEEPALIVE, 1),
        (SOL_SOCKET, socket.SO_RCVBUF, 20000),
    ]
    before = []
    with faults():
        for level, option, value in wanted:
            sock.setsockopt(level, option, value)
            before.append(sock.getsockopt(level, option))
        sock.connect(OPEN)
    assert [sock.getsockopt(*option[:2]) for option in wanted] == before, "lost an option"
    assert_talks(sock, outside["open"])


@case()
def epoll_and_duplicates():
    sock = entered()
    twin = keep(sock.dup())
    with faults():
        sets = [keep(select.epoll()) for _ in range(2)]
        sets[0].register(sock, select.EPOLLOUT)
        sets[1].register(twin, select.EPOLLOUT)
        sock.connect(OPEN)
    assert is_hosts(twin), "left a duplicate behind"
    events = [epoll.poll(0) for epoll in sets]
    assert events == [[(s.fileno(), select.EPOLLOUT)] for s in (sock, twin)], "left its epoll set"
    assert_talks(twin, outside["open"])


@case("threaded", modes=[ONCE])
def epoll_with_threads():
    epoll_and_duplicates()


def teach_early_sockets():
    for _ in range(20):
        if is_hosts(sock := new()):
            return sock
        sock.connect_ex(CLOSED)
    raise AssertionError("no early socket")


@case("early-sockets=true", *RULES, reaches=["socket in early.c", "readlinkat in tasks.c"])
def early():
    teach_early_sockets().connect_ex(CLOSED)
    with faults():
        sock = new()
        sock.connect(OPEN)
    assert_talks(sock, outside["open"])


@case("early-sockets=true", *RULES)
def early_but_inside():
    server, sock, epoll = listening(), teach_early_sockets(), keep(select.epoll())
    sock.setsockopt(SOL_SOCKET, socket.SO_OOBINLINE, 1)
    epoll.register(sock, select.EPOLLOUT)
    with faults():
        sock.connect(server.getsockname())
    assert sock.getsockopt(SOL_SOCKET, socket.SO_OOBINLINE), "lost an option"
    assert epoll.poll(0) == [(sock.fileno(), select.EPOLLOUT)], "left its epoll set"
    assert_talks(sock, server)


@case()
def signal_owner():
    sock = entered()
    signal.signal(signal.SIGIO, signal.SIG_IGN)
    fcntl.fcntl(sock, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(sock, fcntl.F_SETSIG, signal.SIGIO)
    fcntl.fcntl(sock, fcntl.F_SETFL, os.O_ASYNC)
    try_connect(sock, OPEN, outside["open"])
    found = [fcntl.fcntl(sock, what) for what in (fcntl.F_GETOWN, fcntl.F_GETSIG)]
    assert found == [os.getpid(), signal.SIGIO], "lost its signal"


@case()
def held_until_its_timeout():
    sock = entered()
    sock.setsockopt(SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 1000))
    with faults():
        expect(errno.EINPROGRESS, sock.connect, SILENT)
    assert os.get_blocking(sock.fileno()), "left non-blocking"


@case("killable")
def connected_first():
    epoll_and_duplicates()


@case("killable")
def connected_first_and_held():
    held_until_its_timeout()


@case()
def held_until_an_event():
    sock, over = entered(), threading.Event()

    def abort():
        while not over.wait(0.002):
            # The library makes it blocking again when it has finished its own attempt.
            state = sock.getsockopt(IPPROTO_TCP, socket.TCP_INFO, 1)
            if state == SYN_SENT and os.get_blocking(sock.fileno()):
                sock.shutdown(socket.SHUT_RDWR)

    thread = threading.Thread(target=abort)
    thread.start()
    try:
        with faults():
            expect(errno.ECONNRESET, sock.connect, SILENT)
    finally:
        over.set()
        thread.join()


@case()
def nshelper_binds_a_low_port():
    server = entered()
    server.setsockopt(SOL_SOCKET, socket.SO_REUSEADDR, 1)
    with faults():
        server.bind(("127.0.0.1", 80))
    server.listen()
    client = new()
    client.connect(("127.0.0.1", 80))
    assert_talks(client, server)


@case()
def nshelper_follows_a_path():
    """With a second thread the kernel may not continue the call."""
    over = threading.Event()
    thread = threading.Thread(target=over.wait)
    thread.start()
    try:
        try_connect(entered(AF_UNIX), "server.sock", outside["unix"])
    finally:
        over.set()
        thread.join()
