b4ns-supervisor(1)

# NAME

b4ns-supervisor - give OCI containers sockets of the host

# SYNOPSIS

*b4ns-supervisor* [--socket=_PATH_] [_FLAGS_]

*b4ns-supervisor* [--socket=_PATH_] [_FLAGS_] --print-profile[=_BASE_]

# DESCRIPTION

*b4ns-supervisor* is the seccomp listener for any number of containers. Run it
in the host's network namespace, as the user who runs them, and start each
container with the profile from *--print-profile*. The runtime then hands the
container's seccomp descriptor over.

Each container gets a worker process, which also serves every *exec* into it and
ends when the container does. A container can stall only its own worker.

A worker's parent is the container's keeper, which starts another if it dies,
with or without the supervisor. The new worker has the same rules, even if their
files have changed since. Open connections and published ports stay, and a call
that was half made fails with ECONNABORTED: see *b4ns_journal_new*(3). A worker
carries on if its keeper is killed. With both gone, or after ten workers in a row
have crashed or failed to start, the container's network calls fail with ENOSYS.

Keepers, workers and their helpers set no_new_privs, and on x86-64 and arm64 run
under a system call allowlist.

*b4ns-oci*(1) has the worker started before its container exists, so that a bad
flag or a port in use fails the engine's command.

# FLAGS

The policy flags are in *b4ns-policy*(5), and apply to every container. The ways
to spell a flag are those of *b4ns-run*(1).

*--socket* _PATH_
	Where to listen. The default is _$XDG_RUNTIME_DIR/b4ns/supervisor.sock_, or
	_$XDG_RUNTIME_DIR/bypass4netns.sock_ under the name *bypass4netns*. A
	stale socket is replaced; a live one, or any other file, is an error.

*--print-profile*[=_BASE_]
	Print the OCI _linux.seccomp_ object for this socket, and exit. With
	_BASE_, a profile in JSON of up to 1 MiB, merge into that, allowing nothing
	that it denies. The profile traps only what the other flags, and those in
	_BASE_'s _listenerMetadata_, need: Unix sockets and outbound UDP each add
	traps. It can serve published ports unless the policy switches no binds.

*--dns*=false
	Relay no DNS for containers that have no network. See *b4ns-dns*(1).

*-v*, *--verbose*
	Log where each connection goes and the rule behind that, with no limit on
	the rate.

*--ready-fd* _FD_
	Once listening, write the byte 0x01 to _FD_ and close it.

*--exit-fd* _FD_
	Stop, as on SIGTERM, when _FD_ reaches end of file.

*--pid-file* _PATH_
	Keep the process id in _PATH_ while listening.

*--log-file* _PATH_
	Append the log to _PATH_, with times in UTC, as well as to standard error.
	*b4ns-probe*(1) and *b4ns-etcd*(1) log to standard error alone.

*--handle-c2c-connections*
	Take shortcuts to this user's other containers on this machine. See
	NEIGHBOURS.

*--tracer*=false
	Take those shortcuts even where a firewall closes the port. By default, one
	is taken only where a probe reaches the port through the container network.
	Turn this off only if you trust each of your containers that has
	CAP_NET_ADMIN not to take another's address.

*--multinode*
	Take shortcuts to containers on other nodes, and announce this node's.
	Needs the next two flags.

*--multinode-etcd-address* _URL_[,_URL_...]
	The etcd that the nodes share.

*--multinode-host-address* _ADDR_
	Where other nodes reach this one.

*--multinode-etcd-cacert* _FILE_, *--multinode-etcd-cert* _FILE_, *--multinode-etcd-key* _FILE_
	The authority that signed etcd's certificate, and a client certificate with
	its key. See *b4ns-etcd*(1).

*--com-socket* _PATH_
	Accepted, as bypass4netnsd passes it, and ignored.

*--debug*
	Log what is done with each container and call. Of notices, warnings and
	errors, a worker logs at most 20 a minute.

*-h*, *--help*, *--version*
	Show a summary of the flags, or the version.

# NEIGHBOURS

A published port is always open inside the container's network too, for
neighbours and for containers that share the network namespace. The worker
starts *b4ns-probe*(1) at the first such connection, to copy its bytes. The
server sees a neighbour come from one of the host's addresses, never from
loopback.

With *--handle-c2c-connections*, a connection to a neighbour's address and
published port goes straight to its host socket, and *getpeername*(2) gives the
address that was dialled. Both containers need the flag, but not the same
supervisor: they find each other in _$XDG_RUNTIME_DIR/b4ns/neighbours_. Until a
shortcut is known, connections take the container network.

A *b4ns-probe* that dies is started again, at most once a second. The
connections that it was copying end, and its shortcuts are learnt anew.
While one is stopped, its container keeps the shortcuts that it has.

With *--multinode*, the supervisor runs *b4ns-etcd*(1), which lasts until the
supervisor and all its workers have ended. If it dies, the supervisor starts it
again after a second. Flags that it rejects are bad usage, with
*--print-profile* too.

# SETTINGS FOR ONE CONTAINER

Policy flags, *--dns* and *--verbose* for one container go at the end of its
profile's _listenerMetadata_, separated by spaces. Keep the word that is there
already, which records what the profile traps. Paths must be absolute.
Annotations are never read, since an image can set them.

The supervisor's rules come first, then the container's, as one list. So a
container's rules can allow more than the supervisor's do, but nothing that they
deny by name. Ports that are published this way are reserved when the container
starts, and free when it has ended.

Unix sockets and outbound UDP need more traps. To get them, put the flags in a
base profile's _listenerMetadata_ and print the profile from that.

# REFUSALS

A refusal logs one message and affects no other container. The refused
container's network calls fail with ENOSYS. Under a profile that b4ns did not
write, which may trap *close*(2) too, a container that is refused for its flags
or ports is killed instead. These are refused:

- A connection from another user.
- A hand-over that is malformed, is larger than 1 MiB, or is not whole 5 seconds
  after its first byte.
- The oldest waiting connection, when there are more than 256. A connection may
  otherwise stay silent for any time, because crun connects when it creates a
  container and may send only when it starts it.
- A container with a bad flag or a port in use in its _listenerMetadata_, or
  whose profile lacks a trap that the flags need.
- A container with the annotation _run.oci.seccomp_bpf_data_, which an image can
  set, and which makes crun load another filter than the profile's.
- An *exec* with other _listenerMetadata_ than its container.
- An *exec* that comes without a pid, as from crun 1.8, unless exactly one of
  this supervisor's containers has its id.

A profile that b4ns did not write, such as that of bypass4netns, is served with a
warning: it leaves side doors to the host's network open.

# SYSTEMD

```
systemctl --user enable --now b4ns-supervisor.socket
```

systemd then holds the default socket, and starts _b4ns-supervisor.service_ for
the first container. Workers outlive a stop or restart of the service, and a
reload sends SIGHUP. The service reads two files in _~/.config/b4ns_:

_supervisor.conf_
	Policy, in the format of *b4ns-policy*(5).
	It is made empty if it is missing.

_supervisor.env_
	Any other flags, as B4NS_FLAGS=_FLAGS_. They apply after a restart.

Socket activation, as in *sd_listen_fds*(3), must pass one listening Unix socket
with a path. The supervisor leaves that file in place when it stops. A *--socket*
that names another is bad usage.

# SIGNALS

SIGTERM and SIGINT remove the pid file and a socket that the supervisor made, and
exit with status 0. Workers carry on until their containers end, and hold the published ports until
then.

SIGHUP reads the configuration files again: the supervisor's, with relative paths
as at start, and then each container's own. New connections follow the new
rules, and open ones stay open. Changes to published ports and outbound UDP
apply to new containers only. The supervisor, if it has a file, and each worker
that has one log the outcome.

If a file of the supervisor's is bad, or a new port is taken, it logs the cause,
with the file and line where there is one, and the old rules stay in force for
running and new containers. A container keeps its old rules if its own file is
bad, or if its profile lacks a trap that the new ones need. Only a regular file
can be read again.

A worker also reloads on a SIGHUP of its own, with or without its supervisor.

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

Make one whose container reaches a database through a Unix socket:

```
jq '.listenerMetadata = "--route 10.0.0.1:5432=unix:/run/db.sock"' \\
	/usr/share/containers/seccomp.json >base.json
b4ns-supervisor --print-profile=base.json >app.json
```

# SEE ALSO

*b4ns-run*(1), *b4nsctl*(1), *b4ns-dns*(1), *b4ns-probe*(1), *b4ns-etcd*(1),
*b4ns-memopen*(1), *b4ns-policy*(5), *b4ns*(7), *seccomp_unotify*(2)
