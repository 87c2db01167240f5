b4ns-run(1)

# NAME

b4ns-run - run a command in its own network namespace, at the host's speed

# SYNOPSIS

*b4ns-run* [_FLAGS_] [--] _COMMAND_ [_ARG_...]

# DESCRIPTION

*b4ns-run* runs _COMMAND_ in new user and network namespaces. Its TCP
connections to the outside, and its published TCP ports, use sockets of the
host. UDP and ping are relayed through an interface that has the host's
addresses: see THE INTERFACE in *b4ns*(7). No root, daemon, container runtime or
subordinate ids are needed.

*b4ns-run* becomes _COMMAND_. Its process id, uid, gid, terminal, environment,
descriptors, signal settings, limits and exit status are those that it would
have had without *b4ns-run*, but see THE SUMMARY. A separate worker process,
which *b4ns-server*(1) starts, serves _COMMAND_ and any daemon that it leaves
behind, until the last of them has ended. The worker logs to standard error
until _COMMAND_ exits.

Names resolve through the host's _/etc/resolv.conf_, as *b4ns-dns*(1) describes.
Inside the namespace, any user may bind ports below 1024.

With no rules, _COMMAND_ reaches all that the host does, except the host's
loopback. Egress rules restrict that, by address or by name: see NAMES in
*b4ns-policy*(5).

# FLAGS

*b4ns-policy*(5) has the policy flags and the ways to spell a flag. Flags end at
_COMMAND_.

*--dns*=false
	Relay no DNS, and deny the host's resolver daemons. A query is then like any
	other datagram: it meets the egress rules, and cannot reach the host's
	loopback. See WITHOUT DNS.

*--events* _FILE_
	Append each decision to _FILE_. See EVENTS.

*--learn* _FILE_
	Write a configuration file that allows what this run reaches. See LEARNING.

*--log-file* _FILE_
	Append the log to _FILE_, with times in UTC, as well as to standard error.

*--summary*=false
	Do not list what was refused at the end.

*-v*, *--verbose*
	Log where each connection goes and which rule decided that, with no limit on
	the rate.

*--debug*
	Log what is done with each call.

*-h*, *--help*, *--version*
	Show a summary of the flags, or the version.

These files are opened before _COMMAND_ starts, and one that cannot be is an
error. So is a symbolic link, which an earlier command may have left.
_/dev/stdout_, _/dev/stderr_ and _/dev/fd/N_ work, and for a FIFO *b4ns-run*
waits for a reader. _COMMAND_ cannot redirect a write, but it can change a file
that it has access to.

# THE SUMMARY

A denial is logged with the program and the name that was looked up, at a
bounded rate. When _COMMAND_ ends, *b4ns-run* lists up to ten, each with the
flag that would allow it:

```
b4ns-run: what was refused, and the flag that would allow it:
b4ns-run:   connect by git, 2 times: --allow git.example:22/tcp
b4ns-run:   lookup by pip: --allow files.example
```

A lookup shows no port, so add one to its flag. Reverse lookups, the variants
that search domains make, and what no flag could allow are left out.

With rules that deny something, or with *--events* or *--learn*, *b4ns-run*
therefore stays as the parent of _COMMAND_. It passes on signals, stops with its
job, and ends as _COMMAND_ did. Killing it kills _COMMAND_. But SIGSTOP stops
only the process that gets it, and a signal that a process sends to the whole
group may arrive twice. With *--summary=false* and neither of those flags, there
is no parent.

# EVENTS

*--events* appends one JSON object a line, in ASCII, with no limit on the rate.
A member that does not apply is absent.

*event*
	"connect" or "bind"; "flow" for the first relayed UDP packet or ping from
	one port to one destination; or "lookup" for a refused question.

*time*, *verdict*, *reason*
	The time in UTC; "allowed", "denied", or "kept" inside; and the rule or
	cause.

*protocol*, *address*, *port*
	"tcp", "udp" or "icmp", and the address that the program gave.

*name*, *target*
	The name that was looked up; where a route or a published port leads.

*program*, *pid*, *container*
	The name that the process gives itself, with U+FFFD for each byte that is
	not UTF-8; its id on the host; and the container's id. A flow may have no
	program if its socket was neither connected nor bound.

A confined process named *b4ns-recorder* writes the file, so a worker's crash
loses only the flows and lookups that the worker had not yet heard of. A reader
that stalls delays no call: up to 64 MiB wait for it in memory. Later events are
dropped, and counted in a line {"event":"lost","count":_N_}, as are those that a
full disk refuses.

When *b4ns-run* returns, the file is complete, apart from what a daemon goes on
to do. It waits a second for a reader that takes nothing, and ten at most. The
reader gets the rest later.

# LEARNING

*--learn* writes one *allow* for each destination, port and protocol that
_COMMAND_ tried and the rules let it try, up to 10,000. It gives every name by
which the address was looked up, or else the address. A run that reached nothing
gives *deny any*. Read the file before you enforce it, and give the run's other
flags again: routes and published ports are not in it. Nor is what a host UDP
socket sends without a connect.

A name that was only looked up gets a rule for port 9, so that its lookup still
succeeds. A ping gets an *allow* without a port, after a *deny* for TCP and one
for UDP.

The file is replaced atomically whenever there is more to allow, and is whole
when *b4ns-run* returns. If _COMMAND_ cannot be started, it is left as it was.

So that every lookup is seen, *--events* and *--learn* deny the daemons below.

# WITHOUT DNS

The C library also asks daemons of the host for names, over Unix sockets.
With *--dns=false*, a connect to one of these fails with EACCES, by whichever
path and whenever the daemon was started:

- nscd, and the replacements that use its socket
- systemd-resolved
- the system D-Bus, where systemd-resolved and Avahi answer any user
- Avahi and mdnsd
- winbindd, nslcd, and the NSS responder of SSSD

*--verbose* logs each denial. Hosts, users and groups in files are still found,
and so are the users of *systemd-userdbd*(8). Those that only winbindd, nslcd or
SSSD know may not be, and a program that needs the system bus fails.

Other Unix sockets work, but the namespace helper makes each connect, with the
caller's ids. The server's SO_PEERCRED has the helper's process id, and the
caller's own Landlock rules for Unix sockets do not apply.

# SSH

*ssh*(1) accepts _~/.ssh/config_ and included files only from the user or root,
and root shows as _nobody_ here. So if _/etc/ssh/ssh_config_ or _~/.ssh/config_
leads to such a file of root's, _COMMAND_ also gets a mount namespace, in which
a read-only copy covers that file. The host sees no change. Its later mounts
appear inside wherever its mounts are shared, as they all are under systemd.

The copies are made at the start. *ssh* still refuses a file that root adds or
replaces later, and one that only *-F*, or an *Include* with a token or a
variable, leads to.

# APPARMOR

Where the sysctl kernel.apparmor_restrict_unprivileged_userns is 1, as on Ubuntu
24.04, a program needs an AppArmor profile to use a user namespace. One for the
installed *b4ns-run* is in _share/apparmor/extra-profiles_ under the prefix. The
Debian package enables it if the sysctl is 1 during the installation. Otherwise,
as root:

```
ln -s /usr/share/apparmor/extra-profiles/b4ns-run /etc/apparmor.d/
apparmor_parser -r /etc/apparmor.d/b4ns-run
```

Under the profile, _COMMAND_ and its descendants can make no user namespace and
use no capability, even as root. So a sandbox such as *bwrap*(1) or a browser's
does not start inside. The profile needs AppArmor 4. An engine's containers do
not use it: their namespaces are made under the engine's own.

# PROXIES

If _COMMAND_ starts with *http_proxy*, *https_proxy* or *all_proxy*, in any
letter case, naming a loopback address or _localhost_, the first connect there
gets a warning with the flag to add. There is none if a route or a listener
inside serves the address. The egress rules do not cover what the proxy then
fetches.

# SIGNALS

Signals to *b4ns-run* reach _COMMAND_. To reload configuration files, send
SIGHUP to the worker, whose process id is in *b4nsctl status*.

_COMMAND_ has the same user as its worker, and can signal it. So a command that
can write a configuration file, or replace it through a directory above, can
change its own rules. For a command that you do not trust, give the rules as
flags or in a file that belongs to another user.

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

- Only the network is confined. _COMMAND_ has the caller's access to files, Unix
  sockets among them, except as WITHOUT DNS says. So it can ask a service, such
  as the user's service manager, to use the network for it.
- Only TCP, UDP and ping leave the namespace. Without access to _/dev/net/tun_,
  only TCP and DNS do, unless the policy gives UDP host sockets.
- Only the caller's uid and gid are mapped. Other owners show as _nobody_, root
  has no special access to their files, and set-user-ID programs such as
  *sudo*(8) gain nothing.
- Linux allows a process one seccomp listener, so *b4ns-run* cannot run under
  another, or under itself.
- If *b4ns-run* is process 1 or a child subreaper, the worker's parent process
  becomes a child of _COMMAND_.
- The kernel must allow unprivileged user namespaces, and /proc must be that of
  the caller's pid namespace.
- The worker needs a hard *ulimit -n* of about 64, and one more for each
  published port. At the start *ulimit -u* must leave room for three more
  processes, and $XDG_RUNTIME_DIR, if it is set, for a small file. Otherwise
  *b4ns-run* exits with 125 and the cause. To limit _COMMAND_ alone, run it
  through *prlimit*(1).

# EXAMPLES

Fetch a page, and allow nothing else:

	b4ns-run --allow example.org:443 -- curl https://example.org/

Serve port 80 inside as port 8080 of the host's loopback:

	b4ns-run -p 127.0.0.1:8080:80 -- python3 -m http.server 80

Learn what a build needs, and hold later builds to that:

	b4ns-run --learn build.conf -- make

	b4ns-run --config build.conf -- make

Watch the denials:

	b4ns-run --config build.conf --events >(grep denied) -- make

# SEE ALSO

*b4nsctl*(1), *b4ns-dns*(1), *b4ns-relay*(1), *b4ns-policy*(5), *b4ns*(7),
*user_namespaces*(7)
