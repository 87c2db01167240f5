b4ns-probe(1)

# NAME

b4ns-probe - relay a container's published ports, and find shortcuts to other
containers

# SYNOPSIS

*b4ns-probe* [--debug] [_CONTAINER_]

*b4ns-probe* --help|--version

# DESCRIPTION

A worker starts this helper for its container, with a
socket as standard input. There is no need to run it by hand. _CONTAINER_ is a
name for the log, and *--debug* logs each shortcut that is found or withdrawn.

A helper that dies is started again, at most once a second. The connections that
it was relaying end, and its shortcuts are found anew. While a helper is stopped
by a signal, its container keeps the shortcuts that it has.

When its worker ends, the helper removes the container's files, passes on for up
to 2 seconds what the servers last wrote, and exits. If the worker has died and
will be replaced, the helper first relays its open connections to their end.

# RELAYING

A published listener is a host socket, and one socket cannot listen in two
namespaces. So the worker keeps the port open inside the container's network
too. Without the *--trap-accept* of *b4ns-policy*(5), this helper copies each
connection that arrives there to the real listener, with half-closes and resets.
It also copies those of a *--forward* that lead to a listener inside. After the
server closes its listener, the port stays open inside, and answers probes,
until the container's next bind or the next connection to a published port.

# SHORTCUTS

With *--handle-c2c-connections* or *--multinode*, the helper enters the
container's user and network namespaces, opens raw sockets, and drops every
capability. It announces the container's addresses and published listeners in a
file.

With *--handle-c2c-connections*, it also reads the other containers' files. It
probes each listener whose address is in one of the container's subnets and is
reached without a gateway:

. It sends a bare TCP SYN with a random sequence number and TCP option 254, by
  the route and from the address that a real connection would use.
. A SYN-ACK must come back. The kernel resets it, so the server has nothing to
  accept.
. The listener's own helper must confirm, over a Unix socket, that it saw that
  SYN with its addresses and ports unchanged. This tells apart two networks that
  use the same subnet.

If all three succeed, the worker gets a _shortcut_: it sends connects for that
address and port straight to the listener's host socket.

Every listener is probed each 1.5 seconds. One without a shortcut is also probed
at once when listeners, addresses or routes change. A shortcut lapses 3.5
seconds after the last successful probe, and at once when its container ends.

With *--tracer=false* the helper sends no TCP. The listener's address must
instead resolve to the announced MAC address, and no other container may
announce the same pair. An empty IP packet of protocol 59 prompts the
resolution.

# LIMITS

For each container, the helper relays at most 8192 connections, or half of the
hard RLIMIT_NOFILE if that is less, and closes any more. It handles 256
addresses of its container, and probes 1024 listeners. A listener past these
limits is reached through the container network.

Each helper that looks for shortcuts takes one of fs.inotify.max_user_instances.

# FILES

_$XDG_RUNTIME_DIR/b4ns/neighbours/TOKEN.json_
	A container's announcement. It counts while its worker holds _TOKEN.lock_.

_$XDG_RUNTIME_DIR/b4ns/neighbours/TOKEN.sock_
	Where other helpers confirm this one's probes.

# EXIT STATUS

0 once the worker has ended, 1 on failure, and 2 on bad usage.

# SEE ALSO

*b4ns-supervisor*(1), *b4ns*(7), *raw*(7)
