# SPDX-License-Identifier: MIT
"""What a guest of the relay's tests can call, besides what conformance/datagrams.py gives it."""

import errno
import select
import socket
import struct

UDP_SEGMENT = 103
RECVERR = {4: (socket.IPPROTO_IP, 11), 6: (socket.IPPROTO_IPV6, 25)}
PKTINFO = {4: (socket.IPPROTO_IP, 8), 6: (socket.IPPROTO_IPV6, socket.IPV6_PKTINFO)}
HOPS = {4: (socket.IPPROTO_IP, socket.IP_TTL), 6: (socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS)}
CLASS = {4: (socket.IPPROTO_IP, socket.IP_TOS), 6: (socket.IPPROTO_IPV6, socket.IPV6_TCLASS)}
RECVHOPS = {4: (socket.IPPROTO_IP, 12), 6: (socket.IPPROTO_IPV6, socket.IPV6_RECVHOPLIMIT)}
RECVCLASS = {
    4: (socket.IPPROTO_IP, socket.IP_RECVTOS),
    6: (socket.IPPROTO_IPV6, socket.IPV6_RECVTCLASS),
}


def packed(host):
    return socket.inet_pton(socket.AF_INET6 if ":" in host else socket.AF_INET, host)


def pattern(size):
    """Bytes with a prime period, so that a piece out of place shows."""
    return (bytes(range(251)) * (size // 251 + 1))[:size]


def received(sock):
    data, sender = sock.recvfrom(65536)
    return data, sender[:2]


def received_field(sock):
    """The value of the one control message of the next datagram."""
    [(_, _, value)] = sock.recvmsg(2048, 256)[1]
    return value[0] if len(value) == 1 else struct.unpack("i", value)[0]


def next_error(sock):
    """From the error queue: the errno's name, who reported it, and for what and where."""
    poll = select.poll()
    poll.register(sock, select.POLLERR)
    poll.poll()
    data, [(_, _, error)], _, destination = sock.recvmsg(2048, 256, socket.MSG_ERRQUEUE)
    offender = error[20:24] if sock.family == socket.AF_INET else error[24:40]
    name = errno.errorcode[struct.unpack_from("I", error)[0]]
    return name, socket.inet_ntop(sock.family, offender), data, destination[:2]


def pktinfo(source, device):
    """The control message that chooses a datagram's source address and device."""
    index = struct.pack("i", socket.if_nametoindex(device))
    if ":" in source:
        return *PKTINFO[6], packed(source) + index
    return *PKTINFO[4], index + packed(source) + bytes(4)


def checksum(data):
    total = sum(struct.unpack(f"!{(len(data) + 1) // 2}H", data + bytes(len(data) % 2)))
    return (0xFFFF - total % 0xFFFF).to_bytes(2)


def ip_packet(source, destination, protocol, payload, options=b"", fragment=0):
    ends = packed(source) + packed(destination)
    if ":" in source:
        return struct.pack("!IHBB", 6 << 28, len(payload), protocol, 64) + ends + payload
    size = 20 + len(options)
    start = struct.pack(
        "!BBHHHBB", 0x40 | size // 4, 0, size + len(payload), 1, fragment, 64, protocol
    )
    return start + checksum(start + ends + options) + ends + options + payload


def udp_datagram(source, destination, port, data):
    start = struct.pack("!HHH", 4000, port, 8 + len(data))
    pseudo = packed(source) + packed(destination) + struct.pack("!HH", 17, 8 + len(data))
    return start + checksum(pseudo + start + data) + data


def udp_packet(source, destination, port, data, **fields):
    datagram = udp_datagram(source, destination, port, data)
    return ip_packet(source, destination, socket.IPPROTO_UDP, datagram, **fields)


def write_to_device(packet):
    """Past the namespace's own routing and checks, to its one device that is not loopback."""
    [device] = (name for _, name in socket.if_nameindex() if name != "lo")
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as sock:
        sock.sendto(packet, (device, 0x86DD if packet[0] >> 4 == 6 else 0x0800))


def paced(items, established):
    """Yield the items, with a round trip often enough that no queue overflows."""
    for number, item in enumerate(items):
        if number % 100 == 0:
            established.send(b"still there")
            assert established.recv(64) == b"still there"
        yield item


def send_from_each(ports, destination, established):
    for port in paced(ports, established):
        with socket.socket(established.family, socket.SOCK_DGRAM) as sock:
            sock.bind(("", port))
            sock.sendto(b"x", destination)


def send_to_each(hosts, ports, established):
    with socket.socket(established.family, socket.SOCK_DGRAM) as sock:
        for destination in paced(((host, port) for host in hosts for port in ports), established):
            sock.sendto(b"x", destination)
