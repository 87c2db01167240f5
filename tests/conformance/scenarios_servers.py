# SPDX-License-Identifier: MIT
"""Scenarios of sockets that bind a published port. Natively, the port is simply bound."""

import fcntl
import os
import socket
from functools import partial
from socket import SO_REUSEADDR, SO_REUSEPORT, SOL_SOCKET

import scenario_lib
from scenario_lib import accept, call, in_child, linked, turn_on, wait
from scenarios_arguments import bad_calls, get_options, see_names_in_buffers, set_options

scenario = partial(scenario_lib.scenario, publishes=True)
# For calls that never wait, one mode will do.
one_mode = partial(scenario, modes=["blocking"])


@scenario({"any": ["any"], "own": ["own"]})
def server_from_start_to_end(t, place):
    sock = t.socket()
    t.see("bind", t.bind(sock, t.address(place, t.port)))
    t.look("bound", sock)
    t.see("a client before listen", t.remote_client())
    t.see("listen", [call("listen", sock, backlog) for backlog in (1, 8)])
    t.look("listening", sock)
    if not t.blocking:
        t.see("accept with nobody there", call("accept", sock, None, None))
    remote = t.remote_client()
    served, client = wait(sock).accept()
    t.see("client", [t.describe(client), client[1] == remote.getsockname()[1]])
    t.look("accepted", served)
    t.see("data", linked(served, remote))
    sock.close()
    t.see("a client after close", t.refusal())


@scenario()
def listener_keeps_flags_options_and_duplicates(t):
    sock = t.socket()
    t.see("set", set_options(sock))
    copy = socket.socket(fileno=os.dup2(sock.fileno(), 900))
    t.publish(sock)
    for label, one in ("first", sock), ("copy", copy):
        t.see(f"{label}: flags", [fcntl.fcntl(one, c) for c in (fcntl.F_GETFL, fcntl.F_GETFD)])
        t.see(f"{label}: serves", t.serves(one))
    t.see("a child serves", in_child(lambda: t.serves(sock))())
    with t.remote_client():
        t.see("inherited options", get_options(accept(sock)))


@one_mode()
def bind_when_bound(t):
    sock, address = t.socket(), t.address("any", t.port)
    t.see("bind", t.bind(sock, address))
    t.see("same address", t.bind(sock, address))
    t.see("another address", t.bind(sock, t.address("any")))
    t.see("listen", call("listen", sock, 1))
    t.see("same address, later", t.bind(sock, address))
    t.see("connect", t.connect(sock, t.server().address))
    t.see("serves", t.serves(sock))


@one_mode({"loopback first": [1], "loopback last": [-1]})
def port_is_bound_on_two_addresses(t, order):
    socks = {place: t.publish(t.socket(), place, place) for place in ["loopback", "own"][::order]}
    t.see("serves", t.serves(socks["own"]))
    for place, listener in socks.items():
        client = t.socket()
        t.see(f"connect to {place}", t.connect_and_wait(client, t.address(place, t.port)))
        t.see(f"data {place}", linked(client, accept(listener)))


@one_mode()
def loopback_bind_is_not_published(t):
    sock = t.publish(t.socket(), place="loopback")
    t.look("listening", sock)
    t.see("new client", t.remote_client())
    t.see("wildcard beside it", t.bind(t.socket(), t.address("any", t.port)))


@one_mode({"dual stack": [0], "v6only": [1]}, kinds=["ipv6", "mptcp6"])
def ipv6_listener_and_ipv4(t, v6only):
    sock, four = t.socket(), t.socket(socket.AF_INET)
    sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, v6only)
    t.publish(sock)
    t.see("IPV6_V6ONLY", sock.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY))
    t.see("IPv4 client", t.serves(sock, 4))
    t.see("IPv4 bind", t.bind(four, ("0.0.0.0", t.port)))
    if v6only:
        t.see("IPv4 listener", [call("listen", four, 1), t.serves(four, 4)])
    t.see("IPv6 client", t.serves(sock, 6))


@one_mode({"SO_REUSEADDR": [SO_REUSEADDR], "plain": []})
def server_binds_again(t, *options):
    sock = t.publish(turn_on(t.socket(), *options))
    t.see("SO_REUSEADDR", sock.getsockopt(SOL_SOCKET, SO_REUSEADDR))
    sock.close()
    sock = t.publish(turn_on(t.socket(), *options), "unused")
    with t.remote_client():
        accept(sock).close()
        sock.close()
        address = t.address("any", t.port)
        t.see("with a connection closing", t.bind(turn_on(t.socket(), *options), address))


SHARING = {
    "both SO_REUSEPORT": ([SO_REUSEPORT], [SO_REUSEPORT]),
    "first SO_REUSEPORT": ([SO_REUSEPORT], []),
    "second SO_REUSEPORT": ([], [SO_REUSEPORT]),
    "both SO_REUSEADDR": ([SO_REUSEADDR], [SO_REUSEADDR]),
    "neither": ([], []),
}


@one_mode(SHARING)
def two_listeners_on_one_port(t, first, second):
    sock, other = t.publish(turn_on(t.socket(), *first)), turn_on(t.socket(), *second)
    t.see("second bind", result := t.bind(other, t.address("any", t.port)))
    if result == 0:
        t.see("second listen", call("listen", other, 8))
        sock.close()
    t.see("serves", t.serves(other if result == 0 else sock))


@one_mode()
def two_sockets_bind_before_either_listens(t):
    socks = [turn_on(t.socket(), SO_REUSEADDR) for _ in range(2)]
    t.see("bind", [t.bind(sock, t.address("any", t.port)) for sock in socks])
    t.see("listen", [call("listen", sock, 1) for sock in socks])
    t.see("serves", t.serves(socks[0]))


@scenario({"loopback": ["loopback"], "own": ["own"], "any": ["any"]})
def health_check_reaches_its_own_port(t, place):
    sock, client = t.publish(t.socket()), t.socket()
    t.see("connect", t.connect_and_wait(client, t.address(place, t.port)))
    served = accept(sock)
    t.look("client", client)
    t.look("accepted", served)
    t.see("the ends agree", served.getpeername() == client.getsockname())
    t.see("data", linked(client, served))


@scenario()
def health_check_before_the_server_is_up(t):
    t.see("connect", t.connect_and_wait(t.socket(), t.address("loopback", t.port)))


@one_mode()
def listener_is_shut_down_and_listens_again(t):
    sock = t.publish(t.socket())
    t.see("shutdown", call("shutdown", sock, socket.SHUT_RD))
    t.see("accept", call("accept", sock, None, None))
    t.see("new client", t.refusal())
    t.see("listen", call("listen", sock, 1))
    t.see("serves", t.serves(sock))


@scenario()
def published_port_is_a_source_port(t):
    sock = t.socket()
    t.see("bind", t.bind(sock, t.address("any", t.port)))
    with t.reach(sock) as far:
        t.look("connected", sock)
        t.see("data", linked(sock, far))
        t.see("another socket binds it", t.bind(t.socket(), t.address("any", t.port)))


@one_mode()
def bad_bind(t):
    sock = t.socket()
    for label, arguments in bad_calls(t, sock, t.address("any", t.port)).items():
        t.see(label, call("bind", *arguments))
    t.see("another machine's address", t.bind(sock, t.address("nowhere", t.port)))
    t.see("listen", [call("listen", fd, 1) for fd in (-1, 999, os.pipe()[0])])
    t.see("serves", t.serves(t.publish(sock)))


@one_mode(kinds=["ipv4"])
def bind_to_the_name_servers_address(t):
    t.see("bind", t.bind(t.socket(), t.address("remote")))


@one_mode()
def listener_name_in_short_buffers(t):
    see_names_in_buffers(t, t.publish(t.socket()), "getsockname")
