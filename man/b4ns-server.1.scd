b4ns-server(1)

# NAME

b4ns-server - serve one container of a runtime that links libb4ns

# SYNOPSIS

*b4ns-server* [_FLAGS_] [-- _COMMAND_...]

# DESCRIPTION

*b4ns_server_start*(3) starts this program, and gives it the policy on standard
input. There is no need to run it by hand. It reserves the published ports,
waits for the container's first process, and then is the container's keeper, as
*b4ns*(7) describes. It ends when the container has no process left.
*b4ns-run*(1) and *b4ns-oci*(1) start it in the same way.

It logs to the runtime's standard error until the container's first process
exits. To reload configuration files, send SIGHUP to the worker that *b4nsctl
status* shows.

## Where b4ns is the only network

If the container's network namespace has no link but loopback when the first
process enters, and *--engine* is not given, the server brings loopback up, lets
any user inside bind ports below 1024, adds the interface of *b4ns*(7), and
starts the relay of *b4ns-dns*(1). It does not look for links again, so add none
later: egress rules would not hold on them. It adds no interface to a namespace
in which it finds another container.

## Where the container has another

Otherwise the server leaves the namespace as it is, and follows that network as
*b4ns-network*(1) describes. So it does if the only link is another container's
interface. With *--engine*, it adds an interface to a namespace that has no link
if the container's own flags give *--interface*.

# FLAGS

A runtime gives these as the _options_ of *b4ns_server_start*(3).

*--dns*=false
	Relay no DNS. Where b4ns is the only network, also deny the host's resolver
	daemons, as *b4ns-run*(1) describes.

*--engine*
	An engine such as Podman owns the container's network, and may set it up
	after the container has entered. A container without a network is then meant
	to have none, and gets only what the policy names.

*--traits* _LIST_
	What the container's configuration says: *none*, or some of *net-admin* (it
	will have CAP_NET_ADMIN), *no-network* (its engine gives it none),
	*pod-infra* (it only holds a pod's namespaces) and *pasta-ports* (it has
	taken pasta's ports, so none may join it with CAP_NET_ADMIN), between
	commas. Without this flag, the server goes by the first process's capability
	bounding set. With it, the checks of capabilities under REFUSALS are the
	runtime's to make.

*--stderr* _PATH_
	Append standard error to _PATH_, and close the runtime's at once.

*--events* _FILE_, *--learn* _FILE_, *--log-file* _FILE_
	As in *b4ns-run*(1), relative to the runtime's directory. Nothing waits for
	the last write, which follows the container's end. With *--engine*, no part
	of a path may be a symbolic link.

*--summary-fd* _FD_, *--summary*=false
	For *b4ns-run*: the socket on which it waits for those writes and gets its
	summary, and whether it wants one.

*--id* _ID_
	The container's id, by which *b4ns_server_find*(3) finds it. The library
	gives this flag.

*--label* _TEXT_
	The container's name in the log and in *b4nsctl status*, in place of the id.
	It need not be unique.

*--bundle* _PATH_
	The container's OCI bundle, as an absolute path. If it is in Podman's
	storage, *b4nsctl status* finds the container's name there.

*--forwarder-note* _TEXT_
	One line for *b4nsctl status* that says which of the engine's published
	ports stay with its forwarder, and why, such as "53/udp: UDP is not taken".

*--program* _NAME_
	The server's own name, in the log and in *ps*(1).

*-v*, *--verbose*
	Log where each connection goes and which rule decided that.

*--debug*
	Log what is done with each call.

*-h*, *--help*, *--version*
	Show a summary of the flags, or the version.

_COMMAND_ is not run. It is what *b4nsctl status* shows. With no command, id or
label, that shows the command line of the process that entered.

# REFUSALS

*b4ns_server_enter*(3) fails, and so the container does not start, if:

- It is in the server's own network namespace, or in one that belongs to a user
  namespace in which the server has no rights.
- Its network namespace belongs to the server's user namespace, and its bounding
  set has CAP_SYS_PTRACE. It could then take the host's sockets from the server.
- Its egress rules cannot be enforced, as *b4ns-network*(1) lists.
- It is an exec, and is dumpable, or has CAP_SYS_PTRACE as above, or has
  CAP_NET_ADMIN on a link where the first process did not and there are rules or
  a configuration file.
- It publishes a UDP port without *--udp*, and gets no interface of its own.
- A resource limit leaves the worker no room, as *b4ns-run*(1) lists.

# UPGRADES

The server holds the files of its helpers open, as *b4ns-supervisor*(1) does. So
after an upgrade a running container keeps the worker and the helpers of the
release that it started with, also when one of them is replaced. Restart it to
get the new release's.

# FILES

_$XDG_RUNTIME_DIR/b4ns/id-\*.sock_
	Where a server with an id listens. The name has a digest of the id.

# EXIT STATUS

0 once the container has ended or the server was stopped, 1 on failure, and 2 on
bad usage.

# SEE ALSO

*b4ns_server_start*(3), *b4ns-run*(1), *b4ns-supervisor*(1), *b4nsctl*(1),
*b4ns*(7)
