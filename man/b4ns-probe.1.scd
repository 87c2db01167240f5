b4ns-probe(1)

# NAME

b4ns-probe - relay a container's published ports, and find its neighbours

# SYNOPSIS

*b4ns-probe* [--debug] [_CONTAINER_]

*b4ns-probe* --help|--version

# DESCRIPTION

A worker of *b4ns-supervisor*(1) starts this helper for its container, with a
socket as standard input. There is no need to run it by hand. It has three jobs.

*Relaying*
	A published listener is a host socket. A connection that comes to its port
	inside the container's network is copied to it, with half-closes and resets.
	For this alone the helper enters no namespace.

*Announcing*
	With *--handle-c2c-connections* or *--multinode*, it enters the container's
	user and network namespaces, opens raw sockets, and drops every capability.
	It keeps a file of the container's addresses and published listeners.

*Probing*
	With *--handle-c2c-connections*, it sends a TCP SYN to each listener that a
	neighbour announces on one of the container's links: at once after a change,
	and then every 1.5 seconds. If a SYN-ACK comes back, and that neighbour's
	helper confirms over a Unix socket that it saw the SYN, the worker is given a
	shortcut, which lapses 3.5 seconds after the last such answer. The handshake
	is never finished, so no application sees it.

	With *--tracer=false* it sends no TCP. The listener's address must resolve to
	the announced MAC, and no other neighbour may announce the same pair.

When its worker ends, it removes the container's files, passes on for up to 2
seconds what the servers last wrote, and exits. If the worker has died and its
keeper lives, it first relays its open connections to their end.

# OPTIONS

*--debug*
	Log each shortcut that is found or withdrawn.

_CONTAINER_
	A name for the messages on standard error.

# LIMITS

For each container: 8192 relayed connections, or half of the hard RLIMIT_NOFILE
if that is less; 256 addresses; 8192 announced pairs of address and port; and
1024 such pairs of neighbours. A connection past the limit is closed. A listener
past a limit is reached through the container network.

# FILES

_$XDG_RUNTIME_DIR/b4ns/neighbours/TOKEN.json_
	A container's announcement. It counts while its worker holds _TOKEN.lock_.

_$XDG_RUNTIME_DIR/b4ns/neighbours/TOKEN.sock_
	Where other helpers confirm this one's probes.

The program is installed in the _b4ns_ directory under _libexecdir_.

# EXIT STATUS

0 once the worker has ended, 1 on failure, and 2 on bad usage.

# SEE ALSO

*b4ns-supervisor*(1), *b4ns*(7), *raw*(7)
