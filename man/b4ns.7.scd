b4ns(7)

# NAME

b4ns - host sockets for rootless containers

# DESCRIPTION

A socket belongs for life to the network namespace that made it, whichever
process holds it. b4ns catches a container's *connect*(2) and *bind*(2) with
seccomp user notification. When the call is for the outside, a worker in the
host's network namespace makes a TCP socket there, with the same options, and
puts it in place of the program's. Reads, writes, *accept*(2) and
*epoll_wait*(2) are never trapped, so data moves at the host's speed. Nothing is
preloaded, so static programs work.

A connect stays inside if its destination is loopback, link-local for IPv6,
multicast, one of the container's own addresses, or ignored. A connect to the
container's own published port reaches that listener. A bind goes to the host if
its port is published and its address is not a loopback one. Under
*b4ns-supervisor*(1) the port stays reachable inside too, and a connect to another
container's published port can take a shortcut through the host.

The switch keeps socket options, file status flags, close-on-exec, the signal
owner, epoll registrations, and the descriptor's duplicates in the process.

# THE ISOLATION RULE

A container can neither reach the host's loopback nor listen on an unpublished
host port, because _the kernel never runs an address that the container can
still change on a socket of the host_. A runtime that uses only the building
blocks of _b4ns.h_ must keep this rule itself:

. Copy the address once, take the socket, decide on the copies, and make the
  call on the taken socket. That holds for every IP socket. Never answer with
  SECCOMP_USER_NOTIF_FLAG_CONTINUE where another task could have put a host
  socket behind the descriptor.
. Apply the caller's capabilities, not the worker's.
. Switch only sockets of the container's own network namespace.
. Check every later call on a host socket, accepted ones included. Let it listen
  only after a published bind.
. Treat IPv4-mapped addresses as IPv4, and 0.0.0.0, :: and all of 127/8 as
  loopback.
. Close the side doors, as the filter of *b4ns_filter_add_rules*() does.

The host's other addresses stay reachable, as from any machine. On its loopback,
only a port that the container itself or a proven neighbour has published is.

# LIMITS

Past a limit, the call fails with ENOBUFS. For each container:

- 65,536 live sockets inside with recorded options, or on the host with a
  recorded name. An ordinary connection needs no record.
- 16,384 sockets bound to published ports.
- 16,384 blocking calls that wait at once.
- 4,096 addresses.

A policy has up to 4,096 published ports and 4,096 ignored subnets.

b4ns needs Linux 5.14 or later, on x86-64 or arm64.

# SEE ALSO

*b4ns-run*(1), *b4ns-supervisor*(1), *b4nsctl*(1), *b4nsd*(1),
*b4ns-etcd*(1), *b4ns-probe*(1), *b4ns-memopen*(1),
*seccomp_unotify*(2)

The idea is that of bypass4netns, and of its paper, arXiv 2402.00365.
