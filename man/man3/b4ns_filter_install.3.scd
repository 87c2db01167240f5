b4ns_filter_install(3)

# NAME

b4ns_filter_install, b4ns_filter_add_rules, b4ns_filter_profile - make the
seccomp filter

# SYNOPSIS

```
#include <b4ns.h>

int b4ns_filter_install(unsigned *traps,
    struct b4ns_error *error);
int b4ns_filter_add_rules(void *seccomp_ctx, unsigned traps);
int b4ns_filter_profile(char **json, const char *listener_path,
    unsigned traps, const char *base, struct b4ns_error *error);
```

# DESCRIPTION

These give the same rules in three forms. _traps_ is what *b4ns_policy_traps*(3)
returns, with any more of these bits. A filter is fixed for the container's
life, so include what a later policy may need.

*B4NS_TRAP_CORE*
	Required. Reports the calls that the switch and the isolation rule need, and
	refuses those that would get around the rule; see *b4ns*(7). Also reports
	*landlock_create_ruleset*(2), so that a program is not offered Landlock's
	network rights, which would not apply to calls made on its behalf.

*B4NS_TRAP_NAMES*
	Reports *getsockname*(2) and *getpeername*(2), so that a program sees the
	addresses that it asked for.

*B4NS_TRAP_UNIX*
	Reports *accept*(2) and the TCP options, for policies that put a Unix socket
	in place of a TCP one.

*B4NS_TRAP_UDP*
	Reports *socket*(2) for datagram sockets.

*B4NS_TRAP_SOCKET*
	Reports *socket*(2) for datagram, raw and packet sockets, so that egress
	rules can refuse those that would pass a packet filter on the container's
	own network. Also reports families from 32 on, so that rules can refuse
	AF_VSOCK, which no network namespace confines.

*B4NS_TRAP_DUP*
	Reports *dup2*(2) and *dup3*(2), so that a switch cannot undo one that
	another thread makes at the same moment. Onto a number below 10, where
	shells redirect, it reports them only if both numbers are from 3 to 9, the
	old one modulo 256. The kernel runs a duplication of a file on a FUSE mount,
	so that one is not protected.

*B4NS_TRAP_EARLY*
	Reports *socket*(2) for TCP. A context then gives the early sockets of
	*b4ns*(7), unless its policy sets *early-sockets* to false.

*B4NS_TRAP_ACCEPT*
	Reports *accept*(2), for *--trap-accept* in *b4ns-policy*(5).

*B4NS_TRAP_LANDLOCK*
	Has no effect, and is never set.

*B4NS_TRAP_KILLABLE*
	The filter has SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV. A context then starts
	a connection before it hands the socket over, which is faster. If that is
	not true, a signal can make a server see one *connect*(2) twice. Rules and
	profiles ignore this bit.

*b4ns_filter_install*() sets no_new_privs and confines the calling thread and
its future children, but no other thread. It clears B4NS_TRAP_KILLABLE in
_traps_ before Linux 5.19; pass the result on to *b4ns_context_new*(3). From
then on a reported call waits until the descriptor is served. The function
allocates memory, so it is not async-signal-safe. After a failure the thread may
be partly confined, and should exit.

*b4ns_filter_add_rules*() adds the rules to a libseccomp scmp_filter_ctx that
allows by default, and checks in the compiled filter that each of these calls is
reported or denied. It cannot see later changes, so add your architectures and
rules first. The bad-architecture action must deny the architectures that are
left out, as libseccomp's default does. After a failure, discard the filter.

The filter may already deny one of these calls outright, and that rule stays. On
32-bit x86, *socketcall*(2) is reported whatever its arguments, so a rule for
one socket call does not cover that way to it: deny *socketcall* as well.

For a filter that denies by default, as an OCI profile does, use
*b4ns_server_enter*(3), which stacks a separate filter beside any other, or
*b4ns_filter_profile*().

*b4ns_filter_profile*() stores an OCI linux.seccomp object in _json_, to be
freed with *free*(3), or NULL on failure. Its listenerPath is _listener_path_,
and its listenerMetadata records the traps. _base_ is NULL, or a profile in JSON
to merge the rules into; nothing that it denies is allowed. Where one of its
rules allows a reported call and another denies it for certain arguments, the
denial wins. If it denies some families of *socket*(2), a number that names no
family may be denied too, instead of failing with EAFNOSUPPORT.
SECCOMP_FILTER_FLAG_TSYNC is taken out of its flags, since crun cannot load it
with a listener.

_listener_path_ may be NULL, for a runtime that loads the profile and passes the
notify descriptor on itself. The profile then has no listenerPath and no
listenerMetadata, so keep _traps_ for whoever serves it. A _base_ that has
either is refused, since its metadata may hold egress rules.

# DESCRIPTORS

The caller owns the notify descriptor that *b4ns_filter_install*() returns. Pass
it to the serving process, for example with SCM_RIGHTS or *pidfd_getfd*(2). It
is close-on-exec, and must never reach the container's code, which could answer
its own calls. Once every copy is closed, reported calls fail with ENOSYS.

# RETURN VALUE

*b4ns_filter_install*() returns the notify descriptor, and the others 0. All
return a negative errno value on failure.

# ERRORS

*-EINVAL*
	_traps_ lacks B4NS_TRAP_CORE or has an unknown bit; _listener_path_ is
	relative; or _base_ is not a profile or cannot be merged, as when it has
	another listenerPath. _error_ says which.

	For *b4ns_filter_add_rules*() also: the default action is neither
	SCMP_ACT_ALLOW nor SCMP_ACT_LOG, or the filter lacks one of the machine's
	architectures and does not deny its calls.

*-EEXIST*
	From *b4ns_filter_add_rules*(): a rule of the filter would let one of these
	calls run unreported. Or it denies a call for some arguments, and reporting
	that call could undo the denial.

*-EBUSY*
	The thread already has a seccomp listener, and Linux allows one.

*-ENOMEM*
	Out of memory.

*b4ns_filter_install*() and *b4ns_filter_add_rules*() also pass on the errors of
*socketpair*(2), *seccomp_rule_add*(3) and *seccomp_export_bpf*(3), and the
first those of *prctl*(2) and *seccomp*(2).

# SEE ALSO

*seccomp_unotify*(2), *b4ns_context_new*(3), *b4ns_handover_new*(3), *b4ns*(7)
