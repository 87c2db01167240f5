b4ns-relay(1)

# NAME

b4ns-relay - relay the DNS queries, UDP and ping of a container

# SYNOPSIS

*b4ns-relay* [--debug] [_CONTAINER_]

*b4ns-relay* --help|--version

# DESCRIPTION

Where b4ns is a container's only network, its worker starts this helper, with a
socket as standard input. It relays DNS as *b4ns-dns*(1) describes, and the UDP
and ICMP echo that reach the container's interface. The container gets no socket
of the host for these. There is no need to run it by hand. _CONTAINER_ shows in
*ps*(1), and its messages go to the worker's log.

It has no capabilities, can open no file and no Unix socket, and can start no
program. It can make IP sockets. One that is killed, or leaves its worker
waiting for 5 seconds, is replaced. The flows are then lost, and begin again
with their next packets. A published port is lost, with an error in the log, if
another program binds it in between.

# FLOWS

A flow is the packets between one port of the container and one address and port
outside. The container may begin one if the egress rules allow it, and the peer
may then answer. A reload ends the flows that its rules deny. A denied packet
gets the ICMP error "administratively prohibited": a connected socket's next
call fails with EHOSTUNREACH, or EACCES in IPv6.

All flows of one port leave from one port of the host: the same number, if that
is free and at least 1024. The peer that a port has addressed last may answer
from another port, as a TFTP server does, if the rules allow that one too. Other
packets are dropped.

A datagram for one of the host's addresses reaches a socket in the container if
one is bound there, and otherwise the host. Loopback, IPv6 link-local, multicast
and broadcast destinations are never relayed, nor are packets with IP options or
extension headers.

TTL, TOS and ICMP errors pass. The path's MTU does not: the host fragments what
is too long. Ping needs one of the user's groups in the host's
net.ipv4.ping_group_range.

A flow ends after 180 idle seconds, or 30 if it has had no answer. There are at
most 65,536 flows, from 4,096 ports beside the published ones. Past that, the
idlest flows end, the unanswered ones first.

# PUBLISHED PORTS

Without *--udp*, this helper binds the host's port for each *--publish* with
*/udp*, which takes one descriptor each. The server sees each client's own
address. A client on the host's loopback shows with the container's address.

The server may answer a client whatever the egress rules say, for 30 seconds
also from another port, until the client's port is found closed. A client on the
host must send something every 180 seconds to keep that up. Rules by name still
hold for a DNS question to its port 53. What else it sends from a published port
leaves from the host's port, under the rules. If nothing is bound inside, a
client gets no answer, and no ICMP error either. *--publish-loopback* reaches a
UDP server on 127.0.0.1, but not one on ::1.

# EXIT STATUS

0 when the worker has gone, 1 on failure, and 2 on bad usage.

# SEE ALSO

*b4ns-run*(1), *b4ns-dns*(1), *b4ns-policy*(5), *b4ns*(7)
