# SPDX-License-Identifier: MIT
"""A name server for the lab: name_server.py ADDRESS ANSWER OVER_UDP OVER_TCP.

Each transport answers with the IPv4 address ANSWER, or does as its argument says.
"""

import select
import socket
import sys

FLAGS = {
    "answers": 0x8180,
    "truncates": 0x8380,
    "SERVFAIL": 0x8182,
    "NOTIMP": 0x8184,
    "REFUSED": 0x8185,
    "lame": 0x8100,
}


def reply(query, address, behaviour):
    answers = behaviour == "answers"
    counts = bytes([0, 1, 0, answers, 0, 0, 0, 0])
    question = query[12 : query.index(b"\0", 12) + 5]
    record = bytes.fromhex("c00c 0001 0001 00000000 0004") + socket.inet_aton(address)
    return query[:2] + FLAGS[behaviour].to_bytes(2) + counts + question + record * answers


def main(address, answer, over_udp, over_tcp):
    family, *_, local = socket.getaddrinfo(address, 53)[0]
    udp, tcp = socket.socket(family, socket.SOCK_DGRAM), socket.socket(family)
    sockets = [
        sock for sock, behaviour in [(udp, over_udp), (tcp, over_tcp)] if behaviour != "closed"
    ]
    for sock in sockets:
        sock.bind(local)
    if tcp in sockets:
        tcp.listen()
    print("started", flush=True)
    while True:
        if udp in select.select(sockets, [], [])[0]:
            query, client = udp.recvfrom(512)
            udp.sendto(reply(query, answer, over_udp), client)
            continue
        with tcp.accept()[0] as client:
            query = client.recv(int.from_bytes(client.recv(2)), socket.MSG_WAITALL)
            if query and over_tcp in FLAGS:
                message = reply(query, answer, over_tcp)
                client.sendall(len(message).to_bytes(2) + message)


if __name__ == "__main__":
    main(*sys.argv[1:])
