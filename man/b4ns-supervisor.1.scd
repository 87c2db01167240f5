b4ns-supervisor(1)

# NAME

b4ns-supervisor - give OCI containers sockets of the host

# SYNOPSIS

*b4ns-supervisor* [--socket=_PATH_] [_FLAGS_]

*b4ns-supervisor* [--socket=_PATH_] [_FLAGS_] --print-profile[=_BASE_]

# DESCRIPTION

*b4ns-supervisor* is the seccomp listener for any number of containers. Run it
in the host's network namespace, as the user who runs the containers, and start
each container with the seccomp profile from *--print-profile*. The runtime then
connects to the supervisor's socket and sends the container's seccomp
descriptor. That message is the _hand-over_.

Each container gets a worker process, described in *b4ns*(7). The worker also
serves every *exec* into the container, and ends when the container does.
*b4ns-network*(1) says how it treats a container that has a network of its own.

# FLAGS

*b4ns-policy*(5) has the policy flags, which apply to every container, and the
ways to spell a flag.

*--socket* _PATH_
	Where to listen. The default is _$XDG_RUNTIME_DIR/b4ns/supervisor.sock_, or
	_$XDG_RUNTIME_DIR/bypass4netns.sock_ under the name *bypass4netns*. A
	stale socket is replaced; a live one, or any other file, is an error.

*--print-profile*[=_BASE_]
	Print the OCI _linux.seccomp_ object for this socket, and exit. With _BASE_,
	a profile in JSON, merge b4ns's rules into that profile; the result allows
	nothing that _BASE_ denies. The profile traps what the other flags, and
	those in _BASE_'s _listenerMetadata_, need: see TRAPS in *b4ns-policy*(5).
	Published TCP ports work with any profile, unless its policy ignores binds.

*--default-config*=false
	Do not read _supervisor.conf_. See FILES.

*--dns*=false
	Relay no DNS for containers that have no network. See *b4ns-dns*(1). On a
	network, an allow rule then leaves no name server open that it does not
	name.

*-v*, *--verbose*
	Log where each connection goes and which rule decided that, with no limit on
	the rate.

*--ready-fd* _FD_
	Once listening, write the byte 0x01 to _FD_ and close it.

*--exit-fd* _FD_
	Stop, as on SIGTERM, when _FD_ reaches end of file.

*--idle-fd* _FD_
	Whenever the last container has ended, free the published ports until the
	next one starts, and write the byte 0x02 to _FD_, which may be that
	of *--ready-fd*.

*--pid-file* _PATH_
	Keep the process id in _PATH_ while listening.

*--log-file* _PATH_
	Append the log to _PATH_, with times in UTC, as well as to standard error.
	*b4ns-probe*(1) and *b4ns-etcd*(1) log to standard error alone.

*--events* _FILE_
	Append the decisions for every container to _FILE_, as *b4ns-run*(1)
	describes. A FIFO must have its reader already. In a profile's metadata,
	flags that name a file to write are ignored with a warning, since an image
	could supply them.

*--handle-c2c-connections*
	Take _shortcuts_ to this user's other containers on this machine: connect
	straight to the host socket behind another container's published port.
	Both containers need the flag and the same $XDG_RUNTIME_DIR, but not the
	same supervisor. See *b4ns-probe*(1).

*--tracer*=false
	Take those shortcuts even where a firewall closes the port. By default, a
	shortcut is taken only if a probe reaches the port through the container
	network. Turn this off only if you trust each of your containers that has
	CAP_NET_ADMIN not to take another's IP and MAC addresses.

*--multinode*
	Take shortcuts to containers on other machines, and announce this machine's
	to them. This needs the next two flags. The supervisor runs *b4ns-etcd*(1)
	until it and all its workers have ended, and restarts that helper a second
	after it dies. Values that the helper rejects are bad usage, with
	*--print-profile* too.

*--multinode-etcd-address* _URL_[,_URL_...]
	The etcd that the machines share.

*--multinode-host-address* _ADDR_
	The address at which the other machines reach this one.

*--multinode-etcd-cacert* _FILE_, *--multinode-etcd-cert* _FILE_, *--multinode-etcd-key* _FILE_
	The authority that signed etcd's certificate, and a client certificate with
	its key.

*--com-socket* _PATH_
	Accepted, because bypass4netnsd passes it, and ignored.

*--debug*
	Log what is done with each container and call.

*-h*, *--help*, *--version*
	Show a summary of the flags, or the version.

# SETTINGS FOR ONE CONTAINER

Policy flags, *--dns* and *--verbose* for one container go at the end of its
profile's _listenerMetadata_, separated by spaces. Keep the word that is there
already, which records what the profile traps. Paths must be absolute. Settings
are never taken from annotations, since an image can set those.

The supervisor's egress rules and the container's form one list, with the
supervisor's first. A container's rules cannot allow what one of the
supervisor's denies, but can deny what one allows. A container's routes apply
whatever the rules say. Its published ports are reserved when it starts, and are
free when it has ended.

The supervisor's settings open nothing on a network that an engine has closed.
Nor does a file named as *--defaults=*_FILE_ before the container's policy
flags.

# REFUSALS

A refusal logs one message and affects no other container. The refused
container's trapped calls fail with ENOSYS. If it has a network or runs under an
engine, it is killed too, since it could still send datagrams. These are
refused:

- A connection from another user.
- A hand-over that is malformed, is too large, or is not complete 5 seconds
  after its first byte.
- The oldest waiting connection, when there are too many. A connection may
  otherwise stay silent for any time, because crun connects when it creates a
  container and may send only when it starts it.
- A container with a bad flag or a port in use in its _listenerMetadata_, or
  whose profile lacks a trap that the flags need.
- A container for which the egress rules cannot be enforced, as
  *b4ns-network*(1) lists.
- A container with the annotation _run.oci.seccomp_bpf_data_, which makes crun
  load another filter.
- An *exec* whose _listenerMetadata_ differs from its container's.
- An *exec* that comes without a pid, as from crun 1.8, unless exactly one of
  this supervisor's containers has its id.

A profile that b4ns did not write, such as that of bypass4netns, does not
enforce the isolation rule of *b4ns*(7). It is served with a warning, and only
if no rule denies anything. If such a container is refused for its flags or
ports, or an *exec* into it is refused, the waiting process is killed: the
profile may trap *close*(2), and the runtime would otherwise wait for ever.

# FILES

_$XDG_CONFIG_HOME/b4ns/supervisor.conf_
	Policy, in the format of *b4ns-policy*(5), by default under _~/.config_. It
	is read before the flags, or in their order if a flag names it too. A
	missing file has no rules, and one that cannot be read is an error. If it is
	empty and an editor has it open for writing, the start waits for up to 2
	seconds.

_$XDG_RUNTIME_DIR/b4ns/keeper-\*_
	A socket for each container, by which the next supervisor adopts it. Without
	that directory, none is adopted.

# SYSTEMD

The user unit _b4ns-supervisor.socket_ holds the default socket, and starts
_b4ns-supervisor.service_ for the first container. Reloading the service sends
SIGHUP. Flags other than policy go in _~/.config/b4ns/supervisor.env_, as
B4NS_FLAGS=_FLAGS_, and apply after a restart.

Socket activation, as in *sd_listen_fds*(3), must pass one listening Unix socket
with a path. The supervisor leaves that file in place when it stops.
A *--socket* that names another is bad usage.

# SIGNALS

On SIGTERM or SIGINT the supervisor removes its pid file, and its socket if it
made that itself, and exits. Workers carry on, and keep their published ports,
until their containers end.

The next supervisor on the same socket adopts those containers: it passes on
each *exec* and reload. They keep the flags, the files and the release of b4ns
that they started with. If one has a port that the new supervisor is to publish,
a warning says so, and no new container starts until the port is free. A
supervisor that could not adopt a container refuses an *exec* into it through
crun 1.8. One through runc gets a worker of its own, and is refused if the
container publishes a port.

On SIGHUP the supervisor reads its configuration files again, with relative
paths as at start. It then has each of its workers reload, as *b4ns-policy*(5)
describes. If one of the supervisor's files is bad, or a new port is taken, it
logs the cause and the old rules stay in force for running and new containers.

# EXIT STATUS

0 after a stop, 1 on failure, and 2 on bad usage.

# EXAMPLES

Publish port 80 of a container as port 8080 of the host:

```
b4ns-supervisor -p 8080:80 &
b4ns-supervisor --print-profile=/usr/share/containers/seccomp.json >b4ns.json
podman run --security-opt seccomp=b4ns.json nginx
```

Make a profile that publishes a port for its own container alone:

```
b4ns-supervisor --print-profile |
	jq '.listenerMetadata += " -p 8081:80"' >web.json
```

Make one whose container reaches a database through a Unix socket. The flag goes
in the base profile, so that the result traps what Unix sockets need:

```
jq '.listenerMetadata = "--route 10.0.0.1:5432=unix:/run/db.sock"' \\
	/usr/share/containers/seccomp.json >base.json
b4ns-supervisor --print-profile=base.json >app.json
```

# SEE ALSO

*b4ns-oci*(1), *b4ns-network*(1), *b4nsctl*(1), *b4ns-policy*(5), *b4ns*(7),
*seccomp_unotify*(2)
