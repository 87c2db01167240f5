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

# THE LIBRARY

Include _b4ns.h_, and build with *pkg-config --cflags --libs b4ns*. A runtime
makes a policy, puts the filter on the container's first process, attaches the
notify descriptor to a context, lets the container start, and serves.

Failures are negative errno values; _errno_ means nothing afterwards. Where a
function takes a struct b4ns_error, which may be NULL, a failure leaves a line
for the user in its _message_. A descriptor argument is borrowed unless it is
called consumed, and a consumed one is closed on failure too. Descriptors that
the library makes are close-on-exec. An object belongs to one thread at a time,
and independent objects work in different threads at once. The library installs
no signal handler and prints nothing.

One thing is shared: *b4ns_filter_profile*(3) and *b4ns_handover_read*(3) parse
with libcjson, which keeps its last error in a global. b4ns never reads it, but a
race detector may report it, and *cJSON_GetErrorPtr*() is unreliable beside them.

*b4ns_version*(3)
	The version, and a check of the kernel.

*b4ns_policy_new*(3), *b4ns_policy_reserve*(3), *b4ns_policy_would_connect*(3)
	Which calls get a host socket.

*b4ns_filter_install*(3), *b4ns_filter_send*(3), *b4ns_handover_new*(3)
	Which calls reach b4ns, and how a child or an OCI runtime hands them over.

*b4ns_context_new*(3), *b4ns_context_attach*(3)
	Serving one container.

*b4ns_context_set_log*(3), *b4ns_context_set_rules*(3)
	Watching it, and changing its rules.

*b4ns_context_set_network*(3), *b4ns_context_set_shortcuts*(3)
	Services inside its network, and other containers.

*b4ns_journal_new*(3)
	Replacing a serving process that has died.

*b4ns_fdtable_new*(3), *b4ns_sockopts_new*(3), *b4ns_switch_new*(3)
	The building blocks, for a runtime that does without a context.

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
. Close the side doors, as the filter of *b4ns_filter_add_rules*(3) does:
  sends with MSG_FASTOPEN, io_uring, *clone3*(2), and a second seccomp listener.
  Check or refuse the 32-bit entries and *socketcall*(2) too, and refuse options
  that redirect packets.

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
*b4ns-etcd*(1), *b4ns-probe*(1), *b4ns-memopen*(1), *b4ns-dns*(1),
*b4ns-oci*(1), *b4ns-policy*(5), *seccomp_unotify*(2)

The idea is that of bypass4netns, and of its paper, arXiv 2402.00365.
