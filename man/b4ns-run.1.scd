b4ns-run(1)

# NAME

b4ns-run - run a command in its own network namespace, at the host's speed

# SYNOPSIS

*b4ns-run* [_FLAGS_] [--] _COMMAND_ [_ARG_...]

# DESCRIPTION

*b4ns-run* runs _COMMAND_ in new user and network namespaces that have no link
to the outside. A TCP socket that connects to an outside address, or binds a
published port, is replaced by a socket of the host. The host's loopback stays
out of reach, and nothing listens on the host unless it is published. No root,
daemon, container runtime or subordinate ids are needed.

*b4ns-run* becomes _COMMAND_. Its process id, uid, gid, terminal, environment,
descriptors, signal settings, limits and exit status are those that it would
have had without *b4ns-run*. A separate worker process serves it, and any daemon
that it leaves behind, until the last of them has ended. The worker logs to
standard error until _COMMAND_ exits. If it dies, its parent, the keeper, starts
another, as *b4ns-supervisor*(1) describes.

Inside, any user may bind ports below 1024.

# FLAGS

The policy flags, which say what may connect and listen, and the format of a
configuration file are in *b4ns-policy*(5).

A value may be written *--flag=v*, *--flag v*, *-pv*, *-p v* or *-p=v*. A flag
without a value also takes *=true* and *=false*. Flags end at _COMMAND_.

*--dns*=false
	Do none of what NAME RESOLUTION describes: a query fails at once.

*-v*, *--verbose*
	Log where each connection goes and the rule behind that, with no limit on
	the rate. One run gives all that an allow list needs. Without this flag,
	denials are logged as warnings, at a limited rate.

*--debug*
	Log what is done with each call.

*-h*, *--help*, *--version*
	Show a summary of the flags, or the version.

# NAME RESOLUTION

The host's _/etc/resolv.conf_ works inside, even if it names a stub resolver on
loopback. For each of its first three name servers, or 127.0.0.1 if it has none,
the worker listens inside at that same address, port 53, and relays to that
server's port 53 alone. It relays UDP, and TCP for servers on loopback. TCP to
the others is switched like any connection.

The file is read once, at start. Link-local name servers cannot be relayed. See also
*b4ns-dns*(1).

The relay holds up to 256 queries and connections; beyond that, the one that has
been idle longest is dropped. Each ends after 10 seconds without traffic. A UDP
query may have up to 4096 bytes, and leaves from a fresh source port. If the
server's port is closed, the answer is SERVFAIL.

So that *getaddrinfo*(3) returns usable addresses, the loopback interface has
192.0.0.8 and a default route if the host has an IPv4 address, and 100::8 if it
has an IPv6 one. IPv4 results come first.

# SIGNALS

Signals to *b4ns-run* reach _COMMAND_. The worker, whose process id is in
*b4nsctl status*, reads its configuration files again on SIGHUP. New connections
then follow the new rules, and open ones stay open. Published ports and outbound
UDP stay as they were at start. If a file is bad, the worker logs its name, the
line and the cause, and keeps the old rules.

_COMMAND_ has the same user as its worker, and can signal it. So a command that
can write a configuration file, or replace it through a directory above, can
change its own rules. For one that you do not trust, give the rules as flags or
in a file that belongs to another user.

# EXIT STATUS

That of _COMMAND_, or:

*2*
	Bad usage.

*125*
	*b4ns-run* itself failed, and _COMMAND_ was not run.

*126*
	_COMMAND_ was found but could not be run.

*127*
	_COMMAND_ was not found.

# LIMITS

- Only the network is confined. Files, and the Unix sockets among them, stay as
  the caller has them.
- Only TCP and DNS leave the namespace, unless the policy asks for UDP.
- Only the caller's uid and gid are mapped. Other owners show as _nobody_, root
  has no special access to their files, and set-user-ID programs such as
  *sudo*(8) gain nothing.
- Linux allows a process one seccomp listener, so *b4ns-run* cannot run under
  another, or under itself.
- If *b4ns-run* is process 1 or a child subreaper, the keeper becomes a child of
  _COMMAND_.
- It needs Linux 5.14 or later, with unprivileged user namespaces.

# EXAMPLES

Fetch a page:

	b4ns-run -- curl https://example.org/

Serve port 80 inside as port 8080 of the host's loopback:

	b4ns-run -p 127.0.0.1:8080:80 -- python3 -m http.server 80

See what a command connects to, then allow only that:

```
b4ns-run --verbose -- ./deploy
b4ns-run --allow 192.0.2.10:443 -- ./deploy
```

# SEE ALSO

*b4ns-supervisor*(1), *b4nsctl*(1), *b4ns-policy*(5), *b4ns*(7), *resolv.conf*(5),
*user_namespaces*(7)
