b4ns-run(1)

# NAME

b4ns-run - run a command in its own network namespace, at the host's speed

# SYNOPSIS

*b4ns-run* [_FLAGS_] [--] _COMMAND_ [_ARG_...]

# DESCRIPTION

*b4ns-run* runs _COMMAND_ in new user and network namespaces. Its TCP connections
to the outside, and its published TCP ports, use sockets of the host. UDP and ping
are relayed through an interface that has the host's addresses: see THE INTERFACE
in *b4ns*(7). No root, daemon, container runtime or subordinate ids are needed.

*b4ns-run* becomes _COMMAND_. Its process id, uid, gid, terminal, environment,
descriptors, signal settings, limits and exit status are those that it would
have had without *b4ns-run*. A separate worker process, which *b4ns-server*(1)
starts, serves _COMMAND_ and any daemon that it leaves behind, until the last of them
has ended. The worker logs to standard error until _COMMAND_ exits.

Names resolve through the host's _/etc/resolv.conf_, as *b4ns-dns*(1) describes.
Inside the namespace, any user may bind ports below 1024.

# FLAGS

*b4ns-policy*(5) has the policy flags and the ways to spell a flag. Flags end at _COMMAND_.

*--dns*=false
	Relay no DNS, and deny the host's resolver daemons. A query is then like any
	other datagram: it meets the egress rules, and cannot reach the host's
	loopback. See WITHOUT DNS.

*-v*, *--verbose*
	Log where each connection goes and which rule decided that, with no limit on
	the rate.

*--debug*
	Log what is done with each call.

*-h*, *--help*, *--version*
	Show a summary of the flags, or the version.

# WITHOUT DNS

The C library also asks daemons of the host for names, over Unix sockets. With
*--dns=false*, a connect to one of these fails with EACCES, by whichever path and
whenever the daemon was started:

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
leads to such a file of root's, _COMMAND_ also gets a mount namespace, in which a
read-only copy covers that file. The host sees no change. Its later mounts appear
inside wherever its mounts are shared, as they all are under systemd.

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

If _COMMAND_ starts with *http_proxy*, *https_proxy* or *all_proxy*, in any letter
case, naming a loopback address or _localhost_, the first connect there gets a
warning with the flag to add. There is none if a route or a listener inside
serves the address. The egress rules do not cover what the proxy then fetches.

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
  only TCP and DNS do, unless the policy asks for UDP.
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

Fetch a page:

	b4ns-run -- curl https://example.org/

Serve port 80 inside as port 8080 of the host's loopback:

	b4ns-run -p 127.0.0.1:8080:80 -- python3 -m http.server 80

# SEE ALSO

*b4nsctl*(1), *b4ns-dns*(1), *b4ns-policy*(5), *b4ns*(7), *user_namespaces*(7)
