# SPDX-License-Identifier: MIT
"""Cases of connecting, binding and names."""

import os
import select
import socket
import struct
import threading
from socket import AF_INET, AF_INET6, IPPROTO_TCP, SOL_SOCKET

import scenario_lib
from pair_lib import KINDS, case, get, protocol_name, put, refusal, with_buffer
from scenario_lib import MOMENT, accept, call, in_child, linked, wait


@case(kinds=[*KINDS, "mptcp6"], modes=scenario_lib.MODES)
def from_start_to_end(t):
    listener = t.listener()
    t.look("listening", listener)
    client = t.client()
    served, address = wait(listener).accept()
    t.see("accept's address", [t.describe(address), address == served.getpeername()])
    t.look("client", client)
    t.look("accepted", served)
    t.see("data", linked(client, served))
    client.shutdown(socket.SHUT_WR)
    t.see(
        "half closed", [wait(served).recv(1).hex(), served.send(b"x"), wait(client).recv(1).hex()]
    )


@case()
def peers_have_ports_of_their_own(t):
    listener = t.listener()
    clients = [t.client() for _ in range(20)]
    served = [accept(listener) for _ in clients]
    t.see("clients", len({sock.getsockname() for sock in clients}))
    t.see("accepted", len({sock.getpeername() for sock in served}))


@case()
def names_in_short_buffers(t):
    for end, sock in zip(["client", "accepted"], t.pair(), strict=True):
        for name in "getsockname", "getpeername":
            for room in 0, 2, 128, -1:
                t.see(f"{end} {name} {room}", with_buffer(room, name, sock))


@case()
def names_outlast_fork_dup_and_the_listener(t):
    for end, sock in zip(["client", "accepted"], t.pair(), strict=True):
        names, copy = [sock.getsockname(), sock.getpeername()], sock.dup()
        sock.close()
        same = in_child(lambda c=copy, n=names: [c.getsockname(), c.getpeername()] == n)
        t.see(end, same())
        copy.detach()


@case()
def names_outlast_many_other_connections(t):
    listener = t.listener()
    first = t.client(), accept(listener)
    for _ in range(300):
        with t.client(), accept(listener):
            pass
    for end, sock in zip(["client", "accepted", "listener"], [*first, listener], strict=True):
        t.look(end, sock)


@case(modes=scenario_lib.MODES)
def epoll_before_the_switch(t):
    with select.epoll() as epoll:
        listener, client = t.socket(), t.socket()
        for sock in listener, client:
            epoll.register(sock, select.EPOLLIN | select.EPOLLET)
        t.listener(listener), t.client(client)
        served = accept(listener)
        served.send(b"x"), wait(client)
        waiting = t.client()
        wait(listener)
        events = dict(epoll.poll(scenario_lib.PATIENCE))
        t.see("events", [events.get(sock.fileno()) for sock in (listener, client)])
        waiting.close()


@case()
def duplicates_before_the_switch(t):
    listener, client = t.socket(), t.socket()
    copies = listener.dup(), client.dup()
    os.set_inheritable(client.fileno(), True)
    t.listener(listener), t.client(client)
    served = accept(copies[0])
    t.see("data", linked(served, copies[1]))
    t.look("client", client)
    t.look("copy", copies[1])


@case(modes=scenario_lib.MODES)
def connect_again(t):
    listener = t.listener()
    client = t.client()
    # TCP reports a non-blocking connect's success once more, as 0.
    t.see("next", t.connect(client, t.service) in (0, "EISCONN"))
    t.see("again", t.connect(client, t.service))
    t.see("elsewhere", t.connect(client, t.address("loopback", scenario_lib.CLOSED_PORT)))
    t.see("data", linked(client, accept(listener)))
    t.see("others", scenario_lib.poll(listener, select.POLLIN))


@case()
def calls_in_the_wrong_state(t):
    listener = t.listener()
    client, served = t.client(), accept(listener)
    for end, sock in {"listener": listener, "client": client, "accepted": served}.items():
        t.see(f"{end} bind", t.bind(sock, t.address("any", 0)))
        t.see(f"{end} connect", t.connect(sock, t.service))
        t.see(f"{end} listen", call("listen", sock, 8))
        if sock is not listener:
            t.see(f"{end} accept", call("accept", sock, None, None))
    t.see("data", linked(client, served))


@case({"same": [False], "elsewhere": [True]}, modes=scenario_lib.MODES)
def refusal_and_then_another_try(t, elsewhere):
    client = t.socket()
    t.see("no server", refusal(t, client))
    t.see("disconnect", call("connect", client, bytes(16), 16))
    listener = t.listener()
    if elsewhere:
        listener = socket.create_server(t.address("loopback"), family=t.kind.family)
    address = t.address("loopback", listener.getsockname()[1])
    t.see("second", t.connect_and_wait(client, address) in (0, ["EINPROGRESS", 0]))
    t.see("data", linked(client, accept(listener)))


@case({"client": [0], "accepted": [1]})
def disconnect_and_connect_again(t, end):
    listener = t.listener()
    ends = t.client(), accept(listener)
    sock, other = ends[end], ends[1 - end]
    t.see("disconnect", call("connect", sock, bytes(16), 16))
    t.see("peer", t.name(sock.getpeername))
    t.see("the other end hears", "HUP" in scenario_lib.poll(wait(other)))
    t.see("data", linked(t.client(sock), accept(listener)))


@case()
def close_and_bind_again(t):
    for turn in range(3):
        client, served = t.pair()
        t.see(f"data {turn}", linked(client, served))
        t.see(f"closed {turn}", refusal(t, t.socket()))


@case()
def bound_but_not_listening(t):
    sock = t.socket()
    t.see("bind", t.bind(sock, t.address("any", t.port)))
    t.notes["protocol_name"] = protocol_name(sock)
    t.see("name", t.name(sock.getsockname))
    t.see("new client", refusal(t, t.socket()))
    t.see("accept", call("accept", sock, None, None))


@case(modes=scenario_lib.MODES)
def own_port(t):
    """The one case without a route."""
    client, served = t.pair()
    t.look("client", client)
    t.see("data", linked(client, served))


@case({"ipv4-first": [AF_INET, AF_INET6], "ipv6-first": [AF_INET6, AF_INET]}, kinds=["ipv4"])
def both_families_bind_one_port(t, *families):
    listeners = [socket.create_server(("", t.port), family=family) for family in families]
    t.notes["protocol_name"] = protocol_name(listeners[0])
    t.see("names", [t.name(sock.getsockname) for sock in listeners])
    client = t.client()
    ready, _, _ = select.select(listeners, [], [], scenario_lib.PATIENCE)
    t.see("data", linked(client, accept(ready[0])))


@case({"plain": [], "reuseport": [socket.SO_REUSEPORT]})
def second_bind_of_one_family(t, *options):
    first, second = (scenario_lib.turn_on(t.socket(), *options) for _ in range(2))
    t.listener(first)
    t.see("bind", t.bind(second, t.address("any", t.port)))


# Calls that are not trapped, and other sockets


@case(kinds=["ipv4"])
def data_calls(t):
    client, served = t.pair()
    raw = scenario_lib.sockaddr(t.service)
    t.see("sendto with an address", call("sendto", client, b"x", 1, 0, raw, len(raw)))
    served.send(b"x")
    t.see("recvfrom's address", client.recvfrom(1)[1] is None)
    t.see("a peer's credentials", get(client, SOL_SOCKET, socket.SO_PEERCRED, 12)[-8:] != "f" * 8)
    client.setsockopt(SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 0))
    client.close()
    scenario_lib.wait(served, select.POLLRDHUP)
    t.see("abort", scenario_lib.so_error(served))


@case(
    {"tcp": [AF_INET], "path": [socket.AF_UNIX], "abstract": [socket.AF_UNIX, "\0"]}, kinds=["ipv4"]
)
def ordinary_sockets(t, family, prefix=""):
    _ends = t.pair()
    listener, client = socket.socket(family), socket.socket(family)
    listener.bind(("127.0.0.1", 0) if family == AF_INET else f"{prefix}ordinary-{t.port}")
    listener.listen()
    threading.Timer(MOMENT, client.connect, [listener.getsockname()]).start()
    served, address = listener.accept()
    t.see("address", address == client.getsockname())
    t.see("kind", [protocol_name(served), get(served, SOL_SOCKET, socket.SO_DOMAIN)])
    t.see("option", put(served, IPPROTO_TCP, socket.TCP_NODELAY, 1))
    t.see("read back", get(served, IPPROTO_TCP, socket.TCP_NODELAY))
    t.see("data", linked(client, served))
