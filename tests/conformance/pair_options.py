# SPDX-License-Identifier: MIT
"""Cases of socket options."""

import socket
from socket import IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, SOL_SOCKET

from pair_lib import case, get, put
from scenario_lib import accept, call

OPTIONS = {
    "TCP_NODELAY": (IPPROTO_TCP, 1),
    "TCP_CORK": (IPPROTO_TCP, 1),
    "TCP_KEEPIDLE": (IPPROTO_TCP, 77),
    "TCP_KEEPINTVL": (IPPROTO_TCP, 7),
    "TCP_KEEPCNT": (IPPROTO_TCP, 3),
    "TCP_USER_TIMEOUT": (IPPROTO_TCP, 7000),
    "TCP_NOTSENT_LOWAT": (IPPROTO_TCP, 16384),
    "IP_TOS": (IPPROTO_IP, 0x10),
    "IP_TTL": (IPPROTO_IP, 7),
    "IPV6_TCLASS": (IPPROTO_IPV6, 0x20),
    "IPV6_UNICAST_HOPS": (IPPROTO_IPV6, 7),
    "IPV6_V6ONLY": (IPPROTO_IPV6, 1),
    "SO_KEEPALIVE": (SOL_SOCKET, 1),
    "SO_REUSEPORT": (SOL_SOCKET, 1),
    "SO_RCVBUF": (SOL_SOCKET, 50000),
}


def set_options(t, label, sock):
    for name, (level, value) in OPTIONS.items():
        t.see(f"{label} set {name}", put(sock, level, getattr(socket, name), value))
    return sock


def see_options(t, label, sock, but=()):
    for name, (level, _) in OPTIONS.items():
        if name not in but:
            t.see(f"{label} {name}", get(sock, level, getattr(socket, name)))


@case()
def options_left_alone(t):
    for end, sock in zip(["client", "accepted"], t.pair(), strict=True):
        see_options(t, end, sock, but=["SO_RCVBUF"])


@case()
def options_before_the_switch(t):
    listener = t.listener(set_options(t, "listener", t.socket()))
    client = t.client(set_options(t, "client", t.socket()))
    see_options(t, "listener", listener)
    see_options(t, "client", client)
    see_options(t, "accepted", accept(listener))


@case()
def options_after_the_switch(t):
    listener = t.listener()
    client, earlier = t.client(), accept(listener)
    set_options(t, "listener", listener)
    other, later = t.client(), accept(listener)
    see_options(t, "accepted later", later)
    see_options(t, "accepted earlier", earlier, but=["SO_RCVBUF"])
    see_options(t, "client", set_options(t, "client", client))
    see_options(t, "another client", other, but=["SO_RCVBUF"])
    see_options(t, "accepted", set_options(t, "accepted", earlier))


@case()
def odd_options(t):
    client, _served = t.pair()
    idle, delay = socket.TCP_KEEPIDLE, socket.TCP_NODELAY
    t.see("out of range", [put(client, IPPROTO_TCP, idle, 0), get(client, IPPROTO_TCP, idle)])
    t.see("unknown", [put(client, IPPROTO_TCP, 999, 1), get(client, IPPROTO_TCP, 999)])
    t.see("short value", call("setsockopt", client, IPPROTO_TCP, delay, b"\1", 1))
    t.see("no value", call("setsockopt", client, IPPROTO_TCP, delay, None, 4))
    for value in 5, 0, 1:
        t.see(f"{value}", [put(client, IPPROTO_TCP, delay, value), get(client, IPPROTO_TCP, delay)])
    t.see("buffers", [get(client, IPPROTO_TCP, delay, room) for room in (0, 1, 64, -1)])
    client.setsockopt(IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
    t.see("congestion", get(client, IPPROTO_TCP, socket.TCP_CONGESTION, 16))
    t.see("quickack", put(client, IPPROTO_TCP, socket.TCP_QUICKACK, 1))
    t.see("source routes", get(client, IPPROTO_IP, socket.IP_OPTIONS, 40))  # sshd asks


@case()
def options_of_listeners(t):
    listener = t.listener()
    for name in "TCP_DEFER_ACCEPT", "TCP_FASTOPEN":
        option = getattr(socket, name)
        t.see(name, [put(listener, IPPROTO_TCP, option, 1), get(listener, IPPROTO_TCP, option)])


@case()
def what_the_socket_says_it_is(t):
    listener = t.listener()
    ends = {"listener": listener, "client": t.client(), "accepted": accept(listener)}
    for end, sock in ends.items():
        for name in "SO_DOMAIN", "SO_PROTOCOL", "SO_TYPE", "SO_ACCEPTCONN", "SO_ERROR":
            t.see(f"{end} {name}", get(sock, SOL_SOCKET, getattr(socket, name)))
        info = get(sock, IPPROTO_TCP, socket.TCP_INFO, 104)
        t.see(f"{end} TCP_INFO", [len(info) // 2, info[:2]])
        t.see(f"{end} TCP_MAXSEG", sock.getsockopt(IPPROTO_TCP, socket.TCP_MAXSEG) >= 536)
