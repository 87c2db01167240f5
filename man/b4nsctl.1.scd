b4nsctl(1)

# NAME

b4nsctl - learn what b4ns would do with a program's sockets

# SYNOPSIS

*b4nsctl trace* *-o* _FILE_ [--] _COMMAND_ [_ARG_...]

*b4nsctl analyze* [_POLICY FLAGS_] [*--json*] _FILE_

# DESCRIPTION

Trace a program where it runs today, without b4ns, and analyse the trace to see
whether it fits. Each subcommand also takes *--help* and *--version*.

# TRACE

*trace* runs _COMMAND_ under *ptrace*(2), and records the calls on each socket
from its creation to its close: across threads, *dup*, *fork*, *exec*, *accept*
and SCM_RIGHTS. It records addresses and options of the size of an int, but no
data, paths or arguments of _COMMAND_. Each line is written when its call
returns.

*-o*, *--output* _FILE_
	Where to write the trace. An existing file is replaced.

_COMMAND_ keeps its standard streams and other descriptors. HUP, INT, QUIT, TERM,
USR1 and USR2 are passed on to it. *trace* ends when _COMMAND_ and all its
descendants have. Once _COMMAND_ has ended, one of those signals ends *trace*,
and leaves the descendants running.

# ANALYZE

*analyze* reads _FILE_, or standard input for *-*. It reduces each socket's life
to its distinct calls, in order of first use and grouped by class. Sockets with
the same calls and verdict are one sequence; the commonest comes first, with up
to four of its addresses. An option that b4ns does not know is shown as
_LEVEL_:_NUMBER_.

The verdict follows the policy flags of *b4ns-run*(1): *-p*, *--ignore* and
*--ignore-bind*. The container is taken to have only loopback, and to hold all
the traced processes. For a listener that is not published, the report gives the
*-p* that would switch it. These differences are reported:

*unpublished*
	A listener that only the container can reach.

*host-service*
	A connect to loopback or an abstract Unix name where no traced process
	listens.

*kept-inside*
	A connect to an ignored or link-local address.

*not-tcp*, *dns*
	UDP, raw or other traffic that needs the container's own network.
	*b4ns-run* relays DNS.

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
	A bind to an address that the container may lack.

*--json* prints one object, with *sockets* (a count), *truncated*, *notes* and
*sequences*. A sequence has *count*, *protocol*, *switched*, *reason*,
*addresses*, *steps* (each a *class* and its *calls*), *differences* and perhaps
*publish*. *differences* and *notes* map the names above, and those of events, to
sentences.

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
	The system call, or *inherit* (_COMMAND_ started with the socket), *fork*
	(a new process has it), *pass* and *receive* (SCM_RIGHTS), or *exit*.
	An *accept* is a derivation of the listener and the creation of the new
	socket. A *dup2*, *dup3*, *close_range* or *execve* of class *close* closed a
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

Bad usage gives *2*. *analyze* gives *0* if it printed a report, and otherwise
*1*. *trace* ends as _COMMAND_ did, by the same status or signal, or with:

*125*
	Tracing could not start, or the trace could not be written in full.

*126*, *127*
	_COMMAND_ could not be run, or was not found.

# LIMITS

- A line has up to 4096 bytes and 1000 levels of nesting, a string up to 32 bytes
  (*address* 45, *abstract* 214), and a trace up to 1,000,000 sockets. More is
  refused.
- A socket's first 128 distinct calls are shown, and copies of it in 1024
  processes at a time are followed.
- A trace shows only what the program did in that run. It does not tell one
  network namespace from another, and leaves out *poll* and *select*.
- Every system call stops the program twice, which slows it. Set-user-ID programs
  gain nothing, and _COMMAND_ cannot itself use *ptrace*.

# EXAMPLES

```
b4nsctl trace -o nginx.trace -- nginx -g 'daemon off;'
b4nsctl analyze -p 8080:80 nginx.trace
```

# SEE ALSO

*b4ns-run*(1), *b4ns*(7), *ptrace*(2)

The classes are those of section 3 of arXiv 2402.00365.
