b4nsctl(1)

# NAME

b4nsctl - check a machine, set up Podman, show its containers, or see whether a
program fits

# SYNOPSIS

*b4nsctl check*

*b4nsctl enable podman*

*b4nsctl disable podman*

*b4nsctl status* [*--json*] [_CONTAINER_...]

*b4nsctl trace* *-o* _FILE_ [--] _COMMAND_ [_ARG_...]

*b4nsctl analyze* [_POLICY FLAGS_] [*--json*] _FILE_

# DESCRIPTION

*check* tells whether b4ns can run here, and *status* what it is doing now.
*enable* and *disable* put it under Podman, and take it out again.
*trace* and *analyze* predict how a program would behave under it. Each
subcommand also takes *--help*, *--version* and *--debug*.

# CHECK

*check* tries each thing that b4ns needs, and prints a line for it: *ok*, *warn*
or *FAIL*, the name, and what to change. Run it as the user who runs the
containers, from where they are started. It changes nothing, except that it
makes $XDG_RUNTIME_DIR/b4ns, and for a moment a directory in $TMPDIR.

```
ok    user namespaces
warn  low ports: Permission denied: port 80 of the host cannot be ...
ok    crun: version 1.8
b4ns can run here.
```

b4ns cannot run without these, which give *FAIL*:

*kernel*
	Seccomp user notification, *pidfd_getfd*(2) and SO_NETNS_COOKIE; a /proc of
	this pid namespace; and a Yama ptrace_scope below 3.

*user namespaces*
	A new user and network namespace. Where AppArmor restricts them, a start of
	*b4ns-run*(1), which needs its profile.

*seccomp listener*
	b4ns's filter, with a listener. This fails inside b4ns, and under any other
	sandbox that has one.

*ptrace access*
	Taking a descriptor from a process in that namespace.

*ulimit -n*, *ulimit -u*
	A hard limit of 56 descriptors, and room for three more processes.

The rest give *warn*, and the line says what is lost:

*SO_BUF_LOCK*, *killable waits*, *direct wake-ups*, *thread pidfds*
	Features of Linux 5.15, 5.19, 6.6 and 6.9.

*process_vm_readv*, *kcmp*, *sock_diag*
	Features that a kernel can be built without.

*low ports*
	Binding port 80 of the host. Nothing listens on it.

*XDG_RUNTIME_DIR*
	It is set, and its b4ns directory is this user's alone. If there is no room
	for a file in it, the line is a *FAIL*.

*b4ns-server*, *b4ns-dns*, *b4ns-relay*, *b4ns-network*, *b4ns-memopen*, *b4ns-probe*, *b4ns-etcd*
	Each helper is found, and runs.

*crun*, *runc*
	The one on PATH is built with seccomp, and is at least crun 0.19 or runc
	1.1, the first that hand over a listener. This goes by the version that it
	prints. b4ns is tested with crun 1.8 and runc 1.1.

*podman*
	Whether *enable podman* is in force. If so, each of its links must lead to a
	program. Podman itself is not run.

*container*
	A container starts through *b4ns-oci*(1), and its *bind* gets a socket on
	the host's loopback. The runtime is the one that b4ns runs, or would run,
	for Podman; without Podman, crun and runc from PATH are each tried. The
	container needs no image, sends nothing, and ignores oci.conf. Its process
	is *b4nsctl check --in-container*.

# ENABLE AND DISABLE

*enable podman* makes *b4ns-oci*(1) the default runtime of this user's rootless
Podman, in front of the crun or runc that Podman would run otherwise, and lets
it take the ports of Podman's *-p*. Any other runtime is refused. Containers
that exist already keep their runtime. It is safe to repeat, and prints each
file that it writes. These are all:

_$XDG_CONFIG_HOME/containers/containers.conf.d/zz-b4ns.conf_
	Under ~/.config if the variable is not set. It sets *runtime* to
	*b4ns-oci-crun* or *b4ns-oci-runc*, and defines that name. It repeats
	*helper_binaries_dir* with b4ns's directory first. Where
	*runtime_supports_json*, *runtime_supports_nocgroup* or *runtimes_flags* has
	the real runtime, it gives the new name the same.

_~/.config/b4ns/podman/_
	Symbolic links: to *b4ns-oci* and to the real runtime; in _helpers_, *pasta*
	and *rootlessport* to *b4ns-ports*; and in _real_, the same names to
	Podman's own.

The values come from Podman's other files, as *containers.conf*(5) orders them,
without modules, $CONTAINERS_CONF and $CONTAINERS_CONF_OVERRIDE. If one cannot
be understood, the error names its line, and nothing is written. The drop-in
overrides those files, so *run enable again after you change one of these keys*.
At the end *enable* asks Podman, and fails if something overrides the drop-in.

If b4ns is uninstalled, the links dangle. Podman then runs its own runtime and
forwarders, for existing containers too, and the rules in oci.conf no longer
hold.

*disable podman* removes these files. Podman remembers each container's runtime
by name, so while a container has b4ns's, or if Podman cannot be asked, that
name's definition and its two links stay. Such a container still runs with b4ns,
but from its next start Podman forwards its ports. Run *disable* again once it
is removed. Containers in another storage (*podman --root*) are not noticed.

# STATUS

*status* lists the containers of *b4ns-run*(1), *b4ns-oci*(1) and
*b4ns-supervisor*(1) that have the same $XDG_RUNTIME_DIR, the oldest first.
_CONTAINER_ chooses by name or id, or failing that by the start of an id. Names
are read from Podman's storage each time, without running Podman. Other engines'
containers, and those in Podman's transient store, go by their ids.

```
container web
  id        5d0c3b...
  process   4711
  worker    4709
  outside   switched
  interface none, as its own flags do not give --interface
  publishes 80/tcp on [::]:8080
  forwarder 53/udp: UDP is not taken
  calls     2 switched, 1 kept, 3 denied, 0 failed
  denied    2026-01-05T09:30:00Z curl: tcp to 192.0.2.9:25 (--deny any:25), 3 times
  PROTO STATE        LOCAL            PEER            SENT  RECEIVED   PID
  tcp   listening    0.0.0.0:8080     -                  -         -  4711
  tcp   established  192.0.2.1:40312  192.0.2.2:443   1234        77  4711
```

The line *outside* says whether the container's connections to the outside are
switched, as far as its rules allow them, or why not: its network is closed, or
is left alone, as *b4ns-network*(1) describes. It reflects the container's
latest call on an IP socket, and may say "no connection yet" before the first.

The line *interface* says whether the container has the interface of *b4ns*(7),
shares another container's, or why it has none. It is absent until that is
known.

Each port in a line *publishes* is switched, unless the line says why not. The
line *forwarder* says which of the engine's ports stay with its forwarder, and
why.

The counts say how the container's connects and binds have ended:

*switched*
	On a socket of the host, or on a Unix socket.

*kept*
	Left inside the container, with whatever result.

*denied*
	Refused by an egress rule.

*failed*
	Meant for the host, but b4ns could not do it.

The lines *denied* have the ten latest connects, relayed flows and lookups that
were denied, the newest first, with the program and the name that was looked up.

The table has the host's TCP and UDP sockets that the container's processes
hold, with one such process each. SENT and RECEIVED are bytes of data, without
retransmissions; the kernel keeps them for TCP alone. A container with *unix:*
in its flags also shows its published Unix sockets, and its accepted connections
to socket files that are served outside it.

A container whose worker has died is listed until its first process ends. In
names, ids, commands and paths, each byte that is not UTF-8 becomes U+FFFD. A
backslash and each byte outside visible ASCII is then written as \\xNN. A
command is cut after 200 columns.

*--json* prints an object with the array *containers*. A member that does not
apply is absent. Text is never cut short.

*id*, *command*
	The runtime's id, or the words of the command of *b4ns-run*.

*name*, *bundle*
	Podman's name for it, and its OCI bundle.

*pid*, *worker*, *reason*
	The first process, and the worker or why there is none.

*outside*, *left_alone*
	"switched", "not switched" or "unknown"; and the reason in the line
	*outside*.

*interface*, *no_interface*
	"own", "shared", "none" or "unknown"; and why it has none.

*forwarder_note*
	The line *forwarder*.

*ports*
	Each has *protocol*, *port*, and *host* or *path*. [::] is also the host
	address of a port that was published without one. *reason* says why it is
	not switched. A range of relayed UDP ports is one item, which has
	*last_port* too.

*counts*
	The four above.

*denials*
	Each has *time*, *count*, *protocol*, *destination*, *name*, *reason*,
	*program* and *pid*. A lookup has no protocol or destination.

*sockets*
	Each has *protocol* (*tcp*, *udp* or *unix*), *state*, *local*, *peer*,
	*sent*, *received* and *pid*.

*complete*
	False if sockets may be missing. *status* must run in the worker's user and
	network namespaces: for rootless Docker, enter those of its daemon with
	*nsenter*(1).

Each worker keeps a file in $XDG_RUNTIME_DIR/b4ns/status, and the sockets come
from /proc and *sock_diag*(7), so a stalled worker does not delay *status*. A
worker that has no such directory still runs, but is not listed. If the
directory has no room for the file, the container is refused. *status*
removes the files that killed workers have left.

# TRACE

*trace* runs _COMMAND_ under *ptrace*(2), and records the calls on each socket
from its creation to its close: across threads, *dup*, *fork*, *exec*, *accept*
and SCM_RIGHTS. It records addresses and options of the size of an int, but no
data, paths or arguments of _COMMAND_. Each line is written when its call
returns.

*-o*, *--output* _FILE_
	Where to write the trace. An existing file is replaced.

_COMMAND_ keeps its standard streams and other descriptors. HUP, INT, QUIT,
TERM, USR1 and USR2 are passed on to it. *trace* ends when _COMMAND_ and all its
descendants have. Once _COMMAND_ has ended, one of those signals ends *trace*,
and leaves the descendants running.

# ANALYZE

*analyze* reads _FILE_, or standard input for *-*. It reduces each socket's
history to its distinct calls, in order of first use and grouped by the classes
under TRACE FORMAT, and predicts whether b4ns would switch the socket. Sockets
with the same calls and prediction are reported together, as one _sequence_. The
commonest sequence comes first, with up to four of its addresses. An option that
b4ns does not know is shown as _LEVEL_:_NUMBER_.

The prediction follows the policy flags of *b4ns-policy*(5), *--config* among
them. The container is assumed to have no network but b4ns, and to contain all
the traced processes. For a listener or UDP port that is not published, the
report gives the *-p* that would publish it. It also names each way in which the
program would behave differently under b4ns:

*unpublished*
	A listener that only the container can reach, or a UDP port that only its
	peers can.

*host-service*
	A connect to loopback or an abstract Unix name where no traced process
	listens.

*kept-inside*
	A connect to an ignored or link-local address, or an IPv4 connect to the
	container's own UDP port if that is published for IPv6 alone.

*denied*
	A connect, datagram or ping that an egress rule refuses.

*not-tcp*
	Traffic that needs the container's own network: raw sockets, and with
	*--interface=false*, ping and UDP without *--udp*.

*dns*
	Under these flags, a query that b4ns relays only if it is for a server in
	/etc/resolv.conf.

*udp-loopback*
	With *--udp*, a datagram to loopback from a socket that is neither bound
	there nor connected does not arrive.

*option*, *option-refused*
	An option that cannot be carried to a host socket, or be set on one.

*fastopen*
	A send with MSG_FASTOPEN fails.

*mptcp*
	The host socket is plain TCP.

*stale-copy*
	A process got the socket by *fork* or SCM_RIGHTS before the switch, and
	uses it afterwards.

*low-source-port*
	A source port below 1024 is not kept.

*bound-address*
	A bind to an address that this host lacks.

*--json* prints one object, with *sockets* (a count), *truncated*, *notes* and
*sequences*. A sequence has *count*, *protocol*, *switched*, *reason*,
*addresses*, *steps* (each a *class* and its *calls*), *differences* and perhaps
*publish*. *differences* and *notes* map the names above, and those of events,
to sentences.

# TRACE FORMAT

A trace is UTF-8 text with a JSON object on each line. CRLF, blank lines and a
byte order mark make no difference. The first line is

	{"format":"b4ns-trace","version":1}

Every later release reads version 1, and a release refuses versions newer than
its own. Within a version, members, calls and events may be added: a reader
skips members and events that it does not know. A number that is absent is 0.
Strings are visible ASCII. Constants are those of Linux on x86-64 and arm64.

## Calls

```
{"class":"status","call":"getpeername","socket":4711,"protocol":"TCP","pid":52,...}
```

The first five members are required.

*class*
	*creation*, *configuration*, *connection*, *status*, *derivation*,
	*communication* or *close*.

*call*
	The system call, or *inherit* (_COMMAND_ started with the socket), *fork* (a
	new process has it), *pass* and *receive* (SCM_RIGHTS), or *exit*. An
	*accept* is a derivation of the listener and the creation of the new socket.
	A *dup2*, *dup3*, *close_range* or *execve* of class *close* closed a
	descriptor of the socket. There is a line for each descriptor.

*socket*
	Its inode number. A creation other than *inherit* starts a new socket, even
	if the number has been seen.

*protocol*
	The kernel's name, such as TCP, TCPv6, MPTCP, UDP, RAW or UNIX-STREAM.

*pid*, *tid*
	The process, and the thread unless it is the first.

*result*
	What the call returned, or a negative errno. An interrupted call fails with
	EINTR, even if it is restarted. It is absent from a creation.

*parent*, *listener*
	For *fork*, the parent process. For an accepted socket, the listening one.

*level*, *option*, *length*, *value*
	Of *setsockopt*, and the first two of *getsockopt*. *value* is present
	only if *length* is 4.

*flags*
	Of a send or receive.

*address*, *port*, *abstract*
	An IP address and port, or an abstract Unix name in hexadecimal, that was
	given to *bind*, *connect* or a send, or came from *getsockname* or
	*getpeername*.

## Events

A line with the member *event* is about the process *pid* or the whole trace.

*io_uring*
	It tried to set up a ring, whose operations are not recorded.

*32-bit*, *unreadable*
	Its calls are not recorded, because they use a 32-bit entry, or because
	the process is not dumpable.

*end*
	The last line. A trace without it is truncated, and is analysed as far as
	it goes, with a warning. Any other damage is an error that names the line.

# EXIT STATUS

Bad usage gives *2*. *check* gives *0* if b4ns can run, warnings or not, and
otherwise *1*. *status* and *analyze* give *0* if they printed a report, and
otherwise *1*, as when a _CONTAINER_ is not found. *enable* and *disable* give
*0* if they have taken effect, and otherwise *1*. *trace* ends as _COMMAND_ did,
by the same status or signal, or with:

*125*
	Tracing could not start, or the trace could not be written in full.

*126*, *127*
	_COMMAND_ could not be run, or was not found.

# LIMITS

- *status* must run in the workers' pid namespace. It does not show a UDP socket
  that has no port yet, a TCP socket that has been reset, or one that is held
  only by a thread with its own descriptor table. A socket that two containers
  share is shown for one.
- A container that can write to $XDG_RUNTIME_DIR, as a command of *b4ns-run*
  can, can falsify the report.
- A file of Podman's configuration has up to 1 MiB and 32 levels of nesting.
  Names are not read from a containers.json of more than 64 MiB.
- A line has up to 4096 bytes and 1000 levels of nesting, a string up to 32
  bytes (*address* 45, *abstract* 214), and a trace up to 1,000,000 sockets.
  More is refused.
- A socket's first 128 distinct calls are shown, and copies of it in 1024
  processes at a time are followed.
- A trace shows only what the program did in that run. It does not tell one
  network namespace from another, and leaves out *poll* and *select*.
- Every system call stops the program twice, which slows it. Set-user-ID
  programs gain nothing, and _COMMAND_ cannot itself use *ptrace*.

# EXAMPLES

```
b4nsctl trace -o nginx.trace -- nginx -g 'daemon off;'
b4nsctl analyze -p 8080:80 nginx.trace
```

# SEE ALSO

*b4ns-oci*(1), *b4ns-run*(1), *b4ns*(7), *containers.conf*(5), *ptrace*(2)

The classes of calls are those of section 3 of the bypass4netns paper, arXiv
2402.00365.
