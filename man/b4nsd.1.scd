b4nsd(1)

# NAME

b4nsd - start a b4ns supervisor for each container of nerdctl

# SYNOPSIS

*b4nsd* [_FLAGS_]

# DESCRIPTION

*b4nsd* serves the REST interface of bypass4netnsd 0.4.2 on a Unix socket, and
runs one *b4ns-supervisor*(1) for each _spec_, the description of a container
that nerdctl posts. Run it in the host's network namespace, as the user who runs
the containers. Only that user can connect. Run as uid 0, it keeps only the
capabilities that a worker needs. The supervisors' messages appear in its log,
each after the first characters of the container's id. They do not read
_supervisor.conf_.

# FLAGS

*b4ns-policy*(5) has the ways to spell a flag.

*--socket* _PATH_
	Where to listen. The default is _$XDG_RUNTIME_DIR/bypass4netnsd.sock_, where
	nerdctl looks. A stale socket is replaced; a live one, or any other file, is
	an error.

*--b4nn-executable* _PATH_
	The *b4ns-supervisor* to run. The default is the one beside *b4nsd*.

*--handle-c2c-connections*, *--tracer*, *--multinode*, *--multinode-\**, *--debug*
	Passed to each supervisor, and checked at the start. See
	*b4ns-supervisor*(1).

*--pid-file* _PATH_, *--log-file* _PATH_
	Keep the process id in _PATH_; append the log to _PATH_ too.

*--com-socket* _PATH_
	Accepted, and not used: supervisors find each other without the daemon.

*-h*, *--help*, *--version*
	Show a summary of the flags, or the version.

# REQUESTS

*GET /v1/bypass*
	200, and an array of _{id, pid, spec}_ for the running supervisors.

*POST /v1/bypass*, with a spec
	201 and _{id, pid, spec}_, once the supervisor listens and has reserved the
	ports. A spec that is posted again keeps its supervisor, unless it has
	changed or its container has ended: the supervisor is then stopped, and
	another is started. 400 for a bad spec, for an id that is still starting or
	stopping, or with the supervisor's own message.

*DELETE /v1/bypass/*_ID_
	200 once the supervisor has exited, or if the id is unknown. A container
	that still runs keeps its worker and its ports until it ends. 400 for an id
	that is still starting or stopping.

A container that ends frees its host ports, with or without a DELETE.

Any other path gets 404, and any other method 405. An error's body is
_{message}_. A failed request changes nothing, except that a supervisor that
failed may have written its log file, and the one that it was to replace is
gone. Input that is not HTTP gets libmicrohttpd's own answer.

A supervisor that dies is logged and no longer listed, and its socket and pid
file are removed. Its id can still be deleted, or posted again.

# THE SPEC

Only _id_ is required. Field names may have any letter case, null is the same as
absent, unknown fields are dropped, and a repeated one is an error.

_id_
	1 to 128 letters, digits, underscores, hyphens and dots, with no dot first.

_socketPath_, _pidFilePath_, _logFilePath_
	Absolute paths, for *--socket*, *--pid-file* and *--log-file*.

_ignoreSubnets_
	A list of values for *--ignore*.

_ignoreBind_
	If true, nothing is published.

_portMapping_
	A list of _{protos, parentIP, parentPort, childIP, childPort}_,
	for *--publish*. _protos_ is a list of *tcp* (the default), *tcp4* and
	*tcp6*; any other is an error, unless _ignoreBind_ is true. _parentIP_ is
	the host's address: *0.0.0.0* is IPv4 alone and *::* IPv6 alone, while the
	two together, or an empty one, are both. _childIP_ is not used.

# DIFFERENCES FROM BYPASS4NETNS

- The host address of a port is honoured. nerdctl posts *-p 8080:80* as IPv4
  alone; add *-p '[::]:8080:80'* for IPv6.
- A host port that is taken refuses the container. So does a UDP or SCTP port;
  nerdctl's seccomp profile lacks the trap for UDP. The annotation
  nerdctl/bypass4netns-ignore-bind=true leaves all of a container's ports to
  RootlessKit, and outbound connections are still switched.
- Probes are on unless *--tracer=false* is given.

# LIMITS

A body has at most 1 MiB; a longer one gets 413, at once if it announces over 16
MiB. A list has at most 4096 items. There are at most 1024 specs and 256
connections; further clients wait. A connection is closed after 30 idle seconds.
A supervisor that takes 10 seconds to start or stop is killed. No request waits
for another's supervisor.

# SYSTEMD

The user unit _b4nsd.socket_ starts *b4nsd* for the first request, by socket
activation as in *b4ns-supervisor*(1). Flags go in _~/.config/b4ns/b4nsd.env_,
as B4NS_FLAGS=_FLAGS_.

Without systemd, run *b4nsd* outside RootlessKit's namespaces.

To use nerdctl's _containerd-rootless-setuptool.sh install-bypass4netnsd_
instead, build b4ns with *-Dbypass4netns_names=true*, which installs the name
that the tool looks for and overwrites any bypass4netns in that directory.
Change KillMode=mixed to KillMode=process in the unit that the tool writes, or
stopping it will kill the workers of running containers.

# SIGNALS

On SIGTERM or SIGINT, *b4nsd* stops the supervisors, removes its pid file, and
its socket if it made that itself, and exits. The supervisors also stop if
*b4nsd* is killed. Running containers keep their workers, but a new *exec* into
one finds no listener. SIGHUP does nothing.

# EXIT STATUS

0 after a stop, 1 on failure, and 2 on bad usage.

# EXAMPLES

```
curl --unix-socket $XDG_RUNTIME_DIR/bypass4netnsd.sock http://b4nsd/v1/bypass
```

# SEE ALSO

*b4ns-supervisor*(1), *b4ns-policy*(5), *b4ns*(7)
