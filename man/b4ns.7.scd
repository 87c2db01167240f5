b4ns(7)

# NAME

b4ns - host sockets for rootless containers

# DESCRIPTION

A socket belongs for life to the network namespace that made it, whichever
process holds it. b4ns uses this to give a rootless container the network speed
of its host.

The container runs under a seccomp filter that _traps_ a few system calls, such
as *connect*(2) and *bind*(2): the kernel suspends the call and reports it to a
_worker_ process in the host's network namespace. If the call is meant for the
outside world, the worker makes a _host socket_ with the same options and puts
it in place of the program's socket. This is the _switch_. It keeps the file
status flags, close-on-exec, the signal owner, epoll registrations, and the
descriptor's duplicates in the process. Any other call _stays inside_: it runs
in the container's own network namespace. *b4ns-policy*(5) says which calls are
switched, and *b4ns-sockopts*(7) which options are kept.

Reads, writes and polls are not trapped, so data moves at the host's speed.
Nothing is preloaded, so static programs work. Egress rules can restrict a
container's destinations by name, address, port and protocol.

b4ns needs Linux 5.14 or later, on x86-64 or arm64.

# EARLY SOCKETS

A switch must find all that refers to the old socket, and in a large epoll set
that is slow. So *socket*(2) is trapped too, and a process that is expected to
connect out gets a host socket at once: an _early socket_. Its *connect*(2)
passes the policy like any other, and then has nothing to replace.

The guess is made for each process, from its latest binds and connects. It
starts as "the same as last time", and learns a pattern such as inside and
outside in turn. A process gets no early socket until the rules in force have
allowed it a host socket for a connect. The guess survives *execve*(2). A child
starts afresh, and so does every process after a reload. MPTCP sockets,
*socketcall*(2) and threads in a nested network namespace get none.

If the guess was wrong, the socket is replaced by one of the container's, which
keeps all that a switch keeps. That happens at a connect that stays inside or is
denied, at *bind*(2) and *listen*(2), and at an option that would block a switch
or that the host refuses. The new socket has the program's options, and
otherwise the container's defaults.

*--early-sockets=false* turns this off.

## What grows with the process

The connect of an early socket takes the same time in any process. A socket is
still replaced at a process's first connect, after a wrong guess, and without
early sockets. That too takes constant time, except in these cases:

- The socket is already in an epoll set. The kernel reports a registration's
  data only by listing the whole set. This is slower than pasta for an nginx
  that picks an inside or outside upstream at random: use *keepalive* there.
- An early socket moves inside. All the process's epoll sets are read, since the
  quick test for absence would make a host socket listen.
- Another process holds the socket too, or a duplicate is over 16 numbers away.
  Only a search of the descriptors shows that no duplicate is left.
- The process is new, or has made or closed an epoll set. A set may have moved,
  so the descriptors are searched. With over 256 of them the searches stop after
  two, unless a set has moved or a worker was replaced. From then on each number
  that a set has had is checked. For another uid than the worker's, whose links
  in _/proc_ cannot be read, so are the sets.

# THE INTERFACE

Where b4ns is the only network, the namespace gets a tun device, so that
programs see an ordinary machine. *b4ns-relay*(1) carries its UDP and ping, and
*b4ns-policy*(5) says what may pass. TCP never enters it: a connect that is not
switched fails with ENETUNREACH, unless it is for a local address or for a link
that the container has made itself.

- The device has the name of the host's interface with the default route. It is
  _eth0_ if there is none, or if that name starts with _tun_, which Chromium
  takes for being offline. The name does not change later.
- It has the addresses of all the host's interfaces that are up, other than
  loopback, and one IPv6 link-local address. It has no hardware address.
- A family has a default route if the host can reach a distant address in it.
  Otherwise it has copies of the host's other routes.
- Addresses and routes follow the host's after a fifth of a second. Any other
  address on the device is removed at such a change.
- Routing rules 53 to 57, tables 53 and 54, and link group 180 are b4ns's.
- The namespace's groups may open ping sockets.

The worker needs to open _/dev/net/tun_; the container does not. If it cannot,
or with *--interface=false*, there is only loopback, as *b4ns-dns*(1) describes.
TCP and DNS work, and other UDP fails with ENETUNREACH. Without *--udp*, a
container that publishes a UDP port is then refused. *b4nsctl status* says why
there is no interface.

Of the containers that share a network namespace, one has the interface, and its
rules apply to all that passes there. The others' rules are enforced too, as on
any shared network: see *b4ns-network*(1). They cannot publish a UDP port
without *--udp*. When the one ends, another that would have had an interface
takes it over within about a second.

The containers of an embedding runtime find each other through their status
entries. Without $XDG_RUNTIME_DIR, when they start at the same moment, or after
a reload of one, a container's UDP may meet a neighbour's rules instead of its
own.

# THE HOST'S ADDRESSES

*getsockname*(2) on a host socket gives an address of the host. FTP servers and
others go on to bind that address, and the container may do so for TCP and UDP.
The port is published only if the policy says so. A connect from the socket
comes from that address, unless there is an *--outbound-addr*, and fails with
EADDRNOTAVAIL if the host no longer has it.

- With an interface, the container has the host's addresses already.
- With only loopback, the first such bind adds the address to the container's
  loopback interface. A connect to it still reaches the host, unless a socket
  inside takes the port.
- On an engine's network, the socket is bound to the container's own address
  instead, since what the container sends to the host must still get there.
  *getsockname*(2) shows that address while the socket is inside. The container
  reaches the socket with a *connect*(2) to either address, but with
  *sendto*(2) only at its own.

In the last two cases, an address that no host socket of the container has had
gives EADDRNOTAVAIL, and so does a link-local one. Under a profile that does not
trap *getsockname*(2), a container with published ports can bind every address
of the host.

# PROGRAMS

*b4ns-run*(1)
	Runs one command under b4ns, with no container runtime.

*b4ns-oci*(1)
	An OCI runtime for Podman and Docker.

*b4ns-ports*(1)
	Passes the TCP ports of Podman's *-p* to b4ns. Podman starts it.

*b4ns-supervisor*(1)
	A seccomp listener for crun and runc. It starts a worker for each container.

*b4nsd*(1)
	Starts a supervisor for each container of nerdctl.

*b4nsctl*(1)
	Checks a machine, sets up Podman, shows running containers, and tells
	whether a program suits b4ns.

The library starts *b4ns-server*(1), for the first two of these and for any
runtime that links it. b4ns also starts the helpers *b4ns-network*(1),
*b4ns-dns*(1), *b4ns-relay*(1), *b4ns-probe*(1), *b4ns-memopen*(1) and
*b4ns-etcd*(1). All are installed in the _b4ns_ directory under _libexecdir_,
and are found relative to the program that needs them, so an installed tree may
be moved as a whole. Nothing is set-user-ID.

# WORKERS

Each container has its own worker, so a container that stalls its worker delays
no other. What a container can make its worker allocate is bounded: see LIMITS.
Apart from the output of *--verbose* and *--debug*, a worker logs at most 20
messages a minute.

The worker's parent process is the container's _keeper_. If the worker dies, the
keeper starts another with the same rules, even if their files have changed
since. Open connections and published ports survive, as *b4ns_journal_new*(3)
describes.

A worker carries on if its keeper is killed. If both are gone, or if ten workers
in a row have crashed or failed to start, the container's trapped calls fail
with ENOSYS until it is restarted.

A call that needs the caller's own credentials or path lookup, as on a Unix
socket, may be made by a _namespace helper_, a child process named
*b4ns-deputy*. A process named *b4ns-recorder* writes the events, learnt rules
and summary of *b4ns-run*(1).

Keepers and workers, and the helpers that workers start, set no_new_privs and
run under a system call allowlist.

No process that serves containers waits more than 100 ms for room on its
standard error. It drops messages until there is room, and then says how many.

## What slows a worker

A worker sleeps while it reads an argument from a page that does not come in, as
from a hung FUSE server, or makes the last close of a socket with SO_LINGER. The
keeper kills it when the container ends, though a synchronous FUSE read must
fail first. A page under an unprivileged *userfaultfd*(2) gives EFAULT. A Unix
connect or bind that waits for a file system delays other calls by at most 100
ms.

The worker does wait for a FUSE server when a 32-bit program sends to a path on
its mount, when a namespace helper takes on a root directory there, and when a
socket call is made on a file there by mistake. If that server is in the
container and needs a trapped call first, both hang until it is killed.

Thousands of waiting calls slow every trapped call, because the kernel walks
their list. Each takes 80 bytes that are reused but never freed, and with more
than 256, one whose caller has gone is noticed later. Thousands of sockets on
published ports slow each bind and inside connect to such a port. A nearly full
table is searched for closed sockets each time that it fills.

# LIMITS

A container that reaches a limit affects no other, and recovers once it is back
within it, which can take a second. Most ENOBUFS errors log the limit. Each
waiting call also takes one of the worker's descriptors. The other programs'
limits are in their own pages. The names are those of constants in the source.

Sockets with recorded state (ordinary connections have none)
	65,536 (SOCKETS_MAX). Past it: ENOBUFS.

Sockets on published ports
	16,384 (BINDINGS_MAX). Past it: ENOBUFS.

Waiting calls
	16,384 (PENDING_CALLS_MAX). Past it: ENOBUFS.

Calls waiting for a file system
	128 (BLOCKED_JOBS_MAX). Past it: ENOBUFS.

Write-only option values, such as TCP_MD5SIG, per socket
	256 (WRITE_ONLY_MAX). Past it: ENOBUFS.

Write-only option values per container
	65,536 (ALL_WRITE_ONLY_MAX). Past it: ENOBUFS.

Unknown options per socket
	8 (UNKNOWN_MAX). Past it: not switched.

Container addresses
	4,096 (ADDRESSES_MAX). Past it: ENOBUFS.

Addresses from getsockname that can be bound
	256 (REPORTED_MAX). Past it: the oldest is forgotten.

Cached threads
	1,024 (THREADS_MAX). Past it: the idlest is evicted.

Cached epoll fdinfo files per process
	16 (OPEN_SETS_MAX). Past it: reopened.

Groups for the namespace helper to adopt
	512 (GROUPS_MAX). Past it: EPERM.

Control bytes in a 32-bit sendmsg
	512 (CONTROL_MAX). Past it: ENOBUFS.

Descriptors in a 32-bit sendmsg, including the socket
	12 (NSHELPER_FDS_MAX). Past it: ETOOMANYREFS.

Connections waiting for b4ns-probe
	4,096 (RELAY_QUEUE_MAX). Past it: reset.

Announced ports
	8,192 (ANNOUNCEMENT_MAX). Past it: not announced.

Connections held for accept, within a quarter of ulimit -n
	4,096 (WAITING_MAX). Past it: reset.

Addresses remembered for names
	16,384 (LOOKUPS_MAX). Past it: SERVFAIL.

Name servers
	3 (RESOLVERS_MAX). Past it: ignored.

DNS listen sockets
	24 (RELAY_DNS_SOCKETS_MAX). Past it: the oldest stale one is closed.

Addresses of an interface
	128 (INTERFACE_ADDRESSES_MAX). Past it: not copied.

Routes of an interface
	64 (INTERFACE_ROUTES_MAX). Past it: not copied.

The size of resolv.conf
	64 KiB (FILE_MAX). Past it: truncated.

Containers joining a pod's DNS relay
	64 (MEMBERS_MAX). Past it: refused.

Attempts to start or join a pod's DNS relay
	64 (STARTS_MAX). Past it: given up.

Consecutive worker crashes
	10 (CRASHES_MAX). Past it: not restarted.

Bytes in a log message
	1,024 (MESSAGE_MAX). Past it: truncated.

Unread --events
	64 MiB (SPOOL_BYTES_MAX). Past it: events are dropped and counted.

Learnt rules
	10,000 (LEARN_RULES_MAX). Past it: omitted.

Egress rules
	65,536 (EGRESS_MAX). Past it: refused.

Route targets
	4,096 (POLICY_TARGETS_MAX). Past it: refused.

Published ports; a relayed range is one
	4,096 (POLICY_PUBLISH_MAX). Past it: refused.

Ignored subnets
	4,096 (POLICY_IGNORE_MAX). Past it: refused.

A flag's value
	256 KiB (VALUE_MAX). Past it: refused.

A configuration file
	4 MiB (CONFIG_MAX). Past it: refused.

A base seccomp profile
	1 MiB (BASE_MAX). Past it: refused.

A runtime's hand-over message
	1 MiB (MAX_BYTES). Past it: refused.

JSON nesting in a hand-over message
	32 (MAX_DEPTH). Past it: refused.

Supervisor connections awaiting a hand-over
	256 (PENDING_CONNECTIONS_MAX). Past it: the oldest is dropped.

# THE ISOLATION RULE

A container can neither reach the host's loopback nor listen on a host port,
except where the policy or the DNS relay provides for it. The host's other
addresses stay reachable, as from any machine, unless a rule denies them.

This holds because _the kernel never runs an address that the container can
still change on a socket of the host_. A runtime that uses only the library's
building blocks must keep the rule itself:

. Copy the address once, take a copy of the socket's descriptor, decide on those
  copies, and make the call on the copied descriptor. Do so for every IP socket.
  Never answer with SECCOMP_USER_NOTIF_FLAG_CONTINUE where another task could
  have put a host socket behind the descriptor.
. Apply the caller's capabilities, not the worker's.
. Switch only sockets of the container's own network namespace.
. Check every later call on a host socket, accepted ones included. Let it listen
  only after a bind to a published port.
. Treat IPv4-mapped addresses as IPv4, and 0.0.0.0, :: and all of 127/8 as
  loopback.
. Close every bypass, meaning any way to use a host socket without a checked
  call. The filter of *b4ns_filter_add_rules*(3) refuses sends with
  MSG_FASTOPEN, io_uring, *clone3*(2), and a second seccomp listener. Also check
  or refuse the 32-bit entries and *socketcall*(2), and refuse options that
  redirect packets.

# THE LIBRARY

Include _b4ns.h_, and build with *pkg-config --cflags --libs b4ns*.

To link _libb4ns.a_, add *--static*, and put *-l:libb4ns.a* in place
of *-lb4ns*. A wholly static program also needs archives of libseccomp, libmnl
and libcjson. Debian 12 has none of the last two, so there build them from
source, or leave them shared.

Failures are negative errno values; _errno_ means nothing afterwards. Where a
function takes a struct b4ns_error, which may be NULL, a failure leaves a line
for the user in its _message_. A descriptor argument is borrowed unless it is
called consumed, and a consumed one is closed on failure too. Descriptors that
the library makes are close-on-exec. The library installs no signal handler and
prints nothing.

An object belongs to one thread at a time, and independent objects work in
different threads at once. One thing is shared: *b4ns_filter_profile*(3) and
*b4ns_handover_read*(3) parse with libcjson, which keeps its last error in a
global. b4ns never reads that global, but a race detector may report it, and
*cJSON_GetErrorPtr*() is unreliable while those functions run.

*b4ns_server_start*(3), *b4ns_server_find*(3), *b4ns_server_attach*(3)
	Having a container served, and its execs. With a policy, this is all that
	most runtimes need.

*b4ns_version*(3)
	The version, and a check of the kernel.

*b4ns_policy_new*(3), *b4ns_policy_reserve*(3), *b4ns_policy_flags*(3),
*b4ns_policy_would_connect*(3)
	Which calls get a host socket.

*b4ns_filter_install*(3), *b4ns_filter_send*(3), *b4ns_handover_new*(3)
	Which calls are trapped, and how a child or an OCI runtime passes on the
	notify descriptor.

*b4ns_context_new*(3), *b4ns_context_attach*(3)
	Serving one container in your own process, without a server.

*b4ns_context_set_log*(3), *b4ns_context_set_rules*(3)
	Watching a context's decisions, and changing its rules.

*b4ns_context_set_network*(3), *b4ns_context_set_shortcuts*(3),
*b4ns_context_set_unix_filter*(3)
	Services inside the container's network, and connections between containers.

*b4ns_context_set_interface*(3)
	A container with a link that has the host's addresses.

*b4ns_context_set_paths*(3)
	A container that has a network of its own.

*b4ns_context_set_names*(3)
	Rules by name, with a resolver of your own.

*b4ns_journal_new*(3)
	Replacing a serving process that has died.

*b4ns_fdtable_new*(3), *b4ns_sockopts_new*(3), *b4ns_switch_new*(3)
	The building blocks, for a runtime that does without a context.

# SEE ALSO

*b4ns-policy*(5), *b4ns-sockopts*(7), *seccomp_unotify*(2)

The idea is that of bypass4netns, and of its paper, arXiv 2402.00365.
