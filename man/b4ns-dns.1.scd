b4ns-dns(1)

# NAME

b4ns-dns - set up the DNS relay of a container that has no network

# SYNOPSIS

*b4ns-dns* [--debug] [_CONTAINER_]

*b4ns-dns* --help|--version

# DESCRIPTION

A container that has only loopback cannot send UDP to a name server, so its b4ns
worker relays DNS to the host's resolvers. The relay is on by default under
*b4ns-run*(1), and for any other container in which loopback is the only link
that is up; under an engine, only if the container's own flags have an *--allow*.
To turn it off, give *--dns=false* beside the policy flags.
*b4ns-run*(1) then also denies the Unix sockets of the host's resolver daemons.

The worker starts this helper, with a socket as standard input, to open the
relay's sockets in the container's network namespace. The helper hands them to
the worker and exits. There is no need to run it by hand. _CONTAINER_ is a name
for the log.

# WHERE A QUERY GOES

The relay listens on port 53 of the first three name servers in the container's
_/etc/resolv.conf_, or of 127.0.0.1 if the file is missing or names none. It
forwards only to port 53 of the name servers in the host's file, which may be on
the host's loopback.

A query for one of the host's name servers goes to that server. Any other goes
to the host's first one. After a failure, or 1 to 2 seconds of silence, later
queries go to the next. If the server's port is closed, the answer is SERVFAIL.

The relay carries UDP, and TCP for a loopback address. TCP to any other name
server is an ordinary connection to that address, and so is UDP under *--udp*.
Each UDP query leaves from a fresh source port. Nothing is cached, and an
exchange is dropped after 10 idle seconds.

Both files are read once. *b4ns-run*(1) reads them at its start. Otherwise they
are read at the container's first trapped call on an IP or netlink socket, such
as *socket*(2), *bind*(2) or *connect*(2).
The container's file counts only if it is a regular file under the container's
root. Link-local name servers are skipped.

Egress rules do not apply to the relay. A container can carry data out in the
names that it looks up.

# WHAT THE CONTAINER SEES

- Loopback also has the address 192.0.0.8 if the host has an IPv4 address, and
  100::8 if it has an IPv6 one. Without them, *getaddrinfo*(3) with
  AI_ADDRCONFIG would find nothing.
- For a name server outside loopback, a routing rule sends UDP for its port 53
  through table 53, which delivers it to the relay.
- Under *b4ns-run*(1), an IPv4 default route makes *getaddrinfo*(3) list IPv4
  first. Other containers get no such route, and may list IPv6 first.

A program may bind port 53 itself. The relay then closes the sockets that are in
the way, for good, and queries to those addresses reach the program. A published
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
