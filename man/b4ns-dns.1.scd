b4ns-dns(1)

# NAME

b4ns-dns - set up the DNS relay of a container that has no network

# SYNOPSIS

*b4ns-dns* [--debug] [_CONTAINER_]

*b4ns-dns* --help|--version

# DESCRIPTION

Where b4ns is a container's only network, *b4ns-relay*(1) relays its DNS to the
host's resolvers. The relay is on by default under *b4ns-run*(1), and for any
other container in which no link is up but loopback and b4ns's interface; under
an engine, only if the container's own flags have an *--allow*. To turn it off,
give *--dns=false* beside the policy flags.

The worker starts this helper, with a socket as standard input, to open the
relay's sockets in the container's network namespace. The helper hands them to
the worker and exits. One that is killed, stopped or takes 5 seconds is
replaced. There is no need to run it by hand. _CONTAINER_ is a name for the log.

# WHERE A QUERY GOES

The relay listens on UDP and TCP port 53 of the first three name servers in the
container's _/etc/resolv.conf_, or of 127.0.0.1 if the file is missing or names
none. It forwards only to port 53 of the name servers in the host's file, which
may be on the host's loopback or link-local.

If both files name the same servers, as under *b4ns-run*(1), a query goes to the
server that it was sent to. Otherwise the relay asks the host's servers in
order, and goes on to the next after a closed port, a lost connection, SERVFAIL,
NOTIMP or REFUSED. A server that is silent for 1 to 2 seconds is asked last by
later queries, until it answers or 30 seconds have passed. If the last server's
UDP port is closed, the answer is SERVFAIL.

Each UDP query leaves from a fresh source port. Nothing is cached, and a query
is dropped after 10 idle seconds, if it is over 4,096 bytes in UDP, or if it is
the idlest of more than 256. Under *--udp*, a datagram from an unconnected
socket goes straight to its address.

Both files are read as glibc reads them, so a line does not count if it is
indented, or its address is followed directly by CR or a comment. Other
resolvers accept such lines, so the relay listens at their addresses too, and
asks such a server only for a program that has chosen it from the same list. The
container's file counts only if it is a regular file under the container's root.

When the host's file changes, the next query follows it, and the container's
file is read again. The relay goes on listening at former addresses, for
programs that have read the file only once. A link-local IPv6 address is reached
inside through *connect*(2), which musl's resolver does not call.

Of the egress rules, only those by name apply to the relay: see NAMES in
*b4ns-policy*(5).

# WHAT THE CONTAINER SEES

- For a name server outside loopback, a routing rule sends its port 53
  through table 53, which delivers it to the relay.
- Without the interface of *b4ns*(7), loopback also has the address 192.0.0.8 if
  the host has an IPv4 address, and 100::8 if it has an IPv6 one. Otherwise
  *getaddrinfo*(3) with AI_ADDRCONFIG would find nothing.
- Where *b4ns-server*(1) has set up such a namespace, an IPv4 default route
  makes *getaddrinfo*(3) list IPv4 first, though nothing can be sent on it.
  Other containers get no such route, and may list IPv6 first.

A program may bind port 53 itself. The relay then closes the sockets that are in
the way, and queries to those addresses reach the program. A published
port 53 is on the host, so the relay stays, and keeps answering at those of its
addresses that are not 127.0.0.1 or ::1.

The containers of a pod share one relay, at the addresses in the first
container's file. Their workers find each other through the abstract Unix name
_@b4ns-dns_. When that container ends, another's worker takes over, and a query
in between may fail.

# EXIT STATUS

0 if the sockets were sent or none are needed, 1 on failure, and 2 on bad usage.

# SEE ALSO

*b4ns-run*(1), *b4ns-supervisor*(1), *resolv.conf*(5), *b4ns*(7)
